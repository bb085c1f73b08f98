// The tuned kernels see an array as flat memory, and follow a plan that is made of its axes.

#include <Halide.h>

#include <cstdint>

#include "generators/gpu/sweep.h"
#include "generators/reorder/formula.h"
#include "generators/reorder/gpu_layout.h"
#include "generators/reorder/kernels_gpu.h"
#include "schedules/gpu/elements.h"
#include "schedules/gpu/sweep.h"
#include "schedules/reorder/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class Permute : public Generator<Permute> {
 public:
  Input<Buffer<uint8_t, generic_rank>> in{"in"};
  Output<Buffer<uint8_t, generic_rank>> out{"out"};

  void generate() {
    out = permuted_by_strides(in);
    start_at_zero(in, out);
    in.dim(0).set_stride(Expr());
    out.dim(0).set_stride(Expr());
  }

  void schedule() { schedule_elements_gpu(out); }
};

class CopyStrided : public Generator<CopyStrided> {
 public:
  GeneratorParam<int> lanes{"lanes", 1, 1, wide_lanes};
  SweepParameters parameters;

  Input<Buffer<void, 2>> in{"in"};  // in.type names the unsigned type of a lane.
  PlanInput<Sweep> sweep{"sweep"};
  Output<Buffer<void, 2>> out{"out"};

  void generate() {
    lay_flat(in, lanes);
    SweepStages s(read_plan<Sweep>(sweep), copies_per_thread(in.type().bytes() * lanes));
    s.results(s.lane, s.k, s.pass, s.thread) =
        in(s.lane, planned(s.place(s.k, s.thread).in, in, 1));
    s.store_to(out, lanes);
    schedule_sweep_gpu(s, out, parameters);
  }
};

class TransposeTiles : public Generator<TransposeTiles> {
 public:
  GeneratorParam<int> packed{"packed", 1, 1, 4};  // The elements in a word of in.type.
  TileParameters parameters;

  Input<Buffer<void, 2>> in{"in"};
  PlanInput<Transposition> plan{"plan"};
  Output<Buffer<void, 2>> out{"out"};

  void generate() {
    TileStages s(in, out, read_plan<Transposition>(plan), packed);
    lay_flat(in, 1);
    lay_flat(out, 1);
    schedule_transpose_gpu(s, out, parameters);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::Permute, permute)
HALIDE_REGISTER_GENERATOR(sylvite::CopyStrided, copy_strided)
HALIDE_REGISTER_GENERATOR(sylvite::TransposeTiles, transpose_tiles)
