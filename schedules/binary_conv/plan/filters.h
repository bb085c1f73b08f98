// The inside of BinaryFilters: the order of a patch's bits, and the weights in that order.
//
// On the CPU a convolution is a product of patches with filters. A patch is its taps side by side,
// each rounded up to whole bytes, so that 16, 20 or 48 channels waste few bits.
//
// A set is the groups that share a patch. It is one group, unless groups are so narrow that their
// filters would leave a panel mostly empty. Then each filter has two copies, whose weights on the
// other groups' channels are all -1 and all +1, and so cancel in the sum.
//
// A depthwise layer, with one channel and one filter in each group, needs no such copies. A set is
// a word of a pixel, and its filters share a word for each tap.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "generators/binary_conv/layout.h"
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
  /// On the CPU, [set][copy][panel][word][filter].
  /// A GPU's are in generators/binary_conv/layout.h.
  std::shared_ptr<const uint32_t> weights;
  int64_t weight_words = 0;

  // The rest is for the CPU.
  int64_t sets = 1, set_filters = 0, set_channels = 0, copies = 1;
  // Depthwise layers need neither of the next two.
  /// Only for padding with 0: [set][entry][filter], the sums of the weights above and to the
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
    return taps() * (is_depthwise() ? 1 : set_channels);
  }
  /// Whether a mismatch adds 2 to the counts.
  [[nodiscard]] bool counts_twice() const { return copies > 1 || is_depthwise(); }
  /// How far apart the words of a filter are.
  [[nodiscard]] int64_t word_stride() const { return is_depthwise() ? 1 : panel_filters; }
  [[nodiscard]] bool has_padding() const { return window.padding != Padding(0); }
  [[nodiscard]] int64_t tap_bytes() const { return ceil_div(set_channels, 8); }
  /// Up to the last channel of the last tap.
  [[nodiscard]] int64_t patch_bits() const { return (taps() - 1) * tap_bytes() * 8 + set_channels; }
  [[nodiscard]] int64_t patch_words() const { return packed_words(patch_bits()); }
  /// Leaves room for the last tap to be stored as whole words.
  [[nodiscard]] int64_t patch_pitch() const {
    return patch_words() + (tap_bytes() % word_bytes != 0 ? 1 : 0);
  }
  [[nodiscard]] int64_t panels() const { return ceil_div(set_filters, panel_filters); }

  /// A last set of fewer groups reaches back, so that all have as many channels.
  [[nodiscard]] int64_t first_channel(int64_t set) const {
    const int64_t first = set * set_channels;
    return is_depthwise() ? first : std::min(first, channels - set_channels);
  }
  [[nodiscard]] int64_t panel_offset(int64_t set, int64_t copy, int64_t panel) const {
    return ((set * copies + copy) * panels() + panel) * patch_words() * word_stride();
  }
  /// Where the words of filter `o` start.
  [[nodiscard]] int64_t filter_offset(int64_t o, int64_t copy) const {
    const int64_t column = o % set_filters;
    return panel_offset(o / set_filters, copy, column / panel_filters) + column % word_stride();
  }
  /// How many bits into a tap the channels of filter `o` start.
  [[nodiscard]] int64_t own_channel(int64_t o) const {
    return o / group_outputs() * group_channels() - first_channel(o / set_filters);
  }
  /// The entry of tap_sums for the taps before row `y` and column `x`.
  [[nodiscard]] int64_t entry(int64_t y, int64_t x) const {
    return y == 0 || x == 0 ? 0 : (y - 1) * window.size.x + x;
  }
  [[nodiscard]] int64_t sum_offset(int64_t set, int64_t entry) const {
    return (set * (taps() + 1) + entry) * panels() * panel_filters;
  }
};

/// Fills in the weights, and all that follows them, of a layout whose geometry has been checked.
void pack_filters(const BitImages& filters, FilterLayout& layout, const Context& context);

/// The inverse of pack_filters, on the CPU.
void unpack_filters(const FilterLayout& layout, const View<uint32_t, 4>& out);

}  // namespace sylvite
