// The layers of a MirrorBuilder.

#include "tests/cases/network/case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "sylvite/pack_bits.h"
#include "tests/cases/layers/case.h"
#include "tests/reference/network.h"

namespace sylvite::cases {
namespace {

using reference::Sample;

Padding padding_on(const Sample& in, const Window& window, SamePadding same) {
  if (same == SamePadding::none) {
    return window.padding;
  }
  const auto [down, across] = slides_of(window);
  const bool is_upper = same == SamePadding::upper;
  const reference::Slide y = reference::with_same_padding(down, in.height, is_upper);
  const reference::Slide x = reference::with_same_padding(across, in.width, is_upper);
  return {y.before, x.before, y.after, x.after};
}

}  // namespace

Sample alone(const std::function<Value(NetworkBuilder&, Value)>& layer, const Sample& x,
             const Context& context, bool is_vector) {
  const Shape batch = is_vector ? Shape{1, x.channels} : Shape{1, x.height, x.width, x.channels};
  NetworkBuilder b(Shape(std::span<const int64_t>(batch).subspan(1)), ImageLayout::nhwc);
  const Network network = b.build(layer(b, b.input()), ImageLayout::nhwc);
  const Shape shape = network.run_shape(batch);
  Sample out = shape.size() == 2 ? Sample(1, 1, shape[1]) : Sample(shape[1], shape[2], shape[3]);
  network.run({x.values.data(), type_of<float>, batch, dense_strides(batch)},
              {out.values.data(), type_of<float>, shape, dense_strides(shape)}, context);
  return out;
}

MirrorBuilder::MirrorBuilder(const Shape& image, int64_t batch, uint64_t seed, FreeSizes free)
    : random_(seed),
      has_pixels_(seed % 2 == 1),
      free_(free),
      builder_(image, ImageLayout::nhwc, free),
      x_(type_of<float>, {batch, image[0], image[1], image[2]}, Placement::at_end),
      inputs_{{input().index, image[2], ImageLayout::nhwc}} {
  batch_ = draw_inputs(batch, {image[0], image[1]});
  for (int64_t n = 0; n < batch; ++n) {
    std::ranges::copy(batch_[n].at(input().index).values, &x_.at<float>({n, 0, 0, 0}));
  }
}

Sample MirrorBuilder::draw_sample(Size2d size, int64_t channels) {
  constexpr std::array<uint64_t, 8> zeros_in_64 = {0, 0, 0, 0, 0, 1, 32, 64};
  const uint64_t zeros = zeros_in_64[random_() % zeros_in_64.size()];
  Sample sample(size.y, size.x, channels);
  for (float& value : sample.values) {
    if (random_() % 64 >= zeros) {
      value = has_pixels_ ? static_cast<float>(random_() % 256) : random_.between_floats(-1, 1);
    }
  }
  return sample;
}

MirrorBuilder::Batch MirrorBuilder::draw_inputs(int64_t count, Size2d size) {
  Batch batch(count);
  for (Values& values : batch) {
    for (const Input& each : inputs_) {
      values.emplace(each.index, draw_sample(size, each.channels));
    }
  }
  return batch;
}

MirrorBuilder::Batch MirrorBuilder::evaluate(Batch inputs) const {
  // A dead end need not suit the size.
  std::set<int> needed;
  std::ranges::for_each(outputs_, [&](const Output& output) { needed.insert(output.value.index); });
  for (const Layer& layer : layers_ | std::views::reverse) {
    if (needed.contains(layer.index)) {
      needed.insert({layer.a, layer.b});
    }
  }
  for (Values& values : inputs) {
    for (const auto& [index, a, b, layer] : layers_) {
      if (needed.contains(index)) {
        values.emplace(index, layer(values.at(a), values.at(b)));
      }
    }
  }
  return inputs;
}

Value MirrorBuilder::mirror(Value result, Value a, Value b, decltype(Layer::apply) layer) {
  for (Values& values : batch_) {
    values.emplace(result.index, layer(values.at(a.index), values.at(b.index)));
  }
  layers_.push_back({result.index, a.index, b.index, std::move(layer)});
  return result;
}

Value MirrorBuilder::mirror(Value result, Value x, std::function<Sample(const Sample&)> layer) {
  return mirror(result, x, x,
                [own = std::move(layer)](const Sample& in, const Sample&) { return own(in); });
}

Value MirrorBuilder::mirror_elements(Value result, Value x,
                                     std::function<float(float, size_t)> of_channel) {
  const int64_t channels = batch_.front().at(x.index).channels;
  return mirror(result, x, [channels, own = std::move(of_channel)](Sample sample) {
    for (size_t i = 0; i < sample.values.size(); ++i) {
      sample.values[i] = own(sample.values[i], i % channels);
    }
    return sample;
  });
}

float MirrorBuilder::constant(float usual) {
  if (std::isfinite(usual) && (!has_extremes_ || random_() % 2 == 0)) {
    return usual;
  }
  constexpr std::array sizes = {0.0F, 1e-45F, 3e-39F, 1e-30F, 0x1p24F, 1e30F, 3.4028235e38F};
  const float size = sizes[random_() % sizes.size()];
  return random_() % 4 == 0 ? -size : size;
}

std::vector<float> MirrorBuilder::per_channel(Value x, const std::function<float(float)>& choose) {
  const Sample& sample = batch_.front().at(x.index);
  // One number for all lets a sign pass a flatten.
  const bool is_shared = random_() % 4 == 0;
  std::vector<float> values;
  for (int64_t c = 0; c < sample.channels; ++c) {
    const int64_t pixel = random_.between(0, sample.height * sample.width - 1);
    const float value = sample.values[pixel * sample.channels + c];
    values.push_back(is_shared && c > 0 ? values[0] : constant(choose(value)));
  }
  return values;
}

Value MirrorBuilder::add_input(int64_t channels, ImageLayout layout) {
  const Shape first = shape(input());
  const Value added =
      builder_.add_input(layout == ImageLayout::nchw ? Shape{channels, first[0], first[1]}
                                                     : Shape{first[0], first[1], channels},
                         layout, free_);
  inputs_.push_back({added.index, channels, layout});
  for (Values& values : batch_) {
    values.emplace(added.index, draw_sample({first[0], first[1]}, channels));
  }
  return added;
}

void MirrorBuilder::add_output(const Output& output) {
  builder_.add_output(output.value, output.layout, {}, output.as_integers);
  outputs_.push_back(output);
}

Value MirrorBuilder::conv(Value x, int64_t filters, Size2d size, bool is_binary,
                          const ConvOptions& options) {
  const bool is_dense = shape(x).size() == 1;
  const int64_t channels = batch_.front().at(x.index).channels / options.groups;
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
  return mirror(result, x, [=](const Sample& in) {
    Window window{size, options.stride, options.dilation, options.padding};
    window.padding = padding_on(in, window, options.same);
    const auto [down, across] = slides_of(window);
    return reference::conv(in, weights, filters, down, across, options.groups, options.pad_value);
  });
}

Value MirrorBuilder::scale(Value x) {
  const std::vector<float> scale = per_channel(
      x, [&](float /*value*/) { return random_() % 16 == 0 ? 0 : random_.between_floats(-1, 2); });
  return mirror_elements(builder_.affine(x, scale), x,
                         [=](float value, size_t c) { return value * scale[c]; });
}

Value MirrorBuilder::offset(Value x) {
  const std::vector<float> bias =
      per_channel(x, [&](float value) { return value * random_.between_floats(-1, 1); });
  return mirror_elements(builder_.affine(x, {}, bias), x,
                         [=](float value, size_t c) { return value + bias[c]; });
}

Value MirrorBuilder::divide(Value x) {
  std::vector<float> divisor = per_channel(
      x, [&](float /*value*/) { return static_cast<float>(2 * random_.between(-3, 3) + 1); });
  std::ranges::replace(divisor, 0.0F, 1.0F);
  return mirror_elements(builder_.divide(x, divisor), x,
                         [=](float value, size_t c) { return value / divisor[c]; });
}

Value MirrorBuilder::clip(Value x, float lowest, float highest) {
  return mirror_elements(builder_.clip(x, lowest, highest), x, [=](float value, size_t /*c*/) {
    return std::clamp(value, lowest, highest);
  });
}

Value MirrorBuilder::prelu(Value x) {
  const float least = random_() % 2 == 0 ? 0 : -1;
  const std::vector<float> slope =
      per_channel(x, [&](float /*value*/) { return random_.between_floats(least, 1); });
  return mirror_elements(builder_.prelu(x, slope), x, [=](float value, size_t c) {
    return value > 0 ? value : value * slope[c];
  });
}

Value MirrorBuilder::sign(Value x) {
  const std::vector<float> threshold = per_channel(x, [](float value) { return value; });
  const bool inclusive = random_() % 2 == 0;
  return mirror_elements(builder_.sign(x, threshold, inclusive), x, [=](float value, size_t c) {
    return value > threshold[c] || (inclusive && value == threshold[c]) ? 1.0F : -1.0F;
  });
}

Value MirrorBuilder::ternary_sign(Value x) {
  const uint64_t kind = random_() % 4;
  std::vector<float> threshold = per_channel(x, [&](float value) { return kind == 0 ? 0 : value; });
  const size_t met = kind == 2 ? random_() % threshold.size() : threshold.size();
  for (size_t c = 0; c < threshold.size() && kind >= 2; ++c) {
    threshold[c] = c == met ? threshold[c] : threshold[c] * 0.999F + 0.001F;
  }
  return mirror_elements(builder_.ternary_sign(x, threshold), x, [=](float value, size_t c) {
    return (value > threshold[c] ? 1.0F : 0.0F) - (value < threshold[c] ? 1.0F : 0.0F);
  });
}

Value MirrorBuilder::add(Value a, Value b) {
  return mirror(builder_.add(a, b), a, b, std::bind_front(reference::broadcast, std::plus()));
}

Value MirrorBuilder::subtract(Value a, Value b) {
  return mirror(builder_.subtract(a, b), a, b, std::bind_front(reference::broadcast, std::minus()));
}

Value MirrorBuilder::multiply(Value a, Value b) {
  return mirror(builder_.multiply(a, b), a, b,
                std::bind_front(reference::broadcast, std::multiplies()));
}

Value MirrorBuilder::concat(Value a, Value b) {
  return mirror(builder_.concat(a, b), a, b, reference::concat);
}

Value MirrorBuilder::pool(Value x, bool average, const PoolWindow& window) {
  const Value result = average ? builder_.avg_pool(x, window) : builder_.max_pool(x, window);
  return mirror(result, x, [=](const Sample& in) {
    const Size2d size = window.kernel_size.value_or(Size2d(in.height, in.width));
    PoolWindow plain = window;
    plain.padding = padding_on(in, {size, window.stride.value_or(size), 1, window.padding},
                               std::exchange(plain.same, SamePadding::none));
    return pooled(in, plain, average);
  });
}

Value MirrorBuilder::flatten(Value x, ImageLayout layout) {
  return mirror(builder_.flatten(x, layout), x, [=](const Sample& in) {
    Sample flat = reference::channels_first(in);
    flat.values = layout == ImageLayout::nchw ? flat.values : in.values;
    return flat;
  });
}

Value MirrorBuilder::reshape(Value x, bool halves) {
  const int64_t channels = batch_.front().at(x.index).channels;
  const Shape pattern =
      halves ? Shape{the_rest, same_width, channels / 2} : Shape{same_width, same_height, channels};
  return mirror(builder_.reshape(x, pattern), x, [=](const Sample& in) {
    Sample out = halves ? Sample(in.height * in.channels / (channels / 2), in.width, channels / 2)
                        : Sample(in.width, in.height, channels);
    out.values = in.values;
    return out;
  });
}

Value MirrorBuilder::apply(Value x, const std::function<Value(NetworkBuilder&, Value)>& layer) {
  return mirror(layer(builder_, x), x, [layer, is_vector = shape(x).size() == 1](const Sample& in) {
    return alone(layer, in, Context::cpu(1), is_vector);
  });
}

}  // namespace sylvite::cases
