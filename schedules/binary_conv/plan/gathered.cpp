// A binary convolution on the CPU as a product. For each tile of output pixels it gathers the
// patches, counts their mismatches with a block of filters, and writes the output, all in the
// cache.
#include <algorithm>
#include <utility>

#include "kernels/binary_conv.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/binary_conv/plan/outputs.h"
#include "schedules/binary_conv/plan/patches.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite {
namespace {

constexpr int64_t max_tile_words = max_stack_depth / word_bits + 2 * max_fused_pool_cells;
static_assert(max_fused_pool_cells <= max_tile_patches);

class GatheredConvolution {
 public:
  GatheredConvolution(const Convolution& layer, const BlockWriter& write, const Context& context)
      : layer_(layer),
        write_(write),
        filters_(layer.filters),
        words_(filters_.patch_words()),
        chunks_(ceil_div(words_, max_counted_words)),
        parts_(chunks_ * filters_.copies),
        call_(context, estimated_nanoseconds(context.isa())),
        columns_(counted_columns()),
        pixel_stride_(stride_of_pointwise_pixels()) {}

  void run() {
    // Patches are counted in pairs.
    const int64_t patches = std::min(thresholds::binary_conv::tile_patches(call_.isa()),
                                     max_tile_words / filters_.patch_pitch());
    const int64_t pixels = patches / layer_.pool_cells(), unit = pixels > 1 ? 2 : 1;
    Tiling<1> rows({layer_.pixels()});
    rows.cut_evenly(0, pixels / unit * unit, unit);

    // A few tiles are shared among the threads by their blocks, unless those share output words.
    const bool shares_words = std::holds_alternative<Convolution::Bits>(layer_.output) &&
                              filters_.sets > 1 && filters_.set_filters % word_bits != 0;
    const int64_t threads = call_.threads();
    const bool is_shared = threads > 1 && rows.count() < 4 * threads && !shares_words;
    constexpr int64_t tile_panels = 4;  // The most that a counting kernel takes together.
    const int64_t room = max_tile_counts / panel_filters / (counted_rows(rows.tile()[0]) * parts_);
    block_panels_ =
        std::min(room < tile_panels ? std::max<int64_t>(room, 1) : room / tile_panels * tile_panels,
                 is_shared ? tile_panels
                           : thresholds::binary_conv::block_filters(call_.isa()) / panel_filters);
    set_blocks_ = ceil_div(filters_.panels(), block_panels_);

    const int64_t blocks = filters_.sets * set_blocks_;
    Tiling<2>({layer_.pixels(), blocks},
              {rows.tile()[0], is_shared ? ceil_div(blocks, threads) : blocks})
        .for_each(call_, [&](const Tiling<2>::Tile& tile, runtime::Call& call) {
          run_tile(call, tile[0], tile[1]);
        });
  }

 private:
  using Patches = View<const uint32_t, 2>;

  [[nodiscard]] double estimated_nanoseconds(Isa isa) const {
    // At best 32 words of products, or 12 words of weights read, in a nanosecond. However short a
    // patch is, finding it and storing its results take a few more.
    const double products = layer_.windows() / (isa == Isa::baseline ? 8 : 32);
    return static_cast<double>(filters_.weight_words) * (products + 1.0 / 12) +
           layer_.windows() * static_cast<double>(filters_.sets * (filters_.panels() + 2));
  }

  /// It is negative unless the images, as they lie, are a matrix of patches.
  [[nodiscard]] int64_t stride_of_pointwise_pixels() const {
    if (filters_.taps() > 1 || filters_.has_padding() || filters_.window.stride != Size2d(1) ||
        layer_.pool_cells() > 1 || filters_.sets > 1) {
      return -1;
    }
    const LoopNest<3> loops = pixel_loops(layer_.x, layer_.x);
    const int64_t stride = loops.or_single(0).in;
    const bool is_matrix = loops.size() < 2 && stride >= 0 && stride <= max_extent / word_bytes;
    return is_matrix && routes::binary_conv::pointwise.take() ? stride : -1;
  }

  [[nodiscard]] int64_t counted_columns() const {
    // A patch of one word costs little but its stores, so it always gains from fewer columns.
    const int64_t filled = round_up(filters_.set_filters, narrow_filters);
    const bool is_narrow = words_ > 1
                               ? filled <= thresholds::binary_conv::most_narrow_filters(call_.isa())
                               : filled < panel_filters;
    // A custom kernel for whole panels must serve every layer.
    return is_narrow && !call_.has_custom_kernel() && routes::binary_conv::narrow_panels.take()
               ? filled
               : panel_filters;
  }

  /// The counting kernel may write a spare row after an odd number.
  [[nodiscard]] int64_t counted_rows(int64_t pixels) const {
    return round_up(pixels * layer_.pool_cells(), 2);
  }

  /// Whether the two planes differ in the rows of the images that some pixels read.
  [[nodiscard]] bool reads_zeros(Range pixels) const {
    const WindowAxis<int64_t> down = layer_.axes().y;
    const auto start_of = [&](int64_t pixel, int64_t below) {
      const int64_t row = pixel / layer_.shape[2], y = down.cell(row % down.positions, 0) + below;
      return row / down.positions * layer_.x.stride(0) +
             std::clamp<int64_t>(y, 0, down.cells) * layer_.x.stride(1);
    };
    const int64_t first = start_of(pixels.first, 0), end = start_of(pixels.end() - 1, down.span(1));
    return !std::equal(layer_.x.data() + first, layer_.x.data() + end, layer_.second_plane + first);
  }

