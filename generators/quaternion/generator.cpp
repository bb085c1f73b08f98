// The quaternion kernels for the CPUs: the formula, and the steps that plans run tile by tile.

#include <Halide.h>

#include <vector>

#include "generators/common.h"
#include "generators/quaternion/edges.h"
#include "generators/quaternion/formula_generator.h"
#include "generators/quaternion/kernels.h"
#include "generators/quaternion/layout.h"
#include "generators/quaternion/winograd_generators.h"
#include "schedules/quaternion/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class QuaternionFormula : public quaternion::FormulaGenerator<QuaternionFormula> {
 public:
  void generate() {
    const std::vector<Var> axes = {Var("inner"), Var("second"), Var("third"), Var("outer")};
    define_sum({axes[0], axes[1], axes[2], axes[3]}, axes);
    out(_) = sum.result(_);
  }

  void schedule() { schedule_cpu(sum, out, /*has_long_sums=*/result == quaternion::Result::w); }
};

/// Pads x. If `transposed`, it gives each pixel the sum of the padded ones that show it instead.
class PadEdges : public Generator<PadEdges> {
 public:
  GeneratorParam<bool> transposed{"transposed", false};

  Input<Buffer<float, 5>> in{"in"};
  Input<int> top{"top"}, left{"left"}, edges{"edges"};
  Input<int> out_height{"out_height"}, out_width{"out_width"};
  Output<Buffer<float, 5>> out{"out"};

  void generate() {
    const Var c("c"), ci("ci"), ix("ix"), iy("iy"), n("n");
    // The output has a size only once it is defined, so that size is an input too.
    const auto axis = [&](int index, const Expr& before, const Expr& out_cells) {
      const Expr in_cells = in.dim(index).extent();
      return transposed ? quaternion::PaddedAxis{out_cells, in_cells, before, edges}
                        : quaternion::PaddedAxis{in_cells, out_cells, before, edges};
    };
    const auto down = axis(3, top, out_height), across = axis(2, left, out_width);
    if (transposed) {
      copies_ = RDom(0, across.most_copies(), 0, down.most_copies(), "copy");
      copies_.where(copies_.x < across.copies(ix) && copies_.y < down.copies(iy));
      sums_(c, ci, ix, iy, n) +=
          cast<double>(in(c, ci, across.copy(ix, copies_.x), down.copy(iy, copies_.y), n));
      out(c, ci, ix, iy, n) = cast<float>(sums_(c, ci, ix, iy, n));
    } else {
      out(c, ci, ix, iy, n) = in(c, ci, across.source(ix), down.source(iy), n);
    }
    start_at_zero(in, out);
    out.dim(0).set_extent(4);
  }

  void schedule() { schedule_edges(out, sums_, copies_, get_target()); }

 private:
  Func sums_{"sums"};
  RDom copies_;
};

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
/// convolution, and the other way round in a weight gradient. `term` runs over one unit, and both
/// arrays have a last axis for the units. Doubles have a unit for each half of the terms. Unless
/// `takes_both_units`, a call takes one half: the plain one if `is_plain`.
///
/// Tiles overhang `rows`. There out_offsets must repeat the last row's, or lead to spare memory.
class MultiplyTerms : public Generator<MultiplyTerms> {
 public:
  QuaternionParameters parameters;
  GeneratorParam<bool> takes_both_units{"takes_both_units", false};

  // Two axes have stride 1. Apart, the offsets need no 32-bit addition in the inner loop.
  Input<Buffer<void, 3>> image{"image"};
  Input<int> rows{"rows"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<void, 4>> factor{"factor"};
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
    start_at_zero(image, row_offsets, depth_offsets, factor, previous, out_offsets, upcoming, out);
    const auto dense_columns = [](auto& buffer, int width) {
      buffer.dim(0).set_extent(width);
      buffer.dim(1).set_stride(width);
    };
    image.dim(1).set_stride(1);
    dense_columns(factor, lanes());
    dense_columns(previous, 4);
    out.dim(0).set_extent(4).dim(2).set_stride(1);

    sum_and_lower();
    scatter();
  }

