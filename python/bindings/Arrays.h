//===- Arrays.h - NumPy arrays as host tensors ------------------*- C++ -*-===//
//
// Through NumPy's own C API: it knows bf16, which the buffer protocol does not,
// and costs a tenth as much per array.
//
//===----------------------------------------------------------------------===//

#ifndef TOPOS_PYTHON_ARRAYS_H
#define TOPOS_PYTHON_ARRAYS_H

#include "Errors.h"
#include "topos/Tensor/Tensor.h"

#include <tuple>
#include <vector>

namespace topos::python {

void importNumpy();

ElementType toElementType(nb::handle dtype);
nb::object toDtype(ElementType type);

/// A NumPy array that is row-major, aligned and in the host's byte order.
class Array {
public:
  /// Copies `object`, an array or a scalar, only if it is not such an array, or
  /// holds a boolean that is neither 0 nor 1.
  explicit Array(nb::handle object);
  /// The elements are uninitialized.
  static Array allocate(const TensorSpec &spec);
  /// Shares the storage of `tensor`.
  static Array of(const Tensor &tensor);

  Array copy() const;

  char *getData() const;
  size_t getByteSize() const;
  bool isWritable() const;
  /// A dynamic extent of `spec` matches any.
  bool matches(const TensorSpec &spec) const;
  TensorSpec getSpec() const;
  /// Must not outlive the array.
  Tensor borrow() const { return Tensor::borrow(getSpec(), getData()); }

  const nb::object &getObject() const { return object; }

private:
  Array() = default;

  nb::object object;
};

/// The bounds of the memory that an array views. Equal for anything else.
std::pair<uintptr_t, uintptr_t> getAddresses(nb::handle object);

/// Bytes that are equal for two lists just if their entries have equal types
/// and shapes, or None if an entry is neither a plain array nor a scalar.
nb::object computeSignature(const nb::list &leaves);

/// The position of an entry, one of its axes, and the number of that axis's
/// name. Names are numbered in the order of their first use.
using NamedAxis = std::tuple<size_t, size_t, size_t>;

/// `computeSignature` without the extents of `axes`, which are in order. It is
/// also None if an entry lacks such an axis, or two of one name differ.
nb::object computeDynamicSignature(const nb::list &leaves,
                                   const std::vector<NamedAxis> &axes);

} // namespace topos::python

#endif // TOPOS_PYTHON_ARRAYS_H
