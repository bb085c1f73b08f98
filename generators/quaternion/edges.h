// The padding modes other than zeros, as a padded copy of x and the transpose of that copy.
#pragma once

#include <Halide.h>

#include "generators/quaternion/formula.h"
#include "generators/quaternion/layout.h"

namespace sylvite::quaternion {

/// One axis of an image that has `cells`, and `padded_cells` with its padding.
struct PaddedAxis {
  Expr cells, padded_cells, before, edges;

  [[nodiscard]] Expr is(Edges kind) const { return edges == static_cast<int>(kind); }

  /// The cell that a padded one shows.
  [[nodiscard]] Expr source(const Expr& padded) const {
    const Expr at = padded - before, last = cells - 1;
    const Expr reflected = select(at > last, last - (at - last), max(at, -at));
    const Expr wrapped = select(at<0, at + cells, at> last, at - cells, at);
    return clamp(select(is(Edges::reflect), reflected, is(Edges::circular), wrapped, at), 0, last);
  }

  /// The padded cells before the image that show `cell`.
  [[nodiscard]] RangeOf<Expr> copies_before(const Expr& cell) const {
    const Expr away = select(is(Edges::reflect), cell, cells - cell);
    return {select(is(Edges::replicate), 0, before - away),
            select(is(Edges::replicate), select(cell == 0, before, 0),
                   select(away > 0 && away <= before, 1, 0))};
  }

  /// The same after the image, counted backwards from the end.
  [[nodiscard]] RangeOf<Expr> copies_after(const Expr& cell) const {
    const PaddedAxis mirrored{cells, padded_cells, padded_cells - cells - before, edges};
    return mirrored.copies_before(cells - 1 - cell);
  }

  /// How many padded cells show `cell`, with itself.
  [[nodiscard]] Expr copies(const Expr& cell) const {
    return 1 + copies_before(cell).count + copies_after(cell).count;
  }

  [[nodiscard]] Expr most_copies() const {
    return select(is(Edges::replicate), 1 + padded_cells - cells, 3);
  }

  [[nodiscard]] Expr copy(const Expr& cell, const Expr& index) const {
    const RangeOf<Expr> early = copies_before(cell), late = copies_after(cell);
    const Expr last = padded_cells - 1;
    return clamp(select(index < early.count, early.first + index, index == early.count,
                        before + cell, last - late.first - (index - early.count - 1)),
                 0, last);
  }
};

}  // namespace sylvite::quaternion
