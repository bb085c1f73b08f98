#include "tests/cases/tuning.h"

#include <algorithm>
#include <stdexcept>

#include "tests/cases/layers/case.h"

namespace sylvite::cases {
namespace {

TuningSuite conv_suite(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax =
      "NxHxWxC,filters=O[,k=1][,s=1][,p=0][,groups=1][,pool=1][,out=floats|bits|pixel_bits]";
  suite.search = {"1x64x64x3,filters=32,k=5", "1x32x32x3,filters=64,k=3,p=1",
                  "1x30x30x3,filters=16,k=3", "1x28x28x1,filters=20,k=5",
                  "1x28x28x1,filters=48,k=3", "1x32x32x16,filters=6,k=3"};
  suite.held_out = {"1x96x96x3,filters=64,k=7,s=2,p=3", "1x48x48x3,filters=12,k=3",
                    "1x40x40x3,filters=24,k=3,s=2", "4x16x16x3,filters=96,k=3",
                    "1x56x56x32,filters=2"};
  for (const std::string filters : {"1", "9", "16", "17", "33", "70"}) {
    suite.edges.insert(suite.edges.end(),
                       {"1x3x3x3,k=3,filters=" + filters, "2x5x7x1,k=3,p=1,filters=" + filters});
  }
  suite.edges.insert(suite.edges.end(), {"1x3x9x29,k=3,filters=7", "1x3x9x29,k=3,filters=20",
                                         "1x3x3x29,k=3,filters=33"});
  if (variant.has("planar")) {
    suite.search = {"1x28x28x128,filters=128,groups=32,k=3,p=1", "1x64x64x32,filters=2,k=3,p=1"};
    suite.held_out = {"1x28x28x64,filters=64,groups=32,k=3,p=1"};
    suite.edges = {"2x19x21x32,filters=1,k=3", "1x33x33x24,filters=6,groups=2,k=5,s=2,p=1"};
  } else if (variant.has("planes")) {
    suite.search = {"1x64x64x1,filters=32,pool=2,out=bits", "1x24x24x1,filters=16,pool=2,out=bits"};
    suite.held_out = {"1x32x32x1,filters=64,pool=2,out=bits"};
    suite.edges = {"2x2x2x1,pool=2,out=bits", "1x7x11x1,filters=70,pool=2,out=bits"};
  } else if (variant.has("bits") || variant.has("pixel")) {
    for (std::vector<std::string>* shapes : {&suite.search, &suite.held_out, &suite.edges}) {
      for (std::string& shape : *shapes) {
        shape += variant.has("pixel") ? ",out=pixel_bits" : ",out=bits";
      }
    }
  } else if (variant.has("depthwise")) {
    suite.search = {"1x56x56x64,filters=64,groups=64,k=3,p=1",
                    "1x14x14x256,filters=256,groups=256,k=3"};
    suite.held_out = {"1x56x56x24,filters=24,groups=24,k=3,s=2"};
    suite.edges = {"1x3x3x2,filters=2,groups=2,k=3", "2x5x7x33,filters=33,groups=33,k=3,p=1",
                   "1x17x18x3,filters=3,groups=3,k=17"};
  } else {
    suite.search.insert(suite.search.end(), {"1x28x28x64,filters=128", "1x1x1x512,filters=1000",
                                             "1x1x1x500,filters=10"});
    suite.held_out.insert(suite.held_out.end(),
                          {"64x1x1x512,filters=100", "1x1x1x1024,filters=43"});
  }
  suite.limit = {Limit::multiply_add};
  suite.make_case = [](ShapeText& shape, Placement placement) {
    const int kind = shape.choice<int>("out", {{"floats", 0}, {"bits", 1}, {"pixel_bits", 2}});
    const Shape x = shape.sizes(4);
    const int64_t size = shape.number("k", 1), stride = shape.number("s", 1);
    const int64_t padding = shape.number("p", 0), groups = shape.number("groups", 1);
    const int64_t pool = shape.number("pool", 1), filters = shape.number("filters", 1);
    if (groups > std::min(x[3], filters) ||
        size + (pool - 1) * stride > std::min(x[1], x[2]) + 2 * padding) {
      throw std::invalid_argument("its groups or windows do not fit its images");
    }
    return std::make_unique<FloatConvCase>(
        FloatConvSpec{.x = x,
                      .filters = filters,
                      .size = size,
                      .options = {.stride = stride, .padding = padding, .groups = groups},
                      .thresholded = kind > 0,
                      .pool = pool,
                      .values = kind == 2 ? LayerValues::uint8 : LayerValues::reals,
                      .largest_weight = kind == 2 ? 1 : 0,
                      .placement = placement});
  };
  return suite;
}

TuningSuite pool_suite(bool average) {
  TuningSuite suite;
  suite.syntax = "NxHxWxC[,k=2][,s=2][,p=0]";
  suite.search = {"1x56x56x64", "1x56x56x64,k=3,p=1", "1x7x7x512,k=7",   "1x8x8x50",
                  "1x32x32x16", "1x17x17x256,k=17",   "1x56x56x24,k=56", "1x64x64x3,k=17"};
  suite.held_out = {"1x28x28x128", "1x24x24x20", "8x8x8x256,k=8", "1x28x28x128,k=28"};
  for (const std::string channels : {"1", "9", "17", "33", "65", "129"}) {
    suite.edges.insert(suite.edges.end(),
                       {"2x5x21x" + channels + ",k=3,p=1", "1x3x9x" + channels + ",s=1",
                        "1x15x33x" + channels + ",k=17,p=1"});
  }
  suite.limit = {Limit::read};
  suite.make_case = [average](ShapeText& shape, Placement placement) {
    const PoolWindow window{shape.number("k", 2), shape.number("s", 2), shape.number("p", 0)};
    return std::make_unique<FloatPoolCase>(
        FloatPoolSpec{shape.sizes(4), average, window, placement});
  };
  return suite;
}

TuningSuite rows_suite(RowLayer layer) {
  TuningSuite suite;
  suite.syntax = "ROWSxCHANNELS[,steps=mbrc]";
  suite.search = {"3136x64", "196x256", "1x1000", "64x50", "4096x2", "1000x7"};
  suite.held_out = {"784x128", "128x43", "49x512", "784x5"};
  suite.edges = {"3x1", "2x7", "35x3", "3x9", "2x17", "5x33", "3x65,steps=dbs"};
  suite.limit = {layer == RowLayer::threshold ? Limit::read : Limit::copy};
  suite.make_case = [layer](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(2);
    return std::make_unique<RowLayerCase>(
        RowLayerSpec{layer, sizes[0], sizes[1], shape.text("steps", "mbrc"), placement});
  };
  return suite;
}

TuningSuite suite_for(const TunedVariant& variant) {
  if (variant.has("_pool")) {
    return pool_suite(variant.has("avg"));
  }
  for (const auto& [name, layer] : {std::pair{"pointwise", RowLayer::pointwise},
                                    {"threshold", RowLayer::threshold},
                                    {"bytes", RowLayer::uint8},
                                    {"softmax", RowLayer::softmax}}) {
    if (variant.has(name)) {
      return rows_suite(layer);
    }
  }
  return conv_suite(variant);
}

const TuningSuites registration("layers", suite_for);

}  // namespace
}  // namespace sylvite::cases
