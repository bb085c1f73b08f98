// Takes a checked Window to the axes that plans work with, and those to a kernel.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "generators/window_axis.h"
#include "runtime/call.h"
#include "sylvite/window.h"

namespace sylvite {

/// The cells from the first tap of a window to its last.
constexpr Size2d dilated_size(const Window& window) {
  return {window.dilation.y * (window.size.y - 1) + 1, window.dilation.x * (window.size.x - 1) + 1};
}

struct WindowAxes {
  WindowAxis<int64_t> y, x;

  [[nodiscard]] constexpr int64_t taps() const { return y.taps * x.taps; }
};

constexpr WindowAxes window_axes(const Window& window, Size2d image, Size2d positions) {
  return {
      {image.y, positions.y, window.size.y, window.stride.y, window.dilation.y, window.padding.top},
      {image.x, positions.x, window.size.x, window.stride.x, window.dilation.x,
       window.padding.left}};
}

/// Call::run for a kernel that takes axes, each as an `Input<int32_t[window_axis_fields]>`.
template <class Function, class... Arguments>
void run_with_axes(runtime::Call& call, runtime::Kernel<Function> kernel,
                   runtime::ShapeClass shape_class, const Arguments&... arguments) {
  const auto fields_of = []<class Argument>(const Argument& argument) {
    if constexpr (std::is_same_v<Argument, WindowAxis<int64_t>>) {
      const auto narrow = [](auto... field) { return std::tuple(static_cast<int32_t>(field)...); };
      const auto [cells, positions, taps, stride, dilation, before] = argument;
      return narrow(cells, positions, taps, stride, dilation, before);
    } else {
      return std::tie(argument);
    }
  };
  std::apply([&](const auto&... fields) { call.run(kernel, shape_class, fields...); },
             std::tuple_cat(fields_of(arguments)...));
}

}  // namespace sylvite
