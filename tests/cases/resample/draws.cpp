// Random calls for the stress tests. Users reach these kernels through the builder.

#include <cmath>

#include "sylvite/sylvite.h"
#include "tests/cases/resample/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

Operation draw_resample(Draw& draw) {
  const Shape s = draw.sizes({3, 6, 8, 40, 20, 40}, 8);
  const cases::ResampleSpec spec{.in = {s[0], s[1], s[2], s[3]},
                                 .size = {s[4], s[5]},
                                 .blends = draw.one_in(2),
                                 .placement = draw.placement()};
  const auto coordinates = static_cast<Coordinates>(draw.random() % 4);
  const auto mode = static_cast<PadMode>(draw.random() % 4);
  const auto order = draw.among({BlockOrder::channels_last, BlockOrder::channels_first});
  const auto build = [=](Arguments& a) {
    NetworkBuilder b({s[1], s[2], s[3]}, ImageLayout::nhwc);
    Value x = b.pad(b.input(), {a.value(2L, {INT64_MIN, INT64_MAX}), 1, 0, 3},
                    a.value(mode, {PadMode{UINT8_MAX}}), a.value(1.0F, {NAN, INFINITY}));
    x = b.space_to_depth(b.tile(x, pair(a, {2, 3})), pair(a, {2, 3}), a.enumerator(order));
    x = b.depth_to_space(x, {3, 2}, a.enumerator(order));
    x = b.resize(x, {.size = pair(a, spec.size),
                     .sampling = a.enumerator(spec.blends ? Sampling::linear : Sampling::nearest),
                     .coordinates = a.value(coordinates, {Coordinates{UINT8_MAX}})});
    return b.build(x, ImageLayout::nhwc);
  };
  return {{{"x", real, spec.in, batched | any_strides},
           {"out", real, {s[0], s[4], s[5], s[3]}, batched | output}},
          [=](Arguments& a) {
            a.prepared([&] { return build(a); }).run(a["x"], a["out"], a.context);
          },
          checked_by<cases::ResampleCase>(spec)};
}

const Operators registration{
    {"resample", draw_resample},
};

}  // namespace
}  // namespace sylvite::stress
