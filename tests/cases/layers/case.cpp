#include "tests/cases/layers/case.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <sstream>

#include "sylvite/pack_bits.h"

namespace sylvite::cases {
namespace {

using reference::Sample;

Shape image_of(const Shape& batch) { return {batch[1], batch[2], batch[3]}; }

Shape batch_of(int64_t count, const Shape& image) { return {count, image[0], image[1], image[2]}; }

double count_of(const GuardedArray& array) {
  double count = 1;
  for (const int64_t extent : array.any().extents()) {
    count *= static_cast<double>(extent);
  }
  return count;
}

template <class T>
std::vector<T> elements_of(const GuardedArray& array) {
  std::vector<T> elements;
  const int64_t length = array.any().extent(array.any().rank() - 1);
  for_each_row(array.any().extents(), [&](const Shape& index) {
    elements.insert(elements.end(), &array.at<T>(index), &array.at<T>(index) + length);
  });
  return elements;
}

/// The results of `layer` for each image of a batch, one after another.
std::vector<float> for_each_sample(const GuardedArray& x,
                                   const std::function<Sample(const Sample&)>& layer) {
  const std::vector<float> all = elements_of<float>(x);
  Sample sample(x.any().extent(1), x.any().extent(2), x.any().extent(3));
  std::vector<float> results;
  for (auto first = all.begin(); first != all.end(); first += std::ssize(sample.values)) {
    std::copy_n(first, sample.values.size(), sample.values.begin());
    const Sample result = layer(sample);
    results.insert(results.end(), result.values.begin(), result.values.end());
  }
  return results;
}

template <class T>
std::string first_difference(const GuardedArray& out, const std::vector<T>& expected,
                             double tolerance = 0) {
  const std::vector<T> actual = elements_of<T>(out);
  std::ostringstream text;
  if (actual.size() != expected.size() || !out.gaps_untouched()) {
    return "out has another size, or a gap in it was written";
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double wanted = expected[i];
    if (!(std::abs(actual[i] - wanted) <= tolerance * (std::abs(wanted) + 0.1))) {
      text << "element " << i << " is " << actual[i] << " but must be " << expected[i];
      break;
    }
  }
  return text.str();
}

std::vector<uint32_t> threshold_words(const std::vector<float>& values,
                                      const std::vector<float>& levels,
                                      const std::vector<uint32_t>& flip) {
  std::vector<uint32_t> words;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t c = i % levels.size();
    if (c % 32 == 0) {
      words.push_back(flip[c / 32]);
    }
    words.back() ^= static_cast<uint32_t>(values[i] > levels[c]) << c % 32;
  }
  return words;
}

std::vector<uint32_t> random_flip(Random& random, int64_t channels) {
  std::vector<uint32_t> flip(packed_words(channels));
  for (int64_t c = 0; c < channels; ++c) {
    flip[c / 32] |= static_cast<uint32_t>(random() % 2) << c % 32;
  }
  return flip;
}

/// FloatConv takes only dense arrays.
Placement dense(Placement placement) {
  return placement == Placement::at_start ? placement : Placement::at_end;
}

View<const float, 4>::Extents weight_shape(const FloatConvSpec& spec) {
  return {spec.filters, spec.size.y, spec.size.x, spec.x[3] / spec.options.groups};
}

Shape conv_output(const FloatConvSpec& spec) {
  Shape out = float_conv_shape(image_of(spec.x), Shape(weight_shape(spec)), spec.options);
  out = {out[0] / spec.pool.y, out[1] / spec.pool.x,
         spec.thresholded ? packed_words(out[2]) : out[2]};
  return batch_of(spec.x[0], out);
}

}  // namespace

std::array<reference::Slide, 2> slides_of(const Window& window) {
  const auto& [size, stride, dilation, padding] = window;
  return {{{size.y, stride.y, padding.top, padding.bottom, dilation.y},
           {size.x, stride.x, padding.left, padding.right, dilation.x}}};
}

Sample pooled(const Sample& in, const PoolWindow& window, bool average) {
  const Size2d size = window.kernel_size.value_or(Size2d(in.height, in.width));
  const auto [down, across] = slides_of({size, window.stride.value_or(size), 1, window.padding});
  return reference::float_pool(in, down, across, average, window.ceil_mode,
                               window.count_include_pad);
}

FloatConvCase::FloatConvCase(const FloatConvSpec& spec)
    : spec_(spec),
      x_(type_of<float>, spec.x, dense(spec.placement)),
      conv_(prepare()),
      scratch_(type_of<uint8_t>, {conv_.scratch_bytes()}, dense(spec.placement)),
      out_(spec.thresholded ? type_of<uint32_t> : type_of<float>, conv_output(spec),
           dense(spec.placement)) {
  scratch_.leave_out_of_hash();
}

