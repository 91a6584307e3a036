//===- Datum.h - What an SSA value holds at run time ------------*- C++ -*-===//
//
// A tensor or a memref is an array. Every other value is a string of bits: a
// vector has those of its lanes in row-major order, from the least significant
// end, and a complex number those of its real and imaginary parts.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_LIB_INTERPRETER_VALUES_DATUM_H
#define TOPOS_LIB_INTERPRETER_VALUES_DATUM_H

#include "Interpreter/Values/Errors.h"
#include "topos/Tensor/Tensor.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/APInt.h"

#include <cstring>
#include <memory>
#include <optional>
#include <utility>

namespace topos::interpreter {

/// An integer per axis or per loop.
using Index = llvm::SmallVector<int64_t, 6>;

/// How many bits a value of `type` has, or 0 if it is no string of bits.
unsigned getBitWidth(mlir::Type type);

/// How a host tensor holds a value of `type`, if one can.
std::optional<TensorSpec> getHostSpec(mlir::Type type);

inline bool isArrayType(mlir::Type type) {
  return mlir::isa<mlir::TensorType, mlir::BaseMemRefType>(type);
}

inline llvm::APInt makeIndex(int64_t value) {
  return {64, static_cast<uint64_t>(value)};
}

using Lanes = llvm::SmallVector<llvm::APInt, 8>;
Lanes splitLanes(const llvm::APInt &bits, int64_t count);
llvm::APInt joinLanes(llvm::ArrayRef<llvm::APInt> lanes);

/// Counts through the indices of a shape in lexicographic order.
class Odometer {
public:
  explicit Odometer(llvm::ArrayRef<int64_t> shape)
      : shape(shape), index(shape.size()), done(llvm::is_contained(shape, 0)) {}

  explicit operator bool() const { return !done; }
  llvm::ArrayRef<int64_t> operator*() const { return index; }
  void operator++() {
    for (size_t axis = index.size(); axis-- > 0; index[axis] = 0)
      if (++index[axis] < shape[axis])
        return;
    done = true;
  }

private:
  Index shape, index;
  bool done;
};

/// `start + strides · index`. It wraps, since a stride that is never taken may
/// be anything.
inline int64_t advance(int64_t start, llvm::ArrayRef<int64_t> strides,
                       llvm::ArrayRef<int64_t> index) {
  uint64_t position = start;
  for (size_t axis = 0; axis < index.size(); ++axis)
    position += static_cast<uint64_t>(strides[axis]) * index[axis];
  return static_cast<int64_t>(position);
}

Index getRowMajorStrides(llvm::ArrayRef<int64_t> shape);

/// A strided view of shared storage. That of a tensor is all of its storage, in
/// row-major order. A position counts elements from `base`.
struct Array {
  Array() = default;
  Array(Tensor storage, mlir::Type elementType, llvm::ArrayRef<int64_t> shape);

  /// Every bit starts as 1, so that reading an element that was never written
  /// gives a NaN, and not a plausible 0.
  static Expected<Array> allocate(mlir::Operation *op, mlir::Type elementType,
                                  llvm::ArrayRef<int64_t> shape);
  /// The same elements in row-major storage of their own.
  Expected<Array> clone(mlir::Operation *op) const;

  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  int64_t getNumElements() const { return llvm::product_of(shape); }
  /// How many positions the storage has.
  int64_t getCapacity() const;

  int64_t locate(llvm::ArrayRef<int64_t> index) const {
    return advance(offset, strides, index);
  }
  /// Likewise, but fails at `op` on an index that is out of range.
  Expected<int64_t> locate(mlir::Operation *op,
                           llvm::ArrayRef<int64_t> index) const;

