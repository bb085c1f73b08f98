#include "schedules/output_step/cpu.h"

#include "generators/output_step/layout.h"

namespace sylvite {

using namespace Halide;

OutputTile schedule_cpu(Func values, Func out, Func bits, int channels, bool is_edge,
                        const OutputStepParameters& parameters, const Target& target) {
  const int lanes = target.natural_vector_size<float>(), rows = parameters.tile_rows;
  tune_only_if(channels / lanes * rows <= vector_registers(target) * 3 / 4,
               "the tile exceeds the register file");
  const Var c = out.args()[0], row = out.args()[1], down{"down"}, lane{"lane"};
  const Var across = bits.args()[0], plane = bits.args()[2];  // A tile is one word wide.
  const Var inner = parameters.across_first ? across : down;
  const Var outer = parameters.across_first ? down : across;
  out.split(c, c, lane, lanes, is_edge ? TailStrategy::GuardWithIf : TailStrategy::RoundUp)
      .split(c, across, c, channels / lanes,
             is_edge ? TailStrategy::GuardWithIf : TailStrategy::RoundUp)
      .split(row, down, row, rows, TailStrategy::GuardWithIf)
      .reorder(lane, c, row, inner, outer)
      .vectorize(lane)
      .unroll(c)
      .unroll(row)
      .never_partition(across);
  bits.split(row, down, row, rows, TailStrategy::GuardWithIf)
      .reorder(row, plane, inner, outer)
      .unroll(row)
      .never_partition(plane, across);
  for (Func output : {out, bits}) {
    is_edge ? output.never_partition(down) : output.always_partition(down);
  }
  bits.compute_with(out, inner);

  const OutputTile tile{{channels, rows, lanes}, {out, inner}};
  tile.hold(values);
  values.update().unroll(values.rvars()[0]).never_partition_all();
  return tile;
}

}  // namespace sylvite
