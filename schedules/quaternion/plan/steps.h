// Runs the kernels of the lifted route: lift both operands, multiply their terms, round the sums.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/quaternion.h"
#include "schedules/quaternion/plan/lookahead.h"
#include "schedules/quaternion/plan/terms.h"

namespace sylvite::quaternion {

/// `array` from `offset` on, with `loops` in place of its first four axes.
template <class T, int Rank>
View<T, Rank> along(const View<T, Rank>& array, int64_t offset, const LoopNest<4>& loops,
                    LoopStride stride) {
  auto extents = array.extents(), strides = array.strides();
  for (int index = 0; index < 4; ++index) {
    const Loop loop = loops.or_single(index);
    extents[3 - index] = loop.extent;
    strides[3 - index] = loop.*stride;
  }
  return {array.data() + offset, extents, strides};
}

/// Calls `run` on parts of the caller's array and of working memory, whose first four axes match.
void map_cells(const auto& quaternions, const auto& cells, const auto& run) {
  // The caller's array is the one that may be out of cache, so the loops follow its strides.
  // Stepping over pixels can take a stride past a kernel's 32 bits, and such loops stay here.
  LoopNest<4> loops, distant;
  for (int axis = 3; axis >= 0; --axis) {
    if (const Loop loop{cells.extent(axis), quaternions.stride(axis), cells.stride(axis)};
        loop.extent > 1) {
      (loop.fits_kernel() ? loops : distant).insert_by(&Loop::in, loop);
    }
  }
  loops.join();
  // A short inner loop would spend its time starting and stopping.
  for (int outer = 1; outer < loops.size() && loops[0].extent < 8; ++outer) {
    if (loops[outer].extent > loops[0].extent) {
      std::swap(loops[outer], loops[0]);
    }
  }
  for (int64_t step = 0; step < distant.steps(); ++step) {
    const LoopOffsets at = distant.offsets_at(step);
    run(along(quaternions, at.in, loops, &Loop::in), along(cells, at.out, loops, &Loop::out));
  }
}

template <class T>
void lift_image(Call& call, const Quaternions& image, const View<T, 6>& terms, Form form) {
  map_cells(image, terms, [&](const auto& from, const auto& to) {
    call.run(by_type<T>(kernels::quaternion_lift_image_32, kernels::quaternion_lift_image_64),
             ShapeClass::general, from, form.factor_on_left, to);
  });
}

template <class T>
void lift_factor(Call& call, const Quaternions& factor, const Matrix<T>& terms, Form form) {
  map_cells(factor, terms.shaped_like(factor), [&](const auto& from, const auto& to) {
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

constexpr ShapeClass class_of(int64_t columns) {
  if (columns == 1) {
    return ShapeClass::one_column;
  }
  return columns == 2 ? ShapeClass::few_columns : ShapeClass::general;
}

/// One or two columns past the last whole tile are quicker in narrow tiles of their own. Either
/// range may be empty.
constexpr std::array<Range, 2> column_ranges(int64_t columns) {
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

/// Whether a convolution sums that many products in one run of a kernel, with no sums in memory.
/// Longer sums of doubles are quicker a unit at a time, which halves what the caches must hold.
template <class T>
bool is_one_run(int64_t length) {
  return length <= by_type<T>(max_run, int64_t{48}) &&
         (std::is_same_v<T, float> || routes::quaternion::one_run.take());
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
