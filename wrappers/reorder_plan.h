// Reduces a copy between any two sets of strides to blocks that one kernel takes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "generators/reorder_layout.h"
#include "sylvite/view.h"

namespace sylvite::reordering {

/// An axis of both arrays. Its strides count bytes.
struct Axis {
  int64_t extent = 1, in = 0, out = 0;
};

/// A batch of matrices, whose elements are runs of bytes that both arrays hold in one piece.
struct Block {
  const std::byte* in;
  std::byte* out;
  int64_t run;
  Axis x, y, z;
};

enum class Method : uint8_t {
  long_runs,  ///< x counts bytes, and the block is one piece of memory.
  transpose,  ///< x is dense in the output, and y in the input.
  to_pixels,  ///< As transpose, where x counts the channels of dense pixels.
  to_planes,  ///< As transpose, where y counts the channels of dense pixels.
  copy_runs,  ///< Any strides.
};

class Plan {
 public:
  /// Axis i of `out` is axis axes[i] of `in`. The arrays have been checked, and are not empty.
  Plan(const AnyConstView& in, const AnyView& out, const Shape& axes, int threads)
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
    choose_method();
    cut_for_cache();
    cut_for_threads(threads);
  }

  [[nodiscard]] Method method() const { return method_; }

  [[nodiscard]] int64_t block_count() const {
    int64_t count = x_cut_.parts * y_cut_.parts * z_cut_.parts;
    for (int i = 0; i < outer_count_; ++i) {
      count *= outer_[i].extent;
    }
    return count;
  }

  [[nodiscard]] Block block(int64_t index) const {
    Block block = whole_;
    const auto next_position = [&](const Axis& axis, int64_t count, int64_t step) {
      const int64_t first = index % count * step;
      index /= count;
      block.in += first * axis.in;
      block.out += first * axis.out;
      return first;
    };
    const auto narrow = [&](Axis& axis, const Cut& cut) {
      if (cut.parts > 1) {
        const int64_t left = axis.extent - next_position(axis, cut.parts, cut.step);
        axis.extent = left < 2 * cut.step ? left : cut.step;
      }
    };
    narrow(block.x, x_cut_);
    narrow(block.y, y_cut_);
    narrow(block.z, z_cut_);
    for (int i = 0; i < outer_count_; ++i) {
      next_position(outer_[i], outer_[i].extent, 1);
    }
    return block;
  }

 private:
  /// Parts of `step` positions. The last also takes what is left over, so none is too thin for a
  /// vector.
  struct Cut {
    int64_t step = 0, parts = 1;

    void at_most(int64_t new_step, const Axis& axis) {
      if (new_step * 2 <= axis.extent && (parts == 1 || new_step < step)) {
        *this = {new_step, axis.extent / new_step};
      }
    }
  };

  /// From this length on, memcpy beats a loop of vectors.
  static constexpr int64_t long_run_bytes = 4096;
  static constexpr int64_t line_bytes = 64;

  /// Keeps the axes in the order of their output strides, smallest first.
  void add_axis(Axis axis) {
    // Walked from its other end, a reversed axis of the input may be dense.
    if (axis.in < 0 && axis.out != whole_.run) {
      whole_.in += (axis.extent - 1) * axis.in;
      whole_.out += (axis.extent - 1) * axis.out;
      axis = {axis.extent, -axis.in, -axis.out};
    }
    int place = outer_count_++;
    for (; place > 0 && std::abs(outer_[place - 1].out) > std::abs(axis.out); --place) {
      outer_[place] = outer_[place - 1];
    }
    outer_[place] = axis;
  }

  Axis remove_axis(int index) {
    const Axis axis = outer_[index];
    for (--outer_count_; index < outer_count_; ++index) {
      outer_[index] = outer_[index + 1];
    }
    return axis;
  }

  /// Joins the axes that continue the run, or each other, in both arrays.
  void merge_axes() {
    while (outer_count_ > 0 && outer_[0].in == whole_.run && outer_[0].out == whole_.run) {
      whole_.run *= remove_axis(0).extent;
    }
    for (int i = outer_count_ - 1; i > 0; --i) {
      Axis& inner = outer_[i - 1];
      if (outer_[i].in == inner.extent * inner.in && outer_[i].out == inner.extent * inner.out &&
          outer_[i].extent * inner.extent <= max_extent) {
        inner.extent *= remove_axis(i).extent;
      }
    }
  }

