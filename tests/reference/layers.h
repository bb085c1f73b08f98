// The layers of a network in plain loops, on one sample.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

namespace sylvite::reference {

/// [H, W, C].
struct Sample {
  Sample(int64_t h, int64_t w, int64_t c) : height(h), width(w), channels(c), values(h * w * c) {}

  float& at(int64_t y, int64_t x, int64_t c) { return values[(y * width + x) * channels + c]; }
  [[nodiscard]] float at(int64_t y, int64_t x, int64_t c) const {
    return values[(y * width + x) * channels + c];
  }
  [[nodiscard]] bool holds(int64_t y, int64_t x) const {
    return y >= 0 && y < height && x >= 0 && x < width;
  }

  int64_t height, width, channels;
  std::vector<float> values;
};

/// One axis of a window.
struct Slide {
  int64_t size = 1, stride = 1, before = 0, after = 0, dilation = 1;

  [[nodiscard]] int64_t outputs(int64_t extent, bool ceil_mode = false) const {
    const int64_t span = dilation * (size - 1) + 1, padded = before + extent + after;
    int64_t count = 0;
    while (count * stride + span <= padded) {
      ++count;
    }
    const bool has_remainder = (count - 1) * stride + span < padded;
    return ceil_mode && has_remainder && count * stride < before + extent ? count + 1 : count;
  }
  [[nodiscard]] int64_t position(int64_t output, int64_t tap) const {
    return output * stride - before + tap * dilation;
  }
};

/// Up to 256 terms are added in float. More are added so in runs of 64, and the runs in double.
inline float sum_in_runs(const std::vector<float>& terms) {
  const int64_t count = std::ssize(terms), run = count <= 256 ? count : 64;
  double total = 0;
  for (int64_t first = 0; first < count; first += run) {
    total +=
        std::accumulate(terms.begin() + first, terms.begin() + std::min(first + run, count), 0.0F);
  }
  return static_cast<float>(total);
}

/// `weights` is [filters, down.size, across.size, channels / groups].
inline Sample conv(const Sample& in, const std::vector<float>& weights, int64_t filters,
                   const Slide& down, const Slide& across, int64_t groups, float pad_value) {
  Sample out(down.outputs(in.height), across.outputs(in.width), filters);
  const int64_t channels = in.channels / groups;
  std::vector<float> products;
  for (int64_t y = 0; y < out.height; ++y) {
    for (int64_t x = 0; x < out.width; ++x) {
      const float* weight = weights.data();
      for (int64_t filter = 0; filter < filters; ++filter) {
        const int64_t first = filter / (filters / groups) * channels;
        products.clear();
        for (int64_t tap = 0; tap < down.size * across.size; ++tap) {
          const int64_t row = down.position(y, tap / across.size);
          const int64_t column = across.position(x, tap % across.size);
          for (int64_t c = first; c < first + channels; ++c) {
            products.push_back((in.holds(row, column) ? in.at(row, column, c) : pad_value) *
                               *weight++);
          }
        }
        out.at(y, x, filter) = sum_in_runs(products);
      }
    }
  }
  return out;
}

/// The average of a kernel of more than 256 cells is taken in double.
inline Sample float_pool(const Sample& in, const Slide& down, const Slide& across, bool average,
                         bool ceil_mode, bool count_padding) {
  Sample out(down.outputs(in.height, ceil_mode), across.outputs(in.width, ceil_mode), in.channels);
  for (int64_t index = 0; index < std::ssize(out.values); ++index) {
    const int64_t c = index % out.channels, pixel = index / out.channels;
    double long_sum = 0, cells = 0;
    float sum = 0, greatest = -std::numeric_limits<float>::infinity();
    for (int64_t tap = 0; tap < down.size * across.size; ++tap) {
      const int64_t y = down.position(pixel / out.width, tap / across.size);
      const int64_t x = across.position(pixel % out.width, tap % across.size);
      if (in.holds(y, x)) {
        sum += in.at(y, x, c);
        long_sum += in.at(y, x, c);
        greatest = std::isnan(in.at(y, x, c)) ? in.at(y, x, c) : std::max(greatest, in.at(y, x, c));
      }
      const bool is_padded = y < in.height + down.after && x < in.width + across.after;
      cells += in.holds(y, x) || (count_padding && is_padded) ? 1 : 0;
    }
    const float mean = down.size * across.size > 256 ? static_cast<float>(long_sum / cells)
                                                     : sum / static_cast<float>(cells);
    out.values[index] = average ? mean : greatest;
  }
  return out;
}

/// In double, so that it is right to the last place.
inline Sample softmax(Sample x, bool logarithm) {
  for (auto row = x.values.begin(); row != x.values.end(); row += x.channels) {
    const double peak = *std::max_element(row, row + x.channels);
    double total = 0;
    std::for_each(row, row + x.channels, [&](float value) { total += std::exp(value - peak); });
    std::transform(row, row + x.channels, row, [&](float value) {
      return static_cast<float>(logarithm ? value - peak - std::log(total)
                                          : std::exp(value - peak) / total);
    });
  }
  return x;
}

inline Sample channels_first(const Sample& in) {
  Sample out(1, 1, std::ssize(in.values));
  const int64_t pixels = in.height * in.width;
  for (int64_t index = 0; index < out.channels; ++index) {
    out.values[index] = in.values[index % pixels * in.channels + index / pixels];
  }
  return out;
}

}  // namespace sylvite::reference
