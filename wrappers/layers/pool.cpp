#include <array>

#include "schedules/layers/plan.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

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

void pool(const char* name, layers::Reduction reduction, const FloatImages& x,
          const View<float, 4>& out, const PoolWindow& options, const Context& context) {
  Checks checks(name, context);
  checks.require_cpu();
  const Geometry geometry =
      check_geometry(checks, {x.extent(1), x.extent(2), x.extent(3)}, options);
  const Shape& shape = geometry.out;
  checks.shape({"out", out}, std::array{x.extent(0), shape[0], shape[1], shape[2]});
  checks.output({"out", out});
  checks.input({"x", x});
  layers::run_pool(x, geometry.window, reduction, options.count_include_pad, out, context);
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
  pool("float_max_pool", layers::Reduction::max, x, out, window, context);
}

void float_avg_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window,
                    const Context& context) {
  pool("float_avg_pool", layers::Reduction::average, x, out, window, context);
}

}  // namespace sylvite
