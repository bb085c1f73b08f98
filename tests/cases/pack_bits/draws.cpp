// Random calls for the stress tests.

#include <climits>

#include "sylvite/sylvite.h"
#include "tests/cases/pack_bits/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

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

const Operators registration{
    {"pack_bits", draw_pack_bits},
    {"unpack_bits", draw_unpack_bits},
};

}  // namespace
}  // namespace sylvite::stress
