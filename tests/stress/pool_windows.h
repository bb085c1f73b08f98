// The windows of the quantized pools and of the float ones.
#pragma once

#include "sylvite/pool.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {

inline constexpr WindowRules pool_windows{.pads_less_than_its_size = true};

inline PoolWindow draw_pool_window(Draw& draw, const Geometry& g) {
  if (draw.one_in(10)) {
    return {};
  }
  return {g.window.size, g.window.stride, g.window.padding, draw.one_in(2), draw.one_in(2)};
}

template <class Options>
Options with_window(Arguments& a, Options options) {
  for (std::optional<Size2d>* size : {&options.kernel_size, &options.stride}) {
    if (size->has_value()) {
      *size = pair(a, **size);
    }
  }
  options.padding = padding(a, options.padding);
  return options;
}

}  // namespace sylvite::stress
