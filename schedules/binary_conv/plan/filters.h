// The inside of BinaryFilters: the order of a patch's bits, and the weights in that order.
//
// On the CPU a convolution is a product of patches with filters. A patch is its taps side by side,
// each rounded up to whole bytes, so that 16, 20 or 48 channels waste few bits.
//
// A bundle is the groups that share a patch. It is one group, unless groups are so narrow that
// their filters would leave a panel mostly empty. Then each filter is held twice, with all the
// weights on other groups' channels -1 and then +1, which cancel in the sum.
//
// A depthwise layer, with one channel and one filter in each group, needs no such copies. A bundle
// is a word of a pixel, and its filters share a word for each tap.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "generators/binary_conv/layout.h"
#include "runtime/call.h"
#include "schedules/plan/aligned_bytes.h"
#include "schedules/plan/rounding.h"
#include "sylvite/binary_conv.h"
#include "sylvite/pack_bits.h"

namespace sylvite {

/// From 1 to 32 ones.
constexpr uint32_t low_bits(int64_t count) { return UINT32_MAX >> (word_bits - count); }

/// The `count` bits, from 1 to 32, that start at bit `first`. It reads only words that hold some.
inline uint32_t bits_at(const uint32_t* words, int64_t first, int64_t count) {
  const auto start = static_cast<uint64_t>(first), last = start + count - 1;
  const uint64_t pair = words[start / word_bits] | uint64_t{words[last / word_bits]} << word_bits;
  return static_cast<uint32_t>(pair >> (start % word_bits)) & low_bits(count);
}

struct FilterLayout {
  static const FilterLayout& of(const BinaryFilters& filters) { return *filters.layout_; }

  BinaryConvOptions options;
  Window window;
  int64_t outputs = 0, channels = 0;
  Memory memory = Memory::host;
  int device = 0;
  /// On the CPU, [bundle][copy][panel][word][filter]. See binary_conv_layout.h for a GPU's.
  std::shared_ptr<const uint32_t> weights;
  int64_t weight_words = 0;

  // The rest is for the CPU.
  int64_t bundles = 1, bundle_outputs = 0, bundle_channels = 0, copies = 1;
  // Depthwise layers need neither of the next two.
  /// Only for padding with 0: [bundle][entry][filter], the sums of the weights above and to the
  /// left of each corner of a tap. Entry 0 is the empty sum.
  std::vector<int32_t> tap_sums;
  /// What a tap reads outside the image.
  std::vector<uint32_t> padding_pixel;

  [[nodiscard]] int64_t taps() const { return window.size.y * window.size.x; }
  [[nodiscard]] int64_t group_channels() const { return channels / options.groups; }
  [[nodiscard]] int64_t group_outputs() const { return outputs / options.groups; }
  [[nodiscard]] bool is_depthwise() const {
    return options.groups > 1 && options.groups == channels && options.groups == outputs;
  }
  /// The bits that one filter's counts cover.
  [[nodiscard]] int64_t counted_bits() const {
    return taps() * (is_depthwise() ? 1 : bundle_channels);
  }
  /// Whether a mismatch adds 2 to the counts.
  [[nodiscard]] bool counts_twice() const { return copies > 1 || is_depthwise(); }
  /// How far apart the words of a filter are.
  [[nodiscard]] int64_t word_stride() const { return is_depthwise() ? 1 : panel_filters; }
  [[nodiscard]] bool has_padding() const { return window.padding != Padding(0); }
  [[nodiscard]] int64_t tap_bytes() const { return ceil_div(bundle_channels, 8); }
  /// Up to the last channel of the last tap.
  [[nodiscard]] int64_t patch_bits() const {
    return (taps() - 1) * tap_bytes() * 8 + bundle_channels;
  }
  [[nodiscard]] int64_t patch_words() const { return packed_words(patch_bits()); }
  /// Leaves room for the last tap to be stored as whole words.
  [[nodiscard]] int64_t patch_pitch() const {
    return patch_words() + (tap_bytes() % word_bytes != 0 ? 1 : 0);
  }
  [[nodiscard]] int64_t panels() const { return ceil_div(bundle_outputs, panel_filters); }

  /// A last bundle of fewer groups reaches back, so that all have as many channels.
  [[nodiscard]] int64_t first_channel(int64_t bundle) const {
    const int64_t first = bundle * bundle_channels;
    return is_depthwise() ? first : std::min(first, channels - bundle_channels);
  }
  [[nodiscard]] int64_t panel_offset(int64_t bundle, int64_t copy, int64_t panel) const {
    return ((bundle * copies + copy) * panels() + panel) * patch_words() * word_stride();
  }
  /// Where the words of filter `o` start.
  [[nodiscard]] int64_t filter_offset(int64_t o, int64_t copy) const {
    const int64_t column = o % bundle_outputs;
    return panel_offset(o / bundle_outputs, copy, column / panel_filters) + column % word_stride();
  }
  /// How many bits into a tap the channels of filter `o` start.
  [[nodiscard]] int64_t own_channel(int64_t o) const {
    return o / group_outputs() * group_channels() - first_channel(o / bundle_outputs);
  }
  /// The entry of tap_sums for the taps before row `y` and column `x`.
  [[nodiscard]] int64_t entry(int64_t y, int64_t x) const {
    return y == 0 || x == 0 ? 0 : (y - 1) * window.size.x + x;
  }
  [[nodiscard]] int64_t sum_offset(int64_t bundle, int64_t entry) const {
    return (bundle * (taps() + 1) + entry) * panels() * panel_filters;
  }
};

/// Fills in the CPU's part of a layout whose geometry has been checked.
class FilterPacker {
 public:
  FilterPacker(const View<const uint32_t, 4>& filters, FilterLayout& layout)
      : filters_(filters), layout_(layout) {}

