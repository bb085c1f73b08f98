// Reduces a copy between any two sets of strides to blocks that one kernel takes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "generators/cache_layout.h"
#include "generators/reorder/layout.h"
#include "schedules/reorder/plan/axes.h"
#include "schedules/reorder/plan/groups.h"
#include "sylvite/view.h"

namespace sylvite::reordering {

enum class Method : uint8_t {
  long_runs,  ///< x counts bytes, and the block is one piece of memory.
  transpose,  ///< x is dense in the output, and y in the input.
  to_pixels,  ///< As transpose, where x counts the channels of dense pixels.
  to_planes,  ///< As transpose, where y counts the channels of dense pixels.
  /// Any of those three, with an output that bypasses the caches or runs of three bytes.
  transpose_runs,
  listed,     ///< Each of x, y and z is the outermost axis of a group.
  copy_runs,  ///< Any strides.
};

/// Which array's side of a transposed block passes through a small buffer. That costs a copy, and
/// pays where rows are too short for a tile, or evict each other before a tile is done.
enum class Staging : uint8_t {
  none,
  input,   ///< The block's z, if it has one, continues x in the output.
  output,  ///< The block's z, if it has one, continues y in the input.
};

/// A staged block has at most this many rows and bytes in each, on the staged side.
inline constexpr int64_t max_staged_rows = 128, max_staged_row_bytes = 256;

class Plan {
 public:
  /// Axis i of `out` is axis axes[i] of `in`. The arrays have been checked, and are not empty.
  /// If `may_stream`, the output would gain from bypassing the caches.
  Plan(const AnyConstView& in, const AnyView& out, const Shape& axes, int64_t wanted_blocks,
       bool may_stream)
      : whole_{static_cast<const std::byte*>(in.data()),
               static_cast<std::byte*>(out.data()),
               out.type().bytes,
               {},
               {},
               {}} {
    for (int axis = 0; axis < out.rank(); ++axis) {
      if (out.extent(axis) > 1) {
        add_axis({out.extent(axis), in.stride(static_cast<int>(axes[axis])) * whole_.run,
                  out.stride(axis) * whole_.run});
      }
    }
    merge_axes();
    choose_method(may_stream);
    if (method_ == Method::transpose) {
      choose_staging();
    }
    cut_for_cache();
    if (transposes_triples()) {
      method_ = Method::transpose_runs;
    }
    if (wanted_blocks > 1) {
      cut_into(wanted_blocks);
    }
  }

  [[nodiscard]] Method method() const { return method_; }
  [[nodiscard]] Staging staging() const { return staging_; }

  /// The axes inside those of a block, which only the listed method has.
  [[nodiscard]] const std::optional<Groups>& inner() const { return inner_; }

  /// No block has a longer axis than this one.
  [[nodiscard]] Block largest_block() const {
    Block block = whole_;
    block.x.extent = x_cut_.longest(block.x);
    block.y.extent = y_cut_.longest(block.y);
    block.z.extent = z_cut_.longest(block.z);
    return block;
  }

  [[nodiscard]] int64_t block_count() const {
    return x_cut_.parts * y_cut_.parts * z_cut_.parts * outer_.positions();
  }

  [[nodiscard]] Block block(int64_t index) const {
    Block block = whole_;
    const auto advance = [&](const Axis& axis, int64_t position) {
      block.in += position * axis.in;
      block.out += position * axis.out;
    };
    const auto narrow = [&](Axis& axis, const Cut& cut) {
      if (cut.parts > 1) {
        const int64_t part = index % cut.parts, first = cut.start(part, axis);
        index /= cut.parts;
        advance(axis, first);
        axis.extent = cut.start(part + 1, axis) - first;
      }
    };
    narrow(block.x, x_cut_);
    narrow(block.y, y_cut_);
    narrow(block.z, z_cut_);
    for (int i = 0; i < outer_.size(); index /= outer_[i++].extent) {
      advance(outer_[i], index % outer_[i].extent);
    }
    return block;
  }

 private:
  /// A run of this length is worth a block of its own, which threads can share.
  static constexpr int64_t long_run_bytes = 4096;

