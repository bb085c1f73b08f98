// The three steps of a quaternion operator on the CPU. The wrapper runs them tile by tile.

#include <Halide.h>

#include "generators/common.h"
#include "generators/quaternion.h"
#include "generators/quaternion_layout.h"
#include "schedules/quaternion.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Arguments: quaternions, for the factor on_left and conjugate, terms.
class LiftQuaternions : public Generator<LiftQuaternions> {
 public:
  GeneratorParam<bool> is_factor{"is_factor", false};

  Input<Buffer<float, 5>> quaternions{"quaternions"};  // (c, any four axes)
  Output<Buffer<void, 6>> terms{"terms"};              // (c, half, the same axes)

  void configure() {
    if (is_factor) {
      on_left_ = add_input<bool>("on_left");
      conjugate_ = add_input<bool>("conjugate");
    }
  }

  void generate() {
    map_ = is_factor ? lift_factor(quaternions, terms.type(), *on_left_, *conjugate_)
                     : lift_image(quaternions, terms.type());
    terms = map_.result;
    start_at_zero(quaternions, terms);
    terms.dim(0).set_extent(4).dim(1).set_extent(2);
  }

  void schedule() { schedule_lift_cpu(map_, quaternions, get_target()); }

 private:
  Input<bool>* on_left_ = nullptr;
  Input<bool>* conjugate_ = nullptr;
  QuaternionMap map_;
};

/// out(term, column, row) = previous(term, column, row) +
///     sum over k of image(depth_offsets(k) + term, row_offsets(row)) * factor(term, column, k)
///
/// The two tables stand in for a matrix of patches. Rows are pixels and k runs over the window in a
/// convolution, and the other way round in a weight gradient. `term` runs over one unit.
class MultiplyTerms : public Generator<MultiplyTerms> {
 public:
  QuaternionParameters parameters;

  // Both axes have stride 1. Apart, the offsets need no 32-bit addition in the inner loop.
  Input<Buffer<void, 2>> image{"image"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<void, 3>> factor{"factor"};
  Input<Buffer<void, 3>> previous{"previous"};
  Output<Buffer<void, 3>> out{"out"};

  void generate() {
    _halide_user_assert(column_multiple % parameters.tile_columns == 0)
        << "tile_columns must divide " << column_multiple << ".\n";
    const int lanes = unit_bytes / image.type().bytes();
    start_at_zero(image, row_offsets, depth_offsets, factor, previous, out);
    const auto dense_columns = [&](auto& buffer) {
      buffer.dim(0).set_extent(lanes);
      buffer.dim(1).set_stride(lanes);
    };
    image.dim(1).set_stride(1);
    dense_columns(factor);
    dense_columns(previous);
    dense_columns(out);

    const auto& [term, column, row, k, sums] = product_;
    product_.depth = RDom(0, depth_offsets.width(), "k");
    // An edge tile repeats the last row in place of those that are missing.
    const Expr row_offset = row_offsets(min(row, row_offsets.width() - 1));
    const Expr depth_offset = unsafe_promise_clamped(depth_offsets(k), 0, image.width() - lanes);
    sum_products(
        product_,
        image(depth_offset + term, unsafe_promise_clamped(row_offset, 0, image.height() - 1)),
        factor(term, column, k));
    out(term, column, row) =
        previous(term, column, row) + cast(out.type(), sums(term, column, row));
  }

  void schedule() { schedule_cpu(product_, out, parameters, get_target()); }

 private:
  TermProduct product_;
};

class LowerSums : public Generator<LowerSums> {
 public:
  Input<Buffer<void, 6>> sums{"sums"};  // (c, half, any four axes)
  Input<bool> factor_on_left{"factor_on_left"};
  Input<bool> conjugate{"conjugate"};
  Output<Buffer<float, 5>> out{"out"};  // (c, the same axes)

  void generate() {
    map_ = lower_sums(sums, Float(32), factor_on_left, conjugate);
    out = map_.result;
    start_at_zero(sums, out);
    out.dim(0).set_extent(4);
  }

  void schedule() { schedule_lower_cpu(map_, sums, get_target()); }

 private:
  QuaternionMap map_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::LiftQuaternions, lift_quaternions)
HALIDE_REGISTER_GENERATOR(sylvite::MultiplyTerms, multiply_terms)
HALIDE_REGISTER_GENERATOR(sylvite::LowerSums, lower_sums)
