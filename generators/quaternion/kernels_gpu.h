// A quaternion operator as a matrix product that is cut into independent blocks, and the sum of the
// parts of a weight gradient.
#pragma once

#include <Halide.h>

#include <functional>
#include <vector>

#include "generators/common.h"
#include "generators/quaternion/kernels.h"

namespace sylvite {

/// A block of the product is a grid of tiles, and takes its depth a chunk at a time.
struct BlockShape {
  int tile_rows, tile_columns, tiles_down, tiles_across, chunk_steps;

  [[nodiscard]] int rows() const { return tile_rows * tiles_down; }
  [[nodiscard]] int columns() const { return tile_columns * tiles_across; }
  [[nodiscard]] int tiles() const { return tiles_down * tiles_across; }
  /// One for each term of each tile.
  [[nodiscard]] int workers() const { return 8 * tiles(); }
};

/// The four indices of a quaternion, innermost first. They mean nothing unless it `exists`.
struct Place {
  std::vector<Halide::Expr> indices;
  Halide::Expr exists = Halide::Internal::const_true();
};

/// One of several matrix products, as places in the arrays. An operand that does not exist is 0.
struct MatrixProduct {
  using Map = std::function<Place(const Halide::Expr&, const Halide::Expr&)>;

  Halide::Expr rows, depth;
  Map image;   ///< Of a row and a k.
  Map factor;  ///< Of a column and a k.
  Map out;     ///< Of a column and a row.
};

struct MatrixProducts {
  Halide::Expr count, most_rows, columns, most_depth;
  std::function<MatrixProduct(const Halide::Expr& index)> at;
};

/// The stages that bring one operand from its array to the registers of a thread.
struct OperandStages {
  Halide::Func quaternions;  ///< (c, row or column, step, chunk, block)
  QuaternionMap terms;
  Halide::Func of_tile;  ///< (row or column of the tile, term, step, chunk, tile, block)
};

struct BlockStages {
  Halide::Var c{"c"};
  OperandStages image, factor;
  TermProduct product;                  ///< Its depth is (step, chunk), and it ends (tile, block).
  Halide::Func tile_sums{"tile_sums"};  ///< The finished sums, with the same indices.
  QuaternionMap lowered;                ///< (c, turn, worker, block)
  Halide::RDom stores;                  ///< (turn, worker, block)
};

/// The digits of an index, least first. `radices` are positive and leave out the last digit's.
inline std::vector<Halide::Expr> digits(const Halide::Expr& index,
                                        const std::vector<Halide::Expr>& radices) {
  using namespace Halide;
  std::vector<Expr> result;
  Expr rest = cast<uint32_t>(index);
  for (const Expr& radix : radices) {
    // The one true division leaves the loops. Below 2^31, its quotients are at most 1 too small.
    const Expr divisor = max(cast<uint32_t>(radix), 1), inverse = UInt(32).max() / divisor;
    const Expr estimate = cast<uint32_t>((cast<uint64_t>(rest) * inverse) >> 32);
    const Expr quotient = select(rest - estimate * divisor < divisor, estimate, estimate + 1);
    result.push_back(cast<int32_t>(rest - quotient * divisor));
    rest = quotient;
  }
  result.push_back(cast<int32_t>(rest));
  return result;
}

/// Whether 0 <= index < end. Halide cannot narrow a loop's bounds by it, so blocks keep their size.
inline Halide::Expr is_below(const Halide::Expr& index, const Halide::Expr& end) {
  return Halide::cast<uint32_t>(index) < Halide::cast<uint32_t>(end);
}

/// An array of quaternions, as (c, quaternion) over all the memory that it spans. Offsets are then
/// 32-bit, which halves the cost of staging, and Halide can see that each quaternion is aligned.
struct FlatArray {
  Halide::Func memory;
  Halide::Expr size;
  Halide::OutputImageParam layout;  ///< (c, four axes). Only its strides are read.

