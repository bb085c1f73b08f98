// A depthwise binary convolution on the CPU. It gathers no patches. The pixels under a tile of
// windows are spread to a byte for each channel, a word of channels at a time, so that a tap costs
// one load and two operations, and padding can hold a true 0. Where pixels are narrow and windows
// one pixel apart, a few neighbouring windows are joined, and counted as one of 32 channels.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "kernels/binary_conv.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/binary_conv/plan/outputs.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite {
namespace {

using Axis = WindowAxis<int64_t>;
/// Its axes are the output's N, H and W, and the words of a pixel. A tile is part of a row, whole
/// rows or whole images, so its pixels are consecutive, and an edge tile starts as a full one does.
using Tiles = Tiling<4>;

constexpr int64_t max_tile_signs = int64_t{32} * 1024;
constexpr int64_t max_tile_windows = max_tile_counts / word_bits;

/// The pixels along one axis that some neighbouring windows read, as runs of evenly spaced ones.
/// They are one run of all that the windows span or, if that is more, a run for each tap.
struct SpreadAxis {
  SpreadAxis(const Axis& axis, int64_t count) : runs(axis), windows(axis) {
    const bool is_sparse = axis.span(count) > count * axis.taps;
    runs.positions = is_sparse ? count : axis.span(count);
    if (is_sparse) {
      windows.stride = 1;
      windows.dilation = count;
    } else {
      runs.taps = runs.stride = 1;
    }
    windows.cells = runs.taps * runs.positions;
    windows.before = 0;
  }

  Axis runs;     ///< Over the image: a tap is a run, and a position is a pixel of it.
  Axis windows;  ///< Over the spread pixels.
};

class DepthwiseConvolution {
 public:
  DepthwiseConvolution(const Convolution& layer, const Context& context)
      : layer_(layer),
        filters_(layer.filters),
        axes_(layer.axes()),
        call_(context, layer.windows() * static_cast<double>(filters_.sets) *
                           (2 + static_cast<double>(filters_.taps()) / 6)),
        joined_(joined_windows()),
        lanes_(filters_.channels > word_bits / 2 ? word_bits
                                                 : word_bits / std::max<int64_t>(joined_, 2)),
        parts_(ceil_div(filters_.taps(), max_depthwise_taps)),
        tiles_(choose_tiles()),
        down_(down(tiles_.tile())),
        across_(across(tiles_.tile())),
        offsets_(filters_.taps()),
        origins_(counted_windows(tiles_.tile())) {}

  void run() {
    list_offsets();
    list_origins();
    // A few tiles are shared among the threads by their channels.
    if (tiles_.count() < int64_t{4} * call_.threads()) {
      tiles_.cut(3, ceil_div(filters_.sets, call_.threads()));
    }
    tiles_.for_each(call_,
                    [&](const Tiles::Tile& tile, runtime::Call& call) { run_tile(call, tile); });
  }

 private:
  [[nodiscard]] SpreadAxis down(const Tiles::Extents& size) const {
    return {axes_.y, size[1] * layer_.pool.y};
  }
  [[nodiscard]] SpreadAxis across(const Tiles::Extents& size) const {
    return {axes_.x, size[2] * layer_.pool.x};
  }
  [[nodiscard]] int64_t spread_pixels(const Tiles::Extents& size) const {
    return size[0] * down(size).windows.cells * across(size).windows.cells;
  }
  [[nodiscard]] int64_t counted_windows(const Tiles::Extents& size) const {
    return round_up(size[0] * size[1] * ceil_div(size[2], joined_) * layer_.pool_cells(),
                    depthwise_windows);
  }

  [[nodiscard]] int64_t joined_windows() const {
    // Shorter rows would not repay closing the gaps that their last windows leave.
    constexpr int64_t long_row = 8;
    if (filters_.channels > word_bits / 2 || layer_.pool_cells() > 1 || axes_.x.stride > 1 ||
        axes_.x.positions < long_row || !routes::binary_conv::joined_windows.take()) {
      return 1;
    }
    return filters_.channels > word_bits / 4 ? 2 : 4;
  }

  /// Tiles fit the stack, unless windows are so large that it would hold only a few of them.
  [[nodiscard]] Tiles choose_tiles() const {
    constexpr int64_t most_taps_on_stack = max_tile_signs / word_bits / depthwise_windows;
    const Tiles on_stack = largest_tiles(1);
    const auto [images, rows, columns, words] = on_stack.tile();
    const int64_t cells = layer_.pool_cells();
    const bool is_cramped = images * rows * columns * cells < 2 * depthwise_windows &&
                            filters_.taps() * cells > most_taps_on_stack;
    return is_cramped ? largest_tiles(16) : on_stack;
  }

