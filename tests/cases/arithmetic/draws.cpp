// Random calls for the stress tests. Users reach these kernels through the builder.

#include <array>
#include <cmath>
#include <numeric>

#include "sylvite/sylvite.h"
#include "tests/cases/arithmetic/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

cases::ArithmeticSpec draw_spec(Draw& draw, const Shape& shape) {
  const auto any_of = [&](const auto& names) {
    return std::string(names[draw.random() % names.size()]);
  };
  cases::ArithmeticSpec spec{.name = draw.among({"power", "top_k", "top_k_indices"}),
                             .shape = shape,
                             .exponent = draw.among({2.0F, 3.0F, -0.5F, -1.0F, 5.0F, -2.25F}),
                             .results = draw.random.between(1, shape[3]),
                             .largest = draw.one_in(2),
                             .in = draw.placement(),
                             .out = draw.placement()};
  if (draw.one_in(3)) {
    spec.name = any_of(cases::combination_names);
    spec.a_repeats = static_cast<int>(draw.random() % 16);
    spec.b_repeats = static_cast<int>(draw.random() % 16);
  } else if (draw.one_in(3)) {
    spec.name = any_of(cases::function_names);
  } else if (draw.one_in(2)) {
    spec.name = any_of(cases::reduction_names);
    spec.results = std::gcd(spec.results, shape[3]);
  }
  return spec;
}

Operation draw_arithmetic(Draw& draw) {
  const Shape s = draw.sizes({3, 20, 60, 70}, 20);
  const auto function = static_cast<Function>(draw.random() % cases::function_names.size());
  const auto reduction = static_cast<Reduction>(draw.random() % cases::reduction_names.size());
  const int64_t k = draw.random.between(1, s[3]);
  const auto build = [=](Arguments& a) {
    NetworkBuilder b({s[1], s[2], s[3]}, ImageLayout::nhwc);
    const Value gate = b.constant(a.view<const float, 3>("gate"));
    Value x = b.maximum(b.input(), a.value(gate, {Value{}}));
    x = b.subtract(b.apply(b.power(b.clip(x, 1, 2), a.value(1.5F, {NAN, INFINITY})),
                           a.value(function, {Function{UINT8_MAX}})),
                   b.reduce(b.clip(x, -9, 9), a.value(reduction, {Reduction{UINT8_MAX}}),
                            a.number(1, 1)));
    x = b.group_norm(b.layer_norm(x, a.value(0.5F, {NAN, -1.0F})), a.number(1, 1));
    return b.build(b.top_k(x, a.number(k, 1, s[3])), ImageLayout::nhwc);
  };
  return {{{"x", real, s, batched | any_strides},
           {"gate", real, {1, 1, s[3]}, free_shape | no_nan},
           {"out", real, {s[0], s[1], s[2], k}, batched | output}},
          [=](Arguments& a) {
            a.prepared([&] { return build(a); }).run(a["x"], a["out"], a.context);
          },
          checked_by<cases::ArithmeticCase>(draw_spec(draw, s))};
}

const Operators registration{
    {"arithmetic", draw_arithmetic},
};

}  // namespace
}  // namespace sylvite::stress
