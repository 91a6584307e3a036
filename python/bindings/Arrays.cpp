//===- Arrays.cpp - NumPy arrays as host tensors --------------------------===//

#include "Arrays.h"

#include "llvm/ADT/STLExtras.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <cstring>
#include <functional>

using namespace topos;
using namespace topos::python;

/// NumPy's number for each `ElementType`. That of bf16 is known once ml_dtypes
/// has been imported.
static std::array<int, 13> typeNumbers = {
    NPY_FLOAT16, NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64, NPY_BOOL,
    NPY_INT8,    NPY_INT16,  NPY_INT32,   NPY_INT64,   NPY_UINT8,
    NPY_UINT16,  NPY_UINT32, NPY_UINT64};

static int &getTypeNumber(ElementType type) {
  return typeNumbers[static_cast<size_t>(type)];
}

/// NumPy has two numbers for each 64-bit integer type.
static int getTypeNumber(const PyArray_Descr *dtype) {
  if (dtype->type_num == NPY_LONGLONG)
    return NPY_INT64;
  return dtype->type_num == NPY_ULONGLONG ? NPY_UINT64 : dtype->type_num;
}

static PyArrayObject *asArray(nb::handle object) {
  return reinterpret_cast<PyArrayObject *>(object.ptr());
}

static llvm::ArrayRef<int64_t> getShape(PyArrayObject *array) {
  return {PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array))};
}

static nb::object toDescriptor(nb::handle dtype) {
  PyArray_Descr *descriptor = nullptr;
  PyArray_DescrConverter(dtype.ptr(), &descriptor);
  return own(reinterpret_cast<PyObject *>(descriptor));
}

static int getTypeNumber(nb::handle dtype) {
  return getTypeNumber(
      reinterpret_cast<PyArray_Descr *>(toDescriptor(dtype).ptr()));
}

