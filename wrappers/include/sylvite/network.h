// Whole networks on the CPU: a builder that takes one layer at a time, and the executor it makes.
//
// Every value is an array of floats for each sample: a vector [C] or an image [H, W, C]. The
// builder thinks of images as channels last, whatever the layout of the network's input and output.
// Each layer means just what its comment says, with every step rounded to float and sums taken as
// in layers.h. build() then holds signs as bits, folds the affine maps, activations and max pools
// before a sign into a threshold, and fuses layers. None of that changes a result, unless a value
// overflows and then turns into a NaN before a sign.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sylvite/context.h"
#include "sylvite/layers.h"
#include "sylvite/view.h"

namespace sylvite {

/// Where the channels of an image are: [C, H, W] or [H, W, C].
enum class ImageLayout : uint8_t { nchw, nhwc };

/// One step of a built network, which may do the work of several of the builder's layers.
struct LayerInfo {
  std::string name;    ///< That which the builder was given for it, or empty.
  std::string kernel;  ///< For example "binary conv 3x3, threshold, max pool 2x2".
  Shape shape;         ///< Of one sample of its output, channels last.
  bool gives_bits = false;
  int64_t multiply_adds = 0;  ///< For one sample.
  int64_t weight_bytes = 0;
  double seconds = 0;  ///< For one sample on one thread. Only Network::profile sets it.
};

/// It is immutable, so copies share their memory, and any threads may run it at once.
class Network {
 public:
  // A move would leave a network without its layers.
  Network(const Network&) = default;
  Network& operator=(const Network&) = default;
  ~Network() = default;

  /// The shapes of one sample.
  [[nodiscard]] const Shape& input_shape() const;
  [[nodiscard]] const Shape& output_shape() const;

  /// The shape of the output for an input of shape `x`, which must be [N, input_shape()...].
  [[nodiscard]] Shape run_shape(const Shape& x) const;

  /// `x` holds float, uint8 or int8 values, with any strides, and `out` floats. The results do not
  /// depend on the batch size, the threads or the instruction set. Each thread at work needs one
  /// block of memory, which the network keeps, so a call that repeats an earlier one allocates
  /// nothing (see max_stack_depth for the exception). A CUDA context is refused.
  ///
  /// A sample that holds a NaN or an infinity gives NaN in all of its outputs.
  void run(const AnyConstView& x, const AnyView& out, const Context& context = {}) const;

  [[nodiscard]] std::vector<LayerInfo> layers() const;
  /// The same with times, which it takes some milliseconds to measure on an input of zeros.
  [[nodiscard]] std::vector<LayerInfo> profile(const Context& context = {}) const;

 private:
  friend class NetworkBuilder;
  class State;

  explicit Network(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A table of Network::profile: each step with its kernel, its size and its share of the time.
std::string to_string(const Network& network, const Context& context = {});

/// The output of a layer. It means something only to the builder that made it.
struct Value {
  uint64_t builder = 0;
  int index = 0;
};

/// Each layer is checked as it is added, and its arrays are copied. After an Error the builder is
/// as it was. A value may feed any number of layers, and layers that the output does not need are
/// dropped. Weights and constants must be finite, though a bound or a threshold may be infinite.
class NetworkBuilder {
 public:
  /// One number for all channels, or one for each.
  using PerChannel = std::span<const float>;

  /// `sample` is the input's shape without its batch axis: [C], or an image in `layout`. A shape
  /// of two axes is an image of one row.
  explicit NetworkBuilder(const Shape& sample, ImageLayout layout = ImageLayout::nchw);
  NetworkBuilder(const NetworkBuilder&) = delete;
  NetworkBuilder& operator=(const NetworkBuilder&) = delete;
  ~NetworkBuilder();

  [[nodiscard]] Value input() const;
  /// [C] or [H, W, C].
  [[nodiscard]] Shape shape(Value x) const;
  /// Names the layer that made `x`, for Network::layers. Returns `x`.
  Value name(Value x, std::string_view text);

  /// Convolves an image with `weights` [O, KH, KW, C / groups]. There is no bias: add an affine.
  Value conv(Value x, const View<const float, 4>& weights, const ConvOptions& options = {});
  /// The same with weights of +1 and -1, whose last axis pack_bits has packed. On signs, or max
  /// pools of signs, with a pad_value of 0, 1 or -1, this is the 1-bit convolution. It takes other
  /// values too, such as pixels.
  Value binary_conv(Value x, const View<const uint32_t, 4>& weights,
                    const ConvOptions& options = {});
  /// Multiplies a vector by `weights` [O, C].
  Value dense(Value x, const View<const float, 2>& weights);
  Value binary_dense(Value x, const View<const uint32_t, 2>& weights);

  /// x * scale + bias. An empty scale is 1 and an empty bias 0. This is also a batch norm.
  Value affine(Value x, PerChannel scale, PerChannel bias = {});
  /// x / divisor, where no divisor is 0.
  Value divide(Value x, PerChannel divisor);
  Value relu(Value x);
  /// x where it is positive, and x * slope elsewhere.
  Value prelu(Value x, PerChannel slope);
  Value clip(Value x, float lowest, float highest = std::numeric_limits<float>::infinity());
  /// 1 where x > threshold, or where x == threshold and `zero_is_positive`; -1 elsewhere. An empty
  /// threshold is 0. To reverse the comparison, put an affine with a scale of -1 before it.
  Value sign(Value x, PerChannel threshold = {}, bool zero_is_positive = false);

  /// The sum of two values of one shape.
  Value add(Value a, Value b);
  /// The channels of `a` and then those of `b`, whose shapes must otherwise agree.
  Value concat(Value a, Value b);
  /// The listed channels of `x`, in that order, and `fill` for each -1 in the list. Like concat it
  /// moves floats, so put it before a sign rather than after.
  Value gather(Value x, std::span<const int64_t> channels, float fill = 0);
  Value max_pool(Value x, const PoolWindow& window = {});
  Value avg_pool(Value x, const PoolWindow& window = {});
  /// The vector of an image's elements, in the order that they have in `layout`.
  Value flatten(Value x, ImageLayout layout);
  /// The same elements, in the same channels-last order, as [C] or [H, W, C].
  Value reshape(Value x, const Shape& shape);
  /// Over the channels. Unlike the other layers, these two are not exact; see layers.h.
  Value softmax(Value x);
  Value log_softmax(Value x);

  /// The network from the input to `output`. If that is an image, run() writes it in `layout`.
  /// A `sample` shape with as many elements replaces its shape. The builder stays usable.
  [[nodiscard]] Network build(Value output, ImageLayout layout = ImageLayout::nchw,
                              const std::optional<Shape>& sample = {}) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace sylvite
