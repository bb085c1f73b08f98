#include "tests/cases/tuning.h"

#include "tests/cases/binary_conv/case.h"
#include "tests/cases/probe.h"

namespace sylvite::cases {
namespace {

/// Hardly any call reaches a generic kernel while the other routes are on.
class GenericConvCase : public BinaryConvCase {
 public:
  using BinaryConvCase::BinaryConvCase;

  void run(const Context& context) override {
    Probe probe;
    for (const char* route :
         {"binary_conv/gathered", "binary_conv/depthwise", "binary_conv/direct"}) {
      probe.switch_off(route);
    }
    BinaryConvCase::run(context);
  }
};

ConvOutput output_of(const TunedVariant& variant) {
  if (variant.has("f32")) {
    return ConvOutput::f32;
  }
  return variant.has("bits") ? ConvOutput::bits : ConvOutput::i32;
}

TuningSuite pooling_suite() {
  return {.syntax = "NxHxWxWORDS[,k=SIZE][,stride=S][,pad=P]",
          .search = {"1x112x112x2,k=3,pad=1", "8x56x56x4", "32x14x14x16"},
          .held_out = {"4x55x55x3,k=3", "1x224x224x1", "16x13x13x8,k=3"},
          .edges = {"1x2x2x1", "2x35x5x9,k=3,pad=1", "3x7x9x3,stride=1"},
          .limit = {Limit::read},
          .make_case = [](ShapeText& shape, Placement placement) {
            const Shape sizes = shape.sizes(4);
            const Window window{.size = shape.number("k", 2),
                                .stride = shape.number("stride", 2),
                                .padding = shape.number("pad", 0)};
            return std::make_unique<BitPoolCase>(
                BitPoolSpec{sizes[0], {sizes[1], sizes[2]}, sizes[3], window, true, placement});
          }};
}

TuningSuite suite_for(const TunedVariant& variant) {
  if (variant.has("pool")) {
    return pooling_suite();
  }
  TuningSuite suite;
  suite.syntax =
      "NxHxWxCHANNELSxFILTERS[,k=SIZE][,stride=S][,pad=P][,groups=G][,pool=SIZE][,opposite=1]";
  if (variant.has("generic")) {
    suite.search = {"1x14x14x64x64,k=3,pad=1", "1x14x14x32x32,k=3,pad=1,groups=32"};
    suite.held_out = {"1x12x12x20x50,k=5", "1x1x1x1024x1024"};
  } else if (variant.on_gpu) {
    suite.search = {"32x56x56x64x64,k=3,pad=1", "32x14x14x256x256,k=3,pad=1",
                    "32x7x7x512x512,k=3,pad=1"};
    suite.held_out = {"32x28x28x128x128,k=3,pad=1", "256x12x12x20x50,k=5", "999x1x1x1600x1024"};
  } else if (variant.has("depthwise")) {
    suite.search = {"1x28x28x128x128,k=3,pad=1,groups=128", "1x7x7x512x512,k=3,pad=1,groups=512"};
    suite.held_out = {"1x56x56x48x48,k=3,stride=2,groups=48", "1x14x14x96x96,k=5,groups=96"};
  } else if (variant.has("narrow")) {
    suite.search = {"1x56x56x64x8,k=3,pad=1", "1x112x112x32x2"};
    suite.held_out = {"1x28x28x200x5", "4x30x30x16x4,k=3,stride=2"};
  } else if (variant.shape_class == "few_rows") {
    suite.limit = {Limit::popcount};
    suite.search = {"1x1x1x1024x1024", "1x27x27x32x43,k=27", "1x1x1x256x512"};
    suite.held_out = {"1x5x5x64x1024,k=5", "1x4x4x50x500,k=4", "1x1x1x4096x1000"};
  } else {
    suite.limit = {Limit::popcount};
    suite.search = {"1x56x56x64x64,k=3,pad=1", "1x14x14x256x256,k=3,pad=1",
                    "1x2x2x512x512,k=3,pad=1", "1x12x12x20x50,k=5"};
    suite.held_out = {"1x28x28x128x128,k=3,pad=1", "1x7x7x512x512,k=3,pad=1", "1x28x28x16x32,k=2",
                      "1x30x30x48x96,k=3,stride=2"};
  }
  suite.edges = {"1x1x1x1x1",
                 "1x1x1x993x161",
                 "1x1x1x70001x3,opposite=1",
                 "3x5x9x20x33,k=3,pad=1,pool=2",
                 "1x7x5x99x51,k=2,pad=1,stride=2,groups=3",
                 "1x3x7x37x37,k=3,pad=1,groups=37",
                 "1x5x11x8x8,k=3,pad=1,groups=8",
                 "2x9x9x40x7,k=3,pad=1",
                 "67x1x1x33x65"};
  suite.make_case = [output = output_of(variant), is_generic = variant.has("generic")](
                        ShapeText& shape, Placement placement) -> std::unique_ptr<Case> {
    const Shape sizes = shape.sizes(5);
    const BinaryConvSpec spec{.images = sizes[0],
                              .image = {sizes[1], sizes[2]},
                              .channels = sizes[3],
                              .outputs = sizes[4],
                              .kernel = shape.number("k", 1),
                              .options = {.stride = shape.number("stride", 1),
                                          .padding = shape.number("pad", 0),
                                          .groups = shape.number("groups", 1)},
                              .output = output,
                              .pool = shape.number("pool", 1),
                              .opposite = shape.number("opposite", 0) != 0,
                              .placement = placement};
    return is_generic ? std::make_unique<GenericConvCase>(spec)
                      : std::make_unique<BinaryConvCase>(spec);
  };
  return suite;
}

const TuningSuites registration("binary_conv", suite_for);

}  // namespace
}  // namespace sylvite::cases
