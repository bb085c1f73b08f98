// Random calls for the stress tests.

#include <cmath>
#include <vector>

#include "sylvite/sylvite.h"
#include "tests/cases/image_to_tensor/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

Operation draw_image_to_tensor(Draw& draw) {
  const int64_t channels = draw.among({1, 2, 3, 3, 3, 4, 4, 5, 9});
  const Shape s = draw.sizes({3, 100, 700}, 2 * channels);
  const cases::ImageSpec spec{s[0],
                              s[1],
                              s[2],
                              channels,
                              cases::random_image_options(channels, draw.random),
                              static_cast<cases::Framing>(draw.random() % 4),
                              draw.placement(),
                              draw.placement()};
  return {{{"image", type_of<uint8_t>, {s[0], s[1], s[2], channels}, batched | any_strides},
           {"out", real, {s[0], channels, s[1], s[2]}, batched | output}},
          [=](Arguments& a) {
            const ImageOptions& o = spec.options;
            const std::vector<float> too_many(channels + 1, 1);
            image_to_tensor(a["image"], a["out"],
                            {a.value(o.scale, {NAN, 1e21, -1e-21, INFINITY}),
                             a.value(o.mean, {too_many, {NAN}, {INFINITY}}),
                             a.value(o.std, {too_many, {NAN}, {0.0F}, {-0.0F}}), o.swap_rb},
                            a.context);
          },
          checked_by<cases::ImageToTensorCase>(spec)};
}

Operation draw_resize(Draw& draw) {
  cases::ImageSpec spec = cases::random_resizing_spec(draw.random);
  const Size2d size = spec.options.size.value_or(Size2d(spec.height, spec.width));
  spec.options.size = size;
  return {{{"image",
            spec.type,
            {spec.batch, spec.height, spec.width, spec.channels},
            batched | any_strides | free_shape},
           {"out", real, {spec.batch, spec.channels, size.y, size.x}, batched | output}},
          [=](Arguments& a) {
            ImageOptions options = spec.options;
            options.size = pair(a, size);
            options.fit = a.value(options.fit, {Fit{3}, Fit{UINT8_MAX}});
            options.fill = a.value(options.fill, {NAN, INFINITY});
            image_to_tensor(a["image"], a["out"], options, a.context);
          },
          checked_by<cases::ImageToTensorCase>(spec)};
}

const Operators registration{
    {"image_to_tensor", draw_image_to_tensor},
    {"resize", draw_resize},
};

}  // namespace
}  // namespace sylvite::stress
