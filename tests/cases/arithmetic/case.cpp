#include "tests/cases/arithmetic/case.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "tests/reference/arithmetic.h"

namespace sylvite::cases {
namespace {

template <class Enum, class Names>
std::optional<Enum> among(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(Enum(found - names.begin()));
}

auto combination_of(std::string_view name) {
  return among<arithmetic::Combination>(combination_names, name);
}
auto function_of(std::string_view name) { return among<Function>(function_names, name); }
auto reduction_of(std::string_view name) { return among<Reduction>(reduction_names, name); }

bool works_by_rows(const ArithmeticSpec& spec) {
  return reduction_of(spec.name).has_value() || spec.name == "top_k" ||
         spec.name == "top_k_indices";
}

/// Those that work by rows take a matrix, so all their pixels are in one row of one image.
Shape shape_of(const ArithmeticSpec& spec, int repeats, bool is_out = false) {
  Shape shape = spec.shape;
  if (works_by_rows(spec)) {
    return {1, 1, shape[0] * shape[1] * shape[2], is_out ? spec.results : shape[3]};
  }
  for (int axis = 0; axis < 4; ++axis) {
    shape[axis] = (repeats >> axis & 1) != 0 ? 1 : shape[axis];
  }
  return shape;
}

ArithmeticSpec checked(const ArithmeticSpec& spec) {
  const bool is_known = works_by_rows(spec) || combination_of(spec.name).has_value() ||
                        function_of(spec.name).has_value() || spec.name == "power";
  if (!is_known || spec.results < 1 || spec.results > spec.shape[3] ||
      (reduction_of(spec.name).has_value() && spec.shape[3] % spec.results != 0)) {
    throw std::invalid_argument("the operation is unknown, or its results do not fit");
  }
  return spec;
}

template <class T>
View<T, 2> rows_of(const GuardedArray& array) {
  const auto images = array.view<T, 4>();
  return {images.data(), {images.extent(2), images.extent(3)}, {images.stride(2), 1}};
}

}  // namespace

double allowed_error(std::string_view name) {
  static const std::map<std::string_view, double> beyond_rounding = {
      {"sigmoid", 2.5},   {"tanh", 2.5},     {"silu", 3.5},     {"gelu", 7},
      {"gelu_tanh", 3.5}, {"hard_swish", 2}, {"softplus", 2.5}, {"erf", 1.5},
      {"exp", 1.1},       {"log", 1.5},      {"power", 1.5}};
  const auto found = beyond_rounding.find(name);
  // The reference rounds too, in double.
  return found == beyond_rounding.end() ? 0.5001 : found->second;
}

ArithmeticCase::ArithmeticCase(const ArithmeticSpec& spec)
    : spec_(checked(spec)),
      a_(type_of<float>, shape_of(spec, spec.a_repeats), spec.in),
      b_(type_of<float>, combination_of(spec.name) ? shape_of(spec, spec.b_repeats) : Shape{1},
         spec.in),
      out_(type_of<float>, shape_of(spec, spec.a_repeats & spec.b_repeats, true), spec.out) {
  using Limits = std::numeric_limits<float>;
  // Where C's pow and a root differ, the root is right.
  const bool is_root = spec.name == "power" && std::abs(spec.exponent) == 0.5F;
  const std::array extremes = {0.0F, is_root ? 0 : -0.0F, Limits::infinity(),
                               is_root ? 0 : -Limits::infinity(), Limits::quiet_NaN()};
  // Rare enough that a run of channels often has none.
  const auto period = static_cast<uint64_t>(works_by_rows(spec) ? 4 * spec.shape[3] : 8);
  Random random(spec.shape[3]);
  const auto next = [&] {
    const float value = random.between_floats(-8, 8);
    if (!spec.has_extremes) {
      return value;
    }
    if (random() % period == 0) {
      return extremes[random() % extremes.size()];
    }
    return random() % 4 == 0 && !is_root ? std::round(value) : value;
  };
  a_.fill<float>(next);
  b_.fill<float>(next);
}

void ArithmeticCase::run(const Context& context) {
  const FloatImages a = a_.view<const float, 4>();
  const View<float, 4> out = out_.view<float, 4>();
  if (const auto combination = combination_of(spec_.name)) {
    arithmetic::combine(*combination, a, b_.view<const float, 4>(), out, context);
  } else if (const auto function = function_of(spec_.name)) {
    arithmetic::apply(*function, a, out, context);
  } else if (const auto reduction = reduction_of(spec_.name)) {
    arithmetic::reduce(*reduction, rows_of<const float>(a_), rows_of<float>(out_), context);
  } else if (spec_.name == "power") {
    arithmetic::power(a, spec_.exponent, out, context);
  } else {
    arithmetic::top_k(rows_of<const float>(a_), {spec_.largest, spec_.name == "top_k_indices"},
                      rows_of<float>(out_), context);
  }
}

std::vector<double> ArithmeticCase::expected_pixel(const Shape& index) const {
  const auto element = [&](const GuardedArray& array, int64_t channel) -> const float& {
    Shape own{index[0], index[1], index[2], channel};
    for (int axis = 0; axis < 4; ++axis) {
      own[axis] %= array.any().extent(axis);
    }
    return array.at<float>(own);
  };
  const std::string& name = spec_.name;
  const int64_t channels = spec_.shape[3], run = channels / spec_.results;
  const float* pixel = &element(a_, 0);
  const std::vector<int64_t> order = name.starts_with("top_k")
                                         ? reference::ranked(pixel, channels, spec_.largest)
                                         : std::vector<int64_t>();
  std::vector<double> expected(out_.any().extent(3));
  for (int64_t c = 0; c < std::ssize(expected); ++c) {
    if (combination_of(name).has_value()) {
      expected[c] = reference::combined(name, element(a_, c), element(b_, c));
    } else if (function_of(name).has_value()) {
      expected[c] = reference::applied(name, pixel[c]);
    } else if (reduction_of(name).has_value()) {
      expected[c] = reference::reduced(name, pixel + c * run, run);
    } else if (name == "power") {
      expected[c] = std::pow(double{pixel[c]}, double{spec_.exponent});
    } else {
      expected[c] = name == "top_k" ? pixel[order[c]] : static_cast<double>(order[c]);
    }
  }
  return expected;
}

std::string ArithmeticCase::check(const Context& context) {
  out_.reset();
  run(context);
  const double allowed = allowed_error(spec_.name);
  std::ostringstream difference;
  for_each_row(out_.any().extents(), [&](const Shape& index) {
    const std::vector<double> expected = expected_pixel(index);
    const float* found = &out_.at<float>(index);
    for (size_t c = 0; c < expected.size() && difference.view().empty(); ++c) {
      if (reference::last_places(found[c], expected[c]) > allowed) {
        difference << spec_.name << " of " << to_string(spec_.shape) << " gives " << found[c]
                   << " for " << expected[c] << " in channel " << c << " of " << to_string(index);
      }
    }
  });
  return out_.gaps_untouched() ? difference.str() : "it wrote between the pixels";
}

double ArithmeticCase::work() const {
  const Shape& s = spec_.shape;
  return static_cast<double>(sizeof(float) * s[0] * s[1] * s[2] * s[3]);
}

}  // namespace sylvite::cases
