#include "tests/cases/tuning.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "tests/cases/probe.h"
#include "tests/cases/quaternion/case.h"

namespace sylvite::cases {
namespace {

using Op = QuaternionOperator;

/// No call reaches the generic kernels while the tuned ones are on.
class GenericCase : public QuaternionCase {
 public:
  using QuaternionCase::QuaternionCase;

  void run(const Context& context) override {
    Probe probe;
    probe.switch_off("quaternion/lifted");
    QuaternionCase::run(context);
  }
};

void add_window_shapes(TuningSuite& suite, const TunedVariant& variant) {
  if (variant.on_gpu && variant.shape_class == "few_columns") {
    suite.search = {"1x512x512x8x8,k=3,s=2,p=0", "32x56x56x16x16,k=3", "256x14x14x8x12,k=3"};
    suite.held_out = {"16x128x128x1x8,k=5,s=2", "64x28x28x32x16,k=1", "8x99x99x7x14,k=3,s=2"};
  } else if (variant.on_gpu) {
    suite.search = {"32x28x28x32x32,k=3", "32x14x14x128x128,k=3,s=2", "32x28x28x64x32,k=1"};
    suite.held_out = {"64x7x7x96x80,k=3", "8x57x63x20x24,k=5", "16x14x14x64x64,k=3"};
  } else if (variant.shape_class == "one_column") {
    suite.search = {"1x128x128x1x1,k=3", "8x28x28x8x1,k=5", "1x96x96x16x1,k=2"};
    suite.held_out = {"4x57x63x3x1,k=3", "32x14x14x1x1,k=5", "1x99x99x7x1,k=3,s=2"};
  } else if (variant.shape_class == "few_columns") {
    suite.search = {"1x128x128x2x2,k=3", "8x28x28x8x2,k=5", "1x64x64x16x2,k=2"};
    suite.held_out = {"4x57x63x3x2,k=3", "32x14x14x1x2,k=5", "1x99x99x7x2,k=3,s=2"};
  } else if (variant.has("whole")) {
    suite.search = {"1x224x224x1x8,k=3,s=2", "1x56x56x4x16,k=3", "1x28x28x16x32,k=1"};
    suite.held_out = {"4x57x63x3x12,k=2", "1x99x99x1x20,k=5", "8x14x14x40x40,k=1"};
  } else {
    suite.search = {"1x256x256x8x8,k=3,s=2", "1x28x28x32x32,k=3", "1x28x28x64x64,k=1"};
    suite.held_out = {"16x7x7x24x40,k=3", "1x57x63x3x16,k=5", "1x56x56x16x16,k=3"};
  }
  // Padding keeps 1x1 layers from being read in place. Doubles take other kernels for short sums
  // than for long ones, so there are both. The last two are large enough to be prefetched.
  suite.edges = {
      "1x1x1x1x1,p=1",    "1x5x7x1x2,k=3",      "2x4x5x3x3,k=2,s=2",   "1x3x19x2x5,k=3",
      "3x6x5x17x7,k=3",   "1x7x7x5x37,p=1",     "1x17x18x2x1,k=5,s=3", "1x2x3x70x6,p=1",
      "1x12x11x9x17,k=3", "2x9x9x2x33,k=2,s=2", "9x43x45x1x2,p=1",     "1x1x1x49x1,p=1",
      "1x5x7x6x2,k=3",    "2x4x5x13x3,k=2,s=2", "1x160x160x17x7,p=1",  "1x94x94x57x3,p=1"};
}

/// For the kernels that read 1x1 layers in place. The plan makes the fewer channels the columns
/// of a weight gradient.
void add_pointwise_shapes(TuningSuite& suite, const TunedVariant& variant) {
  const auto with_outputs = [&](std::vector<std::string> shapes) {
    const std::map<std::string_view, std::string> outputs = {
        {"general", "x4"}, {"few_columns", "x2"}, {"one_column", "x1"}};
    for (std::string& shape : shapes) {
      shape += outputs.at(variant.shape_class);
    }
    return shapes;
  };
  const bool is_deep = variant.has("deep");
  suite.search = with_outputs({"1x64x64x4", "8x28x28x8", is_deep ? "1x56x56x64" : "1x96x96x2"});
  suite.held_out = with_outputs({"4x57x63x5", "32x14x14x12", is_deep ? "2x30x30x41" : "1x99x99x3"});
  suite.edges = {"1x1x1x1x1",  "1x1x3x2x2",    "2x4x5x3x3,s=2", "1x3x19x16x5",
                 "1x9x9x5x37", "1x11x13x19x1", "1x1x17x7x6",    "1x2x3x32x11"};
  if (is_deep) {  // Large enough to be prefetched.
    suite.edges.insert(suite.edges.end(), {"1x83x89x67x5", "1x127x131x33x2"});
  }
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax =
      "NxHxWxCIxCO[,k=KERNEL][,s=STRIDE][,p=PADDING][,op=conv|input_grad|weight_grad], with "
      "channels in quaternions";
  if (variant.has("shallow") || variant.has("deep")) {
    add_pointwise_shapes(suite, variant);
  } else {
    add_window_shapes(suite, variant);
  }
  const bool is_double = variant.has("64") && !variant.has("32_into");
  suite.limit = {Limit::multiply_add, is_double ? 2.0 : 1.0};
  std::vector<std::pair<std::string, Op>> operators = {
      {"conv", Op::conv}, {"input_grad", Op::conv_input_grad}, {"weight_grad", Op::weight_grad}};
  if (variant.has("32_into") || variant.has("round") || variant.has("correlate") ||
      variant.has("_sum_") || variant.has("deep")) {
    std::swap(operators.front(), operators.back());
  }
  const bool is_generic = variant.has("generic");
  if (is_generic && !variant.kernel.ends_with("_y")) {
    std::swap(operators[0], operators[variant.kernel.ends_with("_x") ? 1 : 2]);
  }
  suite.make_case = [=](ShapeText& shape, Placement placement) -> std::unique_ptr<Case> {
    const Shape sizes = shape.sizes(5);
    const int64_t kernel = shape.number("k", 1), padding = shape.number("p", kernel / 2);
    if (kernel > std::min(sizes[1], sizes[2]) + 2 * padding) {
      throw std::invalid_argument("its kernel is larger than its padded images");
    }
    const QuaternionSpec spec{
        .images = sizes[0],
        .height = sizes[1],
        .width = sizes[2],
        .in_channels = sizes[3],
        .out_channels = sizes[4],
        .kernel = kernel,
        .options = {.stride = shape.number("s", 1),
                    .padding = padding,
                    .precision = is_double ? Precision::float64 : Precision::float32},
        .op = shape.choice("op", operators),
        .placement = placement};
    return is_generic ? std::make_unique<GenericCase>(spec)
                      : std::make_unique<QuaternionCase>(spec);
  };
  return suite;
}

const TuningSuites registration("quaternion", suite_for);

}  // namespace
}  // namespace sylvite::cases
