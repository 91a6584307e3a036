//===- DLPack.cpp - Other libraries' tensors ------------------------------===//

#include "DLPack.h"

#include "Arrays.h"

#include "llvm/ADT/STLExtras.h"

using namespace topos;
using namespace topos::python;
using Code = nb::dlpack::dtype_code;
using Imported = nb::ndarray<nb::ro>;

static nb::dlpack::dtype makeType(Code code, size_t bytes) {
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * bytes), 1};
}

static Code getCode(ElementType type) {
  if (type == ElementType::BF16)
    return Code::Bfloat;
  if (type == ElementType::I1)
    return Code::Bool;
  if (isFloat(type))
    return Code::Float;
  return isUnsigned(type) ? Code::UInt : Code::Int;
}

static ElementType findElementType(nb::dlpack::dtype dtype) {
  for (int i = 0; i <= static_cast<int>(ElementType::U64); ++i) {
    auto type = static_cast<ElementType>(i);
    if (dtype == makeType(getCode(type), getByteWidth(type)))
      return type;
  }
  raise(PyExc_TypeError,
        "expected booleans, integers or floats of 16 to 64 bits, not a tensor "
        "with DLPack's type code " +
            llvm::Twine(int{dtype.code}) + " and " +
            llvm::Twine(dtype.bits * dtype.lanes) + " bits per element");
}

static void checkIsOnHost(const Imported &tensor) {
  // Pinned and managed memory is the CPU's to read, too.
  if (!llvm::is_contained({nb::device::cpu::value, nb::device::cuda_host::value,
                           nb::device::rocm_host::value,
                           nb::device::cuda_managed::value},
                          tensor.device_type()))
    raise(PyExc_BufferError,
          "the tensor is on a device of DLPack's type " +
              llvm::Twine(tensor.device_type()) +
              "; copy it to the CPU first, as with `tensor.cpu()`");
  if (!tensor.data() && tensor.size() != 0)
    raise(PyExc_BufferError, "the tensor has no memory for its elements");
}

nb::object python::viewDLPack(const nb::capsule &capsule) {
  // A capsule without a version cannot say that it is read-only, so it may be.
  nb::ndarray<> writable;
  bool isWritable = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") &&
                    nb::try_cast(capsule, writable, /*convert=*/false);
  Imported tensor(writable);
  if (!isWritable && !nb::try_cast(capsule, tensor, /*convert=*/false))
    raise(PyExc_BufferError, "__dlpack__ did not return an unused tensor");
  checkIsOnHost(tensor);
  ElementType type = findElementType(tensor.dtype());

  // The elements reach NumPy as bits, and get their type there.
  nb::capsule owner(new Imported(tensor), [](void *held) noexcept {
    delete static_cast<Imported *>(held);
  });
  llvm::SmallVector<size_t> shape(tensor.shape_ptr(),
                                  tensor.shape_ptr() + tensor.ndim());
  nb::object array =
      nb::ndarray<nb::numpy>(const_cast<void *>(tensor.data()), shape.size(),
                             shape.data(), owner, tensor.stride_ptr(),
                             makeType(Code::UInt, getByteWidth(type)))
          .cast();
  if (!isWritable)
    array.attr("setflags")(/*write=*/false);
  return array.attr("view")(toDtype(type));
}

DenseTensor::DenseTensor(nb::handle capsule, const TensorSpec &spec) {
  if (!nb::try_cast(capsule, tensor, /*convert=*/false))
    raise(PyExc_BufferError, "expected an unused tensor of DLPack");
  checkIsOnHost(tensor);
  int64_t last = 0;
  for (size_t axis = 0; axis < tensor.ndim(); ++axis) {
    auto extent = static_cast<int64_t>(tensor.shape(axis));
    if (tensor.stride(axis) > 0 || extent == 0)
      count *= extent;
    last += (extent - 1) * tensor.stride(axis);
  }
  if (tensor.dtype() !=
          makeType(getCode(spec.elementType), getByteWidth(spec.elementType)) ||
      count != last + 1 || count != llvm::product_of(spec.shape))
    raise(PyExc_BufferError, "a tensor's memory does not hold " + spec.str());
}
