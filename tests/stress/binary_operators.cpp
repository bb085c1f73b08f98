// The operators on bits, and networks of them.

#include <array>
#include <climits>
#include <cmath>
#include <memory>

#include "sylvite/sylvite.h"
#include "tests/cases/binary_conv/case.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/cases/hamming/case.h"
#include "tests/cases/network/case.h"
#include "tests/cases/pack_bits/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::ConvOutput;
using cases::GemmOutput;
using cases::WeightForm;

constexpr Type word = type_of<uint32_t>, real = type_of<float>;

cases::PackSpec draw_pack_spec(Draw& draw) {
  const Shape shape = draw.shape(4);
  const auto axis = static_cast<int>(draw.random.between(-shape.size(), shape.size() - 1));
  return {shape, draw.real_type(), {axis, draw.one_in(2)}, draw.placement(), draw.random()};
}

int pack_axis(Arguments& a, const cases::PackSpec& spec) {
  return a.value(spec.options.axis, {spec.shape.size(), -spec.shape.size() - 1, INT_MIN, INT_MAX});
}

int pack_traits(const cases::PackSpec& spec) {
  return free_shape | (spec.options.axis % spec.shape.size() != 0 ? batched : 0);
}

Operation draw_pack_bits(Draw& draw) {
  const cases::PackSpec spec = draw_pack_spec(draw);
  const int traits = pack_traits(spec);
  return {{{"x", spec.type, spec.shape, traits},
           {"out", draw.among({word, type_of<int32_t>}),
            pack_bits_shape(spec.shape, spec.options.axis), output | (traits & batched)}},
          [=](Arguments& a) {
            pack_bits(a["x"], a["out"], {pack_axis(a, spec), spec.options.zero_is_positive},
                      a.context);
          },
          checked_by<cases::PackBitsCase>(spec)};
}

Operation draw_unpack_bits(Draw& draw) {
  const cases::PackSpec spec = draw_pack_spec(draw);
  const int traits = pack_traits(spec);
  return {{{"bits", word, pack_bits_shape(spec.shape, spec.options.axis), traits & batched},
           {"out", type_of<int8_t>, spec.shape, output | traits}},
          [=](Arguments& a) { unpack_bits(a["bits"], a["out"], pack_axis(a, spec), a.context); },
          checked_by<cases::UnpackBitsCase>(spec)};
}

Operation draw_pack_bytes(Draw& draw) {
  const cases::PackBytesSpec spec{draw.shape(2),
                                  draw.among({type_of<uint8_t>, type_of<int8_t>}),
                                  {draw.one_in(2)},
                                  draw.placement()};
  const int traits = spec.shape.size() > 1 ? batched : 0;
  return {{{"x", draw.real_type(), spec.shape, traits | free_shape},
           {"out", spec.out_type, pack_bytes_shape(spec.shape), traits | output}},
          [=](Arguments& a) { pack_bytes(a["x"], a["out"], spec.options, a.context); },
          checked_by<cases::PackBytesCase>(spec)};
}

