// Lays out each operation's constants, and binds it to its operator.

#include "network/steps.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "network/operands.h"
#include "sylvite/binary_conv.h"
#include "sylvite/layers.h"
#include "sylvite/pack_bits.h"
#include "sylvite/reorder.h"

namespace sylvite::network {
namespace {

/// Adds what was fused to the text of a kernel.
std::string with_fused(std::string text, const Operation& operation) {
  const auto append = [&](const std::string& part) { text += (text.empty() ? "" : ", ") + part; };
  for (const Layer* layer : operation.pointwise) {
    constexpr std::array names = {"scale", "divide", "bias", "add", "PReLU", "clip"};
    const bool is_relu =
        layer->kind == Kind::clip && layer->values[0] == 0 && std::isinf(layer->values[1]);
    append(is_relu ? "ReLU" : names[static_cast<size_t>(layer->kind)]);
  }
  if (!operation.thresholds.empty()) {
    append("threshold");
  }
  if (const Window& pool = operation.pool;
      pool.size != Size2d(1) || operation.action == Action::bit_pool) {
    append("max pool " + text_of(pool.size, pool.stride, pool.size));
  }
  return text;
}

void prepare_pointwise(const Operation& operation, Step& step) {
  // A few channels would fill no vector, so a row of the image serves as one pixel.
  constexpr int64_t enough_channels = 32;
  const Image& in = operation.in;
  const int64_t pixels = in.channels < enough_channels ? in.width : 1;
  const Image image(in.height, in.width / pixels, in.channels * pixels);
  const Constants constants(operation, pixels);
  step.info.weight_bytes = constants.bytes();
  step.run = [constants, image](const Frame& f) {
    const auto& [scale, bias, slope, bounds, divide] = constants;
    PointwiseSteps steps{unless_empty(scale), divide,    unless_empty(bias), std::nullopt,
                         unless_empty(slope), bounds[0], bounds[1]};
    if (f.residual != nullptr) {
      steps.residual = rows<const float>(f.residual, f, image);
    }
    pointwise(rows<const float>(f.input, f, image), steps, rows<float>(f.output, f, image),
              *f.context);
  };
}

void prepare_threshold(const Operation& operation, Step& step) {
  step.info.weight_bytes = operation.in.channels * int64_t{sizeof(float)};
  step.run = [image = operation.in, levels = levels_of(operation.thresholds),
              flip = flips_of(operation.thresholds)](const Frame& f) {
    threshold_bits(rows<const float>(f.input, f, image), {levels, flip},
                   rows<uint32_t>(f.output, f, image), *f.context);
  };
}

void prepare_unpack(const Operation& operation, Step& step) {
  step.info.kernel = "bits to floats";
  step.scratch_bytes_per_sample = operation.in.elements();
  step.run = [image = operation.in](const Frame& f) {
    void* signs = f.scratch.data();
    const Image flat(1, 1, image.elements());
    unpack_bits(rows<const uint32_t>(f.input, f, image), rows<int8_t>(signs, f, image), -1,
                *f.context);
    to_floats(rows<const int8_t>(signs, f, flat), rows<float>(f.output, f, flat), *f.context);
  };
}

void prepare_float_pool(const Operation& operation, Step& step) {
  const PoolWindow& window = operation.layer->pool;
  const bool is_max = operation.layer->kind == Kind::max_pool;
  const Size2d size = window.kernel_size.value_or(Size2d(operation.in.height, operation.in.width));
  step.info.kernel = (is_max ? "float max pool " : "average pool ") +
                     text_of(size, window.stride.value_or(size), size);
  step.run = [window, in = operation.in, out = operation.out,
              pool = is_max ? float_max_pool : float_avg_pool](const Frame& f) {
    pool(images<const float>(f.input, f, in), images<float>(f.output, f, out), window, *f.context);
  };
}

void prepare_bit_pool(const Operation& operation, Step& step) {
  step.run = [window = operation.pool, in = operation.in, out = operation.out,
              flip = flips_of(operation.pool_comparisons)](const Frame& f) {
    max_pool_bits(images<const uint32_t>(f.input, f, in), images<uint32_t>(f.output, f, out),
                  window, unless_empty(flip), *f.context);
  };
}

void prepare_channels_first(const Operation& operation, Step& step) {
  step.info.kernel = "channels first";
  step.run = [pixels = operation.in.pixels(), channels = operation.in.channels](const Frame& f) {
    permute(View<const float, 3>(static_cast<const float*>(f.input), {f.count, pixels, channels}),
            View<float, 3>(static_cast<float*>(f.output), {f.count, channels, pixels}), {0, 2, 1},
            *f.context);
  };
}

void prepare_softmax(const Operation& operation, Step& step) {
  const bool is_plain = operation.layer->kind == Kind::softmax;
  step.info.kernel = is_plain ? "softmax" : "log softmax";
  step.run = [image = operation.in, function = is_plain ? softmax : log_softmax](const Frame& f) {
    function(rows<const float>(f.input, f, image), rows<float>(f.output, f, image), *f.context);
  };
}

/// Neighbouring channels of a gather's output that are also neighbours where they come from.
struct Run {
  enum class Source : uint8_t { fill, input, residual } source;
  int64_t from, to, count;
};

std::vector<Run> runs_of(const std::vector<int64_t>& channels, int64_t input_channels) {
  using enum Run::Source;
  std::vector<Run> runs;
  for (int64_t to = 0; to < std::ssize(channels); ++to) {
    const Run::Source copied = channels[to] < input_channels ? input : residual;
    const Run::Source source = channels[to] < 0 ? fill : copied;
    const int64_t from = channels[to] - (source == residual ? input_channels : 0);
    if (runs.empty() || runs.back().source != source ||
        (source != fill && runs.back().from + runs.back().count != from)) {
      runs.push_back({source, from, to, 0});
    }
    ++runs.back().count;
  }
  return runs;
}

void prepare_gather(const Operation& operation, Step& step) {
  const Layer& layer = *operation.layer;
  const std::vector<Run> runs = runs_of(layer.channels, operation.in.channels);
  const Image in = operation.in, out = operation.out;
  step.info.kernel = layer.other < 0 ? "gather channels" : "concat";

  // A shuffle's runs are too short to be worth a call each.
  constexpr size_t shortest_mean_run = 4;
  if (layer.other < 0 && runs.size() * shortest_mean_run > layer.channels.size()) {
    step.run = [channels = layer.channels, fill = layer.values[0], in, out](const Frame& f) {
      const auto from = rows<const float>(f.input, f, in);
      const auto to = rows<float>(f.output, f, out);
      for (int64_t pixel = 0; pixel < to.extent(0); ++pixel) {
        std::ranges::transform(channels, &to(pixel, 0), [fill, row = &from(pixel, 0)](int64_t c) {
          return c < 0 ? fill : row[c];
        });
      }
    };
    return;
  }
  step.run = [runs, fill = layer.values, in, out,
              other = Image(in.height, in.width, operation.residual_channels)](const Frame& f) {
    const auto first = rows<const float>(f.input, f, in);
    const auto second = rows<const float>(f.residual, f, other);
    const auto output = rows<float>(f.output, f, out);
    for (int64_t pixel = 0; pixel < output.extent(0); ++pixel) {
      for (const auto& [source, from, to, count] : runs) {
        if (source == Run::Source::fill) {
          std::fill_n(&output(pixel, to), count, fill[0]);
        } else {
          const auto& values = source == Run::Source::input ? first : second;
          std::copy_n(&values(pixel, from), count, &output(pixel, to));
        }
      }
    }
  };
}

void prepare_load(const Operation& operation, Step& step) {
  step.info.kernel = "input";
  step.scratch_bytes_per_sample = operation.out.elements();  // For bytes that must be reordered.
}

}  // namespace

Step prepare(const Operation& operation) {
  const Image& out = operation.out;
  Step step{{.name = operation.name,
             .kernel = {},
             .shape = out.pixels() == 1 ? Shape{out.channels} : out.shape(),
             .gives_bits = operation.gives_bits},
            operation.input,
            operation.residual,
            4 * out.pixels() * (operation.gives_bits ? packed_words(out.channels) : out.channels)};
  if (operation.layer != nullptr && operation.layer->is_conv()) {
    const Shape& weights = operation.layer->weight_shape;
    step.info.multiply_adds =
        Image(operation.layer->shape).elements() * weights[1] * weights[2] * weights[3];
  }
  // What a thread does in a nanosecond, at best.
  constexpr double bytes = 32, bit_products = 512, other_products = 64;
  step.nanoseconds = static_cast<double>(step.output_bytes) / bytes +
                     static_cast<double>(step.info.multiply_adds) /
                         (operation.action == Action::binary_conv ? bit_products : other_products);
  // In the order of Action.
  constexpr std::array preparations = {
      prepare_load,           prepare_float_conv, prepare_binary_conv, prepare_pointwise,
      prepare_threshold,      prepare_unpack,     prepare_float_pool,  prepare_bit_pool,
      prepare_channels_first, prepare_softmax,    prepare_gather};
  preparations[static_cast<size_t>(operation.action)](operation, step);
  step.info.kernel = with_fused(step.info.kernel, operation);
  return step;
}

}  // namespace sylvite::network
