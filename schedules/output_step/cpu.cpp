#include "schedules/output_step/cpu.h"

#include <vector>

#include "generators/output_step/layout.h"

namespace sylvite {

using namespace Halide;

void schedule_cpu(Func values, std::optional<Func> dots, Func out, bool is_edge,
                  const OutputStepParameters& parameters, const Target& target) {
  const int lanes = target.natural_vector_size<float>(), rows = parameters.tile_rows;
  const int registers = target.arch == Target::ARM || lanes == 16 ? 32 : 16;
  tune_only_if(output_step_channels / lanes * rows <= registers * 3 / 4,
               "the tile exceeds the register file");
  const Var c = out.args()[0], row = out.args()[1], across{"across"}, down{"down"}, lane{"lane"};
  // Tiles go across before they go down, which is the order of memory.
  out.split(c, c, lane, lanes, is_edge ? TailStrategy::GuardWithIf : TailStrategy::RoundUp)
      .split(c, across, c, output_step_channels / lanes,
             is_edge ? TailStrategy::GuardWithIf : TailStrategy::RoundUp)
      .split(row, down, row, rows, TailStrategy::GuardWithIf)
      .reorder(lane, c, row, across, down)
      .vectorize(lane)
      .unroll(c)
      .unroll(row)
      .never_partition(across);
  is_edge ? out.never_partition(down) : out.always_partition(down);

  const auto hold_tile = [&](Func& tile) {
    const Var x = tile.args()[0], y = tile.args()[1];
    tile.compute_at(out, across)
        .store_in(MemoryType::Register)
        .bound_extent(x, output_step_channels)
        .bound_extent(y, rows);
    std::vector<Stage> stages{tile};
    for (int i = 0; i < tile.num_update_definitions(); ++i) {
      stages.push_back(tile.update(i).reorder(x, y, tile.rvars(i)[0]));
    }
    for (Stage& stage : stages) {
      stage.vectorize(x, lanes, TailStrategy::RoundUp).unroll(x).unroll(y);
    }
  };
  hold_tile(values);
  if (dots.has_value()) {
    hold_tile(*dots);
  }
}

}  // namespace sylvite
