#include "tests/cases/quaternion/case.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "tests/reference/quaternion.h"

namespace sylvite::cases {
namespace {

using Op = QuaternionOperator;

struct Reader {
  reference::Quaternion operator()(int64_t i, int64_t j, int64_t k, int64_t l) const {
    const float* q = &view(i, j, k, l, 0);
    return {q[0], q[1], q[2], q[3]};
  }

  Quaternions view;
};

reference::QuaternionSum expected(const reference::QuaternionLayer<Reader>& layer, Op op, int64_t i,
                                  int64_t j, int64_t k, int64_t l) {
  if (op == Op::conv || op == Op::transposed_input_grad) {
    return layer.gather(i, j, k, l, op != Op::conv);
  }
  if (op == Op::transposed || op == Op::conv_input_grad) {
    return layer.scatter(i, j, k, l, op != Op::transposed);
  }
  return layer.weight_grad(i, j, k, l, op != Op::weight_grad);
}

int64_t quaternions_in(const Shape& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; }

bool is_close(double actual, double exact, double norms, Precision precision) {
  if (!std::isfinite(norms)) {
    return !std::isfinite(actual);
  }
  const double error = std::abs(actual - exact);
  if (precision == Precision::float32) {
    return error <= 2e-6 * norms;
  }
  // Beside a giant component, no sum of doubles could keep the others to an absolute tolerance.
  return (norms > 1e12 || error <= std::max(1e-7, 1e-5 * std::abs(exact))) &&
         error <= 0x1p-24 * std::abs(exact) + 1e-13 * norms;
}

}  // namespace

Shape QuaternionSpec::y_shape() const {
  const auto [top, left, bottom, right] = options.padding;
  const Size2d span = {(kernel.y - 1) * options.dilation.y + 1,
                       (kernel.x - 1) * options.dilation.x + 1};
  return {images, (top + height + bottom - span.y) / options.stride.y + 1,
          (left + width + right - span.x) / options.stride.x + 1, out_channels, 4};
}

double QuaternionSpec::multiply_adds() const {
  return 8 * static_cast<double>(quaternions_in(y_shape())) *
         static_cast<double>(kernel.y * kernel.x * w_shape()[3]);
}

QuaternionSpec random_quaternion_layer(Random& random, int64_t max_size, int64_t max_channels) {
  QuaternionSpec spec{random.between(1, 3), random.between(1, max_size),
                      random.between(1, max_size), random.between(1, max_channels),
                      random.between(1, max_channels)};
  const Padding padding{random.between(0, 2), random.between(0, 2), random.between(0, 2),
                        random.between(0, 2)};
  spec.kernel = {
      random.between(1, std::min<int64_t>(padding.top + spec.height + padding.bottom, 5)),
      random.between(1, std::min<int64_t>(padding.left + spec.width + padding.right, 5))};
  spec.options = {.stride = {random.between(1, 3), random.between(1, 3)}, .padding = padding};
  spec.seed = random();
  return spec;
}

std::vector<QuaternionSpec> random_general_quaternion_layers(int64_t count) {
  Random random(21);
  std::vector<QuaternionSpec> specs;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t groups = random.between(1, 3);
    QuaternionSpec spec{random.between(1, 2), random.between(1, 9), random.between(1, 9),
                        groups * random.between(1, 2), groups * random.between(1, 2)};
    const auto mode = static_cast<PaddingMode>(std::max<int64_t>(random.between(-2, 3), 0));
    const auto pad = [&](int64_t cells) {
      const std::array<int64_t, 4> most = {5, cells - 1, 5, cells};
      return random.between(0, most.at(static_cast<size_t>(mode)));
    };
    const Padding padding{pad(spec.height), pad(spec.width), pad(spec.height), pad(spec.width)};
    const Size2d dilation{random.between(1, 4), random.between(1, 4)};
    const auto taps = [&](int64_t padded, int64_t apart) {
      return random.between(1, std::min<int64_t>((padded - 1) / apart + 1, 4));
    };
    spec.kernel = {taps(padding.top + spec.height + padding.bottom, dilation.y),
                   taps(padding.left + spec.width + padding.right, dilation.x)};
    spec.options = {{random.between(1, 4), random.between(1, 3)},
                    padding,
                    index / 6 % 2 == 0 ? WeightSide::right : WeightSide::left,
                    index / 12 % 2 == 0 ? Precision::float64 : Precision::float32,
                    dilation,
                    groups,
                    mode};
    spec.op = all_quaternion_operators.at(index % 6);
    spec.placement = all_placements.at(index / 24 % 4);
    spec.seed = random();
    specs.push_back(spec);
  }
  return specs;
}

