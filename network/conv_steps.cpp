// Lays out the filters and thresholds of convolutions and dense layers.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>

#include "network/finishing.h"
#include "network/operands.h"
#include "network/steps.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/layers/plan/conv.h"
#include "sylvite/binary_conv.h"

namespace sylvite::network {
namespace {

bool bit_at(const uint32_t* words, int64_t index) {
  return (words[index / 32] >> index % 32 & 1) != 0;
}

std::string conv_text(const Layer& layer) {
  const Shape& shape = layer.weights->shape;
  const int64_t groups = layer.conv.groups;
  return layer.weights->is_dense
             ? "dense"
             : "conv " + text_of({shape[1], shape[2]}, layer.conv.stride, 1) +
                   (groups == 1 ? "" : " in " + std::to_string(groups) + " groups");
}

/// A fused pool takes the greatest sum, compares, and then flips. Where the pool and the threshold
/// disagree about the flip, the least sum is wanted, which is minus the greatest of the negated
/// filter.
struct FusedThresholds {
  explicit FusedThresholds(const Operation& operation) : comparisons(operation.thresholds) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    for (int64_t c = 0; c < std::ssize(comparisons) && operation.pool.size != Size2d(1); ++c) {
      const bool flip = !operation.pool_comparisons.empty() && operation.pool_comparisons[c].flip;
      // Nothing is above infinity, so with that level any sum gives the same bit.
      if (flip != comparisons[c].flip && comparisons[c].level < infinity) {
        negated.push_back(c);
        // sum <= level just when -sum is above the float below -level.
        comparisons[c] = {std::nextafter(-comparisons[c].level, -infinity), flip};
      }
    }
  }

  template <class T, class Negate>
  void negate_filters(std::vector<T>& weights, Negate negate) const {
    for (const int64_t c : negated) {
      const size_t size = weights.size() / comparisons.size();
      const std::span filter = std::span(weights).subspan(c * size, size);
      std::ranges::transform(filter, filter.begin(), negate);
    }
  }

  /// For SharedWeights.
  [[nodiscard]] std::vector<int64_t> variant(std::vector<int64_t> others) const {
    others.insert(others.end(), negated.begin(), negated.end());
    return others;
  }

