//===- Weights.h - A model's parameters and buffers by name -----*- C++ -*-===//

#ifndef TOPOS_LIB_NN_TRAINING_WEIGHTS_H
#define TOPOS_LIB_NN_TRAINING_WEIGHTS_H

#include "topos/Tape/Module.h"

#include <string>
#include <vector>

namespace topos::detail {

struct Weight {
  /// A visit tells the first two apart. The last is an optimizer's.
  enum class Role : std::uint8_t { Parameter, Buffer, State };

  /// Such as "layers.0.bias". A weight that is tied has several.
  llvm::SmallVector<std::string, 1> names;
  /// It is invalid if the weight could not be made, or is of another tape.
  TapeValue value;
  Role role = Role::Parameter;
};

/// Gathers what it is shown, each weight once and in the order of the visit.
class WeightList : public Visitor {
public:
  /// `model` is a module or a training step.
  template <typename Model>
  static std::vector<Weight> of(const Tape &tape, const Model &model) {
    WeightList list(tape);
    model.visit(list);
    return std::move(list.weights);
  }

  void parameter(llvm::StringRef name, Symbol symbol) override {
    add(name, symbol, Weight::Role::Parameter);
  }
  void buffer(llvm::StringRef name, Symbol symbol) override {
    add(name, symbol, Weight::Role::Buffer);
  }
  void enter(llvm::StringRef name) override { path.emplace_back(name); }
  void leave() override { path.pop_back(); }

private:
  explicit WeightList(const Tape &tape) : tape(tape) {}
  void add(llvm::StringRef name, Symbol symbol, Weight::Role role);

  const Tape &tape;
  std::vector<std::string> path;
  std::vector<Weight> weights;
  llvm::DenseMap<mlir::Value, size_t> positions;
};

/// The tensor that the tape holds for `weight`, and not a copy.
llvm::Expected<Tensor> getStorage(const Tape &tape, const TapeValue &weight);

/// Makes the function `name`, which takes `inputs` and then `weights`, each
/// marked with its first name. Any other source that it needs is a further
/// argument, which is added to `others`, or without those a constant.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
toModule(const Tape &tape, llvm::StringRef name, std::vector<TapeValue> inputs,
         llvm::ArrayRef<Weight> weights, llvm::ArrayRef<Tape::Output> outputs,
         std::vector<TapeValue> *others = nullptr);

/// Shows a module under the name "model", as a training step does.
struct Named {
  void visit(Visitor &visitor) const {
    visitor.enter("model");
    model.visit(visitor);
    visitor.leave();
  }

  const Module &model;
};

} // namespace topos::detail

#endif // TOPOS_LIB_NN_TRAINING_WEIGHTS_H
