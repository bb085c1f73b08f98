// The output step at the end of a binary convolution. Where the CPU counts the bits of whole words,
// one kernel does all from the padded images. Elsewhere it starts from the counts of gathered
// patches.

#include <algorithm>
#include <cstring>
#include <functional>

#include "schedules/binary_conv/plan/outputs.h"
#include "schedules/binary_conv/plan/patches.h"
#include "schedules/output_step/plan/blocks.h"

namespace sylvite::output_step {
namespace {

using runtime::Call;

constexpr int64_t max_block_windows = 252;
/// A float then holds every count and peak.
constexpr int64_t max_filter_bits = 1 << 22;
/// Two planes of a chunk of images then lie within 32-bit offsets.
constexpr int64_t max_padded_words = int64_t{1} << 28;

int64_t padded_extent(const WindowAxis<int64_t>& axis) {
  return std::max(axis.span(axis.positions), axis.before + axis.cells);
}

}  // namespace

bool can_convolve(const FilterLayout& filters) {
  // Groups must start at a word of the encodings.
  const bool has_whole_words = filters.sets == 1 || filters.set_filters % output_step_channels == 0;
  return has_whole_words && !filters.counts_twice() && filters.counted_bits() <= max_filter_bits &&
         routes::output_step::from_counts.take();
}

BinaryConv::Overlaps::Overlaps(const WindowAxis<int64_t>& axis, bool matter) {
  for (int64_t position = 0; position < axis.positions; ++position) {
    const Range taps = matter ? axis.taps_inside(position) : Range{0, axis.taps};
    if (kinds.empty() || kinds.back().first != taps.first || kinds.back().count != taps.count) {
      kinds.push_back(taps);
    }
    places.push_back(static_cast<int32_t>(kinds.size() - 1));
  }
}

BinaryConv::BinaryConv(const FilterLayout& filters, const WindowAxes& axes)
    : filters_(&filters),
      axes_(axes),
      down_(axes.y, !filters.tap_sums.empty()),
      across_(axes.x, !filters.tap_sums.empty()),
      words_(packed_words(filters.channels)),
      padded_(padded_extent(axes.y), padded_extent(axes.x)),
      peak_pitch_(round_up(filters.outputs, output_step_channels)),
      peaks_(std::ssize(down_.kinds) * std::ssize(across_.kinds) * peak_pitch_ *
             int64_t{sizeof(float)}) {
  find_peaks();
  // A copy that is mostly padding would take more time than the windows that read it.
  const bool is_compact = padded_.y <= 3 * axes.y.cells && padded_.x <= 3 * axes.x.cells &&
                          padded_.y * padded_.x * words_ <= max_padded_words;
  if (!is_compact || filters.sets > 1 || filters.channels % word_bits != 0 ||
      filters.outputs % output_step_channels != 0) {
    return;
  }
  for (int64_t y = 0; y < axes.y.taps; ++y) {
    for (int64_t x = 0; x < axes.x.taps; ++x) {
      for (int64_t word = 0; word < words_; ++word) {
        const int64_t pixel = y * axes.y.dilation * padded_.x + x * axes.x.dilation;
        depth_offsets_.push_back(static_cast<int32_t>(pixel * words_ + word));
      }
    }
  }
}

/// Padding of 0 is held as -1, so the weights that lie on it are added back.
void BinaryConv::find_peaks() {
  const FilterLayout& f = *filters_;
  const auto sum = [&](int64_t y, int64_t x, int64_t filter) {
    return f.tap_sums.empty() ? 0
                              : f.tap_sums[f.sum_offset(filter / f.set_filters, f.entry(y, x)) +
                                           filter % f.set_filters];
  };
  auto* peak = peaks_.data<float>();
  for (const Range y : down_.kinds) {
    for (const Range x : across_.kinds) {
      for (int64_t o = 0; o < f.outputs; ++o) {
        const int32_t inside = sum(y.end(), x.end(), o) - sum(y.end(), x.first, o) -
                               sum(y.first, x.end(), o) + sum(y.first, x.first, o);
        *peak++ =
            static_cast<float>(f.counted_bits() + sum(axes_.y.taps, axes_.x.taps, o) - inside);
      }
      peak = std::fill_n(peak, peak_pitch_ - f.outputs, 0.0F);
    }
  }
}

FloatRows BinaryConv::peaks_from(int64_t filter) const {
  const int64_t all = std::ssize(down_.kinds) * std::ssize(across_.kinds) * peak_pitch_;
  return layers::by_offsets(peaks_.data<float>() + filter, all - filter);
}

template <class Visit>
void BinaryConv::for_each_row(Range windows, const Visit& visit) const {
  const int64_t height = axes_.y.positions, width = axes_.x.positions;
  int64_t image = windows.first / width / height, y = windows.first / width % height;
  for (int64_t done = 0, x = windows.first % width; done < windows.count; x = 0) {
    const int64_t count = std::min(width - x, windows.count - done);
    visit(std::exchange(done, done + count), image, y, x, count);
    if (++y == height) {
      y = 0;
      ++image;
    }
  }
}

void BinaryConv::list_borders(Range windows, int32_t* borders) const {
  for_each_row(windows, [&](int64_t index, int64_t /*image*/, int64_t y, int64_t x, int64_t count) {
    const auto kind = down_.places[y] * static_cast<int32_t>(across_.kinds.size());
    std::ranges::transform(std::span(across_.places).subspan(x, count), borders + index,
                           [kind, pitch = static_cast<int32_t>(peak_pitch_)](int32_t place) {
                             return (kind + place) * pitch;
                           });
  });
}

void BinaryConv::run_from_counts(const Convolution& layer, const Arrays& arrays,
                                 const Context& context) const {
  const auto finish_counts = [&](Call& call, const CountedBlock& block) {
    Scratch<int32_t, max_tile_patches> borders(block.pixels.count);
    list_borders(block.pixels, borders.data());
    finish_block(arrays, block.pixels, block.filters, [&](const Piece& piece) {
      const int64_t row = piece.rows.first - block.pixels.first;
      piece.run(call, piece.is_edge() ? kernels::finish_counts_edge : kernels::finish_counts,
                peaks_from(piece.channels.first),
                View<const int32_t, 1>(borders.data() + row, {piece.rows.count}),
                block.has_both_planes,
                block.counts.slice(1, row, piece.rows.count)
                    .slice(2, piece.channels.first - block.filters.first, piece.padded_width()));
    });
  };
  convolve_gathered(layer, std::cref(finish_counts), context);
}

int64_t BinaryConv::scratch_bytes_per_image() const {
  return depth_offsets_.empty()
             ? 0
             : (2 * padded_.y * padded_.x * words_ + 2 * std::ssize(depth_offsets_)) * word_bytes;
}

void BinaryConv::pad(const uint32_t* images, int64_t count, uint32_t* copy) const {
  const int64_t row = axes_.x.cells * words_;
  const uint32_t padding = filters_->has_padding() ? filters_->padding_pixel[0] : 0;
  std::memset(copy, static_cast<uint8_t>(padding),
              count * padded_.y * padded_.x * words_ * word_bytes);
  for (int64_t n = 0; n < count; ++n) {
    for (int64_t y = 0; y < axes_.y.cells; ++y, images += row) {
      const int64_t pixel = (n * padded_.y + axes_.y.before + y) * padded_.x + axes_.x.before;
      std::copy_n(images, row, copy + pixel * words_);
    }
  }
}

void BinaryConv::run_in_place(const Convolution& layer, const Arrays& arrays, uint32_t* scratch,
                              const Context& context) const {
  const FilterLayout& f = *filters_;
  const int64_t count = layer.x.extent(0), steps = std::ssize(depth_offsets_);
  const int64_t plane = count * padded_.y * padded_.x * words_;
  const uint32_t *image = layer.x.data(), *second = layer.second_plane;
  const bool has_zeros =
      second != nullptr && !std::equal(image, image + count * layer.x.stride(0), second);
  const int32_t* depth_offsets = depth_offsets_.data();
  if (has_zeros) {
    pad(second, count, scratch + plane);
    auto* both = reinterpret_cast<int32_t*>(scratch + 2 * plane);
    std::ranges::transform(depth_offsets_, std::ranges::copy(depth_offsets_, both).out,
                           [&](int32_t offset) { return offset + static_cast<int32_t>(plane); });
    depth_offsets = both;
  }
  if (has_zeros || padded_ != Size2d(axes_.y.cells, axes_.x.cells)) {
    pad(image, count, scratch);
    image = scratch;
  }
  const int64_t size = has_zeros ? 2 * plane : plane;
  const View<const uint32_t, 3> weights(f.weights.get(), {f.panels(), steps, panel_filters});

  // At best 64 words of products in a nanosecond, and the output step takes as long as a few more.
  Call call(context, layer.windows() * static_cast<double>(f.outputs * (steps + 6)) / 64);
  const auto run_block = [&](Range windows, Range filters, Call& inner) {
    Scratch<int32_t, max_block_windows> offsets(0), borders(0);
    list_borders(windows, borders.data());
    for_each_row(windows, [&](int64_t index, int64_t n, int64_t y, int64_t x, int64_t length) {
      const int64_t top = n * padded_.y + y * axes_.y.stride;
      const auto start = static_cast<int32_t>((top * padded_.x + x * axes_.x.stride) * words_);
      const auto step = static_cast<int32_t>(length > 1 ? axes_.x.stride * words_ : 0);
      for (int32_t i = 0; i < static_cast<int32_t>(length); ++i) {
        offsets.data()[index + i] = start + i * step;
      }
    });
    finish_block(arrays, windows, filters, [&](const Piece& piece) {
      const auto of_piece = [&](const int32_t* list) {
        return View<const int32_t, 1>(list + piece.rows.first - windows.first, {piece.rows.count});
      };
      const View<const int32_t, 1> starts = of_piece(offsets.data());
      // Zeros are rare, so the second plane is counted only in the pieces that have some.
      const uint32_t *first = image + starts(0),
                     *end = image + starts(piece.rows.count - 1) + depth_offsets_.back() + 1;
      const int64_t planes = has_zeros && !std::equal(first, end, first + plane) ? 2 : 1;
      piece.run(inner, kernels::finish_mismatches, peaks_from(filters.first),
                of_piece(borders.data()), planes == 2, layers::by_offsets(image, size), starts,
                View<const int32_t, 1>(depth_offsets, {planes * steps}),
                weights.slice(0, filters.first / panel_filters, filters.count / panel_filters));
    });
  };
  for_each_block(call, layer.pixels(), max_block_windows, f.outputs, steps * word_bytes, run_block);
}

void BinaryConv::run(const Convolution& layer, const Arrays& arrays, uint32_t* scratch,
                     const Context& context) const {
  const Isa isa = context.isa();
  if (!depth_offsets_.empty() && layer.pixels() >= thresholds::output_step::least_windows(isa) &&
      std::ssize(depth_offsets_) <= thresholds::output_step::most_direct_words(isa) &&
      routes::output_step::from_mismatches.take()) {
    return run_in_place(layer, arrays, scratch, context);
  }
  run_from_counts(layer, arrays, context);
}

}  // namespace sylvite::output_step
