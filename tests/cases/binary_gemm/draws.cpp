// Random calls for the stress tests.

#include <array>

#include "sylvite/sylvite.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::GemmOutput;
using cases::WeightForm;

template <GemmOutput Output>
Operation draw_gemm(Draw& draw) {
  const Shape s = draw.sizes({300, 600, 4000}, 2);
  cases::GemmSpec spec = cases::random_gemm_spec(
      s[0], s[1], 8 * s[2] - (draw.one_in(2) ? 0 : draw.random.between(0, 7)), Output,
      draw.random());
  spec.bits = static_cast<cases::GemmBits>(draw.among({0, 0, 0, 0, 1, 2}));
  const bool is_transposed =
      spec.weights == WeightForm::transposed || spec.weights == WeightForm::packed_from_transposed;
  const bool is_packed =
      spec.weights == WeightForm::packed || spec.weights == WeightForm::packed_from_transposed;
  const int64_t words = packed_words(spec.depth);
  constexpr bool is_float = Output == GemmOutput::f32;
  constexpr std::array types = {type_of<int32_t>, real, type_of<int16_t>};
  const auto call = [=](Arguments& a) {
    const int64_t depth = a.number(spec.depth, 0, max_depth);
    const auto plain = [&] { return Weights(a.view<const uint32_t, 2>("b"), is_transposed); };
    const Weights b =
        is_packed ? a.prepared([&] { return PackedWeights(plain(), depth, a.context); }) : plain();
    const Words x = a.view<const uint32_t, 2>("a");
    if constexpr (Output == GemmOutput::i32) {
      binary_gemm(x, b, depth, a.view<int32_t, 2>("out"), a.context);
    } else if constexpr (is_float) {
      binary_gemm(x, b, depth, a.view<float, 2>("out"),
                  {a.optional<float, 1>("row_scale"), a.optional<float, 1>("column_scale"),
                   a.optional<float, 1>("bias"), spec.accumulate},
                  a.context);
    } else {
      binary_gemm_q8_8(x, b, depth, a.view<const float, 1>("row_scale"), a.view<int16_t, 2>("out"),
                       a.context);
    }
  };
  return {{{"a", word, {spec.m, words}, batched | narrow},
           {"b", word, is_transposed ? Shape{spec.n, words} : Shape{words, spec.n},
            is_packed ? 0 : narrow},
           {"row_scale",
            real,
            {spec.m},
            batched | (Output == GemmOutput::q8_8 ? no_nan : only_if(is_float && spec.row_scale))},
           {"column_scale", real, {spec.n}, only_if(is_float && spec.column_scale)},
           {"bias", real, {spec.n}, only_if(is_float && spec.bias)},
           {"out", types[static_cast<size_t>(Output)], {spec.m, spec.n}, batched | output}},
          call,
          checked_by<cases::BinaryGemmCase>(spec)};
}

Operation draw_copy_of_weights(Draw& draw) {
  const Shape s = draw.sizes({300, 300}, 2);
  const int64_t depth = 32 * s[1] - draw.random.between(0, 31);
  return {{{"b", word, {s[1], s[0]}}, {"out", word, s, output}}, [=](Arguments& a) {
            a.prepared([&] {
               return PackedWeights(a.view<const uint32_t, 2>("b"), a.number(depth, 0, max_depth),
                                    a.context);
             }).copy_transposed(a.view<uint32_t, 2>("out"), a.context);
          }};
}

const Operators registration{
    {"binary_gemm to int32", draw_gemm<GemmOutput::i32>},
    {"binary_gemm to float", draw_gemm<GemmOutput::f32>},
    {"binary_gemm_q8_8", draw_gemm<GemmOutput::q8_8>},
    {"PackedWeights::copy_transposed", draw_copy_of_weights},
};

}  // namespace
}  // namespace sylvite::stress