  llvm::APInt load(int64_t position) const {
    const char *element = base + position * elementBytes;
    if (elementBytes > sizeof(uint64_t))
      return loadWide(element);
    uint64_t word = elementBytes == 4   ? readWord<uint32_t>(element)
                    : elementBytes == 8 ? readWord<uint64_t>(element)
                    : elementBytes == 2 ? readWord<uint16_t>(element)
                                        : readWord<uint8_t>(element);
    return {elementBits, word, /*isSigned=*/false, /*implicitTrunc=*/true};
  }
  void store(int64_t position, const llvm::APInt &bits) const {
    std::memcpy(
        base + position * elementBytes, bits.getRawData(),
        std::min<size_t>(elementBytes, bits.getNumWords() * sizeof(uint64_t)));
  }
  void fill(const llvm::APInt &bits) const;
  /// Takes the elements of an array of equal volume, in row-major order.
  void copyFrom(const Array &source) const;

  /// The view of `size` entries of `axis`, from `start` and `step` apart.
  Array slice(int64_t axis, int64_t start, int64_t size,
              int64_t step = 1) const;
  /// The view whose axis i is axis `order[i]`.
  Array permute(llvm::ArrayRef<int64_t> order) const;

  Tensor storage;
  char *base = nullptr;
  mlir::Type elementType;
  unsigned elementBits = 0, elementBytes = 0;
  int64_t offset = 0;
  Index shape, strides;

private:
  llvm::APInt loadWide(const char *element) const;

  template <typename Word>
  static Word readWord(const char *element) {
    Word word;
    std::memcpy(&word, element, sizeof(word));
    return word;
  }
};

/// Bits or an array. Copies are cheap, and share the array.
class Datum {
public:
  Datum() = default;
  Datum(llvm::APInt bits) : bits(std::move(bits)) {}
  Datum(Array array) : array(std::make_shared<Array>(std::move(array))) {}

  /// The value of `type` that a host tensor stands for.
  static Datum fromTensor(Tensor tensor, mlir::Type type);
  /// The reverse, which gives up this datum's share of the storage.
  Expected<Tensor> takeTensor(mlir::Operation *op, mlir::Type type);

  bool isArray() const { return array != nullptr; }
  const Array &getArray() const { return *array; }
  llvm::ArrayRef<int64_t> getShape() const { return array->shape; }
  /// The bits as a signed integer.
  int64_t getInteger() const { return bits.sextOrTrunc(64).getSExtValue(); }

  /// Makes this a copy of its tensor, unless nothing else can see that.
  Error makeWritable(mlir::Operation *op);
  void release() { array.reset(); }

  llvm::APInt bits;
  /// While NaNs are traced and a tensor has any: where each element's came
  /// from, or null for a number.
  std::shared_ptr<const std::vector<mlir::Value>> originsOfNaNs;

private:
  std::shared_ptr<Array> array;
};

using Data = llvm::SmallVector<Datum, 4>;
using Results = Expected<Data>;

/// The results of an op that has one.
inline Results give(Datum datum) {
  Data results;
  results.push_back(std::move(datum));
  return results;
}
inline Results give(Expected<Array> array) {
  if (!array)
    return array.takeError();
  return give(Datum(std::move(*array)));
}
inline Results give(Array array) { return give(Datum(std::move(array))); }

/// The results of an op that has none.
inline Results giveNone(Error error) {
  return error ? Results(std::move(error)) : Data();
}

Index getIntegers(llvm::ArrayRef<Datum> values);

/// Fills the dynamic entries of `numbers`, consuming the front of `values`.
Index resolve(llvm::ArrayRef<int64_t> numbers, llvm::ArrayRef<Datum> &values);
/// The shape of `type`, given its dynamic extents.
inline Index resolveShape(mlir::ShapedType type, llvm::ArrayRef<Datum> sizes) {
  return resolve(type.getShape(), sizes);
}

/// The value of `type` that an attribute spells.
Results readConstant(mlir::Operation *op, mlir::Attribute value,
                     mlir::Type type);

} // namespace topos::interpreter

#endif // TOPOS_LIB_INTERPRETER_VALUES_DATUM_H
