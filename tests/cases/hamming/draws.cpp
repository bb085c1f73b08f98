// Random calls for the stress tests.

#include <algorithm>
#include <cmath>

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

cases::SearchSpec draw_codes(Draw& draw, const Shape& s) {
  const Type type = draw.among({type_of<uint8_t>, type_of<int8_t>, type_of<uint8_t>,
                                type_of<uint16_t>, word, type_of<int32_t>, type_of<uint64_t>});
  // A database of one wide element to a row would still be valid without its last axis.
  const int64_t length = type.bytes == 1 ? 4 * s[2] - draw.among({0, 0, 0, 1, 2, 3})
                                         : std::max<int64_t>(4 * s[2] / type.bytes, 2);
  return {.queries = s[0],
          .rows = s[1],
          .length = length,
          .k = draw.random.between(1, draw.among<int64_t>({1, 12, s[1] + 2})),
          .type = type,
          .contents = static_cast<cases::SearchRows>(draw.random() % 6),
          .allowed = draw.among<std::optional<float>>({{}, {}, {}, 0.02F, 0.5F, 0.98F}),
          .placement = draw.placement(),
          .seed = draw.random(),
          .mask_per_query = draw.one_in(2)};
}

Operand mask_of(const cases::SearchSpec& spec, int traits_of_queries) {
  const int present = only_if(spec.allowed.has_value());
  return spec.mask_per_query ? Operand{"masks",
                                       type_of<bool>,
                                       {spec.queries, spec.rows},
                                       present | traits_of_queries}
                             : Operand{"mask", type_of<bool>, {spec.rows}, present};
}

template <class Options>
Options with_mask(Arguments& a) {
  return {.mask = a.optional<bool, 1>("mask"), .mask_per_query = a.optional<bool, 2>("masks")};
}

Operation draw_search(Draw& draw) {
  const cases::SearchSpec spec = draw_codes(draw, draw.sizes({70, 20'000, 40}, 16));
  return {{{"queries", spec.type, {spec.queries, spec.length}, batched},
           {"database", spec.type, {spec.rows, spec.length}, free_shape},
           mask_of(spec, batched),
           {"distances", type_of<int32_t>, {spec.queries, spec.k}, batched | output},
           {"indices", type_of<int64_t>, {spec.queries, spec.k}, batched | output}},
          [=](Arguments& a) {
            hamming_topk(a["queries"], a["database"], a.number(spec.k, 0), a["distances"],
                         a["indices"], with_mask<SearchOptions>(a), a.context);
          },
          checked_by<cases::SearchCase>(spec)};
}

/// Near the least or the usual distance of random codes.
int64_t draw_distance(Draw& draw, const cases::SearchSpec& spec) {
  return draw.random.between(0, draw.one_in(2) ? 5 : 4 * spec.length * spec.type.bytes);
}

// These two make their own outputs, which only the reference sees. With no output to fit, inputs of
// many other types and ranks would be valid, so those are fixed.
Operation draw_range(Draw& draw) {
  cases::SearchSpec spec = draw_codes(draw, draw.sizes({70, 5000, 40}, 16));
  spec.k = draw_distance(draw, spec);
  return {{{"queries", type_of<uint8_t>, {spec.queries, spec.length}, free_shape},
           {"database", type_of<uint8_t>, {spec.rows, spec.length}, free_shape},
           mask_of(spec, 0)},
          [=](Arguments& a) {
            hamming_range(a.view<const uint8_t, 2>("queries"), a.view<const uint8_t, 2>("database"),
                          a.value(spec.k, {-1, INT64_MIN}), with_mask<RangeOptions>(a), a.context);
          },
          checked_by<cases::RangeCase>(spec)};
}

Operation draw_pairs(Draw& draw) {
  const Shape s = draw.sizes({1000, 1000, 20}, 16);
  const auto rows = static_cast<int64_t>(std::min(std::sqrt(2 * s[0] * s[1]), 3000.0));
  cases::SearchSpec spec = draw_codes(draw, {0, rows, s[2]});
  spec.k = draw_distance(draw, spec);
  spec.allowed = std::nullopt;
  return {{{"database", type_of<uint8_t>, {spec.rows, spec.length}, free_shape}},
          [=](Arguments& a) {
            hamming_pairs(a.view<const uint8_t, 2>("database"), a.value(spec.k, {-1, INT64_MIN}),
                          {a.value(default_max_results, {-1})}, a.context);
          },
          checked_by<cases::PairsCase>(spec)};
}

Operation draw_rescore(Draw& draw) {
  const Shape s = draw.sizes({40, 300, 200}, 8);
  const bool holds_signs = s[2] > 1 && draw.one_in(2);
  const cases::RescoreSpec spec{
      .queries = s[0],
      .rows = draw.random.between(1, 2 * s[1]),
      .length = s[2],
      .candidates = s[1],
      .k = draw.random.between(1, draw.among<int64_t>({12, s[1] + 2})),
      .type = holds_signs ? draw.among({type_of<uint8_t>, type_of<int8_t>, word, type_of<int32_t>})
                          : draw.among({type_of<int8_t>, type_of<Float16>, type_of<BFloat16>, real,
                                        type_of<double>}),
      .holds_signs = holds_signs,
      .scaled = draw.one_in(2),
      .biased = draw.one_in(2),
      .index_type = draw.among({type_of<int64_t>, type_of<int32_t>}),
      .all_finite = draw.one_in(2),
      .placement = draw.placement(),
      .seed = draw.random()};
  return {{{"queries", real, {spec.queries, spec.length}, batched | free_shape},
           {"rows", spec.type, {spec.rows, spec.row_length()}, free_shape},
           {"candidates",
            spec.index_type,
            {spec.queries, spec.candidates},
            batched | free_shape | zeros},
           {"row_scale", real, {spec.rows}, only_if(spec.scaled)},
           {"row_bias", real, {spec.rows}, only_if(spec.biased)},
           {"scores", real, {spec.queries, spec.k}, batched | output},
           {"indices", type_of<int64_t>, {spec.queries, spec.k}, batched | output}},
          [=](Arguments& a) {
            rescore(a["queries"], a["rows"], a["candidates"], a.number(spec.k, 0), a["scores"],
                    a["indices"],
                    {a.optional<float, 1>("row_scale"), a.optional<float, 1>("row_bias")},
                    a.context);
          },
          checked_by<cases::RescoreCase>(spec)};
}

const Operators registration{
    {"pack_bytes", draw_pack_bytes}, {"hamming_topk", draw_search}, {"hamming_range", draw_range},
    {"hamming_pairs", draw_pairs},   {"rescore", draw_rescore},
};

}  // namespace
}  // namespace sylvite::stress