  void schedule() {
    schedule_cpu(stages_, get_pipeline(), {is_plain, accumulate, upcoming}, parameters,
                 get_target());
  }

 private:
  /// Adds the products of one unit to the sums of `product`.
  void sum_unit(TermProduct& product, int unit) {
    const auto& [term, column, row, k, sums] = product;
    // A loop that might be empty would cost a second copy of the sums.
    product.depth = RDom(0, max(depth_offsets.width(), 1), "k");
    const Expr row_offset = unsafe_promise_clamped(row_offsets(row), 0, image.height() - 1);
    const Expr depth_offset = unsafe_promise_clamped(depth_offsets(k), 0, image.width() - lanes());
    sum_products(product, image(depth_offset + term, row_offset, unit),
                 factor(term, column, k, unit));
  }

  void sum_and_lower() {
    const auto& [term, column, row, k, sums] = stages_.product;
    sum_unit(stages_.product, 0);
    const Var half("half");
    stages_.halves(c_, half, column, row) = sums(c_ + 4 * half, column, row);
    Func first_half("first_half");
    first_half(c_, column, row) = stages_.halves(c_, 0, column, row);
    stages_.lowered = lower_transform(first_half, conjugate);
    const Func& lowered = stages_.lowered.result;
    Expr run;
    if (takes_both_units) {
      // The plain sums start from what the others lower to, in the same registers.
      stages_.plain.sums(term, column, row) = lowered(term, column, row);
      sum_unit(stages_.plain, 1);
      run = stages_.plain.sums(c_, column, row);
    } else if (lanes() == 4) {
      run = select(is_plain, first_half(c_, column, row), lowered(c_, column, row));
    } else {
      run = lowered(c_, column, row) + stages_.halves(c_, 1, column, row);
    }
    run = cast(previous.type(), run);
    stages_.totals(c_, column, row) =
        cast(out.type(), select(accumulate, previous(c_, column, row) + run, run));
  }

  [[nodiscard]] int lanes() const { return unit_bytes / image.type().bytes(); }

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

/// A matrix product of quaternions that are read where they lie: the sum over k of
/// image(c, k, row) * factor(c, column, k).
template <class Derived>
class InPlaceProduct : public Generator<Derived> {
 public:
  GeneratorParam<Type> sum_type{"sum_type", Float(32)};

  GeneratorInput<Buffer<float, 3>> image{"image"};
  GeneratorInput<Buffer<float, 3>> factor{"factor"};
  GeneratorInput<bool> factor_on_left{"factor_on_left"};
  GeneratorInput<bool> conjugate{"conjugate"};
  GeneratorInput<bool> conjugate_result{"conjugate_result"};
  GeneratorInput<Buffer<uint64_t, 1>> upcoming{"upcoming"};  // As for MultiplyTerms.
  GeneratorOutput<Buffer<void, 3>> out{"out"};

 protected:
  /// Where tiles overhang, they repeat the last column, and the `true_row` of each `row`.
  void define_operands(InPlaceStages& stages, int max_depth, int tile_columns, int tile_rows,
                       const Expr& true_row) {
    start_at_zero(image, factor, upcoming, out);
    out.dim(0).set_extent(4);
    stages.max_depth = max_depth;
    this->add_requirement(length() <= max_depth, "The depth must be at most", max_depth);

    const Var k("k");
    Func row_at("row_at"), column_at("column_at");
    row_at(row) = unsafe_promise_clamped(true_row, 0, rows() - 1);
    column_at(column) = clamp(column, 0, columns() - 1);
    stages.pixels(c, row, k) = image(c, k, row_at(row));
    stages.factors(c, column, k) = factor(c, column_at(column), k);

    const RDom r(0, tile_columns, 0, tile_rows, 0, ceil_div(rows(), tile_rows), 0,
                 ceil_div(columns(), tile_columns), "stores");
    stages.stores = r;
    stored_column = r.w * tile_columns + r.x;
    stored_row = r.z * tile_rows + r.y;
    out(c, column, row) = undef(out.type());
    stored_at = {c, column_at(stored_column), row_at(stored_row)};
  }

