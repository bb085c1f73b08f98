// The working memory of the quaternion operators on the CPU, and the three kernels that act on it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory_resource>
#include <span>
#include <type_traits>
#include <utility>

#include "generators/cache_layout.h"
#include "generators/quaternion_layout.h"
#include "kernel_table.h"
#include "runtime/call.h"
#include "wrappers/quaternion.h"

namespace sylvite::quaternion {

using runtime::Call;
using runtime::ShapeClass;
using Axes = std::array<int64_t, 4>;
using Offsets = std::span<const int32_t>;

/// The longest run of products that is summed in registers. Four columns of the factor then fill
/// half of an L1 cache, and the error of float sums stays small.
inline constexpr int64_t max_run = 128;

inline constexpr int64_t max_block_columns = 32;

/// A task takes all its memory as one block, which malloc keeps for the next. Several blocks would
/// go back to the system each time, and return as page faults.
using Arena = std::pmr::monotonic_buffer_resource;

/// The eight terms of each of `cells` quaternions. They are not initialised.
template <class T>
class Terms {
 public:
  Terms(Arena& arena, int64_t cells, int64_t unit_lanes = unit_bytes / sizeof(T))
      : lanes_(unit_lanes),
        cells_(cells),
        data_(static_cast<T*>(arena.allocate(8 * cells * sizeof(T), line_bytes))) {}

  [[nodiscard]] int64_t lanes() const { return lanes_; }
  [[nodiscard]] int64_t units_per_cell() const { return 8 / lanes_; }
  [[nodiscard]] std::span<T> all() const { return {data_, static_cast<size_t>(8 * cells_)}; }
  void clear() const { std::ranges::fill(all(), T{0}); }

  /// The first or second unit of every cell.
  [[nodiscard]] std::span<T> units(int64_t which) const {
    return all().subspan(which * cells_ * lanes_, cells_ * lanes_);
  }

  /// [axes...][half][c], with `steps` counted in cells.
  [[nodiscard]] View<T, 6> view(const Axes& extents, const Axes& steps) const {
    return {data_,
            {extents[0], extents[1], extents[2], extents[3], 2, 4},
            {steps[0] * lanes_, steps[1] * lanes_, steps[2] * lanes_, steps[3] * lanes_,
             lanes_ == 8 ? 4 : cells_ * 4, 1}};
  }

 private:
  int64_t lanes_, cells_;
  T* data_;
};

/// Calls `run` on parts of two arrays whose first four axes match, arranged to suit a kernel.
template <class Outside, class Inside, class Run>
// NOLINTNEXTLINE(misc-no-recursion): at most four deep.
void map_cells(Outside quaternions, Inside terms, const Run& run) {
  for (int axis = 0; axis < 4; ++axis) {
    // Stepping over pixels can take a stride past Halide's 32 bits.
    if (quaternions.extent(axis) > 1 && !std::in_range<int32_t>(quaternions.stride(axis))) {
      for (int64_t index = 0; index < quaternions.extent(axis); ++index) {
        map_cells(quaternions.slice(axis, index, 1), terms.slice(axis, index, 1), run);
      }
      return;
    }
  }
  const auto swap = [&](int outer, int inner) {
    quaternions = swapped(quaternions, outer, inner);
    terms = swapped(terms, outer, inner);
  };
  // The caller's array is the one that may be out of cache, so the loops follow its strides.
  const auto step = [&](int axis) {
    return terms.extent(axis) > 1 ? std::abs(quaternions.stride(axis)) : INT64_MAX;
  };
  for (int inner = 3; inner > 0; --inner) {
    for (int outer = 0; outer < inner; ++outer) {
      if (step(outer) < step(inner)) {
        swap(outer, inner);
      }
    }
  }
  // But a short inner loop would spend its time starting and stopping.
  for (int outer = 2; outer >= 0 && terms.extent(3) < 8; --outer) {
    if (terms.extent(outer) > terms.extent(3)) {
      swap(outer, 3);
    }
  }
  run(quaternions, terms);
}

template <class T>
void lift_image(Call& call, const Quaternions& image, const View<T, 6>& terms) {
  map_cells(image, terms, [&](const auto& from, const auto& to) {
    call.run(by_type<T>(kernels::quaternion_lift_image_32, kernels::quaternion_lift_image_64),
             ShapeClass::general, from, to);
  });
}

template <class T>
void lift_factor(Call& call, const Quaternions& factor, const View<T, 6>& terms, Form form) {
  map_cells(factor, terms, [&](const auto& from, const auto& to) {
    call.run(by_type<T>(kernels::quaternion_lift_factor_32, kernels::quaternion_lift_factor_64),
             ShapeClass::general, from, form.factor_on_left, form.conjugate_factor, to);
  });
}

template <class T>
void lower_sums(Call& call, const View<T, 6>& sums, const MutableQuaternions& out, Form form) {
  map_cells(out, sums, [&](const auto& to, const auto& from) {
    call.run(by_type<T>(kernels::quaternion_lower_32, kernels::quaternion_lower_64),
             ShapeClass::general, from, form.factor_on_left, form.conjugate_result, to);
  });
}

/// The cells from one row of a matrix to the next. An odd number of tiles spreads a column of
/// tiles over all the sets of the cache.
constexpr int64_t row_pitch(int64_t columns) {
  return columns <= 2 ? columns : (ceil_div(columns, column_multiple) | 1) * column_multiple;
}

/// A dense matrix of terms.
template <class T>
struct Matrix : Terms<T> {
  Matrix(Arena& arena, int64_t rows, int64_t columns, int64_t unit_lanes = unit_bytes / sizeof(T))
      : Terms<T>(arena, cell_count(rows, columns), unit_lanes), pitch(row_pitch(columns)) {}

