//===- Module.h - Layers that own parameters --------------------*- C++ -*-===//

#ifndef TOPOS_TAPE_MODULE_H
#define TOPOS_TAPE_MODULE_H

#include "topos/Tape/Tape.h"

#include <vector>

namespace topos {

/// Is shown a module's parameters, in a fixed order.
class Visitor {
public:
  virtual ~Visitor() = default;

  virtual void parameter(llvm::StringRef name, Symbol symbol) = 0;

  /// These bracket the parameters of a module within the visited one.
  virtual void enter(llvm::StringRef name) {}
  virtual void leave() {}
};

/// A function with parameters. It holds their symbols, and the tape holds them.
class Module {
public:
  virtual ~Module() = default;

  /// Records the module on the tape of `input`.
  virtual TapeValue express(const TapeValue &input) const = 0;

  virtual void visit(Visitor &visitor) const = 0;

  /// In the order of `visit`. One that is shared is listed once.
  std::vector<Symbol> parameters() const;
};

/// Maps [batch, inputs] to [batch, outputs] by `input · weights + bias`.
class Linear : public Module {
public:
  /// Adds the parameters "`name`.weights", of [inputs, outputs], and
  /// "`name`.bias", of [outputs], with these initial values.
  static llvm::Expected<Linear> create(Tape tape, llvm::StringRef name,
                                       const Tensor &weights,
                                       const Tensor &bias, CallSite site = {});

  Symbol weights() const { return weightsSymbol; }
  Symbol bias() const { return biasSymbol; }

  TapeValue express(const TapeValue &input) const override;
  void visit(Visitor &visitor) const override;

private:
  Linear(Symbol weights, Symbol bias, CallSite site)
      : weightsSymbol(weights), biasSymbol(bias), site(site) {}

  Symbol weightsSymbol;
  Symbol biasSymbol;
  /// Where the layer was created, which is where its ops are said to be.
  CallSite site;
};

} // namespace topos

#endif // TOPOS_TAPE_MODULE_H
