#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sylvite/network.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"
#include "tests/reference/layers.h"

namespace sylvite::cases {

/// A NetworkBuilder whose layers get random constants, and are also applied in plain loops, one by
/// one. Constants come from the values that occur, so that signs vary and tie.
class MirrorBuilder {
 public:
  using Sample = reference::Sample;
  /// One sample's values, by the index of their layer.
  using Values = std::map<int, Sample>;
  using Batch = std::vector<Values>;

  struct Output {
    Value value;
    ImageLayout layout = ImageLayout::nhwc;
    bool as_integers = false;
  };

  /// `image` is [H, W, C]. With an odd seed, the inputs hold 8-bit pixels. Some samples are zeros,
  /// in part or wholly.
  MirrorBuilder(const Shape& image, int64_t batch, uint64_t seed, FreeSizes free = {});

  [[nodiscard]] Value input() const { return builder_.input(); }
  /// The batch of the first input.
  [[nodiscard]] View<const float, 4> x() const { return x_.view<const float, 4>(); }
  [[nodiscard]] Shape shape(Value x) const { return builder_.shape(x); }
  [[nodiscard]] Random& random() { return random_; }

  /// From now on, many constants are tiny, huge or 0, so that values underflow and overflow.
  void use_extreme_constants() { has_extremes_ = true; }
  /// `usual`, or with extreme constants often another finite number.
  float constant(float usual);

  /// Another image with the first one's height and width.
  Value add_input(int64_t channels, ImageLayout layout);
  /// On a vector, this is a dense layer.
  Value conv(Value x, int64_t filters, Size2d size, bool is_binary,
             const ConvOptions& options = {});
  /// Some scales are negative, and a few are 0.
  Value scale(Value x);
  Value offset(Value x);
  Value affine(Value x) { return offset(scale(x)); }
  Value divide(Value x);
  Value relu(Value x) { return clip(x, 0, std::numeric_limits<float>::infinity()); }
  Value clip(Value x, float lowest, float highest);
  Value prelu(Value x);
  Value sign(Value x);
  /// Its threshold is 0, or is met in each channel, or in one, or in none.
  Value ternary_sign(Value x);
  Value add(Value a, Value b);
  Value subtract(Value a, Value b);
  Value multiply(Value a, Value b);
  Value concat(Value a, Value b);
  Value pool(Value x, bool average, const PoolWindow& window);
  Value flatten(Value x, ImageLayout layout);
  /// Swaps the height and the width, or with `halves` doubles the height and halves the channels.
  Value reshape(Value x, bool halves);
  /// Any layer, which must give what it gives as the only one of a network.
  Value apply(Value x, const std::function<Value(NetworkBuilder&, Value)>& layer);

  void add_output(const Output& output);
  [[nodiscard]] Network build() const { return builder_.build(); }
  [[nodiscard]] Network build(Value output, ImageLayout layout = ImageLayout::nhwc) const {
    return builder_.build(output, layout);
  }

  /// The samples from which the constants were chosen.
  [[nodiscard]] const Batch& batch() const { return batch_; }
  /// New samples, with only their inputs.
  Batch draw_inputs(int64_t count, Size2d size);
  /// The shapes in which a network takes them.
  [[nodiscard]] std::vector<Shape> input_shapes(const Batch& batch) const;
  /// Adds the values of the layers that the outputs need.
  [[nodiscard]] Batch evaluate(Batch inputs) const;
  /// Whether a layer has made a NaN from finite inputs, after which build() promises nothing.
  [[nodiscard]] bool made_nan(const Values& values) const;

  /// Runs what build() gave, and returns the first difference, if any. `variant` chooses the types
  /// and the strides of the arrays.
  [[nodiscard]] std::string check(const Network& network, const Batch& batch,
                                  const Context& context, uint64_t variant = 0) const;
  /// The same for the network to one output, on batch().
  [[nodiscard]] std::string check(Value output, const Context& context);

 private:
  struct Input {
    int index;
    int64_t channels;
    ImageLayout layout;
  };
  struct Layer {
    int index, a, b;
    std::function<Sample(const Sample&, const Sample&)> apply;
  };

  /// Records that `result` is `layer` of each sample of the inputs.
  Value mirror(Value result, Value a, Value b, decltype(Layer::apply) layer);
  Value mirror(Value result, Value x, std::function<Sample(const Sample&)> layer);
  Value mirror_elements(Value result, Value x, std::function<float(float, size_t)> of_channel);
  /// For each channel, `choose` of one of its values.
  std::vector<float> per_channel(Value x, const std::function<float(float)>& choose);
  Sample draw_sample(Size2d size, int64_t channels);
  [[nodiscard]] bool is_spoiled(const Values& values) const;
  [[nodiscard]] std::string check(const Network& network, std::span<const Output> outputs,
                                  const Batch& batch, const Context& context,
                                  uint64_t variant) const;

  Random random_;
  bool has_pixels_, has_extremes_ = false;
  FreeSizes free_;
  NetworkBuilder builder_;
  GuardedArray x_;
  std::vector<Input> inputs_;
  std::vector<Layer> layers_;
  std::vector<Output> outputs_;
  Batch batch_;
};

/// The result of `layer` as the only one of a network. A sample of one pixel may be a vector.
reference::Sample alone(const std::function<Value(NetworkBuilder&, Value)>& layer,
                        const reference::Sample& x, const Context& context = {},
                        bool is_vector = false);

}  // namespace sylvite::cases
