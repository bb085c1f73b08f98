#include <Halide.h>

#include <cstdint>

#include "generators/binary_gemm/formula.h"
#include "generators/binary_gemm/output.h"
#include "generators/common.h"
#include "generators/mismatch_count.h"
#include "schedules/binary_gemm/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Arguments: a, b, depth, the inputs of the output step, out.
class BinaryGemmGpu : public Generator<BinaryGemmGpu> {
 public:
  GeneratorParam<OutputKind> output{"output", OutputKind::i32, output_kinds};
  BinaryGemmGpuParameters parameters;

  Input<Buffer<uint32_t, 2>> a{"a"};  // (word, m)
  Input<Buffer<uint32_t, 2>> b{"b"};  // (word, n), with any strides
  Input<int32_t> depth{"depth"};
  Output<Buffer<void, 2>> out{"out"};  // (n, m)

  void configure() { out.set_type(step_.configure(*this, output)); }

  void generate() {
    start_at_zero(a, b, out);
    b.dim(0).set_stride(Expr());
    if (!parameters.tensor_cores) {
      output_ = step_.define(out, n_, s_.m, signed_dot(mismatches(), depth));
    } else if (const Func dot = tensor_core_dots(a, b, depth, get_target());
               output == OutputKind::i32) {
      out = dot;
    } else {
      output_ = step_.define(out, n_, s_.m, dot(n_, s_.m));
    }
  }

  void schedule() {
    if (!parameters.tensor_cores) {
      schedule_gpu(s_, operands_, output_, parameters);
    } else if (output != OutputKind::i32) {
      schedule_output_step_gpu(output_);
    }
  }

 private:
  Expr mismatches() {
    const BitFormat format{.counter_bits = 32,
                           .step_words = parameters.step_words,
                           .panel_width = 1,
                           .max_chunk_steps = parameters.staged_words};
    const Expr words = a.dim(0).extent();
    define_counts(s_, string_of(operands_.a, a, s_.m), string_of(operands_.b, b, s_.panel), depth,
                  words, format);
    define_mismatches(s_, words, format);
    return s_.mismatches(0, n_, s_.m);
  }

  /// An edge block repeats the last row and word in place of those that are missing.
  BitString string_of(Func& words, const ImageParam& rows, const Var& index) const {
    const auto& [word, row, a_words, b_words] = operands_;
    words(word, row) = rows(at_most(word, a.dim(0).max()), at_most(row, rows.dim(1).max()));
    return [words, index](const Expr& first, const Expr& byte) {
      return words(first + byte / word_bytes, index);
    };
  }

  Var n_{"n"};
  OperandWords operands_;
  MismatchStages s_;
  OutputStep step_;
  BinaryGemmOutput output_;
};

/// The formula, with the same arguments.
class GenericGemmGpu : public Generator<GenericGemmGpu> {
 public:
  GeneratorParam<OutputKind> output{"output", OutputKind::i32, output_kinds};

  Input<Buffer<uint32_t, 2>> a{"a"};  // (word, m)
  Input<Buffer<uint32_t, 2>> b{"b"};  // (word, n), with any strides
  Input<int32_t> depth{"depth"};
  Output<Buffer<void, 2>> out{"out"};  // (n, m)

  void configure() { out.set_type(step_.configure(*this, output)); }

  void generate() {
    start_at_zero(a, b, out);
    b.dim(0).set_stride(Expr());
    const Var n{"n"}, m{"m"};
    output_ = step_.define(out, n, m, xnor_product(a, b, depth, n, m));
  }

  void schedule() { schedule_generic_gpu(output_); }

 private:
  OutputStep step_;
  BinaryGemmOutput output_;
};

/// Copies B, which may have any strides, into rows with zero spare bits.
class WeightRowsGpu : public Generator<WeightRowsGpu> {
 public:
  Input<Buffer<uint32_t, 2>> b{"b"};  // (word, n)
  Input<int32_t> depth{"depth"};
  Output<Buffer<uint32_t, 2>> out{"out"};  // (word, n)

  void generate() {
    start_at_zero(b, out);
    b.dim(0).set_stride(Expr());
    const Var word{"word"}, n{"n"};
    out(word, n) = b(word, n) & mask_of_depth(word, depth);
  }

  void schedule() { schedule_copy_gpu(out); }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::BinaryGemmGpu, binary_gemm_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::GenericGemmGpu, generic_gemm)
HALIDE_REGISTER_GENERATOR(sylvite::WeightRowsGpu, weight_rows_gpu)
