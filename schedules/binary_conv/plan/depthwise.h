// A depthwise binary convolution on the CPU. It gathers no patches. The pixels under a tile of
// windows are spread to a byte for each channel, a word of channels at a time, so that a tap costs
// one load and two operations, and padding can hold a true 0. Where pixels are narrow and windows
// one pixel apart, a few neighbouring windows are counted as one of 32 channels.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "generators/binary_conv/layout.h"
#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan/block.h"
#include "schedules/binary_conv/plan/filters.h"
#include "schedules/plan/rounding.h"

namespace sylvite {

/// The pixels along one axis that some neighbouring windows read, as runs of evenly spaced ones.
/// They are one run of all that the windows span or, if that is more, a run for each tap.
struct SpreadAxis {
  SpreadAxis(int64_t windows, int64_t taps, int64_t stride, int64_t dilation)
      : length((windows - 1) * stride + (taps - 1) * dilation + 1),
        window_step(stride),
        tap_step(dilation) {
    if (length > windows * taps) {
      runs = taps;
      length = tap_step = windows;
      image_step = stride;
      window_step = 1;
    }
  }

  /// The part of a run that is not padding.
  struct Piece {
    int64_t in_image, spread, count;
  };

  /// The run starts at the pixel `start` of an image that has `image`.
  [[nodiscard]] Piece piece(int64_t run, int64_t start, int64_t image) const {
    const auto before = [&](int64_t pixel) {
      return std::clamp<int64_t>(ceil_div(pixel - start, image_step), 0, length);
    };
    const int64_t first = before(0);
    return {start + first * image_step, run * length + first, before(image) - first};
  }

  [[nodiscard]] int64_t extent() const { return runs * length; }

  int64_t runs = 1, length, image_step = 1;
  int64_t window_step, tap_step;  ///< Among the spread pixels.
};

class DepthwiseConvolution {
 public:
  /// `shape` is that of the pooled output.
  DepthwiseConvolution(const BitImages& x, const FilterLayout& filters,
                       const BitImages::Extents& shape, Size2d pool, const Context& context)
      : x_(x),
        filters_(filters),
        window_(filters.window),
        all_{shape[0], shape[1], shape[2]},
        pool_(pool),
        cells_(pool.y * pool.x),
        group_(choose_group()),
        lanes_(filters.channels > word_bits / 2 ? word_bits
                                                : word_bits / std::max<int64_t>(group_, 2)),
        layers_(ceil_div(filters.taps(), max_depthwise_taps)),
        tile_(choose_tile()),
        down_(down(tile_)),
        across_(across(tile_)),
        offsets_(filters.taps()),
        origins_(counted_windows(tile_)),
        call_(context, estimated_nanoseconds()) {
    list_offsets();
    list_origins();
  }

  /// Calls `step(call, block)` for blocks that cover the output.
  template <class Step>
  void run(const Step& step) {
    const Box tiles{ceil_div(all_.n, tile_.n), ceil_div(all_.y, tile_.y),
                    ceil_div(all_.x, tile_.x)};
    // A few tiles are shared among the threads by their channels.
    const int64_t threads = call_.threads(), bundles = filters_.bundles;
    const int64_t parts = tiles.volume() < 4 * threads ? std::min(threads, bundles) : 1;
    call_.for_each_task(tiles.volume() * parts, [&](int64_t task, runtime::Call& call) {
      const int64_t tile = task / parts, part = task % parts;
      const Box first{tile / tiles.x / tiles.y * tile_.n, tile / tiles.x % tiles.y * tile_.y,
                      tile % tiles.x * tile_.x};
      run_tile(call, first, part * bundles / parts, (part + 1) * bundles / parts, step);
    });
  }

 private:
  /// Output pixels. A tile is part of a row, whole rows or whole images, so its pixels are
  /// consecutive, and those of an edge tile are the first of a full one.
  struct Box {
    int64_t n, y, x;

    [[nodiscard]] int64_t volume() const { return n * y * x; }
  };

  static constexpr int64_t max_tile_signs = int64_t{32} * 1024;
  static constexpr int64_t max_tile_windows = max_tile_counts / word_bits;

  [[nodiscard]] double estimated_nanoseconds() const {
    const double words =
        static_cast<double>(all_.volume()) * static_cast<double>(cells_ * filters_.bundles);
    return words * (2 + static_cast<double>(filters_.taps()) / 6);
  }

  [[nodiscard]] SpreadAxis down(const Box& tile) const {
    return {tile.y * pool_.y, window_.size.y, window_.stride.y, window_.dilation.y};
  }
  [[nodiscard]] SpreadAxis across(const Box& tile) const {
    return {tile.x * pool_.x, window_.size.x, window_.stride.x, window_.dilation.x};
  }
  [[nodiscard]] int64_t spread_pixels(const Box& tile) const {
    return tile.n * down(tile).extent() * across(tile).extent();
  }
  [[nodiscard]] int64_t counted_windows(const Box& tile) const {
    return round_up(tile.n * tile.y * ceil_div(tile.x, group_) * cells_, depthwise_windows);
  }

