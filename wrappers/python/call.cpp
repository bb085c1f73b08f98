#include "wrappers/python/call.h"

#include <algorithm>
#include <span>
#include <string>

namespace sylvite::python {

const Array& Call::Operand::viewable_as(Type type) {
  if (array.type() == type && array.is_viewable()) {
    return array;
  }
  copy = array.copy_as(type);
  return copy;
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

const Array& Call::input_array(const Object& argument) {
  Operand& input = add_input(argument);
  return input.viewable_as(input.array.type());
}

AnyConstView Call::strided_input(const Object& argument) {
  Operand& input = add_input(argument);
  const Array& array = input.array;
  return (array.is_viewable(/*any_strides=*/true) ? array : input.viewable_as(array.type())).view();
}

const Array& Call::input_as_float(const Object& argument) {
  Operand& input = add_input(argument);
  if (const Type type = input.array.type(); type.kind == TypeKind::complex_float) {
    argument.fail(ErrorCode::bad_type, "has type " + to_string(type) + " but must be real");
  }
  return input.viewable_as(type_of<float>);
}

const Array& Call::output_array(const Out& out, Type type, std::span<const int64_t> shape,
                                std::optional<Type> other_type) {
  check_gradients(out, type);
  if (out.value.is_none()) {
    output_.array = Array::empty(type, shape);
    return output_.array;
  }
  out_ = out.value;
  output_.array = Array(out, Access::write);
  const Type given = output_.array.type();
  if (given != type && given != other_type) {
    out.fail(ErrorCode::bad_type,
             "has type " + to_string(given) + " but must be " + to_string(type) +
                 (other_type.has_value() ? " or " + to_string(*other_type) : ""));
  }
  if (!std::ranges::equal(output_.array.extents(), shape)) {
    out.fail(ErrorCode::bad_shape, "has shape " + to_string(Shape(output_.array.extents())) +
                                       " but must have shape " + to_string(Shape(shape)));
  }
  const Array& viewable = output_.viewable_as(given);
  check_copies_for_overlap(out);
  return viewable;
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
