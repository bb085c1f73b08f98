#include "schedules/pack_weights/cpu.h"

namespace sylvite {

using namespace Halide;

void schedule_cpu(PanelStages& s, Func out, bool transposed,
                  const PackWeightsParameters& parameters) {
  const int tile = parameters.tile;
  const Var task{"task"}, ci{"ci"}, wi{"wi"};
  const OutputImageParam shape = out.output_buffer();
  out.split(s.panel, task, s.panel, parameters.task_panels, TailStrategy::GuardWithIf)
      .parallel(task)
      .never_partition_all();

  if (!transposed) {
    // Across the panels first, so that a few rows of b at a time are read in long runs.
    out.split(s.word, s.word, wi, parameters.streams, TailStrategy::GuardWithIf)
        .reorder(s.column, wi, s.panel, s.word);
    out.specialize(shape.width() == panel_columns).vectorize(s.column);
    out.specialize(shape.width() >= tile).vectorize(s.column, tile, TailStrategy::ShiftInwards);
    return;
  }

  // Square tiles are loaded along the words and stored along the columns.
  const Expr whole_tiles = shape.width() >= tile && shape.height() >= tile;
  out.specialize(whole_tiles)
      .tile(s.column, s.word, ci, wi, tile, tile, TailStrategy::ShiftInwards)
      .reorder(ci, wi, s.word, s.column)
      .vectorize(ci)
      .unroll(wi);
  for (const int width : {panel_columns, panel_columns / 2}) {
    out.specialize(whole_tiles).specialize(shape.dim(1).stride() == width);
  }
  out.reorder(s.word, s.column).split(s.word, s.word, wi, 1, TailStrategy::RoundUp);
  s.source.compute_at(out, s.word)
      .store_in(MemoryType::Register)
      .vectorize(s.word)
      .unroll(s.column);
  s.source.reorder_storage(s.word, s.column, s.panel);
  s.source.in().compute_at(out, s.word).vectorize(s.word).unroll(s.column);
}

}  // namespace sylvite
