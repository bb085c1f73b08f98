// The winograd route; generators/quaternion/winograd.h has its algebra.
//
// Its rounding errors follow the largest pixels of a tile and the largest taps of a window, even in
// results that those do not reach. So each result is compared with the products of those largest
// values. One that is too small beside them, or where they are not finite, is computed again on
// the direct routes. All cuts and all such choices follow from the shapes and the values alone.

#include "schedules/quaternion/plan/winograd.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/quaternion.h"
#include "schedules/quaternion/plan/patches.h"
#include "schedules/quaternion/plan/transposed.h"

namespace sylvite::quaternion {
namespace {

using PerChannel = std::array<double, max_block>;

/// Errors are about 2^-48 of a result's scale, so those of one that passes are below its last
/// place.
bool are_trusted(std::span<const float> results, double common_scale, const PerChannel& scales) {
  int doubted = 0;  // With a bool, or an early exit, the loop would not be vectorized.
  for (size_t column = 0; column < results.size(); ++column) {
    const double scale = common_scale * scales[column];
    doubted |= std::isfinite(scale) && results[column] >= scale * 0x1p-16 ? 0 : 1;
  }
  return doubted == 0;
}

/// A NaN wins.
float largest(std::span<const float> magnitudes) {
  int32_t bits = 0;
  for (const float magnitude : magnitudes) {
    bits = std::max(bits, std::bit_cast<int32_t>(magnitude));
  }
  return std::bit_cast<float>(bits);
}

/// A convolution, or its weight gradient, in tiles of y and blocks of w.
struct Layout {
  Layout(const Filtering& form, const WindowAxes& axes, int64_t images, int64_t channels,
         int64_t columns)
      : filtering(form),
        window(axes),
        down(axes.y, form.taps),
        across(axes.x, form.taps),
        tiles(images * down.tiles() * across.tiles()),
        blocks({columns, down.pieces(), across.pieces(), channels}, {columns, 1, 1, channels}) {
    blocks.cut_evenly(0, max_block, bundle_lanes);
    blocks.cut_evenly(3, max_block, bundle_lanes);
  }

  /// The image, and the first row and column of y. Tiles past the last lie in no image.
  [[nodiscard]] Pixels corner(int64_t tile) const {
    const int64_t row = tile / across.tiles();
    return {row / down.tiles(), down.first_position(row % down.tiles()),
            across.first_position(tile % across.tiles())};
  }

  struct Block {
    Range columns, channels;
    Size2d first_tap;
  };

  /// Those with the same columns are neighbours.
  [[nodiscard]] Block block(int64_t index) const {
    const auto [columns, y, x, channels] = blocks.at(index);
    return {columns, channels, {down.first_tap(y.first), across.first_tap(x.first)}};
  }

  [[nodiscard]] int64_t column_blocks() const { return blocks.pieces()[0]; }
  [[nodiscard]] int64_t depth_blocks() const { return blocks.count() / column_blocks(); }
  [[nodiscard]] int64_t block_columns() const { return blocks.tile()[0]; }
  [[nodiscard]] int64_t block_channels() const { return round_up(blocks.tile()[3], bundle_lanes); }

  [[nodiscard]] PointMatrices::Shape matrices(int64_t items, int64_t channels) const {
    return {filtering.points(), items, channels};
  }

  [[nodiscard]] Patch<const float> of_x(const Quaternions& x, const Pixels& at, Size2d tap) const {
    return {x,
            at[0],
            {window.y.cell(at[1], tap.y), window.x.cell(at[2], tap.x)},
            {window.y.stride * window.y.dilation, window.x.stride * window.x.dilation},
            filtering.points()};
  }

  template <class T>
  [[nodiscard]] Patch<T> of_y(const View<T, 5>& y, const Pixels& at) const {
    return {y, at[0], {at[1], at[2]}, {window.y.dilation, window.x.dilation}, tile_side};
  }

