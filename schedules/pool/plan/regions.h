// The direct route. It cuts a tile into regions: blocks of outputs whose windows have the same taps
// in the image. Each region is a run of a kernel from generators/pool/kernels.h.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "generators/pool/layout.h"
#include "kernels/pool.h"
#include "runtime/call.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/scratch.h"
#include "schedules/pool/plan.h"
#include "schedules/pool/plan/requantizer.h"
#include "sylvite/view.h"

namespace sylvite::pooling {

/// With fewer channels than this, neighbouring pixels must share a vector.
inline constexpr int64_t few_channels = 8;

/// This many elements of scratch memory lie on the stack, which spares small calls an allocation.
inline constexpr int64_t small_scratch = 4096;

/// One side of a region: consecutive windows along an axis that have the same taps in the image.
struct Segment {
  int64_t first, count;
  int64_t cell;     ///< Of the first window's first tap in the image.
  int64_t stride;   ///< From one window to the next.
  int64_t taps;     ///< A window's taps in the image.
  int64_t divisor;  ///< Its taps that an average counts.
  int64_t dilation = 1;
};

/// The windows that lie in the image are one segment, and each of the others is one of its own.
inline Segment segment_at(const Axis& axis, int64_t first, bool counts_padding) {
  const int64_t start = axis.cell(first, 0), end = start + axis.span(1);
  if (start >= 0 && end <= axis.cells) {
    // The first case spares a tiny call the divisions of the second.
    const bool ends_inside = axis.has(axis.cell(axis.positions - 1, axis.taps - 1));
    const int64_t count = (ends_inside ? axis.positions : axis.inner_positions().end()) - first;
    return {first,
            count,
            start,
            count > 1 ? axis.stride : 0,
            axis.taps,
            axis.taps,
            axis.taps > 1 ? axis.dilation : 1};
  }
  if (axis.dilation > 1) {  // Only a max is dilated, and it has no divisor.
    const Range taps = axis.taps_inside(first);
    return {first, 1, axis.cell(first, taps.first), 0, taps.count, 1, axis.dilation};
  }
  const int64_t cell = std::max<int64_t>(start, 0), taps = std::min(end, axis.cells) - cell;
  const int64_t padded_taps = std::min(end, axis.cells + axis.after) - start;
  return {first, 1, cell, 0, taps, counts_padding ? padded_taps : taps};
}

template <class Body>
void for_each_segment(const Axis& axis, const Arithmetic& a, const Body& body) {
  for (int64_t first = 0; first < axis.positions;) {
    const Segment segment = segment_at(axis, first, a.counts_padding);
    body(segment);
    first += segment.count;
  }
}

/// [image, row, column, tap_y, tap_x, channel]: the cells of each window.
template <class T>
using Windows = View<const T, 6>;

inline constexpr int tap_y_axis = 3, tap_x_axis = 4, lane_axis = 5;

template <class T>
Windows<std::remove_const_t<T>> windows_of(const Images<T>& x, const Segment& down,
                                           const Segment& across) {
  const auto [image_stride, row_stride, column_stride, channel_stride] = x.strides();
  return {&x(0, down.cell, across.cell, 0),
          {x.extent(image_axis), down.count, across.count, down.taps, across.taps,
           x.extent(channel_axis)},
          {image_stride, down.stride * row_stride, across.stride * column_stride,
           down.dilation * row_stride, across.dilation * column_stride, 1}};
}

/// The arguments of a kernel, with axes merged so that its inner loops are as long as can be.
template <class In, class Out>
class KernelViews {
 public:
  KernelViews(const Windows<In>& x, const Images<Out>& out) : x_(x.data()), out_(out.data()) {
    for (const int axis : {tap_x_axis, tap_y_axis}) {
      taps_.add({x.extent(axis), x.stride(axis), 0});
    }
    outputs_.add({out.extent(channel_axis), 1, 1});
    for (const int axis : {column_axis, row_axis, image_axis}) {
      outputs_.add({out.extent(axis), x.stride(axis), out.stride(axis)});
    }
    has_long_runs_ = sizeof(In) == 1 && out.extent(channel_axis) == 1 &&
                     taps_.or_single(0).in == 1 &&
                     suits_long_runs(taps_[0].extent, out.extent(column_axis),
                                     std::abs(x.stride(column_axis))) &&
                     routes::pool::long_runs.take();
    // Lanes must be adjacent. If the innermost outputs are not, there is only one.
    if (outputs_.size() > 0 && outputs_[0].out == 1 && (outputs_[0].in == 1 || has_long_runs_)) {
      lanes_ = outputs_[0].extent;
      first_outer_ = 1;
    }
  }

