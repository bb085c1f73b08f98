#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

#include "generators/layers/layout.h"
#include "kernels/layers.h"
#include "runtime/call.h"
#include "schedules/layers/plan/estimate.h"
#include "schedules/plan/rounding.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

constexpr double nanoseconds_per_cell = 0.04;
/// Starting and ending a window takes as long as this many cells.
constexpr int64_t cells_per_window = 4;
/// The cells of a piece, which stay in the L2 cache from one of its kernels to the next.
constexpr double piece_cells = 1 << 18;
/// These take a few milliseconds.
constexpr double longest_run_cells = 1 << 26;
/// From here on the channels of one window keep the CPU busy.
constexpr int64_t many_channels = 32;
/// In a row of fewer windows, too many are at its ends.
constexpr int64_t many_windows = 32;

struct Geometry {
  Window window;
  Shape out;
};

Geometry check_geometry(const Checks& checks, const Shape& image, const PoolWindow& options) {
  layers::check_size(checks, "the image", image, 3);
  const Size2d extent(image[0], image[1]);
  const Size2d size = options.kernel_size.value_or(extent);
  const Window window{size, options.stride.value_or(size), 1, options.padding};
  const Size2d outputs = pool_positions(checks, window, extent, options.ceil_mode);
  const Shape out{outputs.y, outputs.x, image[2]};
  layers::check_size(checks, "the kernel", {size.y, size.x}, 2);
  layers::check_size(checks, "the output", out, 3);
  return {window, out};
}

/// The axes of the kernel's arrays.
enum Axis : uint8_t { image_axis, row_axis, column_axis, member_axis, channel_axis };

/// How the windows lie along the rows or the columns: the fields of a PoolAxis.
struct AxisFields {
  int64_t size, stride, before, counted_first, counted_end;

  [[nodiscard]] auto fields() const {
    return std::tuple<int32_t, int32_t, int32_t, int32_t, int32_t>(size, stride, before,
                                                                   counted_first, counted_end);
  }
};

/// Some of a pool's outputs, as the kernel takes them.
struct Part {
  View<const float, 5> x;
  View<float, 5> out;
  AxisFields down, across;

  [[nodiscard]] AxisFields& slide(Axis axis) { return axis == row_axis ? down : across; }
  [[nodiscard]] const AxisFields& slide(Axis axis) const {
    return axis == row_axis ? down : across;
  }

  [[nodiscard]] Part slice(Axis axis, int64_t first, int64_t count) const {
    Part part = *this;
    part.out = out.slice(axis, first, count);
    if (axis == image_axis) {
      part.x = x.slice(axis, first, count);
    } else {
      part.slide(axis).before -= first * slide(axis).stride;
    }
    return part;
  }

  /// The first of the windows that reach past neither end of the axis, and their count.
  [[nodiscard]] std::pair<int64_t, int64_t> inside(Axis axis) const {
    const AxisFields& s = slide(axis);
    const int64_t first = std::max<int64_t>(ceil_div(s.before, s.stride), 0);
    const int64_t end = ceil_div(s.before + x.extent(axis) - s.size + 1, s.stride);
    return {first, std::min(end, out.extent(axis)) - first};
  }

  /// Whether neighbouring columns of windows are neighbours in both arrays.
  [[nodiscard]] bool is_flat() const {
    const int64_t channels = x.extent(channel_axis);
    return across.stride == 1 && x.stride(column_axis) == channels &&
           out.stride(column_axis) == channels;
  }

  /// Windows that are all inside along the axis have one shape. So each can be taken for the only
  /// window of an image of its own: a member, or in flat rows just further channels.
  [[nodiscard]] Part folded(Axis axis) const {
    const bool joins_channels = axis == column_axis && is_flat();
    const auto fold = [&]<class T>(const View<T, 5>& view, int64_t extent, int64_t step) {
      auto extents = view.extents(), strides = view.strides();
      extents[joins_channels ? channel_axis : member_axis] *= out.extent(axis);
      strides[member_axis] = strides[axis] * step;
      extents[axis] = extent;
      return View<T, 5>(view.data(), extents, strides);
    };
    const AxisFields& s = slide(axis);
    Part part{fold(x.slice(axis, -s.before, s.size), s.size, s.stride), fold(out, 1, 1), down,
              across};
    part.slide(axis).before = 0;
    return part;
  }

  /// Whether that many windows gain by it, and their stride suits a kernel.
  [[nodiscard]] bool is_worth_folding(Axis axis, int64_t count) const {
    if (axis == column_axis && is_flat()) {
      return count > 1 && count * out.extent(row_axis) >= pooled_together;
    }
    return count >= pooled_together && x.extent(channel_axis) < many_channels &&
           std::in_range<int32_t>(x.stride(axis) * slide(axis).stride);
  }
};

template <class T>
View<T, 5> with_one_member(const View<T, 4>& view) {
  const auto [images, rows, columns, channels] = view.extents();
  return {view.data(),
          {images, rows, columns, 1, channels},
          {view.stride(0), view.stride(1), view.stride(2), 0, 1}};
}

