// The builder's layers that move or blend pixels.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "network/builder_state.h"
#include "network/layer_parts.h"
#include "schedules/resample/plan.h"
#include "sylvite/reorder.h"

namespace sylvite {
namespace {

using network::check_enum;
using network::check_image;
using network::check_range;
using network::Operands;
using network::Rule;

Shape checked_result(const Checks& checks, const Shape& shape) {
  layers::check_size(checks, "the result", shape, 3);
  return shape;
}

void check_sizes(const Checks& checks, const char* name, Size2d size) {
  check_range(checks, name, size.y, 1, max_layer_elements);
  check_range(checks, name, size.x, 1, max_layer_elements);
}

template <class Resampler>
Rule::Run running(Resampler resampler) {
  return [own = std::move(resampler)](const Operands& o) { own.run(o.a, o.out, o.context); };
}

/// `source(position)` for each position of the result.
template <class Source>
std::vector<int32_t> table_of(int64_t positions, const Source& source) {
  std::vector<int32_t> table(positions);
  for (int64_t position = 0; position < positions; ++position) {
    table[position] = static_cast<int32_t>(source(position));
  }
  return table;
}

/// One axis of a resize. Its arithmetic is in float, as ONNX Runtime's is, since the rounding
/// decides which of two equally near pixels is picked.
struct ResizedAxis {
  [[nodiscard]] float coordinate(int64_t position) const {
    const auto at = static_cast<float>(position);
    switch (options.coordinates) {
      case Coordinates::asymmetric:
        return at / scale;
      case Coordinates::align_corners:
        return positions == 1
                   ? 0
                   : at * static_cast<float>(cells - 1) / static_cast<float>(positions - 1);
      case Coordinates::pytorch_half_pixel:
        return positions == 1 ? 0 : (at + 0.5F) / scale - 0.5F;
      default:
        return (at + 0.5F) / scale - 0.5F;
    }
  }

  /// Within the image. An axis that is not scaled is exact even where floats are too coarse.
  [[nodiscard]] double place(int64_t position) const {
    const double at = scale == 1 ? static_cast<double>(position) : coordinate(position);
    return std::clamp(at, 0.0, static_cast<double>(cells - 1));
  }

  [[nodiscard]] std::vector<int32_t> nearest() const {
    return table_of(positions, [&](int64_t position) {
      const double at = place(position);
      switch (options.nearest) {
        case Nearest::floor:
          return std::floor(at);
        case Nearest::ceil:
          return std::ceil(at);
        case Nearest::round_prefer_ceil:
          return std::floor(at + 0.5);
        default:
          return std::ceil(at - 0.5);
      }
    });
  }

  [[nodiscard]] resample::Blends blends() const {
    resample::Blends blends;
    for (int64_t position = 0; position < positions; ++position) {
      const double at = place(position);
      const auto first = static_cast<int32_t>(at);
      blends.first.push_back(first);
      blends.second.push_back(static_cast<int32_t>(std::ceil(at)));
      blends.weight.push_back(static_cast<float>(at - first));
    }
    return blends;
  }

