//===- TapeValue.h - A value on a tape, and its ops -------------*- C++ -*-===//

#ifndef TOPOS_TAPE_TAPEVALUE_H
#define TOPOS_TAPE_TAPEVALUE_H

#include "topos/Dialect/Ops.h"
#include "topos/Tape/TapeError.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/IR/Value.h"

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

namespace topos {
class Tape;
class TapeOperand;

namespace detail {
class Graph;
struct Node;
struct TapeState;
} // namespace detail

/// A line of C++. As a default argument it is the caller's, so that errors,
/// diagnostics and profiles name the line that recorded an op.
struct CallSite {
  CallSite(const char *file = __builtin_FILE(),
           unsigned line = __builtin_LINE())
      : file(file), line(line) {}

  const char *file;
  unsigned line;
};

/// Names a value without keeping its tape alive. `Tape::resolve` finds it.
class Symbol {
public:
  /// Names nothing.
  Symbol() = default;

  bool operator==(Symbol other) const {
    return tape == other.tape && node == other.node;
  }
  bool operator!=(Symbol other) const { return !(*this == other); }

private:
  friend struct detail::TapeState;
  Symbol(uint64_t tape, unsigned node) : tape(tape), node(node) {}

  uint64_t tape = 0;
  unsigned node = 0;
};

/// An option of an op, as in `{"reverse", Flag{true}}`.
struct Flag {
  bool isSet;
};

/// An attribute of an op, under its name in the dialect's reference. It copies
/// nothing, so it serves only as an argument.
struct TapeAttribute {
  using Value = std::variant<int64_t, llvm::ArrayRef<int64_t>, ElementType,
                             MapKind, Predicate, Flag>;

  TapeAttribute(llvm::StringRef name, Value value) : name(name), value(value) {}
  TapeAttribute(llvm::StringRef name, std::initializer_list<int64_t> integers)
      : TapeAttribute(name, llvm::ArrayRef<int64_t>(integers)) {}

  llvm::StringRef name;
  Value value;
};

/// A value on a tape, which it keeps alive, or the reason why there is none.
///
/// An op that does not fit its operands records nothing and gives an invalid
/// value, whose error names the line. Ops on an invalid value pass that first
/// error on, and so does every call of a tape that is given one.
///
/// A negative axis counts from the end. Where an op adds an axis, or is `fold`,
/// it counts in the result.
class TapeValue {
public:
  /// An invalid value that belongs to no tape.
  TapeValue() = default;
  /// An invalid value that carries `error`, which must be a failure.
  explicit TapeValue(llvm::Error error);

  explicit operator bool() const { return node != nullptr; }
  /// A `TapeError` if the value is invalid, and otherwise success.
  llvm::Error check() const;

  /// For an invalid value these give a rank-0 spec, a symbol that names
  /// nothing, and null. A selection's spec is that of its i64 indices.
  TensorSpec getSpec() const;
  llvm::ArrayRef<int64_t> getShape() const;
  int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
  ElementType getElementType() const { return getSpec().elementType; }
  /// The tape never forgets a value that has been asked for one of these.
  Symbol getSymbol() const;
  mlir::Value getIR() const;

  llvm::Expected<Tape> getTape() const;

  /// Another result of the op that gave this one, such as the R of "topos.qr".
  TapeValue getResult(unsigned position, CallSite site = {}) const;

  // The common ops, which the dialect's reference describes. `apply` has all.

