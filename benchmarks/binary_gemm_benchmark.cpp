#include <array>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/onednn.h"
#include "benchmarks/sweep.h"
#include "kernels/binary_gemm.h"
#include "sylvite/pack_bits.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/cases/probe.h"

namespace sylvite::benchmarks {
namespace {

using cases::GemmOutput;
using cases::GemmSpec;
using cases::WeightForm;

constexpr auto gemm = case_of<cases::BinaryGemmCase, GemmSpec>;

void gemm_contest(const std::string& suite, const GemmSpec& spec,
                  const std::vector<Rival>& rivals) {
  contest(suite, cases::shape_name({spec.m, spec.n, spec.depth}), gemm(spec), rivals);
}

/// oneDNN at its best: unsigned activations, weights in its own layout, a preallocated output.
Rival onednn_int8(const GemmSpec& spec) {
  const auto prepare = [spec]() -> Work {
    using DataType = dnnl::memory::data_type;
    using Format = dnnl::memory::format_tag;
    const dnnl::matmul::primitive_desc plan(onednn_cpu(),
                                            {{spec.m, spec.depth}, DataType::u8, Format::ab},
                                            {{spec.depth, spec.n}, DataType::s8, Format::any},
                                            {{spec.m, spec.n}, DataType::s32, Format::ab});
    return onednn_work(plan, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS});
  };
  return {"onednn_int8", prepare};
}

/// On AVX2 the few_rows class is the best schedule without the look-up tile, on any shape.
Rival halide_alone(const GemmSpec& spec) {
  return {"halide_alone", [spec] {
            return [work = sylvite_in("", Context::cpu(1), gemm(spec)).prepare()] {
              const cases::Probe probe(runtime::ShapeClass::few_rows);
              work();
            };
          }};
}

double bit_products(const GemmSpec& spec) {
  return static_cast<double>(spec.m * spec.n * spec.depth);
}

void add_layers() {
  // 3x3 layers of ResNet-18 and VGG, a dense layer, and batches of embeddings.
  for (const auto& [m, n, depth] : {std::array<int64_t, 3>{1024, 1024, 4608},
                                    {784, 128, 1152},
                                    {3136, 64, 768},
                                    {3136, 64, 576},
                                    {196, 256, 2304},
                                    {49, 512, 4608},
                                    {256, 4096, 4096},
                                    {100, 10'000, 1024},
                                    {1000, 1000, 256}}) {
    const GemmSpec spec{.m = m, .n = n, .depth = depth};
    std::vector rivals = {onednn_int8(spec)};
    if (bit_products(spec) > 1e9) {
      rivals.push_back(popcount_limit(bit_products(spec)));
      rivals.push_back(two_threads(gemm(spec)));
    }
    if (isa() == Isa::avx2) {
      rivals.push_back(halide_alone(spec));
    }
    gemm_contest("binary_gemm", spec, rivals);
  }
}

void add_unseen_shapes() {
  cases::Random random(2027);
  const auto size = [&](int low, int high) {
    const int64_t floor = int64_t{1} << random.between(low, high);
    return random.between(floor, 2 * floor);
  };
  for (int i = 0; i < 12; ++i) {
    const GemmSpec spec{.m = size(2, 10), .n = size(2, 10), .depth = size(7, 12)};
    gemm_contest("binary_gemm_unseen", spec, {onednn_int8(spec)});
  }
}

void add_forms() {
  for (const auto& [m, n, depth] : {std::array<int64_t, 3>{784, 128, 1152}, {16, 1024, 4608}}) {
    const GemmSpec packed{.m = m, .n = n, .depth = depth};
    const auto add = [&](const char* suite, WeightForm weights, GemmOutput output) {
      GemmSpec spec = packed;
      spec.weights = weights;
      spec.output = output;
      gemm_contest(suite, spec, {onednn_int8(spec)});
    };
    add("binary_gemm_plain", WeightForm::plain, GemmOutput::i32);
    add("binary_gemm_transposed", WeightForm::transposed, GemmOutput::i32);
    add("binary_gemm_float", WeightForm::packed, GemmOutput::f32);
    add("binary_gemm_q8_8", WeightForm::packed, GemmOutput::q8_8);
  }
}

void add_single_rows() {
  // The weights take 128 MiB or more, which is beyond the cache.
  for (const auto& [n, depth] :
       {std::array<int64_t, 2>{1 << 20, 1024}, {40'000, 32'768}, {1 << 22, 256}}) {
    const auto add = [&](const char* suite, WeightForm weights) {
      gemm_contest(suite, {.m = 1, .n = n, .depth = depth, .weights = weights},
                   {read_limit(n * depth / 8)});
    };
    add("one_row", WeightForm::packed);
    add("one_row_transposed", WeightForm::transposed);
    add("one_row_plain", WeightForm::plain);
    gemm_contest("one_column", {.m = n, .n = 1, .depth = depth}, {read_limit(n * depth / 8)});
  }
  gemm_contest("one_row_in_cache", {.m = 1, .n = 4096, .depth = 4096},
               {read_limit(size_t{4096} * 512)});
}

void add_ragged_shapes() {
  const auto round_up = [](int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
  };
  for (const auto& [m, n, depth] :
       {std::array<int64_t, 3>{781, 121, 1131}, {49, 43, 500}, {1001, 63, 737}, {1, 999, 2001}}) {
    const GemmSpec whole{
        .m = m == 1 ? 1 : round_up(m, 4), .n = round_up(n, 64), .depth = round_up(depth, 32)};
    gemm_contest("binary_gemm_ragged", {.m = m, .n = n, .depth = depth},
                 {sylvite_in("whole_tiles", Context::cpu(1), gemm(whole))});
  }
}

void add_small_calls() {
  for (const GemmSpec& spec :
       {GemmSpec{.m = 1, .n = 10, .depth = 64}, GemmSpec{.m = 4, .n = 4, .depth = 256},
        GemmSpec{.m = 4, .n = 16, .depth = 128}}) {
    tiny_call(cases::shape_name({spec.m, spec.n, spec.depth}), gemm(spec));
  }
  for (const int64_t m : {64, 256, 512}) {
    const GemmSpec spec{.m = m, .n = 128, .depth = 768};
    gemm_contest("small_call", spec, {two_threads(gemm(spec))});
  }
}

const Contests registration([] {
  add_layers();
  add_unseen_shapes();
  add_forms();
  add_single_rows();
  add_ragged_shapes();
  add_small_calls();
});

Field swept_product(const Sizes& s) {
  GemmSpec spec{.m = s["m"], .n = s["n"], .depth = s["depth"], .placement = s.placement()};
  if (!s.is("weights", "packed")) {
    spec.weights = s.is("weights", "plain") ? WeightForm::plain : WeightForm::transposed;
  }
  if (!s.is("output", "int32")) {
    spec.output = s.is("output", "q8_8") ? GemmOutput::q8_8 : GemmOutput::f32;
  }
  return {gemm(spec),
          {popcount_limit(bit_products(spec)), read_limit((spec.m + spec.n) * spec.depth / 8)},
          {onednn_int8(spec)}};
}

class PackingCase : public cases::Case {
 public:
  explicit PackingCase(const Sizes& s)
      : words_(packed_words(s["depth"])),
        depth_(s["depth"]),
        transposed_(s.is("weights", "transposed")),
        b_(type_of<uint32_t>, transposed_ ? Shape{s["n"], words_} : Shape{words_, s["n"]},
           s.placement()) {
    b_.fill<uint32_t>(cases::Random(0));
  }

  void run(const Context& context) override { packed_.emplace(weights(), depth_, context); }

  [[nodiscard]] std::string check(const Context& context) override {
    const int64_t n = weights().columns();
    const std::vector<uint32_t> ones(words_, UINT32_MAX);
    const auto sums = [&](const Weights& b) {
      std::vector<int32_t> out(n);
      binary_gemm({ones.data(), {1, words_}}, b, depth_, View<int32_t, 2>(out.data(), {1, n}));
      return out;
    };
    const bool same = sums(PackedWeights(weights(), depth_, context)) == sums(weights());
    return same ? "" : "packing changed the product";
  }

  [[nodiscard]] double work() const override {
    return static_cast<double>(4 * elements(b_.any().extents()));
  }

 private:
  [[nodiscard]] Weights weights() const { return {b_.view<const uint32_t, 2>(), transposed_}; }

  int64_t words_, depth_;
  bool transposed_;
  cases::GuardedArray b_;
  std::optional<PackedWeights> packed_;
};

const Swept swept_gemm("binary_gemm", swept_product), swept_q8_8("binary_gemm_q8_8", swept_product);
const Swept swept_packing("pack_weights", [](const Sizes& s) {
  return Field{case_of<PackingCase>(s), {copy_limit(s["n"] * s["depth"] / 8)}};
});

}  // namespace
}  // namespace sylvite::benchmarks
