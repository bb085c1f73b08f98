#include "wrappers/python/function.h"

#include <algorithm>
#include <new>
#include <utility>

namespace sylvite::python {
namespace {

PyObject* exception_type(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_type:
      return PyExc_TypeError;
    case ErrorCode::unsupported:
    case ErrorCode::kernel_failed:
      return PyExc_RuntimeError;
    default:
      return PyExc_ValueError;
  }
}

[[noreturn]] void refuse_call(const char* function, const std::string& fault) {
  throw Error(ErrorCode::bad_type, std::string(function) + "() " + fault);
}

}  // namespace

Function::Function(const char* name, std::vector<Slot> slots)
    : name_(name), slots_(std::move(slots)) {
  for (const Slot& slot : slots_) {
    slot.default_value.inc_ref();
    keywords_.emplace_back(checked(PyUnicode_InternFromString(slot.name)).release());
    positional_count_ += slot.keyword_only ? 0 : 1;
  }
}

std::string Function::parameter_list(bool annotated) const {
  std::string text;
  for (size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    text.append(index > 0 ? ", " : "").append(index == positional_count_ ? "*, " : "");
    text.append(slot.name).append(annotated ? ": " + slot.annotation : "");
    if (slot.default_value.is_valid()) {
      text.append(annotated ? " = " : "=").append(nb::repr(slot.default_value).c_str());
    }
  }
  return std::string(name_) + "(" + text + ")";
}

void Function::publish(nb::module_& module, Entry entry, const char* result_annotation,
                       const char* doc) {
  // Python takes what precedes "--" as the signature.
  doc_ = parameter_list(false) + "\n--\n\n" + (doc[0] == '\n' ? doc + 1 : doc);
  definition_ = {name_, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                 METH_FASTCALL | METH_KEYWORDS, doc_.c_str()};
  module.attr(name_) = checked(PyCFunction_NewEx(&definition_, nullptr, nb::str("sylvite").ptr()));
  module.attr("_signatures")[name_] = (parameter_list(true) + " -> " + result_annotation).c_str();
}

size_t Function::index_of(nb::handle keyword) const {
  // Keywords in source code are interned, so their addresses almost always decide.
  auto found = std::ranges::find_if(keywords_, [&](nb::handle name) { return name.is(keyword); });
  if (found == keywords_.end()) {
    found = std::ranges::find_if(keywords_, [&](nb::handle name) { return name.equal(keyword); });
  }
  if (found == keywords_.end()) {
    refuse_call(name_,
                std::string("got an unexpected keyword argument ") + nb::repr(keyword).c_str());
  }
  return found - keywords_.begin();
}

void Function::match(PyObject* const* arguments, size_t count, nb::handle keywords,
                     std::span<nb::handle> values) const {
  if (count > positional_count_) {
    refuse_call(name_, "takes at most " + std::to_string(positional_count_) +
                           " positional arguments but got " + std::to_string(count));
  }
  std::copy_n(arguments, count, values.begin());
  if (keywords.is_valid()) {
    for (const nb::handle keyword : nb::borrow<nb::tuple>(keywords)) {
      const size_t index = index_of(keyword);
      if (values[index].is_valid()) {
        refuse_call(name_, std::string("got multiple values for '") + slots_[index].name + "'");
      }
      values[index] = arguments[count++];
    }
  }
  for (size_t index = 0; index < values.size(); ++index) {
    if (!values[index].is_valid()) {
      values[index] = slots_[index].default_value;
    }
    if (!values[index].is_valid()) {
      refuse_call(name_, std::string("is missing the argument '") + slots_[index].name + "'");
    }
  }
}

void raise_in_python(const std::exception_ptr& exception) {
  // Unlike PyErr_SetString, PyErr_Format survives a quoted environment variable that is not UTF-8.
  try {
    std::rethrow_exception(exception);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    PyErr_Format(exception_type(error.code()), "%s", error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

}  // namespace sylvite::python
