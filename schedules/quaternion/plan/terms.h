// The working memory of the lifted route: matrices of terms and of sums, and tables of offsets.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "schedules/plan/scratch.h"
#include "schedules/quaternion/plan/views.h"

namespace sylvite::quaternion {

using Axes = std::array<int64_t, 4>;
/// Another max_tile_rows are readable past the end.
using Offsets = std::span<const int32_t>;

/// The longest run of products that is summed in registers. Four columns of the factor then fill
/// half of an L1 cache, and the error of float sums stays small.
inline constexpr int64_t max_run = 128;

/// A task takes all its memory as one block, which malloc keeps for the next. Several blocks would
/// go back to the system each time, and return as page faults.
class Arena {
 public:
  /// `bytes` is the sum of bytes_for() over all that will be taken.
  explicit Arena(int64_t bytes) : memory_(bytes), next_(memory_.data()) {}
  /// Borrows a part of another.
  explicit Arena(std::byte* start) : memory_(0), next_(start) {}

  template <class T>
  static int64_t bytes_for(int64_t count) {
    return round_up(count * int64_t{sizeof(T)}, line_bytes);
  }

  template <class T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes_for<T>(count)));
  }

 private:
  Scratch<std::byte> memory_;
  std::byte* next_;
};

/// The eight terms of each of `cells` quaternions. They are not initialised.
template <class T>
class Terms {
 public:
  static constexpr int64_t lanes = unit_bytes / sizeof(T), units = 8 / lanes;

  Terms(Arena& arena, int64_t cells) : cells_(cells), data_(arena.take<T>(8 * cells)) {}

  static int64_t bytes(int64_t cells) { return Arena::bytes_for<T>(8 * cells); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] int64_t unit_stride() const { return cells_ * lanes; }

  void clear(int64_t first, int64_t count) const {
    for (int64_t unit = 0; unit < units; ++unit) {
      std::fill_n(data_ + unit * unit_stride() + first * lanes, count * lanes, T{0});
    }
  }

  /// [axes...][half][c], with `steps` counted in cells.
  [[nodiscard]] View<T, 6> view(const Axes& extents, const Axes& steps) const {
    return {data_,
            {extents[0], extents[1], extents[2], extents[3], 2, 4},
            {steps[0] * lanes, steps[1] * lanes, steps[2] * lanes, steps[3] * lanes,
             units == 1 ? 4 : unit_stride(), 1}};
  }

 private:
  int64_t cells_;
  T* data_;
};

/// The cells from one row of a matrix to the next. An odd number of tiles spreads a column of
/// tiles over all the sets of the cache.
constexpr int64_t row_pitch(int64_t columns) {
  return columns <= 2 ? columns : (ceil_div(columns, column_multiple) | 1) * column_multiple;
}

/// Tiles overhang the columns, even in the last row.
constexpr int64_t matrix_cells(int64_t rows, int64_t columns) {
  return rows * row_pitch(columns) + column_multiple;
}

/// A dense matrix of terms.
template <class T>
struct Matrix : Terms<T> {
  /// It will hold blocks of `all_columns`, `columns` at a time. The last tile may overhang them by
  /// one column, whose products are unused. Zeros there keep it from reading slow subnormals.
  Matrix(Arena& arena, int64_t rows, int64_t columns, int64_t all_columns)
      : Terms<T>(arena, matrix_cells(rows, columns)), pitch(row_pitch(columns)) {
    if (all_columns % column_multiple == column_multiple - 1) {
      const int64_t last_block = (all_columns - 1) % columns + 1;
      for (int64_t row = 0; row < rows; ++row) {
        this->clear(row * pitch + last_block, 1);
      }
    }
  }

  static int64_t bytes(int64_t rows, int64_t columns) {
    return Terms<T>::bytes(matrix_cells(rows, columns));
  }

  /// The first three axes of `array` are the rows, and its fourth the columns.
  [[nodiscard]] View<T, 6> shaped_like(const Quaternions& array) const {
    const auto [a, b, c, columns, floats] = array.extents();
    return this->view({a, b, c, columns}, {b * c * pitch, c * pitch, pitch, 1});
  }

  int64_t pitch;
};

/// A matrix of quaternions whose row i starts at data[rows[i]], before data[span].
template <class T>
struct Scattered {
  T* data;
  Offsets rows;
  int64_t span, column_stride;
};

