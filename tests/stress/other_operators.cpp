// The operators on bytes, floats and quaternions, and those that move any type.

#include <array>
#include <climits>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "sylvite/sylvite.h"
#include "tests/cases/image_to_tensor/case.h"
#include "tests/cases/layers/case.h"
#include "tests/cases/patches/case.h"
#include "tests/cases/pool/case.h"
#include "tests/cases/quaternion/case.h"
#include "tests/cases/reorder/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::PatchForm;
using cases::QuaternionOperator;
using cases::RowLayer;

constexpr Type word = type_of<uint32_t>, real = type_of<float>;
constexpr WindowRules pool_windows{.pads_less_than_its_size = true};

template <bool ByLetters>
Operation draw_permute(Draw& draw) {
  cases::PermuteSpec spec{draw.shape(2),    {},
                          draw.any_type(),  draw.placement(),
                          draw.placement(), draw.among({1, 1, 1, 1, -1, 2, 3, -4})};
  const int rank = spec.shape.size();
  for (int axis = 0; axis < rank; ++axis) {
    spec.axes.push_back(axis);
    std::swap(spec.axes[axis], spec.axes[static_cast<int>(draw.random.between(0, axis))]);
  }
  const auto call = [=](Arguments& a) {
    if constexpr (ByLetters) {
      const std::string source("NCHWabcd", rank);
      std::string target;
      for (const int64_t axis : spec.axes) {
        target += source[axis];
      }
      reorder(a["x"], a["out"], a.value(source, {"", source + 'N', source + 'z'}),
              a.value(target, {target.substr(1), 'z' + target.substr(1), target + target}),
              a.context);
    } else {
      Shape axes;
      for (const int64_t axis : spec.axes) {
        axes.push_back(a.number(axis, -rank, rank - 1));
      }
      permute(a["x"], a["out"], axes, a.context);
    }
  };
  const int traits = rank > 1 && spec.axes[0] == 0 ? batched : 0;
  return {{{"x", spec.type, spec.shape, traits | any_strides},
           {"out", spec.type, permute_shape(spec.shape, spec.axes), traits | output}},
          call,
          checked_by<cases::PermuteCase>(spec)};
}

Operation draw_image_to_tensor(Draw& draw) {
  const int64_t channels = draw.among({1, 2, 3, 3, 3, 4, 4, 5, 9});
  const Shape s = draw.sizes({3, 100, 700}, 2 * channels);
  const cases::ImageSpec spec{s[0],
                              s[1],
                              s[2],
                              channels,
                              cases::random_image_options(channels, draw.random),
                              static_cast<cases::Framing>(draw.random() % 4),
                              draw.placement(),
                              draw.placement()};
  return {{{"image", type_of<uint8_t>, {s[0], s[1], s[2], channels}, batched | any_strides},
           {"out", real, {s[0], channels, s[1], s[2]}, batched | output}},
          [=](Arguments& a) {
            const ImageOptions& o = spec.options;
            const std::vector<float> too_many(channels + 1, 1);
            image_to_tensor(a["image"], a["out"],
                            {a.value(o.scale, {NAN, 1e21, -1e-21, INFINITY}),
                             a.value(o.mean, {too_many, {NAN}, {INFINITY}}),
                             a.value(o.std, {too_many, {NAN}, {0.0F}, {-0.0F}}), o.swap_rb},
                            a.context);
          },
          checked_by<cases::ImageToTensorCase>(spec)};
}

