#include "tests/cases/tuning.h"

#include "tests/cases/pack_bits/case.h"

namespace sylvite::cases {
namespace {

TuningSuite suite_for(const TunedVariant& variant) {
  const bool unpacks = variant.has("unpack");
  const Type type = unpacks ? type_of<int8_t> : variant.sized_type();
  // `bytes` of values in rows of `columns`.
  const auto matrix = [&](int64_t bytes, int64_t columns) {
    return shape_name({bytes / type.bytes / columns, columns});
  };
  const int64_t large = int64_t{64} << 20, small = variant.on_gpu ? 8 << 20 : 256 << 10;

  TuningSuite suite;
  suite.syntax = "SIZExSIZE...[,axis=AXIS]";
  suite.search = {matrix(large, 4096), matrix(large, 784), matrix(large, 49), matrix(small, 784)};
  suite.held_out = {matrix(large, 1000), matrix(large, 100), matrix(4 * small, 2304)};
  if (variant.on_gpu) {  // Rows that are not aligned have kernels of their own.
    suite.search.push_back(matrix(large, 1001));
    suite.held_out.push_back(matrix(large, 333));
  }
  suite.edges = {"1x1",    "3x31",    "33x32",   "9x33",   "65x7",   "31x129",
                 "64x256", "37x1027", "5x16417", "4129x9", "2x35x67"};
  suite.limit = {unpacks ? Limit::copy : Limit::read};
  const bool by_columns = variant.has("columns") || variant.has("words") || variant.has("across");
  suite.make_case = [=](ShapeText& shape, Placement placement) -> std::unique_ptr<Case> {
    const int rank = shape.sizes().size();
    const auto axis = static_cast<int>(shape.number("axis", rank - (by_columns ? 2 : 1)));
    const PackSpec spec{shape.sizes(), type, {.axis = axis}, placement};
    if (unpacks) {
      return std::make_unique<UnpackBitsCase>(spec);
    }
    return std::make_unique<PackBitsCase>(spec);
  };
  return suite;
}

const TuningSuites registration("pack_bits", suite_for);

}  // namespace
}  // namespace sylvite::cases
