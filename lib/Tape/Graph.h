//===- Graph.h - Where the ops of a TapeValue go ----------------*- C++ -*-===//
//
// A tape is one graph, and a trace of the Python package is another. So a layer
// that is written on `TapeValue` serves both languages.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_TAPE_GRAPH_H
#define TOPOS_LIB_TAPE_GRAPH_H

#include "topos/Tape/TapeValue.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>
#include <utility>

namespace topos::detail {
using llvm::Error;
using llvm::Expected;

struct TapeState;

/// What the copies of one `TapeValue` share. Each graph derives its own kind.
struct Node {
  std::shared_ptr<Graph> graph;
  TensorSpec spec;
};

/// A function of one value that brings its own reverse rule.
struct CustomFunction {
  /// Two functions that have one name must agree on equal types.
  std::string name;
  llvm::function_ref<TapeValue(const TapeValue &input)> compute;
  /// Returns the cotangent of the input.
  llvm::function_ref<TapeValue(const TapeValue &input, const TapeValue &result,
                               const TapeValue &seed)>
      pullBack;
};

/// In the shapes and attributes of a graph that has dynamic extents, each is a
/// code of at most this. Those that are known to be equal have one code.
inline constexpr int64_t kFirstSymbol = -(int64_t{1} << 62);
inline bool isSymbol(int64_t extent) { return extent <= kFirstSymbol; }

/// The dynamic extents of a graph. Each argument is a code or a number.
class Symbols {
public:
  virtual ~Symbols() = default;

  /// `step` is "+", "-", "*", "/", "min" or "max".
  virtual int64_t compute(llvm::StringRef step, int64_t lhs, int64_t rhs) = 0;
  /// Records an i64 of rank 0.
  virtual TapeValue recordValue(int64_t extent) = 0;
  /// Makes the function fail with `message` if `lhs` is above `rhs`.
  virtual void requireAtMost(int64_t lhs, int64_t rhs,
                             llvm::StringRef message) = 0;
  virtual std::string format(int64_t extent) = 0;
};

class Graph : public std::enable_shared_from_this<Graph> {
public:
  virtual ~Graph() = default;

  /// These are null for an invalid value.
  static const Node *getNode(const TapeValue &value) {
    return value.node.get();
  }
  static Graph *of(const TapeValue &value) {
    return value ? value.node->graph.get() : nullptr;
  }
  virtual TapeState *asTape() { return nullptr; }
  /// Null if all extents are static. A graph that has symbols also records
  /// "numpy.broadcast_to", since only it knows which of them may be 1.
  virtual Symbols *getSymbols() { return nullptr; }

  /// `record`, where an axis may be negative, and one extent of a reshape -1.
  TapeValue apply(llvm::StringRef op, llvm::ArrayRef<TapeOperand> operands,
                  llvm::ArrayRef<TapeAttribute> attributes, CallSite site);

  /// Records a constant of rank 0.
  virtual TapeValue recordScalar(ElementType type, double number,
                                 CallSite site) = 0;
  virtual TapeValue recordConstant(const Tensor &tensor, CallSite site) = 0;
  virtual TapeValue getResult(const TapeValue &sibling, unsigned position,
                              CallSite site) = 0;
  virtual TapeValue recordCustom(const CustomFunction &function,
                                 const TapeValue &input, CallSite site) = 0;

  /// Runs `steps` as if they were one op at `site`.
  virtual Error compose(CallSite site, llvm::function_ref<Error()> steps) {
    return steps();
  }
  /// An invalid value whose error is `message`, at `site`.
  TapeValue refuse(const llvm::Twine &message, CallSite site);

protected:
  /// Every operand is a number or valid.
  virtual TapeValue record(llvm::StringRef op,
                           llvm::ArrayRef<TapeOperand> operands,
                           llvm::ArrayRef<TapeAttribute> attributes,
                           CallSite site) = 0;

  static TapeValue toValue(std::shared_ptr<const Node> node) {
    return TapeValue(std::move(node));
  }
};

inline Error invalidArgument(const llvm::Twine &message) {
  return llvm::make_error<TapeError>(TapeError::Kind::InvalidArgument, message);
}

/// Such as "(2, 3)", which users of both languages read.
std::string formatShape(llvm::ArrayRef<int64_t> shape);

} // namespace topos::detail

#endif // TOPOS_LIB_TAPE_GRAPH_H
