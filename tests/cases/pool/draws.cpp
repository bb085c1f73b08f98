// Random calls for the stress tests.

#include <cmath>

#include "sylvite/sylvite.h"
#include "tests/cases/pool/case.h"
#include "tests/stress/draw.h"
#include "tests/stress/pool_windows.h"

namespace sylvite::stress {
namespace {

template <bool IsMax>
Operation draw_pool(Draw& draw) {
  const Geometry g = draw.geometry(pool_windows, {300, 1}, 1);
  const PoolWindow w = draw_pool_window(draw, g);
  cases::PoolSpec spec = cases::varied({g.images,
                                        g.image.y,
                                        g.image.x,
                                        g.channels[0],
                                        IsMax,
                                        {w.kernel_size, w.stride, w.padding, w.ceil_mode},
                                        draw.among({PoolLayout::nhwc, PoolLayout::nchw})},
                                       draw.random);
  const int64_t lowest = spec.type == type_of<int8_t> ? INT8_MIN : 0, highest = lowest + UINT8_MAX;
  if (spec.options.rounding == Rounding::nearest_even && draw.one_in(4)) {
    spec.options.quantization = FixedPointQuantization{
        draw.random.between(lowest, highest), draw.random.between(lowest, highest),
        draw.among({1 << 30, INT32_MAX, static_cast<int32_t>(draw.random.between(1, INT32_MAX))}),
        draw.among({0, 0, 1, 1, -1, -3, 5, 40, -40, INT32_MIN, INT32_MAX})};
  }
  const auto call = [=](Arguments& a) {
    PoolOptions options = with_window(a, spec.options);
    const auto code = [&](int64_t& value) { value = a.number(value, lowest, highest); };
    if (auto* scales = std::get_if<Quantization>(&options.quantization)) {
      scales->scale = a.value(scales->scale, {0.0F, -1.0F, 1e-40F, NAN, INFINITY});
      scales->out_scale = a.value(scales->out_scale, {0.0F, -1.0F, 1e-40F, NAN, INFINITY});
      code(scales->zero_point);
    } else {
      auto& fixed = std::get<FixedPointQuantization>(options.quantization);
      fixed.multiplier = a.value(fixed.multiplier, {0, INT32_MIN});
      code(fixed.input_offset);
      code(fixed.output_offset);
    }
    options.clamp = a.value(options.clamp, {Clamp{2, 1}, Clamp{lowest - 1, 1}, Clamp{1, 256}});
    options.rounding = a.enumerator(options.rounding);
    (IsMax ? max_pool2d : avg_pool2d)(a["x"], a["out"], a.enumerator(spec.layout), options,
                                      a.context);
  };
  return {{{"x", spec.type, spec.shape(), batched | free_shape},
           {"out", spec.type, avg_pool2d_shape(spec.shape(), spec.layout, spec.options),
            batched | output}},
          call,
          checked_by<cases::PoolCase>(spec)};
}

Operation draw_pool_with_options(Draw& draw) {
  const cases::PoolSpec spec = cases::random_pool_with_options(draw.random);
  const auto call = [=](Arguments& a) {
    PoolOptions options = with_window(a, spec.options);
    options.dilation = pair(a, options.dilation);
    options.divisor_override = a.value(options.divisor_override, {0, INT64_MIN, max_extent + 1});
    (spec.is_max ? max_pool2d : avg_pool2d)(a["x"], a["out"], spec.layout, options, a.context);
  };
  return {{{"x", spec.type, spec.shape(), batched | free_shape},
           {"out", spec.type, max_pool2d_shape(spec.shape(), spec.layout, spec.options),
            batched | output}},
          call,
          checked_by<cases::PoolCase>(spec)};
}

const Operators registration{
    {"avg_pool2d", draw_pool<false>},
    {"max_pool2d", draw_pool<true>},
    {"pool_with_options", draw_pool_with_options},
};

}  // namespace
}  // namespace sylvite::stress