  static int64_t cell_count(int64_t rows, int64_t columns) {
    return rows * row_pitch(columns) + column_multiple;
  }
  static size_t bytes(int64_t rows, int64_t columns) {
    return cell_count(rows, columns) * 8 * sizeof(T) + line_bytes;
  }

  /// The rows as three axes, and then the columns.
  [[nodiscard]] View<T, 6> cells(const Axes& extents) const {
    return this->view(extents, {extents[1] * extents[2] * pitch, extents[2] * pitch, pitch, 1});
  }

  /// [row][column][lane] of one unit of each cell.
  [[nodiscard]] View<T, 3> unit_view(int64_t unit, int64_t rows, int64_t columns) const {
    const int64_t width = this->lanes();
    return {this->units(unit).data(), {rows, columns, width}, {pitch * width, width, 1}};
  }

  int64_t pitch;
};

constexpr ShapeClass class_of(int64_t columns) {
  if (columns == 1) {
    return ShapeClass::one_column;
  }
  return columns == 2 ? ShapeClass::few_columns : ShapeClass::general;
}

/// sums[i][j] (+)= the sum over k of image[rows[i] + depth[k]] * factor[k][j], for each term.
template <class T, class Sum>
void multiply(Call& call, const Terms<T>& image, Offsets rows, Offsets depth,
              const Matrix<T>& factor, int64_t columns, const Matrix<Sum>& sums, bool accumulate) {
  static constexpr std::array<Sum, 8 * max_block_columns> zeros{};
  const auto kernel = std::is_same_v<T, Sum> ? by_type<T>(kernels::quaternion_multiply_32,
                                                          kernels::quaternion_multiply_64)
                                             : kernels::quaternion_multiply_32_into_64;
  const int64_t length = std::ssize(depth), run = ceil_div(length, ceil_div(length, max_run));
  // One or two columns past the last whole tile are quicker in narrow tiles of their own.
  const int64_t rest = columns % column_multiple <= 2 ? columns % column_multiple : 0;
  const std::array ranges = {std::pair(int64_t{0}, columns - rest),
                             std::pair(columns - rest, rest)};
  for (int64_t unit = 0; unit < image.units_per_cell(); ++unit) {
    const std::span<T> units = image.units(unit);
    const View<T, 2> by_offsets(units.data(), {std::ssize(units), std::ssize(units)}, {1, 1});
    for (const auto& [left, width] : ranges) {
      const View<Sum, 3> out =
          sums.unit_view(unit, std::ssize(rows), columns).slice(1, left, width);
      const View<const Sum, 3> nothing(zeros.data(), out.extents(), {0, sums.lanes(), 1});
      const View<T, 3> dense =
          factor.unit_view(unit, length, columns)
              .slice(1, left, ceil_div(width, column_multiple) * column_multiple);
      for (int64_t first = 0; first < length && width > 0; first += run) {
        const int64_t count = std::min(run, length - first);
        call.run(kernel, class_of(width), by_offsets, View<const int32_t, 1>(rows),
                 View<const int32_t, 1>(depth.subspan(first, count)), dense.slice(0, first, count),
                 accumulate || first > 0 ? out : nothing, out);
      }
    }
  }
}

}  // namespace sylvite::quaternion
