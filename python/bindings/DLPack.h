//===- DLPack.h - Other libraries' tensors ----------------------*- C++ -*-===//

#ifndef TOPOS_PYTHON_DLPACK_H
#define TOPOS_PYTHON_DLPACK_H

#include "Errors.h"
#include "topos/Tensor/Tensor.h"

#include <nanobind/ndarray.h>

namespace topos::python {

/// Consumes what `__dlpack__` returned, and views its memory. Unlike
/// `numpy.from_dlpack`, this knows bf16.
nb::object viewDLPack(const nb::capsule &capsule);

/// A tensor whose elements fill one stretch of memory, in any order of axes.
class DenseTensor {
public:
  /// Consumes `capsule`. Raises unless that stretch has the type and the size
  /// of `spec`. An axis with a stride of 0 takes no room.
  DenseTensor(nb::handle capsule, const TensorSpec &spec);

  char *getData() const {
    return static_cast<char *>(const_cast<void *>(tensor.data()));
  }
  size_t getByteSize() const { return count * tensor.itemsize(); }

private:
  nb::ndarray<nb::ro> tensor;
  int64_t count = 1;
};

} // namespace topos::python

#endif // TOPOS_PYTHON_DLPACK_H
