#include "wrappers/python/call.h"

#include <algorithm>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>

#include "sylvite/cuda.h"
#include "wrappers/python/helpers.h"

namespace sylvite::python {

const Array& Call::Operand::viewable_as(const Object& argument, Type type) {
  if (array.type() == type && array.is_viewable()) {
    return array;
  }
  copy = array.copy_as(argument, type);
  return copy;
}

void Call::expect_inputs(size_t count) {
  if (count > inputs_.size()) {
    more_room_.reset(static_cast<Operand*>(::operator new(count * sizeof(Operand))));
    inputs_ = {more_room_.get(), count};
  }
}

void* Call::next_input() {
  if (input_count_ == inputs_.size()) {
    throw std::logic_error("a call has more inputs than it expected");
  }
  return &inputs_[input_count_];
}

Call::Operand& Call::add_input(const Object& argument) {
  if (input_count_ == 0) {
    first_ = argument.value;
  }
  Operand& input = *new (next_input()) Operand{argument.name, Array(argument, Access::read), {}};
  ++input_count_;
  admit(argument, input.array);
  return input;
}

void Call::follow(Call& first) {
  first.follower_ = this;
  follows_ = true;
  first_ = first.first_;
  first_name_ = first.first_name_;
  device_ = first.device_;
  context_ = first.context_;
  expect_inputs(first.input_count_ + 1);
  const auto add = [&](const Operand& operand) {
    new (next_input()) Operand(operand);
    ++input_count_;
  };
  std::for_each_n(first.inputs_.begin(), first.input_count_, add);
  const char* name = first.follows_ ? "an earlier result" : "the first result";
  add({name, first.output_.array, first.output_.copy});
}

void Call::require_device(const Object& argument, int device) {
  if (first_name_ == nullptr) {
    first_name_ = argument.name;
    device_ = device;
    if (device != host_device) {
      context_ = Context::cuda(device, input_count_ > 0 ? inputs_[0].array.stream() : nullptr);
    }
  } else if (device != device_) {
    argument.fail(ErrorCode::bad_type, "is on " + device_name(device) + " but must be on " +
                                           device_name(device_) + ", as " + first_name_ + " is");
  }
}

void Call::admit(const Object& argument, const Array& array) {
  require_device(argument, array.device());
  has_other_streams_ |= array.is_foreign() || array.stream() != context_.stream();
}

/// The work must follow what other libraries have enqueued. What they enqueue next must follow the
/// work: it may read `out`, or reuse the memory of an input that has been freed.
void Call::order_streams(Side side) const {
  void* ours = context_.stream();
  const auto order = [&](const Operand& operand) {
    const Array& used = operand.copy ? operand.copy : operand.array;
    if (used && used.stream() != ours) {
      const bool before = side == Side::before;
      CudaEvent(device_, before ? used.stream() : ours).precede(before ? ours : used.stream());
    }
    if (used.is_foreign() && side == Side::after) {
      cuda_helpers("keep_alive", used.owner(), nb::cast(CudaEvent(device_, ours)));
    }
  };
  std::ranges::for_each(inputs_.first(input_count_), order);
  order(output_);
}

const Array& Call::input_array(const Object& argument) {
  Operand& input = add_input(argument);
  return input.viewable_as(argument, input.array.type());
}

AnyConstView Call::strided_input(const Object& argument) {
  Operand& input = add_input(argument);
  const Array& array = input.array;
  return (array.is_viewable(/*any_strides=*/true) ? array
                                                  : input.viewable_as(argument, array.type()))
      .view();
}

const Array& Call::input_as_float(const Object& argument, Type float_type) {
  Operand& input = add_input(argument);
  if (const Type type = input.array.type(); type.kind == TypeKind::complex_float) {
    argument.fail(ErrorCode::bad_type, "has type " + to_string(type) + " but must be real");
  }
  return input.viewable_as(argument, float_type);
}

const Array& Call::output_array(const Out& out, Type type, std::span<const int64_t> shape,
                                std::optional<Type> other_type) {
  check_gradients(out, type);
  if (out.value.is_none()) {
    output_.array = inputs_[0].array.empty_beside(out, type, shape);
    return output_.array;
  }
  out_ = out.value;
  output_.array = Array(out, Access::write);
  admit(out, output_.array);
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
  const Array& viewable = output_.viewable_as(out, given);
  check_copies_for_overlap(out);
  return viewable;
}

/// An integer result has no gradient to lose. Any other would cut the graph without a word.
void Call::check_gradients(const Out& out, Type type) const {
  if (type.kind == TypeKind::boolean || type.kind == TypeKind::signed_integer ||
      type.kind == TypeKind::unsigned_integer) {
    return;
  }
  for (const Operand& input : inputs_.first(input_count_)) {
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
  for (const Operand& input : inputs_.first(input_count_)) {
    if ((input.copy || output_.copy) && input.array.may_overlap(output_.array)) {
      out.fail(ErrorCode::overlap,
               std::string("shares memory with ") + input.name + " but must not overlap an input");
    }
  }
}

/// For the exception being handled. A refusal has written nothing, but a call that stops has.
void Call::note_partial_writes() const {
  try {
    throw;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kernel_failed) {
      return;
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the caller throws it on.
  }
  for (const Call* call = this; call != nullptr; call = call->follower_) {
    if (call->out_.is_valid()) {
      note_write(call->out_);
    }
  }
}

nb::object Call::result() {
  if (!out_.is_valid()) {
    return output_.array.like(first_);
  }
  note_write(out_);
  if (const Array& written = output_.copy ? output_.copy : output_.array; written.is_foreign()) {
    std::ignore = written.hand_back();
  }
  if (output_.copy) {
    output_.array.assign(output_.copy);
  }
  return nb::borrow(out_);
}

}  // namespace sylvite::python