  const ResizeOptions& options;
  int64_t cells, positions;
  float scale;
};

Shape resized_shape(const Checks& checks, const ResizeOptions& options, const Shape& x,
                    const Shape& like) {
  check_image(checks, "x", x);
  if (options.size.has_value()) {
    return checked_result(checks, {options.size->y, options.size->x, x[2]});
  }
  if (options.like.has_value()) {
    check_image(checks, "like", like);
    return checked_result(checks, {like[0], like[1], x[2]});
  }
  const auto scaled = [](int64_t cells, float scale) {
    const float size = std::min(static_cast<float>(cells) * scale, static_cast<float>(max_extent));
    return scale == 1 ? cells : static_cast<int64_t>(size);
  };
  return checked_result(checks,
                        {scaled(x[0], options.scale_y), scaled(x[1], options.scale_x), x[2]});
}

Rule::Run prepare_resize(const ResizeOptions& options, const Shape& x, const Shape& out) {
  // As in ONNX Runtime and PyTorch, a scale that changes no size changes no pixel.
  const bool uses_scales = !options.size.has_value() && !options.like.has_value() && x != out;
  const auto along = [&](int axis, float scale) {
    const float ratio = static_cast<float>(out[axis]) / static_cast<float>(x[axis]);
    return ResizedAxis{options, x[axis], out[axis], uses_scales ? scale : ratio};
  };
  const ResizedAxis down = along(0, options.scale_y), across = along(1, options.scale_x);
  if (options.sampling == Sampling::nearest) {
    return running(resample::Picking{down.nearest(), across.nearest()});
  }
  return running(resample::Interpolation(down.blends(), across.blends()));
}

/// The cells that negative padding leaves. The rest of the padding extends just those.
int64_t cells_kept(int64_t cells, int64_t before, int64_t after) {
  return cells + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
}

std::vector<int32_t> padded_axis(int64_t cells, int64_t before, int64_t after, PadMode mode) {
  const int64_t first = std::max<int64_t>(-before, 0), kept = cells_kept(cells, before, after);
  const auto modulo = [](int64_t value, int64_t period) {
    return (value % period + period) % period;
  };
  return table_of(cells + before + after, [&](int64_t position) -> int64_t {
    const int64_t at = position - before - first;
    switch (mode) {
      case PadMode::edge:
        return first + std::clamp<int64_t>(at, 0, kept - 1);
      case PadMode::wrap:
        return first + modulo(at, kept);
      case PadMode::reflect:
        return first + (kept == 1 ? 0 : kept - 1 - std::abs(modulo(at, 2 * kept - 2) - kept + 1));
      default:
        return at >= 0 && at < kept ? first + at : -1;
    }
  });
}

/// Fills the result with copies of the image.
Rule::Run prepare_repeats(const Shape& x, const Shape& /*like*/, const Shape& out) {
  const auto along = [&](int axis) {
    return table_of(out[axis], [&](int64_t position) { return position % x[axis]; });
  };
  return running(resample::Picking{along(0), along(1)});
}

/// A deep image and the wide one with the same elements, as arrays with the same six axes.
struct Blocks {
  /// [N, H, W, block height, block width, C], or with C before the block.
  template <class T>
  [[nodiscard]] View<T, 6> deep(const View<T, 4>& images) const {
    const auto [count, height, width, depth] = images.extents();
    const int64_t channels = depth / (size.y * size.x);
    const std::array<int64_t, 3> pixel = order == BlockOrder::channels_last
                                             ? std::array{size.y, size.x, channels}
                                             : std::array{channels, size.y, size.x};
    return {
        images.data(),
        {count, height, width, pixel[0], pixel[1], pixel[2]},
        {images.stride(0), images.stride(1), images.stride(2), pixel[1] * pixel[2], pixel[2], 1}};
  }

  /// [N, H, block height, W, block width, C].
  template <class T>
  [[nodiscard]] View<T, 6> wide(const View<T, 4>& images) const {
    const auto [count, height, width, channels] = images.extents();
    const int64_t row = images.stride(1), pixel = images.stride(2);
    return {images.data(),
            {count, height / size.y, size.y, width / size.x, size.x, channels},
            {images.stride(0), size.y * row, row, size.x * pixel, pixel, 1}};
  }

  void to_space(const Operands& o) const {
    const bool is_last = order == BlockOrder::channels_last;
    permute(deep(o.a), wide(o.out), is_last ? Shape{0, 1, 3, 2, 4, 5} : Shape{0, 1, 4, 2, 5, 3},
            o.context);
  }

  void to_depth(const Operands& o) const {
    const bool is_last = order == BlockOrder::channels_last;
    permute(wide(o.a), deep(o.out), is_last ? Shape{0, 1, 3, 2, 4, 5} : Shape{0, 1, 3, 5, 2, 4},
            o.context);
  }

  [[nodiscard]] std::string text() const {
    return std::to_string(size.y) + "x" + std::to_string(size.x);
  }

