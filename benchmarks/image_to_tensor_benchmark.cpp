#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "tests/cases/image_to_tensor.h"

namespace sylvite::benchmarks {
namespace {

using cases::Framing;
using cases::ImageSpec;

MakeCase conversion(const ImageSpec& spec) {
  return [spec] { return std::make_shared<cases::ImageToTensorCase>(spec); };
}

/// The limit is a copy of the output.
void add(const std::string& name, const ImageSpec& spec) {
  const int64_t floats = spec.height * spec.width * spec.channels;
  contest("image_to_tensor",
          name + "_" + cases::shape_name({spec.height, spec.width, spec.channels}),
          conversion(spec), {copy_limit(floats * sizeof(float))});
}

const Contests registration([] {
  const ImageOptions imagenet = {
      .mean = {0.485F, 0.456F, 0.406F}, .std = {0.229F, 0.224F, 0.225F}, .swap_rb = true};
  add("imagenet", {.height = 224, .width = 224, .options = imagenet});
  add("imagenet", {.height = 1080, .width = 1920, .options = imagenet});
  add("imagenet_crop",
      {.height = 299, .width = 299, .options = imagenet, .framing = Framing::crop});
  add("imagenet_no_alpha",
      {.height = 480, .width = 640, .options = imagenet, .framing = Framing::no_alpha});
  add("scaled", {.height = 640, .width = 640});
  add("scaled", {.height = 480, .width = 640, .channels = 1});
  add("scaled", {.height = 480, .width = 640, .channels = 4});
  contest("tiny_call", "image_to_tensor_4x4x3", conversion({.height = 4, .width = 4}),
          {copy_limit(size_t{16} * 1024, "memcpy_16k")});
});

}  // namespace
}  // namespace sylvite::benchmarks
