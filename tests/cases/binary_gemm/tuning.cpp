#include "tests/cases/tuning.h"

#include "tests/cases/binary_gemm/case.h"
#include "tests/cases/probe.h"

namespace sylvite::cases {
namespace {

/// A call reaches the formula's kernels only when the other routes are off.
class FormulaCase : public BinaryGemmCase {
 public:
  using BinaryGemmCase::BinaryGemmCase;

  void run(const Context& context) override {
    Probe probe;
    for (const char* route :
         {"binary_gemm/panels", "binary_gemm/along_depth", "binary_gemm/transposed_in_place",
          "binary_gemm/plain_in_place", "binary_gemm/tiled", "binary_gemm/thin"}) {
      probe.switch_off(route);
    }
    BinaryGemmCase::run(context);
  }
};

GemmOutput output_of(const TunedVariant& variant) {
  if (variant.has("f32")) {
    return GemmOutput::f32;
  }
  return variant.has("q8_8") ? GemmOutput::q8_8 : GemmOutput::i32;
}

void add_gpu_shapes(TuningSuite& suite, const TunedVariant& variant) {
  if (variant.has("thin")) {
    suite.limit = {Limit::read, 1.0 / 8};
    suite.search = {"1x1000000x1024", "1x32000x32768", "1x11008x4096", "1x2000000x256",
                    "1000000x1x1024", "32000x1x32768", "11008x1x4096", "2000000x1x256"};
    suite.held_out = {"1x700001x768", "1x50000x8000", "1x4096x14336",
                      "700001x1x768", "50000x1x8000", "4096x1x14336"};
    suite.edges = {"1x1x256", "1x1031x257,b=plain",     "2x67x2049,accumulate=1", "531x1x999",
                   "9x2x300", "2x9x70001,bits=opposite"};
  } else {
    suite.limit = {};
    suite.search = {"4096x4096x4096", "25088x128x1152", "1568x512x4608", "4000x4000x256"};
    suite.held_out = {"6272x256x2304", "100x30000x1024", "2781x1121x1131"};
  }
}

void add_timed_shapes(TuningSuite& suite, const TunedVariant& variant) {
  suite.limit = {Limit::read, 1.0 / 8};
  if (variant.shape_class == "few_columns" && !variant.has("by_rows")) {
    suite.limit = {Limit::popcount};
    suite.search = {"4000x10x256", "1000x16x2048", "20000x4x96", "4x16x128"};
    suite.held_out = {"3001x13x700", "500x9x5000", "7x5x160"};
  } else if (variant.shape_class == "few_columns") {
    suite.search = {"1000000x1x256", "300000x1x1024", "20000x1x2048"};
    suite.held_out = {"700001x1x512", "100000x1x3000", "5000x1x800"};
  } else if (variant.has("by_rows")) {
    suite.search = {"1x1000000x256,b=transposed", "1x300000x1024,b=transposed",
                    "1x4096x4096,b=transposed"};
    suite.held_out = {"1x700001x512,b=transposed", "1x20000x16000,b=transposed",
                      "1x999x2001,b=transposed"};
  } else if (variant.shape_class == "plain") {
    suite.search = {"1x10000x32768,b=plain", "1x300000x1024,b=plain", "1x4096x4096,b=plain"};
    suite.held_out = {"1x32000x8000,b=plain", "2x150001x2048,b=plain", "1x999x2001,b=plain"};
  } else if (variant.shape_class == "streaming") {
    suite.search = {"1x10000x32768", "1x80000x4096", "1x11008x4096"};
    suite.held_out = {"1x32000x8000", "1x150001x2048", "1x4096x14336"};
  } else if (variant.shape_class == "few_rows") {
    suite.search = {"1x1200000x256", "1x300000x1024", "1x4096x4096", "1x1000x512"};
    suite.held_out = {"1x700001x512", "1x999x2001", "1x50000x768", "1x256x1024"};
  } else {
    suite.limit = {Limit::popcount};
    suite.search = {"784x128x1152", "3136x64x576", "49x512x4608", "1000x1000x256"};
    suite.held_out = {"196x256x2304", "100x3000x1024", "781x121x1131", "13x40x3010"};
  }
}

TuningSuite suite_for(const TunedVariant& variant) {
  TuningSuite suite;
  suite.syntax = "MxNxDEPTH[,b=packed|plain|transposed][,bits=random|opposite][,accumulate=1]";
  add_timed_shapes(suite, variant);
  if (variant.has("by_rows")) {
    suite.edges = {"1x1x256",
                   "1x17x257,b=transposed",
                   "2x1030x300,b=transposed,accumulate=1",
                   "263x1x999",
                   "9x3x2049",
                   "2x9x70001,b=transposed,bits=opposite",
                   "4100x1x256",
                   "1x4100x256,b=transposed"};
  } else {
    suite.edges = {"1x64x1",
                   "3x65x31",
                   "17x127x993,accumulate=1",
                   "67x257x64",
                   "259x33x33",
                   "263x13x70",
                   "2x4133x32",
                   "2x4133x300,b=plain",
                   "5x40x70001,bits=opposite"};
  }
  if (variant.on_gpu) {
    add_gpu_shapes(suite, variant);
  }
  suite.make_case = [output = output_of(variant), is_formula = variant.has("generic")](
                        ShapeText& shape, Placement placement) -> std::unique_ptr<Case> {
    const Shape sizes = shape.sizes(3);
    const GemmSpec spec{
        .m = sizes[0],
        .n = sizes[1],
        .depth = sizes[2],
        .weights = shape.choice<WeightForm>("b", {{"packed", WeightForm::packed},
                                                  {"plain", WeightForm::plain},
                                                  {"transposed", WeightForm::transposed}}),
        .output = output,
        .accumulate = shape.number("accumulate", 0) != 0,
        .bits = shape.choice<GemmBits>(
            "bits", {{"random", GemmBits::random}, {"opposite", GemmBits::opposite}}),
        .placement = placement};
    if (is_formula) {
      return std::make_unique<FormulaCase>(spec);
    }
    return std::make_unique<BinaryGemmCase>(spec);
  };
  return suite;
}

const TuningSuites registration("binary_gemm", suite_for);

}  // namespace
}  // namespace sylvite::cases
