// The layers as the builder was given them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "network/rule.h"
#include "sylvite/layers.h"
#include "sylvite/network.h"
#include "wrappers/checks.h"

namespace sylvite::network {

/// The shape of a value. A vector is an image of one pixel.
struct Image {
  int64_t height = 1, width = 1, channels = 1;

  Image() = default;
  Image(int64_t h, int64_t w, int64_t c) : height(h), width(w), channels(c) {}
  explicit Image(const Shape& shape)
      : Image(shape.size() == 1 ? Image(1, 1, shape[0]) : Image(shape[0], shape[1], shape[2])) {}

  [[nodiscard]] Size2d size() const { return {height, width}; }
  [[nodiscard]] int64_t pixels() const { return height * width; }
  [[nodiscard]] int64_t elements() const { return pixels() * channels; }
  [[nodiscard]] Shape shape() const { return {height, width, channels}; }

  friend bool operator==(const Image&, const Image&) = default;
};

enum class Kind : uint8_t {
  // Each of these has constants for each channel.
  scale,
  divide,
  offset,
  prelu,
  clip,

  // These two have a rule, for where they cannot join the output step of another layer.
  add,
  multiply,
  rule,

  input,
  conv,
  binary_conv,
  sign,
  ternary_sign,
  max_pool,
  avg_pool,
  concat,
  reshape,
  flatten_channels_first,
};

struct Weights {
  Shape shape;  ///< [O, KH, KW, C / groups], also for a dense layer.
  bool is_dense = false;
  std::vector<float> values = {};
  std::vector<uint32_t> bits = {};  ///< In place of the values, packed along the last axis.
};

/// Only `shape` depends on the sizes of the inputs.
struct Layer {
  Kind kind;
  int input = -1, other = -1;  ///< Earlier layers.
  /// One number for all channels or one for each, or the two bounds of a clip.
  std::vector<float> values = {};
  int like = -1;  ///< An earlier layer of which only the shape matters.
  std::shared_ptr<const Weights> weights = {};
  std::shared_ptr<const Rule> rule = {};
  ConvOptions conv = {};
  PoolWindow pool = {};
  Shape pattern = {};  ///< The argument of a reshape.
  std::string name = {};
  Shape shape = {};

  [[nodiscard]] bool has_constants() const { return kind <= Kind::clip; }
  [[nodiscard]] bool is_conv() const { return kind == Kind::conv || kind == Kind::binary_conv; }
  [[nodiscard]] bool is_vector() const { return shape.size() == 1; }
  [[nodiscard]] float value(size_t channel) const { return values[channel % values.size()]; }
};

struct Input {
  int layer;
  Shape sample;
  ImageLayout layout;
  FreeSizes free;

  /// [C] or [H, W, C].
  [[nodiscard]] Shape image() const;
  /// Whether an axis of `sample` follows each call.
  [[nodiscard]] bool is_free(int axis) const;
};

struct Output {
  int layer;
  ImageLayout layout;
  std::optional<Shape> pattern;
  bool as_integers;
};

struct Graph {
  std::vector<Layer> layers;
  std::vector<Input> inputs;
  std::vector<Output> outputs;

  /// These refuse inputs that do not fit.
  [[nodiscard]] Shape shape_of(const Checks& checks, const Layer& layer) const;
  [[nodiscard]] Shape shape_of(const Checks& checks, const Output& output) const;

  /// Drops the layers that no output needs, not even for their shapes.
  [[nodiscard]] Graph pruned() const;
};

/// Extents from 1 on, within the limits. Returns the number of elements.
int64_t check_shape(const Checks& checks, const char* name, const Shape& shape, int most_axes);

/// `values` has one number, or one for each channel.
void check_per_channel(const Checks& checks, const char* name, size_t values, const Shape& shape);

/// An image, or if `rank` is 1 a vector.
void check_rank(const Checks& checks, const Shape& shape, int rank);

}  // namespace sylvite::network
