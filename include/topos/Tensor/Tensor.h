//===- Tensor.h - Tensors in host memory ------------------------*- C++ -*-===//

#ifndef TOPOS_TENSOR_TENSOR_H
#define TOPOS_TENSOR_TENSOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

namespace topos {

/// An `I1` takes one byte, which holds 0 or 1.
enum class ElementType : std::uint8_t {
  F16,
  BF16,
  F32,
  F64,
  I1,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
};

size_t getByteWidth(ElementType type);
inline bool isFloat(ElementType type) { return type <= ElementType::F64; }
inline bool isUnsigned(ElementType type) { return type >= ElementType::U8; }

/// MLIR's spelling: "f32", "i1", "ui8".
llvm::StringRef stringifyElementType(ElementType type);
std::optional<ElementType> symbolizeElementType(llvm::StringRef name);

/// The element type that the C++ arithmetic type `T` stands for.
template <typename T>
constexpr ElementType getElementTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>)
    return ElementType::I1;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? ElementType::F32 : ElementType::F64;
  auto narrowest = std::is_signed_v<T> ? ElementType::I8 : ElementType::U8;
  int doublings = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return static_cast<ElementType>(static_cast<int>(narrowest) + doublings);
}

/// An element type and a shape.
struct TensorSpec {
  static constexpr size_t kMaxRank = 16;
  /// An extent known only at run time. Signatures may hold it; tensors do not.
  static constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();

  TensorSpec() = default;
  TensorSpec(ElementType elementType, llvm::ArrayRef<int64_t> shape)
      : elementType(elementType), shape(shape) {}

  bool isStatic() const;
  /// Whether `other` is this, with any extents where this has dynamic ones.
  bool accepts(const TensorSpec &other) const;
  /// Fails on a negative or dynamic extent, too high a rank, or an overflow.
  llvm::Expected<size_t> computeByteSize() const;
  /// Such as "2x3xf32", "?x3xf32" or "f32".
  std::string str() const;

  bool operator==(const TensorSpec &other) const {
    return elementType == other.elementType && shape == other.shape;
  }
  bool operator!=(const TensorSpec &other) const { return !(*this == other); }

  ElementType elementType = ElementType::F32;
  llvm::SmallVector<int64_t, 4> shape;
};

/// A dense row-major tensor. It is a handle: copies share their elements, as
/// NumPy's do, and `clone` makes new ones.
class Tensor {
public:
  /// The alignment of the storage that a tensor allocates.
  static constexpr size_t kAlignment = 64;

  /// A null tensor, which may only be tested, assigned to or destroyed.
  Tensor() = default;
  explicit operator bool() const { return storage != nullptr; }

  /// These fail, giving the size, if the storage cannot be had. `allocate`
  /// leaves the elements uninitialized.
  static llvm::Expected<Tensor> allocate(TensorSpec spec);
  static llvm::Expected<Tensor> zeros(TensorSpec spec);
  llvm::Expected<Tensor> clone() const;

  /// Copies `values`, of which there must be one per element.
  template <typename T>
  static llvm::Expected<Tensor> copyOf(llvm::ArrayRef<int64_t> shape,
                                       llvm::ArrayRef<T> values) {
    return copyOf({getElementTypeOf<T>(), shape}, values.data(),
                  values.size() * sizeof(T));
  }
  static llvm::Expected<Tensor> copyOf(TensorSpec spec, const void *data,
                                       size_t byteSize);

  /// Views the caller's elements, which must be aligned to their width. They
  /// must outlive every copy of the tensor, unless `owner` keeps them alive.
  static Tensor borrow(TensorSpec spec, void *data,
                       const std::shared_ptr<void> &owner = nullptr);

  /// The same storage under another shape of equal volume.
  Tensor reshape(llvm::ArrayRef<int64_t> shape) const;

  const TensorSpec &getSpec() const { return spec; }
  ElementType getElementType() const { return spec.elementType; }
  llvm::ArrayRef<int64_t> getShape() const { return spec.shape; }
  int64_t getRank() const { return static_cast<int64_t>(spec.shape.size()); }
  int64_t getNumElements() const { return numElements; }
  size_t getByteSize() const {
    return numElements * getByteWidth(spec.elementType);
  }
  void *getData() const { return storage.get(); }
  /// Whether no other tensor shares the storage.
  bool isUnique() const { return storage.use_count() == 1; }

  /// The elements as `T`, which must have their width: read f16 and bf16 as
  /// `uint16_t`.
  template <typename T>
  llvm::MutableArrayRef<T> getValues() const {
    assert(sizeof(T) == getByteWidth(spec.elementType) && "wrong width");
    return {static_cast<T *>(getData()), static_cast<size_t>(numElements)};
  }

  /// The element at a row-major position, whatever its type.
  double getAsDouble(int64_t position) const;

private:
  Tensor(TensorSpec spec, std::shared_ptr<void> storage);

  TensorSpec spec;
  int64_t numElements = 0;
  std::shared_ptr<void> storage;
};

} // namespace topos

#endif // TOPOS_TENSOR_TENSOR_H
