#include "wrappers/python/arrays.h"

// nanobind's own arrays come and go through DLPack, which costs more than a tiny call may.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>
#include <utility>

#include "wrappers/python/helpers.h"
#include "wrappers/python/torch_exchange.h"

namespace sylvite::python {
namespace {

using DLPackArray = nb::ndarray<nb::ro>;
using Code = nb::dlpack::dtype_code;

struct KnownType {
  Type type;
  char numpy_kind;
  int numpy_number;
  Code dlpack_code;
};

constexpr std::array<KnownType, 15> known_types = {{
    {type_of<float>, 'f', NPY_FLOAT32, Code::Float},
    {type_of<uint32_t>, 'u', NPY_UINT32, Code::UInt},
    {type_of<int32_t>, 'i', NPY_INT32, Code::Int},
    {type_of<uint8_t>, 'u', NPY_UINT8, Code::UInt},
    {type_of<int8_t>, 'i', NPY_INT8, Code::Int},
    {type_of<uint16_t>, 'u', NPY_UINT16, Code::UInt},
    {type_of<int16_t>, 'i', NPY_INT16, Code::Int},
    {type_of<uint64_t>, 'u', NPY_UINT64, Code::UInt},
    {type_of<int64_t>, 'i', NPY_INT64, Code::Int},
    {type_of<bool>, 'b', NPY_BOOL, Code::Bool},
    {type_of<double>, 'f', NPY_FLOAT64, Code::Float},
    {type_of<Float16>, 'f', NPY_FLOAT16, Code::Float},
    {type_of<BFloat16>, '\0', NPY_UINT16, Code::Bfloat},
    {type_of<std::complex<float>>, 'c', NPY_COMPLEX64, Code::Complex},
    {type_of<std::complex<double>>, 'c', NPY_COMPLEX128, Code::Complex},
}};

constexpr const char* type_rule =
    " but must be bool, an integer type, float16, bfloat16, float32, float64, complex64 or "
    "complex128";

/// From this size on, a result starts on a cache line, so that no vector store straddles two.
constexpr int64_t aligned_bytes = int64_t{16} * 1024;
constexpr int64_t cache_line = 64;

/// Ctrl-C cannot stop one of NumPy's copies, so none has more elements than this.
constexpr int64_t copied_at_once = int64_t{1} << 22;

template <class Predicate>
const KnownType* find_type(const Predicate& matches) {
  const auto* found = std::ranges::find_if(known_types, matches);
  return found == known_types.end() ? nullptr : found;
}

PyArrayObject* raw(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

int64_t element_stride(PyArrayObject* array, int axis, Type type) {
  const bool is_lone = axis == PyArray_NDIM(array) - 1 && PyArray_DIM(array, axis) <= 1;
  return is_lone ? 1 : PyArray_STRIDE(array, axis) >> std::countr_zero(type.bytes);
}

/// Allocates if `data` is null; otherwise `owner` keeps the data alive.
nb::object make_numpy(Type type, std::span<const int64_t> shape,
                      const int64_t* byte_strides = nullptr, void* data = nullptr,
                      nb::object owner = {}) {
  const int number =
      find_type([&](const KnownType& known) { return known.type == type; })->numpy_number;
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, PyArray_DescrFromType(number), static_cast<int>(shape.size()), shape.data(),
      byte_strides, data, data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (data != nullptr && PyArray_SetBaseObject(raw(array), owner.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

nb::str python_name(Type type) { return nb::str(to_string(type).c_str()); }

nb::str python_label(const Object& argument) { return nb::str(argument.label().c_str()); }

[[noreturn]] void refuse_read_only(const Object& argument) {
  argument.fail(ErrorCode::bad_value, "is read-only but must be writable");
}

/// nanobind would read any version, but another major one may have another layout.
void check_version(const Object& argument, nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) {
    return;
  }
  if (const auto major = *static_cast<uint32_t*>(PyCapsule_GetPointer(capsule.ptr(), name));
      major != 1) {
    argument.fail(ErrorCode::bad_type,
                  "is of DLPack version " + std::to_string(major) + " but must be of version 1");
  }
}

}  // namespace

std::string device_name(int device) {
  return device == host_device ? "cpu" : "cuda:" + std::to_string(device);
}

Extents to_tuple(std::span<const int64_t> values) {
  const nb::object tuple = checked(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  }
  return nb::borrow<Extents>(tuple);
}

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw nb::python_error();
  }
}

Array::Array(const Object& argument, Access access) : numpy_(nb::borrow(argument.value)) {
  if (!PyArray_CheckExact(numpy_.ptr())) {
    if (const std::optional<BorrowedTensor> tensor = borrow_tensor(argument.value, access)) {
      stream_ = tensor->stream;
      wrap(argument, tensor->description, argument.value);
      return;
    }
    const nb::object exported = array_helpers("export", argument.value, python_label(argument),
                                              nb::bool_(access == Access::write));
    numpy_ = exported[0];
    needs_grad_ = nb::cast<bool>(exported[1]);
    if (!PyArray_Check(numpy_.ptr())) {
      const nb::object stream = exported[2];
      wrap_capsule(argument, numpy_, access);
      is_foreign_ = on_cuda() && stream.is_none();
      stream_ = stream.is_none() ? nullptr : PyLong_AsVoidPtr(stream.ptr());
      return;
    }
  }
  PyArrayObject* array = raw(numpy_);
  check_rank(argument, PyArray_NDIM(array));
  if (access == Access::write && !PyArray_ISWRITEABLE(array)) {
    refuse_read_only(argument);
  }
  const char kind = PyArray_DESCR(array)->kind;
  const npy_intp bytes = PyArray_ITEMSIZE(array);
  const KnownType* found = find_type([&](const KnownType& known) {
    return known.numpy_kind == kind && std::cmp_equal(known.type.bytes, bytes);
  });
  // Types from other packages may borrow the kind of one of NumPy's own.
  if (found != nullptr && PyArray_TYPE(array) < NPY_NTYPES_LEGACY) {
    type_ = found->type;
    return;
  }
  const nb::object dtype = numpy_.attr("dtype");
  if (!nb::str(dtype.attr("name")).equal(nb::str("bfloat16"))) {  // That of the ml_dtypes package.
    argument.fail(ErrorCode::bad_type,
                  std::string("has type ") + nb::str(dtype).c_str() + type_rule);
  }
  type_ = type_of<BFloat16>;
  numpy_ = numpy_.attr("view")(PyArray_ISBYTESWAPPED(array) ? ">u2" : "<u2");
}

void Array::wrap_capsule(const Object& argument, nb::handle capsule, Access access) {
  check_version(argument, capsule);
  auto tensor = std::make_unique<DLPackArray>();
  if (nb::ndarray<> writable; access == Access::write) {
    if (!nb::try_cast(capsule, writable, false)) {
      refuse_read_only(argument);
    }
    *tensor = DLPackArray(writable);
  } else if (!nb::try_cast(capsule, *tensor, false)) {
    argument.fail(ErrorCode::bad_type, "gave something other than a DLPack 1 capsule");
  }
  const nb::dlpack::dltensor description{
      const_cast<void*>(tensor->data()),         {tensor->device_type(), tensor->device_id()},
      static_cast<int32_t>(tensor->ndim()),      tensor->dtype(),
      const_cast<int64_t*>(tensor->shape_ptr()), const_cast<int64_t*>(tensor->stride_ptr())};
  const nb::capsule owner(tensor.release(),
                          [](void* held) noexcept { delete static_cast<DLPackArray*>(held); });
  wrap(argument, description, owner);
}

void Array::wrap(const Object& argument, const nb::dlpack::dltensor& tensor, nb::handle owner) {
  switch (tensor.device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      break;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      device_ = std::max(tensor.device.device_id, 0);
      source_ = nb::borrow(argument.value);
      break;
    default:
      argument.fail(ErrorCode::bad_type, "is on a device of DLPack type " +
                                             std::to_string(tensor.device.device_type) +
                                             " but must be on the CPU or a CUDA device");
  }
  check_rank(argument, tensor.ndim);
  const nb::dlpack::dtype dtype = tensor.dtype;
  const KnownType* found = find_type([&](const KnownType& known) {
    return dtype == nb::dlpack::dtype{static_cast<uint8_t>(known.dlpack_code),
                                      static_cast<uint8_t>(8 * known.type.bytes), 1};
  });
  if (found == nullptr) {
    argument.fail(ErrorCode::bad_type, "has the DLPack type " + std::to_string(dtype.code) +
                                           " of " + std::to_string(dtype.bits) + " bits" +
                                           type_rule);
  }
  type_ = found->type;

  const Shape shape(std::span<const int64_t>(tensor.shape, tensor.ndim));
  if (std::ranges::count(shape, 0) > 0) {
    numpy_ = make_numpy(type_, shape);
    return;
  }
  if (tensor.data == nullptr) {
    argument.fail(ErrorCode::bad_layout, "has no data but is not empty");
  }
  Shape byte_strides;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    // Unsigned, since CuPy divides a negative stride as an unsigned number. This undoes that.
    const uint64_t stride = shape[axis] > 1 ? tensor.strides[axis] : 0;
    byte_strides.push_back(static_cast<int64_t>(stride * type_.bytes));
  }
  numpy_ = make_numpy(type_, shape, byte_strides.begin(),
                      static_cast<char*>(tensor.data) + tensor.byte_offset, nb::borrow(owner));
  // Its own library could not copy it either.
  if (on_cuda() && !PyArray_ISALIGNED(raw(numpy_))) {
    argument.fail(ErrorCode::bad_layout, "is misaligned but on a GPU must be aligned to its type");
  }
}

Array Array::empty(Type type, std::span<const int64_t> shape) {
  double bytes = type.bytes;
  for (const int64_t extent : shape) {
    bytes *= static_cast<double>(extent);
  }
  // NumPy words the error for a size that no memory holds.
  if (bytes < aligned_bytes || bytes > max_elements) {
    return {make_numpy(type, shape), type};
  }
  size_t space = static_cast<size_t>(bytes) + cache_line;
  const nb::object storage = make_numpy(type_of<uint8_t>, std::array{static_cast<int64_t>(space)});
  void* data = PyArray_DATA(raw(storage));
  std::align(cache_line, static_cast<size_t>(bytes), data, space);
  return {make_numpy(type, shape, nullptr, data, storage), type};
}

Array Array::empty_beside(const Object& argument, Type type, std::span<const int64_t> shape) const {
  if (!on_cuda()) {
    return empty(type, shape);
  }
  const nb::object made =
      cuda_helpers("empty", source_, python_label(argument), python_name(type), to_tuple(shape));
  Array array({argument.function, argument.name, made}, Access::fresh);
  if (array.type_ != type) {  // JAX narrows 64-bit types unless it is told not to.
    argument.fail(ErrorCode::bad_type, "must have type " + to_string(type) +
                                           " but the first argument's library made " +
                                           to_string(array.type_));
  }
  return array;
}

nb::handle Array::owner() const {
  PyObject* base = PyArray_BASE(raw(numpy_));
  return base != nullptr ? base : Py_None;
}

bool Array::is_viewable(bool any_strides) const {
  PyArrayObject* array = raw(numpy_);
  if (!PyArray_ISALIGNED(array) || PyArray_ISBYTESWAPPED(array)) {
    return false;
  }
  const int rank = PyArray_NDIM(array);
  for (int axis = 0; axis < rank; ++axis) {
    const npy_intp stride = PyArray_STRIDE(array, axis);
    const bool fits = axis == rank - 1 && !any_strides ? std::cmp_equal(stride, type_.bytes)
                                                       : (stride & (type_.bytes - 1)) == 0;
    if (!fits && PyArray_DIM(array, axis) > 1) {
      return false;
    }
  }
  return true;
}

std::span<const int64_t> Array::extents() const {
  return {PyArray_DIMS(raw(numpy_)), static_cast<size_t>(PyArray_NDIM(raw(numpy_)))};
}

void* Array::describe(int64_t* sizes, int64_t* strides) const {
  PyArrayObject* array = raw(numpy_);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    sizes[axis] = PyArray_DIM(array, axis);
    strides[axis] = element_stride(array, axis, type_);
  }
  return PyArray_DATA(array);
}

