#include <algorithm>
#include <stdexcept>

#include "tests/cases/quaternion.h"
#include "tests/cases/tuning.h"

namespace sylvite::cases {
namespace {

using Op = QuaternionOperator;

void add_timed_shapes(TuningSuite& suite, const TunedVariant& variant) {
  if (variant.on_gpu && variant.shape_class == "few_columns") {
    suite.search = {"1x512x512x8x8,k=3,s=2,p=0", "32x56x56x16x16,k=3", "256x14x14x8x12,k=3"};
    suite.held_out = {"16x128x128x1x8,k=5,s=2", "64x28x28x32x16,k=1", "8x99x99x7x14,k=3,s=2"};
  } else if (variant.on_gpu) {
    suite.search = {"32x28x28x32x32,k=3", "32x14x14x128x128,k=3,s=2", "32x28x28x64x32,k=1"};
    suite.held_out = {"64x7x7x96x80,k=3", "8x57x63x20x24,k=5", "16x14x14x64x64,k=3"};
  } else if (variant.shape_class == "one_column") {
    suite.search = {"1x128x128x1x1,k=3", "8x28x28x8x1,k=5", "1x96x96x16x1,k=1"};
    suite.held_out = {"4x57x63x3x1,k=3", "32x14x14x1x1,k=5", "1x99x99x7x1,k=3,s=2"};
  } else if (variant.shape_class == "few_columns") {
    suite.search = {"1x128x128x2x2,k=3", "8x28x28x8x2,k=5", "1x64x64x16x2,k=1"};
    suite.held_out = {"4x57x63x3x2,k=3", "32x14x14x1x2,k=5", "1x99x99x7x2,k=3,s=2"};
  } else {
    suite.search = {"1x256x256x8x8,k=3,s=2", "1x28x28x32x32,k=3", "1x28x28x64x64,k=1"};
    suite.held_out = {"16x7x7x24x40,k=3", "1x57x63x3x16,k=5", "1x56x56x16x16,k=3"};
  }
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax =
      "NxHxWxCIxCO[,k=KERNEL][,s=STRIDE][,p=PADDING][,op=conv|input_grad|weight_grad], with "
      "channels in quaternions";
  add_timed_shapes(suite, variant);
  suite.edges = {
      "1x1x1x1x1",           "1x5x7x1x2,k=3",
      "2x4x5x3x3,k=2,s=2",   "1x3x19x2x5,k=3",
      "3x6x5x17x7,k=3",      "1x9x9x5x37,k=1",
      "1x17x18x2x1,k=5,s=3", "1x2x3x70x6,k=1",
      "1x12x11x9x17,k=3",    "2x9x9x2x33,k=2,s=2",
      "9x45x47x1x2,k=1",     "1x160x160x17x7,k=1"};  // The last is large enough to be prefetched.
  const bool is_double = variant.has("64") && !variant.has("32_into");
  suite.limit = {Limit::multiply_add, is_double ? 2.0 : 1.0};
  std::vector<std::pair<std::string, Op>> operators = {
      {"conv", Op::conv}, {"input_grad", Op::conv_input_grad}, {"weight_grad", Op::weight_grad}};
  if (variant.has("32_into") || variant.has("round") || variant.has("correlate") ||
      variant.has("_sum_")) {
    std::swap(operators.front(), operators.back());
  }
  suite.make_case = [=](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(5);
    const int64_t kernel = shape.number("k", 1), padding = shape.number("p", kernel / 2);
    if (kernel > std::min(sizes[1], sizes[2]) + 2 * padding) {
      throw std::invalid_argument("its kernel is larger than its padded images");
    }
    return std::make_unique<QuaternionCase>(QuaternionSpec{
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
        .placement = placement});
  };
  return suite;
}

const TuningSuites registration("quaternion", suite_for);

}  // namespace
}  // namespace sylvite::cases
