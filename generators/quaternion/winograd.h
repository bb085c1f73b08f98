// Winograd's minimal filtering, which refines all three sums of formula.h.
//
// Along one axis, a tile of 4 results y and a window of `taps` weights w meet n = taps + 3 pixels
// x. Each sum of the formula is a derivative of
//
//   the sum over j and k of x(j + k) y(j) w(k)  =  the sum over i of x(i) s(i),
//
// where s is the product of y and w as polynomials. That product follows from its values at n
// points. So with N(p) the polynomial that is 0 at every point but p, the same sum is
//
//   the sum over the points p of  (x . N(p))  y(p)  w(p) / N(p)(p).
//
// A sum of the formula therefore takes its two operands to the points, multiplies them there, and
// takes the result back. Over both axes that is n^2 products in place of 16 taps^2.
#pragma once

#include <Halide.h>

#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "generators/quaternion/kernels.h"
#include "generators/quaternion/layout.h"

namespace sylvite::quaternion {

/// Row i holds what each input is multiplied by in output i.
using LinearMap = std::vector<std::vector<double>>;

/// The first n - 1 of `finite`, and infinity, where a polynomial's value is its last coefficient.
class Points {
 public:
  explicit Points(int count) : last_(count - 1) {
    // This takes the odd factors out of the divisions. Small integers then stay exact throughout.
    for (int p = 0; p < last_; ++p) {
      for (const double step = scale_; std::fmod(scale_ * 1024, own_value(p)) != 0;) {
        scale_ += 2 * step;
      }
    }
  }

  /// x . N(p)
  [[nodiscard]] LinearMap spread() const {
    LinearMap map;
    for (int p = 0; p <= last_; ++p) {
      std::vector<double>& polynomial = map.emplace_back(last_ + 1);
      polynomial[0] = 1;
      for (int root = 0; root < last_; ++root) {
        for (int i = last_; i >= 0 && root != p; --i) {
          polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - finite.at(root) * polynomial[i];
        }
      }
    }
    return map;
  }

  /// scale() w(p) / N(p)(p), for `size` coefficients.
  [[nodiscard]] LinearMap evaluate(int size) const {
    LinearMap map(last_ + 1, std::vector<double>(size));
    for (int p = 0; p <= last_; ++p) {
      for (int i = 0; i < size; ++i) {
        map[p][i] = power(p, i, size) * scale_ / own_value(p);
      }
    }
    return map;
  }

  /// The transpose of y(p), for `size` coefficients.
  [[nodiscard]] LinearMap restore(int size) const {
    LinearMap map(size, std::vector<double>(last_ + 1));
    for (int p = 0; p <= last_; ++p) {
      for (int i = 0; i < size; ++i) {
        map[i][p] = power(p, i, size);
      }
    }
    return map;
  }

  [[nodiscard]] double scale() const { return scale_; }

 private:
  static constexpr std::array finite = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};

  [[nodiscard]] double power(int p, int exponent, int size) const {
    return p < last_ ? std::pow(finite.at(p), exponent) : static_cast<double>(exponent == size - 1);
  }

  /// N(p)(p)
  [[nodiscard]] double own_value(int p) const {
    double value = 1;
    for (int root = 0; root < last_ && p < last_; ++root) {
      value *= root == p ? 1 : finite.at(p) - finite.at(root);
    }
    return value;
  }

  int last_;
  double scale_ = 1;
};

inline Expr plus_multiple(const Expr& sum, double factor, const Expr& value) {
  if (factor == 0) {
    return sum;
  }
  if (!sum.defined()) {
    return value * Expr(factor);
  }
  return factor < 0 ? sum - value * Expr(-factor) : sum + value * Expr(factor);
}

/// Output `index` of a map to the points. Opposite points share the sums of the even and of the odd
/// inputs.
Expr to_points(const LinearMap& map, const Expr& index, const auto& input) {
  std::vector<Expr> outputs;
  for (const std::vector<double>& row : map) {
    std::array<Expr, 2> parts;
    std::array<double, 2> leading = {};
    for (int i = static_cast<int>(row.size()) - 1; i >= 0; --i) {
      double& first = leading.at(i % 2);
      first = first == 0 ? row[i] : first;
      const double factor = row[i] == 0 ? 0 : row[i] / first;
      parts.at(i % 2) = plus_multiple(parts.at(i % 2), factor, input(i));
    }
    const int main = std::abs(leading[1]) == 1 ? 1 : 0;
    outputs.push_back(plus_multiple(plus_multiple({}, leading.at(main), parts.at(main)),
                                    leading.at(1 - main), parts.at(1 - main)));
  }
  return mux(index, outputs);
}

/// Output `index` of a map from the points. It takes the sum or the difference of opposite ones.
Expr from_points(const LinearMap& map, const Expr& index, const auto& input) {
  std::vector<Expr> outputs;
  for (const std::vector<double>& row : map) {
    const int last = static_cast<int>(row.size()) - 1;
    Expr sum = plus_multiple(plus_multiple({}, row[0], input(0)), row[last], input(last));
    for (int p = 1; p < last; p += 2) {
      const double sign = p + 1 < last ? row[p + 1] / row[p] : 0;
      sum = plus_multiple(sum, row[p], plus_multiple(input(p), sign, input(p + 1)));
    }
    outputs.push_back(sum);
  }
  return mux(index, outputs);
}

/// The bits of a float's magnitude. As integers they keep its order, with the NaNs last.
inline Expr magnitude_bits(const Expr& value) {
  return Halide::reinterpret<uint32_t>(value) & 0x7FFFFFFF;
}

/// A map of a square patch, across and then down. A channel is a `lane` of a `bundle`.
struct PatchStages {
  Var lane{"lane"}, c{"c"}, bundle{"bundle"}, x{"x"}, y{"y"};
  Func planes{"planes"};  ///< The pixels, as (lane, c, bundle, x, y).
  Func across{"across"};  ///< With the same indices.
  Func extreme{"extreme"};
  RDom pixels;  ///< Those over which `extreme` runs.
};

/// The eight products of kernels.h at each point, with channels as the lanes.
struct PointStages {
  Var lane{"lane"}, c{"c"}, row{"row"}, bundle{"bundle"}, point{"point"};
  /// The Hadamard transforms, as (c, lane, item, bundle, point).
  Func image{"image_transform"}, factor{"factor_transform"};
  RDom depth;
  Func plain{"plain_sums"}, transform{"transform_sums"};  ///< (c, lane, row, bundle, point)
};

}  // namespace sylvite::quaternion
