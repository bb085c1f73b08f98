#include "schedules/quaternion/cpu.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "generators/quaternion/layout.h"
#include "schedules/generic.h"
#include "schedules/passes/prefetch_list.h"

namespace sylvite {

using namespace Halide;

namespace {

const Var pair{"pair"};
const RVar stretch{"stretch"};

int vector_registers(const Target& target) {
  return target.arch == Target::ARM || target.natural_vector_size<float>() == 16 ? 32 : 16;
}

/// The most quaternions that fit in a vector and divide a tile.
int vector_width(int tile, Type type, const Target& target) {
  return std::gcd(tile, quaternions_per_vector(type, target));
}

/// Four registers are left for the operands.
bool fits_registers(int sums, Type type, const Target& target) {
  return sums <= (vector_registers(target) - 4) * target.natural_vector_size(type);
}

/// The components of a quaternion are lanes. Held in registers, their permutations become shuffles.
void vectorize_steps(QuaternionMap& map, const LoopLevel& level) {
  for (Func& step : map.steps) {
    step.compute_at(level)
        .store_in(MemoryType::Register)
        .bound(map.c, 0, 4)
        .vectorize(map.c)
        .vectorize(step.args()[1]);
  }
}

/// A vector across several of the caller's quaternions would be a gather.
void load_singly(Func& quaternions, const LoopLevel& level) {
  quaternions.compute_at(level)
      .store_in(MemoryType::Register)
      .vectorize(quaternions.args()[0])
      .unroll(quaternions.args()[1]);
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
  tune_only_if(parameters.tile_columns / vector_columns * (parameters.tile_rows + 1) <=
                   vector_registers(target),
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
  // Whichever operand takes fewer registers stays in them while the other is loaded in turn.
  if (parameters.tile_rows * vector_columns <= parameters.tile_columns) {
    sums.update().reorder(term, row, column, k.x, pass);
  } else {
    sums.update().reorder(term, column, row, k.x, pass);
  }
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

void schedule_stores(Func out, const RDom& stores) {
  const Var c = out.args()[0];
  out.bound(c, 0, 4)
      .update()
      .reorder(c, stores.x, stores.y, stores.z, stores.w)
      .vectorize(c)
      .unroll(stores.x)
      .unroll(stores.y)
      .never_partition_all();
}

/// One tile's columns of the factor wait on the stack while all the rows pass by.
void stage_factor(InPlaceStages& stages, const Func& out, int tile_columns, const Target& target) {
  Func& lifted = stages.lifted_factor.result;
  const std::vector<Var> args = lifted.args();
  const Var &c = args[0], &part = args[1], &column = args[2], &k = args[3];
  lifted.compute_at(out, stages.stores.w)
      .store_in(MemoryType::Stack)
      .reorder_storage(c, column, part, k)
      .bound_extent(column, tile_columns)
      .bound_storage(k, stages.max_depth)
      .split(column, column, pair, vector_width(tile_columns, lifted.type(), target),
             TailStrategy::RoundUp)
      .reorder(c, pair, part, column)
      .vectorize(c)
      .vectorize(pair)
      .unroll(part)
      .unroll(column)
      .never_partition_all();
  vectorize_steps(stages.lifted_factor, {lifted, column});
  load_singly(stages.factors, LoopLevel(lifted, column));
}

}  // namespace

void schedule_cpu(quaternion::HamiltonSum& sum, Func out, bool has_long_sums) {
  auto& [r, sums, result] = sum;
  const Var &i = quaternion::image_c, &j = quaternion::factor_c;
  const std::vector<Var> axes = out.args();
  out.bound(axes[0], 0, 4).unroll(axes[0]).never_partition_all();
  // Nested rather than fused, which could overflow. Each turn of these loops passes a checkpoint.
  for (int axis = has_long_sums ? 1 : 2; axis <= 4; ++axis) {
    out.parallel(axes[axis]);
  }
  sums.compute_at(out, axes[1]).reorder_storage(j, i).vectorize(j).unroll(i);
  sums.update().reorder(j, i, r.x, r.y, r.z).vectorize(j).unroll(i).never_partition_all();
}

void schedule_lift_cpu(QuaternionMap& map, const ImageParam& quaternions,
                       const Expr& factor_on_left, const Target& target) {
  Func& terms = map.result;
  const Var inner = terms.args()[2];
  terms.bound(map.c, 0, 4).vectorize(map.c).bound(map.half, 0, 2).unroll(map.half);
  vectorize_steps(map, {terms, inner});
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
  auto& [product, halves, lowered, plain, totals, stores] = stages;
  const Var c = out.args()[0], column = product.column, row = product.row;
  const LoopLevel tile(out, stores.z);
  const int together = vector_width(parameters.tile_columns, product.sums.type(), target);

  schedule_stores(out, stores);
  schedule_sums(product, tile, cases.upcoming.width() > 0, parameters, target);
  PrefetchList::add_to(pipeline, cases.upcoming, prefetch_bytes, stretch.name());

  const auto schedule_quaternions = [&](Func& quaternions) {
    const Var across = quaternions.args()[1], down = quaternions.args()[2];
    quaternions.compute_at(tile)
        .store_in(MemoryType::Register)
        .bound(c, 0, 4)
        .bound_extent(across, parameters.tile_columns.value())
        .bound_extent(down, parameters.tile_rows.value())
        .split(across, across, pair, together, TailStrategy::RoundUp)
        .vectorize(c)
        .vectorize(pair)
        .unroll(across)
        .unroll(down);
    return LoopLevel(quaternions, across);
  };
  LoopLevel lowering = schedule_quaternions(totals);
  if (plain.sums.defined()) {
    schedule_sums(plain, tile, cases.upcoming.width() > 0, parameters, target);
    lowering = schedule_quaternions(lowered.result);
  } else if (product.sums.type() == Float(64)) {
    totals.specialize(cases.is_plain).specialize(cases.accumulate);
  }
  totals.specialize(cases.accumulate);
  vectorize_steps(lowered, lowering);
  // Read in place, a half of two columns would be one load across two registers, which spills both.
  const Var half = halves.args()[1];
  halves.compute_at(lowering)
      .store_in(MemoryType::Register)
      .reorder_storage(c, column, half, row)
      .vectorize(c)
      .unroll(half)
      .unroll(column);
}

void schedule_cpu(ShallowStages& stages, Func out, const InPlaceCases& cases,
                  const ShallowParameters& parameters, const Target& target) {
  Func &sums = stages.sums, &widened = stages.widened;
  const Var c = sums.args()[0], column = sums.args()[1], row = sums.args()[2];
  const LoopLevel tile(out, stages.stores.z);
  const int together = vector_width(parameters.tile_columns, sums.type(), target);
  tune_only_if(
      fits_registers(4 * parameters.tile_rows * parameters.tile_columns, sums.type(), target),
      "the tile exceeds the register file");
  schedule_stores(out, stages.stores);
  stage_factor(stages, out, parameters.tile_columns, target);

  sums.compute_at(tile)
      .store_in(MemoryType::Register)
      .bound_extent(column, parameters.tile_columns.value())
      .bound_extent(row, parameters.tile_rows.value());
  for (Stage stage : {Stage(sums), sums.update()}) {
    stage.split(column, column, pair, together, TailStrategy::RoundUp)
        .vectorize(c)
        .vectorize(pair)
        .unroll(column)
        .unroll(row);
  }
  sums.update()
      .reorder(c, pair, column, row, stages.depth.x, stages.depth.y)
      .unroll(stages.depth.x);

  // A load can broadcast a double, but cannot also convert it.
  if (sums.type() == Float(64)) {
    const std::vector<Var> args = widened.args();
    widened.compute_at(tile)
        .store_in(MemoryType::Stack)
        .bound_storage(args[2], stages.max_depth)
        .vectorize(args[0])
        .unroll(args[1])
        .never_partition_all();
  }
  // With one channel, the loops over the depth would cost as much as their products.
  out.update().specialize(cases.depth == 1);
}

void schedule_cpu(DeepStages& stages, const Pipeline& pipeline, const InPlaceCases& cases,
                  const DeepParameters& parameters, const Target& target) {
  const Func out = pipeline.outputs()[0];
  Func& sums = stages.sums;
  QuaternionMap &image_terms = stages.lifted_image, &lowered = stages.lowered;
  const Var c = sums.args()[0], half = sums.args()[1], row = sums.args()[2],
            column = sums.args()[3];
  const LoopLevel tile(out, stages.stores.z);
  const int together = quaternions_per_vector(sums.type(), target);
  const int tile_rows = parameters.tile_rows(sums.type(), target);
  tune_only_if(fits_registers(8 * tile_rows * parameters.tile_columns, sums.type(), target),
               "the tile exceeds the register file");
  schedule_stores(out, stages.stores);
  stage_factor(stages, out, parameters.tile_columns, target);
  stages.lifted_factor.result.specialize(cases.factor_on_left);

  sums.compute_at(tile)
      .store_in(MemoryType::Register)
      .reorder_storage(c, row, half, column)
      .bound_extent(row, tile_rows)
      .bound_extent(column, parameters.tile_columns.value());
  for (Stage stage : {Stage(sums), sums.update()}) {
    stage.split(row, row, pair, together, TailStrategy::RoundUp)
        .reorder(c, pair, row, column, half)
        .vectorize(c)
        .vectorize(pair)
        .unroll(row)
        .unroll(column)
        .unroll(half);
  }
  sums.update().reorder(c, pair, row, column, half, stages.depth.x);
  // A tile prefetches as much as it reads.
  sums.update()
      .specialize(cases.upcoming.width() > 0)
      .split(stages.depth.x, stretch, stages.depth.x,
             std::max(prefetch_bytes / quaternion_bytes / tile_rows, 1), TailStrategy::GuardWithIf);
  PrefetchList::add_to(pipeline, cases.upcoming, prefetch_bytes, stretch.name());

  Func& terms = image_terms.result;
  const Var terms_row = terms.args()[2];
  terms.compute_at(sums, half)
      .store_in(MemoryType::Register)
      .reorder_storage(image_terms.c, terms_row, image_terms.half)
      .split(terms_row, terms_row, pair, together, TailStrategy::RoundUp)
      .reorder(image_terms.c, pair, image_terms.half, terms_row)
      .vectorize(image_terms.c)
      .vectorize(pair)
      .unroll(terms_row);
  vectorize_steps(image_terms, {terms, terms_row});
  load_singly(stages.pixels, LoopLevel(terms, terms_row));

  Func& totals = lowered.result;
  const Var totals_row = totals.args()[1], totals_column = totals.args()[2];
  totals.compute_at(tile)
      .store_in(MemoryType::Register)
      .bound_extent(totals_row, tile_rows)
      .bound_extent(totals_column, parameters.tile_columns.value())
      .split(totals_row, totals_row, pair, together, TailStrategy::RoundUp)
      .vectorize(lowered.c)
      .vectorize(pair)
      .unroll(totals_row)
      .unroll(totals_column);
  vectorize_steps(lowered, {totals, totals_row});
}

void schedule_edges(Func out, Func sums, const RDom& copies, const Target& target) {
  const std::vector<Var> axes = out.args();
  const Var& c = axes[0];
  out.bound(c, 0, 4).never_partition_all();
  if (target.has_gpu_feature()) {
    thread_for_each(out.unroll(c), {axes.begin() + 1, axes.end()});
    return;
  }
  out.vectorize(c).parallel(axes[3]).parallel(axes[4]);
  if (sums.defined()) {
    sums.compute_at(out, axes[1]).vectorize(c);
    sums.update().reorder(c, copies.x, copies.y).vectorize(c).never_partition_all();
  }
}

void schedule_round_cpu(Func out) { out.vectorize(out.args()[0], 4); }

}  // namespace sylvite
