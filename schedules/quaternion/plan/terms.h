// The working memory of the quaternion operators on the CPU, and the kernels that act on it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory_resource>
#include <span>
#include <type_traits>
#include <utility>

#include "generators/cache_layout.h"
#include "generators/quaternion/layout.h"
#include "kernels/quaternion.h"
#include "runtime/call.h"
#include "schedules/quaternion/plan.h"
#include "schedules/quaternion/plan/lookahead.h"

namespace sylvite::quaternion {

using runtime::Call;
using runtime::ShapeClass;
using Axes = std::array<int64_t, 4>;
/// Another max_tile_rows are readable past the end.
using Offsets = std::span<const int32_t>;

/// The longest run of products that is summed in registers. Four columns of the factor then fill
/// half of an L1 cache, and the error of float sums stays small.
inline constexpr int64_t max_run = 128;

/// A task takes all its memory as one block, which malloc keeps for the next. Several blocks would
/// go back to the system each time, and return as page faults.
using Arena = std::pmr::monotonic_buffer_resource;

template <class T>
T* allocate(Arena& arena, int64_t count) {
  return static_cast<T*>(arena.allocate(count * sizeof(T), line_bytes));
}

/// The eight terms of each of `cells` quaternions. They are not initialised.
template <class T>
class Terms {
 public:
  static constexpr int64_t lanes = unit_bytes / sizeof(T), units = 8 / lanes;

  Terms(Arena& arena, int64_t cells) : cells_(cells), data_(allocate<T>(arena, 8 * cells)) {}

  static size_t bytes(int64_t cells) { return 8 * cells * sizeof(T) + line_bytes; }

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

/// An axis of the caller's array, and the same of working memory.
struct SharedAxis {
  int64_t extent, outside, inside;
};

/// Arranges four nested loops, outermost first, to suit a kernel.
inline void arrange(std::array<SharedAxis, 4>& axes) {
  // The caller's array is the one that may be out of cache, so the loops follow its strides.
  std::ranges::sort(axes, std::greater(), [](const SharedAxis& axis) {
    return axis.extent > 1 ? std::abs(axis.outside) : INT64_MAX;
  });
  // But a short inner loop would spend its time starting and stopping.
  SharedAxis& inner = axes[3];
  for (int outer = 2; outer >= 0 && axes[outer].outside == inner.outside * inner.extent &&
                      axes[outer].inside == inner.inside * inner.extent;
       --outer) {
    inner.extent *= std::exchange(axes[outer].extent, 1);
  }
  for (int outer = 2; outer >= 0 && inner.extent < 8; --outer) {
    if (axes[outer].extent > inner.extent) {
      std::swap(axes[outer], inner);
    }
  }
}

/// `array` with its first four axes replaced.
template <class T, int Rank>
View<T, Rank> along(const View<T, Rank>& array, const std::array<SharedAxis, 4>& axes,
                    int64_t SharedAxis::* stride) {
  auto extents = array.extents(), strides = array.strides();
  for (int axis = 0; axis < 4; ++axis) {
    extents[axis] = axes[axis].extent;
    strides[axis] = axes[axis].*stride;
  }
  return {array.data(), extents, strides};
}

/// Calls `run` on parts of two arrays whose first four axes match, arranged to suit a kernel.
template <class Outside, class Inside, class Run>
// NOLINTNEXTLINE(misc-no-recursion): at most four deep.
void map_cells(const Outside& quaternions, const Inside& terms, const Run& run) {
  std::array<SharedAxis, 4> axes{};
  for (int axis = 0; axis < 4; ++axis) {
    // Stepping over pixels can take a stride past Halide's 32 bits.
    if (quaternions.extent(axis) > 1 && !std::in_range<int32_t>(quaternions.stride(axis))) {
      for (int64_t index = 0; index < quaternions.extent(axis); ++index) {
        map_cells(quaternions.slice(axis, index, 1), terms.slice(axis, index, 1), run);
      }
      return;
    }
    axes[axis] = {terms.extent(axis), quaternions.stride(axis), terms.stride(axis)};
  }
  arrange(axes);
  run(along(quaternions, axes, &SharedAxis::outside), along(terms, axes, &SharedAxis::inside));
}

template <class T>
void lift_image(Call& call, const Quaternions& image, const View<T, 6>& terms, Form form) {
  map_cells(image, terms, [&](const auto& from, const auto& to) {
    call.run(by_type<T>(kernels::quaternion_lift_image_32, kernels::quaternion_lift_image_64),
             ShapeClass::general, from, form.factor_on_left, to);
  });
}

template <class T>
void lift_factor(Call& call, const Quaternions& factor, const View<T, 6>& terms, Form form) {
  map_cells(factor, terms, [&](const auto& from, const auto& to) {
    call.run(by_type<T>(kernels::quaternion_lift_factor_32, kernels::quaternion_lift_factor_64),
             ShapeClass::general, from, form.factor_on_left, form.conjugate_factor,
             form.conjugate_result, to);
  });
}

inline void round_sums(Call& call, const View<double, 5>& sums, const MutableQuaternions& out) {
  map_cells(out, sums, [&](const auto& to, const auto& from) {
    call.run(kernels::quaternion_round, ShapeClass::general, from, to);
  });
}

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
  Matrix(Arena& arena, int64_t rows, int64_t columns)
      : Terms<T>(arena, matrix_cells(rows, columns)), pitch(row_pitch(columns)) {}

