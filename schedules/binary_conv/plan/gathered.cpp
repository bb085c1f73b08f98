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
  GatheredConvolution(const Convolution& layer, const Context& context)
      : layer_(layer),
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
    counted_rows_ = round_up(rows.tile()[0] * layer_.pool_cells(), 2);

    // A few tiles are shared among the threads by their blocks, unless those share output words.
    const bool shares_words = std::holds_alternative<Convolution::Bits>(layer_.output) &&
                              filters_.sets > 1 && filters_.set_filters % word_bits != 0;
    const int64_t threads = call_.threads();
    const bool is_shared = threads > 1 && rows.count() < 4 * threads && !shares_words;
    constexpr int64_t tile_panels = 4;  // The most that a counting kernel takes together.
    const int64_t room = max_tile_counts / panel_filters / (counted_rows_ * parts_);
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

  void run_tile(runtime::Call& call, Range pixels, Range blocks) const {
    const bool gathers = pixel_stride_ < 0;
    const int64_t rows = pixels.count * layer_.pool_cells(), pitch = filters_.patch_pitch();
    Scratch<uint32_t, max_tile_words> gathered(gathers ? rows * pitch : 0);
    Scratch<uint16_t, max_tile_counts> memory(parts_ * counted_rows_ * block_panels_ *
                                              panel_filters);
    Scratch<Corners, max_tile_patches> corners(rows);
    const Patches patches(
        gathers ? gathered.data() : layer_.x.data() + pixels.first * pixel_stride_, {rows, words_},
        {gathers ? pitch : pixel_stride_, 1});

    for (int64_t block = blocks.first, last_set = -1; block < blocks.end(); ++block) {
      const int64_t set = block / set_blocks_, panel = block % set_blocks_ * block_panels_;
      if (gathers && std::exchange(last_set, set) != set) {
        PatchTile{layer_.x,    filters_, layer_.axes(), {layer_.shape[1], layer_.shape[2]},
                  layer_.pool, pixels}
            .gather(set, gathered.data(), corners.data());
      }
      const int64_t width = std::min(block_panels_, filters_.panels() - panel) * panel_filters;
      const View<uint16_t, 3> counts(memory.data(), {parts_, rows, width},
                                     {counted_rows_ * width, width, 1});
      count(call, patches, set, panel, counts);

      const int64_t column = panel * panel_filters, first = set * filters_.set_filters + column;
      const Range filters{
          first, std::min({width, filters_.set_filters - column, filters_.outputs - first})};
      CountedBlock counted{
          layer_, counts, unread_rows(1, width), unread_rows(rows, rectangle_corners),
          pixels, filters};
      if (!filters_.tap_sums.empty()) {
        counted.tap_sums = {&filters_.tap_sums[filters_.sum_offset(set, 0) + column],
                            {filters_.taps() + 1, width},
                            {filters_.sum_offset(0, 1), 1}};
        counted.corners = {corners.data()->data(), {rows, rectangle_corners}};
      }
      write_output(call, counted);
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
  const FilterLayout& filters_;
  int64_t words_, chunks_, parts_;
  runtime::Call call_;
  int64_t columns_;  ///< Those of each panel that are counted.
  int64_t pixel_stride_;
  int64_t counted_rows_ = 0;  ///< The counting kernel may write a spare row after an odd number.
  int64_t block_panels_ = 0, set_blocks_ = 0;
};

}  // namespace

void convolve_gathered(const Convolution& layer, const Context& context) {
  GatheredConvolution(layer, context).run();
}

}  // namespace sylvite
