// Random calls for the stress tests.

#include <array>

#include "sylvite/sylvite.h"
#include "tests/cases/binary_conv/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::ConvOutput;

cases::BinaryConvSpec draw_conv_spec(Draw& draw, ConvOutput kind) {
  const int64_t groups = draw.one_in(3) ? draw.sizes({70})[0] : 1;
  const bool is_depthwise = groups > 1 && draw.one_in(2);
  const Geometry g = draw.geometry({.dilates = true, .takes_vast_padding = true},
                                   {is_depthwise ? 1 : 300, is_depthwise ? 1 : 100}, 1);
  const auto pool = [&](int64_t most) {
    return kind == ConvOutput::bits ? draw.random.between(1, std::min<int64_t>(most, 3)) : 1;
  };
  return {.images = g.images,
          .image = g.image,
          .channels = groups * g.channels[0],
          .outputs = groups * g.channels[1],
          .kernel = g.window.size,
          .options = {g.window.stride, g.window.dilation, g.window.padding,
                      draw.random.between(-1, 1), groups},
          .output = kind,
          .pool = {pool(g.positions().y), pool(g.positions().x)},
          .scale = draw.one_in(2),
          .bias = draw.one_in(2),
          .flip = draw.one_in(2),
          .residual = static_cast<cases::ConvResidual>(draw.random() % 3),
          .opposite = draw.one_in(8),
          .placement = draw.placement(),
          .seed = draw.random()};
}

Operand filters_of(const cases::BinaryConvSpec& spec) {
  return {"filters",
          word,
          {spec.outputs, spec.kernel.y, spec.kernel.x,
           packed_words(spec.channels / spec.options.groups)},
          free_shape};
}

const BinaryFilters& prepared_filters(Arguments& a, const cases::BinaryConvSpec& spec) {
  return a.prepared([&] {
    const BinaryConvOptions& o = spec.options;
    return BinaryFilters(a.view<const uint32_t, 4>("filters"), a.number(spec.channels, 1),
                         {pair(a, o.stride), pair(a, o.dilation), padding(a, o.padding),
                          a.number(o.pad_value, -1, 1), a.number(o.groups, 1)},
                         a.context);
  });
}

template <ConvOutput Output>
Operation draw_conv(Draw& draw) {
  const cases::BinaryConvSpec spec = draw_conv_spec(draw, Output);
  const BinaryConvOptions& o = spec.options;
  const Size2d size =
      Geometry{1, spec.image, {spec.kernel, o.stride, o.dilation, o.padding}, {}}.positions();
  constexpr bool is_float = Output == ConvOutput::f32, is_bits = Output == ConvOutput::bits;
  const Shape out{spec.images, size.y / spec.pool.y, size.x / spec.pool.x,
                  is_bits ? packed_words(spec.outputs) : spec.outputs};
  const auto call = [=](Arguments& a) {
    const BinaryFilters& filters = prepared_filters(a, spec);
    const BitImages x = a.view<const uint32_t, 4>("x");
    if constexpr (is_float) {
      const View<float, 4> result = a.view<float, 4>("out");
      binary_conv2d(x, filters, result,
                    {a.optional<float, 1>("scale"), a.optional<float, 1>("bias"),
                     spec.residual == cases::ConvResidual::in_place
                         ? std::optional<View<const float, 4>>(result)
                         : a.optional<float, 4>("residual")},
                    a.context);
    } else if constexpr (is_bits) {
      binary_conv2d(x, filters, a.view<uint32_t, 4>("out"),
                    {a.view<const int32_t, 1>("thresholds"), a.optional<uint32_t, 1>("flip"),
                     pair(a, spec.pool)},
                    a.context);
    } else {
      binary_conv2d(x, filters, a.view<int32_t, 4>("out"), a.context);
    }
  };
  constexpr std::array types = {type_of<int32_t>, real, word};
  const bool has_residual = is_float && spec.residual == cases::ConvResidual::separate;
  return {{{"x",
            word,
            {spec.images, spec.image.y, spec.image.x, packed_words(spec.channels)},
            batched | free_shape},
           filters_of(spec),
           {"scale", real, {spec.outputs}, only_if(is_float && spec.scale)},
           {"bias", real, {spec.outputs}, only_if(is_float && spec.bias)},
           {"residual", real, out, batched | in_place | only_if(has_residual)},
           {"thresholds", type_of<int32_t>, {spec.outputs}, zeros | only_if(is_bits)},
           {"flip", word, {packed_words(spec.outputs)}, only_if(is_bits && spec.flip)},
           {"out", types[static_cast<size_t>(Output)], out, batched | output}},
          call,
          checked_by<cases::BinaryConvCase>(spec)};
}

Operation draw_copy_of_filters(Draw& draw) {
  const cases::BinaryConvSpec spec = draw_conv_spec(draw, ConvOutput::i32);
  return {{filters_of(spec), {"out", word, filters_of(spec).shape, output}},
          [=](Arguments& a) { prepared_filters(a, spec).copy_to(a.view<uint32_t, 4>("out")); }};
}

Operation draw_max_pool_bits(Draw& draw) {
  const Geometry g = draw.geometry({.pads_less_than_its_size = true}, {40, 1}, 32);
  const cases::BitPoolSpec spec{g.images, g.image,        g.channels[0],
                                g.window, draw.one_in(2), draw.placement()};
  return {
      {{"x", word, {g.images, g.image.y, g.image.x, spec.words}, batched | free_shape},
       {"flip", word, {spec.words}, only_if(spec.flip)},
       {"out", word, {g.images, g.positions().y, g.positions().x, spec.words}, batched | output}},
      [=](Arguments& a) {
        max_pool_bits(a.view<const uint32_t, 4>("x"), a.view<uint32_t, 4>("out"),
                      window(a, spec.window), a.optional<uint32_t, 1>("flip"), a.context);
      },
      checked_by<cases::BitPoolCase>(spec)};
}

const Operators registration{
    {"binary_conv2d to int32", draw_conv<ConvOutput::i32>},
    {"binary_conv2d to float", draw_conv<ConvOutput::f32>},
    {"binary_conv2d to bits", draw_conv<ConvOutput::bits>},
    {"BinaryFilters::copy_to", draw_copy_of_filters},
    {"max_pool_bits", draw_max_pool_bits},
};

}  // namespace
}  // namespace sylvite::stress
