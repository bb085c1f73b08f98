// Copies what a tile of unfold or unwrap reads, with its padding, to scratch memory. Everything
// here counts bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "runtime/call.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/patches/plan/loops.h"
#include "schedules/plan/aligned_bytes.h"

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

class Stage {
 public:
  /// This many bytes can be read past a staged tile.
  static constexpr int64_t spare_bytes = 32;

  /// For tiles of up to `bytes`, which get a plane for each of `phases` along x.
  Stage(runtime::Call& call, Type type, const Filler& filler, int64_t phases, int64_t bytes)
      : call_(call),
        type_(type),
        filler_(filler),
        phases_(phases),
        capacity_(round_up(bytes, line_bytes)),
        scratch_(capacity_ * (phases > 1 ? 2 : 1) + spare_bytes) {}

  /// Returns the copy, and makes `g` describe it.
  const uint8_t* copy_tile(Geometry& g, const uint8_t* image) {
    const int64_t height = g.y.span(g.y.windows), width = round_up(g.x.span(g.x.windows), phases_);
    const int64_t bytes = g.images.extent * g.planes.extent * height * width * g.cell;
    Frame frame{inside(g.y, height), inside(g.x, width), height, width};
    // Long rows are split into phases as they are copied. Short ones are copied first, which joins
    // them into one.
    const bool splits_rows = phases_ > 1 && frame.xs.count >= 16 * phases_ &&
                             frame.ys.count * frame.xs.count >= 256 * phases_;
    frame.phase_step = splits_rows ? bytes / phases_ : 0;

    // The padding of the last tile is still in place, and most tiles have the same.
    uint8_t* staged = scratch_.data();
    if ((frame.ys.count < height || frame.xs.count < width) &&
        (frame != frame_ || bytes > framed_bytes_)) {
      filler_.fill(call_, Loops(bytes), staged);
      framed_bytes_ = bytes;
    }
    frame_ = frame;
    if (frame.ys.count > 0 && frame.xs.count > 0) {
      copy_inside(g, image, splits_rows ? phases_ : 1);
    }
    if (phases_ > 1 && !splits_rows) {
      transpose(call_, type_, bytes / phases_ / g.cell, phases_, staged, staged + capacity_);
      staged += capacity_;
    }

    g.y.origin = g.x.origin = 0;
    g.y.size = height;
    g.x.size = width;
    g.x.phases = phases_;
    g.x.phase_step = bytes / phases_;
    g.x.image_step = g.cell;
    g.y.image_step = width / phases_ * g.cell;
    g.planes.a_step = height * g.y.image_step;
    g.images.a_step = g.planes.extent * g.planes.a_step;
    return staged;
  }

 private:
  /// All that decides which bytes of a staged plane are padding.
  struct Frame {
    Range ys, xs;  ///< Where the image lies.
    int64_t height = 0, width = 0, phase_step = 0;

    friend bool operator==(const Frame&, const Frame&) = default;
  };

  static Range inside(const SlidingAxis& axis, int64_t extent) {
    const int64_t first = std::clamp<int64_t>(-axis.origin, 0, extent);
    return {first, std::clamp(axis.size - axis.origin, first, extent) - first};
  }

  /// Copies the image into the frame, which has a plane for each of `phases`.
  void copy_inside(const Geometry& g, const uint8_t* image, int64_t phases) {
    const Range ys = frame_.ys, xs = frame_.xs;
    const Loop rows{ys.count, g.y.image_step, frame_.width / phases * g.cell};
    const Loop planes{g.planes.extent, g.planes.a_step, frame_.height * rows.b_step};
    const Loop images{g.images.extent, g.images.a_step, planes.extent * planes.b_step};
    const auto from = [&](int64_t x) {
      return image + ((g.y.origin + ys.first) * rows.a_step + (g.x.origin + x) * g.x.image_step);
    };
    const auto to = [&](int64_t x) {
      return scratch_.data() + ys.first * rows.b_step + x / phases * g.cell +
             x % phases * frame_.phase_step;
    };
    if (phases == 1) {
      const Loop columns{xs.count, g.x.image_step, g.cell};
      return copy(call_, Loops(g.cell).add(columns).add(rows).add(planes).add(images),
                  from(xs.first), to(xs.first));
    }
    const auto each_phase = [&](int64_t count) { return Loop{count, g.cell, frame_.phase_step}; };
    const int64_t first = round_up(xs.first, phases), end = xs.end() / phases * phases;
    const Loop strides{(end - first) / phases, phases * g.cell, g.cell};
    permute(call_, type_, {images, planes, rows, each_phase(phases), strides}, from(first),
            to(first));
    for (const auto [x, count] : {Range{xs.first, first - xs.first}, Range{end, xs.end() - end}}) {
      if (count > 0) {
        copy(call_, Loops(g.cell).add(rows).add(each_phase(count)).add(planes).add(images), from(x),
             to(x));
      }
    }
  }

  runtime::Call& call_;
  Type type_;
  const Filler& filler_;
  int64_t phases_, capacity_;
  AlignedBytes scratch_;
  Frame frame_;  ///< Of the last tile.
  int64_t framed_bytes_ = 0;
};

}  // namespace sylvite::patches
