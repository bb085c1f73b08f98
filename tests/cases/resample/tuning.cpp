#include "tests/cases/tuning.h"

#include <stdexcept>

#include "tests/cases/resample/case.h"

namespace sylvite::cases {
namespace {

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "NxHxWxCxOHxOW[,linear=1]";
  const std::string options = variant.has("blend") ? ",linear=1" : "";
  for (const char* shape : {"1x28x28x128x56x56", "1x32x32x21x256x256", "1x112x112x3x224x224"}) {
    suite.search.push_back(shape + options);
  }
  for (const char* shape : {"1x14x14x256x28x28", "1x56x56x64x58x58", "1x128x128x1x256x256"}) {
    suite.held_out.push_back(shape + options);
  }
  for (const int channels : {1, 2, 3, 4, 7, 8, 15, 16, 17}) {
    suite.edges.push_back("2x3x5x" + std::to_string(channels) + "x7x4" + options);
  }
  suite.limit = {Limit::copy};
  suite.make_case = [](ShapeText& shape, Placement placement) {
    const Shape s = shape.sizes(6);
    if (std::ranges::min(s) < 1) {
      throw std::invalid_argument("no size may be 0");
    }
    return std::make_unique<ResampleCase>(ResampleSpec{.in = {s[0], s[1], s[2], s[3]},
                                                       .size = {s[4], s[5]},
                                                       .blends = shape.number("linear", 0) != 0,
                                                       .is_scattered = false,
                                                       .placement = placement});
  };
  return suite;
}

const TuningSuites registration("resample", suite_for);

}  // namespace
}  // namespace sylvite::cases
