// The shapes of a graph's values, for the builder and for each size that a network meets later.

#include "network/graph.h"

#include <algorithm>
#include <utility>

#include "wrappers/layers/checks.h"

namespace sylvite::network {
namespace {

/// The shape that `pattern` gives to the elements of `from`.
Shape fit(const Checks& checks, const char* name, const Shape& pattern, int most_axes,
          const Shape& from, const Image& like) {
  Shape shape = pattern;
  int rest = -1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == same_height || shape[axis] == same_width) {
      shape[axis] = shape[axis] == same_height ? like.height : like.width;
    } else if (shape[axis] == the_rest && rest < 0) {
      shape[rest = axis] = 1;
    }
  }
  const int64_t elements = Image(from).elements();
  const int64_t given = check_shape(checks, name, shape, most_axes);
  if (rest < 0 ? given != elements : elements % given != 0) {
    checks.fail(ErrorCode::bad_shape, name, " is ", to_string(pattern),
                " but must have as many elements as ", to_string(from));
  }
  if (rest >= 0) {
    shape[rest] = elements / given;
  }
  return shape;
}

Shape joined(const Checks& checks, Shape a, const Shape& b) {
  if (!std::equal(a.begin(), a.end() - 1, b.begin(), b.end() - 1)) {
    checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(b),
                " but must differ only in its channels from the shape of a, ", to_string(a));
  }
  a[a.size() - 1] += Image(b).channels;
  return a;
}

}  // namespace

int64_t check_shape(const Checks& checks, const char* name, const Shape& shape, int most_axes) {
  if (shape.size() < 1 || shape.size() > most_axes || std::ranges::min(shape) < 1) {
    checks.fail(ErrorCode::bad_shape, name, " is ", to_string(shape), " but must have from 1 to ",
                most_axes, " extents, each at least 1");
  }
  const int64_t elements = checks.extents(name, shape);
  if (elements > max_layer_elements) {
    checks.fail(ErrorCode::too_large, name, " is ", to_string(shape), " but must have at most ",
                max_layer_elements, " elements");
  }
  return elements;
}

void check_per_channel(const Checks& checks, const char* name, size_t values, const Shape& shape) {
  if (const int64_t channels = Image(shape).channels;
      values != 1 && std::cmp_not_equal(values, channels)) {
    checks.fail(ErrorCode::bad_shape, name, " has ", values,
                " elements but must have 1, or one for each of the ", channels, " channels");
  }
}

void check_rank(const Checks& checks, const Shape& shape, int rank) {
  if (shape.size() != rank) {
    checks.fail(ErrorCode::bad_shape, "x has shape ", to_string(shape), " but must be ",
                rank == 1 ? "a vector; flatten it first" : "an image; reshape it first");
  }
}

Shape Input::image() const {
  const int last = sample.size() - 1, first = layout == ImageLayout::nchw ? 1 : 0;
  return last == 0 ? sample
                   : Shape{last == 1 ? 1 : sample[first], sample[first + last - 1],
                           sample[first == 1 ? 0 : last]};
}

bool Input::is_free(int axis) const {
  const int width = sample.size() - (layout == ImageLayout::nchw ? 1 : 2);
  return (free.width && axis == width) || (free.height && axis == width - 1);
}

Shape Graph::shape_of(const Checks& checks, const Layer& layer) const {
  const auto shape = [&](int index) { return index < 0 ? Shape() : layers[index].shape; };
  const Shape x = shape(layer.input), second = shape(std::max(layer.other, layer.like));
  switch (layer.kind) {
    case Kind::add:
    case Kind::multiply:
    case Kind::rule: {
      const Shape out = layer.rule->shape(checks, x, second);
      check_shape(checks, "the result's shape", out, 3);
      return out;
    }
    case Kind::input:
      return layer.shape;
    case Kind::conv:
    case Kind::binary_conv: {
      const Shape out =
          layers::conv_shape(checks, Image(x).shape(), layer.weights->shape, layer.conv);
      return layer.weights->is_dense ? Shape{out[2]} : out;
    }
    case Kind::max_pool:
    case Kind::avg_pool:
      check_rank(checks, x, 3);
      return layers::pool_shape(checks, x, layer.pool);
    case Kind::concat: {
      const Shape out = joined(checks, x, second);
      check_shape(checks, "the result's shape", out, 3);
      return out;
    }
    case Kind::reshape:
    case Kind::flatten_channels_first:
      return fit(checks, "shape", layer.pattern, 3, x, Image(layer.like < 0 ? x : second));
    case Kind::clip:
      return x;
    default:
      check_per_channel(checks, "a constant", layer.values.size(), x);
      return x;
  }
}

Shape Graph::shape_of(const Checks& checks, const Output& output) const {
  const Shape& x = layers[output.layer].shape;
  if (output.pattern.has_value() && output.pattern->size() == 0 && Image(x).elements() == 1) {
    return {};  // One number for each sample.
  }
  if (output.pattern.has_value()) {
    return fit(checks, "sample", *output.pattern, max_rank - 1, x, Image(x));
  }
  return x.size() == 3 && output.layout == ImageLayout::nchw ? Shape{x[2], x[0], x[1]} : x;
}

Graph Graph::pruned() const {
  std::vector<bool> is_needed(layers.size());
  for (const Output& output : outputs) {
    is_needed[output.layer] = true;
  }
  for (size_t index = layers.size(); index-- > 0;) {
    const Layer& layer = layers[index];
    is_needed[index] = is_needed[index] || layer.kind == Kind::input;
    for (const int earlier : {layer.input, layer.other, layer.like}) {
      if (is_needed[index] && earlier >= 0) {
        is_needed[earlier] = true;
      }
    }
  }
  Graph kept{{}, inputs, outputs};
  std::vector<int> places(layers.size());
  const auto move = [&](int& index) { index = index < 0 ? index : places[index]; };
  for (size_t index = 0; index < layers.size(); ++index) {
    if (is_needed[index]) {
      places[index] = static_cast<int>(kept.layers.size());
      Layer& layer = kept.layers.emplace_back(layers[index]);
      for (int* earlier : {&layer.input, &layer.other, &layer.like}) {
        move(*earlier);
      }
    }
  }
  std::ranges::for_each(kept.inputs, move, &Input::layer);
  std::ranges::for_each(kept.outputs, move, &Output::layer);
  return kept;
}

}  // namespace sylvite::network
