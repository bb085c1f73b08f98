// The layers as the builder was given them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sylvite/layers.h"
#include "sylvite/network.h"

namespace sylvite::network {

/// The shape of a value. A vector is an image of one pixel.
struct Image {
  int64_t height = 1, width = 1, channels = 1;

  Image() = default;
  Image(int64_t h, int64_t w, int64_t c) : height(h), width(w), channels(c) {}
  explicit Image(const Shape& shape)
      : Image(shape.size() == 1 ? Image(1, 1, shape[0]) : Image(shape[0], shape[1], shape[2])) {}

  [[nodiscard]] int64_t pixels() const { return height * width; }
  [[nodiscard]] int64_t elements() const { return pixels() * channels; }
  [[nodiscard]] Shape shape() const { return {height, width, channels}; }

  friend bool operator==(const Image&, const Image&) = default;
};

enum class Kind : uint8_t {
  // Each of these is one rounded step, and `pointwise` takes them in this order.
  multiply,
  divide,
  offset,
  add,
  prelu,
  clip,

  input,
  conv,
  binary_conv,
  sign,
  max_pool,
  avg_pool,
  gather,
  reshape,
  flatten_channels_first,
  softmax,
  log_softmax,
};

struct Layer {
  Kind kind;
  Shape shape;
  int input = -1, other = -1;  ///< Earlier layers. Only an add or a gather has another.
  std::string name = {};
  /// A number for each channel, the two bounds of a clip, or float weights. A sign is value > that.
  std::vector<float> values = {};
  std::vector<uint32_t> bits = {};  ///< Packed weights.
  Shape weight_shape = {};          ///< [O, KH, KW, C / groups], also for a dense layer.
  ConvOptions conv = {};
  PoolWindow pool = {};
  /// For a gather: indices into the channels of `input` and then `other`, or -1 for values[0].
  std::vector<int64_t> channels = {};

  [[nodiscard]] bool is_pointwise() const { return kind <= Kind::clip; }
  [[nodiscard]] bool is_conv() const { return kind == Kind::conv || kind == Kind::binary_conv; }
  [[nodiscard]] bool is_vector() const { return shape.size() == 1; }
};

/// Layer 0 is the input.
using Graph = std::vector<Layer>;

}  // namespace sylvite::network
