// A batch of transpositions whose rows lie wherever a list says:
//
//   out[out_rows[y] + out_matrices[z] + x] = in[in_rows[x] + in_matrices[z] + y]
//
// So each of x, y and z can count several short axes of an array, which together fill a vector.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "generators/common.h"
#include "generators/reorder/layout.h"

namespace sylvite {

/// A part of the output, with `width` positions of x and `height` of y.
struct ListedTile {
  int width, height;
};

struct ListedMatrices {
  Halide::Func offsets;  ///< (index, list), where `list` is an OffsetList.
  Halide::Expr width, height, count;
};

/// The stages that do the whole copy in tiles of one size, or else nothing.
struct ListedStages {
  Halide::Func rows;    ///< (y, x, tile along x, tile along y, z): each tile, as the input has it.
  Halide::RDom stores;  ///< (x, y, tile along x, tile along y, z)
};

/// Defines `out` from `in`, with an update for each of `tiles`. The first that fits the matrices
/// does the work, and its last along each axis overlaps the one before.
///
/// Both arrays have two dimensions of stride 1, the second for the offset of a row. Were that added
/// to the first, LLVM would compute the sums in a vector, and take longer to get them out.
template <class Input, class Output>
std::vector<ListedStages> define_listed_transposition(const Input& in, Output& out,
                                                      const ListedMatrices& matrices,
                                                      const std::vector<ListedTile>& tiles) {
  using namespace Halide;
  using enum OffsetList;
  const auto offset = [&](OffsetList list, const Expr& first, const Expr& i = 0, int count = 1) {
    return matrices.offsets(unsafe_promise_clamped(first, 0, max_listed - count) + i,
                            static_cast<int>(list));
  };
  const auto element = [](auto& array, const Expr& row, const Expr& start, const Expr& lane,
                          int lanes) {
    return array(unsafe_promise_clamped(start, 0, array.width() - lanes) + lane,
                 unsafe_promise_clamped(row, 0, array.height() - 1));
  };

  const Var x{"x"}, y{"y"}, across{"across"}, down{"down"}, z{"z"};
  out(x, y) = undef(in.type());
  std::vector<ListedStages> stages;
  Expr is_done = Internal::const_false();
  for (const ListedTile& tile : tiles) {
    const auto left = [&](const Expr& i) {
      return min(i * tile.width, matrices.width - tile.width);
    };
    const auto top = [&](const Expr& i) {
      return min(i * tile.height, matrices.height - tile.height);
    };
    const std::string size = std::to_string(tile.width) + "x" + std::to_string(tile.height);
    Func rows{"rows_" + size};
    rows(y, x, across, down, z) = element(in, offset(in_rows, left(across), x, tile.width),
                                          offset(in_matrices, z) + top(down), y, tile.height);

    const Expr fits = matrices.width >= tile.width && matrices.height >= tile.height;
    const RDom r({{0, tile.width},
                  {0, tile.height},
                  {0, ceil_div(matrices.width, tile.width)},
                  {0, ceil_div(matrices.height, tile.height)},
                  {0, select(fits && !is_done, matrices.count, 0)}},
                 "stores_" + size);
    element(out, offset(out_rows, top(r[3]), r[1], tile.height),
            offset(out_matrices, r[4]) + left(r[2]), r[0], tile.width) =
        rows(r[1], r[0], r[2], r[3], r[4]);
    stages.push_back({rows, r});
    is_done = is_done || fits;
  }
  return stages;
}

}  // namespace sylvite
