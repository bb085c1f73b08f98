// A binary convolution on the CPU. For each tile of output pixels it gathers the patches, counts
// their mismatches with a block of filters, and hands the counts to an output step, all in the
// cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "generators/binary_conv/layout.h"
#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan/block.h"
#include "schedules/binary_conv/plan/filters.h"
#include "schedules/binary_conv/plan/outputs.h"
#include "schedules/binary_conv/plan/patches.h"

namespace sylvite {

inline constexpr int64_t max_tile_words = max_stack_depth / word_bits + 2 * max_fused_pool_cells;
static_assert(max_fused_pool_cells <= max_tile_patches);

class TiledConvolution {
 public:
  /// `shape` is that of the pooled output. With `in_order`, each pixel's blocks of filters are
  /// finished in turn by one thread.
  TiledConvolution(const BitImages& x, const FilterLayout& filters, const BitImages::Extents& shape,
                   Size2d pool, bool in_order, const Context& context)
      : x_(x),
        filters_(filters),
        size_(shape[1], shape[2]),
        pool_(pool),
        cells_(pool.y * pool.x),
        pixels_(shape[0] * shape[1] * shape[2]),
        words_(filters.patch_words()),
        pitch_(filters.patch_pitch()),
        chunks_(ceil_div(words_, max_counted_words)),
        layers_(chunks_ * filters.copies),
        columns_(counted_columns(context)),
        in_place_(pixels_are_patches()),
        call_(context, estimated_nanoseconds(context.isa())) {
    choose_tiles(in_order);
  }

  /// Calls `step(call, block)` for blocks that cover the output.
  template <class Step>
  void run(const Step& step) {
    call_.for_each_task(tiles_ * parts_,
                        [&](int64_t task, runtime::Call& call) { run_task(call, task, step); });
  }

 private:
  using Patches = View<const uint32_t, 2>;

  [[nodiscard]] double estimated_nanoseconds(Isa isa) const {
    // At best 32 words of products, or 12 words of weights read, in a nanosecond. However short a
    // patch is, finding it and storing its results take a few more.
    const double patches = static_cast<double>(pixels_) * static_cast<double>(cells_);
    const double products = patches / (isa == Isa::baseline ? 8 : 32);
    return static_cast<double>(filters_.weight_words) * (products + 1.0 / 12) +
           patches * static_cast<double>(filters_.bundles * (filters_.panels() + 2));
  }

  /// Whether the images are a matrix of patches as they lie.
  [[nodiscard]] bool pixels_are_patches() const {
    if (filters_.taps() > 1 || filters_.has_padding() || filters_.window.stride != Size2d(1) ||
        cells_ > 1 || filters_.bundles > 1) {
      return false;
    }
    const PixelRuns runs(x_);
    const int64_t stride = runs.part(0, 1, 0, words_).stride(0);
    return runs.rest_of_run(0) == pixels_ && stride >= 0 && stride <= max_extent / word_bytes;
  }

  [[nodiscard]] int64_t counted_columns(const Context& context) const {
    // With AVX2 or more, a whole panel is counted about as fast as two narrow parts of it, unless a
    // patch is so short that setting out costs more than counting.
    const bool wide_vectors = context.isa() == Isa::avx2 || context.isa() == Isa::avx512;
    const int64_t filled = round_up(filters_.bundle_outputs, narrow_filters);
    // A custom kernel for whole panels must serve every layer.
    const bool narrow =
        filled < (wide_vectors && words_ > 1 ? 2 * narrow_filters : panel_filters) &&
        context.kernel() == nullptr;
    return narrow ? filled : panel_filters;
  }

  /// The counting kernel may write a spare row after an odd number.
  [[nodiscard]] int64_t counted_rows() const { return (tile_pixels_ * cells_ + 1) / 2 * 2; }

  void choose_tiles(bool in_order) {
    const int64_t patches = std::min(max_tile_patches, max_tile_words / pitch_);
    tiles_ = ceil_div(pixels_, std::max<int64_t>(patches / cells_, 1));
    tile_pixels_ = ceil_div(pixels_, tiles_);
    if (tile_pixels_ % 2 != 0 && (tile_pixels_ + 1) * cells_ <= patches) {
      ++tile_pixels_;  // Patches are counted in pairs.
    }
    tiles_ = ceil_div(pixels_, tile_pixels_);

    constexpr int64_t widest_tile = 4;
    const bool split = call_.threads() > 1 && tiles_ < int64_t{4} * call_.threads() && !in_order;
    const int64_t room = max_tile_counts / panel_filters / (counted_rows() * layers_);
    const int64_t wanted = split ? widest_tile : max_block_filters / panel_filters;
    block_panels_ = room < widest_tile ? std::max<int64_t>(room, 1)
                                       : std::min(room / widest_tile * widest_tile, wanted);
    blocks_ = ceil_div(filters_.panels(), block_panels_);
    parts_ = split ? std::min<int64_t>(call_.threads(), filters_.bundles * blocks_) : 1;
  }