/// A dense matrix of quaternions that are being summed. They are not initialised.
template <class T>
class Sums {
 public:
  Sums(Arena& arena, int64_t rows, int64_t columns)
      : stride_(4 * row_pitch(columns)),
        values_(arena.take<T>(value_count(rows, columns)), value_count(rows, columns)),
        offsets_(arena.take<int32_t>(rows + max_tile_rows), rows) {
    std::generate_n(offsets_.data(), rows + max_tile_rows,
                    [&, row = 0]() mutable { return static_cast<int32_t>(row++ * stride_); });
  }

  static int64_t bytes(int64_t rows, int64_t columns) {
    return Arena::bytes_for<T>(value_count(rows, columns)) +
           Arena::bytes_for<int32_t>(rows + max_tile_rows);
  }

  [[nodiscard]] std::span<T> values() const { return values_; }
  [[nodiscard]] int64_t stride() const { return stride_; }
  [[nodiscard]] Scattered<T> scattered() const {
    return {values_.data(), offsets_, std::ssize(values_), 4};
  }

  /// As in Matrix.
  [[nodiscard]] View<T, 5> shaped_like(const Quaternions& array) const {
    const auto [a, b, c, columns, floats] = array.extents();
    return {values_.data(), array.extents(), {b * c * stride_, c * stride_, stride_, 4, 1}};
  }

 private:
  static int64_t value_count(int64_t rows, int64_t columns) {
    return 4 * matrix_cells(rows + max_tile_rows, columns);
  }

  int64_t stride_;
  std::span<T> values_;
  std::span<int32_t> offsets_;
};

/// Sets `current`, and returns whether that changed it.
template <class T>
bool replace(T& current, const T& wanted) {
  return std::exchange(current, wanted) != wanted;
}

/// Along an axis of one pixel the stride may be anything, so it must enter no arithmetic.
template <class T>
Pixels steps_of(const View<T, 5>& array) {
  const auto step = [&](int axis) { return array.extent(axis) > 1 ? array.stride(axis) : 0; };
  return {step(0), step(1), step(2)};
}

/// Whether the offsets within a box fit a kernel's 32 bits.
constexpr bool is_within_reach(const Pixels& extents, const Pixels& steps) {
  int64_t span = 0;
  for (int axis = 0; axis < 3; ++axis) {
    span += (extents[axis] - 1) * std::max(steps[axis], -steps[axis]);
  }
  return span < max_extent;
}

/// The offsets of all the cells of a box. It keeps the last table, since the box seldom changes.
class OffsetTable {
 public:
  /// The smallest of them is `least`.
  Offsets of(int64_t least, const Pixels& extents, const Pixels& steps) {
    if (replace(box_, {least, extents, steps})) {
      offsets_.resize(count_of(extents) + max_tile_rows);
      auto next = offsets_.begin();
      const int64_t first = least - lowest(extents, steps);
      for (int64_t i = 0; i < extents[0]; ++i) {
        for (int64_t j = 0; j < extents[1]; ++j) {
          for (int64_t k = 0; k < extents[2]; ++k) {
            *next++ = static_cast<int32_t>(first + i * steps[0] + j * steps[1] + k * steps[2]);
          }
        }
      }
      std::fill(next, offsets_.end(), next[-1]);
    }
    return Offsets(offsets_).first(count_of(extents));
  }

  /// The first three axes are the rows. They must be within reach.
  Scattered<float> of(const MutableQuaternions& array) {
    const Pixels extents = pixels_of(array), steps = steps_of(array);
    const Offsets rows = of(0, extents, steps);
    // The first and the last row are opposite corners, so they add up to the greatest offset.
    return {array.data() - rows.front(), rows, int64_t{rows.front()} + rows.back() + 1,
            array.stride(3)};
  }

 private:
  static int64_t lowest(const Pixels& extents, const Pixels& steps) {
    int64_t offset = 0;
    for (int axis = 0; axis < 3; ++axis) {
      offset += std::min<int64_t>((extents[axis] - 1) * steps[axis], 0);
    }
    return offset;
  }

  std::tuple<int64_t, Pixels, Pixels> box_;
  std::vector<int32_t> offsets_;
};

}  // namespace sylvite::quaternion
