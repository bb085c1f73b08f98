#include "schedules/binary_conv/cpu.h"

#include <algorithm>
#include <vector>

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

void order_dots(ConvStages& s) {
  s.dots.update(0).reorder(s.n, s.part);
  s.dots.update(1).reorder(s.n, s.border);
}

/// Inlined in a vector loop, the masks crash Halide 21.
void schedule_masks(Func& masks) {
  const Var channel = masks.args()[0];
  masks.compute_root().bound(channel, 0, word_bits).unroll(channel);
}

}  // namespace

void schedule_generic_cpu(ConvFormula& f, const Func& place, Func out) {
  // A vector is the filters of one byte of thresholded output.
  constexpr int lanes = 8;
  const Var lane{"lane"};
  const auto as_vector = [&](Func& values, const LoopLevel& level) {
    values.compute_at(level).bound_extent(f.o, lanes).vectorize(f.o).never_partition_all();
  };
  if (f.bytes.defined()) {
    out.reorder(f.x, f.y, f.n, f.o);
    f.bytes.compute_at(out, f.x);
    as_vector(f.pooled, {out, f.x});
    f.pooled.update().reorder(f.o, f.cell.x, f.cell.y).vectorize(f.o).never_partition_all();
    as_vector(f.dot, {f.pooled, f.cell.x});
  } else {
    out.split(f.o, f.o, lane, lanes, TailStrategy::GuardWithIf).reorder(lane, f.x, f.y, f.n, f.o);
    as_vector(f.dot, {out, f.x});
  }
  out.never_partition_all();
  f.dot.update().reorder(f.o, f.tap.x, f.tap.y, f.tap.z).vectorize(f.o).never_partition_all();
  for (Func per_filter : {f.first_channel, place}) {
    per_filter.compute_at(out, f.o).bound_extent(f.o, lanes);
  }
}

Func count_tile_by_lookup(const ExternFuncArgument& patches, const ExternFuncArgument& filters,
                          const Expr& depth) {
  Func counts{"tile_counts"};
  counts.define_extern("sylvite_count_tile_by_lookup_avx2", {patches, filters, depth}, UInt(16), 3,
                       NameMangling::C);
  return counts;
}

void schedule_counts_cpu(MismatchStages& s, Func out, int column_unit,
                         const ConvCountParameters& parameters, const Target& target) {
  const int tile_n = std::min<int>(parameters.tile_n, column_unit), tile_m = parameters.tile_m;
  const int lanes = std::min(target.natural_vector_size<int32_t>(), tile_n);
  tune_only_if(tile_n * tile_m <= 16 * lanes, "too many counters");
  const Var tile{"tile"}, row{"row"};
  // Tiles go down the patches first, so a panel stays in the cache.
  out.split(s.column, tile, s.column, tile_n, TailStrategy::RoundUp)
      .split(s.m, s.m, row, tile_m, TailStrategy::GuardWithIf)
      .reorder(s.column, row, s.m, tile, s.panel)
      .vectorize(s.column, lanes)
      .unroll(s.column)
      .unroll(row)
      .never_partition(tile, s.panel);
  if (s.one_chunk.defined()) {
    out.specialize(s.one_chunk);
  }

  s.mismatches.compute_at(out, s.m).bound_extent(s.column, tile_n).bound_extent(s.m, tile_m);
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

void schedule_signs_cpu(Func masks, Func out) {
  const Var channel = out.args()[0];
  schedule_masks(masks);
  out.never_partition_all();
  for (const int channels : {word_bits, word_bits / 2, word_bits / 4}) {
    out.specialize(out.output_buffer().width() == channels).vectorize(channel);
  }
  out.specialize_fail("the signs must have 8, 16 or 32 channels");
}

void schedule_depthwise_cpu(DepthwiseStages& s, Func out, const Target& target) {
  const Var vector{"vector"}, row{"row"};
  schedule_masks(s.masks);
  out.split(s.m, s.m, row, depthwise_windows, TailStrategy::RoundUp).never_partition_all();
  for (const int channels : {word_bits, word_bits / 2}) {
    const int lanes = std::min(target.natural_vector_size<uint8_t>(), channels);
    out.specialize(out.output_buffer().width() == channels)
        .split(s.channel, vector, s.channel, lanes, TailStrategy::GuardWithIf)
        .reorder(s.channel, row, s.m, vector)
        .vectorize(s.channel)
        .unroll(row)
        .unroll(vector);
  }
  out.specialize_fail("the counts must have 16 or 32 channels");

  s.weights.compute_at(out, vector).bound_storage(s.tap, max_depthwise_taps).vectorize(s.channel);
  s.start.compute_at(out, vector).store_in(MemoryType::Register).vectorize(s.channel);
  s.start.update().reorder(s.channel, s.taps).vectorize(s.channel);
  s.counts.compute_at(out, s.m).store_in(MemoryType::Register).vectorize(s.channel).unroll(s.m);
  s.counts.update().reorder(s.channel, s.m, s.taps).vectorize(s.channel).unroll(s.m);
}

void schedule_values_cpu(ConvStages& s, Func out, const CommonCases& common,
                         const Expr& has_residual) {
  const Var step{"step"}, lane{"lane"};
  const Expr width = out.output_buffer().width();
  out.never_partition_all();
  std::vector<Stage> cases = {out};
  if (has_residual.defined()) {
    cases.push_back(out.specialize(has_residual));
  }
  // Masked stores, or a loop along each row, would take most of the time of a layer with few
  // filters. So its one or two vectors each go down the pixels.
  for (Stage stage : cases) {
    stage.specialize(width > widest_store)
        .split(s.n, step, lane, widest_store, TailStrategy::ShiftInwards)
        .vectorize(lane)
        .specialize(common.one_part);
    stage.reorder(s.m, s.n).rename(s.m, step);
    for (int lanes = widest_store; lanes > 1; lanes /= 2) {
      stage.specialize(width >= lanes)
          .split(s.n, s.n, lane, lanes, TailStrategy::ShiftInwards)
          .reorder(lane, step)
          .vectorize(lane)
          .specialize(common.one_part && common.no_correction);
    }
  }
  order_dots(s);
  s.dots.compute_at(out, step).store_in(MemoryType::Register);
  for (Stage stage : {Stage(s.dots), s.dots.update(0), s.dots.update(1)}) {
    stage.vectorize(s.n).never_partition_all();
  }
}

void schedule_bits_cpu(ConvStages& s, Func out, const CommonCases& common, const Expr& one_cell,
                       const Target& target) {
  const Var word = out.args()[0];
  // Going down the pixels keeps a word's thresholds in registers.
  out.reorder(s.m, word).never_partition_all();
  s.pooled.update().reorder(s.n, s.cell);
  keep_panel_in_registers(s.pooled, s, {out, s.m}, target);
  order_dots(s);
  keep_panel_in_registers(s.dots, s, {s.pooled, s.cell}, target);
  out.specialize(common.one_part).specialize(one_cell).specialize(common.no_correction);
}

void schedule_pool_bits_cpu(BitPoolFormula& f, Func out) {
  const Var word = out.args()[0];
  out.never_partition_all();
  f.any.compute_at(out, word).store_in(MemoryType::Register).vectorize(word);
  f.any.update().reorder(word, f.tap.x, f.tap.y).vectorize(word).never_partition_all();
  // Finding a tap costs more than reading it, so a step takes several vectors.
  for (const int lanes : {32, 16, 8, 4, 2}) {
    out.specialize(out.output_buffer().width() >= lanes)
        .vectorize(word, lanes, TailStrategy::ShiftInwards);
  }
}

}  // namespace sylvite