AnyView Array::view() const {
  Shape sizes, strides;
  for (size_t axis = 0; axis < extents().size(); ++axis) {
    sizes.push_back(extents()[axis]);
    strides.push_back(element_stride(raw(numpy_), static_cast<int>(axis), type_));
  }
  return {PyArray_DATA(raw(numpy_)), type_, sizes, strides, memory()};
}

bool Array::may_overlap(const Array& other) const {
  return nb::cast<bool>(array_helpers("may_overlap", numpy_, other.numpy_));
}

bool Array::may_overlap_itself() const {
  PyArrayObject* array = raw(numpy_);
  return PyArray_SIZE(array) > 0 &&
         !is_one_to_one(extents(), {PyArray_STRIDES(array), extents().size()}, type_.bytes);
}

Array Array::copy_as(const Object& argument, Type type) const {
  if (on_cuda()) {
    const nb::object copy =
        cuda_helpers("dense_copy", source_, python_label(argument), python_name(type));
    return {{argument.function, argument.name, copy}, Access::fresh};
  }
  if (type_ == type_of<BFloat16> && type != type_) {
    const nb::object bits = numpy_.attr("astype")("uint32", "C") << nb::int_(16);
    return {bits.attr("view")("float32").attr("astype")(python_name(type)), type};
  }
  const Array copy = empty(type, extents());
  copy.assign(*this);
  return copy;
}