  /// Whether x() is laid out for the kernels that put the taps in the lanes.
  [[nodiscard]] bool has_long_runs() const { return has_long_runs_; }
  [[nodiscard]] int64_t lanes() const { return lanes_; }

  [[nodiscard]] Windows<In> x() const {
    const Loop a = outer(0), b = outer(1), c = outer(2);
    const Loop tap_x = taps_.or_single(0), tap_y = taps_.or_single(1);
    // The first two dimensions are the lanes and the taps along x, or the reverse for long runs.
    const int64_t first = has_long_runs_ ? tap_x.extent : lanes_;
    const int64_t second = has_long_runs_ ? lanes_ : tap_x.extent;
    const int64_t second_stride = has_long_runs_ ? outputs_.or_single(0).in : tap_x.in;
    return {x_,
            {c.extent, b.extent, a.extent, tap_y.extent, second, first},
            {c.in, b.in, a.in, tap_y.in, second_stride, 1}};
  }

  [[nodiscard]] Images<Out> out() const {
    const Loop a = outer(0), b = outer(1), c = outer(2);
    return {out_, {c.extent, b.extent, a.extent, lanes_}, {c.out, b.out, a.out, 1}};
  }

 private:
  [[nodiscard]] Loop outer(int index) const { return outputs_.or_single(first_outer_ + index); }

