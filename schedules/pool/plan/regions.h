// Pools one region: a block of outputs whose windows all have the same cells in the image.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "generators/cache_layout.h"
#include "generators/pool/layout.h"
#include "kernels/pool.h"
#include "runtime/call.h"
#include "schedules/plan/aligned_bytes.h"
#include "schedules/pool/plan/rounding.h"
#include "sylvite/view.h"

namespace sylvite::pooling {

/// [image, row, column, channel]
template <class T>
using Images = View<T, 4>;

/// [image, row, column, tap_y, tap_x, channel]: the cells of each window.
template <class T>
using Windows = View<const T, 6>;

inline constexpr int image_axis = 0, row_axis = 1, column_axis = 2, channel_axis = 3;
inline constexpr int tap_y_axis = 3, tap_x_axis = 4, lane_axis = 5;

/// With fewer channels than this, neighbouring pixels must share a vector.
inline constexpr int64_t few_channels = 8;

/// What to compute. Codes are unsigned: those of int8 have 128 added.
struct Arithmetic {
  bool is_max = true;
  bool counts_padding = false;
  uint8_t flip = 0;  ///< 0x80 for int8.
  uint8_t zero = 0, out_zero = 0, lowest = 0, highest = UINT8_MAX;
  Fraction ratio = {};

  [[nodiscard]] bool requantizes() const {
    return ratio.numerator != ratio.denominator || zero != out_zero;
  }
};

/// Dense images that hold the result of one step of one tile.
template <class T>
class Scratch {
 public:
  explicit Scratch(const std::array<int64_t, 4>& extents)
      : bytes_(int64_t{sizeof(T)} * extents[0] * extents[1] * extents[2] * extents[3]),
        view_(bytes_.data<T>(), extents) {}

  [[nodiscard]] const Images<T>& view() const { return view_; }

 private:
  AlignedBytes bytes_;
  Images<T> view_;
};

/// Whether windows of one channel, with `run` adjacent taps, are best reduced one at a time.
inline bool suits_long_runs(int64_t run, int64_t columns, int64_t stride) {
  return run >= long_run_taps && (columns == 1 || stride >= 4);
}

/// The arguments of a kernel, with axes merged so that its inner loops are as long as can be.
template <class In, class Out>
class KernelViews {
 public:
  KernelViews(const Windows<In>& x, const Images<Out>& out) : x_(x.data()), out_(out.data()) {
    add(taps_, {x.extent(tap_x_axis), x.stride(tap_x_axis), 0});
    add(taps_, {x.extent(tap_y_axis), x.stride(tap_y_axis), 0});
    add(outputs_, {out.extent(channel_axis), 1, 1});
    for (const int axis : {column_axis, row_axis, image_axis}) {
      add(outputs_, {out.extent(axis), x.stride(axis), out.stride(axis)});
    }
    has_long_runs_ =
        sizeof(In) == 1 && out.extent(channel_axis) == 1 && taps_[0].x_stride == 1 &&
        suits_long_runs(taps_[0].extent, out.extent(column_axis), std::abs(x.stride(column_axis)));
    // The first axis is that of the lanes, which must be adjacent.
    if (outputs_[0].out_stride != 1 || (outputs_[0].x_stride != 1 && !has_long_runs_)) {
      outputs_ = {Axis{}, outputs_[0], outputs_[1], outputs_[2]};
    }
  }

  /// Whether x() is laid out for the kernels that put the taps in the lanes.
  [[nodiscard]] bool has_long_runs() const { return has_long_runs_; }
  [[nodiscard]] int64_t lanes() const { return outputs_[0].extent; }

  [[nodiscard]] Windows<In> x() const {
    const auto& [lane, a, b, c] = outputs_;
    const Axis& inner = has_long_runs_ ? taps_[0] : lane;
    const Axis& outer = has_long_runs_ ? lane : taps_[0];
    return {x_,
            {c.extent, b.extent, a.extent, taps_[1].extent, outer.extent, inner.extent},
            {c.x_stride, b.x_stride, a.x_stride, taps_[1].x_stride, outer.x_stride, 1}};
  }

  [[nodiscard]] Images<Out> out() const {
    const auto& [lane, a, b, c] = outputs_;
    return {out_,
            {c.extent, b.extent, a.extent, lane.extent},
            {c.out_stride, b.out_stride, a.out_stride, 1}};
  }

 private:
  struct Axis {
    int64_t extent = 1, x_stride = 1, out_stride = 1;
  };

  /// Puts `outer` after the axes in use, or merges it into the last of them.
  template <size_t Count>
  static void add(std::array<Axis, Count>& axes, const Axis& outer) {
    size_t used = 0;
    while (axes[used].extent > 1) {
      ++used;
    }
    Axis& inner = axes[used > 0 ? used - 1 : 0];
    if (used > 0 && outer.x_stride == inner.extent * inner.x_stride &&
        outer.out_stride == inner.extent * inner.out_stride) {
      inner.extent *= outer.extent;
    } else if (outer.extent > 1) {
      axes[used] = outer;
    }
  }

  const In* x_;
  Out* out_;
  std::array<Axis, 2> taps_;
  std::array<Axis, 4> outputs_;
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
      r.denominator == size * size) {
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
                 const Arithmetic& a, int64_t cells, int64_t divisor) {
  Requantizer requantizer;
  if (!a.is_max) {
    requantizer = {a.ratio, a.zero, cells, divisor};
  } else if (a.requantizes()) {
    requantizer = {a.ratio, a.zero, 1, 1};
  }

  const KernelViews views(x, out);
  const auto [images, rows, columns, channels] = out.extents();
  const int64_t step = x.stride(column_axis);
  const bool has_dense_rows = x.stride(tap_x_axis) == channels && columns >= 4;
  if (views.lanes() >= few_channels || views.has_long_runs() || !has_dense_rows || step > 32) {
    run_kernel(call, views, a, requantizer);
    return;
  }

  // Whole vectors of windows at every pixel cost less than the wanted ones a few lanes at a time.
  auto extents = x.extents();
  auto strides = x.strides();
  extents[column_axis] = (columns - 1) * (step / channels) + 1;
  strides[column_axis] = channels;
  const Scratch<uint8_t> scratch({images, rows, extents[column_axis], channels});
  const Images<uint8_t>& all = scratch.view();
  run_kernel(call, KernelViews(Windows<In>(x.data(), extents, strides), all), a, requantizer);
  const Images<const uint8_t> wanted(all.data(), out.extents(),
                                     {all.stride(image_axis), all.stride(row_axis), step, 1});
  call.run(kernels::pool_pick_pixels, runtime::ShapeClass::general, wanted, out);
}

}  // namespace sylvite::pooling