template <bool Folds, bool Wraps>
Operation draw_patches(Draw& draw) {
  const Geometry g = draw.geometry({.dilates = true, .takes_vast_padding = true}, {70, 1}, 2);
  cases::PatchSpec spec{
      {g.images, g.channels[0], g.image.y, g.image.x},
      g.window,
      cases::all_patch_forms[(Wraps ? 2 : 0) + draw.random() % 2],
      Folds ? cases::summable_types[draw.random() % cases::summable_types.size()] : draw.any_type(),
      draw.among({Reduce::sum, Reduce::mean}),
      draw.placement(),
      draw.random()};
  const Type image_type = Folds ? cases::random_folded_type(draw.random, spec) : spec.type;
  spec.folded_type = image_type;
  const bool is_nhwc = spec.form == PatchForm::nhwc, is_column = spec.form == PatchForm::columns;
  const PatchLayout layout = is_nhwc ? PatchLayout::nhwc : PatchLayout::nchw;
  const Shape image =
      is_nhwc ? Shape{g.images, g.image.y, g.image.x, g.channels[0]} : Shape(spec.image);
  const auto call = [=](Arguments& a) {
    const AnyView &x = a["image"], &patches = a["patches"];
    const Window w = window(a, spec.window);
    if constexpr (Folds && Wraps) {
      wrap(patches, x, w, {is_column, a.enumerator(spec.reduce)}, a.context);
    } else if constexpr (Folds) {
      fold(patches, x, w, {a.enumerator(layout), a.enumerator(spec.reduce)}, a.context);
    } else if constexpr (Wraps) {
      unwrap(x, patches, w, {is_column, 1}, a.context);
    } else {
      const bool holds_any = spec.type.bytes >= 8 && spec.type.kind >= TypeKind::ieee_float;
      const FillValue fill = holds_any ? 1 : a.value(1.0, {1e300, -1e300});
      unfold(x, patches, w, {a.enumerator(layout), fill}, a.context);
    }
  };
  return {
      {{"image", image_type, image, batched | free_shape | (Folds ? output : 0)},
       {"patches", spec.type,
        Wraps ? unwrap_shape(image, g.window, is_column) : unfold_shape(image, g.window, layout),
        batched | (Folds ? 0 : output)}},
      call,
      checked_by<std::conditional_t<Folds, cases::FoldCase, cases::UnfoldCase>>(spec)};
}

PoolWindow draw_pool_window(Draw& draw, const Geometry& g) {
  if (draw.one_in(10)) {
    return {};
  }
  return {g.window.size, g.window.stride, g.window.padding, draw.one_in(2), draw.one_in(2)};
}

template <class Options>
Options with_window(Arguments& a, Options options) {
  for (std::optional<Size2d>* size : {&options.kernel_size, &options.stride}) {
    if (size->has_value()) {
      *size = pair(a, **size);
    }
  }
  options.padding = padding(a, options.padding);
  return options;
}

template <bool IsMax>
Operation draw_pool(Draw& draw) {
  const Geometry g = draw.geometry(pool_windows, {300, 1}, 1);
  const PoolWindow w = draw_pool_window(draw, g);
  cases::PoolSpec spec = cases::varied({g.images,
                                        g.image.y,
                                        g.image.x,
                                        g.channels[0],
                                        IsMax,
                                        {w.kernel_size, w.stride, w.padding, w.ceil_mode},
                                        draw.among({PoolLayout::nhwc, PoolLayout::nchw})},
                                       draw.random);
  const int64_t lowest = spec.type == type_of<int8_t> ? INT8_MIN : 0, highest = lowest + UINT8_MAX;
  if (spec.options.rounding == Rounding::nearest_even && draw.one_in(4)) {
    spec.options.quantization = FixedPointQuantization{
        draw.random.between(lowest, highest), draw.random.between(lowest, highest),
        draw.among({1 << 30, INT32_MAX, static_cast<int32_t>(draw.random.between(1, INT32_MAX))}),
        draw.among({0, 0, 1, 1, -1, -3, 5, 40, -40, INT32_MIN, INT32_MAX})};
  }
  const auto call = [=](Arguments& a) {
    PoolOptions options = with_window(a, spec.options);
    const auto code = [&](int64_t& value) { value = a.number(value, lowest, highest); };
    if (auto* scales = std::get_if<Quantization>(&options.quantization)) {
      scales->scale = a.value(scales->scale, {0.0F, -1.0F, 1e-40F, NAN, INFINITY});
      scales->out_scale = a.value(scales->out_scale, {0.0F, -1.0F, 1e-40F, NAN, INFINITY});
      code(scales->zero_point);
    } else {
      auto& fixed = std::get<FixedPointQuantization>(options.quantization);
      fixed.multiplier = a.value(fixed.multiplier, {0, INT32_MIN});
      code(fixed.input_offset);
      code(fixed.output_offset);
    }
    options.clamp = a.value(options.clamp, {Clamp{2, 1}, Clamp{lowest - 1, 1}, Clamp{1, 256}});
    options.rounding = a.enumerator(options.rounding);
    (IsMax ? max_pool2d : avg_pool2d)(a["x"], a["out"], a.enumerator(spec.layout), options,
                                      a.context);
  };
  return {{{"x", spec.type, spec.shape(), batched | free_shape},
           {"out", spec.type, avg_pool2d_shape(spec.shape(), spec.layout, spec.options),
            batched | output}},
          call,
          checked_by<cases::PoolCase>(spec)};
}