  void add_axis(Axis axis) {
    // Walked from its other end, a reversed axis of the input may be dense.
    if (axis.in < 0 && axis.out != whole_.run) {
      whole_.in += (axis.extent - 1) * axis.in;
      whole_.out += (axis.extent - 1) * axis.out;
      axis = {axis.extent, -axis.in, -axis.out};
    }
    outer_.insert(axis);
  }

  /// Joins the axes that continue the run, or each other, in both arrays.
  void merge_axes() {
    while (outer_.size() > 0 && outer_[0].in == whole_.run && outer_[0].out == whole_.run) {
      whole_.run *= outer_.remove(0).extent;
    }
    for (int i = outer_.size() - 1; i > 0; --i) {
      Axis& inner = outer_[i - 1];
      if (outer_[i].in == inner.extent * inner.in && outer_[i].out == inner.extent * inner.out &&
          outer_[i].extent * inner.extent <= max_extent) {
        inner.extent *= outer_.remove(i).extent;
      }
    }
  }

  void choose_method(bool may_stream) {
    const int64_t run = whole_.run;
    if (run >= long_run_bytes || outer_.size() == 0) {
      method_ = Method::long_runs;
      whole_.x = {run, 1, 1};
    } else if (!runs_are_words()) {
      choose_copy();
    } else {
      const int dense_in = outer_.find(&Axis::in, run);
      method_ = plain_transposition(dense_in);
      if (gains_from_lists(dense_in) && fit_in_lists(outer_, run)) {
        choose_groups();
      } else if (method_ == Method::copy_runs) {
        choose_copy();
      } else {
        take_matrices(dense_in);
        method_ = may_stream && suits_streaming() ? Method::transpose_runs : method_;
      }
    }
  }

  /// Whether runs are aligned words, dense in the output. So pixels of four bytes move as one.
  [[nodiscard]] bool runs_are_words() const {
    const int64_t run = whole_.run;
    auto bits = reinterpret_cast<uintptr_t>(whole_.in) | reinterpret_cast<uintptr_t>(whole_.out);
    for (const Axis& axis : outer_) {
      bits |= static_cast<uintptr_t>(axis.in | axis.out);
    }
    return run <= 8 && std::has_single_bit(static_cast<uint64_t>(run)) && (bits & (run - 1)) == 0 &&
           outer_[0].out == run;
  }

  /// Whether lists are faster than the plain method, which is in method_.
  [[nodiscard]] bool gains_from_lists(int dense_in) const {
    // They take longer to make than so few elements do to move in one block.
    if (outer_.size() <= 3 && outer_.positions() < (method_ == Method::copy_runs ? 512 : 2048)) {
      return false;
    }
    const int64_t run = whole_.run;
    const Axis x = outer_[0], y = dense_in < outer_.size() ? outer_[dense_in] : Axis{};
    // A short side gets wider tiles and longer loops if another axis continues it.
    const int after_y = outer_.find(&Axis::in, y.extent * run);
    const bool x_grows = dense_in > 1 && outer_[1].out == x.extent * run;
    const bool y_grows = after_y > 0 && after_y < outer_.size();
    if (method_ == Method::copy_runs) {
      // A long loop is as fast as a list of single elements, and as tiles that overlap by half.
      return y_grows || x.extent < Groups::enough || (y.extent == 2 && run < 8);
    }
    constexpr int64_t short_side = 16;
    if (std::max(x.extent, y.extent) < short_side) {
      return method_ == Method::transpose || (outer_.size() > 3 && (x_grows || y_grows));
    }
    // Rows that evict each other need staging instead.
    return method_ == Method::transpose && run < 8 &&
           std::min(rows_in_cache(x.in), rows_in_cache(y.out)) >= 64 &&
           ((x.extent < short_side && x_grows) ||
            (y.extent < short_side && (y_grows || x.extent <= max_listed)));
  }

  void choose_groups() {
    method_ = Method::listed;
    Groups& inner = inner_.emplace(outer_, whole_.run);
    const auto take_outermost = [](Axes& group, Axis& axis, Cut& cut) {
      axis = group.size() > 0 ? group.remove(group.size() - 1) : Axis{};
      cut.at_most(max_listed / group.positions(), axis);
    };
    take_outermost(inner.x, whole_.x, x_cut_);
    take_outermost(inner.y, whole_.y, y_cut_);
    take_outermost(inner.z, whole_.z, z_cut_);
  }