  /// `w` is a block, with its channels first.
  template <class T>
  [[nodiscard]] Patch<T> of_w(const View<T, 5>& w, int64_t channel, Size2d tap) const {
    return {w, channel, tap, {window.y.stride, window.x.stride}, filtering.taps};
  }

  /// In products of the direct routes, as measured on a Zen 5.
  [[nodiscard]] double cost() const {
    constexpr double per_product = 0.95, per_value = 4, per_weight = 8, per_patch = 8;
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const double rows = real(round_up(tiles, bundle_lanes));
    const double channels = real(round_up(blocks.extents()[3], bundle_lanes));
    const double columns = real(round_up(blocks.extents()[0], bundle_lanes));
    const double pieces = real(down.pieces() * across.pieces());
    const double values = pieces * channels * real(column_blocks()) + columns;
    return real(filtering.points() * filtering.points()) *
           (pieces * channels * columns * (rows * per_product + per_weight) +
            rows * (values * per_value + real(blocks.count() + column_blocks()) * per_patch));
  }

  Filtering filtering;
  WindowAxes window;
  TiledAxis down, across;
  int64_t tiles;
  Tiling<4> blocks;  ///< Columns, pieces of the window down and across, and channels.
};

template <class T>
View<T, 5> block_of(const View<T, 5>& w, const Layout::Block& block) {
  return channel_first(sliced(sliced(w, 2, block.columns), 3, block.channels));
}

/// `rows` is a multiple of bundle_lanes.
void multiply(Call& call,
              const std::array<decltype(kernels::quaternion_sum_tiles_1), 2>& by_bundles,
              const View<double, 5>& image, const PointMatrices& factor, int64_t depth, Form form,
              bool accumulate, const PointMatrices& sums, int64_t rows, int64_t columns) {
  const int64_t bundles = ceil_div(columns, bundle_lanes), odd = bundles % 2;
  for (const Range some : {Range{0, bundles - odd}, Range{bundles - odd, odd}}) {
    if (some.count > 0) {
      const View<double, 5> out = sums.first(rows, some);
      call.run(by_bundles.at(some.count == 1 ? 0 : 1), ShapeClass::general, image,
               factor.first(depth, some), form.factor_on_left, form.conjugate_result, accumulate,
               out, out);
    }
  }
}

/// The tiles that go through the kernels together. It fixes the order of a weight gradient's sums.
constexpr int64_t batch_tiles = 24;
static_assert(batch_tiles % bundle_lanes == 0 && batch_tiles <= max_point_depth);

/// One thread's working memory for a convolution, and its loop over batches of tiles.
class Filterer {
 public:
  Filterer(const Layout& layout, const Quaternions& image, const Convolution& convolution,
           Form form)
      : layout_(&layout),
        image_(image),
        convolution_(&convolution),
        form_(form),
        arena_(pixel_shape().bytes() + sum_shape().bytes() + slots() * weight_shape().bytes()),
        pixels_(arena_, pixel_shape()),
        sums_(arena_, sum_shape()) {
    std::generate_n(std::back_inserter(weights_), slots(),
                    [&] { return Weights{{arena_, weight_shape()}}; });
  }

