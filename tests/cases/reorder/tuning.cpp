#include "tests/cases/tuning.h"

#include "tests/cases/reorder/case.h"

namespace sylvite::cases {
namespace {

void add_transpositions(TuningSuite& suite, bool on_gpu) {
  if (on_gpu) {
    suite.search = {"4096x4096", "32x64x12544", "32x12544x64", "64x256x196", "63x1001x77"};
    suite.held_out = {"3000x5000", "16x128x3136", "64x784x128", "4095x2049"};
  } else {
    // The plan picks the class from the strides, so both ways round are here.
    suite.search = {"64x3136",    "3136x64",    "256x196",  "196x256",  "2x37x2295", "2x2295x37",
                    "8x64x12544", "8x12544x64", "256x4096", "4096x256", "4096x9",    "9x4096"};
    suite.held_out = {"24x3136", "3136x24", "512x49",     "49x512",     "1000x1000", "128x784",
                      "784x128", "333x517", "4x96x20000", "4x20000x96", "1024x1024", "1024x100"};
  }
  suite.edges = {"4x4",      "5x7",    "8x16",  "17x15",  "16x33",  "31x64",   "65x63",
                 "2x129x36", "67x260", "4x515", "1030x9", "64x128", "136x260", "129x255"};
}

/// Runs of an odd number of units, since the GPU copies in the widest unit that divides a run.
void add_strided_copies(TuningSuite& suite, int64_t unit) {
  const auto runs = [unit](int64_t rows, int64_t columns, int64_t units) {
    return shape_name({rows, columns, units * unit}) + ",axes=102";
  };
  suite.search = {runs(1080, 1920, 3), runs(6304, 12, 65), runs(500, 300, 17)};
  suite.held_out = {runs(1000, 999, 5), runs(128, 160, 257)};
  suite.edges = {runs(2, 2, 3), runs(5, 7, 3), runs(33, 17, 5), runs(3, 65, 33), runs(2, 3, 1025)};
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "SIZExSIZE...[,axes=DIGITS]; the default exchanges the last two axes";
  suite.limit = {Limit::copy};
  add_transpositions(suite, variant.on_gpu);
  if (variant.has("pixels") || variant.has("planes")) {
    // The other direction reaches the other kernel, and is left out.
    const auto both_ways = [](const std::string& images, const std::vector<Shape>& frames) {
      std::vector<std::string> shapes;
      for (const Shape& frame : frames) {
        shapes.push_back(images + shape_name({frame[0], frame[1]}));
        shapes.push_back(images + shape_name({frame[1], frame[0]}));
      }
      return shapes;
    };
    suite.search = both_ways("", {{50'176, 3}, {921'600, 3}, {307'200, 4}, {129'600, 2}});
    suite.held_out = both_ways("", {{89'401, 3}, {409'600, 3}, {65'536, 4}});
    suite.edges =
        both_ways("2x", {{16, 3}, {17, 2}, {33, 4}, {63, 3}, {129, 3}, {260, 2}, {257, 4}});
  } else if (variant.has("listed")) {
    suite.search = {"7x11x247x2,axes=2031", "17x37x83x3,axes=3210"};
    suite.held_out = {"31x44x35x3,axes=3120"};
    suite.edges = {"7x3x11x2,axes=3210", "3x5x15x9,axes=1032", "131x2x3x3,axes=3201"};
  } else if (variant.has("copy_strided")) {
    add_strided_copies(suite, variant.has("128") ? 16 : variant.sized_type().bytes);
  } else if (variant.has("transpose_runs")) {
    suite.search = {"480x640x3,axes=102", "224x224x3,axes=102"};
    suite.held_out = {"333x517x3,axes=102"};
    suite.edges = {"8x8x3,axes=102", "9x13x3,axes=102", "131x9x3,axes=102"};
  } else if (variant.has("copy_runs")) {
    suite.search = {"197x12x64,axes=102", "480x640x5,axes=102", "224x14x48,axes=102",
                    "500x300x9,axes=102"};
    suite.held_out = {"128x16x256,axes=102", "300x200x6,axes=102", "77x8x100,axes=102"};
    suite.edges.clear();
    for (const int run : {3, 5, 7, 12, 16, 17, 31, 32, 33, 64, 65, 128, 129, 257, 515}) {
      suite.edges.push_back("5x7x" + std::to_string(run) + ",axes=102");
    }
  }
  const Type type =
      variant.has("copy") || variant.has("runs") ? type_of<uint8_t> : variant.sized_type();
  suite.make_case = [type](ShapeText& shape, Placement placement) {
    // The digits name the last axes.
    const std::string digits = shape.text("axes", "10");
    const int outer = shape.sizes().size() - static_cast<int>(digits.size());
    Shape axes;
    for (int axis = 0; axis < outer; ++axis) {
      axes.push_back(axis);
    }
    for (const char digit : digits) {
      axes.push_back(std::max(outer, 0) + digit - '0');
    }
    return std::make_unique<PermuteCase>(
        PermuteSpec{shape.sizes(), axes, type, placement, placement});
  };
  return suite;
}

const TuningSuites registration("reorder", suite_for);

}  // namespace
}  // namespace sylvite::cases
