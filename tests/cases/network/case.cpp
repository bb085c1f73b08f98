#include "tests/cases/network/case.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <sstream>

#include "sylvite/pack_bits.h"
#include "tests/cases/layers/case.h"

namespace sylvite::cases {

MirrorBuilder::MirrorBuilder(const Shape& image, int64_t batch, uint64_t seed)
    : random_(seed),
      builder_(image, ImageLayout::nhwc),
      x_(type_of<float>, {batch, image[0], image[1], image[2]}, Placement::at_end) {
  x_.fill<float>([&] {
    return seed % 2 == 1 ? static_cast<float>(random_() % 256) : random_.between_floats(-1, 1);
  });
  for (int64_t n = 0; n < batch; ++n) {
    Sample& sample = samples_[0].emplace_back(image[0], image[1], image[2]);
    std::copy_n(&x()(n, 0, 0, 0), sample.values.size(), sample.values.begin());
  }
}

Value MirrorBuilder::mirror(Value result, Value x,
                            const std::function<Sample(const Sample&)>& layer) {
  for (const Sample& sample : samples_[x.index]) {
    samples_[result.index].push_back(layer(sample));
  }
  return result;
}

Value MirrorBuilder::mirror_elements(Value result, Value x,
                                     const std::function<float(float, size_t)>& of_channel) {
  return mirror(result, x, [&](Sample sample) {
    for (size_t i = 0; i < sample.values.size(); ++i) {
      sample.values[i] = of_channel(sample.values[i], i % sample.channels);
    }
    return sample;
  });
}

bool MirrorBuilder::made_nan() const {
  const auto has_nan = [](const Sample& sample) {
    return std::ranges::any_of(sample.values, [](float value) { return std::isnan(value); });
  };
  return std::ranges::any_of(
      samples_, [&](const auto& entry) { return std::ranges::any_of(entry.second, has_nan); });
}

float MirrorBuilder::constant(float usual) {
  if (!has_extremes_ || (std::isfinite(usual) && random_() % 2 == 0)) {
    return usual;
  }
  constexpr std::array sizes = {0.0F, 1e-45F, 3e-39F, 1e-30F, 0x1p24F, 1e30F, 3.4028235e38F};
  const float size = sizes[random_() % sizes.size()];
  return random_() % 4 == 0 ? -size : size;
}

std::vector<float> MirrorBuilder::per_channel(Value x, const std::function<float(float)>& choose) {
  const Sample& sample = samples_[x.index].front();
  // One number for all lets a sign pass a flatten.
  const bool is_shared = random_() % 4 == 0;
  std::vector<float> values;
  for (int64_t c = 0; c < sample.channels; ++c) {
    const float value =
        sample.at(random_.between(0, sample.height - 1), random_.between(0, sample.width - 1), c);
    values.push_back(is_shared && c > 0 ? values[0] : constant(choose(value)));
  }
  return values;
}

Value MirrorBuilder::conv(Value x, int64_t filters, Size2d size, bool is_binary,
                          const ConvOptions& options) {
  const bool is_dense = builder_.shape(x).size() == 1;
  const int64_t channels = samples_[x.index].front().channels / options.groups;
  const int64_t words = packed_words(channels), taps = filters * size.y * size.x;
  std::vector<uint32_t> bits(taps * words);  // The spare ones are random too.
  std::ranges::generate(bits, [&] { return static_cast<uint32_t>(random_()); });
  std::vector<float> weights;
  for (int64_t i = 0; i < taps * channels; ++i) {
    const uint32_t bit = bits[i / channels * words + i % channels / 32] >> (i % channels % 32) & 1;
    weights.push_back(is_binary ? 2 * static_cast<float>(bit) - 1 : random_.between_floats(-1, 1));
  }
  Value result;
  if (is_dense) {
    result = is_binary ? builder_.binary_dense(x, {bits.data(), {filters, words}})
                       : builder_.dense(x, {weights.data(), {filters, channels}});
  } else {
    result = is_binary
                 ? builder_.binary_conv(x, {bits.data(), {filters, size.y, size.x, words}}, options)
                 : builder_.conv(x, {weights.data(), {filters, size.y, size.x, channels}}, options);
  }
  const auto slides = slides_of({size, options.stride, options.dilation, options.padding});
  return mirror(result, x, [&](const Sample& in) {
    return reference::conv(in, weights, filters, slides[0], slides[1], options.groups,
                           options.pad_value);
  });
}

Value MirrorBuilder::affine(Value x) {
  const std::vector<float> scale = per_channel(
      x, [&](float /*value*/) { return random_() % 16 == 0 ? 0 : random_.between_floats(-1, 2); });
  const std::vector<float> bias =
      per_channel(x, [&](float value) { return value * random_.between_floats(-1, 1); });
  return mirror_elements(builder_.affine(x, scale, bias), x,
                         [&](float value, size_t c) { return value * scale[c] + bias[c]; });
}

Value MirrorBuilder::divide(Value x) {
  std::vector<float> divisor = per_channel(
      x, [&](float /*value*/) { return static_cast<float>(2 * random_.between(-3, 3) + 1); });
  std::ranges::replace(divisor, 0.0F, 1.0F);
  return mirror_elements(builder_.divide(x, divisor), x,
                         [&](float value, size_t c) { return value / divisor[c]; });
}

Value MirrorBuilder::clip(Value x, float lowest, float highest) {
  return mirror_elements(builder_.clip(x, lowest, highest), x, [&](float value, size_t /*c*/) {
    return std::clamp(value, lowest, highest);
  });
}

Value MirrorBuilder::prelu(Value x) {
  const float least = random_() % 2 == 0 ? 0 : -1;
  const std::vector<float> slope =
      per_channel(x, [&](float /*value*/) { return random_.between_floats(least, 1); });
  return mirror_elements(builder_.prelu(x, slope), x, [&](float value, size_t c) {
    return value > 0 ? value : value * slope[c];
  });
}

Value MirrorBuilder::sign(Value x) {
  const std::vector<float> threshold = per_channel(x, [](float value) { return value; });
  const bool inclusive = random_() % 2 == 0;
  return mirror_elements(builder_.sign(x, threshold, inclusive), x, [&](float value, size_t c) {
    return value > threshold[c] || (inclusive && value == threshold[c]) ? 1.0F : -1.0F;
  });
}

Value MirrorBuilder::add(Value a, Value b) {
  auto other = samples_[b.index].begin();
  return mirror(builder_.add(a, b), a, [&](Sample sum) {
    std::ranges::transform(sum.values, other++->values, sum.values.begin(), std::plus());
    return sum;
  });
}

Value MirrorBuilder::pool(Value x, bool average, const PoolWindow& window) {
  return mirror(average ? builder_.avg_pool(x, window) : builder_.max_pool(x, window), x,
                [&](const Sample& in) { return pooled(in, window, average); });
}

Value MirrorBuilder::flatten(Value x, ImageLayout layout) {
  return mirror(builder_.flatten(x, layout), x, [&](const Sample& in) {
    Sample flat = reference::channels_first(in);
    flat.values = layout == ImageLayout::nchw ? flat.values : in.values;
    return flat;
  });
}

Value MirrorBuilder::reshape(Value x, const Shape& shape) {
  return mirror(builder_.reshape(x, shape), x, [&](const Sample& in) {
    Sample out(shape[0], shape[1], shape[2]);
    out.values = in.values;
    return out;
  });
}

Value MirrorBuilder::random_conv(Value x) {
  const Shape shape = builder_.shape(x);
  const bool is_binary = random_() % 4 != 0;
  constexpr std::array<int64_t, 4> widths = {2, 8, 20, 34};
  const int64_t filters = widths[random_() % widths.size()];
  if (shape.size() == 1) {
    return conv(x, filters, 1, is_binary);
  }
  constexpr std::array pad_values = {0.0F, 0.0F, 1.0F, -1.0F, 0.5F};
  const bool is_grouped = shape[2] % 2 == 0 && random_() % 4 == 0;
  const ConvOptions options{.stride = random_() % 4 == 0 ? 2 : 1,
                            .padding = random_.between(0, 1),
                            .groups = is_grouped ? 2 : 1,
                            .pad_value = pad_values[random_() % pad_values.size()]};
  const auto size = [&](int64_t extent) {
    return random_.between(1, std::min<int64_t>(extent + 2 * options.padding.top, 3));
  };
  return conv(x, filters, {size(shape[0]), size(shape[1])}, is_binary, options);
}

Value MirrorBuilder::random_layer(Value x, const std::vector<Value>& earlier) {
  const Shape shape = builder_.shape(x);
  const uint64_t kind = random_() % 20;
  if (kind < 4) {
    return random_conv(x);
  }
  if (kind < 9) {
    return sign(x);
  }
  if (kind < 12 && shape.size() == 3) {
    const Size2d size(std::min<int64_t>(shape[0], 2), std::min(shape[1], random_.between(2, 3)));
    const bool is_plain = random_() % 2 == 0;
    return pool(
        x, random_() % 5 == 0,
        is_plain ? PoolWindow{size} : PoolWindow{size, 2, {size.y - 1, 0, 0, size.x - 1}, true});
  }
  const Sample& sample = samples_[x.index].front();
  switch (kind) {
    case 12:
      return flatten(x, random_() % 2 == 0 ? ImageLayout::nchw : ImageLayout::nhwc);
    case 13:
      return reshape(x, sample.channels % 2 == 0 && random_() % 2 == 0
                            ? Shape{2 * sample.height, sample.width, sample.channels / 2}
                            : Shape{sample.width, sample.height, sample.channels});
    case 14:
      return add(x, *std::ranges::find_if(
                        earlier, [&](Value other) { return builder_.shape(other) == shape; }));
    case 15: {
      const auto [lowest, highest] = std::minmax({constant(-1), constant(3)});
      return random_() % 2 == 0 ? relu(x) : clip(x, lowest, highest);
    }
    case 16:
      return random_() % 2 == 0 ? prelu(x) : divide(x);
    default:
      return affine(x);
  }
}

Value MirrorBuilder::random_layers(int64_t count) {
  std::vector<Value> values{input()};
  while (std::ssize(values) <= count) {
    const Value x = random_() % 16 == 0 ? values[random_() % values.size()] : values.back();
    values.push_back(random_layer(x, values));
  }
  return values.back();
}

std::string MirrorBuilder::check(Value output, const Context& context) {
  const ImageLayout layout = random_() % 2 == 0 ? ImageLayout::nchw : ImageLayout::nhwc;
  const Network network = build(output, layout);
  const GuardedArray out(type_of<float>, network.run_shape(x_.any().extents()), Placement::at_end);
  network.run(x(), out.any(), context);
  const auto* actual = static_cast<const float*>(out.any().data());
  for (const Sample& sample : samples_[output.index]) {
    const Sample expected =
        layout == ImageLayout::nchw ? reference::channels_first(sample) : sample;
    for (const float value : expected.values) {
      if (std::bit_cast<uint32_t>(*actual++) != std::bit_cast<uint32_t>(value)) {
        std::ostringstream text;
        text << "an element is " << actual[-1] << " but must be " << value;
        return text.str();
      }
    }
  }
  return {};
}

}  // namespace sylvite::cases
