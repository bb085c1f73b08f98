#include <array>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/binary_conv/case.h"
#include "tests/cases/binary_gemm/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::BinaryConvSpec;
using cases::ConvOutput;

constexpr auto convolution = case_of<cases::BinaryConvCase, BinaryConvSpec>;

/// The product of the same size, with its patches already gathered and nothing to correct.
Rival gemm_limit(const BinaryConvSpec& spec) {
  return sylvite_in("gemm_limit", Context::cpu(1), [spec] {
    const int64_t depth = spec.kernel.y * spec.kernel.x * spec.channels / spec.options.groups;
    const auto products = static_cast<int64_t>(cases::BinaryConvCase(spec).work());
    return std::make_shared<cases::BinaryGemmCase>(
        cases::GemmSpec{.m = products / spec.outputs / depth,
                        .n = spec.outputs,
                        .depth = depth,
                        .output = spec.output == ConvOutput::f32 ? cases::GemmOutput::f32
                                                                 : cases::GemmOutput::i32});
  });
}

void layer_contest(const std::string& suite, const BinaryConvSpec& spec,
                   std::vector<Rival> rivals = {}) {
  std::string shape =
      cases::shape_name({spec.images, spec.image.y, spec.image.x, spec.channels, spec.outputs}) +
      "_k" + std::to_string(spec.kernel.y);
  for (const auto& [label, value] : {std::pair{"_s", spec.options.stride.y},
                                     {"_g", spec.options.groups},
                                     {"_pool", spec.pool.y}}) {
    shape += value > 1 ? label + std::to_string(value) : "";
  }
  rivals.push_back(gemm_limit(spec));
  contest(suite, shape, convolution(spec), rivals);
}

void add_resnet_layers() {
  for (const auto& [image, channels, outputs] : {std::array<int64_t, 3>{56, 64, 64},
                                                 {56, 64, 128},
                                                 {28, 128, 128},
                                                 {28, 128, 256},
                                                 {14, 256, 256},
                                                 {14, 256, 512},
                                                 {7, 512, 512}}) {
    BinaryConvSpec spec{.image = image,
                        .channels = channels,
                        .outputs = outputs,
                        .kernel = 3,
                        .options = {.stride = outputs / channels, .padding = 1}};
    layer_contest("binary_conv", spec);
    spec.output = ConvOutput::bits;
    layer_contest("binary_conv_bits", spec);
    spec.output = ConvOutput::f32;
    layer_contest("binary_conv_float", spec);
    if (image == 14 && channels == outputs) {
      spec.images = 8;
      layer_contest("binary_conv_threads", spec, {two_threads(convolution(spec))});
    }
  }
}

/// Those of small published networks, and grouped ones.
void add_other_layers() {
  for (const auto& [image, channels, outputs, kernel, padding, pool, groups] :
       {std::array<int64_t, 7>{28, 16, 32, 2, 0, 1, 1},
        {12, 20, 50, 5, 0, 2, 1},
        {30, 32, 64, 5, 0, 2, 1},
        {28, 48, 96, 3, 1, 1, 1},
        {2, 512, 512, 3, 1, 1, 1},
        {27, 32, 43, 27, 0, 1, 1},
        {1, 1024, 1024, 1, 0, 1, 1},
        {1, 64, 64, 1, 0, 1, 1},
        {28, 128, 128, 3, 1, 1, 4},
        {28, 128, 128, 3, 1, 1, 128}}) {
    layer_contest("binary_conv_layers", {.image = image,
                                         .channels = channels,
                                         .outputs = outputs,
                                         .kernel = kernel,
                                         .options = {.padding = padding, .groups = groups},
                                         .output = ConvOutput::bits,
                                         .pool = pool});
  }
}

void add_pooling() {
  for (const cases::BitPoolSpec& spec :
       {cases::BitPoolSpec{1, 112, 2, {.size = 3, .stride = 2, .padding = 1}},
        {1, 28, 8, {.size = 2, .stride = 2}}}) {
    contest("max_pool_bits", cases::shape_name({spec.image.y, spec.image.x, 32 * spec.words}),
            case_of<cases::BitPoolCase>(spec),
            {read_limit(spec.image.y * spec.image.x * spec.words * 4)});
  }
}

const Contests registration([] {
  add_resnet_layers();
  add_other_layers();
  add_pooling();
});

Field swept_convolution(const Sizes& s, int64_t channels, int64_t outputs, int64_t groups) {
  const Window window = s.window();
  BinaryConvSpec spec{
      .images = s["images"],
      .image = {s["height"], s["width"]},
      .channels = groups * channels,
      .outputs = groups * outputs,
      .kernel = window.size,
      .options = {.stride = window.stride, .padding = window.padding, .groups = groups},
      .placement = s.placement()};
  if (!s.is("output", "int32")) {
    spec.output = s.is("output", "bits") ? ConvOutput::bits : ConvOutput::f32;
  }
  const int64_t dots = s.positions() * spec.outputs;
  return {convolution(spec),
          {popcount_limit(static_cast<double>(dots * window.size.y * window.size.x * channels)),
           copy_limit(spec.output == ConvOutput::bits ? dots / 8 : dots * 4)}};
}

const Swept swept_dense("binary_conv2d", [](const Sizes& s) {
  return swept_convolution(s, s["channels"], s["outputs"], s["groups"]);
});
const Swept swept_depthwise("binary_conv2d_depthwise", [](const Sizes& s) {
  return swept_convolution(s, 1, 1, s["channels"]);
});
const Swept swept_pooling("max_pool_bits", [](const Sizes& s) {
  const cases::BitPoolSpec spec{.images = s["images"],
                                .image = {s["height"], s["width"]},
                                .words = s["channels"],
                                .window = s.window(),
                                .placement = s.placement()};
  return Field{case_of<cases::BitPoolCase>(spec), {read_limit(4 * elements(s.images()))}};
});

}  // namespace
}  // namespace sylvite::benchmarks