template <GemmOutput Output>
Operation draw_gemm(Draw& draw) {
  const Shape s = draw.sizes({300, 600, 4000}, 2);
  cases::GemmSpec spec = cases::random_gemm_spec(
      s[0], s[1], 8 * s[2] - (draw.one_in(2) ? 0 : draw.random.between(0, 7)), Output,
      draw.random());
  spec.bits = static_cast<cases::GemmBits>(draw.among({0, 0, 0, 0, 1, 2}));
  const bool is_transposed =
      spec.weights == WeightForm::transposed || spec.weights == WeightForm::packed_from_transposed;
  const bool is_packed =
      spec.weights == WeightForm::packed || spec.weights == WeightForm::packed_from_transposed;
  const int64_t words = packed_words(spec.depth);
  constexpr bool is_float = Output == GemmOutput::f32;
  constexpr std::array types = {type_of<int32_t>, real, type_of<int16_t>};
  const auto call = [=](Arguments& a) {
    const int64_t depth = a.number(spec.depth, 0, max_depth);
    const auto plain = [&] { return Weights(a.view<const uint32_t, 2>("b"), is_transposed); };
    const Weights b =
        is_packed ? a.prepared([&] { return PackedWeights(plain(), depth, a.context); }) : plain();
    const Words x = a.view<const uint32_t, 2>("a");
    if constexpr (Output == GemmOutput::i32) {
      binary_gemm(x, b, depth, a.view<int32_t, 2>("out"), a.context);
    } else if constexpr (is_float) {
      binary_gemm(x, b, depth, a.view<float, 2>("out"),
                  {a.optional<float, 1>("row_scale"), a.optional<float, 1>("column_scale"),
                   a.optional<float, 1>("bias"), spec.accumulate},
                  a.context);
    } else {
      binary_gemm_q8_8(x, b, depth, a.view<const float, 1>("row_scale"), a.view<int16_t, 2>("out"),
                       a.context);
    }
  };
  return {{{"a", word, {spec.m, words}, batched | narrow},
           {"b", word, is_transposed ? Shape{spec.n, words} : Shape{words, spec.n},
            is_packed ? 0 : narrow},
           {"row_scale",
            real,
            {spec.m},
            batched | (Output == GemmOutput::q8_8 ? no_nan : only_if(is_float && spec.row_scale))},
           {"column_scale", real, {spec.n}, only_if(is_float && spec.column_scale)},
           {"bias", real, {spec.n}, only_if(is_float && spec.bias)},
           {"out", types[static_cast<size_t>(Output)], {spec.m, spec.n}, batched | output}},
          call,
          checked_by<cases::BinaryGemmCase>(spec)};
}

Operation draw_copy_of_weights(Draw& draw) {
  const Shape s = draw.sizes({300, 300}, 2);
  const int64_t depth = 32 * s[1] - draw.random.between(0, 31);
  return {{{"b", word, {s[1], s[0]}}, {"out", word, s, output}}, [=](Arguments& a) {
            a.prepared([&] {
               return PackedWeights(a.view<const uint32_t, 2>("b"), a.number(depth, 0, max_depth),
                                    a.context);
             }).copy_transposed(a.view<uint32_t, 2>("out"), a.context);
          }};
}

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