  [[nodiscard]] int64_t choose_group() const {
    // Shorter rows would not repay closing the gaps that their last groups leave.
    constexpr int64_t long_row = 8;
    if (filters_.channels > word_bits / 2 || cells_ > 1 || window_.stride.x > 1 ||
        all_.x < long_row) {
      return 1;
    }
    return filters_.channels > word_bits / 4 ? 2 : 4;
  }

  /// On the stack, so few large windows would fit that each would be spread and counted alone.
  [[nodiscard]] Box choose_tile() const {
    constexpr int64_t most_taps_on_stack = max_tile_signs / word_bits / depthwise_windows;
    const Box on_stack = largest_tile(1);
    const bool is_cramped = on_stack.volume() * cells_ < 2 * depthwise_windows &&
                            filters_.taps() * cells_ > most_taps_on_stack;
    return is_cramped ? largest_tile(16) : on_stack;
  }

  /// With `room` times the memory that the stack has.
  [[nodiscard]] Box largest_tile(int64_t room) const {
    Box tile{1, 1, 1};
    const auto fits = [&] {
      return counted_windows(tile) * layers_ <= room * max_tile_windows &&
             spread_pixels(tile) * lanes_ <= room * max_tile_signs;
    };
    for (const auto axis : {&Box::x, &Box::y, &Box::n}) {
      int64_t& size = tile.*axis;
      size = std::min(all_.*axis, std::max<int64_t>(max_tile_windows * group_ / tile.volume(), 1));
      while (size > 1 && !fits()) {
        size -= ceil_div(size, 8);
      }
      if (size < all_.*axis) {
        size = ceil_div(all_.*axis, ceil_div(all_.*axis, size));
        break;
      }
    }
    return tile;
  }

  void list_offsets() {
    int32_t* offset = offsets_.data();
    for (int64_t y = 0; y < window_.size.y; ++y) {
      for (int64_t x = 0; x < window_.size.x; ++x) {
        *offset++ =
            static_cast<int32_t>(y * down_.tap_step * across_.extent() + x * across_.tap_step);
      }
    }
  }

  /// The windows of a pool are consecutive.
  void list_origins() {
    int32_t* const origins = origins_.data();
    std::fill_n(origins + counted_windows(tile_) - depthwise_windows, depthwise_windows, 0);
    for (int64_t cell = 0; cell < cells_; ++cell) {
      const int64_t cell_y = cell / pool_.x, cell_x = cell % pool_.x;
      for (int64_t n = 0, m = cell; n < tile_.n; ++n) {
        for (int64_t y = 0; y < tile_.y; ++y) {
          const int64_t row = n * down_.extent() + (y * pool_.y + cell_y) * down_.window_step;
          for (int64_t x = 0; x < tile_.x; x += group_, m += cells_) {
            origins[m] = static_cast<int32_t>(row * across_.extent() +
                                              (x * pool_.x + cell_x) * across_.window_step);
          }
        }
      }
    }
  }

  /// Inlined, its memory would lie on the stack of the other layers too.
  template <class Step>
  [[gnu::noinline]] void run_tile(runtime::Call& call, const Box& first, int64_t first_bundle,
                                  int64_t end_bundle, const Step& step) {
    const Box tile{std::min(tile_.n, all_.n - first.n), std::min(tile_.y, all_.y - first.y),
                   std::min(tile_.x, all_.x - first.x)};
    const int64_t sign_count = spread_pixels(tile_) * lanes_, windows = counted_windows(tile);
    // A last group of windows, and a thresholded narrow pixel, read a word of channels.
    TileMemory<int8_t, max_tile_signs + word_bits> signs(sign_count + word_bits);
    const int64_t layer = windows * group_ * lanes_;
    TileMemory<uint16_t, max_tile_counts + word_bits> memory(layers_ * layer + word_bits);
    const View<uint16_t, 3> counts(memory.data(), {layers_, windows * group_, word_bits},
                                   {layer, lanes_, 1});
    if (filters_.has_padding()) {
      std::fill_n(signs.data(), sign_count, static_cast<int8_t>(filters_.options.pad_value));
    }
    for (int64_t bundle = first_bundle; bundle < end_bundle; ++bundle) {
      spread(call, first, bundle,
             {signs.data(), {tile.n, down_.extent(), across_.extent(), lanes_}});
      count(call, signs.data(), bundle, counts);
      close_gaps(tile, counts);
      const int64_t channel = bundle * word_bits;
      step(call,
           CountedBlock{.filters = filters_,
                        .counts = counts,
                        .tap_sums = unread_rows(1, word_bits),
                        .corners = unread_rows(counts.extent(1), rectangle_corners),
                        .cells = cells_,
                        .first_pixel = (first.n * all_.y + first.y) * all_.x + first.x,
                        .pixels = tile.volume(),
                        .first_filter = channel,
                        .filter_count = std::min<int64_t>(filters_.outputs - channel, word_bits)});
    }
  }

