// Groups short loops into the sides of a matrix, for the kernel of generators/reorder/kernels.h.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "generators/reorder/layout.h"
#include "kernels/reorder.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/reorder/plan/matrices.h"

namespace sylvite::reordering {
namespace {

using runtime::Call;

/// A group that has this many steps takes no further loop.
constexpr int64_t enough_steps = max_listed / 4;

/// Offsets in a list are 32-bit, and none is negative.
bool fits_in_lists(const Copy& copy) {
  int64_t span = 0;
  for (const Loop& loop : copy.outer) {
    if (loop.in < 0 || loop.out < 0) {
      return false;
    }
    span += (loop.extent - 1) * std::max(loop.in, loop.out);
  }
  return span < max_extent * copy.block.run;
}

bool gains_from_lists(const Copy& copy, int y_index, Form form, Isa isa) {
  const LoopNest<>& loops = copy.outer;
  // Lists take longer to make than so few elements do to move in one block.
  const int64_t few = thresholds::reorder::least_listed(isa) / (form == Form::none ? 4 : 1);
  if (loops.size() <= 3 && loops.steps() < few) {
    return false;
  }
  const int64_t run = copy.block.run;
  const Loop x = loops[0], y = loops.or_single(y_index);
  // A short side gets wider tiles and longer loops if another loop continues it.
  const int after_y = loops.find(&Loop::in, y.extent * run);
  const bool x_grows = y_index > 1 && loops[1].out == x.extent * run;
  const bool y_grows = after_y > 0 && after_y < loops.size();
  if (form == Form::none) {
    // A long loop is as fast as a list of single elements, and as tiles that overlap by half.
    return y_grows || x.extent < enough_steps || (y.extent == 2 && run < 8);
  }
  constexpr int64_t short_side = 16;
  if (std::max(x.extent, y.extent) < short_side) {
    return form == Form::matrix || (loops.size() > 3 && (x_grows || y_grows));
  }
  // Rows that evict each other need staging instead.
  return form == Form::matrix && run < 8 &&
         std::min(rows_in_cache(x.in, isa), rows_in_cache(y.out, isa)) >= 64 &&
         ((x.extent < short_side && x_grows) ||
          (y.extent < short_side && (y_grows || x.extent <= max_listed)));
}

/// Whether a tile of several rows fits such a matrix, without writing most of it twice.
bool fills_tiles(int64_t width, int64_t height, int64_t run) {
  const bool has_thin_tiles =
      run == 8 || (std::max(width, height) >= thin_tile_length && width != 3);
  return std::min(width, height) >= (has_thin_tiles ? 2 : min_transpose_side);
}

/// The loops of x follow each other in the output, and those of y in the input. Those of z are any.
struct Groups {
  LoopNest<> x, y, z;

  /// Takes them from copy.outer. The outermost of each, which can be cut, goes to copy.block.
  explicit Groups(Copy& copy) {
    LoopNest<>& loops = copy.outer;
    const int64_t run = copy.block.run;
    const auto grow = [&](LoopNest<>& group, LoopStride stride) {
      const int64_t steps = group.steps();
      const int next = loops.find(stride, steps * run);
      if (steps >= enough_steps || next == loops.size()) {
        return false;
      }
      group.push_back(loops.remove(next));
      return true;
    };
    // A loop that would continue both goes to the shorter.
    while (x.steps() <= y.steps() ? grow(x, &Loop::out) || grow(y, &Loop::in)
                                  : grow(y, &Loop::in) || grow(x, &Loop::out)) {
    }
    // Without tiles, elements move one at a time, and all that matters is a long x.
    if (!fills_tiles(x.steps(), y.steps(), run)) {
      while (y.size() > 0) {
        loops.insert_by(&Loop::out, take_outermost(y));
      }
      while (grow(x, &Loop::out)) {
      }
    }
    while (loops.size() > 0 && z.steps() < enough_steps) {
      z.push_back(
          copy.take_nearest([](const Loop& loop) { return std::min(loop.in, loop.out); }, run));
    }
    copy.block.x = take_outermost(x);
    copy.block.y = take_outermost(y);
    copy.block.z = take_outermost(z);
  }

