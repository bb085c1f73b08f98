#include "schedules/binary_gemm/cpu.h"

#include <algorithm>

#include "schedules/passes/prefetch_ahead.h"

namespace sylvite {

using namespace Halide;

namespace {

/// A strip is the part of the output that is counted before any of it is stored: one tile.
struct Strip {
  int panels;
  int rows;
  int vector_columns;
  LoopLevel level;         ///< Once for each strip.
  LoopLevel vector_level;  ///< Once for each stored vector.
};

/// Counts tile by tile, with one tile's counters in registers while the steps of a chunk run.
void count_in_registers(MismatchStages& s, const BitFormat& format, const Strip& strip) {
  // A vector of counters holds one word of many columns, or many words of one column.
  const bool in_panels = format.panel_width > 1;
  const Var& n = in_panels ? s.column : s.panel;

  s.mismatches.compute_at(strip.level)
      .bound(s.column, 0, format.panel_width)
      .bound_extent(s.panel, strip.panels)
      .bound_extent(s.m, strip.rows)
      .vectorize(n, strip.vector_columns)
      .unroll(s.column)
      .unroll(s.panel)
      .unroll(s.m);
  s.mismatches.update()
      .reorder(s.total.x, s.column, s.panel, s.m, s.total.y)
      .atomic()
      .vectorize(s.total.x)
      .vectorize(n, strip.vector_columns, TailStrategy::GuardWithIf)
      .unroll(s.column)
      .unroll(s.panel)
      .unroll(s.m);

  s.counts.compute_at(s.mismatches, s.total.y).store_in(MemoryType::Register);
  s.counts.update().reorder(s.lane, s.column, s.panel, s.m, s.step);
  for (Stage stage : {Stage(s.counts), s.counts.update()}) {
    stage.vectorize(s.lane);
    if (in_panels) {
      stage.vectorize(n, strip.vector_columns, TailStrategy::RoundUp);
    }
    stage.unroll(s.column).unroll(s.panel).unroll(s.m);
  }
}

/// Counts chunk by chunk across a whole block, whose sums wait in the cache.
void count_across_block(MismatchStages& s, const BitFormat& format, const LoopLevel& block,
                        int vector_columns) {
  s.mismatches.compute_at(block).store_in(MemoryType::Heap).bound(s.column, 0, format.panel_width);
  s.mismatches.update()
      .reorder(s.total.x, s.column, s.m, s.panel, s.total.y)
      .atomic()
      .vectorize(s.total.x);
  s.counts.compute_at(s.mismatches, s.m).store_in(MemoryType::Register).vectorize(s.lane);
  s.counts.update().reorder(s.lane, s.column, s.panel, s.m, s.step).vectorize(s.lane);
  for (Stage stage :
       {Stage(s.mismatches), s.mismatches.update(), Stage(s.counts), s.counts.update()}) {
    stage.vectorize(s.column, vector_columns, TailStrategy::RoundUp)
        .unroll(s.column)
        .never_partition_all();
  }
}

/// The look-up tile counts a whole strip, two rows at a time; its chunks are summed on the way out.
void count_by_lookup(MismatchStages& s, const Strip& strip) {
  s.counts.compute_at(strip.level)
      .bound(s.lane, 0, 1)
      .bound(s.column, 0, 1)
      .bound_storage(s.panel, strip.panels)
      .store_in(MemoryType::Heap)
      .align_storage(s.m, 2);
  s.mismatches.compute_at(strip.vector_level)
      .bound_extent(s.panel, strip.vector_columns)
      .vectorize(s.panel);
  s.mismatches.update().vectorize(s.panel);
}

/// How many bytes ahead to prefetch. Many panels or short rows are read as one stream, which is too
/// little to keep memory busy. For any other operand it is 0: a small one is in the cache, and
/// prefetching past its end costs page walks.
Expr prefetch_distance(const ImageParam& operand, int tile_rows, int wanted) {
  const Expr stride = operand.dim(1).stride();
  if (operand.dimensions() == 3) {
    return select(stride == panel_columns * word_bytes && operand.channels() >= 64, wanted, 0);
  }
  const Expr tile_bytes = operand.width() * tile_rows;
  return select(operand.width() <= 4 * wanted / tile_rows && operand.height() >= 4096,
                cast<int64_t>(ceil_div(wanted, tile_bytes) * tile_rows) * stride, 0);
}

void guide_tuner(const BitFormat& format, const BinaryGemmParameters& parameters,
                 const Target& target) {
  const int tile_n = parameters.tile_n, tile_m = parameters.tile_m;
  const int vector_bytes = target.natural_vector_size<uint8_t>();
  tune_only_if(parameters.block_m >= tile_m && parameters.block_n >= tile_n,
               "a block is smaller than a tile");
  if (parameters.lookup_tile) {
    tune_only_if(tile_m >= 2, "the look-up tile counts two rows at a time");
    tune_only_if(parameters.prefetch_bytes == 0, "the look-up tile takes no prefetches");
  } else if (format.panel_width > 1) {
    tune_only_if(tile_n * word_bytes >= vector_bytes, "a tile is narrower than a vector");
    tune_only_if(std::max(tile_n, panel_columns) * tile_m <= 512, "too many counters");
  } else {
    tune_only_if(tile_n * tile_m <= 16, "too many counters");
    tune_only_if(format.step_words >= 4, "a step is narrower than a vector");
  }
}

}  // namespace

void use_lookup_tile(MismatchStages& s, const ExternFuncArgument& a,
                     const ExternFuncArgument& panels, const Expr& depth, const Expr& columns) {
  s.counts.define_extern("sylvite_count_by_lookup_avx2", {a, panels, depth, columns}, UInt(16),
                         {s.lane, s.column, s.panel, s.m, s.chunk}, NameMangling::C);
}

void schedule_cpu(MismatchStages& s, BinaryGemmOutput& output, const Pipeline& pipeline,
                  const ImageParam& a, const ImageParam& b, const BitFormat& format,
                  const BinaryGemmParameters& parameters, const Target& target) {
  guide_tuner(format, parameters, target);
  const int tile_n = parameters.tile_n;
  const int tile_m = parameters.tile_m;
  const int strip_n = std::max(tile_n, format.panel_width);
  const int vector_columns = std::min(target.natural_vector_size<int32_t>(), tile_n);
  Func& out = output.out;
  const Var n = out.args()[0];
  const Var ni{"ni"}, mi{"mi"}, lanes{"lanes"}, across{"across"}, down{"down"}, task{"task"};

  // Strips go down a block before they go across, so their weights stay in the cache. Edge strips
  // are counted in full and stored in part; shifting them inwards would accumulate twice.
  out.split(n, n, lanes, vector_columns, TailStrategy::GuardWithIf)
      .tile(n, s.m, ni, mi, strip_n / vector_columns, tile_m, TailStrategy::GuardWithIf)
      .tile(n, s.m, across, down, (parameters.block_n - 1) / strip_n + 1,
            (parameters.block_m - 1) / tile_m + 1, TailStrategy::GuardWithIf)
      .reorder(lanes, ni, mi, down, across, s.m, n)
      .fuse(s.m, n, task)
      .parallel(task)
      .vectorize(lanes)
      .never_partition(task, mi);
  // Only the innermost loop over strips gets a copy without edge cases.
  if (parameters.block_m > tile_m) {
    out.never_partition(across);
  }

  for (auto& [column, present] : output.optional_columns) {
    column.compute_at(out, across)
        .store_in(MemoryType::Stack)
        .bound_storage(n, strip_n)
        .vectorize(n, vector_columns, TailStrategy::GuardWithIf)
        .specialize(present);
  }

  const Strip strip{strip_n / format.panel_width, tile_m, vector_columns, {out, down}, {out, ni}};
  if (parameters.lookup_tile) {
    count_by_lookup(s, strip);
  } else if (parameters.sweep_words > 0) {
    count_across_block(s, format, {out, task}, vector_columns);
  } else {
    count_in_registers(s, format, strip);
  }
  if (parameters.prefetch_bytes > 0 && parameters.sweep_words == 0) {
    const ImageParam& streamed = tile_n > tile_m ? b : a;
    PrefetchAhead::add_to(
        pipeline, streamed,
        prefetch_distance(streamed, std::max(tile_n, tile_m), parameters.prefetch_bytes),
        task.name());
  }
  std::vector<Stage> cases = {out};
  if (output.accumulate.defined()) {
    cases.push_back(out.specialize(output.accumulate));
  }
  for (Stage stage : cases) {
    if (s.one_chunk.defined() && parameters.sweep_words == 0) {
      stage.specialize(s.one_chunk);
    }
  }
}

void schedule_generic_cpu(BinaryGemmOutput& output, const ImageParam& b, const Target& target) {
  Func& out = output.out;
  out.specialize(b.dim(1).stride() == 1)
      .vectorize(out.args()[0], target.natural_vector_size<int32_t>(), TailStrategy::GuardWithIf);
  // What stands in for an absent vector may be another thread's output, and must not be read.
  for (auto& [column, present] : output.optional_columns) {
    column.compute_root().specialize(present);
  }
}

}  // namespace sylvite
