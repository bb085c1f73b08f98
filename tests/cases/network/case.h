#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "sylvite/network.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"
#include "tests/reference/layers.h"

namespace sylvite::cases {

/// A NetworkBuilder whose layers get random constants, and are also applied to a batch in plain
/// loops, one by one. Constants come from the values that occur, so that signs vary and tie.
class MirrorBuilder {
 public:
  /// `image` is [H, W, C]. With an odd seed, the input holds 8-bit pixels.
  MirrorBuilder(const Shape& image, int64_t batch, uint64_t seed);

  [[nodiscard]] Value input() const { return builder_.input(); }
  [[nodiscard]] View<const float, 4> x() const { return x_.view<const float, 4>(); }

  /// From now on, many constants are tiny, huge or 0, so that values underflow and overflow.
  void use_extreme_constants() { has_extremes_ = true; }
  /// Whether a layer has given a NaN, after which build() promises nothing.
  [[nodiscard]] bool made_nan() const;

  /// On a vector, this is a dense layer.
  Value conv(Value x, int64_t filters, Size2d size, bool is_binary,
             const ConvOptions& options = {});
  /// Some scales are negative, and a few are 0.
  Value affine(Value x);
  Value divide(Value x);
  Value relu(Value x) { return clip(x, 0, std::numeric_limits<float>::infinity()); }
  Value clip(Value x, float lowest, float highest);
  Value prelu(Value x);
  Value sign(Value x);
  Value add(Value a, Value b);
  Value pool(Value x, bool average, const PoolWindow& window);
  Value flatten(Value x, ImageLayout layout);
  Value reshape(Value x, const Shape& shape);

  /// Layers of every kind but softmax, with branches and dead ends. Returns the last.
  Value random_layers(int64_t count);

  [[nodiscard]] Network build(Value output, ImageLayout layout = ImageLayout::nhwc) const {
    return builder_.build(output, layout);
  }
  /// Builds and runs the network, and returns the first difference, if any.
  [[nodiscard]] std::string check(Value output, const Context& context);

 private:
  using Sample = reference::Sample;

  /// Records that `result` is `layer` of each sample of `x`.
  Value mirror(Value result, Value x, const std::function<Sample(const Sample&)>& layer);
  Value mirror_elements(Value result, Value x,
                        const std::function<float(float, size_t)>& of_channel);
  /// For each channel, `choose` of one of its values.
  std::vector<float> per_channel(Value x, const std::function<float(float)>& choose);
  /// `usual`, or with extreme constants often another finite number.
  float constant(float usual);
  Value random_conv(Value x);
  Value random_layer(Value x, const std::vector<Value>& earlier);

  Random random_;
  bool has_extremes_ = false;
  NetworkBuilder builder_;
  GuardedArray x_;
  std::map<int, std::vector<Sample>> samples_;
};

}  // namespace sylvite::cases