  /// Sets whether each of the `tiles` must be computed again.
  void run(Call& call, int64_t column_block, Range tiles, std::span<uint8_t> is_doubted) {
    const Layout& layout = *layout_;
    const int64_t rows = round_up(tiles.count, bundle_lanes), blocks = layout.depth_blocks();
    std::array<Pixels, batch_tiles> corners{};
    for (int64_t row = 0; row < rows; ++row) {
      corners.at(row) = layout.corner(tiles.first + row);
    }
    std::array<float, batch_tiles> largest_pixel{};
    PerChannel weight_scale{};
    for (int64_t index = column_block * blocks; index < (column_block + 1) * blocks; ++index) {
      const Layout::Block block = layout.block(index);
      const Weights& weights = weights_of(call, index, block);
      std::ranges::transform(weight_scale, weights.scale, weight_scale.begin(), std::plus());
      const Quaternions some = sliced(image_, 3, block.channels);
      for (int64_t row = 0; row < rows; ++row) {
        const float own = largest(mover_.load(call, layout.filtering.from_x,
                                              layout.of_x(some, corners.at(row), block.first_tap),
                                              false, pixels_, row));
        largest_pixel.at(row) = largest({{own, largest_pixel.at(row)}});
      }
      const int64_t bundles = ceil_div(block.channels.count, bundle_lanes);
      multiply(call, {kernels::quaternion_sum_channels_1, kernels::quaternion_sum_channels_2},
               pixels_.first(rows, {0, bundles}), weights.values, bundles * bundle_lanes, form_,
               index % blocks > 0, sums_, rows, block.columns.count);
    }
    const MutableQuaternions out =
        sliced(convolution_->out, 3, layout.block(column_block * blocks).columns);
    for (int64_t row = 0; row < tiles.count; ++row) {
      const std::span<const float> smallest =
          mover_.store(call, layout.filtering.to_y, sums_, row, layout.of_y(out, corners.at(row)));
      is_doubted[row] = are_trusted(smallest, largest_pixel.at(row), weight_scale) ? 0 : 1;
    }
  }

 private:
  struct Weights {
    PointMatrices values;
    PerChannel scale{};  ///< For each column, the sum over the channels of the largest tap.
    int64_t block = -1;
  };

  const Weights& weights_of(Call& call, int64_t index, const Layout::Block& block) {
    Weights& weights = weights_[index % weights_.size()];
    if (replace(weights.block, index)) {
      weights.scale = {};
      const Quaternions some = block_of(convolution_->weights, block);
      for (int64_t channel = 0; channel < round_up(block.channels.count, bundle_lanes); ++channel) {
        const std::span<const float> taps = mover_.load(
            call, layout_->filtering.from_w, layout_->of_w(some, channel, block.first_tap),
            form_.conjugate_factor, weights.values, channel);
        std::ranges::transform(taps, weights.scale, weights.scale.begin(), std::plus());
      }
    }
    return weights;
  }

  [[nodiscard]] PointMatrices::Shape pixel_shape() const {
    return layout_->matrices(batch_tiles, layout_->block_channels());
  }
  [[nodiscard]] PointMatrices::Shape sum_shape() const {
    return layout_->matrices(batch_tiles, layout_->block_columns());
  }
  [[nodiscard]] PointMatrices::Shape weight_shape() const {
    return layout_->matrices(layout_->block_channels(), layout_->block_columns());
  }

  /// The weights of a block of columns are kept for the next batch, unless they are vast.
  [[nodiscard]] int64_t slots() const {
    constexpr int64_t most_bytes = 20 << 20;
    const int64_t blocks = layout_->depth_blocks();
    return layout_->tiles > batch_tiles && blocks <= most_bytes / weight_shape().bytes() ? blocks
                                                                                         : 1;
  }

