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
///
/// If an input has free sizes, each call brings its own. The network then keeps plans for the last
/// max_cached_plans sizes, which share their weights. What describes the network, such as
/// input_shape() and layers(), is for the sizes that the builder was given.
class Network {
 public:
  static constexpr int max_cached_plans = 8;

  // A move would leave a network without its layers.
  Network(const Network&) = default;
  Network& operator=(const Network&) = default;
  ~Network() = default;

  [[nodiscard]] int inputs() const;
  [[nodiscard]] int outputs() const;
  /// The shapes of one sample.
  [[nodiscard]] const Shape& input_shape(int input = 0) const;
  [[nodiscard]] const Shape& output_shape(int output = 0) const;
  /// float32 or int64.
  [[nodiscard]] Type output_type(int output = 0) const;

  /// The shape of the output for an input of shape `x`, which must be [N, input_shape()...] apart
  /// from its free sizes.
  [[nodiscard]] Shape run_shape(const Shape& x) const;
  /// The same for any number of inputs, which have one batch size, and of outputs.
  [[nodiscard]] std::vector<Shape> run_shapes(std::span<const Shape> inputs) const;

  /// `x` holds float, uint8 or int8 values, with any strides. The results do not depend on the
  /// batch size, the threads or the instruction set. Each thread at work needs one block of memory,
  /// which the network keeps, so a call that repeats an earlier one allocates nothing (see
  /// max_stack_depth for the exception). A CUDA context is refused.
  ///
  /// A sample that holds a NaN or an infinity gives NaN in all of its outputs, or -1 in integers.
  void run(const AnyConstView& x, const AnyView& out, const Context& context = {}) const;
  void run(std::span<const AnyConstView> inputs, std::span<const AnyView> outputs,
           const Context& context = {}) const;

  [[nodiscard]] std::vector<LayerInfo> layers() const;
  /// The same with times, which it takes some milliseconds to measure on inputs of noise.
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

/// Which sizes of an input image follow each call. One that has a single row is as wide as it is
/// long.
struct FreeSizes {
  bool height = false, width = false;
};

/// Extents of a shape that follow a value's size: the height or width of an image, and whatever
/// the other extents leave over.
inline constexpr int64_t the_rest = -1, same_height = -2, same_width = -3;

/// `gelu` is x * (1 + erf(x / sqrt(2))) / 2, and `gelu_tanh` its usual approximation.
enum class Function : uint8_t {
  sigmoid,
  tanh,
  silu,
  gelu,
  gelu_tanh,
  hard_swish,
  softplus,
  erf,
  exp,
  log,
  sqrt,
};

enum class Reduction : uint8_t { sum, mean, max, min };

/// What lies beyond an image's edge: `value`, its mirror image without the edge itself, the edge
/// repeated, or the other side.
enum class PadMode : uint8_t { constant, reflect, edge, wrap };

/// Channel c of the pixel (y, x) of a block is channel (y * width + x) * C + c of the deep image,
/// as in TensorFlow, or channel (c * height + y) * width + x, as in PyTorch's pixel_shuffle.
enum class BlockOrder : uint8_t { channels_last, channels_first };

enum class Sampling : uint8_t { nearest, linear };
/// Where in the input an output pixel lies. These are the rules of ONNX's Resize.
enum class Coordinates : uint8_t { half_pixel, pytorch_half_pixel, align_corners, asymmetric };
enum class Nearest : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };

struct ResizeOptions {
  /// The result has `size`, or else the size of `like`, or else x's times the scale, rounded down.
  std::optional<Size2d> size = {};
  std::optional<Value> like = {};
  float scale_y = 1, scale_x = 1;
  Sampling sampling = Sampling::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Nearest nearest = Nearest::round_prefer_floor;
};

/// As in PyTorch: `padding` is cut from the result, and `output_padding` added below and right.
struct TransposedConvOptions {
  Size2d stride = 1;
  Padding padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  Size2d output_padding = 0;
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
  explicit NetworkBuilder(const Shape& sample, ImageLayout layout = ImageLayout::nchw,
                          FreeSizes free = {});
  NetworkBuilder(const NetworkBuilder&) = delete;
  NetworkBuilder& operator=(const NetworkBuilder&) = delete;
  ~NetworkBuilder();