  const In* x_;
  Out* out_;
  LoopNest<2> taps_;
  LoopNest<4> outputs_;
  int64_t lanes_ = 1;
  int first_outer_ = 0;
  bool has_long_runs_;
};

template <class In, class Out>
auto choose_kernel(const Arithmetic& a, const Requantizer& r, const Windows<In>& x, int bits,
                   bool is_long, bool is_paired) {
  using namespace kernels;
  if (a.is_max && a.requantizes()) {
    return is_long ? pool_long_max_16 : pool_max_16;
  }
  if (a.is_max) {
    return is_long ? pool_long_max : pool_max;
  }
  if (std::is_same_v<Out, uint16_t>) {
    if (is_long) {
      return pool_long_sum;
    }
    return is_paired ? pool_paired_sum : pool_sum;
  }
  if (std::is_same_v<In, uint16_t>) {
    return bits == 16 ? pool_mean_of_sums_16 : pool_mean_of_sums_32;
  }
  if (is_long) {
    return pool_long_mean_32;
  }
  const int64_t size = x.extent(tap_x_axis);
  if (is_paired && !a.requantizes() && (size == 2 || size == 3) && x.extent(tap_y_axis) == size &&
      r.denominator == size * size && routes::pool::squares.take()) {
    return size == 2 ? pool_paired_mean_2x2 : pool_paired_mean_3x3;
  }
  if (is_paired) {
    return bits == 16 ? pool_paired_mean_16 : pool_paired_mean_32;
  }
  return bits == 16 ? pool_mean_16 : pool_mean_32;
}

template <class In, class Out>
void run_kernel(runtime::Call& call, const KernelViews<In, Out>& views, const Arithmetic& a,
                const Requantizer& r) {
  constexpr int64_t fewest_paired = 16;
  const int64_t lanes = views.lanes();
  const bool is_long = views.has_long_runs();
  const bool is_paired = !a.is_max && sizeof(In) == 1 && !is_long && lanes >= fewest_paired;
  const int bits = a.is_max || (r.fits_16_bits && !is_long) ? 16 : 32;
  const auto run = [&](const Windows<In>& x, const Images<Out>& out) {
    call.run(choose_kernel<In, Out>(a, r, x, bits, is_long, is_paired),
             runtime::ShapeClass::general, x, a.flip, r.bias, r.numerator, r.denominator, r.limit,
             r.gain, r.multiplier(bits), a.out_zero, a.lowest, a.highest, out);
  };
  if (!is_paired || lanes % 2 == 0) {
    run(views.x(), views.out());
    return;
  }
  // The odd lane is covered by a second, narrow call that overlaps the first.
  for (const auto& [first, count] :
       {std::pair{int64_t{0}, lanes - 1}, {lanes - fewest_paired, fewest_paired}}) {
    run(views.x().slice(lane_axis, first, count), views.out().slice(channel_axis, first, count));
  }
}

/// `x` holds codes, or sums of codes. Each window has `cells` codes in all.
template <class In>
void pool_region(runtime::Call& call, const Windows<In>& x, const Images<uint8_t>& out,
                 const Arithmetic& a, int64_t pixel_stride, int64_t cells, int64_t divisor) {
  if (a.is_max) {
    cells = divisor = 1;
  } else if (a.given_divisor != 0) {
    divisor = a.given_divisor;
  }
  const Requantizer requantizer =
      a.is_max && !a.requantizes() ? Requantizer() : Requantizer(a.ratio, a.zero, cells, divisor);

  const KernelViews views(x, out);
  const auto [images, rows, columns, channels] = out.extents();
  const int64_t step = x.stride(column_axis);
  const bool has_dense_rows = pixel_stride == channels && columns >= 4;
  if (views.lanes() >= few_channels || views.has_long_runs() || !has_dense_rows || step > 32 ||
      !routes::pool::every_pixel.take()) {
    run_kernel(call, views, a, requantizer);
    return;
  }

  // Whole vectors of windows at every pixel cost less than the wanted ones a few lanes at a time.
  auto extents = x.extents();
  auto strides = x.strides();
  extents[column_axis] = (columns - 1) * (step / channels) + 1;
  strides[column_axis] = channels;
  const std::array results = {images, rows, extents[column_axis], channels};
  Scratch<uint8_t, small_scratch> scratch(volume(results));
  const Images<uint8_t> all = scratch.view(results);
  run_kernel(call, KernelViews(Windows<In>(x.data(), extents, strides), all), a, requantizer);
  const Images<const uint8_t> wanted(all.data(), out.extents(),
                                     {all.stride(image_axis), all.stride(row_axis), step, 1});
  call.run(kernels::pool_pick_pixels, runtime::ShapeClass::general, wanted, out);
}

/// Pools the rows of `down`. `x` is the input or its reduced columns, and `source` the rows of `x`
/// that stand for those of `down`.
template <class T>
void pool_rows(runtime::Call& call, const Job& job, const Arithmetic& a, const Segment& down,
               const Images<T>& x, const Segment& source) {
  for_each_segment(job.across, a, [&](const Segment& across) {
    const Images<uint8_t> out(
        &job.out(0, down.first, across.first, 0),
        {job.out.extent(image_axis), down.count, across.count, job.out.extent(channel_axis)},
        job.out.strides());
    pool_region(call, windows_of(x, source, across), out, a, x.stride(column_axis),
                down.taps * across.taps, down.divisor * across.divisor);
  });
}

inline void pool_directly(runtime::Call& call, const Job& job, const Arithmetic& a) {
  for_each_segment(job.down, a,
                   [&](const Segment& down) { pool_rows(call, job, a, down, job.x, down); });
}

}  // namespace sylvite::pooling
