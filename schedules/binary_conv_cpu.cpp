#include <algorithm>
#include <vector>

#include "schedules/binary_conv.h"

namespace sylvite {

using namespace Halide;

namespace {

/// Holds one panel of one row of `values` in registers.
void keep_panel_in_registers(Func& values, const ConvStages& s, const LoopLevel& level,
                             const Target& target) {
  values.compute_at(level)
      .store_in(MemoryType::Register)
      .bound_extent(s.n, panel_filters)
      .bound_extent(s.m, 1);
  std::vector<Stage> stages = {values};
  for (int update = 0; update < values.num_update_definitions(); ++update) {
    stages.push_back(values.update(update));
  }
  for (Stage stage : stages) {
    stage.vectorize(s.n, target.natural_vector_size<int32_t>(), TailStrategy::RoundUp)
        .unroll(s.n)
        .never_partition_all();
  }
}

void schedule_dots(ConvStages& s, const LoopLevel& level, const Target& target) {
  s.dots.update(0).reorder(s.n, s.layer);
  s.dots.update(1).reorder(s.n, s.border);
  keep_panel_in_registers(s.dots, s, level, target);
}

}  // namespace

Func count_tile_by_lookup(const ExternFuncArgument& patches, const ExternFuncArgument& filters,
                          const Expr& depth) {
  Func counts{"tile_counts"};
  counts.define_extern("sylvite_count_tile_by_lookup_avx2", {patches, filters, depth}, UInt(16), 3,
                       NameMangling::C);
  return counts;
}

void schedule_counts_cpu(MismatchStages& s, Func out, const ConvCountParameters& parameters,
                         const Target& target) {
  const int tile_n = parameters.tile_n, tile_m = parameters.tile_m;
  const int lanes = std::min(target.natural_vector_size<int32_t>(), tile_n);
  tune_only_if(tile_n * tile_m <= 16 * lanes, "too many counters");
  const Var tile{"tile"}, row{"row"};
  // Tiles go down the patches first, so a panel stays in the cache.
  out.split(s.column, tile, s.column, tile_n, TailStrategy::RoundUp)
      .split(s.m, s.m, row, tile_m, TailStrategy::GuardWithIf)
      .reorder(s.column, row, tile, s.m, s.panel)
      .vectorize(s.column, lanes)
      .unroll(s.column)
      .unroll(row)
      .never_partition_all();
  if (s.one_chunk.defined()) {
    out.specialize(s.one_chunk);
  }

  s.mismatches.compute_at(out, tile).bound_extent(s.column, tile_n).bound_extent(s.m, tile_m);
  s.mismatches.update()
      .reorder(s.total.x, s.column, s.panel, s.m, s.total.y)
      .atomic()
      .vectorize(s.total.x);
  s.counts.compute_at(s.mismatches, s.total.y).store_in(MemoryType::Register).vectorize(s.lane);
  s.counts.update().reorder(s.lane, s.column, s.panel, s.m, s.step).vectorize(s.lane);
  for (Stage stage :
       {Stage(s.mismatches), s.mismatches.update(), Stage(s.counts), s.counts.update()}) {
    stage.vectorize(s.column, lanes, TailStrategy::RoundUp).unroll(s.column).unroll(s.m);
  }
}

void schedule_depthwise_cpu(DepthwiseStages& s, Func out) {
  // The patches that share each load of the filters.
  constexpr int tile_m = 4;
  const Var row{"row"};
  s.masks.compute_root().unroll(s.bit);  // Inlined in the loop over taps, it crashes Halide 21.
  s.mismatches.compute_at(out, s.m).store_in(MemoryType::Register);
  s.mismatches.update().reorder(s.bit, s.m, s.total);
  s.matches.compute_at(s.mismatches, s.total).store_in(MemoryType::Register);
  s.matches.update().reorder(s.bit, s.m, s.tap);
  for (Stage stage :
       {Stage(s.mismatches), s.mismatches.update(), Stage(s.matches), s.matches.update()}) {
    stage.vectorize(s.bit).unroll(s.m);
  }
  out.vectorize(s.bit)
      .specialize(out.output_buffer().height() >= tile_m)
      .split(s.m, s.m, row, tile_m, TailStrategy::ShiftInwards)
      .unroll(row)
      .never_partition_all();
}

void schedule_values_cpu(ConvStages& s, Func out, const Expr& one_layer, const Expr& has_residual,
                         const Target& target) {
  const int lanes = target.natural_vector_size<int32_t>();
  const Var panel{"panel"};
  // Shifting the last vector inwards would add a residual twice where it is the output itself.
  out.vectorize(s.n, lanes, TailStrategy::GuardWithIf)
      .split(s.n, panel, s.n, panel_filters / lanes, TailStrategy::GuardWithIf)
      .unroll(s.n)
      .never_partition(s.m);
  schedule_dots(s, {out, panel}, target);
  if (has_residual.defined()) {
    out.specialize(has_residual).specialize(one_layer);
  }
  out.specialize(one_layer);
}

void schedule_bits_cpu(ConvStages& s, Func out, const Expr& one_layer, const Expr& one_cell,
                       const Target& target) {
  const Var word = out.args()[0];
  // Going down the pixels keeps a word's thresholds in registers.
  out.reorder(s.m, word).never_partition_all();
  s.pooled.update().reorder(s.n, s.cell);
  keep_panel_in_registers(s.pooled, s, {out, s.m}, target);
  schedule_dots(s, {s.pooled, s.cell}, target);
  out.specialize(one_layer).specialize(one_cell);
}

void schedule_pool_bits_cpu(BitPoolStages& s, Func out) {
  const Var word = out.args()[0];
  out.never_partition_all();
  s.any.compute_at(out, word).store_in(MemoryType::Register).vectorize(word);
  s.any.update().reorder(word, s.tap.x, s.tap.y).vectorize(word).never_partition_all();
  // Finding a tap costs more than reading it, so a step takes several vectors.
  for (const int lanes : {32, 16, 8, 4, 2}) {
    out.specialize(out.output_buffer().width() >= lanes)
        .vectorize(word, lanes, TailStrategy::ShiftInwards);
  }
}

}  // namespace sylvite