template <QuaternionOperator Op>
Operation draw_quaternions(Draw& draw) {
  using enum QuaternionOperator;
  const Geometry g = draw.geometry({.takes_vast_padding = true}, {40, 40}, 16);
  const cases::QuaternionSpec spec{
      .images = g.images,
      .height = g.image.y,
      .width = g.image.x,
      .in_channels = g.channels[0],
      .out_channels = g.channels[1],
      .kernel = g.window.size,
      .options = {g.window.stride, g.window.padding,
                  draw.among({WeightSide::right, WeightSide::left}),
                  draw.among({Precision::float64, Precision::float32})},
      .op = Op,
      .placement = draw.placement(),
      .seed = draw.random()};
  const auto call = [=](Arguments& a) {
    const QuaternionOptions& o = spec.options;
    const QuaternionOptions options{pair(a, o.stride), padding(a, o.padding),
                                    a.enumerator(o.weight_side), a.enumerator(o.precision)};
    const auto x = a.view<float, 5>("x"), y = a.view<float, 5>("y"), w = a.view<float, 5>("w");
    switch (Op) {
      case conv:
        return quaternion_conv2d(x, w, y, options, a.context);
      case conv_input_grad:
        return quaternion_conv2d_input_grad(y, w, x, options, a.context);
      case transposed:
        return quaternion_conv_transpose2d(y, w, x, options, a.context);
      case transposed_input_grad:
        return quaternion_conv_transpose2d_input_grad(x, w, y, options, a.context);
      default:
        return quaternion_conv2d_weight_grad(x, y, w, Op != weight_grad, options, a.context);
    }
  };
  constexpr int to_x = Op == conv_input_grad || Op == transposed ? output : 0;
  constexpr int to_y = Op == conv || Op == transposed_input_grad ? output : 0;
  return {{{"x", real, spec.x_shape(), batched | free_shape | to_x},
           {"y", real, spec.y_shape(), batched | to_y},
           {"w", real, spec.w_shape(), free_shape | (output - to_x - to_y)}},
          call,
          checked_by<cases::QuaternionCase>(spec)};
}

