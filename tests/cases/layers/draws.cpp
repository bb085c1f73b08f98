// Random calls for the stress tests.

#include <cmath>
#include <string>
#include <vector>

#include "sylvite/sylvite.h"
#include "tests/cases/layers/case.h"
#include "tests/stress/draw.h"
#include "tests/stress/pool_windows.h"

namespace sylvite::stress {
namespace {

using cases::RowLayer;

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

const Operators registration{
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
};

}  // namespace
}  // namespace sylvite::stress