  TapeValue add(const TapeOperand &rhs) const;
  TapeValue sub(const TapeOperand &rhs) const;
  TapeValue mul(const TapeOperand &rhs) const;
  TapeValue div(const TapeOperand &rhs) const;
  /// As NumPy's: the quotient is rounded down, and the remainder has the sign
  /// of `rhs`. An integer divisor of 0 gives 0, and an overflow wraps.
  TapeValue floorDivide(const TapeOperand &rhs) const;
  TapeValue remainder(const TapeOperand &rhs) const;
  TapeValue powf(const TapeOperand &exponent) const;
  TapeValue maximum(const TapeOperand &rhs) const;
  TapeValue step(const TapeOperand &threshold) const;
  TapeValue compare(Predicate predicate, const TapeOperand &rhs) const;
  TapeValue neg(CallSite site = {}) const {
    return unary("topos.neg", {}, site);
  }
  /// With this value as the mask. At most one choice may be a number.
  TapeValue where(const TapeOperand &onTrue, const TapeOperand &onFalse) const;
  TapeValue convert(ElementType type, CallSite site = {}) const {
    return unary("topos.convert", {{"element_type", type}}, site);
  }
  TapeValue detach(CallSite site = {}) const {
    return unary("topos.detach", {}, site);
  }

  TapeValue map(MapKind kind, CallSite site = {}) const {
    return unary("topos.map", {{"kind", kind}}, site);
  }
  TapeValue exp(CallSite site = {}) const { return map(MapKind::Exp, site); }
  TapeValue ln(CallSite site = {}) const { return map(MapKind::Ln, site); }
  TapeValue sqrt(CallSite site = {}) const { return map(MapKind::Sqrt, site); }
  TapeValue tanh(CallSite site = {}) const { return map(MapKind::Tanh, site); }
  TapeValue sin(CallSite site = {}) const { return map(MapKind::Sin, site); }
  TapeValue cos(CallSite site = {}) const { return map(MapKind::Cos, site); }
  TapeValue erf(CallSite site = {}) const { return map(MapKind::Erf, site); }
  TapeValue log1p(CallSite site = {}) const {
    return map(MapKind::Log1p, site);
  }
  TapeValue expm1(CallSite site = {}) const {
    return map(MapKind::Expm1, site);
  }
  TapeValue erfDerivative(CallSite site = {}) const {
    return map(MapKind::ErfDerivative, site);
  }

  TapeValue matmul(const TapeValue &rhs, CallSite site = {}) const;
  TapeValue sum(CallSite site = {}) const {
    return unary("topos.sum", {}, site);
  }
  TapeValue sumAlong(int64_t axis, CallSite site = {}) const {
    return unary("topos.sum_along", {{"axis", axis}}, site);
  }
  TapeValue maxAlong(int64_t axis, CallSite site = {}) const {
    return unary("topos.max_along", {{"axis", axis}}, site);
  }
  TapeValue argmaxAlong(int64_t axis, ElementType type = ElementType::I32,
                        CallSite site = {}) const {
    return unary("topos.argmax_along", {{"axis", axis}, {"element_type", type}},
                 site);
  }
  TapeValue logSoftmax(int64_t axis, CallSite site = {}) const {
    return unary("topos.log_softmax", {{"axis", axis}}, site);
  }
  TapeValue logsumexp(int64_t axis, CallSite site = {}) const {
    return unary("topos.logsumexp", {{"axis", axis}}, site);
  }

  TapeValue broadcast(llvm::ArrayRef<int64_t> shape, CallSite site = {}) const {
    return unary("topos.broadcast", {{"shape", shape}}, site);
  }
  TapeValue broadcastAlong(int64_t axis, int64_t extent,
                           CallSite site = {}) const {
    return unary("topos.broadcast_along", {{"axis", axis}, {"extent", extent}},
                 site);
  }
  /// These take the shape, or the extent of `axis`, from `like`.
  TapeValue broadcastLike(const TapeValue &like, CallSite site = {}) const;
  TapeValue broadcastAlongLike(int64_t axis, const TapeValue &like,
                               CallSite site = {}) const;
  /// By NumPy's rules.
  TapeValue broadcastTo(llvm::ArrayRef<int64_t> shape,
                        CallSite site = {}) const;
  /// One extent may be -1, and is then whatever fits.
  TapeValue reshape(llvm::ArrayRef<int64_t> shape, CallSite site = {}) const {
    return unary("topos.reshape", {{"shape", shape}}, site);
  }
  TapeValue permute(llvm::ArrayRef<int64_t> order, CallSite site = {}) const {
    return unary("topos.permute", {{"order", order}}, site);
  }
  /// This value, then `others`.
  TapeValue concat(llvm::ArrayRef<TapeValue> others, int64_t axis,
                   CallSite site = {}) const;

