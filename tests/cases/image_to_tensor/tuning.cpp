#include "tests/cases/tuning.h"

#include "tests/cases/image_to_tensor/case.h"

namespace sylvite::cases {
namespace {

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "NxHxWxC[,normalize=0][,swap_rb=1][,crop=1][,alpha=1]";
  const std::string batch = variant.on_gpu ? "16x" : "1x";
  // Pixels with a channel that is left out are not dense.
  const char* alpha = variant.has("generic") ? ",alpha=1" : "";
  for (const std::string channels : {"x3", "x1", "x2", "x4"}) {
    const auto add = [&](std::vector<std::string>& list, const std::string& size,
                         const char* options = "") {
      list.push_back(size + channels + options + alpha);
    };
    const char* swap = channels >= "x3" ? ",swap_rb=1" : "";
    add(suite.search, batch + "224x224", swap);
    add(suite.search, batch + "720x1280", swap);
    add(suite.search, batch + "640x640", ",normalize=0");
    add(suite.held_out, batch + "299x299", ",crop=1");
    add(suite.held_out, batch + "480x640", swap);
    add(suite.held_out, batch + "96x96", ",normalize=0");
    for (const int width : {1, 7, 8, 15, 17, 32, 33, 63, 65, 260}) {
      add(suite.edges, "2x3x" + std::to_string(width), width % 2 == 0 ? swap : ",normalize=0");
    }
  }
  suite.limit = {Limit::copy};
  suite.make_case = [](ShapeText& shape, Placement placement) {
    const Shape sizes = shape.sizes(4);
    ImageOptions options{.swap_rb = shape.number("swap_rb", 0) != 0};
    if (shape.number("normalize", 1) != 0) {
      options.mean = {0.485F};
      options.std = {0.229F};
    }
    const Framing cropped = shape.number("crop", 0) != 0 ? Framing::crop : Framing::whole;
    const Framing framing = shape.number("alpha", 0) != 0 ? Framing::no_alpha : cropped;
    return std::make_unique<ImageToTensorCase>(
        ImageSpec{sizes[0], sizes[1], sizes[2], sizes[3], options, framing, placement, placement});
  };
  return suite;
}

const TuningSuites registration("image_to_tensor", suite_for);

}  // namespace
}  // namespace sylvite::cases
