#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <string_view>
#include <vector>

#include "tests/stress/array.h"
#include "tests/stress/trials.h"

namespace sylvite::stress {
namespace {

enum class Refusal : uint8_t { required, allowed };

/// Makes the call as it was drawn, which must succeed, and returns how it used its arguments.
Arguments valid_call(const Trial& trial, Arrays& arrays) {
  const Arrays::Outputs before = arrays.outputs();
  Arguments arguments = arrays.arguments(trial.context);
  trial.show(arguments);
  trial.operation.call(arguments);
  arrays.assign(before);
  return arguments;
}

std::string spoilt_call(const Trial& trial, Arrays& arrays, Arguments arguments, Refusal refusal) {
  const Bytes pages = arrays.pages();
  const Arrays::Outputs before = arrays.outputs();
  trial.show(arguments);
  try {
    trial.operation.call(arguments);
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() == ErrorCode::kernel_failed || message.find(": ") == std::string::npos) {
      return "no check of the operator's refused it: " + message;
    }
    return arrays.pages() == pages ? "" : "it wrote before it refused: " + message;
  }
  if (refusal == Refusal::required) {
    return "it was not refused " + arguments.replaced;
  }
  arrays.assign(before);
  return arrays.pages() == pages ? "" : "it wrote outside its outputs " + arguments.replaced;
}

template <class T>
T among(cases::Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

/// Breaks one rule of one view. Returns false if the rule that it drew does not apply.
bool spoil_view(const Trial& trial, const Arguments& used, Arguments& arguments) {
  cases::Random& random = trial.random;
  const std::vector<Operand>& operands = trial.operation.operands;
  const size_t index = random() % operands.size(), other = random() % operands.size();
  const Operand& operand = operands[index];
  AnyView& view = arguments.arrays[index].view;
  auto* data = static_cast<char*>(view.data());
  Shape extents = view.extents(), strides = view.strides();
  Memory memory = Memory::host;
  const auto axis = static_cast<int>(random() % extents.size());
  const bool is_last = axis == extents.size() - 1, has_steps = extents[axis] > 1;
  constexpr int64_t wrap = int64_t{1} << 32;
  bool applies = true;
  switch (random() % 9) {
    case 0:
      data = nullptr;
      break;
    case 1:
      applies = operand.type.bytes > 1;
      --data;
      break;
    case 2:
      memory = Memory::cuda;
      break;
    case 3:
      extents[axis] = among<int64_t>(random, {-1, -extents[axis], extents[axis] - wrap, INT64_MIN,
                                              max_extent + 1, extents[axis] + wrap, INT64_MAX});
      break;
    case 4: {
      // In every array at once, so that the shapes still agree.
      const auto samples = among<int64_t>(random, {-1, INT64_MIN, max_extent + 1, INT64_MAX});
      for (size_t i = 0; i < operands.size() && operand.is(batched); ++i) {
        AnyView& each = arguments.arrays[i].view;
        Shape shape = each.extents();
        shape[0] = operands[i].is(batched) ? samples : shape[0];
        each = {each.data(), each.type(), shape, each.strides()};
      }
      return operand.is(batched);
    }
    case 5:
      applies = has_steps;
      strides[axis] = among<int64_t>(
          random, {max_extent + 1, -max_extent - 1, strides[axis] + wrap, INT64_MIN, INT64_MAX});
      break;
    case 6:
      applies = has_steps && ((is_last && !operand.is(any_strides)) || operand.is(dense));
      strides[axis] *= among(random, {2, 0, -1});
      break;
    case 7:
      applies = has_steps && operand.is(output);
      strides[axis] = random.between(1 - strides[axis], strides[axis] - 1);
      break;
    default: {
      // The output starts on the first or the last element of another array.
      const AnyView& target = arguments.arrays[other].view;
      applies = operand.is(output) && other != index && !used.arrays[other].is_copied &&
                !operands[other].is(in_place);
      const int64_t last = (element_count(target.extents()) - 1) * target.type().bytes;
      data = static_cast<char*>(target.data()) + among<int64_t>(random, {0, last});
    }
  }
  if (applies) {
    view = {data, operand.type, extents, strides, memory};
  }
  return applies;
}

/// Gives every array that has the type of this one a type that does not exist.
void spoil_types(const Trial& trial, const Arguments& used, Type type, Arguments& arguments) {
  using enum TypeKind;
  const Type unknown = among<Type>(trial.random, {{signed_integer, 3},
                                                  {unsigned_integer, 0},
                                                  {ieee_float, 12},
                                                  {complex_float, 1},
                                                  {TypeKind{9}, 5}});
  for (size_t i = 0; i < used.arrays.size(); ++i) {
    if (AnyView& view = arguments.arrays[i].view; view.type() == type && !used.arrays[i].is_typed) {
      view = {view.data(), unknown, view.extents(), view.strides()};
    }
  }
}

}  // namespace

std::string spoil_a_view(const Trial& trial) {
  Arrays arrays(trial.operation.operands, trial.random);
  const Arguments used = valid_call(trial, arrays);
  Arguments arguments = arrays.arguments(trial.context);
  const size_t index = trial.random() % used.arrays.size();
  const Operand& operand = trial.operation.operands[index];
  if (operand.is(no_nan) && trial.random() % 2 == 0) {
    auto* floats = static_cast<float*>(arrays[index].view().data());
    floats[trial.random() % element_count(operand.shape)] = NAN;
  } else if (!used.arrays[index].is_typed && trial.random() % 8 == 0) {
    spoil_types(trial, used, operand.type, arguments);
  } else {
    while (!spoil_view(trial, used, arguments)) {
    }
  }
  return spoilt_call(trial, arrays, arguments, Refusal::required);
}

std::string spoil_an_array(const Trial& trial) {
  cases::Random& random = trial.random;
  Arrays valid(trial.operation.operands, random);
  const Arguments used = valid_call(trial, valid);
  std::vector<Operand> operands = trial.operation.operands;
  const size_t index = random() % operands.size();
  Operand& operand = operands[index];
  Refusal refusal = Refusal::required;
  const uint64_t kind = used.arrays[index].is_typed ? 0 : random() % 4;
  if (kind < 2) {
    const auto axis = static_cast<int>(random() % operand.shape.size());
    operand.shape[axis] += operand.shape[axis] > 1 && random() % 2 == 0 ? -1 : 1;
    const bool is_batch = axis == 0 && operand.is(batched);
    refusal = operand.is(free_shape) && !is_batch ? Refusal::allowed : Refusal::required;
  } else if (kind == 2) {
    constexpr Type widest = type_of<std::complex<double>>;
    operand.type = operand.type == widest ? type_of<bool> : widest;
  } else if (operand.shape.size() < max_rank && (operand.shape.size() == 1 || random() % 2 == 0)) {
    operand.shape.push_back(1);
  } else {
    operand.shape = Shape(std::span(operand.shape.begin() + 1, operand.shape.end()));
  }
  Arrays arrays(operands, random);
  return spoilt_call(trial, arrays, arrays.arguments(trial.context), refusal);
}

std::string spoil_a_value(const Trial& trial) {
  Arrays arrays(trial.operation.operands, trial.random);
  const int count = valid_call(trial, arrays).values_used;
  if (count == 0) {
    return spoil_an_array(trial);
  }
  Arguments arguments = arrays.arguments(trial.context);
  arguments.replacement = {static_cast<int>(trial.random() % count), trial.random() % 3 != 0,
                           trial.random()};
  return spoilt_call(trial, arrays, arguments,
                     arguments.replacement.is_invalid ? Refusal::required : Refusal::allowed);
}

}  // namespace sylvite::stress
