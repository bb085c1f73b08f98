#include <algorithm>

#include "generators/quaternion_layout.h"
#include "schedules/quaternion.h"

namespace sylvite {

using namespace Halide;

namespace {

const Var pair{"pair"};

/// The components of a quaternion are lanes. Held in registers, their permutations become shuffles.
void vectorize_components(QuaternionMap& map, const Var& inner) {
  map.result.bound(map.c, 0, 4).vectorize(map.c);
  for (Func& step : map.steps) {
    step.compute_at(map.result, inner)
        .store_in(MemoryType::Register)
        .bound(map.c, 0, 4)
        .vectorize(map.c)
        .vectorize(step.args()[1]);
  }
}

bool holds_two_quaternions(const Target& target, Type type) {
  return type == Float(32) && target.natural_vector_size(type) >= 8;
}

/// Takes two quaternions at once where they are adjacent, and so are the halves of their terms.
Stage in_pairs(QuaternionMap& map, const Var& inner, const OutputImageParam& quaternions,
               const Expr& terms_suit) {
  return map.result
      .specialize(terms_suit && quaternions.dim(1).stride() == 4 &&
                  quaternions.dim(1).extent() >= 2)
      .split(inner, inner, pair, 2, TailStrategy::ShiftInwards);
}

}  // namespace

void schedule_lift_cpu(QuaternionMap& map, const ImageParam& quaternions, const Target& target) {
  Func& terms = map.result;
  const Var inner = terms.args()[2];
  vectorize_components(map, inner);
  terms.bound(map.half, 0, 2).unroll(map.half);
  if (holds_two_quaternions(target, terms.type())) {
    in_pairs(map, inner, quaternions, terms.output_buffer().dim(1).stride() == 4)
        .vectorize(map.half)
        .unroll(pair);
  }
}

void schedule_lower_cpu(QuaternionMap& map, const ImageParam& sums, const Target& target) {
  const Var inner = map.result.args()[1];
  vectorize_components(map, inner);
  if (holds_two_quaternions(target, sums.type())) {
    in_pairs(map, inner, map.result.output_buffer(),
             sums.dim(1).stride() == 4 && sums.dim(2).stride() == 8)
        .vectorize(pair);
  }
}

void schedule_cpu(TermProduct& product, Func out, const QuaternionParameters& parameters,
                  const Target& target) {
  auto& [term, column, row, k, sums] = product;
  const int unit_lanes = unit_bytes / sums.type().bytes();
  const int vector_lanes = target.natural_vector_size(sums.type());
  // Narrow vectors take a unit in several passes, and wide ones take several columns at once.
  const int lanes = std::min(unit_lanes, vector_lanes);
  const int vector_columns = std::min<int>(vector_lanes / lanes, parameters.tile_columns);
  const int registers =
      target.arch == Target::ARM || target.natural_vector_size<float>() == 16 ? 32 : 16;
  tune_only_if(parameters.tile_columns / vector_columns * (parameters.tile_rows + 1) <= registers,
               "the tile exceeds the register file");
  const Var pass{"pass"}, across{"across"}, down{"down"};

  // Tiles go down before they go across, so that their columns of the factor stay in the L1 cache.
  // Edge tiles are summed in full and stored in part.
  out.split(term, pass, term, lanes, TailStrategy::RoundUp)
      .tile(column, row, across, down, column, row, parameters.tile_columns, parameters.tile_rows,
            TailStrategy::GuardWithIf)
      .reorder(term, column, row, pass, down, across)
      .vectorize(term)
      .unroll(column)
      .unroll(row);

  sums.compute_at(out, pass)
      .store_in(MemoryType::Register)
      .bound_extent(column, parameters.tile_columns.value())
      .bound_extent(row, parameters.tile_rows.value());
  // The fewer operands stay in registers while the others pass by.
  parameters.tile_rows* vector_columns <= parameters.tile_columns
      ? sums.update().reorder(term, row, column, k.x)
      : sums.update().reorder(term, column, row, k.x);
  if (parameters.unroll_depth > 1) {
    sums.update().unroll(k.x, parameters.unroll_depth, TailStrategy::GuardWithIf);
  }
  for (Stage stage : {Stage(sums), sums.update()}) {
    stage.vectorize(term).unroll(row);
    if (vector_columns > 1) {
      stage.vectorize(column, vector_columns, TailStrategy::RoundUp);
    }
    stage.unroll(column);
  }
}

}  // namespace sylvite