  /// With `room` times the memory that the stack has.
  [[nodiscard]] Tiles largest_tiles(int64_t room) const {
    const int64_t most_windows = std::min(max_tile_windows, room * max_tile_windows / parts_);
    const int64_t most_signs = room * thresholds::binary_conv::depthwise_tile_bytes(call_.isa());
    const auto fits = [&](const Tiles::Extents& size) {
      return counted_windows(size) <= most_windows && spread_pixels(size) * lanes_ <= most_signs;
    };
    Tiles tiles({layer_.shape[0], layer_.shape[1], layer_.shape[2], filters_.sets});
    if (layer_.shape[0] > 1 && std::abs(layer_.x.stride(0)) > max_extent / word_bytes) {
      tiles.cut(0, 1);  // The stride in bytes would not fit a kernel.
    }
    for (int axis = 0; axis < 3; ++axis) {
      tiles.shrink(axis, 1, fits);
    }
    return tiles;
  }

  void list_offsets() {
    const Axis &rows = down_.windows, &columns = across_.windows;
    int32_t* offset = offsets_.data();
    for (int64_t y = 0; y < rows.taps; ++y) {
      for (int64_t x = 0; x < columns.taps; ++x) {
        *offset++ = static_cast<int32_t>(rows.cell(0, y) * columns.cells + columns.cell(0, x));
      }
    }
  }

  /// The windows of a pool are consecutive.
  void list_origins() {
    const Axis &rows = down_.windows, &columns = across_.windows;
    const auto [images, height, width, words] = tiles_.tile();
    const Size2d pool = layer_.pool;
    const int64_t cells = pool.y * pool.x, step = pool.x * columns.stride;
    int32_t* const origins = origins_.data();
    std::fill_n(origins + counted_windows(tiles_.tile()) - depthwise_windows, depthwise_windows, 0);
    for (int64_t cell = 0; cell < cells; ++cell) {
      const int64_t cell_y = cell / pool.x, cell_x = cell % pool.x;
      for (int64_t n = 0, m = cell; n < images; ++n) {
        for (int64_t y = 0; y < height; ++y) {
          const int64_t row = n * rows.cells + rows.cell(y * pool.y + cell_y, 0);
          const int64_t first = row * columns.cells + columns.cell(cell_x, 0);
          for (int64_t x = 0; x < width; x += joined_, m += cells) {
            origins[m] = static_cast<int32_t>(first + x * step);
          }
        }
      }
    }
  }

  void run_tile(runtime::Call& call, const Tiles::Tile& tile) {
    const auto [n, y, x, words] = tile;
    const int64_t sign_count = spread_pixels(tiles_.tile()) * lanes_;
    const int64_t windows = counted_windows({n.count, y.count, x.count, 1}) * joined_;
    // The last joined windows, and a thresholded narrow pixel, read a whole word of channels.
    Scratch<int8_t, max_tile_signs + word_bits> signs(sign_count + word_bits);
    Scratch<uint16_t, max_tile_counts + word_bits> memory(parts_ * windows * lanes_ + word_bits);
    const View<uint16_t, 3> counts(memory.data(), {parts_, windows, word_bits},
                                   {windows * lanes_, lanes_, 1});
    if (filters_.has_padding()) {
      std::fill_n(signs.data(), sign_count, static_cast<int8_t>(filters_.options.pad_value));
    }
    const Range pixels{(n.first * layer_.shape[1] + y.first) * layer_.shape[2] + x.first,
                       n.count * y.count * x.count};
    for (int64_t word = words.first; word < words.end(); ++word) {
      spread(call, tile, word,
             signs.view(std::array{n.count, down_.windows.cells, across_.windows.cells, lanes_}));
      count(call, signs.data(), word, counts);
      close_gaps(n.count * y.count, x.count, counts);
      const int64_t channel = word * word_bits;
      write_output(
          call, {layer_, counts, unread_rows(1, word_bits), unread_rows(windows, rectangle_corners),
                 pixels, Range{channel, std::min<int64_t>(filters_.outputs - channel, word_bits)}});
    }
  }