  /// Writes the signs of one word of the pixels that are not padding.
  void spread(runtime::Call& call, const Box& first, int64_t word,
              const View<int8_t, 4>& signs) const {
    const int64_t top = first.y * pool_.y * window_.stride.y - window_.padding.top;
    const int64_t left = first.x * pool_.x * window_.stride.x - window_.padding.left;
    for (int64_t y = 0; y < down_.runs; ++y) {
      const auto rows = down_.piece(y, top + y * window_.dilation.y, x_.extent(1));
      for (int64_t x = 0; x < across_.runs && rows.count > 0; ++x) {
        const auto columns = across_.piece(x, left + x * window_.dilation.x, x_.extent(2));
        if (columns.count == 0) {
          continue;
        }
        const View<int8_t, 4> to =
            signs.slice(1, rows.spread, rows.count).slice(2, columns.spread, columns.count);
        const auto stride = [&](int axis, int64_t step) {
          return to.extent(axis) > 1 ? x_.stride(axis) * step * word_bytes : 0;
        };
        const uint32_t* from = &x_(first.n, rows.in_image, columns.in_image, word);
        spread(call,
               {reinterpret_cast<const uint8_t*>(from),
                {to.extent(0), rows.count, columns.count, word_bytes},
                {stride(0, 1), stride(1, down_.image_step), stride(2, across_.image_step), 1}},
               to);
      }
    }
  }

  /// A stride in bytes may be too long for a kernel. That axis is then taken a step at a time.
  // NOLINTNEXTLINE(misc-no-recursion): once for each axis.
  static void spread(runtime::Call& call, const View<const uint8_t, 4>& from,
                     const View<int8_t, 4>& to) {
    for (int axis = 0; axis < 3; ++axis) {
      if (from.extent(axis) > 1 && std::abs(from.stride(axis)) > max_extent) {
        for (int64_t i = 0; i < from.extent(axis); ++i) {
          spread(call, from.slice(axis, i, 1), to.slice(axis, i, 1));
        }
        return;
      }
    }
    call.run(kernels::binary_conv_depthwise_signs, runtime::ShapeClass::general, from, to);
  }

  /// Each chunk of the taps gives a layer of counts.
  void count(runtime::Call& call, const int8_t* signs, int64_t bundle,
             const View<uint16_t, 3>& counts) {
    const int64_t taps = filters_.taps(), windows = counts.extent(1) / group_,
                  width = group_ * lanes_;
    const int64_t last_offset = offsets_.data()[taps - 1];
    const View<const int8_t, 3> pixels(
        signs, {spread_pixels(tile_) - last_offset, last_offset + 1, width}, {lanes_, lanes_, 1});
    for (int64_t layer = 0; layer < layers_; ++layer) {
      const int64_t first = layer * max_depthwise_taps;
      const int64_t chunk = std::min<int64_t>(taps - first, max_depthwise_taps);
      const uint32_t* weights = filters_.weights.get() + bundle * taps + first;
      std::array<uint32_t, max_depthwise_taps> repeated;  // NOLINT(*-member-init): written first.
      if (group_ > 1) {
        const uint32_t copies = UINT32_MAX / low_bits(lanes_);
        std::transform(weights, weights + chunk, repeated.begin(),
                       [copies](uint32_t word) { return word * copies; });
        weights = repeated.data();
      }
      call.run(
          kernels::binary_conv_depthwise, runtime::ShapeClass::general, pixels,
          View<const int32_t, 1>(offsets_.data() + first, {chunk}),
          View<const int32_t, 1>(origins_.data(), {windows}),
          View<const uint8_t, 2>(reinterpret_cast<const uint8_t*>(weights), {chunk, word_bytes}),
          View<uint16_t, 2>(&counts(layer, 0, 0), {windows, width}));
    }
  }

  /// Drops the counts that each row's last group has past its end.
  void close_gaps(const Box& tile, const View<uint16_t, 3>& counts) const {
    const int64_t counted = round_up(tile.x, group_);
    for (int64_t layer = 0; layer < layers_ && counted > tile.x; ++layer) {
      for (int64_t row = 1; row < tile.n * tile.y; ++row) {
        std::memmove(&counts(layer, row * tile.x, 0), &counts(layer, row * counted, 0),
                     tile.x * lanes_ * sizeof(uint16_t));
      }
    }
  }

  const BitImages& x_;
  const FilterLayout& filters_;
  const Window& window_;
  Box all_;
  Size2d pool_;
  int64_t cells_;
  int64_t group_;  ///< The windows that are counted as one.
  int64_t lanes_;  ///< The bytes of a spread pixel.
  int64_t layers_;
  Box tile_;
  SpreadAxis down_, across_;
  /// Among the spread pixels: each tap from its window's first, and each window of a full tile.
  TileMemory<int32_t, max_tile_signs / word_bits> offsets_;
  TileMemory<int32_t, max_tile_windows> origins_;
  runtime::Call call_;
};

}  // namespace sylvite
