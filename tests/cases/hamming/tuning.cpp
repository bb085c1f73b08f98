#include "tests/cases/tuning.h"

#include "tests/cases/hamming/case.h"

namespace sylvite::cases {
namespace {

TuningSuite encoding_suite() {
  TuningSuite suite;
  suite.syntax = "ROWSxLENGTH";
  suite.search = {"2000x384", "1000x1024", "4000x100"};
  suite.held_out = {"1000x768", "3000x250"};
  suite.edges = {"3x1", "5x63", "2x129", "3x257"};
  suite.limit = {Limit::read};
  suite.make_case = [](ShapeText& shape, Placement placement) {
    return std::make_unique<PackBytesCase>(
        PackBytesSpec{.shape = shape.sizes(2), .placement = placement});
  };
  return suite;
}

TuningSuite rescoring_suite(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "QUERIESxCANDIDATESxLENGTH[,rows=10000][,k=10]";
  suite.search = {"32x100x384", "1x1000x1024"};
  suite.held_out = {"7x301x100"};
  suite.edges = {"2x1x2,rows=3", "3x130x65,rows=50,k=130"};
  const bool holds_signs = variant.has("signs");
  const Type value_type = variant.has("bfloat16") ? type_of<BFloat16> : variant.sized_type();
  const Type type = holds_signs ? type_of<uint8_t> : value_type;
  suite.make_case = [=](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(3);
    return std::make_unique<RescoreCase>(RescoreSpec{.queries = sizes[0],
                                                     .rows = shape.number("rows", 10'000),
                                                     .length = sizes[2],
                                                     .candidates = sizes[1],
                                                     .k = shape.number("k", 10),
                                                     .type = type,
                                                     .holds_signs = holds_signs,
                                                     .placement = placement});
  };
  return suite;
}

TuningSuite suite_for(const TunedVariant& variant) {
  if (variant.has("rescore")) {
    return rescoring_suite(variant);
  }
  if (variant.has("reverse_bits")) {
    return encoding_suite();
  }
  TuningSuite suite;
  suite.syntax = "QUERIESxROWSxBYTES[,k=10][,rows=random|opposite][,within=DISTANCE]";
  // In bytes.
  const int64_t size = variant.shape_class == "streaming" ? 60'000'000 : 1'000'000;
  for (const int64_t length : {4, 8, 16, 32, 48, 128, 192}) {
    suite.search.push_back(shape_name({1, size / length, length}));
  }
  for (const int64_t length : {4, 8, 16, 32, 64, 96, 100}) {
    suite.held_out.push_back(shape_name({length % 32 == 0 ? 3 : 1, size / 3 / length + 1, length}));
  }
  for (const std::string bytes : {"4", "8", "16", "32"}) {
    suite.edges.insert(suite.edges.end(), {"2x1x" + bytes, "1x700x" + bytes + ",k=700"});
  }
  suite.edges.insert(suite.edges.end(),
                     {"1x300x9,k=300", "1x300x17,k=300", "1x300x33,k=300", "2x130x48,k=130",
                      "1x130x61,k=130", "1x65x8999,rows=opposite"});
  if (variant.has("places")) {
    suite.search = {"1000x10x32", "1000x64x32"};
    suite.held_out = {"777x43x16"};
    suite.edges = {"3x1x8", "17x63x8"};
  }
  if (variant.has("count_hits")) {
    suite.search = {"128x10000x32", "64x5000x128", "2000x5000x8,within=4", "1000x50000x8,within=2"};
    suite.held_out = {"77x7001x48", "3000x7000x16,within=5"};
    suite.edges = {"9x65x12", "131x700x33,k=700"};
  }
  suite.limit = {Limit::read, 1.0 / 8};
  suite.make_case = [](ShapeText& shape, Placement placement) -> std::unique_ptr<Case> {
    const Shape sizes = shape.sizes(3);
    SearchSpec spec{
        .queries = sizes[0],
        .rows = sizes[1],
        .length = sizes[2],
        .k = shape.number("k", 10),
        .contents = shape.choice<SearchRows>(
            "rows", {{"random", SearchRows::random}, {"opposite", SearchRows::opposite}}),
        .placement = placement};
    if (const int64_t distance = shape.number("within", -1); distance >= 0) {
      spec.k = distance;
      return std::make_unique<RangeCase>(spec);
    }
    return std::make_unique<SearchCase>(spec);
  };
  return suite;
}

const TuningSuites registration("hamming", suite_for);

}  // namespace
}  // namespace sylvite::cases
