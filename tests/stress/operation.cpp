#include "tests/stress/operation.h"

#include <array>
#include <stdexcept>

#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

std::vector<Operator>& registered() {
  static std::vector<Operator> all;
  return all;
}

}  // namespace

bool Arguments::has(std::string_view name) const {
  return std::ranges::find(arrays, name, &Array::name) != arrays.end();
}

const AnyView& Arguments::use(std::string_view name, bool is_typed) {
  const auto array = std::ranges::find(arrays, name, &Array::name);
  if (array == arrays.end()) {
    throw std::logic_error("the operation has no operand " + std::string(name));
  }
  array->is_typed = is_typed;
  array->is_copied = is_preparing_;
  return array->view;
}

int64_t Arguments::note_replacement(int64_t value, const char* kind) {
  replaced = "value " + std::to_string(replacement.index) + " is " + kind + std::to_string(value);
  return value;
}

int64_t Arguments::number(int64_t value, int64_t least, int64_t most) {
  if (values_used++ != replacement.index) {
    return value;
  }
  // Two of these look valid once they are cut to 32 bits.
  constexpr int64_t wrap = int64_t{1} << 32;
  const std::array invalid = {least - 1,    most + 1,  value - wrap,
                              value + wrap, INT64_MIN, INT64_MAX};
  const std::array other = {least, most, value - 1, value + 1, 2 * value, most / 2};
  return note_replacement(
      (replacement.is_invalid ? invalid : other)[replacement.choice % invalid.size()], "");
}

Operators::Operators(std::initializer_list<Operator> operators) {
  registered().insert(registered().end(), operators);
  // So that a seed names the same call whatever the order of linking.
  std::ranges::sort(registered(), {}, &Operator::name);
}

int operator_count() { return static_cast<int>(registered().size()); }

Operation draw_operation(uint64_t index, cases::Random& random, int64_t budget) {
  const Operator& op = registered()[index % registered().size()];
  Draw draw(random, budget);
  Operation operation = op.draw(draw);
  std::erase_if(operation.operands, [](const Operand& operand) { return operand.is(absent); });
  operation.name = op.name;
  operation.work = draw.spent();
  return operation;
}

}  // namespace sylvite::stress
