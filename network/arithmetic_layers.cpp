// The builder's layers that compute on elements or on the channels of a pixel.
#include "network/arithmetic_layers.h"

#include <algorithm>
#include <array>
#include <memory>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "network/builder_state.h"
#include "network/layer_parts.h"
#include "sylvite/reorder.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace network {
namespace {

/// A layer that makes each pixel from the same pixel of its input. `channels` takes the checks and
/// the input's channels, and gives those of the result.
template <class Channels>
Rule by_pixel(const std::string& text, Channels channels, Rule::Run run) {
  const auto shape = [channels](const Checks& checks, Shape x, const Shape& /*b*/) {
    x[x.size() - 1] = channels(checks, channels_of(x));
    return x;
  };
  return {.text = text, .shape = shape, .prepare = always(std::move(run)), .is_by_pixel = true};
}

int64_t same_channels(const Checks& /*checks*/, int64_t channels) { return channels; }

Shape broadcast_shape(const Checks& checks, const Shape& a, const Shape& b) {
  if (a.size() != b.size()) {
    checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(b), " but must be ",
                a.size() == 1 ? "a vector" : "an image", " as a is, whose shape is ", to_string(a));
  }
  Shape shape;
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(b),
                  " but must have the shape of a, ", to_string(a),
                  ", apart from extents that are 1 in either");
    }
    shape.push_back(std::max(a[axis], b[axis]));
  }
  layers::check_size(checks, "the result", shape, shape.size());
  return shape;
}

Rule selecting(int64_t k, arithmetic::Ranking ranking) {
  const auto channels = [k](const Checks& checks, int64_t count) {
    if (count > arithmetic::max_ranked_columns) {
      checks.fail(ErrorCode::too_large, "x has ", count, " channels but must have at most ",
                  arithmetic::max_ranked_columns);
    }
    check_range(checks, "k", k, 1, count);
    return k;
  };
  std::ostringstream text;
  text << (ranking.gives_indices ? "indices of " : "") << (ranking.largest ? "top " : "bottom ")
       << k;
  return by_pixel(text.str(), channels, [ranking](const Operands& o) {
    arithmetic::top_k(rows_of(o.a), ranking, rows_of(o.out), o.context);
  });
}

}  // namespace

Rule combining(Combination combination) {
  constexpr std::array names = {"add", "subtract", "multiply", "divide", "maximum", "minimum"};
  return {.text = names.at(static_cast<size_t>(combination)),
          .shape = broadcast_shape,
          .prepare = always([combination](const Operands& o) {
            arithmetic::combine(combination, o.a, o.b, o.out, o.context);
          })};
}

}  // namespace network

using network::Combination;
using network::combining;
using network::Operands;

Value NetworkBuilder::constant(const View<const float, 3>& values) {
  const Checks checks("constant");
  const Shape shape(values.extents());
  const auto copy =
      std::make_shared<const std::vector<float>>(network::checked_copy(checks, "values", values));
  const auto run = [copy](const Operands& o) {
    auto strides = dense_strides(o.out.extents());
    strides[0] = 0;
    permute(FloatImages(copy->data(), o.out.extents(), strides), o.out, {0, 1, 2, 3}, o.context);
  };
  return state_->append(
      checks,
      network::Rule{.text = "constant",
                    .shape = [shape](const Checks&, const Shape&, const Shape&) { return shape; },
                    .prepare = network::always(run)},
      std::nullopt);
}

Value NetworkBuilder::apply(Value x, Function function) {
  constexpr std::array names = {"sigmoid",  "tanh", "SiLU", "GELU", "GELU by tanh", "hard swish",
                                "softplus", "erf",  "exp",  "log",  "square root"};
  const Checks checks("apply");
  network::check_enum(checks, "function", function, Function::sqrt);
  const auto run = [function](const Operands& o) {
    arithmetic::apply(function, o.a, o.out, o.context);
  };
  const char* text = names.at(static_cast<size_t>(function));
  return state_->append(checks, network::by_pixel(text, network::same_channels, run), x);
}

Value NetworkBuilder::power(Value x, float exponent) {
  const Checks checks("power");
  network::check_finite_number(checks, "exponent", exponent);
  const auto run = [exponent](const Operands& o) {
    arithmetic::power(o.a, exponent, o.out, o.context);
  };
  std::ostringstream text;
  text << "power " << exponent;
  return state_->append(checks, network::by_pixel(text.str(), network::same_channels, run), x);
}

Value NetworkBuilder::subtract(Value a, Value b) {
  return state_->append(Checks("subtract"), combining(Combination::subtract), a, b);
}

Value NetworkBuilder::divide(Value a, Value b) {
  return state_->append(Checks("divide"), combining(Combination::divide), a, b);
}

Value NetworkBuilder::maximum(Value a, Value b) {
  return state_->append(Checks("maximum"), combining(Combination::maximum), a, b);
}

Value NetworkBuilder::minimum(Value a, Value b) {
  return state_->append(Checks("minimum"), combining(Combination::minimum), a, b);
}

Value NetworkBuilder::reduce(Value x, Reduction reduction, int64_t groups) {
  constexpr std::array names = {"channel sum", "channel mean", "channel max", "channel min"};
  const Checks checks("reduce");
  network::check_enum(checks, "reduction", reduction, Reduction::min);
  const auto channels = [groups](const Checks& caller, int64_t count) {
    network::check_groups(caller, groups, count, "channels");
    return groups;
  };
  const auto run = [reduction](const Operands& o) {
    arithmetic::reduce(reduction, network::rows_of(o.a), network::rows_of(o.out), o.context);
  };
  const char* text = names.at(static_cast<size_t>(reduction));
  network::Rule rule = network::by_pixel(text, channels, run);
  if (groups == 1 && reduction <= Reduction::mean) {
    rule.channel_sum = reduction;
  }
  return state_->append(checks, std::move(rule), x);
}

Value NetworkBuilder::top_k(Value x, int64_t k, bool largest) {
  return state_->append(Checks("top_k"), network::selecting(k, {.largest = largest}), x);
}

Value NetworkBuilder::top_k_indices(Value x, int64_t k, bool largest) {
  return state_->append(Checks("top_k_indices"),
                        network::selecting(k, {.largest = largest, .gives_indices = true}), x);
}

}  // namespace sylvite
