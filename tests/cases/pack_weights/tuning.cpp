#include "tests/cases/tuning.h"

#include "tests/cases/binary_gemm/case.h"

namespace sylvite::cases {
namespace {

/// A product with few rows and unpacked weights, most of whose time goes into laying them out.
TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "NxDEPTH";
  suite.search = {"1024x4608", "4096x4096", "10000x1024", "128x1152"};
  suite.held_out = {"1000x2304", "3001x777", "512x16000"};
  suite.edges = {"64x1", "65x33", "129x95", "67x513", "47x1100", "1100x290", "17000x40"};
  constexpr int64_t rows = 3;
  suite.limit = {Limit::copy, 1.0 / (8 * rows)};
  const WeightForm form = variant.has("transposed") ? WeightForm::transposed : WeightForm::plain;
  suite.make_case = [form](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(2);
    return std::make_unique<BinaryGemmCase>(GemmSpec{
        .m = rows, .n = sizes[0], .depth = sizes[1], .weights = form, .placement = placement});
  };
  return suite;
}

const TuningSuites registration("pack_weights", suite_for);

}  // namespace
}  // namespace sylvite::cases