  /// 0 if the quaternion does not exist.
  [[nodiscard]] Halide::Expr offset(const Place& place) const {
    using namespace Halide;
    Expr sum = cast<uint32_t>(0);
    for (int axis = 0; axis < 4; ++axis) {
      sum +=
          cast<uint32_t>(place.indices[axis]) * cast<uint32_t>(layout.dim(axis + 1).stride() / 4);
    }
    return select(place.exists, cast<int32_t>(sum), 0);
  }

  [[nodiscard]] Halide::FuncRef operator()(const Halide::Expr& c,
                                           const Halide::Expr& offset) const {
    return memory(c, Halide::unsafe_promise_clamped(offset, 0, size - 1));
  }
};

/// Some results of a transposed convolution, each summed by one thread in plain products.
struct RepairStages {
  Halide::Var c{"c"}, thread{"thread"};
  Halide::Func place{"place"};            ///< The four indices of a thread's result.
  Halide::Func is_spoiled{"is_spoiled"};  ///< (c, thread)
  Halide::RDom stores;                    ///< An index for each thread.
  quaternion::HamiltonSum sum;
};

/// The sum of the parts of a weight gradient.
struct PartStages {
  Halide::Var c{"c"}, lane{"lane"}, cell{"cell"}, block{"block"};
  Halide::RDom turn, stores;            ///< The second is (c, cell, block).
  Halide::Func lane_sums{"lane_sums"};  ///< (c, cell, lane, block)
};

/// Adds the first `count` of parts(c, quaternion, part) in double precision: every `lanes`th one in
/// turn, and then those sums in turn. A block is `cells` quaternions of `out`.
inline PartStages define_sum_of_parts(const Halide::Func& out, const Halide::ImageParam& parts,
                                      const Halide::Expr& count, int lanes, int cells) {
  using namespace Halide;
  PartStages s;
  out(s.c, _0, _1, _2, _3) = undef<float>();
  const OutputImageParam array = out.output_buffer();
  const std::vector<Expr> size = {array.dim(1).extent(), array.dim(2).extent(),
                                  array.dim(3).extent()};
  const Expr total = size[0] * size[1] * size[2] * array.dim(4).extent();

  const Expr index = s.block * cells + s.cell;
  s.turn = RDom(0, ceil_div(count, lanes), "turn");
  const Expr part = s.turn * lanes + s.lane;
  const Expr value = parts(s.c, min(index, total - 1), min(part, parts.dim(2).max()));
  s.lane_sums(s.c, s.cell, s.lane, s.block) += select(part < count, cast<double>(value), Expr(0.0));

  s.stores = RDom(0, 4, 0, cells, 0, ceil_div(total, cells), "store");
  const Expr stored = s.stores.z * cells + s.stores.y;
  s.stores.where(is_below(stored, total));
  Expr sum = Expr(0.0);
  for (int lane = 0; lane < lanes; ++lane) {
    sum += s.lane_sums(s.stores.x, s.stores.y, lane, s.stores.z);
  }
  std::vector<Expr> place = {s.stores.x};
  for (int axis = 1; const Expr& digit : digits(stored, size)) {
    place.push_back(unsafe_promise_clamped(digit, 0, array.dim(axis++).max()));
  }
  out(place) = cast<float>(sum);
  return s;
}

/// Defines `out`, whose other elements keep their values. Sums are of `type`.
inline BlockStages define_blocks(const FlatArray& out, const FlatArray& image,
                                 const FlatArray& factor, const MatrixProducts& products,
                                 const quaternion::ProductForm& form, Halide::Type type,
                                 const BlockShape& shape) {
  using namespace Halide;
  BlockStages s;
  const Var &c = s.c, &term = s.product.term, &column = s.product.column, &row = s.product.row;
  const Var i{"i"}, step{"step"}, chunk{"chunk"}, tile{"tile"}, block{"block"}, half{"half"};

  // Blocks that read the same pixels are neighbours, and so meet in the cache.
  const Expr blocks_across = ceil_div(products.columns, shape.columns());
  const std::vector<Expr> at = digits(block, {blocks_across, products.count});
  const MatrixProduct matrix = products.at(at[1]);
  const Expr first_column = at[0] * shape.columns(), first_row = at[2] * shape.rows();

  const Expr k = chunk * shape.chunk_steps + step, depth = matrix.depth;
  const auto read = [&](const std::string& name, const FlatArray& array, Place place,
                        const Expr& in_matrix) {
    place.exists = place.exists && in_matrix && k < depth;
    Func quaternions(name);
    quaternions(c, i, step, chunk, block) =
        select(place.exists, array(c, array.offset(place)), 0.0F);
    return quaternions;
  };
  const auto cut = [&](const std::string& name, const QuaternionMap& terms, const Expr& first) {
    Func of_tile(name);
    of_tile(i, term, step, chunk, tile, block) =
        terms.result(term % 4, term / 4, first + i, step, chunk, block);
    return of_tile;
  };
  s.image.quaternions =
      read("image_quaternions", image, matrix.image(first_row + i, k), first_row + i < matrix.rows);
  s.factor.quaternions = read("factor_quaternions", factor, matrix.factor(first_column + i, k),
                              first_column + i < products.columns);
  s.image.terms = lift_image(s.image.quaternions, type);
  s.factor.terms =
      lift_factor(s.factor.quaternions, type, form.factor_on_left, form.conjugate_factor);
  s.image.of_tile = cut("tile_image", s.image.terms, tile / shape.tiles_across * shape.tile_rows);
  s.factor.of_tile =
      cut("tile_factor", s.factor.terms, tile % shape.tiles_across * shape.tile_columns);

  RDom& r = s.product.depth;
  r = RDom(0, shape.chunk_steps, 0, ceil_div(products.most_depth, shape.chunk_steps), "depth");
  // Conditions are Funcs because Halide would expand their shared parts, and take seconds over it.
  Func has_chunk{"has_chunk"}, has_cell{"has_cell"};
  has_chunk(chunk, block) = is_below(chunk * shape.chunk_steps, depth);
  r.where(has_chunk(r.y, _1));
  sum_products(s.product, s.image.of_tile(row, term, r.x, r.y, _),
               s.factor.of_tile(column, term, r.x, r.y, _));
  s.tile_sums(term, column, row, tile, block) = s.product.sums(term, column, row, tile, block);

  // The workers take turns along the rows of the block.
  const Var turn{"turn"}, worker{"worker"};
  const Expr cell = worker + turn * shape.workers();
  const Expr across = cell % shape.columns(), down = cell / shape.columns();
  Func block_sums{"block_sums"};
  block_sums(c, half, turn, worker, block) =
      s.tile_sums(c + 4 * half, across % shape.tile_columns, down % shape.tile_rows,
                  across / shape.tile_columns + down / shape.tile_rows * shape.tiles_across, block);
  s.lowered = lower_sums(block_sums, out.layout.type(), form.factor_on_left, form.conjugate_result);

  s.stores =
      RDom(0, shape.rows() * shape.columns() / shape.workers(), 0, shape.workers(), 0,
           blocks_across * products.count * ceil_div(products.most_rows, shape.rows()), "store");
  has_cell(turn, worker, block) =
      is_below(first_column + across, products.columns) && is_below(first_row + down, matrix.rows);
  Func destination{"destination"};
  destination(turn, worker, block) =
      out.offset(matrix.out(first_column + across, first_row + down));
  s.stores.where(has_cell(s.stores.x, s.stores.y, s.stores.z));
  out.memory(c, i) = undef(out.layout.type());
  out(c, destination(s.stores.x, s.stores.y, s.stores.z)) =
      s.lowered.result(c, s.stores.x, s.stores.y, s.stores.z);
  return s;
}

}  // namespace sylvite