std::vector<QuaternionSpec> small_transposed_images() {
  std::vector<QuaternionSpec> specs;
  for (QuaternionSpec spec :
       {QuaternionSpec{3, 5, 6, 2, 5, {4, 5}, {.stride = 3}},
        QuaternionSpec{2, 5, 4, 3, 2, 5, {.padding = {1, 2, 0, 1}}},
        QuaternionSpec{2, 9, 8, 3, 2, {8, 7}, {.stride = {2, 3}, .padding = {1, 2, 0, 1}}}}) {
    for (const Op op : {Op::conv_input_grad, Op::transposed}) {
      for (const WeightSide side : {WeightSide::right, WeightSide::left}) {
        spec.op = op;
        spec.options.weight_side = side;
        spec.placement = all_placements.at(specs.size() % 4);
        specs.push_back(spec);
      }
    }
  }
  return specs;
}

std::vector<QuaternionSpec> transposed_infinities() {
  std::vector<QuaternionSpec> specs;
  // A y of many pixels, one with fewer than a phase has taps, and 1x1 windows.
  for (QuaternionSpec spec :
       {QuaternionSpec{1, 4, 4, 1, 1, 2},
        QuaternionSpec{2, 7, 6, 2, 3, 3, {.padding = {1, 0, 0, 1}}},
        QuaternionSpec{2, 8, 9, 5, 2, 3, {.stride = 2}},
        QuaternionSpec{1, 9, 14, 2, 1, {2, 7}, {.stride = {2, 3}, .padding = {0, 2, 1, 0}}},
        QuaternionSpec{2, 6, 7, 2, 2, 6}, QuaternionSpec{2, 9, 8, 2, 2, {7, 6}, {.stride = 2}},
        QuaternionSpec{2, 5, 4, 3, 2, 5, {.padding = {1, 2, 0, 1}}},
        QuaternionSpec{2, 3, 4, 5, 2, 1, {.stride = 2}}, QuaternionSpec{1, 1, 7, 3, 35}}) {
    spec.data = QuaternionData::one_infinity;
    for (spec.seed = 0; spec.seed < 8; ++spec.seed) {
      spec.op = spec.seed % 2 == 0 ? Op::conv_input_grad : Op::transposed;
      spec.options.weight_side = spec.seed / 2 % 2 == 0 ? WeightSide::right : WeightSide::left;
      spec.options.precision = spec.seed < 4 ? Precision::float64 : Precision::float32;
      spec.placement = all_placements.at(specs.size() / 3 % 4);
      specs.push_back(spec);
    }
  }
  return specs;
}

std::vector<QuaternionSpec> tensorshader_grid() {
  constexpr std::array<int64_t, 4> widths = {8, 9, 13, 17}, heights = {8, 9, 19, 23};
  constexpr int64_t count = int64_t{729} * 16;
  const int64_t step = std::getenv("SYLVITE_FULL_TESTS") != nullptr ? 1 : 29;
  std::vector<QuaternionSpec> grid;
  for (int64_t index = 0; index < count; index += step) {
    auto next = [rest = index](int64_t choices) mutable {
      return std::exchange(rest, rest / choices) % choices;
    };
    grid.push_back({.images = 1 + next(3),
                    .height = heights.at(next(4)),
                    .width = widths.at(next(4)),
                    .in_channels = 1 + next(3),
                    .out_channels = 1 + next(3),
                    .kernel = {1 + 2 * next(3), 1 + 2 * next(3)},
                    .options = {.stride = 1 + next(3)},
                    .data = QuaternionData::ramps});
  }
  return grid;
}

std::string to_string(const QuaternionSpec& spec) {
  const auto& [stride, padding, side, precision, dilation, groups, mode] = spec.options;
  std::ostringstream text;
  text << "op=" << static_cast<int>(spec.op) << " x=" << to_string(spec.x_shape())
       << " w=" << to_string(spec.w_shape()) << " stride=" << shape_name({stride.y, stride.x})
       << " padding=" << shape_name({padding.top, padding.left, padding.bottom, padding.right})
       << " dilation=" << shape_name({dilation.y, dilation.x}) << " groups=" << groups
       << " mode=" << static_cast<int>(mode) << " data=" << static_cast<int>(spec.data)
       << " side=" << static_cast<int>(side) << " precision=" << static_cast<int>(precision)
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed;
  return text.str();
}

