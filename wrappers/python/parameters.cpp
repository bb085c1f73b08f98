#include "wrappers/python/parameters.h"

#include <string>

namespace sylvite::python {
namespace {

/// Python's repr, cut short. That of a huge int fails.
std::string describe(nb::handle value) {
  constexpr Py_ssize_t longest = 60;
  const nb::object text = nb::steal(PyObject_ASCII(value.ptr()));
  if (!text.is_valid()) {
    PyErr_Clear();
    return std::string("an unprintable ") + nb::inst_name(value).c_str();
  }
  const std::string whole = nb::borrow<nb::str>(text).c_str();
  return std::ssize(whole) > longest ? whole.substr(0, longest) + "..." : whole;
}

/// An int, or a sequence of 1, 2 or `longest` ints, repeated to make four.
std::array<int64_t, 4> to_sizes(const Object& argument, size_t longest, const char* rule) {
  const auto size = [&](nb::handle item) {
    return to_integer({argument.function, argument.name, item}, INT64_MIN, INT64_MAX);
  };
  std::array<int64_t, 4> sizes{};
  const std::optional<nb::tuple> items = to_items(argument);
  if (!items.has_value()) {
    if (PyIndex_Check(argument.value.ptr()) == 0) {
      argument.refuse(ErrorCode::bad_type, rule);
    }
    sizes.fill(size(argument.value));
    return sizes;
  }
  const size_t count = items->size();
  if (count != 1 && count != 2 && count != longest) {
    argument.refuse(ErrorCode::bad_value, rule);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = i < count ? size((*items)[i]) : sizes[i - count];
  }
  return sizes;
}

}  // namespace

void Object::refuse(ErrorCode code, const std::string& rule) const {
  fail(code, "is " + describe(value) + " but must be " + rule);
}

int64_t to_integer(const Object& argument, int64_t lowest, int64_t highest) {
  // A bool in the place of a number means that the arguments are out of order.
  if (PyBool_Check(argument.value.ptr())) {
    argument.refuse(ErrorCode::bad_type, "an int");
  }
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(argument.value.ptr(), &overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    argument.refuse(ErrorCode::bad_type, "an int");
  }
  if (overflow != 0 || value < lowest || value > highest) {
    argument.refuse(ErrorCode::too_large,
                    "from " + std::to_string(lowest) + " to " + std::to_string(highest));
  }
  return value;
}

double to_real(const Object& argument) {
  const double value = PyFloat_AsDouble(argument.value.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) {
    const bool overflow = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    PyErr_Clear();
    argument.refuse(overflow ? ErrorCode::too_large : ErrorCode::bad_type,
                    overflow ? "within the range of a float" : "a real number");
  }
  return value;
}

bool to_bool(const Object& argument) {
  PyObject* value = argument.value.ptr();
  if (PyBool_Check(value)) {
    return value == Py_True;
  }
  if (nb::isinstance(value, nb::module_::import_("numpy").attr("bool_"))) {
    return PyObject_IsTrue(value) == 1;
  }
  // ONNX and other formats give their flags as 0 and 1.
  if (PyIndex_Check(value) == 0) {
    argument.refuse(ErrorCode::bad_type, "True or False");
  }
  return to_integer(argument, 0, 1) == 1;
}

std::string_view to_text(const Object& argument) {
  if (!nb::isinstance<nb::str>(argument.value)) {
    argument.refuse(ErrorCode::bad_type, "a str");
  }
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(argument.value.ptr(), &size);
  if (text == nullptr) {
    PyErr_Clear();
    argument.refuse(ErrorCode::bad_value, "text that UTF-8 can hold");
  }
  return {text, static_cast<size_t>(size)};
}

Size2d to_size(const Object& argument) {
  const auto sizes = to_sizes(argument, 2, "an int or (y, x)");
  return {sizes[0], sizes[1]};
}

std::optional<Size2d> to_pool_stride(const Object& argument) {
  if (argument.value.is_none()) {
    return std::nullopt;
  }
  const std::optional<nb::tuple> items = to_items(argument);
  return items.has_value() && items->empty() ? std::nullopt : std::optional(to_size(argument));
}

Padding to_padding(const Object& argument) {
  const auto sizes = to_sizes(argument, 4, "an int, (y, x) or (top, left, bottom, right)");
  return {sizes[0], sizes[1], sizes[2], sizes[3]};
}

std::optional<nb::tuple> to_items(const Object& argument) {
  PyObject* value = argument.value.ptr();
  if (PyTuple_CheckExact(value)) {
    return nb::borrow<nb::tuple>(value);
  }
  if (PyLong_CheckExact(value)) {
    return std::nullopt;
  }
  // A PyTorch tensor is no sequence, but it has a length and can be iterated.
  const bool has_items =
      PySequence_Check(value) != 0 || (PyMapping_Check(value) != 0 && nb::hasattr(value, "ndim"));
  if (!has_items || nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value)) {
    return std::nullopt;
  }
  if (PyObject_Size(value) < 0) {  // An array with no axes.
    PyErr_Clear();
    return std::nullopt;
  }
  return nb::tuple(argument.value);
}

void check_array(const Object& argument, const AnyConstView& view, Type type, int rank) {
  const bool words = type == type_of<uint32_t>;
  if (view.type() != type && (!words || view.type() != type_of<int32_t>)) {
    argument.fail(ErrorCode::bad_type, "has type " + to_string(view.type()) + " but must " +
                                           (words ? "hold uint32 or int32 words, as from pack_bits"
                                                  : "be " + to_string(type)));
  }
  if (view.rank() != rank) {
    argument.fail(ErrorCode::bad_shape, "has shape " + to_string(view.extents()) +
                                            " but must have rank " + std::to_string(rank));
  }
}

}  // namespace sylvite::python
