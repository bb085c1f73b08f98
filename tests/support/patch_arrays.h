// The patch operators on arrays that own their elements.
#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "sylvite/patches.h"
#include "tests/support/support.h"

namespace sylvite::test {

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <class T>
struct Array {
  explicit Array(const Shape& extents, std::vector<T> elements = {})
      : shape(extents), values(std::move(elements)) {
    values.resize(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  }

  AnyView view() { return {values.data(), type_of<T>, shape, dense_strides(shape)}; }

  Shape shape;
  std::vector<T> values;
};

class OnPatchArrays : public OnEveryPath {
 protected:
  template <class T>
  static Array<T> unfolded(Array<T> x, const Window& window, const UnfoldOptions& options = {}) {
    Array<T> out(unfold_shape(x.shape, window, options.layout));
    unfold(x.view(), out.view(), window, options, context());
    return out;
  }

  template <class T>
  static Array<T> unwrapped(Array<T> x, const Window& window, bool is_column = true) {
    Array<T> out(unwrap_shape(x.shape, window, is_column));
    unwrap(x.view(), out.view(), window, {.is_column = is_column}, context());
    return out;
  }

  template <class T>
  static Array<T> folded(Array<T> columns, Size2d size, const Window& window,
                         Reduce reduce = Reduce::sum) {
    Array<T> out(fold_shape(columns.shape, size, window));
    fold(columns.view(), out.view(), window, {.reduce = reduce}, context());
    return out;
  }
};

}  // namespace sylvite::test