QuaternionCase::QuaternionCase(const QuaternionSpec& spec)
    : spec_(spec),
      x_(type_of<float>, spec.x_shape(), spec.placement),
      y_(type_of<float>, spec.y_shape(), spec.placement),
      w_(type_of<float>, spec.w_shape(), spec.placement) {
  Random random(spec.seed);
  bool upwards = true;
  for (GuardedArray* input : {&x_, &y_, &w_}) {
    if (input == &output()) {
      continue;
    }
    const int64_t last = 4 * quaternions_in(input->any().extents()) - 1;
    const bool has_giant = spec.data == QuaternionData::one_giant;
    const bool has_outlier = has_giant || spec.data == QuaternionData::one_infinity ||
                             (spec.data == QuaternionData::infinity_in_y && input == &y_);
    const int64_t outlier = has_outlier ? random.between(0, last) : -1;
    input->fill<float>([&, next = int64_t{0}]() mutable {
      const int64_t index = next++;
      if (index == outlier) {
        return has_giant ? 1e15F : INFINITY;
      }
      return spec.data != QuaternionData::ramps
                 ? random.between_floats(-1, 1)
                 : static_cast<float>(upwards ? index : last - index) * 0.001F;
    });
    upwards = false;
  }
}

GuardedArray& QuaternionCase::output() {
  if (spec_.op == Op::conv || spec_.op == Op::transposed_input_grad) {
    return y_;
  }
  return spec_.op == Op::conv_input_grad || spec_.op == Op::transposed ? x_ : w_;
}

void QuaternionCase::run(const Context& context) {
  const auto x = x_.view<float, 5>(context), y = y_.view<float, 5>(context),
             w = w_.view<float, 5>(context);
  switch (spec_.op) {
    case Op::conv:
      return quaternion_conv2d(x, w, y, spec_.options, context);
    case Op::conv_input_grad:
      return quaternion_conv2d_input_grad(y, w, x, spec_.options, context);
    case Op::transposed:
      return quaternion_conv_transpose2d(y, w, x, spec_.options, context);
    case Op::transposed_input_grad:
      return quaternion_conv_transpose2d_input_grad(x, w, y, spec_.options, context);
    case Op::weight_grad:
    case Op::transposed_weight_grad:
      return quaternion_conv2d_weight_grad(x, y, w, spec_.op == Op::transposed_weight_grad,
                                           spec_.options, context);
  }
}

std::string QuaternionCase::check(const Context& context) {
  GuardedArray& out = output();
  out.reset();
  out.fill<float>([] { return NAN; });
  run(context);
  out.fetch();

  const auto reader = [](const GuardedArray& array) {
    return Reader{array.view<const float, 5>()};
  };
  const auto& [stride, padding, side, precision, dilation, groups, mode] = spec_.options;
  const Shape y = spec_.y_shape();
  const auto edges = static_cast<reference::QuaternionAxis::Mode>(mode);
  const reference::QuaternionLayer<Reader> layer{
      reader(x_),
      reader(y_),
      reader(w_),
      {spec_.height, y[1], spec_.kernel.y, stride.y, dilation.y, padding.top, edges},
      {spec_.width, y[2], spec_.kernel.x, stride.x, dilation.x, padding.left, edges},
      spec_.images,
      spec_.in_channels / groups,
      spec_.out_channels / groups,
      side == WeightSide::left};
  // What lands on each copy of a pixel is rounded before they are added.
  const bool rounds_twice = mode != PaddingMode::zeros && &out == &x_;
  const Shape& shape = out.any().extents();
  const auto step = static_cast<int64_t>(work() / 8 / (1 << 23)) * 2 + 1;
  for (int64_t index = quaternions_in(shape) - 1; index >= 0; index -= step) {
    const int64_t l = index % shape[3], k = index / shape[3] % shape[2];
    const int64_t j = index / shape[3] / shape[2] % shape[1];
    const int64_t i = index / shape[3] / shape[2] / shape[1];
    const reference::QuaternionSum sum = expected(layer, spec_.op, i, j, k, l);
    const reference::Quaternion actual = reader(out)(i, j, k, l);
    for (int c = 0; c < 4; ++c) {
      if (!is_close(actual[c], sum.value[c], sum.norms,
                    rounds_twice ? Precision::float32 : precision)) {
        return to_string(spec_) + ": " + std::to_string(actual[c]) + " in place of " +
               std::to_string(sum.value[c]) + " at " + to_string(Shape{i, j, k, l, c});
      }
    }
  }
  return out.gaps_untouched() ? "" : to_string(spec_) + ": wrote outside the output";
}

}  // namespace sylvite::cases
