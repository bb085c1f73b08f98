#include "tests/cases/tuning.h"

#include <algorithm>
#include <stdexcept>

#include "tests/cases/output_step/case.h"

namespace sylvite::cases {
namespace {

std::unique_ptr<Case> make_case(StepSource source, ShapeText& shape, Placement placement) {
  using enum Arithmetic;
  const Shape x = shape.sizes(4);
  const int64_t size = shape.number("k", 1), stride = shape.number("s", 1);
  const int64_t groups = shape.number("groups", 1), filters = shape.number("filters", x[3]);
  const int64_t planes = shape.number("planes", 1);
  if (std::min({std::ranges::min(x), size, stride, groups, filters}) < 1 || planes < 0 ||
      x[3] % groups != 0 || filters % groups != 0 || size > 2 * std::min(x[1], x[2]) + 1) {
    throw std::invalid_argument("its sizes must be positive, and its groups and windows must fit");
  }
  return std::make_unique<OutputStepCase>(OutputStepSpec{
      .source = source,
      .x = x,
      .filters = filters,
      .size = size,
      .options = {.stride = stride, .padding = size / 2, .groups = groups},
      .steps = shape.choice<std::vector<Arithmetic>>(
          "steps",
          {{"residual", {scale, offset, add_first}}, {"all", all_steps(multiply)}, {"none", {}}}),
      .planes = planes,
      .placement = placement});
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "NxHxWxC[,filters=C][,k=1][,s=1][,groups=1][,steps=residual|all|none][,planes=1]";
  StepSource source = StepSource::floats;
  if (variant.has("depthwise")) {
    source = StepSource::float_conv;
    suite.search = {"1x56x56x64,k=3,s=2,groups=64", "1x14x14x256,k=3,groups=256",
                    "1x112x112x16,k=3,s=2,groups=16"};
    suite.held_out = {"1x28x28x128,k=3,groups=128", "1x56x56x48,k=3,groups=48"};
    suite.edges = {"2x3x5x32,k=3,groups=32", "1x1x2x80,groups=80", "1x3x3x16,groups=16"};
  } else if (variant.has("sums")) {
    source = StepSource::float_conv;
    suite.search = {"1x112x112x3,filters=64,k=7,s=2", "1x28x28x64,filters=128",
                    "1x7x7x256,filters=512", "1x112x112x3,filters=16,k=3,s=2"};
    suite.held_out = {"1x96x96x3,filters=32,k=3", "1x14x14x128,filters=256",
                      "1x28x28x32,filters=48"};
    suite.edges = {"2x3x5x3,filters=32,k=3", "1x1x2x300,filters=80", "1x3x3x2,filters=16"};
  } else if (variant.has("counts") || variant.has("mismatches")) {
    source = variant.has("counts") ? StepSource::binary_conv : StepSource::binary_conv_in_place;
    // Channels that fill no word are never counted in place.
    suite.search = {"1x56x56x64,k=3", "1x14x14x256,k=3", "1x28x28x128", "1x28x28x80,k=3"};
    suite.held_out = {"1x28x28x128,k=3", "1x7x7x512,k=3", "1x14x14x176,k=3"};
    suite.edges = {"2x3x5x32,k=3", "1x1x9x64,planes=2", "2x3x5x33,k=3", "1x1x1x70,planes=3"};
  } else {
    suite.search = {"1x56x56x64", "1x14x14x256", "1x56x56x24"};
    suite.held_out = {"1x28x28x128", "1x28x28x80"};
    suite.edges = {"2x3x5x1", "1x1x1x32", "1x3x3x65,planes=3", "1x1x7x95,planes=2"};
  }
  for (std::string& shape : suite.edges) {
    shape += ",steps=all";
  }
  const Limit::Kind products =
      source == StepSource::float_conv ? Limit::multiply_add : Limit::popcount;
  suite.limit = {source == StepSource::floats ? Limit::copy : products};
  suite.make_case = std::bind_front(make_case, source);
  return suite;
}

const TuningSuites registration("output_step", suite_for);

}  // namespace
}  // namespace sylvite::cases
