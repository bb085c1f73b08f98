#include <algorithm>

#include "schedules/pool.h"

namespace sylvite {

using namespace Halide;

void schedule_windows_cpu(WindowStages& s, Func out, const ImageParam& x, const Expr& is_unsigned,
                          const Expr& is_unit_gain, const PoolParameters& parameters,
                          const Target& target) {
  const Expr lanes = out.output_buffer().width();
  const Var inner{"inner"};
  const auto add_tile = [&](const Expr& condition, int tile) {
    return out.specialize(condition && lanes >= tile)
        .split(s.lane, s.lane, inner, tile, TailStrategy::ShiftInwards)
        .vectorize(inner);
  };
  out.never_partition_all();
  s.totals.compute_at(out, s.lane).store_in(MemoryType::Register).vectorize(s.lane);
  s.totals.update().vectorize(s.lane);
  if (s.parts.defined()) {
    s.totals.update().reorder(s.lane, s.totals.rvars(0)[0], s.totals.rvars(0)[1]);
    s.parts.compute_at(s.totals, s.totals.rvars(0)[0]).vectorize(s.lane);
    s.parts.update().reorder(s.lane, s.taps.x).vectorize(s.lane);
  } else {
    s.totals.update().reorder(s.lane, s.taps.x, s.taps.y);
  }

  const int vector = std::max(target.natural_vector_size<uint8_t>(), 32);
  if (parameters.unroll_windows) {
    for (const int size : {2, 3}) {
      const Expr is_square = x.dim(1).extent() == size && x.dim(2).extent() == size;
      const Expr is_common = is_unit_gain.defined() ? is_square && is_unit_gain : is_square;
      s.totals.update().specialize(is_common && lanes >= 16).unroll(s.taps.x).unroll(s.taps.y);
      for (int tile = vector; tile >= 16; tile /= 2) {
        add_tile(is_common, tile).specialize(is_unsigned);
      }
    }
  }

  // The last tile overlaps the one before, so a wide one must nearly divide the lanes.
  const int widest = parameters.tile_lanes;
  Stage wide =
      add_tile(lanes % widest == 0 || lanes % widest > widest / 2 || lanes > 4 * widest, widest);
  if (x.type() == UInt(8)) {
    wide.specialize(is_unsigned);
  }
  for (int tile = widest / 2; tile >= 4; tile /= 2) {
    add_tile(Internal::const_true(), tile);
  }
}

void schedule_long_runs_cpu(WindowStages& s, Func out) {
  constexpr int tile = 16;
  const Var inner{"inner"};
  out.specialize(out.output_buffer().width() >= tile)
      .split(s.lane, s.lane, inner, tile, TailStrategy::ShiftInwards)
      .vectorize(inner);
  s.totals.compute_at(out, s.lane);
  s.totals.update().atomic().vectorize(s.totals.rvars(0)[0]);
  s.parts.compute_at(s.totals, s.lane).store_in(MemoryType::Register).vectorize(s.part);
  for (const int update : {0, 1}) {
    const RVar tap = s.parts.rvars(update)[0];
    s.parts.update(update)
        .reorder(tap, s.part, s.parts.rvars(update)[1])
        .atomic()
        .vectorize(tap)
        .vectorize(s.part);
  }
  s.parts.update().reorder(s.part, s.taps.y, s.taps.z);
}

void schedule_pick_pixels_cpu(Func out, const ImageParam& x) {
  const Var channel = out.args()[0];
  const Var column = out.args()[1];
  const OutputImageParam pixels = out.output_buffer();
  for (int channels = 1; channels <= 4; ++channels) {
    Stage exact = out.specialize(pixels.width() == channels).unroll(channel);
    exact
        .specialize(x.dim(1).stride() == 2 * channels && pixels.dim(1).stride() == channels &&
                    pixels.height() >= 16)
        .vectorize(column, 16, TailStrategy::ShiftInwards);
  }
  out.specialize(pixels.width() >= 4).vectorize(channel, 4, TailStrategy::ShiftInwards);
}

}  // namespace sylvite
