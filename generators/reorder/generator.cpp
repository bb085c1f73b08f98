// These kernels are serial. Their last vector overlaps the one before it, so the plan gives each
// thread a part of the output of its own.

#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/common.h"
#include "generators/reorder/formula.h"
#include "generators/reorder/kernels.h"
#include "schedules/reorder/cpu.h"
#include "schedules/runs.h"

namespace sylvite {
namespace {

using namespace Halide;

/// The shapes that a transposition is scheduled for. Any other takes a scalar loop.
enum class Form : uint8_t { matrix, to_pixels, to_planes };

bool has_avx2(const Target& target) {
  return target.arch == Target::X86 && target.natural_vector_size<uint8_t>() >= 32;
}

class Transpose : public Generator<Transpose> {
 public:
  GeneratorParam<Form> form{
      "form",
      Form::matrix,
      {{"matrix", Form::matrix}, {"to_pixels", Form::to_pixels}, {"to_planes", Form::to_planes}}};
  TransposeParameters parameters;

  Input<Buffer<void, 3>> in{"in"};  // in.type names the unsigned type of the elements' size.
  Input<int32_t> strip_bytes{"strip_bytes"};  // It orders the tiles of a matrix.
  Output<Buffer<void, 3>> out{"out"};

  void generate() {
    _halide_user_assert(!parameters.byte_tile ||
                        (has_avx2(get_target()) && form == Form::matrix && in.type() == UInt(8)))
        << "byte_tile needs a target with AVX2, and a matrix of bytes.\n";
    out = parameters.byte_tile ? transpose_by_byte_tile(in, strip_bytes, parameters)
                               : permuted(in, {1, 0, 2});
    start_at_zero(in, out);
  }

  void schedule() {
    if (parameters.byte_tile) {
      return;
    }
    if (form == Form::matrix) {
      schedule_transpose_cpu(get_pipeline(), in, strip_bytes, parameters, get_target());
    } else if (form == Form::to_pixels) {
      schedule_to_pixels_cpu(get_pipeline(), parameters, get_target());
    } else {
      schedule_to_planes_cpu(get_pipeline(), in, parameters, get_target());
    }
  }
};

class TransposeListed : public Generator<TransposeListed> {
 public:
  Input<Buffer<void, 2>> in{"in"};  // in.type names the unsigned type of the elements' size.
  Input<Buffer<int32_t, 2>> offsets{"offsets"};
  Input<int32_t> width{"width"}, height{"height"}, count{"count"};
  Output<Buffer<void, 2>> out{"out"};

  void generate() {
    start_at_zero(in, offsets, out);
    in.dim(1).set_stride(1);
    out.dim(1).set_stride(1);
    offsets.dim(1).set_stride(max_listed);
    stages_ = define_listed_transposition(in, out, {offsets, width, height, count},
                                          listed_tiles(in.type(), get_target()));
  }

  void schedule() { schedule_listed_cpu(get_pipeline(), stages_); }

 private:
  std::vector<ListedStages> stages_;
};

/// The generic route. Both arrays are (byte, x, y, z), and the plan loops over any other axes.
class CopyRuns : public Generator<CopyRuns> {
 public:
  RunParameters parameters{/*usually_unrolled=*/4};

  Input<Buffer<uint8_t, 4>> in{"in"};
  Output<Buffer<uint8_t, 4>> out{"out"};

  void generate() {
    out = permuted_by_strides(in);
    start_at_zero(in, out);
  }

  void schedule() { schedule_runs_cpu(out, parameters, get_target()); }
};

/// As CopyRuns, for runs of 1, 2, 3, 4 or 8 bytes that are side by side along x in the output and
/// along y in the input. With AVX2, the output bypasses the caches, except for runs of 3.
class TransposeRuns : public Generator<TransposeRuns> {
 public:
  RunParameters parameters;

  Input<Buffer<uint8_t, 4>> in{"in"};
  Output<Buffer<uint8_t, 4>> out{"out"};

  void generate() {
    out = has_avx2(get_target()) ? transpose_runs_by_tiles(in) : permuted_by_strides(in);
    start_at_zero(in, out);
  }

  void schedule() {
    if (!has_avx2(get_target())) {
      schedule_runs_cpu(out, parameters, get_target());
    }
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::Transpose, transpose)
HALIDE_REGISTER_GENERATOR(sylvite::TransposeListed, transpose_listed)
HALIDE_REGISTER_GENERATOR(sylvite::CopyRuns, copy_runs)
HALIDE_REGISTER_GENERATOR(sylvite::TransposeRuns, transpose_runs)