  TapeValue narrow(int64_t axis, int64_t start, int64_t len,
                   CallSite site = {}) const {
    return unary("topos.narrow",
                 {{"axis", axis}, {"start", start}, {"len", len}}, site);
  }
  TapeValue pad(int64_t axis, int64_t start, int64_t fullExtent,
                CallSite site = {}) const {
    return unary(
        "topos.pad",
        {{"axis", axis}, {"start", start}, {"full_extent", fullExtent}}, site);
  }
  TapeValue narrowAt(int64_t axis, const TapeValue &start, int64_t len,
                     CallSite site = {}) const;
  TapeValue updateAt(int64_t axis, const TapeValue &start,
                     const TapeValue &update, CallSite site = {}) const;
  TapeValue unfold(int64_t axis, int64_t size, int64_t step, int64_t dilation,
                   CallSite site = {}) const {
    return unary("topos.unfold",
                 {{"axis", axis},
                  {"size", size},
                  {"step", step},
                  {"dilation", dilation}},
                 site);
  }
  TapeValue fold(int64_t axis, int64_t size, int64_t step, int64_t dilation,
                 int64_t extent, CallSite site = {}) const {
    return unary("topos.fold",
                 {{"axis", axis},
                  {"size", size},
                  {"step", step},
                  {"dilation", dilation},
                  {"extent", extent}},
                 site);
  }

  TapeValue selection(int64_t vocab, CallSite site = {}) const {
    return unary("topos.selection", {{"vocab", vocab}}, site);
  }
  TapeValue oneHot(ElementType type, CallSite site = {}) const {
    return unary("topos.one_hot", {{"element_type", type}}, site);
  }
  TapeValue gather(const TapeValue &selection, CallSite site = {}) const;
  TapeValue scatter(const TapeValue &selection, CallSite site = {}) const;
  /// With this value as the key.
  TapeValue random(const TensorSpec &spec, CallSite site = {}) const {
    return unary("topos.random",
                 {{"shape", spec.shape}, {"element_type", spec.elementType}},
                 site);
  }

private:
  friend class detail::Graph;
  explicit TapeValue(std::shared_ptr<const detail::Node> node)
      : node(std::move(node)) {}

  TapeValue unary(llvm::StringRef op, llvm::ArrayRef<TapeAttribute> attributes,
                  CallSite site) const;

  std::shared_ptr<const detail::Node> node;
  std::shared_ptr<const TapeError> error;
};

/// What an elementwise op takes: a value, or a number that fills the type of
/// the value that it meets.
class TapeOperand {
public:
  TapeOperand(TapeValue value, CallSite site = {})
      : value(std::move(value)), site(site) {}
  TapeOperand(double number, CallSite site = {}) : number(number), site(site) {}

  TapeValue value;
  std::optional<double> number;
  CallSite site;
};

/// Records the op called `op` on the tape of its operands: any topos op but a
/// request, or an elementwise op of `arith` or `math`, such as "math.floor".
/// Returns its first result.
TapeValue apply(llvm::StringRef op, llvm::ArrayRef<TapeOperand> operands,
                llvm::ArrayRef<TapeAttribute> attributes = {},
                CallSite site = {});

TapeValue operator+(const TapeOperand &lhs, const TapeOperand &rhs);
TapeValue operator-(const TapeOperand &lhs, const TapeOperand &rhs);
TapeValue operator*(const TapeOperand &lhs, const TapeOperand &rhs);
TapeValue operator/(const TapeOperand &lhs, const TapeOperand &rhs);
TapeValue operator-(const TapeOperand &operand);

} // namespace topos

#endif // TOPOS_TAPE_TAPEVALUE_H