template <bool Thresholded>
Operation draw_float_conv(Draw& draw) {
  const int64_t groups = !Thresholded && draw.one_in(3) ? draw.sizes({40})[0] : 1;
  const bool is_depthwise = groups > 1 && draw.one_in(2);
  const Geometry g =
      draw.geometry({.dilates = true}, {is_depthwise ? 1 : 40, is_depthwise ? 1 : 80}, 1);
  const Size2d size = g.positions();
  const auto pool = [&](int64_t most) {
    return Thresholded ? draw.random.between(1, std::min<int64_t>(most, 3)) : 1;
  };
  const cases::FloatConvSpec spec{.x = {g.images, g.image.y, g.image.x, groups * g.channels[0]},
                                  .filters = groups * g.channels[1],
                                  .size = g.window.size,
                                  .options = {g.window.stride, g.window.padding, g.window.dilation,
                                              groups, draw.among({0.0F, 0.0F, 1.0F, -1.0F, 0.5F})},
                                  .thresholded = Thresholded,
                                  .pool = {pool(size.y), pool(size.x)},
                                  .values = static_cast<cases::LayerValues>(draw.random() % 4),
                                  .largest_weight = draw.among({0, 1, 1, 3, 127}),
                                  .placement = draw.placement()};
  const auto prepare = [=](Arguments& a) {
    const ConvOptions& o = spec.options;
    std::optional<Thresholds> thresholds;
    if constexpr (Thresholded) {
      thresholds = {a.view<const float, 1>("levels"), a.view<const uint32_t, 1>("flip")};
    }
    return FloatConv({a.number(spec.x[1], 1), a.number(spec.x[2], 1), a.number(spec.x[3], 1)},
                     a.view<const float, 4>("weights"),
                     {pair(a, o.stride), padding(a, o.padding), pair(a, o.dilation),
                      a.number(groups, 1), a.value(o.pad_value, {NAN, INFINITY})},
                     thresholds, pair(a, spec.pool));
  };
  const int64_t width = Thresholded ? packed_words(spec.filters) : spec.filters;
  return {{{"x", real, spec.x, batched | dense},
           {"weights", real, {spec.filters, spec.size.y, spec.size.x, g.channels[0]}, free_shape},
           {"levels", real, {spec.filters}, only_if(Thresholded)},
           {"flip", word, {width}, zeros | only_if(Thresholded)},
           {"out",
            Thresholded ? word : real,
            {g.images, size.y / spec.pool.y, size.x / spec.pool.x, width},
            batched | dense | output}},
          [=](Arguments& a) {
            const FloatConv& conv = a.prepared([&] { return prepare(a); });
            std::vector<std::byte> scratch(std::min<int64_t>(conv.scratch_bytes(), 1 << 28));
            conv.run(a.view<const float, 4>("x"), a["out"], scratch, a.context);
          },
          checked_by<cases::FloatConvCase>(spec)};
}

template <RowLayer Layer>
Operation draw_row_layer(Draw& draw) {
  const Shape s = draw.sizes({200, 600}, 8);
  cases::RowLayerSpec spec{Layer, s[0], s[1], {}, draw.placement()};
  for (const char step : {draw.among({'m', 'd'}), 'b', 'r', 's', 'c'}) {
    spec.steps.append(Layer == RowLayer::pointwise && draw.one_in(2) ? 1 : 0, step);
  }
  const auto has = [=](char step) { return spec.steps.find(step) != std::string::npos; };
  constexpr bool is_bytes = Layer == RowLayer::uint8 || Layer == RowLayer::int8;
  constexpr bool is_bits = Layer == RowLayer::threshold;
  using Byte = std::conditional_t<Layer == RowLayer::int8, int8_t, uint8_t>;
  using In = std::conditional_t<is_bytes, Byte, float>;
  using Out = std::conditional_t<is_bits, uint32_t, float>;
  const auto call = [=](Arguments& a) {
    const auto x = a.view<const In, 2>("x");
    const auto out = a.view<Out, 2>("out");
    if constexpr (is_bytes) {
      to_floats(x, out, a.context);
    } else if constexpr (is_bits) {
      threshold_bits(x, {a.view<const float, 1>("levels"), a.view<const uint32_t, 1>("flip")}, out,
                     a.context);
    } else if constexpr (Layer == RowLayer::pointwise) {
      pointwise(x,
                {a.optional<float, 1>("scale"), has('d'), a.optional<float, 1>("bias"),
                 a.optional<float, 2>("residual"), a.optional<float, 1>("slope"),
                 a.value(-20.0F, {NAN, 21.0F}), a.value(20.0F, {NAN, -INFINITY})},
                out, a.context);
    } else {
      (Layer == RowLayer::softmax ? softmax : log_softmax)(x, out, a.context);
    }
  };
  return {{{"x", type_of<In>, s, batched | (is_bits ? free_shape : 0)},
           {"scale", real, {s[1]}, only_if(has('m') || has('d'))},
           {"bias", real, {s[1]}, only_if(has('b'))},
           {"residual", real, s, batched | only_if(has('r'))},
           {"slope", real, {s[1]}, only_if(has('s'))},
           {"levels", real, {s[1]}, only_if(is_bits)},
           {"flip", word, {packed_words(s[1])}, zeros | only_if(is_bits)},
           {"out", type_of<Out>, {s[0], is_bits ? packed_words(s[1]) : s[1]}, batched | output}},
          call,
          checked_by<cases::RowLayerCase>(spec)};
}

