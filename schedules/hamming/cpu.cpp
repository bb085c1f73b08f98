#include "schedules/hamming/cpu.h"

namespace sylvite {

using namespace Halide;

Func scan_by_lookup(const ExternFuncArgument& query, const ExternFuncArgument& rows,
                    const Expr& depth) {
  Func dots{"scanned"};
  dots.define_extern("sylvite_scan_by_lookup_avx2", {query, rows, depth}, Int(32), 1,
                     NameMangling::C);
  return dots;
}

void schedule_scan_cpu(MismatchStages& s, Func dots, bool dense_rows,
                       const HammingScanParameters& parameters) {
  const Var n = dots.args()[0];
  const Var row{"row"}, stream{"stream"};
  const Expr tiles = dots.output_buffer().width() / parameters.tile_rows;
  dots.split(n, n, row, parameters.tile_rows, TailStrategy::RoundUp)
      .split(n, stream, n, tiles / parameters.streams, TailStrategy::RoundUp)
      .reorder(row, stream, n)
      .vectorize(row)
      .never_partition_all();

  s.mismatches.compute_at(dots, stream).vectorize(s.panel);
  s.mismatches.update()
      .reorder(s.total.x, s.panel, s.total.y)
      .atomic()
      .vectorize(s.total.x)
      .vectorize(s.panel);

  s.counts.compute_at(s.mismatches, s.total.y).store_in(MemoryType::Register);
  s.counts.update().reorder(s.lane, s.panel, s.step);
  for (Stage stage : {Stage(s.counts), s.counts.update()}) {
    stage.vectorize(s.lane);
    dense_rows ? stage.vectorize(s.panel) : stage.unroll(s.panel);
  }
  if (s.one_chunk.defined() && !dense_rows) {
    dots.specialize(s.one_chunk);
  }
}

void schedule_places_cpu(PlaceStages& s, Func out) {
  const Var lane{"lane"};
  out.split(s.query, s.query, lane, placed_queries, TailStrategy::RoundUp)
      .reorder(lane, s.row, s.query)
      .vectorize(lane);
  s.keys.compute_at(out, s.query).bound_storage(s.row, group_rows).vectorize(s.query);
  s.places.compute_at(out, s.row).store_in(MemoryType::Register).vectorize(s.query);
  s.places.update().reorder(s.query, s.other).vectorize(s.query).unroll(s.other, 2);
}

void schedule_reverse_bits_cpu(Func out, const Target& target) {
  const Var x = out.args()[0];
  for (int lanes = target.natural_vector_size<uint8_t>(); lanes >= 8; lanes /= 2) {
    out.specialize(out.output_buffer().width() >= lanes)
        .vectorize(x, lanes, TailStrategy::ShiftInwards);
  }
  out.never_partition_all();
}

}  // namespace sylvite
