// Copies what a tile of unfold or unwrap reads, with its padding, to scratch memory. Everything
// here counts bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "generators/cache_layout.h"
#include "runtime/call.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/patches/plan/loops.h"
#include "schedules/plan/scratch.h"

namespace sylvite::patches {

/// Copies of the fill value, side by side.
class Filler {
 public:
  explicit Filler(std::span<const uint8_t, 16> repeated_value) {
    for (size_t i = 0; i < pattern_.size(); i += repeated_value.size()) {
      std::memcpy(&pattern_[i], repeated_value.data(), repeated_value.size());
    }
  }

  /// Fills what `loops` covers of `out`.
  void fill(runtime::Call& call, const RunNest& loops, uint8_t* out) const {
    const int64_t whole = loops.run() / pattern_bytes, rest = loops.run() % pattern_bytes;
    if (whole > 0) {
      copy(call, loops.with_fixed_input({0, pattern_bytes}).add({whole, 0, pattern_bytes}),
           pattern_.data(), out);
    }
    if (rest > 0) {
      copy(call, loops.with_fixed_input({whole * pattern_bytes, rest}), pattern_.data(), out);
    }
  }

 private:
  static constexpr int64_t pattern_bytes = 512;
  alignas(line_bytes) std::array<uint8_t, pattern_bytes> pattern_;
};

/// A copy of the cells that a tile reads, in which the padding is cells like any others.
class Frame {
 public:
  /// This many bytes can be read past a frame.
  static constexpr int64_t spare_bytes = 32;

  /// For tiles of up to `bytes`, which get a plane for each of `phases` along x.
  Frame(runtime::Call& call, Type type, const Filler& filler, int64_t phases, int64_t bytes)
      : call_(call),
        type_(type),
        filler_(filler),
        phases_(phases),
        capacity_(round_up(bytes, line_bytes)),
        scratch_(capacity_ * (phases > 1 ? 2 : 1) + spare_bytes) {}

  /// Returns the copy, and makes `g` describe it.
  const uint8_t* copy_tile(Geometry& g, const uint8_t* image) {
    const int64_t height = g.y.span(g.y.positions),
                  width = round_up(g.x.span(g.x.positions), phases_);
    const int64_t bytes = g.images.extent * g.planes.extent * height * width * g.cell;
    Border border{inside(g.y, height), inside(g.x, width), height, width};
    // Long rows are split into phases as they are copied. Short ones are copied first, which joins
    // them into one.
    const bool splits_rows = phases_ > 1 && border.xs.count >= 16 * phases_ &&
                             border.ys.count * border.xs.count >= 256 * phases_;
    border.phase_step = splits_rows ? bytes / phases_ : 0;

    // The padding of the last tile is still in place, and most tiles have the same.
    uint8_t* framed = scratch_.data();
    if ((border.ys.count < height || border.xs.count < width) &&
        (border != border_ || bytes > bordered_bytes_)) {
      filler_.fill(call_, RunNest(bytes), framed);
      bordered_bytes_ = bytes;
    }
    border_ = border;
    if (border.ys.count > 0 && border.xs.count > 0) {
      copy_inside(g, image, splits_rows ? phases_ : 1);
    }
    if (phases_ > 1 && !splits_rows) {
      transpose(call_, type_, bytes / phases_ / g.cell, phases_, framed, framed + capacity_);
      framed += capacity_;
    }

    g.y.before = g.x.before = 0;
    g.y.cells = height;
    g.x.cells = width;
    g.x.phases = phases_;
    g.x.phase_step = bytes / phases_;
    g.x.image_step = g.cell;
    g.y.image_step = width / phases_ * g.cell;
    g.planes.in = height * g.y.image_step;
    g.images.in = g.planes.extent * g.planes.in;
    return framed;
  }

 private:
  /// All that decides which bytes of a plane are padding.
  struct Border {
    Range ys, xs;  ///< Where the image lies.
    int64_t height = 0, width = 0, phase_step = 0;

    friend bool operator==(const Border&, const Border&) = default;
  };

  static Range inside(const SlidingAxis& axis, int64_t extent) {
    const int64_t first = std::clamp<int64_t>(axis.before, 0, extent);
    return {first, std::clamp(axis.cells + axis.before, first, extent) - first};
  }

  /// Copies the image into the frame, which has a plane for each of `phases`.
  void copy_inside(const Geometry& g, const uint8_t* image, int64_t phases) {
    const Range ys = border_.ys, xs = border_.xs;
    const Loop rows{ys.count, g.y.image_step, border_.width / phases * g.cell};
    const Loop planes{g.planes.extent, g.planes.in, border_.height * rows.out};
    const Loop images{g.images.extent, g.images.in, planes.extent * planes.out};
    const auto from = [&](int64_t x) {
      return image + ((ys.first - g.y.before) * rows.in + (x - g.x.before) * g.x.image_step);
    };
    const auto to = [&](int64_t x) {
      return scratch_.data() + ys.first * rows.out + x / phases * g.cell +
             x % phases * border_.phase_step;
    };
    if (phases == 1) {
      const Loop columns{xs.count, g.x.image_step, g.cell};
      return copy(call_, RunNest(g.cell).add(columns).add(rows).add(planes).add(images),
                  from(xs.first), to(xs.first));
    }
    const auto each_phase = [&](int64_t count) { return Loop{count, g.cell, border_.phase_step}; };
    const int64_t first = round_up(xs.first, phases), end = xs.end() / phases * phases;
    const Loop strides{(end - first) / phases, phases * g.cell, g.cell};
    permute(call_, type_, {images, planes, rows, each_phase(phases), strides}, from(first),
            to(first));
    for (const auto [x, count] : {Range{xs.first, first - xs.first}, Range{end, xs.end() - end}}) {
      if (count > 0) {
        copy(call_, RunNest(g.cell).add(rows).add(each_phase(count)).add(planes).add(images),
             from(x), to(x));
      }
    }
  }

  runtime::Call& call_;
  Type type_;
  const Filler& filler_;
  int64_t phases_, capacity_;
  Scratch<uint8_t> scratch_;
  Border border_;  ///< Of the last tile.
  int64_t bordered_bytes_ = 0;
};

}  // namespace sylvite::patches
