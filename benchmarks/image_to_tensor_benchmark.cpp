#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/image_to_tensor/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::Framing;
using cases::ImageSpec;

constexpr auto conversion = case_of<cases::ImageToTensorCase, ImageSpec>;

/// The limit is a copy of the output.
void add(const std::string& name, const ImageSpec& spec) {
  const int64_t floats = spec.height * spec.width * spec.channels;
  contest("image_to_tensor",
          name + "_" + cases::shape_name({spec.height, spec.width, spec.channels}),
          conversion(spec), {copy_limit(floats * sizeof(float))});
}

ImageOptions imagenet_options() {
  return {.mean = {0.485F, 0.456F, 0.406F}, .std = {0.229F, 0.224F, 0.225F}, .swap_rb = true};
}

const Contests registration([] {
  const ImageOptions imagenet = imagenet_options();
  add("imagenet", {.height = 224, .width = 224, .options = imagenet});
  add("imagenet", {.height = 1080, .width = 1920, .options = imagenet});
  add("imagenet_crop",
      {.height = 299, .width = 299, .options = imagenet, .framing = Framing::crop});
  add("imagenet_no_alpha",
      {.height = 480, .width = 640, .options = imagenet, .framing = Framing::no_alpha});
  add("scaled", {.height = 640, .width = 640});
  add("scaled", {.height = 480, .width = 640, .channels = 1});
  add("scaled", {.height = 480, .width = 640, .channels = 4});
  tiny_call("image_to_tensor_4x4x3", conversion({.height = 4, .width = 4}));
});

const Swept swept("image_to_tensor", [](const Sizes& s) {
  const ImageSpec spec{.height = s["height"],
                       .width = s["width"],
                       .options = s["normalized"] != 0 ? imagenet_options() : ImageOptions{},
                       .framing = s.strided() ? Framing::crop : Framing::whole};
  return Field{conversion(spec), {copy_limit(spec.height * spec.width * 3 * sizeof(float))}};
});

}  // namespace
}  // namespace sylvite::benchmarks
