#include <Halide.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "generators/binary_gemm/formula.h"
#include "generators/binary_gemm/output.h"
#include "generators/bit_layout.h"
#include "generators/common.h"
#include "generators/mismatch_count.h"
#include "schedules/binary_gemm/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

enum class WeightLayout : uint8_t { panels, rows };

/// Arguments: a, b, depth, the inputs of the output step, out.
class BinaryGemm : public Generator<BinaryGemm> {
 public:
  GeneratorParam<OutputKind> output{"output", OutputKind::i32, output_kinds};
  GeneratorParam<WeightLayout> weights{
      "weights",
      WeightLayout::panels,
      {{"panels", WeightLayout::panels}, {"rows", WeightLayout::rows}}};
  Tunable<int> counter_bits{"counter_bits", 8, {8, 16, 32, 64}};
  Tunable<int> step_words{"step_words", 1, {1, 2, 4, max_step_words}};
  BinaryGemmParameters parameters;

  // Operands are bytes, since Halide can join bytes into words for free but cannot split words.
  Input<Buffer<uint8_t, 2>> a{"a"};  // (byte, m)
  Input<Buffer<uint8_t>> b{"b"};     // (byte of a panel's word, word, panel), or (byte, n)
  Input<int32_t> depth{"depth"};
  Output<Buffer<void, 2>> out{"out"};  // (n, m)

  void configure() {
    b.set_dimensions(weights == WeightLayout::panels ? 3 : 2);
    out.set_type(step_.configure(*this, output));
  }

  void generate() {
    check_parameters();
    // The look-up tile reads panels but writes its counts in plain column order.
    const bool counts_in_panels = weights == WeightLayout::panels && !parameters.lookup_tile;
    // A tile that is narrower than a panel treats its own columns as a whole panel, so that less is
    // counted in vain at the edge of the output.
    const int panel_part = std::clamp<int>(parameters.tile_n, 2, panel_columns);
    format_ = {.counter_bits = counter_bits,
               .step_words = step_words,
               .panel_width = counts_in_panels ? panel_part : 1,
               .max_chunk_steps = parameters.sweep_words,
               .signed_sums = get_target().has_feature(Target::SSE41)};
    start_at_zero(a, b, out);
    const Expr words = a.dim(0).extent() / word_bytes;
    if (parameters.lookup_tile) {
      use_lookup_tile(s_, a, b, depth, out.dim(0).extent());
    } else {
      define_counts(s_, row(a, s_.m),
                    weights == WeightLayout::rows ? row(b, s_.panel) : panel_column(), depth, words,
                    format_);
    }
    define_mismatches(s_, words, format_);
    const Expr mismatches = s_.mismatches(n_ % format_.panel_width, n_ / format_.panel_width, s_.m);
    output_ = step_.define(out, n_, s_.m, signed_dot(cast<int32_t>(mismatches), depth));
  }

  void schedule() {
    schedule_cpu(s_, output_, get_pipeline(), a, b, format_, parameters, get_target());
  }

 private:
  /// Users choose these for custom kernels, and a combination that no schedule serves must not
  /// build.
  void check_parameters() const {
    const bool panels = weights == WeightLayout::panels;
    _halide_user_assert(std::has_single_bit(static_cast<unsigned>(parameters.tile_n)))
        << "tile_n must be a power of two.\n";
    _halide_user_assert(counter_bits < 64 || step_words > 1)
        << "counter_bits=64 needs step_words of 2 or more.\n";
    _halide_user_assert(!panels || step_words == 1)
        << "step_words is for the kernels that read B by rows.\n";
    _halide_user_assert(parameters.sweep_words == 0 || (panels && !parameters.lookup_tile))
        << "sweep_words needs B in panels, and no lookup_tile.\n";
    _halide_user_assert(!parameters.lookup_tile ||
                        (panels && counter_bits == 16 && parameters.tile_n >= 32 &&
                         parameters.tile_n <= 128 && natural_vector_size<uint8_t>() >= 32 &&
                         get_target().arch == Target::X86))
        << "lookup_tile needs a target with AVX2, B in panels, counter_bits=16 and a tile_n of 32 "
           "to 128.\n";
  }

  /// An edge tile repeats the last row in place of those that are missing.
  template <class Rows>
  static BitString row(Rows& rows, const Var& index) {
    return [&rows, index](const Expr& word, const Expr& byte) {
      return rows(word * word_bytes + byte, at_most(index, rows.dim(1).max()));
    };
  }

  BitString panel_column() {
    b.dim(0).set_extent(panel_columns * word_bytes);
    return [this](const Expr& word, const Expr& byte) {
      const int parts = panel_columns / format_.panel_width;
      const Expr column = s_.panel % parts * format_.panel_width + s_.column;
      return b(column * word_bytes + byte, word, at_most(s_.panel / parts, b.dim(2).max()));
    };
  }

  Var n_{"n"};
  BitFormat format_;
  MismatchStages s_;
  OutputStep step_;
  BinaryGemmOutput output_;
};

/// The formula, with the same arguments.
class GenericGemm : public Generator<GenericGemm> {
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

  void schedule() { schedule_generic_cpu(output_, b, get_target()); }

 private:
  OutputStep step_;
  BinaryGemmOutput output_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::BinaryGemm, binary_gemm)
HALIDE_REGISTER_GENERATOR(sylvite::GenericGemm, generic_gemm)
