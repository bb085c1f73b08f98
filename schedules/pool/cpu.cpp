#include "schedules/pool/cpu.h"

#include <vector>

namespace sylvite {

using namespace Halide;

void schedule_formula_cpu(PoolStages& s, Func out, const ImageParam& x, const Expr& requantizes,
                          Reduction reduction) {
  const Var channel = out.args()[0];
  const OutputImageParam codes = out.output_buffer();
  const Expr is_dense = x.dim(0).stride() == 1 && codes.dim(0).stride() == 1;
  const auto in_vectors = [&](Stage stage, int lanes) {
    stage.specialize(codes.width() >= lanes && is_dense)
        .vectorize(channel, lanes, TailStrategy::ShiftInwards);
  };
  out.never_partition_all();
  const Stage plain = out.specialize(!requantizes);
  in_vectors(plain, reduction == Reduction::max ? 64 : 32);
  in_vectors(plain, 16);
  in_vectors(out, 16);
  out.specialize(codes.width() >= 4).vectorize(channel, 4, TailStrategy::ShiftInwards);
  s.rows.compute_root();
  s.columns.compute_root();
  s.totals.compute_at(out, channel).store_in(MemoryType::Register).vectorize(channel);
  s.totals.update().reorder(channel, s.tap.x, s.tap.y).vectorize(channel);
}

void schedule_windows_cpu(WindowStages& s, Func out, const ImageParam& x,
                          const Shortcuts& shortcuts, const PoolParameters& parameters) {
  const Expr lanes = out.output_buffer().width();
  const int per_lane = static_cast<int>(s.results.size());
  const Var half{"half"}, inner{"inner"};
  out.split(s.lane, s.lane, half, per_lane, TailStrategy::RoundUp).never_partition_all();
  s.totals.compute_at(out, s.lane).store_in(MemoryType::Register).vectorize(s.lane);
  const std::vector<RVar> steps = s.totals.rvars();
  s.totals.update().reorder(s.lane, steps[0], steps[1]).vectorize(s.lane);
  // Only as a stage of its own is the change from pairs to bytes free of shuffles.
  for (Func stage : {s.pairs, s.bytes}) {
    if (stage.defined()) {
      stage.compute_at(out, s.lane).store_in(MemoryType::Register).vectorize(s.lane);
    }
  }
  if (s.parts.defined()) {
    s.parts.compute_at(s.totals, steps[0]).vectorize(s.lane);
    s.parts.update().reorder(s.lane, s.taps.x).vectorize(s.lane);
  }

  const auto add_tile = [&](const Expr& condition, int tile) {
    // The last tile overlaps the one before, so a wide one must not waste much.
    const Expr suits =
        Expr(tile) <= 32 || lanes % tile == 0 || lanes % tile > tile / 2 || lanes > 4 * tile;
    Stage stage = out.specialize(condition && lanes >= tile && suits)
                      .split(s.lane, s.lane, inner, tile / per_lane, TailStrategy::ShiftInwards)
                      .fuse(half, inner, inner)
                      .vectorize(inner);
    if (shortcuts.is_unsigned.defined() && tile >= 32) {
      stage.specialize(shortcuts.is_unsigned);
    }
  };
  if (!s.parts.defined() && Internal::is_const(s.taps.y.extent())) {
    s.totals.update().unroll(s.taps.x).unroll(s.taps.y);
  }
  if (parameters.unrolled_tile != 0) {
    for (const int size : {2, 3}) {
      Expr is_common = x.dim(1).extent() == size && x.dim(2).extent() == size;
      is_common =
          shortcuts.needs_no_limit.defined() ? is_common && shortcuts.needs_no_limit : is_common;
      s.totals.update().specialize(is_common && lanes >= 16).unroll(s.taps.x).unroll(s.taps.y);
      for (int tile = parameters.unrolled_tile; tile >= 16; tile /= 2) {
        add_tile(is_common, tile);
      }
    }
  }

  for (int tile = parameters.widest_tile; tile >= parameters.narrowest_tile; tile /= 2) {
    add_tile(Internal::const_true(), tile);
  }
}

void schedule_long_runs_cpu(WindowStages& s, Func out, const PoolParameters& parameters) {
  const int tile = parameters.long_run_tile;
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

void schedule_running_cpu(RunningStages& s, Func out) {
  // Pixels have few channels here, so the lanes are columns, and the channels share their divisors.
  constexpr int lanes = 4;
  const Var lane{"lane"};
  out.never_partition_all();
  out.specialize(out.output_buffer().height() >= lanes)
      .split(s.column, s.column, lane, lanes, TailStrategy::ShiftInwards)
      .reorder(lane, s.channel, s.column)
      .vectorize(lane);
  s.before.compute_at(out, s.row)
      .hoist_storage_root()
      .reorder_storage(s.column, s.channel)
      .reorder(s.column, s.channel);
  s.before.update().reorder(s.step, s.channel);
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