  /// Inlined, its memory would lie on the stack of depthwise layers too.
  template <class Step>
  [[gnu::noinline]] void run_task(runtime::Call& call, int64_t task, const Step& step) const {
    const int64_t first_pixel = task / parts_ * tile_pixels_;
    const PatchTile tile{x_,    filters_,    size_,
                         pool_, first_pixel, std::min(tile_pixels_, pixels_ - first_pixel)};
    const int64_t rows = tile.count * cells_;
    TileMemory<uint32_t, max_tile_words> patches(in_place_ ? 0 : rows * pitch_);
    TileMemory<uint16_t, max_tile_counts> counts(layers_ * counted_rows() * block_panels_ *
                                                 panel_filters);
    TileMemory<Corners, max_tile_patches> corners(rows);
    *corners.data() = {no_corner};  // It serves every patch that is read in place.
    const Patches source = in_place_ ? PixelRuns(x_).part(first_pixel, rows, 0, words_)
                                     : Patches(patches.data(), {rows, words_}, {pitch_, 1});

    const int64_t all = filters_.bundles * blocks_, part = task % parts_;
    int64_t gathered = -1;
    for (int64_t index = part * all / parts_; index < (part + 1) * all / parts_; ++index) {
      const int64_t bundle = index / blocks_, panel = index % blocks_ * block_panels_;
      if (!in_place_ && std::exchange(gathered, bundle) != bundle) {
        tile.gather(bundle, patches.data(), corners.data());
      }
      const int64_t panels = std::min(block_panels_, filters_.panels() - panel);
      const int64_t width = panels * panel_filters, column = panel * panel_filters;
      const View<uint16_t, 3> layers(counts.data(), {layers_, rows, width},
                                     {counted_rows() * width, width, 1});
      count(call, source, bundle, panel, layers);

      const int64_t first_filter = bundle * filters_.bundle_outputs + column;
      step(call, CountedBlock{.filters = filters_,
                              .counts = layers,
                              .tap_sums = tap_sums(bundle, column, width),
                              .corners = {corners.data()->data(),
                                          {rows, rectangle_corners},
                                          {in_place_ ? 0 : rectangle_corners, 1}},
                              .cells = cells_,
                              .first_pixel = first_pixel,
                              .pixels = tile.count,
                              .first_filter = first_filter,
                              .filter_count = std::min({width, filters_.bundle_outputs - column,
                                                        filters_.outputs - first_filter})});
    }
  }

  [[nodiscard]] View<const int32_t, 2> tap_sums(int64_t bundle, int64_t column,
                                                int64_t width) const {
    if (filters_.tap_sums.empty()) {
      return unread_rows(1, width);
    }
    return {&filters_.tap_sums[filters_.sum_offset(bundle, 0) + column],
            {filters_.taps() + 1, width},
            {filters_.sum_offset(0, 1), 1}};
  }

  /// Each chunk of each copy of the filters gives a layer of counts.
  void count(runtime::Call& call, const Patches& patches, int64_t bundle, int64_t panel,
             const View<uint16_t, 3>& layers) const {
    for (int64_t copy = 0; copy < filters_.copies; ++copy) {
      const uint32_t* weights = filters_.weights.get() + filters_.panel_offset(bundle, copy, panel);
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        const int64_t first = chunk * max_counted_words;
        count_chunk(call, patches.slice(1, first, words_ - first), weights + first * panel_filters,
                    std::min<int64_t>(filters_.patch_bits() - first * word_bits,
                                      int64_t{max_counted_words} * word_bits),
                    {&layers(copy * chunks_ + chunk, 0, 0), {layers.extent(1), layers.extent(2)}});
      }
    }
  }

  void count_chunk(runtime::Call& call, const Patches& patches, const uint32_t* weights,
                   int64_t depth, const View<uint16_t, 2>& counts) const {
    using runtime::ShapeClass;
    const int64_t rows = counts.extent(0), words = packed_words(depth);
    constexpr int64_t panel_bytes = int64_t{panel_filters} * word_bytes;
    const int64_t panels = counts.extent(1) / panel_filters;
    call.run(
        columns_ < panel_filters ? kernels::binary_conv_narrow_counts : kernels::binary_conv_counts,
        rows > 1 ? ShapeClass::general : ShapeClass::few_rows,
        View<const uint8_t, 2>(reinterpret_cast<const uint8_t*>(patches.data()),
                               {rows, words * word_bytes}, {patches.stride(0) * word_bytes, 1}),
        View<const uint8_t, 3>(reinterpret_cast<const uint8_t*>(weights),
                               {panels, words, panel_bytes},
                               {words_ * panel_bytes, panel_bytes, 1}),
        static_cast<int32_t>(depth),
        View<uint16_t, 3>(counts.data(), {rows, panels, columns_},
                          {counts.stride(0), panel_filters, 1}));
  }

  const BitImages& x_;
  const FilterLayout& filters_;
  Size2d size_, pool_;
  int64_t cells_, pixels_, words_, pitch_, chunks_, layers_;
  int64_t columns_;  ///< Those of each panel that are counted.
  bool in_place_;
  runtime::Call call_;
  int64_t tiles_ = 0, tile_pixels_ = 0, block_panels_ = 0, blocks_ = 0;
  int64_t parts_ = 1;  ///< The tasks that share a tile, each with some of its blocks.
};

}  // namespace sylvite
