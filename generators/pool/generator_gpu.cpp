#include <Halide.h>

#include <cstdint>
#include <utility>

#include "generators/gpu/grid.h"
#include "generators/pool/gpu_layout.h"
#include "generators/pool/inputs.h"
#include "generators/pool/kernels_gpu.h"
#include "schedules/pool/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// A thread for each output, of which there may be max_grid_size.
class PoolFormula : public Generator<PoolFormula> {
 public:
  GenericPool kernel;

  void generate() {
    auto& out = kernel.out;
    const Expr channels = out.dim(0).extent(), columns = out.dim(1).extent();
    const Expr rows = out.dim(2).extent(), images = out.dim(3).extent();
    // Stages are functions of the thread. Over fused axes, Halide would not see that each thread
    // needs only one total.
    const Var thread{"thread"};
    Expr rest = thread;
    const auto next_index = [&](const Expr& extent) {
      return std::exchange(rest, rest / extent) % extent;
    };
    // Neighbouring threads write neighbouring bytes in either layout.
    const Expr channels_last = out.dim(0).stride() == 1;
    const Expr inner = next_index(select(channels_last, channels, 1));
    const Expr column = next_index(columns), row = next_index(rows);
    const Expr channel = inner + next_index(select(channels_last, 1, channels));
    const PoolPlace at{planned(channel, out, 0), column, row, planned(rest, out, 3), {thread}};
    PoolStages s = kernel.define(at);

    const RDom threads(0, channels * columns * rows * images, "threads");
    const auto of_each = [&](const Expr& value) {
      return Internal::substitute(thread.name(), threads.x, value);
    };
    out(Var("channel"), Var("column"), Var("row"), Var("image")) = undef(s.code.type());
    out(of_each(at.channel), of_each(planned(column, out, 1)), of_each(planned(row, out, 2)),
        of_each(at.image)) = of_each(s.code);
    schedule_formula_gpu(s, out, threads);
  }
};

class PoolGpu : public Generator<PoolGpu> {
 public:
  GeneratorParam<Reduction> reduction{
      "reduction", Reduction::max, {{"max", Reduction::max}, {"sum", Reduction::sum}}};
  GeneratorParam<PoolForm> form{"form",
                                PoolForm::bytes,
                                {{"bytes", PoolForm::bytes},
                                 {"pixels", PoolForm::pixels},
                                 {"planes", PoolForm::planes},
                                 {"words", PoolForm::words},
                                 {"runs", PoolForm::runs}}};
  /// Whether threads can share a window. Words then have 4 bytes, not 16.
  GeneratorParam<bool> teams{"teams", false};
  PoolGpuParameters parameters;

  Input<Buffer<void, 3>> x{"x"};
  JobInput<PoolJob> job{"job"};
  Output<Buffer<void, 3>> out{"out"};

  void configure() {
    x.set_type(UInt(form == PoolForm::words || form == PoolForm::runs ? 32 : 8));
    out.set_type(UInt(form == PoolForm::words ? 32 : 8));
  }

  void generate() {
    const int block_size = teams ? pool_block_size : parameters.block_size.value();
    const int slots = form == PoolForm::planes ? pool_adjacent_bytes : parameters.slots.value();
    const bool overlaps = form == PoolForm::pixels || form == PoolForm::planes;
    const int pitch = reads_wide() ? wide_lanes : 1;
    stages_ =
        PoolGpuAlgorithm::define(Words::output(out, writes_wide() ? wide_lanes : 1),
                                 Words::input(x, overlaps ? pool_adjacent_bytes : pitch, pitch),
                                 job_of<PoolJob>(job), {reduction, form, teams, block_size, slots});
  }

  void schedule() {
    const Expr bits = job_of<PoolJob>(job).remainder_bits;
    schedule_pool_gpu(stages_, out, reads_wide(), writes_wide(),
                      reduction == Reduction::max ? bits == 0 : bits == 32);
  }

 private:
  [[nodiscard]] bool writes_wide() const { return form == PoolForm::words && !teams; }
  [[nodiscard]] bool reads_wide() const { return writes_wide() || form == PoolForm::runs; }

  PoolGpuStages stages_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::PoolFormula, pool_formula)
HALIDE_REGISTER_GENERATOR(sylvite::PoolGpu, pool_gpu)