  /// Zeros are rare, so the second plane is counted only in the tiles that have some.
  // NOLINTNEXTLINE(misc-no-recursion): each call halves the tile.
  void run_tile(runtime::Call& call, Range pixels, Range blocks) const {
    if (layer_.second_plane == nullptr || !reads_zeros(pixels)) {
      return run_planes(call, pixels, blocks, 1);
    }
    const int64_t rows = 2 * counted_rows(pixels.count), half = pixels.count / 2;
    if (half == 0 || (rows * filters_.patch_pitch() <= max_tile_words &&
                      rows * parts_ * block_panels_ * panel_filters <= max_tile_counts)) {
      return run_planes(call, pixels, blocks, 2);
    }
    run_tile(call, {pixels.first, half}, blocks);
    run_tile(call, {pixels.first + half, pixels.count - half}, blocks);
  }

  [[gnu::noinline]] void run_planes(runtime::Call& call, Range pixels, Range blocks,
                                    int64_t planes) const {
    const bool gathers = pixel_stride_ < 0;
    const int64_t rows = pixels.count * layer_.pool_cells(), pitch = filters_.patch_pitch();
    const int64_t room = counted_rows(pixels.count);
    Scratch<uint32_t, max_tile_words> gathered(gathers ? planes * rows * pitch : 0);
    Scratch<uint16_t, max_tile_counts> memory(planes * parts_ * room * block_panels_ *
                                              panel_filters);
    Scratch<Corners, max_tile_patches> corners(rows);

    for (int64_t block = blocks.first, last_set = -1; block < blocks.end(); ++block) {
      const int64_t set = block / set_blocks_, panel = block % set_blocks_ * block_panels_;
      const bool is_new_set = std::exchange(last_set, set) != set;
      const int64_t width = std::min(block_panels_, filters_.panels() - panel) * panel_filters;
      const View<uint16_t, 3> counts(memory.data(), {planes * parts_, rows, width},
                                     {room * width, width, 1});
      for (int64_t plane = 0; plane < planes; ++plane) {
        const BitImages x(plane == 0 ? layer_.x.data() : layer_.second_plane, layer_.x.extents(),
                          layer_.x.strides());
        uint32_t* const copy = gathered.data() + (gathers ? plane * rows * pitch : 0);
        if (gathers && is_new_set) {
          PatchTile{x, filters_, layer_.axes(), {layer_.shape[1], layer_.shape[2]}, layer_.pool,
                    pixels}
              .gather(set, copy, corners.data());
        }
        const Patches patches(gathers ? copy : x.data() + pixels.first * pixel_stride_,
                              {rows, words_}, {gathers ? pitch : pixel_stride_, 1});
        count(call, patches, set, panel, counts.slice(0, plane * parts_, parts_));
      }

      const int64_t column = panel * panel_filters, first = set * filters_.set_filters + column;
      const Range filters{
          first, std::min({width, filters_.set_filters - column, filters_.outputs - first})};
      CountedBlock counted{
          layer_, counts, unread_rows(1, width), unread_rows(rows, rectangle_corners),
          pixels, filters, planes > 1};
      if (!filters_.tap_sums.empty()) {
        counted.tap_sums = {&filters_.tap_sums[filters_.sum_offset(set, 0) + column],
                            {filters_.taps() + 1, width},
                            {filters_.sum_offset(0, 1), 1}};
        counted.corners = {corners.data()->data(), {rows, rectangle_corners}};
      }
      write_(call, counted);
    }
  }

  /// Each chunk of each copy of the filters gives a part of the counts.
  void count(runtime::Call& call, const Patches& patches, int64_t set, int64_t panel,
             const View<uint16_t, 3>& counts) const {
    constexpr int64_t word_row = int64_t{panel_filters} * word_bytes;
    const int64_t rows = counts.extent(1), panels = counts.extent(2) / panel_filters;
    for (int64_t copy = 0; copy < filters_.copies; ++copy) {
      const uint32_t* weights = filters_.weights.get() + filters_.panel_offset(set, copy, panel);
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        const int64_t first = chunk * max_counted_words;
        const int64_t words = std::min<int64_t>(words_ - first, max_counted_words);
        call.run(
            columns_ < panel_filters ? kernels::binary_conv_narrow_counts
                                     : kernels::binary_conv_counts,
            rows > 1 ? runtime::ShapeClass::general : runtime::ShapeClass::few_rows,
            View<const uint8_t, 2>(reinterpret_cast<const uint8_t*>(patches.data() + first),
                                   {rows, words * word_bytes}, {patches.stride(0) * word_bytes, 1}),
            View<const uint8_t, 3>(reinterpret_cast<const uint8_t*>(weights) + first * word_row,
                                   {panels, words, word_row}, {words_ * word_row, word_row, 1}),
            static_cast<int32_t>(
                std::min(filters_.patch_bits() - first * word_bits, words * word_bits)),
            View<uint16_t, 3>(&counts(copy * chunks_ + chunk, 0, 0), {rows, panels, columns_},
                              {counts.stride(1), panel_filters, 1}));
      }
    }
  }

  const Convolution& layer_;
  const BlockWriter& write_;
  const FilterLayout& filters_;
  int64_t words_, chunks_, parts_;
  runtime::Call call_;
  int64_t columns_;  ///< Those of each panel that are counted.
  int64_t pixel_stride_;
  int64_t block_panels_ = 0, set_blocks_ = 0;
};

}  // namespace

void convolve_gathered(const Convolution& layer, const BlockWriter& write, const Context& context) {
  GatheredConvolution(layer, write, context).run();
}

}  // namespace sylvite
