#include "wrappers/python/call.h"

#include <unistd.h>

#include <span>
#include <string>

namespace sylvite::python {

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // The interpreter is exiting and ends this daemon thread by unwinding it, which would abort
    // the process. Python 3.14 and later park such a thread, as here.
    for (;;) {
      pause();
    }
  }
}

AnyView Call::Operand::view_as(Type type) {
  if (array.type() == type && array.is_viewable()) {
    return array.view();
  }
  copy = array.copy_as(type);
  return copy.view();
}

Call::Operand& Call::add_input(const Object& argument) {
  if (input_count_ == 0) {
    first_ = argument.value;
  }
  Operand& input = inputs_.at(input_count_++);
  input.name = argument.name;
  input.array = Array(argument, Access::read);
  return input;
}

AnyConstView Call::input(const Object& argument) {
  Operand& input = add_input(argument);
  return input.view_as(input.array.type());
}

AnyConstView Call::input_as_float(const Object& argument) {
  Operand& input = add_input(argument);
  if (const Type type = input.array.type(); type.kind == TypeKind::complex_float) {
    argument.fail(ErrorCode::bad_type, "has type " + to_string(type) + " but must be real");
  }
  return input.view_as(type_of<float>);
}

AnyView Call::output(const Out& out, Type type, const Shape& shape,
                     std::optional<Type> other_type) {
  check_gradients(out, type);
  if (out.value.is_none()) {
    output_.array = Array::empty(type, shape);
    return output_.array.view();
  }
  out_ = out.value;
  output_.array = Array(out, Access::write);
  const Type given = output_.array.type();
  if (given != type && given != other_type) {
    out.fail(ErrorCode::bad_type,
             "has type " + to_string(given) + " but must be " + to_string(type) +
                 (other_type.has_value() ? " or " + to_string(*other_type) : ""));
  }
  if (const Shape extents = output_.array.view().extents(); extents != shape) {
    out.fail(ErrorCode::bad_shape,
             "has shape " + to_string(extents) + " but must have shape " + to_string(shape));
  }
  const AnyView view = output_.view_as(given);
  check_copies_for_overlap(out);
  return view;
}

/// An integer result has no gradient to lose. Any other would cut the graph without a word.
void Call::check_gradients(const Out& out, Type type) const {
  if (type.kind == TypeKind::boolean || type.kind == TypeKind::signed_integer ||
      type.kind == TypeKind::unsigned_integer) {
    return;
  }
  for (const Operand& input : std::span(inputs_.data(), input_count_)) {
    if (input.array.needs_grad()) {
      Object{out.function, input.name, {}}.fail(
          ErrorCode::bad_value,
          "requires grad but sylvite records no gradients; use detach() or torch.no_grad()");
    }
  }
}

/// The operator checks what it sees. This makes the rule the same where it sees a copy.
void Call::check_copies_for_overlap(const Out& out) const {
  if (output_.copy && output_.array.may_overlap_itself()) {
    out.fail(ErrorCode::overlap, "has elements that share memory but they must not overlap");
  }
  for (const Operand& input : std::span(inputs_.data(), input_count_)) {
    if ((input.copy || output_.copy) && input.array.may_overlap(output_.array)) {
      out.fail(ErrorCode::overlap,
               std::string("shares memory with ") + input.name + " but must not overlap an input");
    }
  }
}

nb::object Call::result() {
  if (output_.copy) {
    output_.array.assign(output_.copy);
  }
  return out_.is_valid() ? nb::borrow(out_) : output_.array.like(first_);
}

}  // namespace sylvite::python
