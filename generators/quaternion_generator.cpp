// The steps of a quaternion operator on the CPU. The wrapper runs them tile by tile.

#include <Halide.h>

#include "generators/common.h"
#include "generators/quaternion.h"
#include "generators/quaternion_layout.h"
#include "schedules/quaternion.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Arguments: quaternions, factor_on_left, for the factor conjugate and conjugate_result, terms.
class LiftQuaternions : public Generator<LiftQuaternions> {
 public:
  GeneratorParam<bool> is_factor{"is_factor", false};

  Input<Buffer<float, 5>> quaternions{"quaternions"};  // (c, any four axes)
  Input<bool> factor_on_left{"factor_on_left"};
  Output<Buffer<void, 6>> terms{"terms"};  // (c, half, the same axes)

  void configure() {
    if (is_factor) {
      conjugate_ = add_input<bool>("conjugate");
      conjugate_result_ = add_input<bool>("conjugate_result");
    }
  }

  void generate() {
    map_ = is_factor ? lift_aligned_factor(quaternions, terms.type(), factor_on_left, *conjugate_,
                                           *conjugate_result_)
                     : lift_aligned_image(quaternions, terms.type(), factor_on_left);
    terms = map_.result;
    start_at_zero(quaternions, terms);
    terms.dim(0).set_extent(4).dim(1).set_extent(2);
  }

  void schedule() { schedule_lift_cpu(map_, quaternions, factor_on_left, get_target()); }

 private:
  Input<bool>* conjugate_ = nullptr;
  Input<bool>* conjugate_result_ = nullptr;
  QuaternionMap map_;
};

/// out(c, column, out_offsets(row)) = the quaternion that stands for the
///     sum over k of image(depth_offsets(k) + term, row_offsets(row)) * factor(term, column, k),
/// plus previous(c, column, row) if `accumulate`.
///
/// The tables stand in for a matrix of patches. Rows are pixels and k runs over the window in a
/// convolution, and the other way round in a weight gradient. `term` runs over one unit, which in
/// doubles is one half of the terms: the plain one if `is_plain`.
///
/// Tiles overhang `rows`. There out_offsets must repeat the last row's, or lead to spare memory.
class MultiplyTerms : public Generator<MultiplyTerms> {
 public:
  QuaternionParameters parameters;

  // Both axes have stride 1. Apart, the offsets need no 32-bit addition in the inner loop.
  Input<Buffer<void, 2>> image{"image"};
  Input<int> rows{"rows"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<void, 3>> factor{"factor"};
  Input<bool> is_plain{"is_plain"};
  Input<bool> conjugate{"conjugate"};
  Input<bool> accumulate{"accumulate"};
  Input<Buffer<void, 3>> previous{"previous"};
  Input<Buffer<int32_t, 1>> out_offsets{"out_offsets"};
  Input<Buffer<uint64_t, 1>> upcoming{"upcoming"};  // Addresses that a schedule may prefetch.
  Output<Buffer<void, 3>> out{"out"};

  void generate() {
    _halide_user_assert(column_multiple % parameters.tile_columns == 0)
        << "tile_columns must divide " << column_multiple << ".\n";
    const int lanes = unit_bytes / image.type().bytes();
    start_at_zero(image, row_offsets, depth_offsets, factor, previous, out_offsets, upcoming, out);
    const auto dense_columns = [](auto& buffer, int width) {
      buffer.dim(0).set_extent(width);
      buffer.dim(1).set_stride(width);
    };
    image.dim(1).set_stride(1);
    dense_columns(factor, lanes);
    dense_columns(previous, 4);
    out.dim(0).set_extent(4).dim(2).set_stride(1);

    sum_terms(lanes);
    lower(lanes == 4);
    scatter();
  }

  void schedule() {
    schedule_cpu(stages_, get_pipeline(), {is_plain, accumulate, upcoming}, parameters,
                 get_target());
  }

 private:
  void sum_terms(int lanes) {
    const auto& [term, column, row, k, sums] = stages_.product;
    // A loop that might be empty would cost a second copy of the sums.
    stages_.product.depth = RDom(0, max(depth_offsets.width(), 1), "k");
    const Expr row_offset = unsafe_promise_clamped(row_offsets(row), 0, image.height() - 1);
    const Expr depth_offset = unsafe_promise_clamped(depth_offsets(k), 0, image.width() - lanes);
    sum_products(stages_.product, image(depth_offset + term, row_offset), factor(term, column, k));
  }

  void lower(bool has_one_half) {
    const auto& [term, column, row, k, sums] = stages_.product;
    const Var half("half");
    stages_.halves(c_, half, column, row) = sums(c_ + 4 * half, column, row);
    Func first_half("first_half");
    first_half(c_, column, row) = stages_.halves(c_, 0, column, row);
    stages_.lowered = lower_transform(first_half, conjugate);
    const Expr lowered = stages_.lowered.result(c_, column, row);
    const Expr run =
        cast(previous.type(), has_one_half ? select(is_plain, first_half(c_, column, row), lowered)
                                           : lowered + stages_.halves(c_, 1, column, row));
    stages_.totals(c_, column, row) =
        cast(out.type(), select(accumulate, previous(c_, column, row) + run, run));
  }

  /// Tiles go down before they go across, so that their columns of the factor stay in the L1 cache.
  /// Each stores its rows from the last, so that a true row overwrites those that overhang.
  void scatter() {
    const int tile_columns = parameters.tile_columns, tile_rows = parameters.tile_rows;
    const Expr columns = out.dim(1).extent();
    RDom& r = stages_.stores;
    r = RDom(0, tile_columns, 0, tile_rows, 0, ceil_div(rows, tile_rows), 0,
             ceil_div(columns, tile_columns), "stores");
    const Expr column = r.w * tile_columns + r.x, row = r.z * tile_rows + (tile_rows - 1 - r.y);
    r.where(column < columns);
    out(c_, Var("column"), Var("offset")) = undef(out.type());
    out(c_, unsafe_promise_clamped(column, 0, columns - 1),
        unsafe_promise_clamped(out_offsets(row), 0, out.dim(2).extent() - 1)) =
        stages_.totals(c_, column, row);
  }

  Var c_{"c"};
  MultiplyStages stages_;
};

class RoundSums : public Generator<RoundSums> {
 public:
  Input<Buffer<double, 5>> sums{"sums"};  // (c, any four axes)
  Output<Buffer<float, 5>> out{"out"};

  void generate() {
    out(_) = cast<float>(sums(_));
    start_at_zero(sums, out);
    out.dim(0).set_extent(4);
  }

  void schedule() { schedule_round_cpu(out); }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::LiftQuaternions, lift_quaternions)
HALIDE_REGISTER_GENERATOR(sylvite::MultiplyTerms, multiply_terms)
HALIDE_REGISTER_GENERATOR(sylvite::RoundSums, round_sums)
