// The tiles of unfold and unwrap. Everything here counts bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <span>

#include "runtime/call.h"
#include "wrappers/patches/geometry.h"
#include "wrappers/patches/loops.h"

namespace sylvite::patches {

/// Copies of the fill value, side by side.
class Filler {
 public:
  explicit Filler(std::span<const uint8_t, 16> repeated_value) {
    for (size_t i = 0; i < pattern_.size(); i += repeated_value.size()) {
      std::memcpy(&pattern_[i], repeated_value.data(), repeated_value.size());
    }
  }

  /// Fills what `loops` covers of b.
  void fill(runtime::Call& call, const Loops& loops, uint8_t* b) const {
    const int64_t whole = loops.run() / pattern_bytes, rest = loops.run() % pattern_bytes;
    if (whole > 0) {
      copy(call, loops.with_fixed_a({0, pattern_bytes}).add({whole, 0, pattern_bytes}),
           pattern_.data(), b);
    }
    if (rest > 0) {
      copy(call, loops.with_fixed_a({whole * pattern_bytes, rest}), pattern_.data(), b);
    }
  }

 private:
  static constexpr int64_t pattern_bytes = 512;
  alignas(line_bytes) std::array<uint8_t, pattern_bytes> pattern_;
};

/// Writes tiles of the patches. A tile is copied straight from the image, block by block, or else
/// staged: first copied with its padding to scratch memory, where it is one block.
class Gather {
 public:
  enum Axis : uint8_t { images, planes, oy, ox, ky, kx, cell, rank };

  struct Job {
    Geometry geometry;
    Type type;
    const uint8_t* image;
    uint8_t* patches;
    const Filler& filler;
  };

  static void run(runtime::Call& call, const Job& job) {
    const Geometry& g = job.geometry;
    const std::optional<Tiling<rank>> staged = staged_tiling(g);
    const int64_t bytes = staged ? staged_bytes(g, staged->tile()) : 0;
    (staged ? *staged : direct_tiling(g)).for_each(call, [&](runtime::Call& inner) {
      return Gather(inner, job, bytes);
    });
  }

  void operator()(const Tiling<rank>::Tile& tile) {
    Geometry g = job_.geometry;
    g.images.extent = tile[images].count;
    g.planes.extent = tile[planes].count;
    g.cell = tile[cell].count;
    const int64_t n = tile[images].first, c = tile[planes].first;
    int64_t offset = n * g.images.b_step + c * g.planes.b_step + tile[cell].first;
    offset += g.y.crop_patches({tile[oy], tile[ky]});
    offset += g.x.crop_patches({tile[ox], tile[kx]});
    const uint8_t* image =
        job_.image + n * g.images.a_step + c * g.planes.a_step + tile[cell].first;
    if (staged_bytes_ > 0) {
      image = stage(g, image);
    }
    write(g, image, job_.patches + offset);
  }

 private:
  using Extents = Tiling<rank>::Extents;

  /// Runs of this many bytes hide the cost of filling the padding beside them separately.
  static constexpr int64_t long_run = 256;
  /// A shorter run is one move if it may be lengthened to a power of two, and otherwise two.
  static constexpr int64_t one_move = 32;
  /// A staged tile must stay in the second cache. Smaller ones spend too long on their set-up.
  static constexpr int64_t small_tile = 48 << 10, large_tile = 128 << 10;

  Gather(runtime::Call& call, const Job& job, int64_t staged_bytes)
      : call_(call),
        job_(job),
        staged_bytes_(round_up(staged_bytes, 64)),
        scratch_(staged_bytes > 0 ? staged_bytes_ * (phases(job.geometry) > 1 ? 2 : 1) + one_move
                                  : 0) {}

  static Extents extents(const Geometry& g) {
    return {g.images.extent, g.planes.extent, g.y.windows, g.x.windows, g.y.taps, g.x.taps, g.cell};
  }

  /// Splitting into phases reads every cell, which is too many if the taps are sparse.
  static int64_t phases(const Geometry& g) {
    return g.planar && g.x.windows > 1 && g.x.stride <= 8 * g.x.taps ? g.x.stride : 1;
  }

