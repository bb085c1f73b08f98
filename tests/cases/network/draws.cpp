// Random calls for the stress tests.

#include <array>
#include <climits>
#include <cmath>
#include <memory>

#include "sylvite/sylvite.h"
#include "tests/cases/network/random_graphs.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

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
  const Value last = cases::add_random_layers(*mirror, {mirror->input()}, draw.random.between(1, 10)).back();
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

const Operators registration{
    {"Network", draw_random_network},
    {"NetworkBuilder", draw_network_builder},
};

}  // namespace
}  // namespace sylvite::stress
