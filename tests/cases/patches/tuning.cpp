#include "tests/cases/tuning.h"

#include "tests/cases/patches/case.h"

namespace sylvite::cases {
namespace {

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax =
      "NxCxHxW,k=KERNEL[,s=STRIDE][,p=PADDING][,d=DILATION][,form=nchw|nhwc|columns|rows]"
      "[,reduce=sum|mean]";
  const std::string batch = variant.on_gpu ? "16x" : "1x";
  suite.search = {batch + "64x56x56,k=3,p=1", batch + "9x63x79,k=3,s=2,form=columns",
                  batch + "16x81x12,k=4,s=3", batch + "32x28x28,k=3,p=1,form=nhwc",
                  batch + "3x224x224,k=16,s=16"};
  suite.held_out = {batch + "48x32x32,k=3,p=1", batch + "256x14x14,k=3,p=1",
                    batch + "3x150x170,k=7,s=2,p=3", batch + "5x90x101,k=5,s=2,form=columns",
                    batch + "24x40x37,k=3,s=2,form=nhwc"};
  for (const int width : {3, 4, 7, 10, 18, 35, 67, 131, 261}) {
    suite.edges.push_back("1x2x4x" + std::to_string(width) + ",k=3,p=1");
    suite.edges.push_back("2x" + std::to_string(width - 2) + "x4x5,k=2,form=nhwc,reduce=mean");
  }
  suite.edges.insert(suite.edges.end(), {"1x3x9x23,k=3,s=2,form=columns", "1x1x17x19,k=5,s=3,d=2"});

  const bool gathers = variant.has("gather") || variant.has("unfold");
  const auto type_in = [&](std::string_view name) {
    if (variant.has("float16")) {
      return variant.has("bfloat16") ? type_of<BFloat16> : type_of<Float16>;
    }
    Type type = variant.has("128") ? type_of<float> : TunedVariant{name, {}}.sized_type();
    type.kind = variant.has("uint") || type.bytes < 4 ? TypeKind::unsigned_integer : type.kind;
    return type;
  };
  const size_t into = variant.kernel.find("_into_");
  const Type type = type_in(variant.kernel.substr(0, into));
  const Type folded_type = variant.has("_into_") ? type_in(variant.kernel.substr(into)) : type;
  suite.limit = {gathers ? Limit::copy : Limit::read};
  suite.make_case = [=](ShapeText& shape, Placement placement) -> std::unique_ptr<Case> {
    const Shape sizes = shape.sizes(4);
    PatchSpec spec{
        .image = {sizes[0], sizes[1], sizes[2], sizes[3]},
        .window = {shape.number("k", 3), shape.number("s", 1), shape.number("d", 1),
                   shape.number("p", 0)},
        .form = shape.choice<PatchForm>("form", {{"nchw", PatchForm::nchw},
                                                 {"nhwc", PatchForm::nhwc},
                                                 {"columns", PatchForm::columns},
                                                 {"rows", PatchForm::rows}}),
        .type = type,
        .reduce = shape.choice<Reduce>("reduce", {{"sum", Reduce::sum}, {"mean", Reduce::mean}}),
        .placement = placement};
    if (gathers) {
      return std::make_unique<UnfoldCase>(spec);
    }
    spec.folded_type = spec.reduce == Reduce::sum ? folded_type : type;
    return std::make_unique<FoldCase>(spec);
  };
  return suite;
}

const TuningSuites registration("patches", suite_for);

}  // namespace
}  // namespace sylvite::cases
