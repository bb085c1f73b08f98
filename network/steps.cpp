// Lays out each operation's constants, and binds it to its operator.

#include "network/steps.h"

#include <algorithm>
#include <array>
#include <memory>

#include "network/finishing.h"
#include "network/operands.h"
#include "schedules/layers/plan.h"
#include "sylvite/binary_conv.h"
#include "sylvite/layers.h"
#include "sylvite/pack_bits.h"

namespace sylvite::network {
namespace {

void prepare_load(const Source& source, Step& step) {
  step.info.kernel = "input";
  step.scratch_bytes_per_sample = source.operation.out.elements();  // For bytes to be reordered.
}

void prepare_pointwise(const Source& source, Step& step) {
  const auto finishing = std::make_shared<const Finishing>(source, step);
  if (step.info.kernel.empty()) {
    step.info.kernel = "copy";
  }
  step.is_one_pass = true;
  step.replaceable.push_back(step.input.tensor);
  allow_bands(source.operation, step);
  step.run = [finishing](const Frame& f) { finishing->run(f.input, f); };
}

void prepare_unpack(const Source& source, Step& step) {
  step.info.kernel = "bits to floats";
  step.scratch_bytes_per_sample = source.operation.in.elements();
  step.run = [](const Frame& f) {
    const Array signs{f.scratch, f.output.extents, f.output.extents[3]};
    const int64_t pixels = f.output.is_dense() ? f.output.extents[2] : 1;
    unpack_bits(f.input.rows<const uint32_t>(), signs.rows<int8_t>(), -1, f.context);
    to_floats(signs.rows<const int8_t>(pixels), f.output.rows<float>(pixels), f.context);
  };
  finish_afterwards(source, step);
}

void prepare_float_pool(const Source& source, Step& step) {
  const Operation& operation = source.operation;
  const Window& window = operation.window;
  const bool is_max = operation.layer->kind == Kind::max_pool;
  step.info.kernel =
      (is_max ? "float max pool " : "average pool ") + text_of(window.size, window.stride, window.size);
  allow_bands(operation, step);
  step.run = [window, pooling = is_max ? layers::Pooling::max : layers::Pooling::average,
              counts_padding = operation.layer->pool.count_include_pad](const Frame& f) {
    Window band = window;
    band.padding.top = f.top.value_or(window.padding.top);
    layers::run_pool(f.input.images<const float>(), band, pooling, counts_padding,
                     f.output.images<float>(), f.context);
  };
  finish_afterwards(source, step);
}

void prepare_bit_pool(const Source& source, Step& step) {
  step.run = [window = source.operation.pool,
              flip = flips_of(source.operation.pool_comparisons)](const Frame& f) {
    max_pool_bits(f.input.images<const uint32_t>(), f.output.images<uint32_t>(), window,
                  unless_empty(flip), f.context);
  };
}

void prepare_rule(const Source& source, Step& step) {
  const Operation& operation = source.operation;
  const auto& [a, b, out] = operation.rule_shapes;
  step.info.kernel = operation.rule->text;
  if (operation.other >= 0) {
    step.other.image = Image(b);
  }
  if (operation.rule->is_by_pixel) {
    allow_bands(operation, step);
  }
  step.run = [run = operation.rule->prepare(a, b, out)](const Frame& f) {
    run({f.input.images<const float>(), f.other.images<const float>(), f.output.images<float>(),
         f.context});
  };
  finish_afterwards(source, step);
}

/// A low estimate, from what a thread does in a nanosecond at best.
double nanoseconds_of(const Step& step, Action action) {
  constexpr double elements = 8, bit_products = 2048, other_products = 64;
  return static_cast<double>(step.output.image.elements()) / elements +
         static_cast<double>(step.info.multiply_adds) /
             (action == Action::binary_conv ? bit_products : other_products);
}

}  // namespace

void allow_bands(const Operation& operation, Step& step) {
  const auto down = window_axes(operation.window, operation.in.size(), operation.out.size()).y;
  if (down.before < down.span(1) && down.cell(down.positions - 1, 0) < down.cells) {
    step.down = down;
  }
}

Step prepare(const Source& source) {
  const Operation& operation = source.operation;
  const auto port = [&](int tensor, Image image) {
    if (tensor >= 0 && source.tensors[tensor].is_bits) {
      image.channels = packed_words(image.channels);
    }
    return Port{tensor, image};
  };
  const Image& out = operation.out;
  Step step{.info = {.name = operation.name,
                     .kernel = {},
                     .shape = out.pixels() == 1 ? Shape{out.channels} : out.shape(),
                     .gives_bits = source.tensors[operation.output].is_bits},
            .input = port(operation.input, operation.in),
            .other = port(operation.other, operation.in),
            .output = port(operation.output, out),
            .reads = {},
            .encodes = {},
            .replaceable = {operation.first_addend, operation.second_addend}};
  // Later windows of a convolution still read its input.
  std::erase(step.replaceable, operation.input);
  std::ranges::remove_copy(operation.reads(), std::back_inserter(step.reads), -1);
  std::ranges::transform(operation.encodings, std::back_inserter(step.encodes), &Encoding::tensor);
  if (operation.layer != nullptr && operation.layer->is_conv()) {
    const Shape& weights = operation.layer->weights->shape;
    step.info.multiply_adds =
        Image(operation.layer->shape).elements() * weights[1] * weights[2] * weights[3];
  }
  step.nanoseconds = nanoseconds_of(step, operation.action);

  // In the order of Action.
  constexpr std::array preparations = {prepare_load,      prepare_float_conv, prepare_binary_conv,
                                       prepare_pointwise, prepare_unpack,     prepare_float_pool,
                                       prepare_bit_pool,  prepare_rule};
  preparations[static_cast<size_t>(operation.action)](source, step);
  if (!operation.thresholds.empty()) {
    append(step.info.kernel, "threshold");
  }
  if (const Window& pool = operation.pool;
      pool.size != Size2d(1) || operation.action == Action::bit_pool) {
    append(step.info.kernel, "max pool " + text_of(pool.size, pool.stride, pool.size));
  }
  return step;
}

}  // namespace sylvite::network