template <bool Average>
Operation draw_float_pool(Draw& draw) {
  const Geometry g = draw.geometry(pool_windows, {80, 1}, 4);
  const cases::FloatPoolSpec spec{{g.images, g.image.y, g.image.x, g.channels[0]},
                                  Average,
                                  draw_pool_window(draw, g),
                                  draw.placement()};
  const Shape out = float_pool_shape({g.image.y, g.image.x, g.channels[0]}, spec.window);
  return {{{"x", real, spec.x, batched | free_shape},
           {"out", real, {g.images, out[0], out[1], out[2]}, batched | output}},
          [=](Arguments& a) {
            (Average ? float_avg_pool : float_max_pool)(a.view<const float, 4>("x"),
                                                        a.view<float, 4>("out"),
                                                        with_window(a, spec.window), a.context);
          },
          checked_by<cases::FloatPoolCase>(spec)};
}

constexpr auto operators = std::to_array<Operator>({
    {"permute", draw_permute<false>},
    {"reorder", draw_permute<true>},
    {"image_to_tensor", draw_image_to_tensor},
    {"unfold", draw_patches<false, false>},
    {"fold", draw_patches<true, false>},
    {"unwrap", draw_patches<false, true>},
    {"wrap", draw_patches<true, true>},
    {"avg_pool2d", draw_pool<false>},
    {"max_pool2d", draw_pool<true>},
    {"quaternion_conv2d", draw_quaternions<QuaternionOperator::conv>},
    {"quaternion_conv2d_input_grad", draw_quaternions<QuaternionOperator::conv_input_grad>},
    {"quaternion_conv_transpose2d", draw_quaternions<QuaternionOperator::transposed>},
    {"quaternion_conv_transpose2d_input_grad",
     draw_quaternions<QuaternionOperator::transposed_input_grad>},
    {"quaternion_conv2d_weight_grad", draw_quaternions<QuaternionOperator::weight_grad>},
    {"quaternion_conv2d_weight_grad, transposed",
     draw_quaternions<QuaternionOperator::transposed_weight_grad>},
    {"FloatConv", draw_float_conv<false>},
    {"FloatConv to bits", draw_float_conv<true>},
    {"pointwise", draw_row_layer<RowLayer::pointwise>},
    {"threshold_bits", draw_row_layer<RowLayer::threshold>},
    {"to_floats of uint8", draw_row_layer<RowLayer::uint8>},
    {"to_floats of int8", draw_row_layer<RowLayer::int8>},
    {"softmax", draw_row_layer<RowLayer::softmax>},
    {"log_softmax", draw_row_layer<RowLayer::log_softmax>},
    {"float_max_pool", draw_float_pool<false>},
    {"float_avg_pool", draw_float_pool<true>},
});

}  // namespace

constinit const std::span<const Operator> other_operators = operators;

}  // namespace sylvite::stress