template <class Kernel>
void run_piece(runtime::Call& call, Kernel kernel, const Part& piece, Axis axis) {
  const auto run = [&](const Part& part) {
    std::apply(
        [&](auto... scalars) {
          call.run(kernel, runtime::ShapeClass::general, part.x, scalars..., part.out);
        },
        std::tuple_cat(part.across.fields(), part.down.fields()));
  };
  const auto [first, count] = piece.inside(axis);
  if (!piece.is_worth_folding(axis, count)) {
    return run(piece);
  }
  if (first > 0) {
    run(piece.slice(axis, 0, first));
  }
  run(piece.slice(axis, first, count).folded(axis));
  if (const int64_t rest = piece.out.extent(axis) - first - count; rest > 0) {
    run(piece.slice(axis, first + count, rest));
  }
}

/// A piece is some whole images, or a band of rows of one.
template <class Kernel>
void run_in_pieces(runtime::Call& call, Kernel kernel, const Part& whole, double cells) {
  const int64_t images = whole.out.extent(image_axis), rows = whole.out.extent(row_axis);
  const int64_t inside_across = whole.inside(column_axis).second;
  const int64_t channels = whole.out.extent(channel_axis);
  const bool folds_rows = inside_across * (whole.is_flat() ? channels : 1) < many_windows &&
                          inside_across < whole.inside(row_axis).second;

  const double pieces =
      std::max(cells / piece_cells, call.threads() > 1 ? 4.0 * call.threads() : 1);
  const auto share = static_cast<int64_t>(std::ceil(static_cast<double>(images * rows) / pieces));
  const int64_t piece_images = std::max<int64_t>(share / rows, 1);
  const int64_t piece_rows = round_up(share, folds_rows ? 2 * pooled_together : 1);
  const int64_t bands = ceil_div(rows, piece_rows), count = ceil_div(images, piece_images) * bands;
  // Even one row may take too long between checkpoints.
  const int64_t columns = whole.out.extent(column_axis);
  const double row_cells = std::max(cells / static_cast<double>(images * rows), longest_run_cells);
  const auto span =
      std::max(static_cast<int64_t>(static_cast<double>(columns) * longest_run_cells / row_cells),
               many_windows);
  call.for_each_task(count, [&](int64_t index, runtime::Call& its_call) {
    const int64_t image = index / bands * piece_images, row = index % bands * piece_rows;
    const Part piece = whole.slice(image_axis, image, std::min(piece_images, images - image))
                           .slice(row_axis, row, std::min(piece_rows, rows - row));
    its_call.in_pieces(columns, span, [&](int64_t left, int64_t width) {
      run_piece(its_call, kernel, piece.slice(column_axis, left, width),
                folds_rows ? row_axis : column_axis);
    });
  });
}

/// `long_kernel` is for windows of more than longest_float_sum cells.
template <class Kernel>
void pool(const char* name, Kernel kernel, Kernel long_kernel, const FloatImages& x,
          const View<float, 4>& out, const PoolWindow& options, const Context& context) {
  Checks checks(name, context);
  checks.require_cpu();
  const Geometry geometry =
      check_geometry(checks, {x.extent(1), x.extent(2), x.extent(3)}, options);
  const Shape& shape = geometry.out;
  checks.shape({"out", out}, std::array{x.extent(0), shape[0], shape[1], shape[2]});
  checks.output({"out", out});
  checks.input({"x", x});

  const Window& window = geometry.window;
  const Padding& padding = window.padding;
  const auto slide = [&](int64_t Size2d::* along, int64_t extent, int64_t before, int64_t after) {
    const int64_t counted = options.count_include_pad ? 1 : 0;
    return AxisFields{window.size.*along, window.stride.*along, before, -before * counted,
                      extent + after * counted};
  };
  const Part whole{with_one_member(x), with_one_member(out),
                   slide(&Size2d::y, x.extent(1), padding.top, padding.bottom),
                   slide(&Size2d::x, x.extent(2), padding.left, padding.right)};
  // Fewer channels than a vector has take as long.
  const int64_t channels = whole.is_flat() ? shape[2] : std::max<int64_t>(shape[2], 8);
  const int64_t read = std::min(window.size.y, x.extent(1)) * std::min(window.size.x, x.extent(2));
  const double cells = static_cast<double>(x.extent(0) * shape[0] * shape[1]) *
                       static_cast<double>(channels) * static_cast<double>(read + cells_per_window);
  runtime::Call call(context, layers::nanoseconds_on(context, nanoseconds_per_cell * cells));
  if (!is_empty(out)) {
    const bool is_long = window.size.y * window.size.x > longest_float_sum;
    run_in_pieces(call, is_long ? long_kernel : kernel, whole, cells);
  }
}

}  // namespace

Shape layers::pool_shape(const Checks& checks, const Shape& image, const PoolWindow& window) {
  return check_geometry(checks, image, window).out;
}

Shape float_pool_shape(const Shape& image, const PoolWindow& window) {
  return layers::pool_shape(Checks("pool"), image, window);
}

void float_max_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window,
                    const Context& context) {
  pool("float_max_pool", kernels::float_max_pool, kernels::float_max_pool, x, out, window, context);
}

void float_avg_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window,
                    const Context& context) {
  pool("float_avg_pool", kernels::float_avg_pool, kernels::float_avg_pool_long, x, out, window,
       context);
}

}  // namespace sylvite
