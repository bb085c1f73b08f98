#include <algorithm>
#include <array>
#include <tuple>

#include "generators/layers_layout.h"
#include "kernel_table.h"
#include "runtime/call.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"
#include "wrappers/rounding.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

constexpr double nanoseconds_per_cell = 0.05;
/// From here on the channels of one window keep the CPU busy.
constexpr int64_t many_channels = 32;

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
  const Size2d travel = window_travel(window, extent);
  layers::check_size(checks, "the padded image", {size.y + travel.y, size.x + travel.x, image[2]},
                     3);
  layers::check_size(checks, "the kernel", {size.y, size.x}, 2);
  return {window, {outputs.y, outputs.x, image[2]}};
}

template <class Kernel>
void pool(const char* name, Kernel kernel, const FloatImages& x, const View<float, 4>& out,
          const PoolWindow& options, const Context& context) {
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
  const auto [images, rows, columns, channels] = out.extents();
  // An axis whose outputs start at `first`, as the fields of a PoolAxis.
  const auto axis = [&](int64_t Size2d::* along, int64_t extent, int64_t before, int64_t after,
                        int64_t first) {
    const int64_t counted = options.count_include_pad ? 1 : 0, stride = window.stride.*along;
    return std::tuple<int32_t, int32_t, int32_t, int32_t, int32_t>(
        window.size.*along, stride, before - first * stride, -before * counted,
        extent + after * counted);
  };
  // Fewer channels than a vector has take as long.
  const double cells = static_cast<double>(images * rows * columns) *
                       static_cast<double>(std::max<int64_t>(channels, 8)) *
                       static_cast<double>(window.size.y * window.size.x);
  runtime::Call call(context, nanoseconds_per_cell * cells);
  const auto run = [&, images = images, rows = rows](int64_t first, int64_t end, bool is_inside) {
    const auto axes =
        std::tuple_cat(axis(&Size2d::x, x.extent(2), padding.left, padding.right, first),
                       axis(&Size2d::y, x.extent(1), padding.top, padding.bottom, 0));
    // The kernel counts the rows of all its images in 32 bits.
    const int64_t most = max_extent / rows;
    for (int64_t image = 0; image < images && first < end; image += most) {
      const int64_t count = std::min(most, images - image);
      std::apply(
          [&](auto... scalars) {
            call.run(kernel, runtime::ShapeClass::general, x.slice(0, image, count), scalars...,
                     is_inside, out.slice(0, image, count).slice(2, first, end - first));
          },
          axes);
    }
  };

  const int64_t first_inside = ceil_div(padding.left, window.stride.x);
  const int64_t end_inside =
      ceil_div(padding.left + x.extent(2) - window.size.x + 1, window.stride.x);
  if (channels >= many_channels || end_inside - first_inside < pooled_together) {
    return run(0, columns, false);
  }
  run(0, first_inside, false);
  run(first_inside, end_inside, true);
  run(end_inside, columns, false);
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
  pool("float_max_pool", kernels::float_max_pool, x, out, window, context);
}

void float_avg_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window,
                    const Context& context) {
  pool("float_avg_pool", kernels::float_avg_pool, x, out, window, context);
}

}  // namespace sylvite