Operation draw_search(Draw& draw) {
  const Type type = draw.among({type_of<uint8_t>, type_of<int8_t>, word, type_of<int32_t>});
  const Shape s = draw.sizes({70, 20'000, 40}, 16);
  const cases::SearchSpec spec{
      .queries = s[0],
      .rows = s[1],
      .length = 4 * s[2] / type.bytes - (type.bytes == 1 ? draw.among({0, 0, 0, 1, 2, 3}) : 0),
      .k = draw.random.between(1, draw.among<int64_t>({1, 12, s[1] + 2})),
      .type = type,
      .contents = static_cast<cases::SearchRows>(draw.random() % 5),
      .allowed = draw.among<std::optional<float>>({{}, {}, {}, 0.02F, 0.5F, 0.98F}),
      .placement = draw.placement(),
      .seed = draw.random()};
  return {{{"queries", type, {spec.queries, spec.length}, batched},
           {"database", type, {spec.rows, spec.length}, free_shape},
           {"mask", type_of<bool>, {spec.rows}, only_if(spec.allowed.has_value())},
           {"distances", type_of<int32_t>, {spec.queries, spec.k}, batched | output},
           {"indices", type_of<int64_t>, {spec.queries, spec.k}, batched | output}},
          [=](Arguments& a) {
            hamming_topk(a["queries"], a["database"], a.number(spec.k, 0), a["distances"],
                         a["indices"], {a.optional<bool, 1>("mask")}, a.context);
          },
          checked_by<cases::SearchCase>(spec)};
}

Shape in_batch(int64_t batch, const Shape& sample) {
  Shape shape{batch};
  for (const int64_t extent : sample) {
    shape.push_back(extent);
  }
  return shape;
}

Operation draw_random_network(Draw& draw) {
  const Shape s = draw.sizes({3, 8, 8, 40}, 100);
  const auto mirror =
      std::make_shared<cases::MirrorBuilder>(Shape{s[1], s[2], s[3]}, s[0], draw.random());
  const Value last = mirror->random_layers(draw.random.between(1, 10));
  const ImageLayout layout = draw.among({ImageLayout::nchw, ImageLayout::nhwc});
  return {
      {{"x", draw.among({real, type_of<uint8_t>, type_of<int8_t>}), s, batched | any_strides},
       {"out", real, mirror->build(last, layout).run_shape(s), batched | output}},
      [=](Arguments& a) {
        a.prepared([&] { return mirror->build(last, layout); }).run(a["x"], a["out"], a.context);
      },
      [=](const Context& context) { return mirror->check(last, context); }};
}

/// Every layer of the builder, with its arguments open to the trials.
Operation draw_network_builder(Draw& draw) {
  const Shape s = draw.sizes({400, 6, 6, 4, 40, 40, 12}, 4);
  const Shape image{s[3], s[1], s[2]};
  const int64_t first = s[4], second = s[5], classes = s[6];
  const auto build = [=](Arguments& a) {
    const auto finite = [&](float value) {
      return std::array{a.value(value, {NAN, INFINITY, -INFINITY})};
    };
    NetworkBuilder b(image, a.enumerator(ImageLayout::nchw));
    const auto own = [&](Value x) {
      return a.value(x, {{}, {x.builder, -1}, {x.builder, INT_MAX}});
    };
    Value x = b.divide(own(b.input()), std::array{a.value(2.0F, {0.0F, NAN})});
    x = b.conv(x, a.view<const float, 4>("first"),
               {.padding = padding(a, 1), .pad_value = finite(0)[0]});
    x = b.sign(b.affine(x, finite(-2), finite(1)), std::array{a.value(0.5F, {NAN})});
    x = b.binary_conv(own(x), a.view<const uint32_t, 4>("second"),
                      {pair(a, 1), padding(a, 1), pair(a, 1), a.number(1, 1)});
    x = b.add(b.prelu(x, finite(0.5F)), own(b.clip(x, a.value(-3.0F, {NAN, 4.0F}), 3)));
    x = b.concat(b.max_pool(x, {pair(a, {s[1], s[2]})}), own(b.avg_pool(x)));
    x = b.gather(x, std::array{a.number(second, -1, 2 * second - 1), int64_t{-1}, int64_t{0}},
                 finite(1)[0]);
    x = b.dense(b.flatten(x, a.enumerator(ImageLayout::nchw)), a.view<const float, 2>("third"));
    x = b.binary_dense(b.sign(b.reshape(x, {a.number(classes, 1)})),
                       a.view<const uint32_t, 2>("fourth"));
    return b.build(own(b.softmax(x)), a.enumerator(ImageLayout::nchw));
  };
  return {
      {{"x", draw.among({real, type_of<uint8_t>}), in_batch(s[0], image), batched | any_strides},
       {"first", real, {first, 3, 3, image[0]}, free_shape | no_nan},
       {"second", word, {second, 3, 3, packed_words(first)}, free_shape},
       {"third", real, {classes, 3}, no_nan},
       {"fourth", word, {classes, packed_words(classes)}},
       {"out", real, {s[0], classes}, batched | output}},
      [=](Arguments& a) { a.prepared([&] { return build(a); }).run(a["x"], a["out"], a.context); }};
}

constexpr auto operators = std::to_array<Operator>({
    {"pack_bits", draw_pack_bits},
    {"unpack_bits", draw_unpack_bits},
    {"pack_bytes", draw_pack_bytes},
    {"binary_gemm to int32", draw_gemm<GemmOutput::i32>},
    {"binary_gemm to float", draw_gemm<GemmOutput::f32>},
    {"binary_gemm_q8_8", draw_gemm<GemmOutput::q8_8>},
    {"PackedWeights::copy_transposed", draw_copy_of_weights},
    {"binary_conv2d to int32", draw_conv<ConvOutput::i32>},
    {"binary_conv2d to float", draw_conv<ConvOutput::f32>},
    {"binary_conv2d to bits", draw_conv<ConvOutput::bits>},
    {"BinaryFilters::copy_to", draw_copy_of_filters},
    {"max_pool_bits", draw_max_pool_bits},
    {"hamming_topk", draw_search},
    {"Network", draw_random_network},
    {"NetworkBuilder", draw_network_builder},
});

}  // namespace

constinit const std::span<const Operator> binary_operators = operators;

}  // namespace sylvite::stress