  void choose_copy() {
    method_ = Method::copy_runs;
    auto& [in, out, run, x, y, z] = whole_;
    x = take_axis(&Axis::out, 1);
    y = take_axis(&Axis::in, 1);
    z = take_axis(&Axis::out, 1);
    // The kernel's innermost loop is along x, and takes as long to start as several short runs.
    const int64_t enough = run < line_bytes ? 16 : max_pixel_channels + 1;
    if (Axis& longer = y.extent < enough && z.extent > y.extent ? z : y;
        x.extent < enough && longer.extent >= 2 * x.extent) {
      std::swap(x, longer);
    }
  }

  /// The method for matrices of the first axis and the one that is dense in the input, if any.
  [[nodiscard]] Method plain_transposition(int dense_in) const {
    const int64_t run = whole_.run;
    if (dense_in == 0 || dense_in == outer_.size()) {
      return Method::copy_runs;
    }
    const Axis x = outer_[0], y = outer_[dense_in];
    if (!x.fits_kernel(run) || !y.fits_kernel(run)) {
      return Method::copy_runs;
    }
    const auto are_pixels = [&](const Axis& channels, const Axis& pixels, int64_t stride) {
      return channels.extent <= max_pixel_channels && stride == channels.extent * run &&
             pixels.extent * run >= min_pixel_bytes;
    };
    if (are_pixels(x, y, y.out)) {
      return Method::to_pixels;
    }
    if (are_pixels(y, x, x.in)) {
      return Method::to_planes;
    }
    return std::min(x.extent, y.extent) >= min_transpose_side ? Method::transpose
                                                              : Method::copy_runs;
  }

  void take_matrices(int dense_in) {
    auto& [in, out, run, x, y, z] = whole_;
    y = outer_.remove(dense_in);
    x = outer_.remove(0);
    // The shorter rows go on along z, so that their lines are used up at once.
    z = take_axis(y.extent < x.extent ? &Axis::in : &Axis::out, run);
  }

  Axis take_axis(int64_t Axis::* stride, int64_t unit) {
    return outer_.take_nearest(unit, [&](const Axis& axis) { return std::abs(axis.*stride); });
  }

  /// Whether the block's strides fit a kernel that counts bytes.
  [[nodiscard]] bool fits_as_bytes() const {
    return whole_.x.fits_kernel(1) && whole_.y.fits_kernel(1) && whole_.z.fits_kernel(1);
  }

  /// As in an RGB image that is turned on its side.
  [[nodiscard]] bool transposes_triples() const {
    const auto& [in, out, run, x, y, z] = whole_;
    return method_ == Method::copy_runs && run == 3 && x.out == run && y.in == run &&
           std::min(x.extent, y.extent) >= 8;
  }

  /// Only whole lines can bypass the caches, and the rest is copied an element at a time.
  [[nodiscard]] bool suits_streaming() const {
    const auto& [in, out, run, x, y, z] = whole_;
    if (!fits_as_bytes()) {
      return false;
    }
    auto starts = static_cast<int64_t>(reinterpret_cast<uintptr_t>(out) % line_bytes) | z.out;
    for (const Axis& axis : outer_) {
      starts |= axis.out;
    }
    constexpr int64_t long_row = 32 * line_bytes;
    const int64_t row = x.extent * run;
    if (method_ == Method::to_pixels) {  // Some pixel must start a line.
      return run >= 4 && y.extent * row >= long_row && starts % (row & -row) == 0;
    }
    if (method_ == Method::to_planes) {
      return run >= 4 && y.extent == 3 && row >= long_row && y.out % line_bytes == 0;
    }
    // A strip writes a piece of each row. At a large power of two apart, those crowd into a few of
    // the memory's banks.
    const int64_t crowded = (y.extent * run <= max_short_row_bytes ? 32 : 8) * line_bytes;
    return method_ == Method::transpose && y.extent * run >= line_bytes / 2 &&
           y.out % line_bytes == 0 && y.out % crowded != 0 &&
           (row >= long_row || (starts | row) % line_bytes == 0);
  }

