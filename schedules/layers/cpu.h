#pragma once

#include <Halide.h>

#include <vector>

#include "generators/layers/kernels.h"
#include "generators/layers/pool.h"
#include "generators/layers/softmax.h"
#include "schedules/tunable.h"

namespace sylvite {

struct FilterParameters {
  /// The sums that are in registers together. With bits, a tile is one element of the output wide.
  Tunable<int> tile_filters{"tile_filters", 16, {8, 16, 32}};
  Tunable<int> tile_rows{"tile_rows", 5, {1, 2, 3, 4, 5, 6, 8}, {1, 16}};
  /// The tiles that pass over the same filters before the next filters have their turn.
  Tunable<int> block_tiles{"block_tiles", 48, {12, 48, 192}, {1, 4096}};
  /// The steps along the depth in one pass of the inner loop.
  Tunable<int> unroll_depth{"unroll_depth", 1, {1, 2}};
};

struct PlanarParameters {
  /// The sums that are in registers together.
  Tunable<int> tile_windows{"tile_windows", 16, {8, 16, 32, planar_windows}};
  Tunable<int> tile_filters{"tile_filters", planar_filters, {1, 2}};
};

struct TaskParameters {
  Tunable<int> task_elements{"task_elements", 16384, {4096, 16384, 65536}, {1, 1 << 24}};
};

struct ElementParameters : TaskParameters {
  Tunable<int> vectors{"vectors", 1, {1, 2}};
};

struct FloatPoolParameters {
  /// The vectors of channels that share one walk over a window.
  Tunable<int> vectors{"vectors", 4, {2, 4, 8}};
};

void schedule_cpu(FilterStages& s, Halide::Func out, const FilterParameters& parameters,
                  const Halide::Target& target);

void schedule_cpu(FilterStages& s, Halide::Func out, const PlanarParameters& parameters,
                  const Halide::Target& target);

void schedule_survey_cpu(Halide::Func seen, Halide::Func out, int kinds);

/// For a matrix whose elements are computed one by one. Each of the `rare` conditions gets its own
/// code, which spares the common case its steps.
void schedule_elements_cpu(Halide::Func out, const ElementParameters& parameters,
                           const Halide::Target& target,
                           const std::vector<Halide::Expr>& rare = {});

/// After schedule_elements_cpu.
void schedule_planes_cpu(Halide::Func any, const Halide::Func& out);

void schedule_threshold_cpu(Halide::Func out, const Halide::Expr& count,
                            const TaskParameters& parameters);

void schedule_cpu(FloatPoolStages& s, const FloatPoolParameters& parameters,
                  const Halide::Target& target);

void schedule_cpu(NarrowSoftmaxStages& s, const Halide::Expr& width, const Halide::Expr& logarithm,
                  const TaskParameters& parameters);

void schedule_cpu(SoftmaxPowerStages& s, const Halide::Target& target);

void schedule_cpu(SoftmaxFinishStages& s, const Halide::Expr& logarithm);

}  // namespace sylvite
