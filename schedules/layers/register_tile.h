// Keeps a tile of a stage whose axes are (column, row) in vector registers.
#pragma once

#include <Halide.h>

#include <vector>

#include "generators/layers/kernels.h"

namespace sylvite {

inline int vector_registers(const Halide::Target& target) {
  return target.arch == Halide::Target::ARM || target.natural_vector_size<float>() == 16 ? 32 : 16;
}

struct RegisterTile {
  int columns, rows, lanes;

  /// Each step of an update passes over the whole tile.
  void hold(Halide::Func& values, const Halide::LoopLevel& level,
            Halide::MemoryType memory = Halide::MemoryType::Register) const {
    using namespace Halide;
    const Var x = values.args()[0], y = values.args()[1];
    values.compute_at(level).store_in(memory).bound_extent(x, columns).bound_extent(y, rows);
    std::vector<Stage> stages{values};
    for (int i = 0; i < values.num_update_definitions(); ++i) {
      const std::vector<RVar> steps = values.rvars(i);
      std::vector<VarOrRVar> order{x, y};
      order.insert(order.end(), steps.begin(), steps.end());
      stages.push_back(values.update(i).reorder(order));
    }
    for (Stage& stage : stages) {
      stage.vectorize(x, lanes, TailStrategy::RoundUp).unroll(x).unroll(y);
    }
  }

  void hold_sums(FilterStages& s, const Halide::LoopLevel& level) const {
    hold(s.sums, level);
    if (s.totals.defined()) {
      hold(s.totals, {s.sums, s.sums.rvars(1)[0]}, Halide::MemoryType::Stack);
      hold(s.run_sums, {s.totals, s.totals.rvars()[0]});
    }
  }
};

}  // namespace sylvite