  /// Writes the signs of one word of the pixels that are not padding.
  void spread(runtime::Call& call, const Tiles::Tile& tile, int64_t word,
              const View<int8_t, 4>& signs) const {
    Axis down = down_.runs, across = across_.runs;
    down.before = -axes_.y.cell(tile[1].first * layer_.pool.y, 0);
    across.before = -axes_.x.cell(tile[2].first * layer_.pool.x, 0);
    for (int64_t y = 0; y < down.taps; ++y) {
      const Range rows = down.positions_inside(y);
      for (int64_t x = 0; x < across.taps && rows.count > 0; ++x) {
        const Range columns = across.positions_inside(x);
        if (columns.count == 0) {
          continue;
        }
        const View<int8_t, 4> to =
            signs.slice(1, y * down.positions + rows.first, rows.count)
                .slice(2, x * across.positions + columns.first, columns.count);
        const auto stride = [&](int axis, int64_t step) {
          return to.extent(axis) > 1 ? layer_.x.stride(axis) * step * word_bytes : 0;
        };
        const uint32_t* from =
            &layer_.x(tile[0].first, down.cell(rows.first, y), across.cell(columns.first, x), word);
        call.run(kernels::binary_conv_depthwise_signs, runtime::ShapeClass::general,
                 View<const uint8_t, 4>(
                     reinterpret_cast<const uint8_t*>(from),
                     {to.extent(0), rows.count, columns.count, word_bytes},
                     {stride(0, 1), stride(1, down.stride), stride(2, across.stride), 1}),
                 to);
      }
    }
  }

  /// Each chunk of the taps gives a part of the counts.
  void count(runtime::Call& call, const int8_t* signs, int64_t word,
             const View<uint16_t, 3>& counts) {
    const int64_t taps = filters_.taps(), windows = counts.extent(1) / joined_;
    const int64_t width = joined_ * lanes_, last_offset = offsets_.data()[taps - 1];
    const View<const int8_t, 3> pixels(
        signs, {spread_pixels(tiles_.tile()) - last_offset, last_offset + 1, width},
        {lanes_, lanes_, 1});
    for (int64_t part = 0; part < parts_; ++part) {
      const int64_t first = part * max_depthwise_taps;
      const int64_t chunk = std::min<int64_t>(taps - first, max_depthwise_taps);
      const uint32_t* weights = filters_.weights.get() + word * taps + first;
      std::array<uint32_t, max_depthwise_taps> repeated;  // NOLINT(*-member-init): written first.
      if (joined_ > 1) {
        const uint32_t copies = UINT32_MAX / low_bits(lanes_);
        std::transform(weights, weights + chunk, repeated.begin(),
                       [copies](uint32_t bits) { return bits * copies; });
        weights = repeated.data();
      }
      call.run(
          kernels::binary_conv_depthwise, runtime::ShapeClass::general, pixels,
          View<const int32_t, 1>(offsets_.data() + first, {chunk}),
          View<const int32_t, 1>(origins_.data(), {windows}),
          View<const uint8_t, 2>(reinterpret_cast<const uint8_t*>(weights), {chunk, word_bytes}),
          View<uint16_t, 2>(&counts(part, 0, 0), {windows, width}));
    }
  }

  /// Drops the counts that each row's last joined windows have past its end.
  void close_gaps(int64_t rows, int64_t width, const View<uint16_t, 3>& counts) const {
    const int64_t counted = round_up(width, joined_);
    for (int64_t part = 0; part < parts_ && counted > width; ++part) {
      for (int64_t row = 1; row < rows; ++row) {
        std::memmove(&counts(part, row * width, 0), &counts(part, row * counted, 0),
                     width * lanes_ * sizeof(uint16_t));
      }
    }
  }

  const Convolution& layer_;
  const FilterLayout& filters_;
  WindowAxes axes_;
  runtime::Call call_;
  int64_t joined_;  ///< The windows that are counted as one.
  int64_t lanes_;   ///< The bytes of a spread pixel.
  int64_t parts_;
  Tiles tiles_;
  SpreadAxis down_, across_;
  /// Among the spread pixels: each tap from its window's first, and each window of a full tile.
  Scratch<int32_t, max_tile_signs / word_bits> offsets_;
  Scratch<int32_t, max_tile_windows> origins_;
};

}  // namespace

void convolve_depthwise(const Convolution& layer, const Context& context) {
  DepthwiseConvolution(layer, context).run();
}

}  // namespace sylvite