FloatConv FloatConvCase::prepare() {
  Random random(spec_.filters + spec_.x[3]);
  const bool is_extreme = spec_.values == LayerValues::extremes;
  const int64_t lowest = spec_.values == LayerValues::int8 ? -128 : 0;
  const int64_t sample = spec_.x[1] * spec_.x[2] * spec_.x[3];
  int64_t index = 0;
  x_.fill<float>([&] {
    if (spec_.values == LayerValues::reals) {
      return random.between_floats(-2, 2);
    }
    return static_cast<float>(is_extreme ? 255 * (index++ / sample % 2)
                                         : random.between(lowest, lowest + 255));
  });
  if (spec_.last_value.has_value()) {
    x_.view<float, 4>().data()[spec_.x[0] * sample - 1] = *spec_.last_value;
  }
  const auto shape = weight_shape(spec_);
  const int64_t taps = shape[1] * shape[2] * shape[3], most = spec_.largest_weight;
  for (int64_t i = 0; i < spec_.filters * taps; ++i) {
    const int64_t whole = is_extreme ? most * (i / taps % 2 * 2 - 1) : random.between(-most, most);
    weights_.push_back(most == 0 ? random.between_floats(-1, 1) : static_cast<float>(whole));
  }

  const ConvOptions& options = spec_.options;
  const auto slides = slides_of({spec_.size, options.stride, options.dilation, options.padding});
  sums_ = for_each_sample(x_, [&](const Sample& in) {
    const Sample sums = reference::conv(in, weights_, spec_.filters, slides[0], slides[1],
                                        options.groups, options.pad_value);
    return spec_.pool == Size2d(1) ? sums : pooled(sums, {spec_.pool}, false);
  });
  const int64_t rows = std::ssize(sums_) / spec_.filters;
  for (int64_t filter = 0; filter < spec_.filters; ++filter) {
    constexpr std::array offsets = {0.0F, -0.5F, 0.0F, -1.0F, 0.0F, 1e9F, -1e9F};
    levels_.push_back(sums_[random.between(0, rows - 1) * spec_.filters + filter] +
                      offsets[filter % offsets.size()]);
  }
  flip_ = random_flip(random, spec_.filters);
  return {image_of(spec_.x),
          {weights_.data(), shape},
          options,
          spec_.thresholded ? std::optional(Thresholds{levels_, flip_}) : std::nullopt,
          spec_.pool};
}

void FloatConvCase::run(const Context& context) {
  conv_.run(
      x_.view<const float, 4>(), out_.any(),
      {static_cast<std::byte*>(scratch_.any().data()), static_cast<size_t>(conv_.scratch_bytes())},
      context);
}

std::string FloatConvCase::check(const Context& context) {
  out_.reset();
  run(context);
  return spec_.thresholded ? first_difference(out_, threshold_words(sums_, levels_, flip_))
                           : first_difference(out_, sums_);
}

double FloatConvCase::work() const {
  return static_cast<double>(sums_.size() * weights_.size()) / static_cast<double>(spec_.filters);
}

RowLayerCase::RowLayerCase(const RowLayerSpec& spec)
    : spec_(spec),
      x_(spec.layer == RowLayer::uint8 || spec.layer == RowLayer::int8 ? type_of<uint8_t>
                                                                       : type_of<float>,
         {spec.rows, spec.channels}, spec.placement),
      residual_(type_of<float>, {spec.rows, spec.channels}, spec.placement),
      scale_(type_of<float>, {spec.channels}, spec.placement),
      bias_(type_of<float>, {spec.channels}, spec.placement),
      slope_(type_of<float>, {spec.channels}, spec.placement),
      flip_(type_of<uint32_t>, {packed_words(spec.channels)}, spec.placement),
      out_(spec.layer == RowLayer::threshold ? type_of<uint32_t> : type_of<float>,
           {spec.rows,
            spec.layer == RowLayer::threshold ? packed_words(spec.channels) : spec.channels},
           spec.placement) {
  Random random(spec.channels);
  // Small integers give ties, and the odd huge value tests an exponential's range.
  const auto value = [&] {
    const float real = random.between_floats(-4, 4);
    const uint64_t kind = random() % 64;
    return (kind < 32 ? std::round(real) : real) * (kind == 63 ? 1e20F : 1);
  };
  if (x_.any().type() == type_of<float>) {
    x_.fill<float>(value);
  } else {
    x_.fill<uint8_t>([&] { return static_cast<uint8_t>(random()); });
  }
  residual_.fill<float>(value);
  bias_.fill<float>(value);
  scale_.fill<float>([&] { return random.between_floats(0.1F, 3); });
  slope_.fill<float>([&] { return random.between_floats(-1, 1); });
  std::ranges::copy(random_flip(random, spec.channels), flip_.view<uint32_t, 1>().data());
}

