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
  const Window window = layers::pool_window(checks, image, options);
  const Size2d outputs = pool_positions(checks, window, {image[0], image[1]}, options.ceil_mode);
  const Shape out{outputs.y, outputs.x, image[2]};
  layers::check_size(checks, "the kernel", {window.size.y, window.size.x}, 2);
  layers::check_size(checks, "the output", out, 3);
  return {window, out};
}

void pool(const char* name, layers::Pooling reduction, const FloatImages& x,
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

Window layers::pool_window(const Checks& checks, const Shape& image, const PoolWindow& options) {
  const Size2d size = options.kernel_size.value_or(Size2d(image[0], image[1]));
  return with_same_padding(checks, {size, options.stride.value_or(size), 1, options.padding},
                           options.same, image);
}

Shape layers::pool_shape(const Checks& checks, const Shape& image, const PoolWindow& window) {
  return check_geometry(checks, image, window).out;
}

Shape float_pool_shape(const Shape& image, const PoolWindow& window) {
  return layers::pool_shape(Checks("pool"), image, window);
}

void float_max_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window,
                    const Context& context) {
  pool("float_max_pool", layers::Pooling::max, x, out, window, context);
}

void float_avg_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window,
                    const Context& context) {
  pool("float_avg_pool", layers::Pooling::average, x, out, window, context);
}

}  // namespace sylvite