  /// The rows as three axes, and then the columns.
  [[nodiscard]] View<T, 6> cells(const Axes& extents) const {
    return this->view(extents, {extents[1] * extents[2] * pitch, extents[2] * pitch, pitch, 1});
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
        values_(allocate<T>(arena, value_count(rows, columns)), value_count(rows, columns)),
        offsets_(allocate<int32_t>(arena, rows + max_tile_rows), rows) {
    std::generate_n(offsets_.data(), rows + max_tile_rows,
                    [&, row = 0]() mutable { return static_cast<int32_t>(row++ * stride_); });
  }

  static size_t bytes(int64_t rows, int64_t columns) {
    return value_count(rows, columns) * sizeof(T) + (rows + max_tile_rows) * sizeof(int32_t) +
           size_t{2} * line_bytes;
  }

  [[nodiscard]] std::span<T> values() const { return values_; }
  [[nodiscard]] int64_t stride() const { return stride_; }
  [[nodiscard]] Scattered<T> scattered() const {
    return {values_.data(), offsets_, std::ssize(values_), 4};
  }

  /// The rows as three axes, and then the columns.
  [[nodiscard]] View<T, 5> cells(const Axes& extents) const {
    return {values_.data(),
            {extents[0], extents[1], extents[2], extents[3], 4},
            {extents[1] * extents[2] * stride_, extents[2] * stride_, stride_, 4, 1}};
  }

 private:
  static int64_t value_count(int64_t rows, int64_t columns) {
    return 4 * matrix_cells(rows + max_tile_rows, columns);
  }

  int64_t stride_;
  std::span<T> values_;
  std::span<int32_t> offsets_;
};

constexpr ShapeClass class_of(int64_t columns) {
  if (columns == 1) {
    return ShapeClass::one_column;
  }
  return columns == 2 ? ShapeClass::few_columns : ShapeClass::general;
}

/// The first and the count of each, which may be 0. One or two columns past the last whole tile are
/// quicker in narrow tiles of their own.
constexpr std::array<std::pair<int64_t, int64_t>, 2> column_ranges(int64_t columns) {
  const int64_t rest = columns % column_multiple <= 2 ? columns % column_multiple : 0;
  return {{{0, columns - rest}, {columns - rest, rest}}};
}

/// Its quaternion [i][j] is the sum over k of image[rows[i] + depth[k]] * factor[k][j].
template <class T>
struct Product {
  Terms<T> image;
  Offsets rows, depth;
  Matrix<T> factor;
  int64_t columns;
  Form form;
};

template <class T, class To>
auto multiply_kernel(int64_t units) {
  return by_type<T>(
      by_type<To>(kernels::quaternion_multiply_32, kernels::quaternion_multiply_32_into_64),
      by_type<To>(units == 1 ? kernels::quaternion_multiply_64_into_32
                             : kernels::quaternion_multiply_64_whole,
                  kernels::quaternion_multiply_64));
}

/// Whether a convolution sums that many products in one call, with no sums in memory. Longer runs
/// of doubles are quicker a unit at a time, which halves what the caches must hold.
template <class T>
constexpr bool is_one_run(int64_t length) {
  return length <= by_type<T>(max_run, int64_t{48});
}

/// out = the product, plus `sums` if `accumulate`. All runs but the last overwrite `sums`.
template <class T, class Sum, class Out>
void multiply(Call& call, const Product<T>& product, const Sums<Sum>& sums, bool accumulate,
              const Scattered<Out>& out, Lookahead& lookahead) {
  constexpr int64_t lanes = Terms<T>::lanes;
  const int64_t rows = std::ssize(product.rows), length = std::ssize(product.depth);
  const int64_t tall = rows + max_tile_rows;
  const int64_t reach = product.image.unit_stride(), pitch = product.factor.pitch * lanes;
  const int64_t step = ceil_div(length, ceil_div(length, max_run));
  const int64_t units = std::is_same_v<Out, float> && is_one_run<T>(length) ? Terms<T>::units : 1;

  const auto run = [&]<class To>(int64_t unit, int64_t first, int64_t left, int64_t width,
                                 const Scattered<To>& to) {
    const int64_t count = std::min(step, length - first);
    const int64_t padded = round_up(width, column_multiple);
    const int64_t factor_unit = product.factor.unit_stride();
    const T* factor = product.factor.data() + unit * factor_unit + first * pitch + left * lanes;
    call.run(
        multiply_kernel<T, To>(units), class_of(width),
        View<T, 3>(product.image.data() + unit * reach, {units, reach, reach}, {reach, 1, 1}),
        static_cast<int32_t>(rows), View<const int32_t, 1>(product.rows.data(), {tall}),
        View<const int32_t, 1>(product.depth.subspan(first, count)),
        View<const T, 4>(factor, {units, count, padded, lanes}, {factor_unit, pitch, lanes, 1}),
        unit > 0, product.form.conjugate_result, accumulate,
        View<Sum, 3>(&sums.values()[4 * left], {tall, padded, 4},
                     {accumulate ? sums.stride() : 0, 4, 1}),
        View<const int32_t, 1>(to.rows.data(), {tall}),
        lookahead.share_for(units * rows * count * width),
        View<To, 3>(to.data + left * to.column_stride, {to.span, width, 4},
                    {1, to.column_stride, 1}));
  };

  for (int64_t unit = 0; unit < Terms<T>::units; unit += units) {
    for (int64_t first = 0; first < length; first += step, accumulate = true) {
      const bool is_last = unit + units == Terms<T>::units && first + step >= length;
      for (const auto& [left, width] : column_ranges(product.columns)) {
        if (width > 0 && is_last) {
          run(unit, first, left, width, out);
        } else if (width > 0) {
          run(unit, first, left, width, sums.scattered());
        }
      }
    }
  }
}

}  // namespace sylvite::quaternion