  void pack(const Context& context) {
    choose_bundles();
    FilterLayout& f = layout_;
    f.weight_words = f.panel_offset(f.bundles, 0, 0);
    const std::shared_ptr<uint32_t> weights = share_aligned<uint32_t>(f.weight_words);
    const runtime::Call call(context, /*nanoseconds=*/static_cast<double>(f.weight_words));
    call.in_pieces(f.weight_words, 1 << 20, [&](int64_t first, int64_t count) {
      std::fill_n(weights.get() + first, count, 0);
    });
    f.weights = weights;
    if (f.has_padding() && !f.is_depthwise()) {
      f.padding_pixel.assign(packed_words(f.channels), f.options.pad_value > 0 ? UINT32_MAX : 0);
      f.tap_sums.resize(f.options.pad_value == 0 ? f.sum_offset(f.bundles, 0) : 0);
    }

    for (int64_t o = 0; o < f.outputs; ++o) {
      call.pass_checkpoint();
      for (int64_t copy = 0; copy < f.copies; ++copy) {
        write_filter(o, copy == 0 ? 0 : UINT32_MAX, weights.get() + f.filter_offset(o, copy));
      }
      if (!f.tap_sums.empty()) {
        sum_taps(o, o / f.bundle_outputs, o % f.bundle_outputs);
      }
    }
  }

 private:
  void choose_bundles() {
    // Below this depth, gathering a group's patch costs more than counting its neighbours' too.
    constexpr int64_t shallow = 512;
    FilterLayout& f = layout_;
    int64_t groups = 1;
    if (f.is_depthwise()) {
      groups = word_bits;
    } else if (f.group_channels() * f.taps() <= shallow) {
      groups = std::clamp<int64_t>(panel_filters / f.group_outputs(), 1, f.options.groups);
    }
    f.bundles = ceil_div(f.options.groups, groups);
    f.bundle_outputs = groups * f.group_outputs();
    f.bundle_channels = groups * f.group_channels();
    f.copies = groups > 1 && !f.is_depthwise() ? 2 : 1;
  }

  /// Calls `visit(first, count)` for each piece of `bits` bits that fits in a word.
  template <class Visit>
  static void for_each_word(int64_t bits, const Visit& visit) {
    for (int64_t first = 0; first < bits; first += word_bits) {
      visit(first, std::min<int64_t>(bits - first, word_bits));
    }
  }

  /// `others` holds the weights on the channels of other groups.
  void write_filter(int64_t o, uint32_t others, uint32_t* column) const {
    const int64_t stride = layout_.word_stride();
    const auto toggle = [&](int64_t position, uint64_t bits) {
      uint32_t* word = column + position / word_bits * stride;
      bits <<= position % word_bits;
      word[0] ^= static_cast<uint32_t>(bits);
      if (bits > UINT32_MAX) {
        word[stride] ^= static_cast<uint32_t>(bits >> word_bits);
      }
    };
    const int64_t channels = layout_.group_channels(), own = layout_.own_channel(o);
    int64_t start = 0;
    for (int64_t y = 0; y < filters_.extent(1); ++y) {
      for (int64_t x = 0; x < filters_.extent(2); ++x, start += 8 * layout_.tap_bytes()) {
        for_each_word(others != 0 ? layout_.bundle_channels : 0, [&](int64_t first, int64_t count) {
          toggle(start + first, low_bits(count));
        });
        for_each_word(channels, [&](int64_t first, int64_t count) {
          const uint32_t weights = filters_(o, y, x, first / word_bits);
          toggle(start + own + first, (weights ^ others) & low_bits(count));
        });
      }
    }
  }

  void sum_taps(int64_t o, int64_t bundle, int64_t column) {
    const auto sum = [&](int64_t y, int64_t x) -> int32_t& {
      return layout_.tap_sums[layout_.sum_offset(bundle, layout_.entry(y, x)) + column];
    };
    const int64_t channels = layout_.group_channels();
    for (int64_t y = 0; y < filters_.extent(1); ++y) {
      int64_t row = 0;
      for (int64_t x = 0; x < filters_.extent(2); ++x) {
        for_each_word(channels, [&](int64_t first, int64_t count) {
          const int64_t ones = std::popcount(bits_at(&filters_(o, y, x, 0), first, count));
          row += 2 * ones - count;
        });
        sum(y + 1, x + 1) = sum(y, x + 1) + static_cast<int32_t>(row);
      }
    }
  }

  const View<const uint32_t, 4>& filters_;
  FilterLayout& layout_;
};

/// The inverse of FilterPacker.
inline void unpack_filters(const FilterLayout& layout, const View<uint32_t, 4>& out) {
  const int64_t channels = layout.group_channels(), width = layout.window.size.x;
  std::vector<uint32_t> words(layout.patch_words());
  for (int64_t o = 0; o < layout.outputs; ++o) {
    const uint32_t* column = layout.weights.get() + layout.filter_offset(o, 0);
    for (int64_t word = 0; word < std::ssize(words); ++word) {
      words[word] = column[word * layout.word_stride()];
    }
    for (int64_t tap = 0; tap < layout.taps(); ++tap) {
      const int64_t start = tap * layout.tap_bytes() * 8 + layout.own_channel(o);
      for (int64_t done = 0; done < channels; done += word_bits) {
        out(o, tap / width, tap % width, done / word_bits) =
            bits_at(words.data(), start + done, std::min<int64_t>(channels - done, word_bits));
      }
    }
  }
}

}  // namespace sylvite
