// A transposition as tiles, each of which is loaded along the input and stored along the output.
#pragma once

#include <Halide.h>

#include <bit>
#include <cstdint>
#include <utility>

#include "generators/gpu/sweep.h"
#include "generators/reorder/gpu_layout.h"

namespace sylvite {

/// A slot is (member, group), with this many members in a group.
inline constexpr int group_slots = 32, tile_groups = tile_slots / group_slots;

/// Each word of the arrays holds `packed` elements. Indices along x and y count elements, and
/// strides count words.
class TileStages {
 public:
  Halide::Var row{"row"}, member{"member"}, group{"group"}, tile{"tile"};
  /// (member, group, tile): the offset of a slot's column, and the index of its first row. A target
  /// also says whether that is within the matrix.
  Halide::Func source{"source"}, target{"target"};
  Halide::Func loaded{"loaded"};  ///< (member, row, group, tile): words of the input.
  Halide::Func turned{"turned"};  ///< (member, row, group, tile): words of the output.
  Halide::RDom stores;            ///< (row, member, group, tile)

  /// Defines `out` from `in`, both flat.
  template <class Input, class Output>
  TileStages(const Input& in, Output& out, Transposition<Halide::Expr> plan, int packed)
      : stores({{0, slot_rows},
                {0, group_slots},
                {0, tile_groups},
                {0, Halide::cast<int>(plan.tiles.last) + 1}},
               "stores"),
        plan_(std::move(plan)),
        packed_(packed) {
    using namespace Halide;
    define_slots();
    loaded(member, row, group, tile) =
        word(in(0, planned(offset(plan_.x, source(member, group, tile), row), in, 1)));
    turned(member, row, group, tile) = cast(in.type(), turned_word());

    out(Var("lane"), Var("offset")) = undef(in.type());
    const Tuple to = target(stores.y, stores.z, stores.w);
    stores.where(to[2]);
    out(0, planned(offset(plan_.y, to, stores.x), out, 1)) =
        turned(stores.y, stores.x, stores.z, stores.w);
  }

 private:
  using Expr = Halide::Expr;

  static Expr word(const Expr& value) { return Halide::cast<uint32_t>(value); }
  static int log2(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

  /// Rows past the edge stand for the last word's, in loads and stores alike, to save a branch
  /// each.
  [[nodiscard]] Expr offset(const Side<Expr>& side, const Halide::Tuple& slot,
                            const Expr& row_in_slot) const {
    const Expr index =
        min(slot[1] + word(row_in_slot), side.last - word(packed_ - 1 - row_in_slot % packed_));
    return slot[0] + index * side.step + quotient(index, side.inner_extent) * side.outer_step;
  }

  /// Slots lie side by side along a row of the tile's words, and then in the next band of rows.
  struct Slot {
    Expr column, band;
  };

  [[nodiscard]] Expr column_bits(const Side<Expr>& side) const {
    return side.tile_bits - log2(packed_);
  }

  [[nodiscard]] Slot slot_along(const Side<Expr>& side) const {
    const Expr slot = word(group * group_slots + member);
    return {slot & ((word(1) << column_bits(side)) - 1), slot >> column_bits(side)};
  }

  void define_slots() {
    using namespace Halide;
    const auto& [x, y, tiles, tiles_along_x, per_tiles_along_x] = plan_;
    const Place<Expr> matrix = place_of(word(tile), tiles, max_tiles_rank);
    const Expr tile_y = quotient(matrix.position, per_tiles_along_x);
    const Expr first_x = (matrix.position - tile_y * tiles_along_x) << x.tile_bits;
    const Expr first_y = tile_y << y.tile_bits;

    const Slot load = slot_along(y), store = slot_along(x);
    const Expr in_column = min(first_y / packed_ + load.column, y.last / packed_);
    source(member, group, tile) = {matrix.in + in_column * y.stride,
                                   first_x + load.band * slot_rows};
    const Expr out_column = first_x / packed_ + store.column;
    const Expr out_row = first_y + store.band * slot_rows;
    target(member, group, tile) = {matrix.out + out_column * x.stride, out_row,
                                   out_column <= x.last / packed_ && out_row <= y.last};
  }

  /// The rows that a slot stores are a run of columns of the input, which a run of slots loaded.
  [[nodiscard]] Expr turned_word() const {
    using namespace Halide;
    const int run = slot_rows / packed_, runs_in_group = group_slots / run, bits = 32 / packed_;
    const Slot store = slot_along(plan_.x);
    const Expr which_run =
        ((store.column / run) << (column_bits(plan_.y) - log2(run))) + store.band;
    Expr result = word(0);
    for (int i = 0; i < packed_; ++i) {
      const Expr holder = loaded(cast<int>(which_run % runs_in_group) * run + row / packed_,
                                 cast<int>(store.column % run) * packed_ + i,
                                 cast<int>(which_run / runs_in_group % tile_groups), tile);
      const Expr element = holder >> word(row % packed_ * bits);
      result = result | (element & Expr(UINT32_MAX >> (32 - bits))) << (i * bits);
    }
    return result;
  }

  Transposition<Expr> plan_;
  int packed_;
};

}  // namespace sylvite
