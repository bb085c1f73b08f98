#include "schedules/binary_gemm/gpu.h"

#include <algorithm>

namespace sylvite {

using namespace Halide;

namespace {

/// Every stage numbers its threads along one axis, since Halide gives a block the greatest extent
/// that any stage has on each.
const Var block{"block"}, thread{"thread"}, across{"across"}, down{"down"};

/// Shares a `width` by `height` region among the threads, with neighbours next to each other.
void spread(Stage stage, const Var& x, const Var& y, int width, int height, int threads,
            TailStrategy tail) {
  const int threads_x = std::min(width, threads);
  stage.split(x, x, across, threads_x, tail)
      .split(y, y, down, std::min(height, threads / threads_x), tail)
      .reorder(x, y, across, down)
      .fuse(across, down, thread)
      .gpu_threads(thread)
      .unroll(x)
      .unroll(y)
      .never_partition_all();
}

/// Gives each thread a tile of adjacent outputs.
void tile_per_thread(Stage stage, const MismatchStages& s, const BinaryGemmGpuParameters& p) {
  stage.split(s.panel, across, s.panel, p.tile_n, TailStrategy::RoundUp)
      .split(s.m, down, s.m, p.tile_m, TailStrategy::RoundUp)
      .reorder(s.column, s.panel, s.m, across, down)
      .fuse(across, down, thread)
      .unroll(s.panel)
      .unroll(s.m)
      .never_partition_all();
}

/// Both axes of blocks go on x, the only axis of a grid that is long enough for either.
void tile_output(BinaryGemmOutput& output, int block_n, int block_m, int threads) {
  Func& out = output.out;
  const Var n = out.args()[0], m = out.args()[1];
  const Var ni{"ni"}, mi{"mi"};
  out.tile(n, m, ni, mi, block_n, block_m, TailStrategy::GuardWithIf)
      .fuse(n, m, block)
      .gpu_blocks(block);
  spread(out, ni, mi, block_n, block_m, threads, TailStrategy::GuardWithIf);
  if (output.accumulate.defined()) {
    out.specialize(output.accumulate);
  }
}

void check_limits(const BinaryGemmGpuParameters& p) {
  const int lanes = p.step_words, threads = p.threads();
  const int block_n = p.block_n(), block_m = p.block_m();
  const int shared_words =
      block_n * block_m * (lanes == 1 ? 1 : lanes + 2) + (block_n + block_m) * (p.staged_words + 1);
  _halide_user_assert(p.staged_words == 0 || lanes == 1) << "staged_words needs step_words=1.\n";
  _halide_user_assert(threads <= 256) << "A block may have 256 threads.\n";
  _halide_user_assert(shared_words * word_bytes <= 48 * 1024)
      << "A block may have 48 KiB of shared memory.\n";
  tune_only_if(threads >= 64, "too few threads");
  tune_only_if(p.tile_n.value() * p.tile_m <= 32, "too many registers");
}

}  // namespace

void schedule_gpu(MismatchStages& s, OperandWords& operands, BinaryGemmOutput& output,
                  const BinaryGemmGpuParameters& p) {
  check_limits(p);
  const int lanes = p.step_words, threads = p.threads();
  const int block_n = p.block_n(), block_m = p.block_m();
  tile_output(output, block_n, block_m, threads);

  s.mismatches.compute_at(output.out, block)
      .store_in(MemoryType::GPUShared)
      .bound(s.column, 0, 1)
      .bound_extent(s.panel, block_n)
      .bound_extent(s.m, block_m);
  spread(s.mismatches, s.panel, s.m, block_n, block_m, threads, TailStrategy::RoundUp);
  Stage sum = s.mismatches.update();
  sum.reorder(s.total.x, s.column, s.panel, s.m, s.total.y).unroll(s.total.x);
  const LoopLevel each_chunk(s.mismatches, s.total.y);

  if (lanes == 1) {
    tile_per_thread(sum, s, p);
    sum.gpu_threads(thread);
    s.counts.compute_at(s.mismatches, thread);
  } else {
    // Neighbouring threads read neighbouring words of one string, and meet in shared memory.
    Func lane_counts = s.counts.in();
    lane_counts.compute_at(each_chunk)
        .store_in(MemoryType::GPUShared)
        .bound_storage(s.lane, lanes + 1);
    tile_per_thread(lane_counts, s, p);
    lane_counts.reorder(s.chunk, s.column, s.panel, s.m, s.lane, thread)
        .fuse(s.lane, thread, thread)
        .gpu_threads(thread);
    s.counts.compute_at(lane_counts, thread);
    spread(sum, s.panel, s.m, block_n, block_m, threads, TailStrategy::RoundUp);
  }

  s.counts.store_in(MemoryType::Register)
      .bound_extent(s.lane, 1)
      .bound_extent(s.panel, p.tile_n)
      .bound_extent(s.m, p.tile_m);
  s.counts.update().reorder(s.lane, s.column, s.panel, s.m, s.step);
  for (Stage stage : {Stage(s.counts), s.counts.update()}) {
    stage.unroll(s.panel).unroll(s.m).never_partition_all();
  }

  if (p.staged_words > 0) {
    for (auto [operand, rows] : {std::pair{operands.a, block_m}, {operands.b, block_n}}) {
      // Threads read one word of different rows at once; an odd stride spreads them over the banks.
      operand.compute_at(each_chunk)
          .store_in(MemoryType::GPUShared)
          .bound_extent(operands.word, p.staged_words)
          .bound_extent(operands.row, rows)
          .bound_storage(operands.word, p.staged_words + 1);
      spread(operand, operands.word, operands.row, p.staged_words, rows, threads,
             TailStrategy::RoundUp);
    }
  }
}

void schedule_generic_gpu(BinaryGemmOutput& output) { tile_output(output, 32, 8, 256); }

Func tensor_core_dots(const ImageParam& a, const ImageParam& b, const Expr& depth,
                      const Target& target) {
  Func dot{"dot"};
  dot.define_extern("sylvite_dots_on_tensor_cores", {user_context_value(), a, b, depth}, Int(32), 2,
                    NameMangling::C, target.get_required_device_api());
  return dot.compute_root();
}

void schedule_output_step_gpu(BinaryGemmOutput& output) { tile_output(output, 128, 16, 256); }

void schedule_copy_gpu(Func out) {
  BinaryGemmOutput output{.out = std::move(out), .optional_columns = {}, .accumulate = {}};
  tile_output(output, 8, 128, 256);
}

}  // namespace sylvite