  /// Whether each row of windows is a matrix, of which the patches hold the transpose.
  static bool transposes(const Geometry& g) {
    return g.planar && g.x.dilation == 1 && g.x.taps == g.x.stride && g.x.taps >= 4 &&
           !g.x.meets_padding();
  }

  static bool is_worth_lengthening(int64_t run) {
    return run < one_move && !std::has_single_bit(static_cast<uint64_t>(run));
  }

  static int64_t written_bytes(const Extents& tile) {
    return std::accumulate(tile.begin(), tile.end(), int64_t{1}, std::multiplies());
  }

  /// Anything above large_tile if it is that large.
  static int64_t staged_bytes(const Geometry& g, const Extents& tile) {
    const double bytes = static_cast<double>(tile[images] * tile[planes] * g.cell) *
                         static_cast<double>(g.y.span(tile[oy])) *
                         static_cast<double>(round_up(g.x.span(tile[ox]), phases(g)));
    return static_cast<int64_t>(std::min<double>(bytes, 2 * large_tile));
  }

  /// Staging is worth its cost where it makes runs out of strided cells, where the padding would
  /// cut runs that are already short, and where runs gain from reading past their ends.
  static std::optional<Tiling<rank>> staged_tiling(const Geometry& g) {
    const bool padded = g.y.meets_padding() || g.x.meets_padding();
    const bool short_runs = g.planar ? g.x.stride == 1 && g.cell * g.x.windows < long_run
                                     : 2 * g.cell * g.x.taps < long_run;
    const bool lengthened = !g.planar && g.x.overlaps() && is_worth_lengthening(g.cell * g.x.taps);
    if (transposes(g) || (phases(g) == 1 && !(padded && short_runs) && !lengthened)) {
      return std::nullopt;
    }
    const auto within = [&](int64_t limit) {
      return [&g, limit](const Extents& tile) { return staged_bytes(g, tile) <= limit; };
    };
    // Neighbouring tiles share the cells that windows overlap by, so they must be a few times that.
    const auto worthwhile = [](const SlidingAxis& axis) {
      return std::max<int64_t>(4 * (axis.span(1) - 1) / axis.stride, 1);
    };
    Tiling<rank> tiling(extents(g));
    tiling.shrink(images, 1, within(small_tile));
    tiling.shrink(planes, 1, within(small_tile));
    tiling.shrink(oy, worthwhile(g.y), within(small_tile));
    tiling.shrink(ox, std::max(worthwhile(g.x), 4 * long_run / g.cell), within(small_tile));
    tiling.shrink(oy, 1, within(large_tile));
    tiling.shrink(ox, 8, within(large_tile));
    // Dilation and wide strides make a tile stage many cells that it never reads.
    const int64_t limit = std::min(large_tile, 4 * written_bytes(tiling.tile()));
    return within(limit)(tiling.tile()) ? std::optional(tiling) : std::nullopt;
  }

  static Tiling<rank> direct_tiling(const Geometry& g) {
    // Each tap of a planar tile is a stream of its own, which should last for a page or more.
    const int64_t limit =
        std::clamp(g.planar ? 4096 * g.y.taps * g.x.taps : 0, large_tile, int64_t{1} << 30);
    const auto fits = [&](const Extents& tile) { return written_bytes(tile) <= limit; };
    Tiling<rank> tiling(extents(g));
    for (int axis = 0; axis < rank; ++axis) {
      // A cell is cut only between elements.
      tiling.shrink(axis, 1, fits, axis == cell ? 16 : 1);
    }
    return tiling;
  }

