// Lays out the filters and thresholds of convolutions and dense layers.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "network/operands.h"
#include "network/steps.h"
#include "sylvite/binary_conv.h"

namespace sylvite::network {
namespace {

bool bit_at(const uint32_t* words, int64_t index) {
  return (words[index / 32] >> index % 32 & 1) != 0;
}

std::string conv_text(const Layer& layer) {
  const int64_t groups = layer.conv.groups;
  return layer.is_vector()
             ? "dense"
             : "conv " +
                   text_of({layer.weight_shape[1], layer.weight_shape[2]}, layer.conv.stride, 1) +
                   (groups == 1 ? "" : " in " + std::to_string(groups) + " groups");
}

/// A fused pool takes the greatest sum, compares, and then flips. Where the pool and the threshold
/// disagree about the flip, the least sum is wanted, which is minus the greatest of the negated
/// filter. Negates such filters, and returns the comparisons for the kernel.
template <class T, class Negate>
Comparisons for_fused_pool(const Operation& operation, std::vector<T>& weights, Negate negate) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Comparisons comparisons = operation.thresholds;
  for (size_t c = 0; c < comparisons.size() && operation.pool.size != Size2d(1); ++c) {
    const bool flip = !operation.pool_comparisons.empty() && operation.pool_comparisons[c].flip;
    // Nothing is above infinity, so with that level any sum gives the same bit.
    if (flip != comparisons[c].flip && comparisons[c].level < infinity) {
      const size_t size = weights.size() / comparisons.size();
      const std::span filter = std::span(weights).subspan(c * size, size);
      std::ranges::transform(filter, filter.begin(), negate);
      // sum <= level just when -sum is above the float below -level.
      comparisons[c] = {std::nextafter(-comparisons[c].level, -infinity), flip};
    }
  }
  return comparisons;
}

/// A dense layer's weights as a filter as large as the image that was flattened for it.
std::vector<uint32_t> filters_over(const Image& image, const Layer& dense, bool channels_first) {
  if (image.pixels() == 1 || (!channels_first && image.channels % 32 == 0)) {
    return dense.bits;
  }
  const int64_t words = packed_words(image.channels);
  std::vector<uint32_t> filters(dense.weight_shape[0] * image.pixels() * words);
  for (int64_t filter = 0; filter < dense.weight_shape[0]; ++filter) {
    const uint32_t* row = &dense.bits[filter * packed_words(image.elements())];
    for (int64_t pixel = 0; pixel < image.pixels(); ++pixel) {
      for (int64_t c = 0; c < image.channels; ++c) {
        set_bit(
            &filters[(filter * image.pixels() + pixel) * words], c,
            bit_at(row, channels_first ? c * image.pixels() + pixel : pixel * image.channels + c));
      }
    }
  }
  return filters;
}

}  // namespace

void prepare_float_conv(const Operation& operation, Step& step) {
  const Layer& layer = *operation.layer;
  const Shape& shape = layer.weight_shape;
  std::vector<float> weights = layer.values;
  for (size_t word = 0; word < layer.bits.size(); word += packed_words(shape[3])) {
    for (int64_t c = 0; c < shape[3]; ++c) {
      weights.push_back(bit_at(&layer.bits[word], c) ? 1 : -1);
    }
  }
  const Comparisons comparisons = for_fused_pool(operation, weights, std::negate());
  const std::vector<float> levels = levels_of(comparisons);
  const std::vector<uint32_t> flip = flips_of(comparisons);
  const FloatConv conv(
      operation.in.shape(), {weights.data(), {shape[0], shape[1], shape[2], shape[3]}}, layer.conv,
      operation.gives_bits ? std::optional(Thresholds{levels, flip}) : std::nullopt,
      operation.pool.size);

  step.info.kernel = (conv.has_pixel_kernel() ? "8-bit or float " : "float ") + conv_text(layer);
  step.info.weight_bytes = conv.weight_bytes();
  step.scratch_bytes = conv.scratch_bytes();
  step.run = [conv, in = operation.in, out = operation.out,
              gives_bits = operation.gives_bits](const Frame& f) {
    conv.run(images<const float>(f.input, f, in),
             gives_bits ? AnyView(images<uint32_t>(f.output, f, out))
                        : AnyView(images<float>(f.output, f, out)),
             f.scratch, *f.context);
  };
}

void prepare_binary_conv(const Operation& operation, Step& step) {
  const Layer& layer = *operation.layer;
  const Image in = operation.in, out = operation.out;
  const Size2d size = layer.is_vector() ? Size2d(in.height, in.width)
                                        : Size2d(layer.weight_shape[1], layer.weight_shape[2]);
  std::vector<uint32_t> bits =
      layer.is_vector() ? filters_over(in, layer, operation.reads_channels_first) : layer.bits;
  const Comparisons comparisons = for_fused_pool(operation, bits, std::bit_not());
  std::vector<int32_t> levels;
  for (const auto& [level, flip] : comparisons) {
    constexpr auto beyond = static_cast<float>(2 * max_depth);
    levels.push_back(static_cast<int32_t>(std::floor(std::clamp(level, -beyond, beyond))));
  }

  const auto& [stride, padding, dilation, groups, pad_value] = layer.conv;
  const BinaryFilters filters(
      {bits.data(), {out.channels, size.y, size.x, packed_words(in.channels / groups)}},
      in.channels,
      {.stride = stride,
       .dilation = dilation,
       .padding = padding,
       .pad_value = padding == Padding(0) ? 0 : static_cast<int64_t>(pad_value),
       .groups = groups});
  const Constants constants(operation);
  step.info.kernel = "binary " + conv_text(layer);
  step.info.weight_bytes = filters.bytes() + bytes_of(levels) + constants.bytes();
  if (operation.gives_bits) {
    step.run = [filters, in, out, levels, flip = flips_of(comparisons),
                pool = operation.pool.size](const Frame& f) {
      binary_conv2d(images<const uint32_t>(f.input, f, in), filters,
                    images<uint32_t>(f.output, f, out), {levels, flip, pool}, *f.context);
    };
    return;
  }
  step.run = [filters, in, out, constants](const Frame& f) {
    ConvFloatOutput output{unless_empty(constants.scale), unless_empty(constants.bias)};
    if (f.residual != nullptr) {
      output.residual = images<const float>(f.residual, f, out);
    }
    binary_conv2d(images<const uint32_t>(f.input, f, in), filters, images<float>(f.output, f, out),
                  output, *f.context);
  };
}

}  // namespace sylvite::network
