// The output steps of a binary convolution on the CPU: from a block of counts to its results.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan/block.h"
#include "schedules/binary_conv/plan/patches.h"
#include "schedules/plan/pixel_spacing.h"
#include "sylvite/binary_conv.h"

namespace sylvite {

/// NHWC images as runs of evenly spaced pixels, each of which a kernel can take as a matrix.
template <class T>
class PixelRuns {
 public:
  explicit PixelRuns(const View<T, 4>& images) : images_(images), runs_(images) {}

  [[nodiscard]] T* data() const { return images_.data(); }

  /// How many pixels there are from `pixel` to the end of its run.
  [[nodiscard]] int64_t rest_of_run(int64_t pixel) const {
    return runs_.length - (runs_.is_one_run ? pixel : pixel % runs_.length);
  }

  [[nodiscard]] View<T, 2> part(int64_t pixel, int64_t pixels, int64_t column,
                                int64_t columns) const {
    const Pixel at(runs_.is_one_run ? 0 : pixel, {images_.extent(1), images_.extent(2)});
    T* first = &images_(at.n, at.y, at.x, column) + (runs_.is_one_run ? pixel * runs_.stride : 0);
    return {first, {pixels, columns}, {runs_.stride, 1}};
  }

 private:
  const View<T, 4>& images_;
  PixelSpacing runs_;
};

/// Calls `visit(first, count)` for pieces of the block's pixels that lie in one run of each array.
template <class Visit, class... Runs>
void for_each_run(const CountedBlock& block, const Visit& visit, const Runs&... runs) {
  for (int64_t first = 0; first < block.pixels;) {
    const int64_t count =
        std::min({block.pixels - first, runs.rest_of_run(block.first_pixel + first)...});
    visit(first, count);
    first += count;
  }
}

struct IntegerStep {
  PixelRuns<int32_t> out;

  void operator()(runtime::Call& call, const CountedBlock& block) const {
    const auto finish = [&](int64_t first, int64_t count) {
      block.finish(
          call, kernels::binary_conv_i32, first, count,
          out.part(block.first_pixel + first, count, block.first_filter, block.filter_count));
    };
    for_each_run(block, finish, out);
  }
};

struct FloatStep {
  PixelRuns<float> out;
  PixelRuns<const float> residual;  ///< The output if there is none, and then it is not read.
  const ConvFloatOutput& options;

  void operator()(runtime::Call& call, const CountedBlock& block) const {
    using Floats = View<const float, 1>;
    using Constants = std::array<float, max_block_filters>;
    constexpr auto all = [](float value) {
      Constants values{};
      values.fill(value);
      return values;
    };
    // Adding -0 changes no float, whereas adding +0 would turn -0 into +0.
    static constexpr Constants no_scale = all(1), no_bias = all(-0.0F);
    const auto finish = [&](int64_t first, int64_t count) {
      const int64_t pixel = block.first_pixel + first;
      for (int64_t done = 0, width = 0; done < block.filter_count; done += width) {
        width = next_width(block.filter_count - done);
        const int64_t column = block.first_filter + done;
        const auto part = [&](const std::optional<Floats>& values, const Constants& absent) {
          return Floats(values.has_value() ? values->data() + column : absent.data(), {width});
        };
        block.after(done).finish(
            call, kernels::binary_conv_f32, first, count, part(options.scale, no_scale),
            part(options.bias, no_bias), options.residual.has_value(),
            residual.part(pixel, count, column, width), out.part(pixel, count, column, width));
      }
    };
    for_each_run(block, finish, out, residual);
  }

 private:
  /// Stores that overlap would add a residual twice where it is the output itself.
  [[nodiscard]] int64_t next_width(int64_t filters) const {
    if (!options.residual.has_value() || options.residual->data() != out.data()) {
      return filters;
    }
    return filters >= widest_store ? filters / widest_store * widest_store
                                   : static_cast<int64_t>(std::bit_floor<uint64_t>(filters));
  }
};

/// Where bundles share a word of the output, their blocks must come in order.
struct ThresholdStep {
  PixelRuns<uint32_t> out;
  const ConvThresholds& options;

  void operator()(runtime::Call& call, const CountedBlock& block) const {
    const int64_t start = block.first_filter, filters = block.filter_count;
    const int64_t words = packed_words(filters), width = words * word_bits;
    TileMemory<int32_t, max_block_filters> padded(width);
    const int32_t* thresholds = options.thresholds.data() + start;
    if (filters < width) {
      std::fill(std::copy_n(thresholds, filters, padded.data()), padded.data() + width, INT32_MAX);
      thresholds = padded.data();
    }
    std::array<uint32_t, max_block_filters / word_bits> flip{};
    for (int64_t done = 0; options.flip.has_value() && done < filters; done += word_bits) {
      flip[done / word_bits] =
          bits_at(options.flip->data(), start + done, std::min<int64_t>(filters - done, word_bits));
    }

    const auto compare = [&](int64_t first, const View<uint32_t, 2>& bits) {
      block.finish(call, kernels::binary_conv_bits, first, bits.extent(0),
                   static_cast<int32_t>(block.cells), View<const int32_t, 1>(thresholds, {width}),
                   View<const uint32_t, 1>(flip.data(), {words}), bits);
    };
    const auto finish = [&](int64_t first, int64_t count) {
      const int64_t shift = start % word_bits;
      const View<uint32_t, 2> bits = out.part(block.first_pixel + first, count, start / word_bits,
                                              packed_words(shift + filters));
      if (shift == 0) {
        return compare(first, bits);
      }
      TileMemory<uint32_t, max_tile_counts / word_bits> memory(count * words);
      const View<uint32_t, 2> unshifted(memory.data(), {count, words});
      compare(first, unshifted);
      append(unshifted, shift, bits);
    };
    for_each_run(block, finish, out);
  }

 private:
  /// Writes each row of `from` after the `shift` bits that start a row of `to`.
  static void append(const View<uint32_t, 2>& from, int64_t shift, const View<uint32_t, 2>& to) {
    for (int64_t row = 0; row < from.extent(0); ++row) {
      uint64_t pending = to(row, 0);
      for (int64_t word = 0; word < to.extent(1); ++word, pending >>= word_bits) {
        pending |= word < from.extent(1) ? uint64_t{from(row, word)} << shift : 0;
        to(row, word) = static_cast<uint32_t>(pending);
      }
    }
  }
};

}  // namespace sylvite
