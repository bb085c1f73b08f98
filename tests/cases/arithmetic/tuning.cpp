#include "tests/cases/tuning.h"

#include "tests/cases/arithmetic/case.h"

namespace sylvite::cases {
namespace {

/// The option that reaches a kernel, from the end of its name.
std::string operation_of(const TunedVariant& variant) {
  if (variant.has("reduce")) {
    return variant.has("add") ? "sum" : std::string(variant.has("max") ? "max" : "min");
  }
  if (variant.has("cube") || variant.has("inverse") || variant.has("power")) {
    return variant.has("cube") ? "power,halves=6"
                               : std::string(variant.has("power") ? "power" : "power,inverse=1");
  }
  const bool is_named = variant.has("combine_") || variant.has("apply_");
  return std::string(is_named ? variant.kernel.substr(variant.kernel.find('_') + 1) : "multiply");
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "NxHxWxC[,op=NAME][,gate=1][,groups=G][,halves=TWICE_THE_EXPONENT][,inverse=1]";
  const std::string options = ",gate=1,op=" + operation_of(variant);
  for (const char* shape : {"1x56x56x64", "1x14x14x256", "1x224x224x3", "1x128x128x2"}) {
    suite.search.push_back(shape + options);
  }
  for (const char* shape : {"1x28x28x128", "4x7x7x512", "1x160x160x3", "1x96x96x4"}) {
    suite.held_out.push_back(shape + options);
  }
  for (const int channels : {1, 2, 3, 7, 8, 15, 16, 17, 33}) {
    suite.edges.push_back("2x3x9x" + std::to_string(channels) + options);
  }
  suite.limit = {Limit::copy};
  suite.make_case = [](ShapeText& shape, Placement placement) {
    const float exponent = static_cast<float>(shape.number("halves", 3)) / 2;
    return std::make_unique<ArithmeticCase>(
        ArithmeticSpec{.name = shape.text("op", "add"),
                       .shape = shape.sizes(4),
                       .b_repeats = shape.number("gate", 0) != 0 ? 0b0110 : 0,
                       .exponent = shape.number("inverse", 0) != 0 ? -0.5F : exponent,
                       .results = shape.number("groups", 1),
                       .has_extremes = false,
                       .in = placement,
                       .out = placement});
  };
  return suite;
}

const TuningSuites registration("arithmetic", suite_for);

}  // namespace
}  // namespace sylvite::cases