  void choose_staging() {
    const auto& [in, out, run, x, y, z] = whole_;
    if (!fits_as_bytes()) {
      return;
    }
    const int64_t in_rows = rows_in_cache(x.in), out_rows = rows_in_cache(y.out);
    // A tile spans this many rows of the input with vectors of 32 bytes, and half as many of the
    // output.
    const int64_t tile_rows = 32 / run;
    // The 3x3 filters of a convolution are the usual short rows. Tiles of large elements are small
    // enough for them, so long as the input's rows stay in the cache until the next z. And two
    // tiles that hardly overlap cost less than the copy.
    const bool may_join = run < 4 || in_rows < 64;
    const bool join_y = may_join && y.extent * run < line_bytes && z.in == y.extent * run;
    const bool join_x = may_join && 2 * x.extent < 3 * tile_rows && z.out == x.extent * run;
    // Larger elements need help only if neither array's rows can wait for the next tile.
    const bool crowded_in = in_rows < std::min(tile_rows, x.extent);
    const bool crowded_out =
        out_rows < y.extent &&
        (out_rows < tile_rows || (std::max(in_rows, out_rows) <= 16 && run <= 4));
    if (join_y || (!join_x && crowded_out)) {
      stage(Staging::output, x_cut_, x, y_cut_, y, join_y);
    } else if (join_x || crowded_in) {
      stage(Staging::input, y_cut_, y, x_cut_, x, join_x);
    }
  }

  /// The staged array is dense along `columns`. If `join`, its rows are counted by z too.
  void stage(Staging side, Cut& column_cut, const Axis& columns, Cut& row_cut, const Axis& rows,
             bool join) {
    staging_ = side;
    const int64_t most_rows = whole_.run == 1 ? max_staged_rows : max_staged_rows / 2;
    column_cut.at_most(max_staged_row_bytes / whole_.run, columns);
    row_cut.at_most(most_rows, rows);
    z_cut_.at_most(join ? most_rows / rows.extent : 1, whole_.z);
  }

  /// Where an outer loop comes back to the cache lines of an inner one, keeps the inner one short
  /// enough that they are still there.
  void cut_for_cache() {
    const auto& [in, out, run, x, y, z] = whole_;
    const auto comes_back = [](const Axis& inner, const Axis& outer) {
      return outer.extent > 1 &&
             (std::abs(outer.in) < std::min<int64_t>(std::abs(inner.in), 4 * line_bytes) ||
              std::abs(outer.out) < std::min<int64_t>(std::abs(inner.out), 4 * line_bytes));
    };
    if (method_ == Method::copy_runs && (comes_back(x, y) || comes_back(x, z))) {
      const int64_t pitch = std::max(std::abs(x.in), std::abs(x.out));
      const int64_t rows = std::min(rows_in_cache(x.in), rows_in_cache(x.out));
      x_cut_.at_most(pitch <= line_bytes ? 8192 / pitch : std::clamp<int64_t>(rows / 4, 32, 64), x);
    } else if (method_ == Method::transpose && staging_ == Staging::none) {
      if (comes_back(x, z)) {
        x_cut_.at_most(std::max(2 * line_bytes / run, rows_in_cache(x.in) / 2), x);
      }
      if (comes_back(y, z)) {
        y_cut_.at_most(std::max(2 * line_bytes / run, rows_in_cache(y.out) / 2), y);
      }
    }
  }

  void cut_into(int64_t wanted) {
    const auto share = [&](Cut& cut, const Axis& axis, int64_t multiple) {
      if (const int64_t count = block_count(); count < wanted) {
        const int64_t parts = (wanted * cut.parts + count - 1) / count;
        cut.at_most(std::max<int64_t>(axis.extent / parts / multiple, 1) * multiple, axis);
      }
    };
    share(z_cut_, whole_.z, 1);
    share(y_cut_, whole_.y, method_ == Method::copy_runs ? 1 : line_bytes);
    share(x_cut_, whole_.x, line_bytes);
  }

  Block whole_;
  Method method_ = Method::copy_runs;
  Cut x_cut_, y_cut_, z_cut_;
  /// Beside method_, both would be read as one word, which waits for the two stores to finish.
  Staging staging_ = Staging::none;
  Axes outer_;  ///< The axes that are no part of a block.
  std::optional<Groups> inner_;
};

}  // namespace sylvite::reordering