  const Layout* layout_;
  Quaternions image_;
  const Convolution* convolution_;
  Form form_;
  Arena arena_;
  PointMatrices pixels_, sums_;
  std::vector<Weights> weights_;
  PatchMover mover_;
};

constexpr Range hull(Range a, Range b) {
  const int64_t first = std::min(a.first, b.first);
  return a.count == 0 ? b : Range{first, std::max(a.end(), b.end()) - first};
}

/// Calls `visit(rows, columns)` with boxes of positions that cover the doubted tiles of one image.
void for_each_doubted_box(const Layout& layout, std::span<const uint8_t> is_doubted,
                          const auto& visit) {
  Range rows, columns;
  const int64_t width = layout.across.tiles();
  for (int64_t tile = 0; tile < std::ssize(is_doubted); ++tile) {
    if (is_doubted[tile] != 0) {
      const Range reach = layout.down.reach(tile / width);
      if (rows.count > 0 && reach.first > rows.end()) {
        visit(std::exchange(rows, {}), std::exchange(columns, {}));
      }
      rows = hull(rows, reach);
      columns = hull(columns, layout.across.reach(tile % width));
    }
  }
  if (rows.count > 0) {
    visit(rows, columns);
  }
}

/// What computes a box of y or of x, in some channels.
Problem part_of(const Problem& problem, int64_t image, Range rows, Range columns, Range channels) {
  const bool is_x = problem.result == Result::x;
  Problem part = problem;
  part.image = problem.image.slice(0, image, 1);
  part.factor = sliced(problem.factor, is_x ? 3 : 2, channels);
  part.out = sliced(within(problem.out, {{{image, 1}, rows, columns}}), 3, channels);
  for (const auto& [axis, kept] : {std::pair(&part.window.y, rows), {&part.window.x, columns}}) {
    (is_x ? axis->cells : axis->positions) = kept.count;
    axis->before += is_x ? kept.first : -kept.first * axis->stride;
  }
  return part;
}

void filter(Call& call, const Layout& layout, const Problem& problem,
            const Convolution& convolution, const DirectRoutes& directly) {
  const int64_t tiles = layout.tiles, batches = ceil_div(tiles, batch_tiles);
  std::vector<uint8_t> is_doubted(layout.column_blocks() * tiles);
  const auto run_share = [&](Range share, Call& inner) {
    Filterer filterer(layout, problem.image, convolution, problem.form);
    for (int64_t index = share.first; index < share.end(); ++index) {
      const int64_t block = index / batches, first = index % batches * batch_tiles;
      filterer.run(inner, block, {first, std::min(batch_tiles, tiles - first)},
                   std::span(is_doubted).subspan(block * tiles + first));
    }
  };
  // Each share takes the weights to the points again.
  for_each_share(call, layout.column_blocks() * batches, run_share, /*shares_per_thread=*/1);

  const int64_t images = problem.out.extent(0), each = tiles / images;
  call.for_each(layout.column_blocks() * images, [&](int64_t index, Call& inner) {
    for_each_doubted_box(
        layout, std::span(is_doubted).subspan(index * each, each), [&](Range rows, Range columns) {
          const Range channels = layout.block(index / images * layout.depth_blocks()).columns;
          directly(inner, part_of(problem, index % images, rows, columns, channels));
        });
  });
}

/// The sums of one block of a weight gradient, over some of the tiles.
struct PartialGradient {
  PointMatrices sums;
  /// The sums over those tiles of the square of each channel's largest component.
  PerChannel x_squares{}, y_squares{};
};

void add_squares(std::span<const float> magnitudes, PerChannel& squares) {
  std::ranges::transform(magnitudes, squares, squares.begin(),
                         [](double magnitude, double sum) { return sum + magnitude * magnitude; });
}

/// One thread's working memory for a weight gradient.
class Correlator {
 public:
  static int64_t bytes(const Layout& layout) {
    return layout.matrices(batch_tiles, layout.block_channels()).bytes() +
           layout.matrices(batch_tiles, layout.block_columns()).bytes();
  }

  Correlator(Arena& arena, const Layout& layout, const Problem& problem)
      : layout_(&layout),
        problem_(&problem),
        x_(arena, layout.matrices(batch_tiles, layout.block_channels())),
        y_(arena, layout.matrices(batch_tiles, layout.block_columns())) {}

  void sum(Call& call, const Layout::Block& block, Range tiles, PartialGradient& part) {
    const Layout& layout = *layout_;
    const Quaternions x = sliced(problem_->image, 3, block.channels);
    const Quaternions y = sliced(problem_->factor, 3, block.columns);
    const int64_t bundles = ceil_div(block.channels.count, bundle_lanes);
    const int64_t step = ceil_div(tiles.count, ceil_div(tiles.count, batch_tiles));
    call.in_pieces(tiles.count, step, [&](int64_t first, int64_t count) {
      for (int64_t item = 0; item < count; ++item) {
        const Pixels corner = layout.corner(tiles.first + first + item);
        add_squares(mover_.load(call, layout.filtering.from_x,
                                layout.of_x(x, corner, block.first_tap), false, x_, item),
                    part.x_squares);
        add_squares(mover_.load(call, layout.filtering.from_y, layout.of_y(y, corner),
                                problem_->form.conjugate_factor, y_, item),
                    part.y_squares);
      }
      multiply(call, {kernels::quaternion_sum_tiles_1, kernels::quaternion_sum_tiles_2},
               x_.first(count, {0, bundles}), y_, count, problem_->form, first > 0, part.sums,
               bundles * bundle_lanes, block.columns.count);
    });
  }

