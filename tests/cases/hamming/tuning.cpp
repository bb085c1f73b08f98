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

TuningSuite suite_for(const TunedVariant& variant) {
  if (variant.has("reverse_bits")) {
    return encoding_suite();
  }
  TuningSuite suite;
  suite.syntax = "QUERIESxROWSxBYTES[,k=10][,rows=random|opposite]";
  for (const std::string bytes : {"8", "16", "32"}) {
    suite.search.insert(suite.search.end(), {"1x20000x" + bytes, "1x2000000x" + bytes});
    suite.held_out.insert(suite.held_out.end(), {"3x50001x" + bytes, "1x700001x" + bytes});
    suite.edges.insert(suite.edges.end(), {"2x1x" + bytes, "1x700x" + bytes + ",k=700"});
  }
  suite.search.insert(suite.search.end(), {"1x20000x48", "1x10000x128", "1x300000x192"});
  suite.held_out.insert(suite.held_out.end(), {"3x20001x96", "1x700001x64", "1x5000x100"});
  suite.edges.insert(suite.edges.end(), {"1x300x17,k=300", "1x300x33,k=300", "2x130x48,k=130",
                                         "1x130x61,k=130", "1x65x8999,rows=opposite"});
  if (variant.has("places")) {
    suite.search = {"1000x10x32", "1000x64x32"};
    suite.held_out = {"777x43x16"};
    suite.edges = {"3x1x8", "17x63x8"};
  }
  if (variant.has("count_hits")) {
    suite.search = {"128x10000x32", "64x5000x128"};
    suite.held_out = {"77x7001x48"};
    suite.edges = {"9x65x12", "131x700x33,k=700"};
  }
  suite.limit = {Limit::read, 1.0 / 8};
  suite.make_case = [](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(3);
    return std::make_unique<SearchCase>(SearchSpec{
        .queries = sizes[0],
        .rows = sizes[1],
        .length = sizes[2],
        .k = shape.number("k", 10),
        .contents = shape.choice<SearchRows>(
            "rows", {{"random", SearchRows::random}, {"opposite", SearchRows::opposite}}),
        .placement = placement});
  };
  return suite;
}

const TuningSuites registration("hamming", suite_for);

}  // namespace
}  // namespace sylvite::cases