  Comparisons comparisons;  ///< For the kernel.
  std::vector<int64_t> negated;
};

/// A dense layer's weights as a filter as large as the image that was flattened for it.
std::vector<uint32_t> filters_over(const Image& image, const Weights& dense, bool channels_first) {
  if (image.pixels() == 1 || (!channels_first && image.channels % 32 == 0)) {
    return dense.bits;
  }
  const int64_t words = packed_words(image.channels);
  std::vector<uint32_t> filters(dense.shape[0] * image.pixels() * words);
  for (int64_t filter = 0; filter < dense.shape[0]; ++filter) {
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

std::shared_ptr<const BinaryFilters> binary_filters(const Source& source,
                                                    const FusedThresholds& thresholds) {
  const Operation& operation = source.operation;
  const Weights& weights = *operation.layer->weights;
  const ConvOptions& options = operation.layer->conv;
  const Image& in = operation.in;
  const Window& window = operation.window;
  const Size2d size = weights.is_dense ? Size2d(in.height, in.width) : window.size;
  const bool is_padded = window.padding != Padding(0);
  const auto make = [&] {
    std::vector<uint32_t> bits =
        weights.is_dense ? filters_over(in, weights, operation.reads_channels_first) : weights.bits;
    thresholds.negate_filters(bits, std::bit_not());
    const int64_t words = packed_words(in.channels / options.groups);
    return std::make_shared<BinaryFilters>(
        BitImages(bits.data(), {weights.shape[0], size.y, size.x, words}), in.channels,
        BinaryConvOptions{window.stride, window.dilation, window.padding,
                          is_padded ? static_cast<int64_t>(options.pad_value) : 0, options.groups});
  };
  return source.weights.get(
      weights, thresholds.variant({size.y, size.x, is_padded ? 1 : 0, operation.reads_channels_first ? 1 : 0}), make);
}

/// A step's binary convolution, on the arrays of any frame.
struct BinaryLayer {
  std::shared_ptr<const BinaryFilters> filters;
  Size2d before;  ///< The padding of this plan, which may not be the filters' own.

  [[nodiscard]] const FilterLayout& layout() const { return FilterLayout::of(*filters); }

  template <class Output>
  [[nodiscard]] Convolution on(const BitImages& x, const Output& output, const Frame& f) const {
    return {.x = x,
            .filters = layout(),
            .output = output,
            .shape = f.output.extents,
            .before = before};
  }
};

void bind_thresholds(const BinaryLayer& layer, const Comparisons& comparisons, Size2d pool,
                     Step& step) {
  std::vector<int32_t> levels;
  for (const auto& [level, flip] : comparisons) {
    constexpr auto beyond = static_cast<float>(2 * max_depth);
    levels.push_back(static_cast<int32_t>(std::floor(std::clamp(level, -beyond, beyond))));
  }
  step.info.weight_bytes += bytes_of(levels);
  step.run = [layer, levels, flip = flips_of(comparisons), pool](const Frame& f) {
    const auto x = f.input.images<const uint32_t>();
    const auto out = f.output.images<uint32_t>();
    const ConvThresholds thresholds{levels, flip, pool};
    Convolution convolution = layer.on(x, Convolution::Bits{out, thresholds}, f);
    convolution.pool = pool;
    convolve(convolution, f.context);
  };
}

void bind_output_step(const BinaryLayer& layer, const Source& source, Step& step) {
  const Operation& operation = source.operation;
  Window window = layer.layout().window;
  window.padding = operation.window.padding;
  const auto conv = std::make_shared<const output_step::BinaryConv>(
      layer.layout(), window_axes(window, operation.in.size(), operation.out.size()));
  step.is_one_pass = true;
  step.scratch_bytes_per_sample = conv->scratch_bytes_per_image();
  step.run = [layer, conv, finishing = std::make_shared<const Finishing>(
                         source, step, /*may_join_pixels=*/false)](const Frame& f) {
    const auto x = f.input.images<const uint32_t>();
    const auto out = f.output.images<float>();
    const ConvFloatOutput plain;
    Convolution convolution = layer.on(x, Convolution::Floats{out, plain}, f);
    convolution.second_plane = static_cast<const uint32_t*>(f.other.data);
    conv->run(convolution, finishing->arrays(f), reinterpret_cast<uint32_t*>(f.scratch), f.context);
  };
}

/// A three-valued sign then takes a run on each plane, and their mean is exact.
void bind_floats(const BinaryLayer& layer, Step& step) {
  const std::vector<float> halves(step.other.tensor < 0 ? 0 : step.output.image.channels, 0.5F);
  step.run = [layer, halves](const Frame& f) {
    const auto out = f.output.images<float>();
    ConvFloatOutput output{unless_empty(halves)};
    for (const Array& plane : {f.input, f.other}) {
      if (plane.data != nullptr) {
        const auto x = plane.images<const uint32_t>();
        convolve(layer.on(x, Convolution::Floats{out, output}, f), f.context);
        output.residual = out;
      }
    }
  };
}

}  // namespace

void prepare_float_conv(const Source& source, Step& step) {
  const Operation& operation = source.operation;
  const Weights& given = *operation.layer->weights;
  const Shape& shape = given.shape;
  std::vector<float> values = given.values;
  for (size_t word = 0; word < given.bits.size(); word += packed_words(shape[3])) {
    for (int64_t c = 0; c < shape[3]; ++c) {
      values.push_back(bit_at(&given.bits[word], c) ? 1 : -1);
    }
  }
  const FusedThresholds fused(operation);
  fused.negate_filters(values, std::negate());
  const View<const float, 4> weights(values.data(), {shape[0], shape[1], shape[2], shape[3]});
  const std::vector<float> levels = levels_of(fused.comparisons);
  const std::vector<uint32_t> flip = flips_of(fused.comparisons);
  const bool gives_bits = !levels.empty();

  ConvOptions options = operation.layer->conv;
  options.padding = operation.window.padding;
  const auto conv = std::make_shared<const layers::ConvPlan>(
      operation.in.shape(), weights, options,
      gives_bits ? std::optional(Thresholds{levels, flip}) : std::nullopt, operation.pool.size,
      source.weights.get(given, fused.variant({gives_bits ? -1 : -2}),
                         [&] { return layers::conv_panels(weights, options.groups, gives_bits); }),
      source.has_gaps(operation.input));

  step.info.kernel =
      (conv->has_pixel_kernel() ? "8-bit or float " : "float ") + conv_text(*operation.layer);
  step.info.weight_bytes = conv->weight_bytes();
  step.scratch_bytes = conv->scratch_bytes();
  if (conv->takes_bands()) {
    allow_bands(operation, step);
    step.band_scratch_bytes = [conv](int64_t rows) { return conv->band_scratch_bytes(rows); };
  }
  const auto run = [conv](const Frame& f, const layers::ProductWriter& write) {
    const auto x = f.input.images<const float>();
    auto* scratch = reinterpret_cast<float*>(f.scratch);
    if (f.top.has_value()) {
      conv->run_band(x, *f.top, f.output.images<float>(), scratch, f.context, write);
    } else {
      conv->run(x, f.output.data, f.output.pitch, scratch, f.context, write);
    }
  };
  if (!output_step::can_convolve(*conv)) {
    step.run = [run](const Frame& f) { run(f, {}); };
    return finish_afterwards(source, step);
  }
  step.is_one_pass = true;
  step.run = [run, finishing = std::make_shared<const Finishing>(source, step)](const Frame& f) {
    const output_step::Arrays arrays = finishing->arrays(f);
    run(f, [&arrays](runtime::Call& call, const layers::Product& product) {
      output_step::finish_sums(call, product, arrays);
    });
  };
}

void prepare_binary_conv(const Source& source, Step& step) {
  const Operation& operation = source.operation;
  const FusedThresholds thresholds(operation);
  const Padding& padding = operation.window.padding;
  const BinaryLayer layer{binary_filters(source, thresholds), {padding.top, padding.left}};
  step.info.kernel = "binary " + conv_text(*operation.layer);
  step.info.weight_bytes = layer.filters->bytes();
  if (!operation.thresholds.empty()) {
    return bind_thresholds(layer, thresholds.comparisons, operation.pool.size, step);
  }
  if (output_step::can_convolve(layer.layout())) {
    return bind_output_step(layer, source, step);
  }
  bind_floats(layer, step);
  finish_afterwards(source, step);
}

}  // namespace sylvite::network
