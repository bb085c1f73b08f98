#include "schedules/layers/cpu.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "schedules/layers/register_tile.h"

namespace sylvite {

using namespace Halide;

namespace {

/// Cuts a matrix into parallel tasks of whole rows, each of which stands for `width` elements.
void split_rows(Func& out, const Expr& width, const TaskParameters& parameters) {
  const Var row = out.args()[1], task{"task"};
  const Expr height = out.output_buffer().height();
  const Expr rows = max(min(parameters.task_elements / max(width, 1), height), 1);
  out.split(row, task, row, rows, TailStrategy::GuardWithIf)
      .parallel(task)
      .never_partition(task, row);
}

/// Gives each width of vector its own code, down to scalars, so that none needs a mask.
void vectorize_by_width(Stage stage, const Var& column, const Expr& width,
                        std::initializer_list<int> widths) {
  for (const int lanes : std::set<int, std::greater<>>(widths)) {
    stage.specialize(width >= lanes).vectorize(column, lanes, TailStrategy::ShiftInwards);
  }
}

}  // namespace

void schedule_cpu(FilterStages& s, Func out, const FilterParameters& parameters,
                  const Target& target) {
  const bool thresholded = s.group_filters > 0;
  const int wanted = thresholded ? s.group_filters : parameters.tile_filters;
  const int lanes = std::min(target.natural_vector_size(s.sums.type()), wanted);
  const int filters = (wanted + lanes - 1) / lanes * lanes;
  const int rows = parameters.tile_rows;
  tune_only_if(!thresholded || parameters.tile_filters == 16, "tile_filters has no effect");
  tune_only_if(filters / lanes * (rows + 1) < vector_registers(target),
               "the tile exceeds the register file");

  const Var column = out.args()[0];
  const Var across{"across"}, down{"down"}, block{"block"}, task{"task"}, lane{"lane"};
  // Tiles go down before they go across, so that their filters stay in the L1 cache. Edge tiles are
  // summed in full and stored in part.
  const auto tile = [&](Stage stage, int width) {
    return stage
        .tile(column, s.row, across, down, column, s.row, width, rows, TailStrategy::GuardWithIf)
        .split(down, block, down, parameters.block_tiles, TailStrategy::GuardWithIf)
        .reorder(column, s.row, down, across, block)
        .fuse(across, block, task)
        .parallel(task)
        .unroll(s.row)
        .never_partition(task)
        .always_partition(down);
  };
  if (!thresholded && filters == 8 && target.natural_vector_size<float>() == 8) {
    // On AMD, the masked stores of AVX2 are slower than a few scalar ones.
    tile(out.specialize(out.output_buffer().width() < lanes), filters)
        .reorder(s.row, column)
        .unroll(column);
  }
  if (!thresholded) {
    out.split(column, column, lane, lanes, TailStrategy::GuardWithIf).vectorize(lane);
  }
  tile(out, thresholded ? 1 : filters / lanes).unroll(column);

  RegisterTile{filters, rows, lanes}.hold_sums(s, {out, down});
  if (parameters.unroll_depth > 1) {
    s.sums.update().unroll(s.depth.x, parameters.unroll_depth, TailStrategy::GuardWithIf);
  }
  if (s.pair_sums.defined()) {
    s.pair_sums.compute_at(s.sums, s.filter).store_in(MemoryType::Register).vectorize(s.filter);
    s.pair_sums.update().atomic(true).vectorize(s.pair.x).vectorize(s.filter);
  }
}

void schedule_survey_cpu(Func seen, Func out, int kinds) {
  const Var part = seen.args()[0], kind = seen.args()[1];
  const Var whole{"whole"};
  out.bound(kind, 0, kinds).split(kind, whole, kind, kinds, TailStrategy::RoundUp).unroll(kind);
  seen.compute_at(out, whole).store_in(MemoryType::Register).vectorize(part).unroll(kind);
  for (int i = 0; i < seen.num_update_definitions(); ++i) {
    seen.update(i).reorder(part, kind, seen.rvars(i)[0]).vectorize(part).unroll(kind);
  }
}

void schedule_elements_cpu(Func out, const ElementParameters& parameters, const Target& target,
                           const std::vector<Expr>& rare) {
  const Var column = out.args()[0];
  const Expr width = out.output_buffer().width();
  const int lanes = target.natural_vector_size<float>() * parameters.vectors;
  split_rows(out, width, parameters);
  for (const Expr& condition : rare) {
    vectorize_by_width(out.specialize(condition), column, width, {lanes});
  }
  vectorize_by_width(out, column, width, {lanes});
}

void schedule_planes_cpu(Func any, const Func& out) {
  const Var word = any.args()[0];
  any.compute_at(out, out.args()[0]).vectorize(word);
  any.update().reorder(word, any.rvars()[0]).vectorize(word);
}

void schedule_threshold_cpu(Func out, const Expr& count, const TaskParameters& parameters) {
  split_rows(out, count, parameters);
  out.specialize(count % word_bits == 0);
  out.specialize(count >= 8);
}

void schedule_cpu(FloatPoolStages& s, const FloatPoolParameters& parameters, const Target& target) {
  const int lanes = target.natural_vector_size(s.reduced.type());
  const OutputImageParam out = s.result.output_buffer();
  const Expr channels = out.dim(0).extent(), members = out.dim(1).extent();
  const Var one{"one"};
  // The wrapper has shared out the work. This loop only makes each specialization a function: in
  // one, they would share their storage, and LLVM would blend short vectors into the longest.
  s.result.parallel(s.n).never_partition_all();
  // Several members share one walk over a window. A lone one shares it among many channels.
  Stage shared = s.result.specialize(members >= pooled_together)
                     .split(s.member, s.member, one, pooled_together, TailStrategy::ShiftInwards)
                     .reorder(one, s.c)
                     .unroll(one);
  vectorize_by_width(shared, s.c, channels, {std::min(lanes, 8), 4, 2});
  s.result.reorder(s.c, s.x, s.y, s.member);
  vectorize_by_width(s.result, s.c, channels, {lanes * parameters.vectors, 8, 4, 2});
  s.reduced.compute_at(s.result, s.c);
  s.reduced.update().reorder(s.c, s.member, s.cell.x, s.cell.y).never_partition_all();
  for (Stage stage : {Stage(s.reduced), s.reduced.update()}) {
    stage.vectorize(s.c).unroll(s.member);
  }
}

void schedule_cpu(NarrowSoftmaxStages& s, const Expr& width, const Expr& logarithm,
                  const TaskParameters& parameters) {
  constexpr int block_rows = 16;
  // An exponential takes as long as this many elements of the other layers.
  constexpr int weight = 8;
  const Var block{"block"}, task{"task"};
  const Expr task_blocks = max(parameters.task_elements / (weight * block_rows * width), 1);
  s.result.split(s.row, block, s.row, block_rows, TailStrategy::GuardWithIf)
      .split(block, task, block, task_blocks, TailStrategy::GuardWithIf)
      .reorder(s.row, s.c)
      .unroll(s.row)
      .parallel(task)
      .never_partition(task)
      .always_partition(block)
      .specialize(logarithm);
  s.columns.compute_at(s.result, block).bound_extent(s.row, block_rows).unroll(s.row);
  for (Func stage : {s.peak, s.powers, s.total, s.normalizer, s.results}) {
    stage.compute_at(s.result, block).bound_extent(s.row, block_rows).vectorize(s.row);
    if (stage.has_update_definition()) {
      stage.update().reorder(s.row, stage.rvars()[0]).vectorize(s.row);
    }
  }
  for (Func stage : {s.columns, s.powers, s.results}) {
    stage.bound_storage(s.c, narrow_softmax_columns);
  }
}

void schedule_cpu(SoftmaxPowerStages& s, const Target& target) {
  for (auto [stage, consumer] : {std::pair{s.peaks, s.peak}, {s.totals, s.total}}) {
    stage.compute_at(consumer, s.row).vectorize(s.c);
    for (int i = 0; i < stage.num_update_definitions(); ++i) {
      stage.update(i).reorder(s.c, stage.rvars(i)[0]).vectorize(s.c);
    }
  }
  // An exponential is a long chain of steps, so several vectors run side by side.
  const int lanes = std::min(4 * target.natural_vector_size<float>(), RowWalk::run);
  s.powers.update(0).allow_race_conditions().vectorize(s.powers.rvars(0)[0], lanes);
  s.powers.update(1).allow_race_conditions().vectorize(s.powers.rvars(1)[0]);
}

void schedule_cpu(SoftmaxFinishStages& s, const Expr& logarithm) {
  s.normalizer.compute_root()
      .bound_storage(s.row, softmax_block_rows)
      .vectorize(s.row, RowWalk::parts, TailStrategy::RoundUp)
      .specialize(logarithm);
  for (int i = 0; i < s.result.num_update_definitions(); ++i) {
    s.result.update(i)
        .allow_race_conditions()
        .vectorize(s.result.rvars(i)[0])
        .specialize(logarithm);
  }
}

}  // namespace sylvite
