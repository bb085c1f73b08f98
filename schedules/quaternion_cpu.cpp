#include <algorithm>

#include "generators/quaternion_layout.h"
#include "schedules/prefetch_list.h"
#include "schedules/quaternion.h"

namespace sylvite {

using namespace Halide;

namespace {

const Var pair{"pair"};
const RVar stretch{"stretch"};

/// The components of a quaternion are lanes. Held in registers, their permutations become shuffles.
void vectorize_steps(QuaternionMap& map, const Func& consumer, const Var& inner) {
  for (Func& step : map.steps) {
    step.compute_at(consumer, inner)
        .store_in(MemoryType::Register)
        .bound(map.c, 0, 4)
        .vectorize(map.c)
        .vectorize(step.args()[1]);
  }
}

void schedule_sums(TermProduct& product, const LoopLevel& tile, const Expr& prefetches,
                   const QuaternionParameters& parameters, const Target& target) {
  auto& [term, column, row, k, sums] = product;
  const Var pass{"pass"};
  const int unit_lanes = unit_bytes / sums.type().bytes();
  const int vector_lanes = target.natural_vector_size(sums.type());
  // Narrow vectors take a unit in several passes, and wide ones take several columns at once.
  const int lanes = std::min(unit_lanes, vector_lanes);
  const int vector_columns = std::min<int>(vector_lanes / lanes, parameters.tile_columns);
  const int registers =
      target.arch == Target::ARM || target.natural_vector_size<float>() == 16 ? 32 : 16;
  tune_only_if(parameters.tile_columns / vector_columns * (parameters.tile_rows + 1) <= registers,
               "the tile exceeds the register file");

  sums.compute_at(tile)
      .store_in(MemoryType::Register)
      .bound(term, 0, unit_lanes)
      .bound_extent(column, parameters.tile_columns.value())
      .bound_extent(row, parameters.tile_rows.value());
  for (Stage stage : {Stage(sums), sums.update()}) {
    stage.split(term, pass, term, lanes, TailStrategy::RoundUp);
  }
  sums.reorder(term, column, row, pass);
  // The fewer operands stay in registers while the others pass by.
  parameters.tile_rows* vector_columns <= parameters.tile_columns
      ? sums.update().reorder(term, row, column, k.x, pass)
      : sums.update().reorder(term, column, row, k.x, pass);
  for (Stage stage : {Stage(sums), sums.update()}) {
    stage.vectorize(term).unroll(row).unroll(pass);
    if (vector_columns > 1) {
      stage.vectorize(column, vector_columns, TailStrategy::RoundUp);
    }
    stage.unroll(column);
  }
  // Prefetches are spread along the depth, since a burst of them at the start of a tile stalls.
  Stage prefetching = sums.update().specialize(prefetches);
  prefetching.split(k.x, stretch, k.x, parameters.prefetch_every, TailStrategy::GuardWithIf);
  if (parameters.unroll_depth > 1) {
    for (Stage stage : {prefetching, sums.update()}) {
      stage.unroll(k.x, parameters.unroll_depth, TailStrategy::GuardWithIf);
    }
  }
}

}  // namespace

void schedule_lift_cpu(QuaternionMap& map, const ImageParam& quaternions,
                       const Expr& factor_on_left, const Target& target) {
  Func& terms = map.result;
  const Var inner = terms.args()[2];
  terms.bound(map.c, 0, 4).vectorize(map.c).bound(map.half, 0, 2).unroll(map.half);
  vectorize_steps(map, terms, inner);
  if (terms.type() == Float(32) && target.natural_vector_size<float>() >= 8) {
    // Two quaternions at once where they are adjacent, and so are the halves of their terms.
    terms
        .specialize(terms.output_buffer().dim(1).stride() == 4 &&
                    quaternions.dim(1).stride() == 4 && quaternions.dim(1).extent() >= 2)
        .split(inner, inner, pair, 2, TailStrategy::ShiftInwards)
        .vectorize(map.half)
        .unroll(pair)
        .specialize(factor_on_left);
  }
  terms.specialize(factor_on_left);
}

void schedule_cpu(MultiplyStages& stages, const Pipeline& pipeline, const MultiplyCases& cases,
                  const QuaternionParameters& parameters, const Target& target) {
  Func out = pipeline.outputs()[0];
  auto& [product, halves, lowered, totals, stores] = stages;
  const Var c = out.args()[0], &column = product.column, &row = product.row;
  const LoopLevel tile(out, stores.z);
  const int together = std::clamp<int>(target.natural_vector_size(product.sums.type()) / 4, 1,
                                       parameters.tile_columns);

  out.bound(c, 0, 4)
      .update()
      .reorder(c, stores.x, stores.y, stores.z, stores.w)
      .vectorize(c)
      .unroll(stores.x)
      .unroll(stores.y)
      .never_partition_all();
  schedule_sums(product, tile, cases.upcoming.width() > 0, parameters, target);
  PrefetchList::add_to(pipeline, cases.upcoming, prefetch_bytes, stretch.name());

  totals.compute_at(tile)
      .store_in(MemoryType::Register)
      .bound(c, 0, 4)
      .bound_extent(column, parameters.tile_columns.value())
      .bound_extent(row, parameters.tile_rows.value())
      .split(column, column, pair, together, TailStrategy::RoundUp)
      .vectorize(c)
      .vectorize(pair)
      .unroll(column)
      .unroll(row);
  if (product.sums.type() == Float(64)) {
    totals.specialize(cases.is_plain).specialize(cases.accumulate);
  }
  totals.specialize(cases.accumulate);
  vectorize_steps(lowered, totals, column);
  // Read in place, a half of two columns would be one load across two registers, which spills both.
  const Var half = halves.args()[1];
  halves.compute_at(totals, column)
      .store_in(MemoryType::Register)
      .reorder_storage(c, column, half, row)
      .vectorize(c)
      .unroll(half)
      .unroll(column);
}

void schedule_round_cpu(Func out) { out.vectorize(out.args()[0], 4); }

}  // namespace sylvite
