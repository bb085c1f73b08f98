#include "schedules/binary_conv/plan/filters.h"

#include <bit>

#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/plan/aligned_bytes.h"

namespace sylvite {
namespace {

void choose_sets(FilterLayout& f) {
  // Below this depth, gathering a group's patch costs more than counting its neighbours' too.
  // It is no threshold, since it decides how many bytes the filters take.
  constexpr int64_t shallow = 512;
  const int64_t joined = std::min(panel_filters / f.group_outputs(), f.options.groups);
  int64_t groups = 1;
  if (f.is_depthwise()) {
    groups = word_bits;
  } else if (joined > 1 && f.group_channels() * f.taps() <= shallow &&
             routes::binary_conv::joined_groups.take()) {
    groups = joined;
  }
  f.sets = ceil_div(f.options.groups, groups);
  f.set_filters = groups * f.group_outputs();
  f.set_channels = groups * f.group_channels();
  f.copies = groups > 1 && !f.is_depthwise() ? 2 : 1;
}

/// Calls `visit(first, count)` for each piece of `bits` bits that fits in a word.
template <class Visit>
void for_each_word(int64_t bits, const Visit& visit) {
  for (int64_t first = 0; first < bits; first += word_bits) {
    visit(first, std::min<int64_t>(bits - first, word_bits));
  }
}

/// `others` holds the weights on the channels of other groups.
void write_filter(const BitImages& filters, const FilterLayout& f, int64_t o, uint32_t others,
                  uint32_t* column) {
  const int64_t stride = f.word_stride();
  const auto toggle = [&](int64_t position, uint64_t bits) {
    uint32_t* word = column + position / word_bits * stride;
    bits <<= position % word_bits;
    word[0] ^= static_cast<uint32_t>(bits);
    if (bits > UINT32_MAX) {
      word[stride] ^= static_cast<uint32_t>(bits >> word_bits);
    }
  };
  const int64_t channels = f.group_channels(), own = f.own_channel(o);
  int64_t start = 0;
  for (int64_t y = 0; y < filters.extent(1); ++y) {
    for (int64_t x = 0; x < filters.extent(2); ++x, start += 8 * f.tap_bytes()) {
      for_each_word(others != 0 ? f.set_channels : 0,
                    [&](int64_t first, int64_t count) { toggle(start + first, low_bits(count)); });
      for_each_word(channels, [&](int64_t first, int64_t count) {
        const uint32_t weights = filters(o, y, x, first / word_bits);
        toggle(start + own + first, (weights ^ others) & low_bits(count));
      });
    }
  }
}

void sum_taps(const BitImages& filters, FilterLayout& f, int64_t o) {
  const auto sum = [&](int64_t y, int64_t x) -> int32_t& {
    return f.tap_sums[f.sum_offset(o / f.set_filters, f.entry(y, x)) + o % f.set_filters];
  };
  const int64_t channels = f.group_channels();
  for (int64_t y = 0; y < filters.extent(1); ++y) {
    int64_t row = 0;
    for (int64_t x = 0; x < filters.extent(2); ++x) {
      for_each_word(channels, [&](int64_t first, int64_t count) {
        const int64_t ones = std::popcount(bits_at(&filters(o, y, x, 0), first, count));
        row += 2 * ones - count;
      });
      sum(y + 1, x + 1) = sum(y, x + 1) + static_cast<int32_t>(row);
    }
  }
}

}  // namespace

void pack_filters(const BitImages& filters, FilterLayout& layout, const Context& context) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      return pack_filters_on_gpu(filters, layout, context);
    }
  }
  FilterLayout& f = layout;
  choose_sets(f);
  f.weight_words = f.panel_offset(f.sets, 0, 0);
  const std::shared_ptr<uint32_t> weights = share_aligned<uint32_t>(f.weight_words);
  const runtime::Call call(context, /*nanoseconds=*/static_cast<double>(f.weight_words));
  call.in_pieces(f.weight_words, 1 << 20, [&](int64_t first, int64_t count) {
    std::fill_n(weights.get() + first, count, 0);
  });
  f.weights = weights;
  if (f.has_padding() && !f.is_depthwise()) {
    f.padding_pixel.assign(packed_words(f.channels), f.options.pad_value > 0 ? UINT32_MAX : 0);
    f.tap_sums.resize(f.options.pad_value == 0 ? f.sum_offset(f.sets, 0) : 0);
  }

  for (int64_t o = 0; o < f.outputs; ++o) {
    call.pass_checkpoint();
    for (int64_t copy = 0; copy < f.copies; ++copy) {
      write_filter(filters, f, o, copy == 0 ? 0 : UINT32_MAX,
                   weights.get() + f.filter_offset(o, copy));
    }
    if (!f.tap_sums.empty()) {
      sum_taps(filters, f, o);
    }
  }
}

void unpack_filters(const FilterLayout& layout, const View<uint32_t, 4>& out) {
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
