// The quaternion operators in plain loops, with sixteen products in double precision.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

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

/// One axis of a layer.
struct QuaternionAxis {
  enum Mode : uint8_t { zeros, reflect, replicate, circular };

  int64_t cells, positions, taps, stride, dilation, before;
  Mode mode;

  /// The cell that a tap reads, or -1 for a zero.
  [[nodiscard]] int64_t cell(int64_t position, int64_t tap) const {
    const int64_t at = position * stride - before + tap * dilation;
    if (at >= 0 && at < cells) {
      return at;
    }
    switch (mode) {
      case reflect:
        return at < 0 ? -at : 2 * (cells - 1) - at;
      case replicate:
        return at < 0 ? 0 : cells - 1;
      case circular:
        return (at + cells) % cells;
      default:
        return -1;
    }
  }

  /// Each position and tap that reads a cell.
  [[nodiscard]] std::vector<std::array<int64_t, 2>> readers(int64_t read) const {
    std::vector<std::array<int64_t, 2>> found;
    for (int64_t tap = 0; tap < taps; ++tap) {
      // With zeros, only one position can.
      const int64_t only = std::max<int64_t>((read + before - tap * dilation) / stride, 0);
      const int64_t end = mode == zeros ? std::min(only + 1, positions) : positions;
      for (int64_t position = mode == zeros ? only : 0; position < end; ++position) {
        if (cell(position, tap) == read) {
          found.push_back({position, tap});
        }
      }
    }
    return found;
  }
};

/// One layer. x(n, iy, ix, ci), y(n, oy, ox, co) and w(ky, kx, co, ci) return quaternions.
template <class Array>
struct QuaternionLayer {
  Array x, y, w;
  QuaternionAxis down, across;
  int64_t images, group_inputs, group_outputs;
  bool weight_on_left;

  [[nodiscard]] QuaternionSum gather(int64_t n, int64_t oy, int64_t ox, int64_t co,
                                     bool conjugate_w) const {
    QuaternionSum sum;
    const int64_t first = co / group_outputs * group_inputs;
    for (int64_t ky = 0; ky < down.taps; ++ky) {
      for (int64_t kx = 0; kx < across.taps; ++kx) {
        const int64_t iy = down.cell(oy, ky), ix = across.cell(ox, kx);
        for (int64_t ci = 0; ci < group_inputs && iy >= 0 && ix >= 0; ++ci) {
          const Quaternion weight = w(ky, kx, co, ci);
          sum.add(x(n, iy, ix, first + ci), conjugate_w ? conjugate(weight) : weight,
                  weight_on_left);
        }
      }
    }
    return sum;
  }

  [[nodiscard]] QuaternionSum scatter(int64_t n, int64_t iy, int64_t ix, int64_t ci,
                                      bool conjugate_w) const {
    QuaternionSum sum;
    const int64_t first = ci / group_inputs * group_outputs;
    const auto columns = across.readers(ix);
    for (const auto& [oy, ky] : down.readers(iy)) {
      for (const auto& [ox, kx] : columns) {
        for (int64_t co = first; co < first + group_outputs; ++co) {
          const Quaternion weight = w(ky, kx, co, ci % group_inputs);
          sum.add(y(n, oy, ox, co), conjugate_w ? conjugate(weight) : weight, weight_on_left);
        }
      }
    }
    return sum;
  }

  [[nodiscard]] QuaternionSum weight_grad(int64_t ky, int64_t kx, int64_t co, int64_t ci,
                                          bool transpose) const {
    QuaternionSum sum;
    const int64_t first = co / group_outputs * group_inputs;
    for (int64_t n = 0; n < images; ++n) {
      for (int64_t oy = 0; oy < down.positions; ++oy) {
        for (int64_t ox = 0; ox < across.positions; ++ox) {
          const int64_t iy = down.cell(oy, ky), ix = across.cell(ox, kx);
          if (iy >= 0 && ix >= 0) {
            const Quaternion from_x = x(n, iy, ix, first + ci), from_y = y(n, oy, ox, co);
            sum.add(conjugate(transpose ? from_y : from_x), transpose ? from_x : from_y,
                    weight_on_left);
          }
        }
      }
    }
    return sum;
  }
};

}  // namespace sylvite::reference
