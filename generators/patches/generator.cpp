#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/patches/generic.h"
#include "generators/patches/kernels.h"
#include "generators/patches/layout.h"
#include "schedules/patches/cpu.h"
#include "schedules/runs.h"

namespace sylvite {
namespace {

using namespace Halide;

class Unfold : public GenericUnfold<Unfold> {
 public:
  void schedule() { schedule_generic_unfold_cpu(patches, planar, get_target()); }
};

class Fold : public GenericFold<Fold> {
 public:
  void schedule() { schedule_generic_fold_cpu(stages_, get_target()); }
};

void same_extents(const OutputImageParam& like, OutputImageParam buffer) {
  for (int d = 0; d < buffer.dimensions(); ++d) {
    buffer.dim(d).set_extent(like.dim(d).extent());
  }
}

/// Copies one block. Runs count bytes, so this serves every type. Runs of `out` may overlap if
/// their length is a power of two, and are then written in the order of the dimensions.
class GatherPatches : public Generator<GatherPatches> {
 public:
  RunParameters parameters;

  Input<Buffer<uint8_t, block_rank>> windows{"windows"};
  Output<Buffer<uint8_t, block_rank>> out{"out"};

  void generate() {
    start_at_zero(windows, out);
    same_extents(out, ImageParam(windows));
    define_gather(out, windows);
  }

  void schedule() { schedule_runs_cpu(out, parameters, get_target()); }
};

/// Adds one block to a tile of sums. Its runs may overlap, except along dimension 1, and each sum
/// takes its terms in the order of the other dimensions.
class ScatterPatches : public Generator<ScatterPatches> {
 public:
  GeneratorParam<Type> element{"element", Float(32)};  // A float or unsigned type.
  ScatterParameters parameters;

  Input<Buffer<void, block_rank>> patches{"patches"};
  Input<uint64_t> flip{"flip"};
  Input<uint64_t> bias{"bias"};
  Input<bool> lengthened{"lengthened"};
  Input<int32_t> terms{"terms"};
  Output<Buffer<void, block_rank>> sums{"sums"};

  void configure() {
    patches.set_type(stored_type(element));
    sums.set_type(sum_type(element));
  }

  void generate() {
    start_at_zero(patches, sums);
    same_extents(sums, ImageParam(patches));
    define_scatter(sums, loaded(element, patches), {flip, bias}, lengthened, terms);
  }

  void schedule() { schedule_scatter_cpu(sums, lengthened, parameters, get_target()); }
};

/// Turns the planes of a tile of sums into results. It does not take 64-bit integers.
class FinishFold : public Generator<FinishFold> {
 public:
  GeneratorParam<Type> element{"element", Float(32)};  // A float or unsigned type.

  Input<Buffer<void, 3>> sums{"sums"};
  Input<Buffer<float, 2>> counts{"counts"};  // Read only for the mean.
  Input<uint64_t> flip{"flip"};
  Input<bool> average{"average"};
  Output<Buffer<void, 3>> out{"out"};

  void configure() { sums.set_type(sum_type(element)); }

  void generate() {
    start_at_zero(sums, counts, out);
    const Var i{"i"}, row{"row"}, plane{"plane"};
    const Type type = working_type(element), result = is_half(element) ? type : out.type();
    out(i, row, plane) = to_stored(
        element,
        folded(type, result, sums(i, row, plane), /*upper_sum=*/{}, counts(i, row), flip, average));
  }

  void schedule() { schedule_finish_cpu(out, average); }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::Unfold, unfold_generic)
HALIDE_REGISTER_GENERATOR(sylvite::Fold, fold_generic)
HALIDE_REGISTER_GENERATOR(sylvite::GatherPatches, gather_patches)
HALIDE_REGISTER_GENERATOR(sylvite::ScatterPatches, scatter_patches)
HALIDE_REGISTER_GENERATOR(sylvite::FinishFold, finish_fold)