  Size2d size;
  BlockOrder order;
};

Blocks checked_blocks(const Checks& checks, const Shape& x, Size2d block, BlockOrder order) {
  check_image(checks, "x", x);
  check_sizes(checks, "block", block);
  check_enum(checks, "order", order, BlockOrder::channels_first);
  return {block, order};
}

}  // namespace

Value NetworkBuilder::resize(Value x, const ResizeOptions& options) {
  const Checks checks("resize");
  check_enum(checks, "sampling", options.sampling, Sampling::linear);
  check_enum(checks, "coordinates", options.coordinates, Coordinates::asymmetric);
  check_enum(checks, "nearest", options.nearest, Nearest::ceil);
  if (options.size.has_value()) {
    check_sizes(checks, "size", *options.size);
  }
  for (const auto& [name, scale] : {std::pair{"scale_y", options.scale_y}, {"scale_x", options.scale_x}}) {
    if (!std::isfinite(scale) || scale <= 0) {
      checks.fail(ErrorCode::bad_value, name, " is ", scale, " but must be positive and finite");
    }
  }
  std::ignore = state_->layer(checks, x);
  std::ignore = state_->layer(checks, options.like.value_or(x), "like");
  Rule rule{.text = options.sampling == Sampling::nearest ? "nearest resize" : "linear resize",
            .shape = [options](const Checks& caller, const Shape& a,
                               const Shape& b) { return resized_shape(caller, options, a, b); },
            .prepare = [options](const Shape& a, const Shape& /*b*/,
                                 const Shape& out) { return prepare_resize(options, a, out); },
            .only_measures_b = true};
  return state_->append(checks, std::move(rule), x,
                        options.size.has_value() ? std::nullopt : options.like);
}

Value NetworkBuilder::pad(Value x, Padding padding, PadMode mode, float value) {
  constexpr std::array names = {"pad", "pad by reflection", "pad with the edge", "pad by wrapping"};
  const Checks checks("pad");
  check_image(checks, "x", state_->layer(checks, x).shape);
  for (const int64_t side : {padding.top, padding.left, padding.bottom, padding.right}) {
    check_range(checks, "padding", side, -max_layer_elements, max_layer_elements);
  }
  check_enum(checks, "mode", mode, PadMode::wrap);
  network::check_finite_number(checks, "value", value);
  if (padding == Padding(0)) {
    return x;
  }
  const auto padded = [padding, mode](const Checks& caller, const Shape& a, const Shape& /*b*/) {
    const auto [top, left, bottom, right] = padding;
    if (mode != PadMode::constant &&
        std::min(cells_kept(a[0], top, bottom), cells_kept(a[1], left, right)) < 1) {
      caller.fail(ErrorCode::bad_shape, "padding is ", to_string(Shape{top, left, bottom, right}),
                  " but must leave a pixel of x to repeat, whose shape is ", to_string(a));
    }
    return checked_result(caller, {a[0] + top + bottom, a[1] + left + right, a[2]});
  };
  const auto prepare = [padding, mode, value](const Shape& a, const Shape&, const Shape&) {
    return running(resample::Picking{padded_axis(a[0], padding.top, padding.bottom, mode),
                                     padded_axis(a[1], padding.left, padding.right, mode), value});
  };
  const bool only_cuts = std::max({padding.top, padding.left, padding.bottom, padding.right}) <= 0;
  const char* text = only_cuts ? "crop" : names.at(static_cast<size_t>(mode));
  return state_->append(checks, Rule{text, padded, prepare}, x);
}

Value NetworkBuilder::tile(Value x, Size2d repeats) {
  const Checks checks("tile");
  check_sizes(checks, "repeats", repeats);
  const auto tiled = [repeats](const Checks& caller, const Shape& a, const Shape& /*b*/) {
    check_image(caller, "x", a);
    return checked_result(caller, {a[0] * repeats.y, a[1] * repeats.x, a[2]});
  };
  return state_->append(checks, Rule{"tile", tiled, prepare_repeats}, x);
}

Value NetworkBuilder::expand(Value x, Value like) {
  const Checks checks("expand");
  check_image(checks, "x", state_->layer(checks, x).shape);
  check_image(checks, "like", state_->layer(checks, like, "like").shape);
  const auto expanded = [](const Checks& caller, const Shape& a, const Shape& b) {
    if ((a[0] != 1 && a[0] != b[0]) || (a[1] != 1 && a[1] != b[1])) {
      caller.fail(ErrorCode::bad_shape, "x has shape ", to_string(a),
                  " but its height and width must each be 1 or that of like, ", to_string(b));
    }
    return checked_result(caller, {b[0], b[1], a[2]});
  };
  Rule rule{
      .text = "expand", .shape = expanded, .prepare = prepare_repeats, .only_measures_b = true};
  return state_->append(checks, std::move(rule), x, like);
}

Value NetworkBuilder::depth_to_space(Value x, Size2d block, BlockOrder order) {
  const Checks checks("depth_to_space");
  const Blocks blocks = checked_blocks(checks, state_->layer(checks, x).shape, block, order);
  if (block == Size2d(1)) {
    return x;
  }
  const auto wide = [blocks](const Checks& caller, const Shape& a, const Shape& /*b*/) {
    const auto [height, width] = blocks.size;
    if (a[2] % (height * width) != 0) {
      caller.fail(ErrorCode::bad_shape, "x has ", a[2],
                  " channels but must have a multiple of the pixels of a block, ", blocks.text());
    }
    return Shape{a[0] * height, a[1] * width, a[2] / (height * width)};
  };
  const auto prepare = network::always([blocks](const Operands& o) { blocks.to_space(o); });
  return state_->append(checks, Rule{"depth to space " + blocks.text(), wide, prepare}, x);
}

Value NetworkBuilder::space_to_depth(Value x, Size2d block, BlockOrder order) {
  const Checks checks("space_to_depth");
  const Blocks blocks = checked_blocks(checks, state_->layer(checks, x).shape, block, order);
  if (block == Size2d(1)) {
    return x;
  }
  const auto deep = [blocks](const Checks& caller, const Shape& a, const Shape& /*b*/) {
    const auto [height, width] = blocks.size;
    if (a[0] % height != 0 || a[1] % width != 0) {
      caller.fail(ErrorCode::bad_shape, "x has shape ", to_string(a),
                  " but its height and width must be multiples of the block's, ", blocks.text());
    }
    return Shape{a[0] / height, a[1] / width, a[2] * height * width};
  };
  const auto prepare = network::always([blocks](const Operands& o) { blocks.to_depth(o); });
  return state_->append(checks, Rule{"space to depth " + blocks.text(), deep, prepare}, x);
}

}  // namespace sylvite
