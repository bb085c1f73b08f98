// The quaternion operators in plain loops, with sixteen products in double precision.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace sylvite::reference {

using Quaternion = std::array<double, 4>;

inline Quaternion conjugate(const Quaternion& q) { return {q[0], -q[1], -q[2], -q[3]}; }

inline double norm(const Quaternion& q) {
  return std::sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
}

inline Quaternion hamilton(const Quaternion& a, const Quaternion& b) {
  return {a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
          a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
          a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
          a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0]};
}

/// A sum of products, and the sum of their norms, which bounds its rounding error.
struct QuaternionSum {
  void add(const Quaternion& a, const Quaternion& b, bool swap_factors) {
    const Quaternion product = swap_factors ? hamilton(b, a) : hamilton(a, b);
    for (size_t c = 0; c < 4; ++c) {
      value[c] += product[c];
    }
    norms += norm(product);
  }

  Quaternion value{};
  double norms = 0;
};

/// One layer. x(n, iy, ix, ci), y(n, oy, ox, co) and w(ky, kx, co, ci) return quaternions.
template <class Array>
struct QuaternionLayer {
  Array x, y, w;
  int64_t images, height, width, in_channels, out_height, out_width, out_channels;
  int64_t kernel_y, kernel_x, stride_y, stride_x, top, left;
  bool weight_on_left;

  [[nodiscard]] QuaternionSum gather(int64_t n, int64_t oy, int64_t ox, int64_t co,
                                     bool conjugate_w) const {
    QuaternionSum sum;
    for (int64_t ky = 0; ky < kernel_y; ++ky) {
      for (int64_t kx = 0; kx < kernel_x; ++kx) {
        const int64_t iy = oy * stride_y - top + ky, ix = ox * stride_x - left + kx;
        for (int64_t ci = 0; ci < in_channels && is_inside(iy, ix); ++ci) {
          const Quaternion weight = w(ky, kx, co, ci);
          sum.add(x(n, iy, ix, ci), conjugate_w ? conjugate(weight) : weight, weight_on_left);
        }
      }
    }
    return sum;
  }

  [[nodiscard]] QuaternionSum scatter(int64_t n, int64_t iy, int64_t ix, int64_t ci,
                                      bool conjugate_w) const {
    QuaternionSum sum;
    for (int64_t ky = 0; ky < kernel_y; ++ky) {
      for (int64_t kx = 0; kx < kernel_x; ++kx) {
        const int64_t row = iy + top - ky, column = ix + left - kx;
        const int64_t oy = row / stride_y, ox = column / stride_x;
        const bool lands = row >= 0 && column >= 0 && row % stride_y == 0 &&
                           column % stride_x == 0 && oy < out_height && ox < out_width;
        for (int64_t co = 0; co < out_channels && lands; ++co) {
          const Quaternion weight = w(ky, kx, co, ci);
          sum.add(y(n, oy, ox, co), conjugate_w ? conjugate(weight) : weight, weight_on_left);
        }
      }
    }
    return sum;
  }

  [[nodiscard]] QuaternionSum weight_grad(int64_t ky, int64_t kx, int64_t co, int64_t ci,
                                          bool transpose) const {
    QuaternionSum sum;
    for (int64_t n = 0; n < images; ++n) {
      for (int64_t oy = 0; oy < out_height; ++oy) {
        for (int64_t ox = 0; ox < out_width; ++ox) {
          const int64_t iy = oy * stride_y - top + ky, ix = ox * stride_x - left + kx;
          if (is_inside(iy, ix)) {
            const Quaternion from_x = x(n, iy, ix, ci), from_y = y(n, oy, ox, co);
            sum.add(conjugate(transpose ? from_y : from_x), transpose ? from_x : from_y,
                    weight_on_left);
          }
        }
      }
    }
    return sum;
  }

  [[nodiscard]] bool is_inside(int64_t iy, int64_t ix) const {
    return iy >= 0 && iy < height && ix >= 0 && ix < width;
  }
};

}  // namespace sylvite::reference