  /// The first input.
  [[nodiscard]] Value input() const;
  /// A further one, with the constructor's arguments.
  Value add_input(const Shape& sample, ImageLayout layout = ImageLayout::nchw, FreeSizes free = {});
  /// The same `values`, [H, W, C], in every sample.
  Value constant(const View<const float, 3>& values);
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
  /// The transposed convolution, whose `weights` are [O, KH, KW, C / groups] too: input pixel i
  /// adds its product with tap k to output pixel i * stride - padding + k * dilation.
  Value conv_transpose(Value x, const View<const float, 4>& weights,
                       const TransposedConvOptions& options = {});
  Value binary_conv_transpose(Value x, const View<const uint32_t, 4>& weights,
                              const TransposedConvOptions& options = {});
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
  /// 1 above the threshold, 0 at it and -1 below, as torch.sign. A binary layer on it runs on bits,
  /// and a second time only near the zeros.
  Value ternary_sign(Value x, PerChannel threshold = {});
  Value apply(Value x, Function function);
  Value power(Value x, float exponent);

  /// Two images or two vectors, element by element. An extent of 1 is repeated to fit the other.
  Value add(Value a, Value b);
  Value subtract(Value a, Value b);
  Value multiply(Value a, Value b);
  Value divide(Value a, Value b);
  Value maximum(Value a, Value b);
  Value minimum(Value a, Value b);

  /// Over the channels of each pixel, or over each of `groups` equal runs of them.
  Value reduce(Value x, Reduction reduction, int64_t groups = 1);
  /// The k greatest channels of each pixel, or the least, best first and ties by lowest index.
  Value top_k(Value x, int64_t k, bool largest = true);
  /// Their indices. With a k of 1, this is argmax.
  Value top_k_indices(Value x, int64_t k, bool largest = true);

  /// (x - mean) / sqrt(variance + epsilon) over each pixel's channels. Add an affine for the gain.
  Value layer_norm(Value x, float epsilon = 1e-5F);
  /// The same over all the pixels of each of `groups` equal runs of channels.
  Value group_norm(Value x, int64_t groups, float epsilon = 1e-5F);
  /// x / sqrt(mean of the squares + epsilon), over each pixel's channels.
  Value rms_norm(Value x, float epsilon = 1e-6F);
  /// x / max(sqrt(sum of the squares), epsilon), over each pixel's channels.
  Value l2_normalize(Value x, float epsilon = 1e-12F);

  Value resize(Value x, const ResizeOptions& options);
  /// Negative padding cuts the image.
  Value pad(Value x, Padding padding, PadMode mode = PadMode::constant, float value = 0);
  Value tile(Value x, Size2d repeats);
  /// `x`, whose extents are each 1 or that of `like`, repeated to the height and width of `like`.
  Value expand(Value x, Value like);
  Value depth_to_space(Value x, Size2d block, BlockOrder order = BlockOrder::channels_last);
  Value space_to_depth(Value x, Size2d block, BlockOrder order = BlockOrder::channels_last);

  /// The channels of `a` and then those of `b`, whose shapes must otherwise agree.
  Value concat(Value a, Value b);
  /// The listed channels of `x`, in that order, and `fill` for each -1 in the list. Like concat it
  /// moves floats, so put it before a sign rather than after.
  Value gather(Value x, std::span<const int64_t> channels, float fill = 0);
  Value max_pool(Value x, const PoolWindow& window = {});
  Value avg_pool(Value x, const PoolWindow& window = {});
  /// The vector of an image's elements, in the order that they have in `layout`.
  Value flatten(Value x, ImageLayout layout);
  /// The same elements, in the same channels-last order, as [C] or [H, W, C]. An extent may be
  /// the_rest, or the same_height or same_width as `like`, which is `x` by default.
  Value reshape(Value x, const Shape& shape, std::optional<Value> like = {});
  /// Over the channels. Unlike the other layers, these two are not exact; see layers.h.
  Value softmax(Value x);
  Value log_softmax(Value x);

  /// Adds an output to those of build(). If it is an image, run() writes it in `layout`. A `sample`
  /// shape with as many elements replaces its shape, and may have the extents that reshape takes.
  /// `as_integers` gives int64 in place of float32, for indices.
  void add_output(Value output, ImageLayout layout = ImageLayout::nchw,
                  const std::optional<Shape>& sample = {}, bool as_integers = false);
  /// The network from the inputs to the outputs that were added. The builder stays usable.
  [[nodiscard]] Network build() const;
  /// The network to this one output, whatever others were added.
  [[nodiscard]] Network build(Value output, ImageLayout layout = ImageLayout::nchw,
                              const std::optional<Shape>& sample = {}) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace sylvite
