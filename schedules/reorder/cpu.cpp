#include "schedules/reorder/cpu.h"

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "generators/cache_layout.h"
#include "generators/reorder/layout.h"
#include "schedules/passes/lane_shuffles.h"

namespace sylvite {

using namespace Halide;

namespace {

/// Each row of such a tile is one or a few vectors, and each row of the input one load.
struct TileChoice {
  int width, height;
  int least_across = 1;  ///< It is used where a row of the output holds this many.
};

/// From the fastest down to one that fits the smallest matrix.
std::vector<TileChoice> tiles_for(const Type& type, const TransposeParameters& parameters,
                                  const Target& target) {
  const int side = shuffle_group_bytes / type.bytes();
  const int line = line_bytes / type.bytes(), chosen = parameters.tile_bytes / type.bytes();
  const int natural = target.natural_vector_size(type);
  const int lanes = chosen > 0 ? std::min(chosen, natural) : natural;
  std::vector<TileChoice> tiles;
  // A whole cache line of each row, where the registers allow it and the overlap is small. An input
  // that is being followed may have all its rows in one set of the cache, which holds eight.
  if (chosen == 0 && lanes < line && line <= (parameters.along_input ? 8 : 16)) {
    tiles.push_back({line, side, 4});
  } else if (chosen > lanes) {
    tune_only_if(chosen <= 64, "the tile is far beyond the registers");
    tiles.push_back({chosen, side, 4});
  }
  tiles.push_back({lanes, side});
  for (int width = std::max(side, min_transpose_side); width >= min_transpose_side; width /= 2) {
    // Many pixels of a few channels still fill the vectors that are stored.
    if (width < side) {
      tiles.push_back({side, width});
    }
    if (width < lanes) {
      tiles.push_back({width, std::min(width, side)});
    }
  }
  return tiles;
}

/// Moves a vector of each channel at a time, for each number of channels.
void schedule_channels(const Pipeline& pipeline, int channel_dimension, const Expr& pixel_stride,
                       int step_vectors, const Target& target) {
  Func out = pipeline.outputs()[0];
  const Var c = out.args()[channel_dimension], x = out.args()[1 - channel_dimension];
  const Expr channels = out.output_buffer().dim(channel_dimension).extent();
  const Expr width = out.output_buffer().dim(1 - channel_dimension).extent();
  const Var xi{"xi"}, ci{"ci"};
  const int natural = target.natural_vector_size(out.type());
  for (int count = 2; count <= max_pixel_channels; ++count) {
    for (const int lanes : std::set<int, std::greater<>>{step_vectors * natural, natural,
                                                         min_pixel_bytes / out.type().bytes()}) {
      out.specialize(channels == count && pixel_stride == count && width >= lanes)
          .split(x, x, xi, lanes, TailStrategy::ShiftInwards)
          .split(c, c, ci, count, TailStrategy::GuardWithIf)
          .reorder(xi, ci, c, x)
          .vectorize(xi)
          .unroll(ci)
          .never_partition_all();
    }
  }
  // Arm has loads and stores that do this by themselves.
  if (target.arch == Target::X86) {
    LaneShuffles::add_to(pipeline, target);
  }
}

}  // namespace

void schedule_transpose_cpu(const Pipeline& pipeline, ImageParam in, const Expr& strip_bytes,
                            const TransposeParameters& parameters, const Target& target) {
  Func out = pipeline.outputs()[0];
  const Var x = out.args()[0], y = out.args()[1];
  const Var xi{"xi"}, yi{"yi"}, strip{"strip"};
  const Var across = parameters.along_input ? y : x, down = parameters.along_input ? x : y;
  for (const TileChoice& tile : tiles_for(out.type(), parameters, target)) {
    const int tile_bytes = (parameters.along_input ? tile.height : tile.width) * out.type().bytes();
    const Expr strip_tiles = max(strip_bytes * parameters.strip_percent / 100 / tile_bytes, 1);
    out.specialize(out.output_buffer().width() >= tile.width * tile.least_across &&
                   out.output_buffer().height() >= tile.height)
        .tile(x, y, xi, yi, tile.width, tile.height, TailStrategy::ShiftInwards)
        .split(across, strip, across, strip_tiles, TailStrategy::GuardWithIf)
        .reorder(xi, yi, across, down, strip)
        .vectorize(xi)
        .unroll(yi)
        .never_partition_all();
  }
  out.reorder(across, down);
  Func rows = in.in().compute_at(out, across).store_in(MemoryType::Register);
  rows.vectorize(rows.args()[0]).unroll(rows.args()[1]);
  LaneShuffles::add_to(pipeline);
}

Func transpose_by_byte_tile(const ExternFuncArgument& in, const Expr& strip_bytes,
                            const TransposeParameters& parameters) {
  Func out{"transposed"};
  out.define_extern("sylvite_transpose_bytes_avx2",
                    {in, strip_bytes * parameters.strip_percent / 100,
                     cast<bool>(parameters.along_input ? 1 : 0)},
                    UInt(8), 3, NameMangling::C);
  return out;
}

Func transpose_runs_by_tiles(const ExternFuncArgument& in) {
  Func out{"transposed"};
  out.define_extern("sylvite_transpose_runs_avx2", {in}, UInt(8), 4, NameMangling::C);
  return out;
}

void schedule_to_pixels_cpu(const Pipeline& pipeline, const TransposeParameters& parameters,
                            const Target& target) {
  schedule_channels(pipeline, 0, pipeline.outputs()[0].output_buffer().dim(1).stride(),
                    parameters.step_vectors, target);
}

void schedule_to_planes_cpu(const Pipeline& pipeline, ImageParam in,
                            const TransposeParameters& parameters, const Target& target) {
  schedule_channels(pipeline, 1, in.dim(1).stride(), parameters.step_vectors, target);
  if (target.arch == Target::X86) {
    Func out = pipeline.outputs()[0];
    Func pixels = in.in().compute_at(out, out.args()[0]).store_in(MemoryType::Register);
    pixels.vectorize(pixels.args()[0]).vectorize(pixels.args()[1]);
  }
}

std::vector<ListedTile> listed_tiles(const Type& type, const Target& target) {
  const int side = shuffle_group_bytes / type.bytes();
  std::vector<ListedTile> tiles;
  // Two groups of bytes side by side would need twice the registers that AVX2 has.
  if (target.natural_vector_size(type) > side && type.bytes() > 1) {
    tiles.push_back({2 * side, side});
  }
  for (int width = side; width >= std::min(side, min_transpose_side); width /= 2) {
    tiles.push_back({width, width});
  }
  if (side > 2) {
    tiles.insert(tiles.end(), {{thin_tile_length, 2}, {2, thin_tile_length}});
  }
  tiles.insert(tiles.end(), {{min_transpose_side, 1}, {1, 1}});
  return tiles;
}

void schedule_listed_cpu(const Pipeline& pipeline, const std::vector<ListedStages>& stages) {
  Func out = pipeline.outputs()[0];
  for (int update = 0; update < std::ssize(stages); ++update) {
    auto [rows, stores] = stages[update];
    out.update(update)
        .allow_race_conditions()
        .vectorize(stores[0])
        .unroll(stores[1])
        .never_partition_all();
    rows.compute_at(out, stores[2])
        .store_in(MemoryType::Register)
        .vectorize(rows.args()[0])
        .unroll(rows.args()[1]);
  }
  LaneShuffles::add_to(pipeline);
}

}  // namespace sylvite
