// Random calls for the stress tests.

#include "sylvite/sylvite.h"
#include "tests/cases/hamming/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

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

const Operators registration{
    {"pack_bytes", draw_pack_bytes},
    {"hamming_topk", draw_search},
};

}  // namespace
}  // namespace sylvite::stress