void python::importNumpy() {
  if (PyArray_ImportNumPyAPI() < 0)
    throw nb::python_error();
  getTypeNumber(ElementType::BF16) =
      getTypeNumber(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

ElementType python::toElementType(nb::handle dtype) {
  const int *found = llvm::find(typeNumbers, getTypeNumber(dtype));
  if (found == typeNumbers.end())
    raise(PyExc_TypeError,
          llvm::Twine("Topos has no element type ") +
              nb::str(toDescriptor(dtype)).c_str() +
              "; it takes booleans, integers and floats of up to 64 bits");
  return static_cast<ElementType>(found - typeNumbers.begin());
}

nb::object python::toDtype(ElementType type) {
  return own(
      reinterpret_cast<PyObject *>(PyArray_DescrFromType(getTypeNumber(type))));
}

/// NumPy lets go of the GIL while it copies, so this is `noexcept` for the sake
/// of `parkThreadsThatPythonEnds`.
static PyObject *toPlainArray(nb::handle source) noexcept {
  return PyArray_CheckFromAny(source.ptr(), nullptr, 0, 0,
                              NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED |
                                  NPY_ARRAY_ENSUREARRAY,
                              nullptr);
}

Array::Array(nb::handle source) {
  if (PyArray_Check(source.ptr()) && PyArray_ISCARRAY_RO(asArray(source)))
    object = nb::borrow(source);
  else
    object = own(toPlainArray(source));

  // NumPy takes any other byte for true too, where the engines read one bit.
  if (PyArray_TYPE(asArray(object)) != NPY_BOOL)
    return;
  auto getBytes = [&] {
    return llvm::MutableArrayRef(reinterpret_cast<uint8_t *>(getData()),
                                 getByteSize());
  };
  if (llvm::accumulate(getBytes(), uint8_t{0}, std::bit_or<uint8_t>()) <= 1)
    return;
  *this = copy();
  for (uint8_t &byte : getBytes())
    byte = byte != 0;
}

/// Without `data`, NumPy allocates.
static nb::object createArray(const TensorSpec &spec, void *data) {
  return own(PyArray_New(&PyArray_Type, static_cast<int>(spec.shape.size()),
                         spec.shape.data(), getTypeNumber(spec.elementType),
                         nullptr, data, 0, data ? NPY_ARRAY_CARRAY : 0,
                         nullptr));
}

Array Array::allocate(const TensorSpec &spec) {
  // NumPy keeps small blocks at hand, but does not align to a cache line.
  constexpr size_t smallByteSize = 1024;
  if (take(spec.computeByteSize(), PyExc_MemoryError) > smallByteSize)
    return of(take(Tensor::allocate(spec), PyExc_MemoryError));
  Array array;
  array.object = createArray(spec, nullptr);
  return array;
}

Array Array::of(const Tensor &tensor) {
  Array array;
  array.object = createArray(tensor.getSpec(), tensor.getData());
  nb::capsule owner(new Tensor(tensor), [](void *held) noexcept {
    delete static_cast<Tensor *>(held);
  });
  if (PyArray_SetBaseObject(asArray(array.object), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

Array Array::copy() const {
  Array duplicate = allocate(getSpec());
  std::memcpy(duplicate.getData(), getData(), getByteSize());
  return duplicate;
}

char *Array::getData() const { return PyArray_BYTES(asArray(object)); }

size_t Array::getByteSize() const {
  size_t bytes = PyArray_ITEMSIZE(asArray(object));
  for (int64_t extent : getShape(asArray(object)))
    bytes *= extent;
  return bytes;
}

bool Array::isWritable() const { return PyArray_ISWRITEABLE(asArray(object)); }

bool Array::matches(const TensorSpec &spec) const {
  return getTypeNumber(PyArray_DESCR(asArray(object))) ==
             getTypeNumber(spec.elementType) &&
         llvm::equal(getShape(asArray(object)), spec.shape,
                     [](int64_t own, int64_t wanted) {
                       return own == wanted || wanted == TensorSpec::kDynamic;
                     });
}

TensorSpec Array::getSpec() const {
  auto *dtype = reinterpret_cast<PyObject *>(PyArray_DESCR(asArray(object)));
  TensorSpec spec(toElementType(dtype), getShape(asArray(object)));
  check(spec.computeByteSize().takeError());
  return spec;
}

std::pair<uintptr_t, uintptr_t> python::getAddresses(nb::handle object) {
  if (!PyArray_Check(object.ptr()))
    return {};
  PyArrayObject *array = asArray(object);
  auto begin = reinterpret_cast<uintptr_t>(PyArray_DATA(array));
  uintptr_t end = begin + PyArray_ITEMSIZE(array);
  for (auto [axis, extent] : llvm::enumerate(getShape(array))) {
    if (extent == 0)
      return {};
    int64_t reach = (extent - 1) * PyArray_STRIDES(array)[axis];
    (reach < 0 ? begin : end) += reach;
  }
  return {begin, end};
}

nb::object python::computeSignature(const nb::list &leaves) {
  return computeDynamicSignature(leaves, {});
}

nb::object python::computeDynamicSignature(const nb::list &leaves,
                                           const std::vector<NamedAxis> &axes) {
  // A scalar is told from an array of rank 0 by a rank that no array has.
  constexpr int64_t scalarRank = -1;
  llvm::SmallVector<int64_t, 256> words;
  llvm::SmallVector<int64_t> sizes;
  auto next = axes.begin();
  size_t position = 0;
  for (nb::handle leaf : leaves) {
    PyObject *object = leaf.ptr();
    if (PyArray_CheckExact(object)) {
      llvm::ArrayRef<int64_t> shape = getShape(asArray(leaf));
      words.append({getTypeNumber(PyArray_DESCR(asArray(leaf))),
                    static_cast<int64_t>(shape.size())});
      words.append(shape.begin(), shape.end());
      for (; next != axes.end() && std::get<0>(*next) == position; ++next) {
        auto [_, axis, name] = *next;
        if (axis < shape.size() && name == sizes.size())
          sizes.push_back(shape[axis]);
        if (axis >= shape.size() || name >= sizes.size() ||
            sizes[name] != shape[axis])
          return nb::none();
        words[words.size() - shape.size() + axis] = TensorSpec::kDynamic;
      }
    } else if (PyFloat_Check(object)) {
      words.append({NPY_FLOAT64, scalarRank});
    } else if (PyLong_Check(object)) {
      words.append({PyBool_Check(object) ? NPY_BOOL : NPY_INT64, scalarRank});
    } else if (PyArray_IsScalar(object, Generic)) {
      words.append({getTypeNumber(leaf.type()), scalarRank});
    } else {
      return nb::none();
    }
    ++position;
  }
  if (next != axes.end())
    return nb::none();
  return nb::bytes(words.data(), words.size_in_bytes());
}
