#pragma once

#include <Halide.h>

#include <algorithm>

#include "generators/quaternion/formula.h"
#include "generators/quaternion/kernels.h"
#include "generators/quaternion/layout.h"
#include "schedules/tunable.h"

namespace sylvite {

struct QuaternionParameters {
  /// The sums that are in registers together.
  Tunable<int> tile_columns{"tile_columns", 4, {1, 2, 4}};
  Tunable<int> tile_rows{"tile_rows", 3, {2, 3, 4, 5, 6, 8, 9}, {1, max_tile_rows}};
  /// The steps along the depth in one pass of the inner loop.
  Tunable<int> unroll_depth{"unroll_depth", 1, {1, 2}};
  /// The steps along the depth from one prefetch to the next.
  Tunable<int> prefetch_every{"prefetch_every", 16, {8, 16, 32, 64}};
};

struct MultiplyStages {
  TermProduct product;
  Halide::Func halves{"halves"};  ///< The sums as (c, half, column, row).
  QuaternionMap lowered;
  TermProduct plain;              ///< Of a second unit, if the kernel takes one.
  Halide::Func totals{"totals"};  ///< (c, column, row)
  Halide::RDom stores;            ///< (column, row) of a tile, and then (down, across).
};

/// The arguments that choose a path through a tile.
struct MultiplyCases {
  Halide::Expr is_plain, accumulate;
  Halide::ImageParam upcoming;
};

inline int quaternions_per_vector(Halide::Type type, const Halide::Target& target) {
  return std::max(target.natural_vector_size(type) / 4, 1);
}

/// The sums that are in registers together. The stack has no room for more columns of the factor.
struct ShallowParameters {
  Tunable<int> tile_columns{"tile_columns", 4, {1, 2, 3, 4, 6, 8}};
  Tunable<int> tile_rows{"tile_rows", 2, {1, 2, 3, 4, 6, 8}};
};

/// The same, but here a vector holds one half of the terms of as many rows as it can.
struct DeepParameters {
  Tunable<int> tile_columns{"tile_columns", 4, {1, 2, 3, 4}};
  Tunable<int> tile_vectors{"tile_vectors", 1, {1, 2, 3, 4}};

  [[nodiscard]] int tile_rows(Halide::Type type, const Halide::Target& target) const {
    return tile_vectors * quaternions_per_vector(type, target);
  }
};

struct InPlaceStages {
  Halide::Func pixels{"pixels"};    ///< (c, row, k)
  Halide::Func factors{"factors"};  ///< (c, column, k)
  QuaternionMap lifted_factor;
  int max_depth = 0;
  Halide::RDom depth;
  Halide::Func sums{"sums"};
  Halide::RDom stores;  ///< (column, row) of a tile, and then (down, across).
};

/// The arguments that choose a path through a tile.
struct InPlaceCases {
  Halide::Expr depth, factor_on_left;
  Halide::ImageParam upcoming;
};

/// The sums are (c, column, row), and the depth is (j, k).
struct ShallowStages : InPlaceStages {
  Halide::Func widened{"widened"};  ///< The pixels in the type of the sums.
};

/// The sums are (c, half, row, column).
struct DeepStages : InPlaceStages {
  QuaternionMap lifted_image, lowered;
};

void schedule_cpu(quaternion::HamiltonSum& sum, Halide::Func out, bool has_long_sums);

void schedule_lift_cpu(QuaternionMap& map, const Halide::ImageParam& quaternions,
                       const Halide::Expr& factor_on_left, const Halide::Target& target);

void schedule_cpu(MultiplyStages& stages, const Halide::Pipeline& pipeline,
                  const MultiplyCases& cases, const QuaternionParameters& parameters,
                  const Halide::Target& target);

void schedule_cpu(ShallowStages& stages, Halide::Func out, const InPlaceCases& cases,
                  const ShallowParameters& parameters, const Halide::Target& target);

void schedule_cpu(DeepStages& stages, const Halide::Pipeline& pipeline, const InPlaceCases& cases,
                  const DeepParameters& parameters, const Halide::Target& target);

/// Also for a GPU. `sums` over the `copies` may be undefined.
void schedule_edges(Halide::Func out, Halide::Func sums, const Halide::RDom& copies,
                    const Halide::Target& target);

void schedule_round_cpu(Halide::Func out);

}  // namespace sylvite
