// The kernels of the winograd route. Channels come in bundles of bundle_lanes. At the points, a
// matrix of quaternions is (lane, c, item, bundle, point), where an item is a tile or a channel.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/quaternion/winograd.h"
#include "schedules/quaternion/winograd.h"

namespace sylvite::quaternion {

using Halide::Buffer;
using Halide::GeneratorParam;

/// Fixes the first two axes, whose bundles of quaternions are dense.
inline void dense_bundles(auto& buffer, int inner_extent) {
  buffer.dim(0).set_extent(inner_extent);
  buffer.dim(1).set_stride(inner_extent).set_extent(4 * bundle_lanes / inner_extent);
}

inline void square_patch(auto& buffer, int inner_extent, int size) {
  start_at_zero(buffer);
  dense_bundles(buffer, inner_extent);
  buffer.dim(3).set_extent(size).dim(4).set_extent(size);
}

/// Takes one patch to the points: of x if `size` is `points`, and otherwise of y or w.
class ToPoints : public Halide::Generator<ToPoints> {
 public:
  GeneratorParam<int> points{"points", 6}, size{"size", 6};

  Input<Buffer<float, 5>> pixels{"pixels"};        // (c, lane, bundle, x, y)
  Input<bool> conjugate{"conjugate"};              // Of y or w.
  Output<Buffer<double, 5>> out{"out"};            // (lane, c, bundle, x, y)
  Output<Buffer<uint32_t, 2>> largest{"largest"};  // The magnitude_bits of each channel.

  void generate() {
    auto& [lane, c, bundle, x, y, planes, across, extreme, r] = stages_;
    const bool is_image = size.value() == points.value();
    const LinearMap map = is_image ? Points(points).spread() : Points(points).evaluate(size);
    const Expr pixel = pixels(c, lane, bundle, x, y);
    planes(lane, c, bundle, x, y) = is_image ? pixel : negated_if(conjugate && c > 0, pixel);
    const PatchStages& s = stages_;
    across(lane, c, bundle, x, y) = to_points(map, x, [&](int i) {
      return Halide::cast<double>(s.planes(s.lane, s.c, s.bundle, i, s.y));
    });
    out(lane, c, bundle, x, y) =
        to_points(map, y, [&](int i) -> Expr { return s.across(s.lane, s.c, s.bundle, s.x, i); });

    r = RDom(0, size, 0, size, "pixel");
    extreme(c, lane, bundle) = Halide::cast<uint32_t>(0);
    extreme(c, lane, bundle) =
        max(extreme(c, lane, bundle), magnitude_bits(pixels(c, lane, bundle, r.x, r.y)));
    largest(lane, bundle) = max(extreme(0, lane, bundle), extreme(1, lane, bundle),
                                extreme(2, lane, bundle), extreme(3, lane, bundle));

    square_patch(pixels, 4, size);
    square_patch(out, bundle_lanes, points);
    start_at_zero(largest);
    largest.dim(0).set_extent(bundle_lanes);
  }

  void schedule() { schedule_to_points(stages_, out, largest, get_target()); }

 private:
  PatchStages stages_;
};

/// Takes one patch of y or w back from the points.
class FromPoints : public Halide::Generator<FromPoints> {
 public:
  GeneratorParam<int> points{"points", 6}, size{"size", 4};

  Input<Buffer<double, 5>> sums{"sums"};  // (lane, c, bundle, x, y)
  Input<int> rows{"rows"}, columns{"columns"};
  Output<Buffer<float, 5>> out{"out"};  // (c, lane, bundle, x, y)
  /// For each channel, the magnitude_bits of the smallest quaternion in the first `rows` and
  /// `columns`. A quaternion is as large as its largest component.
  Output<Buffer<uint32_t, 2>> smallest{"smallest"};

  void generate() {
    auto& [lane, c, bundle, x, y, planes, across, extreme, r] = stages_;
    const Points all(points);
    const LinearMap map = all.restore(size);
    const PatchStages& s = stages_;
    across(lane, c, bundle, x, y) =
        from_points(map, x, [&](int p) -> Expr { return sums(s.lane, s.c, s.bundle, p, s.y); });
    const Expr sum =
        from_points(map, y, [&](int p) -> Expr { return s.across(s.lane, s.c, s.bundle, s.x, p); });
    planes(lane, c, bundle, x, y) = Halide::cast<float>(sum * Expr(1 / all.scale() / all.scale()));
    out(c, lane, bundle, x, y) = planes(lane, c, bundle, x, y);

    r = RDom(0, clamp(columns, 1, size), 0, clamp(rows, 1, size), "pixel");
    const auto bits = [&](int i) {
      return magnitude_bits(out(i, s.lane, s.bundle, s.pixels.x, s.pixels.y));
    };
    extreme(lane, bundle) = Halide::UInt(32).max();
    extreme(lane, bundle) = min(extreme(lane, bundle), max(bits(0), bits(1), bits(2), bits(3)));
    smallest(lane, bundle) = extreme(lane, bundle);

    square_patch(sums, bundle_lanes, points);
    square_patch(out, 4, size);
    start_at_zero(smallest);
    smallest.dim(0).set_extent(bundle_lanes);
  }

