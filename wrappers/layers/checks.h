// The checks that several layers make.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "sylvite/layers.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"

namespace sylvite::layers {

/// Extents from 1 on, with at most max_layer_elements in all.
inline void check_size(const Checks& checks, const char* name, const Shape& shape, int rank) {
  if (shape.size() != rank || std::ranges::min(shape) < 1) {
    checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(shape), " but must have ",
                rank, " axes, none of them empty");
  }
  if (checks.extents(name, shape) > max_layer_elements) {
    checks.fail(ErrorCode::too_large, name, " has shape ", to_string(shape),
                " but must have at most ", max_layer_elements, " elements");
  }
}

template <class T>
void check_vector(const Checks& checks, const char* name, const View<const T, 1>& vector,
                  int64_t length) {
  checks.shape({name, vector}, std::array{length});
  checks.input({name, vector});
}

inline void check_thresholds(const Checks& checks, const Thresholds& thresholds, int64_t channels) {
  check_vector(checks, "levels", thresholds.levels, channels);
  check_vector(checks, "flip", thresholds.flip, packed_words(channels));
  if (channels % 32 != 0 && thresholds.flip(channels / 32) >> (channels % 32) != 0) {
    checks.fail(ErrorCode::bad_value, "flip has a bit set past the ", channels,
                " channels, but its spare bits must be 0");
  }
}

/// Whether there is no NaN and no infinity among 1 to max_layer_elements floats in host memory.
bool all_finite(std::span<const float> values, const Context& context);

/// The window with the padding that `same` gives it on an `image` [H, W, C].
Window with_same_padding(const Checks& checks, Window window, SamePadding same, const Shape& image);

/// The window of a pool, with nothing left to its defaults or to its image.
Window pool_window(const Checks& checks, const Shape& image, const PoolWindow& options);

/// float_conv_shape and float_pool_shape, for errors that name another function.
Shape conv_shape(const Checks& checks, const Shape& image, const Shape& weights,
                 const ConvOptions& options);
Shape pool_shape(const Checks& checks, const Shape& image, const PoolWindow& window);

}  // namespace sylvite::layers