void RowLayerCase::run(const Context& context) {
  const FloatRows x = x_.view<const float, 2>();
  const View<float, 2> out = out_.view<float, 2>();
  const auto vector = [](bool wanted, const GuardedArray& array) {
    return wanted ? std::optional(array.view<const float, 1>()) : std::nullopt;
  };
  switch (spec_.layer) {
    case RowLayer::pointwise: {
      PointwiseSteps steps{
          vector(has('m') || has('d'), scale_), has('d'), vector(has('b'), bias_),
          has('r') ? std::optional(residual_.view<const float, 2>()) : std::nullopt,
          vector(has('s'), slope_)};
      steps.lowest = has('c') ? -1 : steps.lowest;
      steps.highest = has('c') ? 2 : steps.highest;
      return pointwise(x, steps, out, context);
    }
    case RowLayer::threshold:
      return threshold_bits(x, {bias_.view<const float, 1>(), flip_.view<const uint32_t, 1>()},
                            out_.view<uint32_t, 2>(), context);
    case RowLayer::uint8:
      return to_floats(x_.view<const uint8_t, 2>(), out, context);
    case RowLayer::int8:
      return to_floats(x_.view<const int8_t, 2>(), out, context);
    case RowLayer::softmax:
      return softmax(x, out, context);
    case RowLayer::log_softmax:
      return log_softmax(x, out, context);
  }
}

float RowLayerCase::expected(int64_t row, int64_t c) const {
  if (spec_.layer != RowLayer::pointwise) {
    return spec_.layer == RowLayer::uint8 ? static_cast<float>(x_.at<uint8_t>({row, c}))
                                          : static_cast<float>(x_.at<int8_t>({row, c}));
  }
  float t = x_.at<float>({row, c});
  t = has('m') ? t * scale_.at<float>({c}) : t;
  t = has('d') ? t / scale_.at<float>({c}) : t;
  t = has('b') ? t + bias_.at<float>({c}) : t;
  t = has('r') ? t + residual_.at<float>({row, c}) : t;
  t = has('s') && t < 0 ? t * slope_.at<float>({c}) : t;
  return has('c') ? std::clamp(t, -1.0F, 2.0F) : t;
}

std::string RowLayerCase::check(const Context& context) {
  out_.reset();
  run(context);
  if (spec_.layer == RowLayer::threshold) {
    return first_difference(out_, threshold_words(elements_of<float>(x_), elements_of<float>(bias_),
                                                  elements_of<uint32_t>(flip_)));
  }
  Sample rows(spec_.rows, 1, spec_.channels);
  if (spec_.layer == RowLayer::softmax || spec_.layer == RowLayer::log_softmax) {
    rows.values = elements_of<float>(x_);
    return first_difference(
        out_, reference::softmax(rows, spec_.layer == RowLayer::log_softmax).values, 2e-6);
  }
  for (int64_t i = 0; i < std::ssize(rows.values); ++i) {
    rows.values[i] = expected(i / spec_.channels, i % spec_.channels);
  }
  return first_difference(out_, rows.values);
}

double RowLayerCase::work() const { return count_of(x_) * sizeof(float); }

FloatPoolCase::FloatPoolCase(const FloatPoolSpec& spec)
    : spec_(spec),
      x_(type_of<float>, spec.x, spec.placement),
      out_(type_of<float>, batch_of(spec.x[0], float_pool_shape(image_of(spec.x), spec.window)),
           spec.placement) {
  Random random(spec.x[3]);
  // Mostly negative, so that padding taken for 0 would win a max.
  x_.fill<float>([&] { return random.between_floats(-9, 1); });
}

void FloatPoolCase::run(const Context& context) {
  (spec_.average ? float_avg_pool : float_max_pool)(x_.view<const float, 4>(),
                                                    out_.view<float, 4>(), spec_.window, context);
}

std::string FloatPoolCase::check(const Context& context) {
  out_.reset();
  run(context);
  return first_difference(out_, for_each_sample(x_, [&](const Sample& in) {
                            return pooled(in, spec_.window, spec_.average);
                          }));
}

double FloatPoolCase::work() const { return count_of(x_) * sizeof(float); }

}  // namespace sylvite::cases
