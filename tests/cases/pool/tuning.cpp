#include "tests/cases/tuning.h"

#include "tests/cases/pool/case.h"

namespace sylvite::cases {
namespace {

/// Which kernel a call takes depends on its route, so each list has shapes for every route.
void add_shapes(TuningSuite& suite, const TunedVariant& variant) {
  if (variant.on_gpu && variant.has("team")) {
    suite.search = {"32x7x7x2048,k=7", "32x56x56x72,k=56", "32x28x28x101,k=28",
                    "32x7x7x2048,k=7,layout=nchw", "32x56x56x72,k=56,layout=nchw"};
    suite.held_out = {"16x14x14x480,k=14", "16x40x40x63,k=40", "16x28x28x240,k=28,layout=nchw"};
  } else if (variant.on_gpu) {
    for (const std::string layout : {",layout=nhwc", ",layout=nchw"}) {
      suite.search.insert(
          suite.search.end(),
          {"32x112x112x64,k=3,s=2,p=1" + layout, "32x35x35x288,k=3,s=1,p=1" + layout,
           "32x56x56x24,k=2" + layout, "32x75x75x60,k=3,s=2" + layout});
      suite.held_out.insert(suite.held_out.end(),
                            {"16x55x55x96,k=3,s=2" + layout, "16x57x57x100,k=2" + layout});
    }
  } else if (variant.has("running")) {
    suite.search = {"1x64x20x3,k=201,s=1,p=100", "1x100x30x1,k=255,s=1,p=127"};
    suite.held_out = {"1x50x24x2,k=221,s=1,p=110"};
    suite.edges = {"1x3x9x2,k=41,s=1,p=20", "1x2x3x1,k=15,s=1,p=7"};
  } else if (variant.has("long_sum")) {
    suite.search = {"1x3000x40x1,k=40,s=1", "1x2000x64x1,k=64,s=1"};
    suite.held_out = {"1x2500x50x1,k=50,s=1"};
  } else if (variant.has("pool_sum")) {
    suite.search = {"1x4000x14x1,k=5", "1x3000x5x3,k=5", "1x900x9x8,k=9,s=1"};
    suite.held_out = {"1x5000x12x1,k=12", "1x3000x7x2,k=7"};
  } else if (variant.has("pool_mean_32") || variant.has("paired_mean_32")) {
    suite.search = {"1x14x14x1024,k=14", "1x56x56x64,k=14", "1x900x900x3,k=12,s=50",
                    "1x700x700x8,k=13,s=60"};
    suite.held_out = {"1x20x20x480,k=20", "1x48x48x96,k=12", "1x800x800x4,k=14,s=64"};
  } else if (variant.has("long")) {
    suite.search = {"1x7x7x2048,k=7,layout=nchw", "1x56x56x72,k=56,layout=nchw",
                    "1x256x256x3,k=32,layout=nchw", "1x600x1024x1,k=300,s=1"};
    suite.held_out = {"1x14x14x512,k=14,layout=nchw", "1x28x28x120,k=28,layout=nchw",
                      "1x480x640x1,k=40", "1x500x700x1,k=260,s=2"};
  } else if (variant.has("pick") || variant.has("pool_mean_16")) {
    suite.search = {"1x224x224x3,k=2", "1x224x224x3,k=3,s=2,p=1", "1x112x112x8,k=3,s=2,p=1",
                    "1x56x56x12,k=2"};
    suite.held_out = {"1x480x640x1,k=2", "1x299x299x4,k=3,s=2", "1x150x150x10,k=3,s=2",
                      "1x64x64x14,k=2"};
  } else {
    suite.search = {"1x112x112x64,k=3,s=2,p=1", "1x35x35x288,k=3,s=1,p=1", "1x56x56x128,k=2",
                    "1x7x7x832,k=3,s=1,p=1",    "1x20x20x256,k=5,s=1,p=2", "1x7x7x2048,k=7",
                    "1x28x28x256,k=2",          "1x40x40x64,k=9,s=1,p=4"};
    suite.held_out = {"1x55x55x96,k=3,s=2",       "1x14x14x512,k=2",  "1x28x28x192,k=3,s=1,p=1",
                      "1x19x19x512,k=13,s=1,p=6", "1x14x14x480,k=14", "1x75x75x40,k=2",
                      "1x33x33x48,k=7,s=1,p=3"};
  }
  for (const int channels : {1, 3, 4, 7, 12, 16, 17, 33, 64, 97, 130, 258}) {
    for (const char* window : {",k=2", ",k=3,s=2,p=1", ",k=5,s=1,p=2"}) {
      suite.edges.push_back("1x5x7x" + std::to_string(channels) + window);
    }
  }
  suite.edges.insert(
      suite.edges.end(),
      {"1x3x71x3,k=2", "1x4x70x1,k=2", "1x6x6x17,k=6,layout=nchw", "1x17x19x3,k=17,layout=nchw",
       "1x33x600x1,k=33", "1x259x262x1,k=258,s=1", "1x20x9x1,k=7,s=1", "1x12x9x1,k=5",
       "1x300x40x1,k=40,s=1", "1x12x62x3,k=12,s=50", "1x12x62x7,k=12,s=50", "1x12x12x32,k=12",
       "1x12x24x288,k=12", "2x9x19x5,k=3,s=2,p=1,layout=nchw", "1x5x67x17,k=2,layout=nchw",
       "2x16x16x5,k=16,layout=nchw"});
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax =
      "NxHxWxC,k=KERNEL[,s=STRIDE][,p=PADDING][,layout=nchw][,requantize=no|coarse|fine]";
  add_shapes(suite, variant);
  suite.limit = {Limit::read};

  // A ratio of small numbers is worked in 16-bit lanes, and any other in 32.
  std::vector<std::pair<std::string, float>> scales = {
      {"no", 1}, {"coarse", 0.75F}, {"fine", 0.7312345F}};
  if (variant.has("_32") || variant.has("_16")) {
    std::swap(scales[0], scales[variant.has("_32") ? 2 : 1]);
  }
  suite.make_case = [scales, is_max = variant.has("max")](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(4);
    const int64_t kernel = shape.number("k", 2);
    return std::make_unique<PoolCase>(PoolSpec{
        .images = sizes[0],
        .height = sizes[1],
        .width = sizes[2],
        .channels = sizes[3],
        .is_max = is_max,
        .options = {.kernel_size = kernel,
                    .stride = shape.number("s", kernel),
                    .padding = shape.number("p", 0),
                    .quantization = Quantization{.out_scale = shape.choice("requantize", scales)}},
        .layout = shape.choice<PoolLayout>(
            "layout", {{"nhwc", PoolLayout::nhwc}, {"nchw", PoolLayout::nchw}}),
        .placement = placement,
        .out_placement = placement});
  };
  return suite;
}

const TuningSuites registration("pool", suite_for);

}  // namespace
}  // namespace sylvite::cases
