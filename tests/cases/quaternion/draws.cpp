// Random calls for the stress tests.

#include "sylvite/sylvite.h"
#include "tests/cases/quaternion/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::QuaternionOperator;

template <QuaternionOperator Op>
Operation draw_quaternions(Draw& draw) {
  using enum QuaternionOperator;
  const Geometry g = draw.geometry({.takes_vast_padding = true}, {40, 40}, 16);
  const cases::QuaternionSpec spec{
      .images = g.images,
      .height = g.image.y,
      .width = g.image.x,
      .in_channels = g.channels[0],
      .out_channels = g.channels[1],
      .kernel = g.window.size,
      .options = {g.window.stride, g.window.padding,
                  draw.among({WeightSide::right, WeightSide::left}),
                  draw.among({Precision::float64, Precision::float32})},
      .op = Op,
      .placement = draw.placement(),
      .seed = draw.random()};
  const auto call = [=](Arguments& a) {
    const QuaternionOptions& o = spec.options;
    const QuaternionOptions options{pair(a, o.stride), padding(a, o.padding),
                                    a.enumerator(o.weight_side), a.enumerator(o.precision)};
    const auto x = a.view<float, 5>("x"), y = a.view<float, 5>("y"), w = a.view<float, 5>("w");
    switch (Op) {
      case conv:
        return quaternion_conv2d(x, w, y, options, a.context);
      case conv_input_grad:
        return quaternion_conv2d_input_grad(y, w, x, options, a.context);
      case transposed:
        return quaternion_conv_transpose2d(y, w, x, options, a.context);
      case transposed_input_grad:
        return quaternion_conv_transpose2d_input_grad(x, w, y, options, a.context);
      default:
        return quaternion_conv2d_weight_grad(x, y, w, Op != weight_grad, options, a.context);
    }
  };
  constexpr int to_x = Op == conv_input_grad || Op == transposed ? output : 0;
  constexpr int to_y = Op == conv || Op == transposed_input_grad ? output : 0;
  return {{{"x", real, spec.x_shape(), batched | free_shape | to_x},
           {"y", real, spec.y_shape(), batched | to_y},
           {"w", real, spec.w_shape(), free_shape | (output - to_x - to_y)}},
          call,
          checked_by<cases::QuaternionCase>(spec)};
}

const Operators registration{
    {"quaternion_conv2d", draw_quaternions<QuaternionOperator::conv>},
    {"quaternion_conv2d_input_grad", draw_quaternions<QuaternionOperator::conv_input_grad>},
    {"quaternion_conv_transpose2d", draw_quaternions<QuaternionOperator::transposed>},
    {"quaternion_conv_transpose2d_input_grad",
     draw_quaternions<QuaternionOperator::transposed_input_grad>},
    {"quaternion_conv2d_weight_grad", draw_quaternions<QuaternionOperator::weight_grad>},
    {"quaternion_conv2d_weight_grad, transposed",
     draw_quaternions<QuaternionOperator::transposed_weight_grad>},
};

}  // namespace
}  // namespace sylvite::stress