  [[nodiscard]] InPlaceCases cases() const { return {length(), factor_on_left, upcoming}; }
  [[nodiscard]] Expr length() const { return image.dim(1).extent(); }
  [[nodiscard]] Expr columns() const { return out.dim(1).extent(); }
  [[nodiscard]] Expr rows() const { return out.dim(2).extent(); }

  Var c{"c"}, column{"column"}, row{"row"};
  Expr stored_column, stored_row;
  std::vector<Expr> stored_at;

 private:
  friend Derived;
  InPlaceProduct() = default;
};

/// out(c, column, row) = the product, in 16 multiplications each, so that nothing is lowered.
class MultiplyShallow : public InPlaceProduct<MultiplyShallow> {
 public:
  ShallowParameters parameters;

  void generate() {
    const Type type = sum_type;
    // The last tile moves up to end with the last row, since a clamp for each row would be slow.
    const int tile_rows = parameters.tile_rows;
    const Expr first_row = min(row / tile_rows * tile_rows, max(rows() - tile_rows, 0));
    define_operands(stages_, max_shallow_depth(type.bytes()), parameters.tile_columns, tile_rows,
                    first_row + min(row % tile_rows, rows() - 1));
    const RDom r(0, 4, 0, clamp(length(), 1, stages_.max_depth), "depth");
    stages_.depth = r;
    stages_.widened(_) = cast(type, stages_.pixels(_));
    stages_.lifted_factor =
        expand_factor(stages_.factors, type, factor_on_left, conjugate, conjugate_result);
    stages_.sums(c, column, row) +=
        stages_.widened(r.x, row, r.y) * stages_.lifted_factor.result(c, r.x, column, r.y);
    out(stored_at) = cast<float>(stages_.sums(c, stored_column, stored_row));
  }

  void schedule() { schedule_cpu(stages_, out, cases(), parameters, get_target()); }

 private:
  ShallowStages stages_;
};

/// out(c, column, row) += the product, in 8 multiplications each.
class MultiplyDeep : public InPlaceProduct<MultiplyDeep> {
 public:
  DeepParameters parameters;

  void generate() {
    const Type type = sum_type;
    define_operands(stages_, max_deep_run(type.bytes()), parameters.tile_columns,
                    parameters.tile_rows(type, get_target()), min(row, rows() - 1));
    const RDom k(0, clamp(length(), 1, stages_.max_depth), "depth");
    const Var half("half");
    stages_.depth = k;
    stages_.lifted_image = lift_image(stages_.pixels, type);
    stages_.lifted_factor = lift_factor(stages_.factors, type, factor_on_left, conjugate);
    stages_.sums(c, half, row, column) += stages_.lifted_image.result(c, half, row, k) *
                                          stages_.lifted_factor.result(c, half, column, k);
    stages_.lowered = lower_sums(stages_.sums, Float(64), factor_on_left, conjugate_result);
    // What overhangs must not be added twice.
    stages_.stores.where(stored_column < columns() && stored_row < rows());
    out(stored_at) += stages_.lowered.result(c, stored_row, stored_column);
  }

  void schedule() { schedule_cpu(stages_, get_pipeline(), cases(), parameters, get_target()); }

 private:
  DeepStages stages_;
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

HALIDE_REGISTER_GENERATOR(sylvite::QuaternionFormula, quaternion_formula)
HALIDE_REGISTER_GENERATOR(sylvite::PadEdges, pad_edges)
HALIDE_REGISTER_GENERATOR(sylvite::quaternion::ToPoints, to_points)
HALIDE_REGISTER_GENERATOR(sylvite::quaternion::FromPoints, from_points)
HALIDE_REGISTER_GENERATOR(sylvite::quaternion::MultiplyAtPoints, multiply_at_points)
HALIDE_REGISTER_GENERATOR(sylvite::LiftQuaternions, lift_quaternions)
HALIDE_REGISTER_GENERATOR(sylvite::MultiplyTerms, multiply_terms)
HALIDE_REGISTER_GENERATOR(sylvite::MultiplyShallow, multiply_shallow)
HALIDE_REGISTER_GENERATOR(sylvite::MultiplyDeep, multiply_deep)
HALIDE_REGISTER_GENERATOR(sylvite::RoundSums, round_sums)