void Array::assign(const Array& source) const {
  if (on_cuda()) {
    cuda_helpers("assign", source_, source.source_);
  } else if (PyArray_SIZE(raw(numpy_)) > copied_at_once) {
    array_helpers("copy_in_parts", numpy_, source.numpy_, nb::int_(copied_at_once));
  } else if (PyArray_CopyInto(raw(numpy_), raw(source.numpy_)) != 0) {
    throw nb::python_error();
  }
}

nb::object Array::hand_back() const {
  return cuda_helpers("hand_back", source_, nb::int_(device_));
}

nb::object Array::like(nb::handle first) const {
  if (on_cuda()) {
    return is_foreign_ ? hand_back() : source_;
  }
  const bool is_bfloat16 = type_ == type_of<BFloat16>;
  if (PyArray_Check(first.ptr())) {
    return is_bfloat16 ? numpy_.attr("view")(first.attr("dtype").attr("type")) : numpy_;
  }
  if (!is_bfloat16) {
    return array_helpers("same_kind", first, numpy_);
  }
  const AnyView result = view();
  std::array<size_t, max_rank> sizes{};
  std::ranges::copy(extents(), sizes.begin());
  nb::ndarray<nb::array_api> tensor(result.data(), result.rank(), sizes.data(), numpy_, nullptr,
                                    {static_cast<uint8_t>(Code::Bfloat), 16, 1});
  return array_helpers("same_kind", first, tensor.cast());
}

void note_write(nb::handle out) {
  if (!PyArray_Check(out.ptr()) && !note_plain_write(out)) {
    array_helpers("note_write", out);
  }
}

void check_rank(const Object& argument, size_t rank) {
  if (rank > max_rank) {
    argument.fail(
        ErrorCode::too_large,
        "has " + std::to_string(rank) + " axes but must have at most " + std::to_string(max_rank));
  }
}

}  // namespace sylvite::python
