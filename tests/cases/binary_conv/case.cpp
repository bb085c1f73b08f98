#include "tests/cases/binary_conv/case.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>
#include <utility>

#include "runtime/route.h"
#include "sylvite/pack_bits.h"
#include "tests/reference/binary_conv.h"

namespace sylvite::cases {
namespace {

using reference::sign_at;
using reference::SlidingAxis;

constexpr std::array output_types = {type_of<int32_t>, type_of<float>, type_of<uint32_t>};

SlidingAxis down(Size2d image, const Window& w) {
  return {image.y, w.size.y, w.stride.y, w.dilation.y, w.padding.top, w.padding.bottom};
}

SlidingAxis across(Size2d image, const Window& w) {
  return {image.x, w.size.x, w.stride.x, w.dilation.x, w.padding.left, w.padding.right};
}

reference::BinaryConv layer_of(const BinaryConvSpec& spec) {
  const auto& [stride, dilation, padding, pad_value, groups] = spec.options;
  const Window window{spec.kernel, stride, dilation, padding};
  return {down(spec.image, window),
          across(spec.image, window),
          spec.channels,
          spec.outputs,
          groups,
          pad_value};
}

Size2d pool_of(const BinaryConvSpec& spec) {
  return spec.output == ConvOutput::bits ? spec.pool : 1;
}

Shape output_shape(const BinaryConvSpec& spec) {
  const reference::BinaryConv layer = layer_of(spec);
  return {spec.images, layer.down.positions() / pool_of(spec).y,
          layer.across.positions() / pool_of(spec).x,
          spec.output == ConvOutput::bits ? packed_words(spec.outputs) : spec.outputs};
}

int64_t depth_of(const BinaryConvSpec& spec) {
  return spec.kernel.y * spec.kernel.x * (spec.channels / spec.options.groups);
}

float residual_at(int64_t n, int64_t y, int64_t x, int64_t o) {
  return static_cast<float>(n * 13 + y * 7 - x * 5 + o * 3) / 11;
}

void fill_residual(GuardedArray& array) {
  array.reset();
  const View<float, 4> values = array.view<float, 4>();
  for_each_row(array.any().extents(), [&](const Shape& i) {
    for (int64_t o = 0; o < values.extent(3); ++o) {
      values(i[0], i[1], i[2], o) = residual_at(i[0], i[1], i[2], o);
    }
  });
}

template <class T>
std::optional<View<const T, 1>> vector_if(bool wanted, const GuardedArray& values,
                                          const Context& context) {
  return wanted ? std::optional(values.view<const T, 1>(context)) : std::nullopt;
}

std::string text_of(Size2d image, const Window& w) {
  const auto [top, left, bottom, right] = w.padding;
  return shape_name({image.y, image.x}) + " kernel=" + shape_name({w.size.y, w.size.x}) +
         " stride=" + shape_name({w.stride.y, w.stride.x}) +
         " dilation=" + shape_name({w.dilation.y, w.dilation.x}) +
         " padding=" + shape_name({top, left, bottom, right});
}

}  // namespace

std::string to_string(const BinaryConvSpec& spec) {
  const auto& [stride, dilation, padding, pad_value, groups] = spec.options;
  std::ostringstream text;
  text << spec.images << 'x' << text_of(spec.image, {spec.kernel, stride, dilation, padding})
       << " channels=" << spec.channels << " outputs=" << spec.outputs << " groups=" << groups
       << " pad_value=" << pad_value << " output=" << static_cast<int>(spec.output)
       << " pool=" << shape_name({spec.pool.y, spec.pool.x})
       << " residual=" << static_cast<int>(spec.residual)
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed;
  return text.str();
}

BinaryConvSpec random_binary_conv_spec(uint64_t seed) {
  Random random(seed);
  const auto pair = [&](int64_t most) {
    return Size2d{random.between(1, most), random.between(1, most)};
  };
  const auto among = [&](std::initializer_list<int64_t> values) {
    return values.begin()[random() % values.size()];
  };
  BinaryConvSpec spec{.images = random.between(1, 2), .kernel = pair(3), .seed = seed};
  BinaryConvOptions& options = spec.options;
  options.groups = among({1, 1, 1, 2, 3, 5});
  spec.channels = options.groups * among({1, 3, 8, 20, 32, 33, 64, 100});
  spec.outputs = options.groups * among({1, 2, 7, 16, 20, 32, 35});
  options.stride = pair(2);
  options.dilation = pair(2);
  if (random() % 4 != 0) {
    options.padding = {random.between(0, 3), random.between(0, 3), random.between(0, 2),
                       random.between(0, 2)};
  }
  options.pad_value = random.between(-1, 1);
  spec.output = all_conv_outputs[seed % all_conv_outputs.size()];
  spec.pool = spec.output == ConvOutput::bits ? pair(2) : 1;
  const Size2d slack = pair(3);
  spec.image = {
      options.dilation.y * (spec.kernel.y - 1) + options.stride.y * (spec.pool.y - 1) + slack.y,
      options.dilation.x * (spec.kernel.x - 1) + options.stride.x * (spec.pool.x - 1) + slack.x};
  spec.scale = random() % 2 != 0;
  spec.bias = random() % 2 != 0;
  spec.flip = random() % 4 != 0;
  spec.residual = static_cast<ConvResidual>(random() % 3);
  spec.placement = all_placements[random() % all_placements.size()];
  return spec;
}

BinaryConvCase::BinaryConvCase(const BinaryConvSpec& spec)
    : spec_(spec),
      x_(type_of<uint32_t>, {spec.images, spec.image.y, spec.image.x, packed_words(spec.channels)},
         spec.placement),
      weights_(type_of<uint32_t>,
               {spec.outputs, spec.kernel.y, spec.kernel.x,
                packed_words(spec.channels / spec.options.groups)},
               spec.placement),
      scale_(type_of<float>, {spec.outputs}, spec.placement),
      bias_(type_of<float>, {spec.outputs}, spec.placement),
      thresholds_(type_of<int32_t>, {spec.outputs}, spec.placement),
      flip_(type_of<uint32_t>, {packed_words(spec.outputs)}, spec.placement),
      out_(output_types.at(static_cast<size_t>(spec.output)), output_shape(spec), spec.placement),
      // In another placement, so that its strides are not the output's.
      residual_(type_of<float>,
                spec.residual == ConvResidual::separate ? output_shape(spec) : Shape{1, 1, 1, 1},
                all_placements[spec.seed % all_placements.size()]) {
  Random random(spec.seed);
  const auto word = [&] { return static_cast<uint32_t>(random()); };
  x_.fill<uint32_t>([&] { return spec.opposite ? UINT32_MAX : word(); });
  weights_.fill<uint32_t>([&] { return spec.opposite ? 0 : word(); });
  flip_.fill<uint32_t>(word);
  for (GuardedArray* floats : {&scale_, &bias_}) {
    floats->fill<float>([&] { return random.between_floats(-4, 4); });
  }
  const int64_t spread = std::llround(std::sqrt(depth_of(spec)));
  const int64_t middle = spec.opposite ? -depth_of(spec) : 0;
  thresholds_.fill<int32_t>(
      [&] { return static_cast<int32_t>(middle + random.between(-spread, spread)); });
  fill_residual(residual_);
}

void BinaryConvCase::run(const Context& context) {
  // The filters choose this route when they are prepared.
  const bool may_join = runtime::Route{"binary_conv/joined_groups"}.is_on();
  if (std::exchange(may_join_groups_, may_join) != may_join || !filters_.has_value()) {
    filters_.emplace(weights_.view<const uint32_t, 4>(context), spec_.channels, spec_.options,
                     context);
  }
  const BitImages x = x_.view<const uint32_t, 4>(context);
  if (spec_.output == ConvOutput::i32) {
    binary_conv2d(x, *filters_, out_.view<int32_t, 4>(context), context);
  } else if (spec_.output == ConvOutput::f32) {
    ConvFloatOutput output{.scale = vector_if<float>(spec_.scale, scale_, context),
                           .bias = vector_if<float>(spec_.bias, bias_, context)};
    if (spec_.residual != ConvResidual::none) {
      const GuardedArray& residual = spec_.residual == ConvResidual::in_place ? out_ : residual_;
      output.residual = residual.view<const float, 4>(context);
    }
    binary_conv2d(x, *filters_, out_.view<float, 4>(context), output, context);
  } else {
    binary_conv2d(x, *filters_, out_.view<uint32_t, 4>(context),
                  {.thresholds = thresholds_.view<const int32_t, 1>(context),
                   .flip = vector_if<uint32_t>(spec_.flip, flip_, context),
                   .pool = spec_.pool},
                  context);
  }
}

int32_t BinaryConvCase::pooled_dot(const Shape& pixel, int64_t o) const {
  const auto x = x_.view<uint32_t, 4>(), weights = weights_.view<uint32_t, 4>();
  const auto image = [&](int64_t row, int64_t column) { return &x(pixel[0], row, column, 0); };
  const auto filter = [&](int64_t row, int64_t column) { return &weights(o, row, column, 0); };
  const reference::BinaryConv layer = layer_of(spec_);
  const Size2d pool = pool_of(spec_);
  int32_t greatest = INT32_MIN;
  for (int64_t cell = 0; cell < pool.y * pool.x; ++cell) {
    greatest = std::max(greatest, layer.dot(image, filter, pixel[1] * pool.y + cell / pool.x,
                                            pixel[2] * pool.x + cell % pool.x, o));
  }
  return greatest;
}

bool BinaryConvCase::matches(const Shape& pixel, int64_t o) const {
  const int32_t dot = pooled_dot(pixel, o);
  if (spec_.output == ConvOutput::i32) {
    return (&out_.at<int32_t>(pixel))[o] == dot;
  }
  if (spec_.output == ConvOutput::bits) {
    const bool flipped = spec_.flip && sign_at(&flip_.at<uint32_t>({0}), o) > 0;
    const bool expected = (dot > thresholds_.at<int32_t>({o})) != flipped;
    return (sign_at(&out_.at<uint32_t>(pixel), o) > 0) == expected;
  }
  volatile auto value = static_cast<float>(dot);  // Keeps a product from being fused with a sum.
  value = spec_.scale ? value * scale_.at<float>({o}) : value;
  value = spec_.bias ? value + bias_.at<float>({o}) : value;
  const float expected = spec_.residual == ConvResidual::none
                             ? value
                             : value + residual_at(pixel[0], pixel[1], pixel[2], o);
  return std::bit_cast<uint32_t>((&out_.at<float>(pixel))[o]) == std::bit_cast<uint32_t>(expected);
}

std::string BinaryConvCase::check(const Context& context) {
  out_.reset();
  if (spec_.output == ConvOutput::f32 && spec_.residual == ConvResidual::in_place) {
    fill_residual(out_);
  }
  filters_.reset();
  run(context);
  out_.fetch();

  const int64_t step = static_cast<int64_t>(work() / (1 << 24)) | 1;
  int64_t index = 0;
  std::string fault;
  for_each_row(out_.any().extents(), [&](const Shape& pixel) {
    if (index++ % step != 0 || !fault.empty()) {
      return;
    }
    for (int64_t o = 0; o < spec_.outputs && fault.empty(); ++o) {
      if (!matches(pixel, o)) {
        fault = ": wrong at " + to_string(Shape{pixel[0], pixel[1], pixel[2], o});
      }
    }
    for (int64_t o = spec_.outputs; spec_.output == ConvOutput::bits && o % 32 != 0; ++o) {
      if (sign_at(&out_.at<uint32_t>(pixel), o) > 0) {
        fault = ": a spare bit is set at " + to_string(pixel);
      }
    }
  });
  if (fault.empty() && !out_.gaps_untouched()) {
    fault = ": wrote outside the output";
  }
  return fault.empty() ? "" : to_string(spec_) + fault;
}

double BinaryConvCase::work() const {
  const Shape shape = output_shape(spec_);
  const Size2d pool = pool_of(spec_);
  return static_cast<double>(shape[0] * shape[1] * shape[2] * pool.y * pool.x) *
         static_cast<double>(spec_.outputs * depth_of(spec_));
}

BitPoolCase::BitPoolCase(const BitPoolSpec& spec)
    : spec_(spec),
      x_(type_of<uint32_t>, {spec.images, spec.image.y, spec.image.x, spec.words}, spec.placement),
      flip_(type_of<uint32_t>, {spec.words}, spec.placement),
      out_(type_of<uint32_t>,
           {spec.images, down(spec.image, spec.window).positions(),
            across(spec.image, spec.window).positions(), spec.words},
           spec.placement) {
  Random random(spec.words);
  flip_.fill<uint32_t>([&] { return spec.flip ? static_cast<uint32_t>(random()) : 0; });
  int64_t index = 0;
  x_.fill<uint32_t>([&] {
    const uint64_t rare = random(), more = random();
    return static_cast<uint32_t>(rare & (rare >> 32) & more) ^
           flip_.at<uint32_t>({index++ % spec.words});
  });
}

void BitPoolCase::run(const Context& context) {
  max_pool_bits(x_.view<const uint32_t, 4>(context), out_.view<uint32_t, 4>(context), spec_.window,
                vector_if<uint32_t>(spec_.flip, flip_, context), context);
}

std::string BitPoolCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  const auto x = x_.view<uint32_t, 4>();
  const uint32_t* flip = &flip_.at<uint32_t>({0});
  const SlidingAxis rows = down(spec_.image, spec_.window);
  const SlidingAxis columns = across(spec_.image, spec_.window);
  std::string fault = out_.gaps_untouched() ? "" : ": wrote outside the output";
  for_each_row(out_.any().extents(), [&](const Shape& pixel) {
    const auto image = [&](int64_t row, int64_t column) { return &x(pixel[0], row, column, 0); };
    const uint32_t* result = &out_.at<uint32_t>(pixel);
    for (int64_t c = 0; c < 32 * spec_.words && fault.empty(); ++c) {
      if (sign_at(result, c) != reference::pooled_sign(image, rows, columns, pixel[1], pixel[2], c,
                                                       sign_at(flip, c) > 0)) {
        fault = ": wrong at " + to_string(Shape{pixel[0], pixel[1], pixel[2], c});
      }
    }
  });
  return fault.empty() ? "" : text_of(spec_.image, spec_.window) + fault;
}

double BitPoolCase::work() const {
  return static_cast<double>(spec_.images * spec_.image.y * spec_.image.x * spec_.words * 4);
}

}  // namespace sylvite::cases