  /// Copies what the tile reads to scratch memory, and makes `g` describe that copy.
  const uint8_t* stage(Geometry& g, const uint8_t* image) {
    const int64_t split = phases(job_.geometry);
    const int64_t height = g.y.span(g.y.windows), width = round_up(g.x.span(g.x.windows), split);
    const int64_t row = width * g.cell, plane = height * row, volume = g.planes.extent * plane;
    const int64_t bytes = g.images.extent * volume;
    const auto inside = [](const SlidingAxis& axis, int64_t extent) {
      const int64_t first = std::clamp<int64_t>(-axis.origin, 0, extent);
      return Range{first, std::clamp(axis.size - axis.origin, first, extent) - first};
    };
    const Range ys = inside(g.y, height), xs = inside(g.x, width);

    // The padding of the last tile is still in place, and most tiles have the same.
    uint8_t* padded = scratch_.data();
    const std::array frame = {ys, xs, Range{height, width}};
    if ((ys.count < height || xs.count < width) && (frame != frame_ || bytes > framed_bytes_)) {
      job_.filler.fill(call_, Loops(bytes), padded);
      framed_bytes_ = bytes;
    }
    frame_ = frame;
    if (ys.count > 0 && xs.count > 0) {
      copy(
          call_,
          Loops(g.cell,
                (g.y.origin + ys.first) * g.y.image_step + (g.x.origin + xs.first) * g.x.image_step,
                ys.first * row + xs.first * g.cell)
              .add({xs.count, g.x.image_step, g.cell})
              .add({ys.count, g.y.image_step, row})
              .add({g.planes.extent, g.planes.a_step, plane})
              .add({g.images.extent, g.images.a_step, volume}),
          image, padded);
    }

    g.images.a_step = volume / split;
    g.planes.a_step = plane / split;
    g.y.origin = g.x.origin = 0;
    g.y.size = height;
    g.x.size = width;
    g.y.image_step = row / split;
    g.x.image_step = g.cell;
    if (split == 1) {
      return padded;
    }
    g.x.phases = split;
    g.x.phase_step = bytes / split;
    transpose(call_, job_.type, g.x.phase_step / g.cell, split, padded, padded + staged_bytes_);
    return padded + staged_bytes_;
  }

  /// In the order of the patches, so that writes are in sequence.
  static Loops nest(const Geometry& g, const BlockLoops& y, const BlockLoops& x) {
    Loops loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
    if (g.planar) {
      loops.add(x.windows).add(y.windows).add(x.taps).add(y.taps);
    } else {
      loops.add(x.taps).add(y.taps).add(x.windows).add(y.windows);
    }
    return loops.add(g.planes).add(g.images);
  }

  void copy_block(const Geometry& g, const BlockLoops& y, const BlockLoops& x, const uint8_t* image,
                  uint8_t* patches) {
    if (transposes(job_.geometry) &&
        try_permute(call_, job_.type, {g.images, g.planes, y.taps, x.taps, y.windows, x.windows},
                    image + y.image_offset + x.image_offset,
                    patches + y.patches_offset + x.patches_offset)) {
      return;
    }
    Loops loops = nest(g, y, x);
    const auto run = [&](const Loops& part) { copy(call_, part, image, patches); };
    if (staged_bytes_ > 0 && is_worth_lengthening(loops.run()) && loops.runs() >= 256) {
      loops.for_each_lengthened(
          static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(loops.run()))), run);
      return;
    }
    if (loops.run() <= one_move) {
      loops.lengthen_first_loop(6, 2);
    }
    run(loops);
  }

  void write(const Geometry& g, const uint8_t* image, uint8_t* patches) {
    const Group group = g.planar ? Group::taps : Group::windows;
    const auto fill = [&](const Block& y, const Block& x) {
      if (!y.empty() && !x.empty()) {
        job_.filler.fill(call_,
                         nest(g, BlockLoops::in_patches(g.y, y), BlockLoops::in_patches(g.x, x)),
                         patches);
      }
    };
    g.y.for_each_block(group, [&](const Block& y) {
      if (!y.empty()) {
        g.x.for_each_block(group, [&](const Block& x) {
          if (!x.empty()) {
            copy_block(g, {g.y, y}, {g.x, x}, image, patches);
          }
          for (const Block& beside : g.x.padding_of(group, x)) {
            fill(y, beside);
          }
        });
      }
      for (const Block& beyond : g.y.padding_of(group, y)) {
        fill(beyond, g.x.whole());
      }
    });
  }

  runtime::Call& call_;
  const Job& job_;
  int64_t staged_bytes_;
  Scratch scratch_;
  std::array<Range, 3> frame_;  ///< Where the image lies in the staged planes, and their size.
  int64_t framed_bytes_ = 0;
};

}  // namespace sylvite::patches
