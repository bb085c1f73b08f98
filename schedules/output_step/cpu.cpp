#include "schedules/output_step/cpu.h"

#include "generators/output_step/layout.h"

namespace sylvite {

using namespace Halide;

OutputTile schedule_cpu(Func values, Func out, Func bits, bool is_edge,
                        const OutputStepParameters& parameters, const Target& target) {
  const int lanes = target.natural_vector_size<float>(), rows = parameters.tile_rows;
  tune_only_if(output_step_channels / lanes * rows <= vector_registers(target) * 3 / 4,
               "the tile exceeds the register file");
  const Var c = out.args()[0], row = out.args()[1], down{"down"}, lane{"lane"};
  const Var across = bits.args()[0], plane = bits.args()[2];  // A tile is one word wide.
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
  bits.split(row, down, row, rows, TailStrategy::GuardWithIf)
      .reorder(row, plane, across, down)
      .unroll(row)
      .never_partition(plane, across);
  for (Func output : {out, bits}) {
    is_edge ? output.never_partition(down) : output.always_partition(down);
  }
  bits.compute_with(out, across);

  const OutputTile tile{{output_step_channels, rows, lanes}, {out, across}};
  tile.hold(values);
  return tile;
}

}  // namespace sylvite