  void choose_method() {
    const int64_t run = whole_.run;
    if (run >= long_run_bytes || outer_count_ == 0) {
      method_ = Method::long_runs;
      whole_.x = {run, 1, 1};
      return;
    }
    if (choose_transposition()) {
      whole_.z = take_axis(&Axis::out, run);
      return;
    }
    method_ = Method::copy_runs;
    whole_.x = take_axis(&Axis::out, 1);
    whole_.y = take_axis(&Axis::in, 1);
    whole_.z = take_axis(&Axis::out, 1);
    // The kernel's innermost loop is along x, and is slow to start.
    if (whole_.x.extent <= max_pixel_channels && whole_.y.extent > whole_.x.extent) {
      std::swap(whole_.x, whole_.y);
    }
  }

  /// Takes x and y if a transposing kernel suits them. Its elements are whole runs, so pixels of
  /// four bytes move as one word.
  bool choose_transposition() {
    const int64_t run = whole_.run;
    auto bits = reinterpret_cast<uintptr_t>(whole_.in) | reinterpret_cast<uintptr_t>(whole_.out);
    int dense_in = 0;
    for (int i = 0; i < outer_count_; ++i) {
      bits |= static_cast<uintptr_t>(outer_[i].in | outer_[i].out);
      dense_in = outer_[i].in == run ? i : dense_in;
    }
    const Axis x = outer_[0], y = outer_[dense_in];
    if (run > 8 || !std::has_single_bit(static_cast<uint64_t>(run)) || (bits & (run - 1)) != 0 ||
        x.out != run || dense_in == 0 || !fits_kernel(x, run) || !fits_kernel(y, run)) {
      return false;
    }
    const auto are_pixels = [&](const Axis& channels, const Axis& pixels, int64_t stride) {
      return channels.extent <= max_pixel_channels && stride == channels.extent * run &&
             pixels.extent * run >= min_pixel_bytes;
    };
    if (are_pixels(x, y, y.out)) {
      method_ = Method::to_pixels;
    } else if (are_pixels(y, x, x.in)) {
      method_ = Method::to_planes;
    } else if (std::min(x.extent, y.extent) >= min_transpose_side) {
      method_ = Method::transpose;
    } else {
      return false;
    }
    whole_.y = remove_axis(dense_in);
    whole_.x = remove_axis(0);
    return true;
  }

  /// A kernel's strides are 32-bit, and count units of this many bytes.
  static bool fits_kernel(const Axis& axis, int64_t unit) {
    return std::max(std::abs(axis.in), std::abs(axis.out)) <= max_extent * unit;
  }

  /// The axis with the smallest such stride that a kernel can take, or else an axis of extent 1.
  Axis take_axis(int64_t Axis::* stride, int64_t unit) {
    int best = -1;
    for (int i = 0; i < outer_count_; ++i) {
      if (fits_kernel(outer_[i], unit) &&
          (best < 0 || std::abs(outer_[i].*stride) < std::abs(outer_[best].*stride))) {
        best = i;
      }
    }
    return best < 0 ? Axis{} : remove_axis(best);
  }

  /// Where an outer loop comes back to the cache lines of an inner one, keeps the inner one short
  /// enough that they are still there.
  void cut_for_cache() {
    const auto& [in, out, run, x, y, z] = whole_;
    const auto comes_back = [](const Axis& inner, const Axis& outer) {
      return outer.extent > 1 &&
             (std::abs(outer.in) < std::min(std::abs(inner.in), 4 * line_bytes) ||
              std::abs(outer.out) < std::min(std::abs(inner.out), 4 * line_bytes));
    };
    if (method_ == Method::copy_runs && comes_back(x, y)) {
      const int64_t pitch = std::max(std::abs(x.in), std::abs(x.out));
      x_cut_.at_most(pitch <= line_bytes ? 4096 / pitch : 32, x);
    } else if (method_ == Method::transpose) {
      if (comes_back(x, z)) {
        x_cut_.at_most(2 * line_bytes / run, x);
      }
      if (comes_back(y, z)) {
        y_cut_.at_most(2 * line_bytes / run, y);
      }
    }
  }

  void cut_for_threads(int threads) {
    const int64_t wanted = threads > 1 ? 8 * threads : 1;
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
  std::array<Axis, max_rank> outer_;  ///< The axes that are no part of a block.
  int outer_count_ = 0;
};

}  // namespace sylvite::reordering