  static Loop take_outermost(LoopNest<>& group) {
    return group.size() > 0 ? group.remove(group.size() - 1) : Loop{};
  }
};

/// Where each step of the largest block's groups lies, in elements.
class OffsetLists {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  OffsetLists(const Groups& groups, const Block& whole, const Blocks& blocks) {
    const int shift = std::countr_zero(static_cast<uint64_t>(whole.run));
    const auto fill = [&](OffsetList name, const LoopNest<>& group, Loop outermost,
                          Blocks::Axis axis, LoopStride stride) {
      int32_t* const list = &offsets_[static_cast<size_t>(name) * max_listed];
      int64_t size = 1;
      list[0] = 0;
      // What is there already doubles in each round, so that even a short loop fills vectors.
      const auto repeat = [&](const Loop& loop) {
        const int64_t end = size * loop.extent;
        for (int64_t step = loop.*stride >> shift; size < end; step *= 2) {
          const int64_t count = std::min(size, end - size);
          std::transform(
              list, list + count, list + size,
              [step = static_cast<int32_t>(step)](int32_t offset) { return offset + step; });
          size += count;
        }
      };
      std::ranges::for_each(group, repeat);
      outermost.extent = blocks.longest(axis);
      repeat(outermost);
    };
    fill(OffsetList::in_rows, groups.x, whole.x, Blocks::x, &Loop::in);
    fill(OffsetList::out_rows, groups.y, whole.y, Blocks::y, &Loop::out);
    fill(OffsetList::in_matrices, groups.z, whole.z, Blocks::z, &Loop::in);
    fill(OffsetList::out_matrices, groups.z, whole.z, Blocks::z, &Loop::out);
  }

  [[nodiscard]] View<const int32_t, 2> view() const {
    return {offsets_.data(), {offset_lists, max_listed}};
  }

  /// The last of the first `count` offsets of a list.
  [[nodiscard]] int64_t last(OffsetList name, int64_t count) const {
    return view()(static_cast<int>(name), count - 1);
  }

 private:
  std::array<int32_t, size_t{offset_lists} * max_listed> offsets_;
};

void transpose_block(Call& call, const Groups& groups, const OffsetLists& lists,
                     const Block& block) {
  using namespace kernels;
  using enum OffsetList;
  static constexpr std::array by_size = {transpose_listed_8, transpose_listed_16,
                                         transpose_listed_32, transpose_listed_64};
  const int64_t width = groups.x.steps() * block.x.extent;
  const int64_t height = groups.y.steps() * block.y.extent;
  const int64_t count = groups.z.steps() * block.z.extent;
  with_word(block.run, by_size, [&]<class Word>(Word /*type*/, auto kernel) {
    const View<const Word, 2> in(
        reinterpret_cast<const Word*>(block.in),
        {lists.last(in_rows, width) + 1, lists.last(in_matrices, count) + height}, {1, 1});
    const View<Word, 2> out(
        reinterpret_cast<Word*>(block.out),
        {lists.last(out_rows, height) + 1, lists.last(out_matrices, count) + width}, {1, 1});
    call.run(kernel, runtime::ShapeClass::general, in, lists.view(), static_cast<int32_t>(width),
             static_cast<int32_t>(height), static_cast<int32_t>(count), out);
  });
}

}  // namespace

bool suits_lists(const Copy& copy, int y_index, Form form, Isa isa) {
  return gains_from_lists(copy, y_index, form, isa) && fits_in_lists(copy);
}

void transpose_listed(Call& call, Copy& copy) {
  const Groups groups(copy);
  Blocks blocks(copy);
  blocks.limit(Blocks::x, max_listed / groups.x.steps());
  blocks.limit(Blocks::y, max_listed / groups.y.steps());
  blocks.limit(Blocks::z, max_listed / groups.z.steps());
  blocks.share(call);
  const OffsetLists lists(groups, copy.block, blocks);
  blocks.for_each(
      call, [&](const Block& block, Call& task) { transpose_block(task, groups, lists, block); });
}

}  // namespace sylvite::reordering
