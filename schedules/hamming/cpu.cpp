#include "schedules/hamming/cpu.h"

#include <cstdint>
#include <vector>

#include "schedules/hamming/prefetch_tiles.h"

namespace sylvite {

using namespace Halide;

Func scan_by_lookup(const ExternFuncArgument& query, const ExternFuncArgument& rows,
                    const Expr& depth, const HammingScanParameters& parameters) {
  Func dots{"scanned"};
  dots.define_extern(
      "sylvite_scan_by_lookup_avx2",
      {query, rows, depth, parameters.streams.value(), parameters.prefetch_bytes.value()}, Int(32),
      1, NameMangling::C);
  return dots;
}

void schedule_scan_cpu(MismatchStages& s, const Pipeline& pipeline, const ImageParam& rows,
                       Func dots, bool dense_rows, const HammingScanParameters& parameters) {
  const Var n = dots.args()[0];
  const Var row{"row"}, stream{"stream"}, tile{"tile"};
  const int streams = parameters.streams;
  const Expr stream_rows = dots.output_buffer().width() / streams;
  dots.split(n, tile, row, parameters.tile_rows, TailStrategy::RoundUp).vectorize(row);
  if (streams > 1) {
    dots.split(tile, stream, tile, stream_rows / parameters.tile_rows, TailStrategy::RoundUp)
        .reorder(row, stream, tile);
  }
  dots.never_partition_all();

  s.mismatches.compute_at(dots, streams > 1 ? stream : tile).vectorize(s.panel);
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
  if (parameters.prefetch_bytes > 0) {
    const Expr stride = dense_rows ? rows.parameter().stride_constraint(1) : rows.dim(1).stride();
    std::vector<Expr> starts(streams);
    for (int i = 0; i < streams; ++i) {
      starts[i] = cast<int64_t>(stream_rows * i) * stride + parameters.prefetch_bytes.value();
    }
    // Gaps between rows would be fetched in vain, and the CPU follows a long row by itself.
    const Expr is_wanted =
        dense_rows ? Internal::const_true() : stride > 0 && stride <= min(rows.width(), 1024);
    PrefetchTiles::add_to(pipeline, rows, starts,
                          select(is_wanted, stride, 0) * parameters.tile_rows, tile.name());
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

void schedule_products_cpu(ProductStages& s, Func products) {
  const Var row{"row"};
  products.split(s.n, s.n, row, product_rows, TailStrategy::RoundUp).unroll(row);
  s.sums.compute_at(products, s.n).store_in(MemoryType::Register).vectorize(s.lane).unroll(s.n);
  s.sums.update().reorder(s.lane, s.n, s.step).vectorize(s.lane).unroll(s.n);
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