 private:
  const Layout* layout_;
  const Problem* problem_;
  PointMatrices x_, y_;
  PatchMover mover_;
};

/// Adds the parts to the first, and stores their weights. Returns whether those can be trusted.
bool finish(Call& call, const Layout& layout, const Layout::Block& block,
            std::span<PartialGradient> parts, const MutableQuaternions& w) {
  PartialGradient& total = parts[0];
  const Range bundles = {0, ceil_div(block.columns.count, bundle_lanes)};
  const View<double, 5> to = total.sums.first(block.channels.count, bundles);
  for (const PartialGradient& part : parts.subspan(1)) {
    const View<double, 5> from = part.sums.first(block.channels.count, bundles);
    for (int64_t point = 0; point < to.extent(0); ++point) {
      for (int64_t bundle = 0; bundle < bundles.count; ++bundle) {
        const std::span sums(&to(point, bundle, 0, 0, 0), block.channels.count * bundle_values);
        const std::span more(&from(point, bundle, 0, 0, 0), sums.size());
        std::ranges::transform(sums, more, sums.begin(), std::plus());
      }
    }
    std::ranges::transform(total.x_squares, part.x_squares, total.x_squares.begin(), std::plus());
    std::ranges::transform(total.y_squares, part.y_squares, total.y_squares.begin(), std::plus());
  }
  // By the Cauchy-Schwarz inequality, these bound the sums of products of the largest components.
  PerChannel y_scale{};
  std::ranges::transform(total.y_squares, y_scale.begin(), [](double s) { return std::sqrt(s); });
  PatchMover mover;
  for (int64_t channel = 0; channel < block.channels.count; ++channel) {
    const std::span<const float> smallest =
        mover.store(call, layout.filtering.to_w, total.sums, channel,
                    layout.of_w(block_of(w, block), channel, block.first_tap));
    if (!are_trusted(smallest, std::sqrt(total.x_squares.at(channel)), y_scale)) {
      return false;
    }
  }
  return true;
}

void correlate(Call& call, const Layout& layout, const Problem& problem,
               const DirectRoutes& directly) {
  // Where blocks are too few to occupy the threads, the tiles are shared out as well.
  constexpr int64_t most_tasks = 16, tiles_per_part = 192, least_tiles_to_halve = 96;
  const int64_t blocks = layout.blocks.count(), tiles = layout.tiles;
  const int64_t parts = std::max<int64_t>(std::min(most_tasks / blocks, tiles / tiles_per_part),
                                          blocks == 1 && tiles >= least_tiles_to_halve ? 2 : 1);
  const PointMatrices::Shape shape =
      layout.matrices(layout.block_channels(), layout.block_columns());
  std::vector<uint8_t> is_doubted(blocks);
  const auto finish_block = [&](int64_t block, std::span<PartialGradient> all, Call& inner) {
    is_doubted[block] = finish(inner, layout, layout.block(block), all, problem.out) ? 0 : 1;
  };

  // The first share's memory lies beside the parts, so that one thread takes only one block of it.
  const int64_t kept = parts > 1 ? blocks * parts : 0;
  const int64_t share_bytes = Correlator::bytes(layout) + (parts > 1 ? 0 : shape.bytes());
  Arena shared(kept * shape.bytes() + share_bytes);
  std::vector<PartialGradient> partial;
  std::generate_n(std::back_inserter(partial), kept,
                  [&] { return PartialGradient{{shared, shape}}; });
  auto* const first_share = shared.take<std::byte>(share_bytes);
  for_each_share(call, blocks * parts, [&](Range share, Call& inner) {
    Arena arena = share.first == 0 ? Arena(first_share) : Arena(share_bytes);
    Correlator correlator(arena, layout, problem);
    if (parts == 1) {
      const PointMatrices sums(arena, shape);
      for (int64_t block = share.first; block < share.end(); ++block) {
        PartialGradient whole{sums};
        correlator.sum(inner, layout.block(block), {0, tiles}, whole);
        finish_block(block, {&whole, 1}, inner);
      }
      return;
    }
    for (int64_t task = share.first; task < share.end(); ++task) {
      const int64_t first = tiles * (task % parts) / parts,
                    end = tiles * (task % parts + 1) / parts;
      correlator.sum(inner, layout.block(task / parts), {first, end - first}, partial[task]);
    }
  });
  call.for_each_task(kept / parts, [&](int64_t block, Call& inner) {
    finish_block(block, std::span(partial).subspan(block * parts, parts), inner);
  });

  // The direct routes take all the pieces of the window at once.
  const int64_t channel_blocks = layout.blocks.pieces()[3];
  call.for_each(layout.column_blocks() * channel_blocks, [&](int64_t index, Call& inner) {
    const int64_t first = index / channel_blocks * layout.depth_blocks();
    for (int64_t at = index % channel_blocks; at < layout.depth_blocks(); at += channel_blocks) {
      if (is_doubted[first + at] != 0) {
        const Layout::Block block = layout.block(first + at);
        return directly(inner, problem.in_channels(block.channels, block.columns, block.channels));
      }
    }
  });
}

/// The products in which a tap lies in the image, along one axis.
double products_inside(const Axis& axis) {
  int64_t products = 0;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    products += axis.positions_inside(tap).count;
  }
  return static_cast<double>(products);
}

/// The quickest, unless the direct routes are about as quick.
std::optional<Layout> choose_layout(const WindowAxes& window, int64_t images, int64_t channels,
                                    int64_t columns) {
  using namespace kernels;
  const Filtering threes = {3,
                            quaternion_to_points_6_6,
                            quaternion_to_points_6_4,
                            quaternion_to_points_6_3,
                            quaternion_from_points_6_4,
                            quaternion_from_points_6_3};
  const Filtering fives = {5,
                           quaternion_to_points_8_8,
                           quaternion_to_points_8_4,
                           quaternion_to_points_8_5,
                           quaternion_from_points_8_4,
                           quaternion_from_points_8_5};
  const Layout best = std::ranges::min({Layout(threes, window, images, channels, columns),
                                        Layout(fives, window, images, channels, columns)},
                                       {}, &Layout::cost);
  const double direct = products_inside(window.y) * products_inside(window.x) *
                        static_cast<double>(images) * static_cast<double>(channels * columns);
  return best.cost() * 1.1 < direct ? std::optional(best) : std::nullopt;
}

}  // namespace

bool try_winograd(Call& call, const Problem& problem, const DirectRoutes& directly) {
  const Quaternions w = problem.w();
  const bool is_x = problem.result == Result::x;
  const auto suits = [&](const Axis& axis) {
    return axis.taps > 1 && (axis.stride == 1 || (axis.dilation == 1 && !is_x));
  };
  if (std::min(w.extent(2), w.extent(3)) <= bundle_lanes / 2 || !suits(problem.window.y) ||
      !suits(problem.window.x)) {
    return false;
  }
  const Convolution convolution =
      is_x ? as_convolution(problem) : Convolution{w, problem.out, problem.window};
  const std::optional<Layout> layout =
      choose_layout(convolution.window, problem.image.extent(0), convolution.weights.extent(3),
                    convolution.weights.extent(2));
  if (!layout.has_value() || !routes::quaternion::winograd.take()) {
    return false;
  }
  problem.result == Result::w ? correlate(call, *layout, problem, directly)
                              : filter(call, *layout, problem, convolution, directly);
  return true;
}

}  // namespace sylvite::quaternion