  void schedule() { schedule_from_points(stages_, out, smallest, get_target()); }

 private:
  PatchStages stages_;
};

/// At each point, out = the matrix product of the image and the factor, plus `previous` if
/// `accumulate`. The factor's items are the depth, and its channels the columns. The image's items
/// are the rows and its channels the depth, or the other way round if `sums_tiles`.
///
/// The rows are a multiple of bundle_lanes, and the bundles of columns one of tile_bundles.
class MultiplyAtPoints : public Halide::Generator<MultiplyAtPoints> {
 public:
  GeneratorParam<int> tile_bundles{"tile_bundles", 2};
  GeneratorParam<bool> sums_tiles{"sums_tiles", false};

  Input<Buffer<double, 5>> image{"image"}, factor{"factor"};
  Input<bool> factor_on_left{"factor_on_left"}, conjugate_result{"conjugate_result"};
  Input<bool> accumulate{"accumulate"};
  Input<Buffer<double, 5>> previous{"previous"};
  Output<Buffer<double, 5>> out{"out"};

  void generate() {
    PointStages& s = stages_;
    const Var &lane = s.lane, &c = s.c, &row = s.row, &bundle = s.bundle, &point = s.point;
    const auto by_component = [&](const auto& matrix) {
      Func quaternions("quaternions");
      quaternions(c, lane, row, bundle, point) = matrix(lane, c, row, bundle, point);
      return quaternions;
    };
    const Func v = by_component(image), w = by_component(factor);
    QuaternionMap map;
    s.image(map.c, _) = hadamard(map, v);
    s.factor(map.c, _) = hadamard(map, w);

    const Expr depth = clamp(factor.dim(2).extent(), 1, max_point_depth);
    add_requirement(factor.dim(2).extent() == depth, "The depth must be at most", max_point_depth);
    s.depth = sums_tiles ? RDom(0, 1, 0, depth, "k")
                         : RDom(0, bundle_lanes, 0, max(depth / bundle_lanes, 1), "k");
    const RDom& k = s.depth;
    const auto product = [&](const Func& a, const Expr& a_c, const Func& b, const Expr& b_c) {
      return sums_tiles ? a(a_c, row % bundle_lanes, k.x + k.y, row / bundle_lanes, point) *
                              b(b_c, lane, k.x + k.y, bundle, point)
                        : a(a_c, k.x, row, k.y, point) *
                              b(b_c, lane, k.y * bundle_lanes + k.x, bundle, point);
    };
    const auto partner_if = [&](const Expr& on_left) {
      return select(on_left, partner_index(c, true), partner_index(c, false));
    };
    // As with aligned terms, each plain product is the repair of its own component.
    s.plain(c, lane, row, bundle, point) +=
        product(v, partner_if(factor_on_left), w, partner_if(!factor_on_left));
    s.transform(c, lane, row, bundle, point) += product(s.image, c, s.factor, c);

    Func lowered("lowered");
    lowered(map.c, _) = (hadamard(map, s.transform) - s.plain(map.c, _) * 8) *
                        (sign_of_u(map, Halide::Float(64), conjugate_result) * 0.25F);
    out(lane, c, row, bundle, point) =
        select(accumulate, previous(lane, c, row, bundle, point), Expr(0.0)) +
        lowered(c, lane, row, bundle, point);

    const auto as_matrices = [](auto&... buffers) {
      start_at_zero(buffers...);
      (dense_bundles(buffers, bundle_lanes), ...);
      (buffers.dim(2).set_stride(4 * bundle_lanes), ...);
    };
    as_matrices(image, factor, previous, out);
  }

  void schedule() { schedule_at_points(stages_, out, sums_tiles, tile_bundles, get_target()); }

 private:
  PointStages stages_;
};

}  // namespace sylvite::quaternion
