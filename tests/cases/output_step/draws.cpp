// Random calls for the stress tests. Users reach these kernels through the builder.

#include <array>
#include <cmath>
#include <functional>
#include <string>

#include "kernels/output_step.h"
#include "sylvite/sylvite.h"
#include "tests/cases/output_step/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::StepSource;

/// Without its route, a convolution leaves floats to be finished.
std::string check(cases::OutputStepSpec spec, const Context& context) {
  using namespace routes::output_step;
  if (!(spec.source == StepSource::float_conv ? from_sums : from_counts).is_on()) {
    spec.source = StepSource::floats;
  }
  return cases::OutputStepCase(spec).check(context);
}

Operation draw_output_step(Draw& draw) {
  const StepSource source = draw.among({StepSource::floats, StepSource::float_conv,
                                        StepSource::binary_conv, StepSource::binary_conv_in_place});
  const Shape s = draw.sizes({3, 12, 12, 70, 70}, 32);
  // Only whole words take the kernels that convolve.
  const bool has_words = source == StepSource::float_conv || draw.one_in(2);
  const int64_t channels = has_words && draw.one_in(2) ? 32 * packed_words(s[3]) : s[3];
  const int64_t filters = has_words ? 32 * packed_words(s[4]) : s[4];
  const Shape x{s[0], s[1], s[2] + 1, channels};
  const int64_t size = draw.among<int64_t>({1, 3});
  const cases::OutputStepSpec spec =
      cases::with_random_steps({.source = source,
                                .x = x,
                                .filters = filters,
                                .size = size,
                                .options = {.padding = size / 2},
                                .zeros_one_in = draw.among<int64_t>({0, 1, 1000})},
                               draw.random);
  const auto build = [=](Arguments& a) {
    const auto finite = [&](float value) { return std::array{a.value(value, {NAN, INFINITY})}; };
    NetworkBuilder b({x[1], x[2], channels}, ImageLayout::nhwc);
    const auto block = [&](Value in) {
      const Value signs = b.ternary_sign(in, std::array{a.value(0.0F, {NAN})});
      const Value sums = b.binary_conv(signs, a.view<const uint32_t, 4>("filters"), {.padding = 1});
      return b.prelu(b.add(b.affine(sums, finite(0.25F), finite(1)), in), finite(-0.5F));
    };
    return b.build(block(block(b.input())), ImageLayout::nhwc);
  };
  // Bytes, as the largest floats would overflow.
  return {
      {{"x", type_of<int8_t>, x, batched | any_strides},
       {"filters", word, {channels, 3, 3, packed_words(channels)}, free_shape},
       {"out", real, x, batched | output}},
      [=](Arguments& a) { a.prepared([&] { return build(a); }).run(a["x"], a["out"], a.context); },
      std::bind_front(check, spec)};
}

const Operators registration{
    {"NetworkOutputStep", draw_output_step},
};

}  // namespace
}  // namespace sylvite::stress
