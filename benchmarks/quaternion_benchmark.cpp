#include <array>
#include <string>
#include <utility>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/onednn.h"
#include "benchmarks/sweep.h"
#include "tests/cases/quaternion/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::QuaternionSpec;
using Op = cases::QuaternionOperator;

/// Channels count floats here, as the peers count them.
struct Layer {
  int64_t images, height, width, in_floats, out_floats, kernel, stride, padding;

  [[nodiscard]] QuaternionSpec spec(Op op, Precision precision) const {
    return {images,
            height,
            width,
            in_floats / 4,
            out_floats / 4,
            kernel,
            {.stride = stride, .padding = padding, .precision = precision},
            op};
  }
  [[nodiscard]] std::string name() const {
    return cases::shape_name({images, height, width, in_floats}) + "_to" +
           std::to_string(out_floats) + "_k" + std::to_string(kernel) + "s" +
           std::to_string(stride);
  }
};

constexpr auto quaternion = case_of<cases::QuaternionCase, QuaternionSpec>;

/// The expanded real convolution in floats, with every operand in the layout that oneDNN prefers.
Work onednn(const QuaternionSpec& spec) {
  using dnnl::memory;
  const auto describe = [](const memory::dims& sizes) {
    return memory::desc(sizes, memory::data_type::f32, memory::format_tag::any);
  };
  const Shape y_shape = spec.y_shape();
  const memory::desc x = describe({spec.images, 4 * spec.in_channels, spec.height, spec.width});
  const memory::desc y = describe({spec.images, 4 * spec.out_channels, y_shape[1], y_shape[2]});
  const memory::desc w =
      describe({4 * spec.out_channels, 4 * spec.in_channels, spec.kernel.y, spec.kernel.x});
  const memory::dims stride(2, spec.options.stride.y), padding(2, spec.options.padding.top);
  const auto direct = dnnl::algorithm::convolution_direct;
  const dnnl::engine& engine = onednn_cpu();
  const dnnl::convolution_forward::primitive_desc forward(
      engine, dnnl::prop_kind::forward_training, direct, x, w, y, stride, padding, padding);
  if (spec.op == Op::conv_input_grad || spec.op == Op::transposed) {
    const dnnl::convolution_backward_data::primitive_desc plan(engine, direct, x, w, y, stride,
                                                               padding, padding, forward);
    return onednn_work(plan, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS}, DNNL_ARG_DIFF_SRC);
  }
  if (spec.op == Op::weight_grad) {
    const dnnl::convolution_backward_weights::primitive_desc plan(engine, direct, x, w, y, stride,
                                                                  padding, padding, forward);
    return onednn_work(plan, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST}, DNNL_ARG_DIFF_WEIGHTS);
  }
  return onednn_work(forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS});
}

/// A vector holds half as many doubles.
Rival limit(const QuaternionSpec& spec) {
  const bool is_double = spec.options.precision == Precision::float64;
  return multiply_add_limit(spec.multiply_adds() * (is_double ? 2 : 1));
}

void layer_contest(const std::string& suite, const Layer& layer, Op op, Precision precision) {
  const QuaternionSpec spec = layer.spec(op, precision);
  contest("quaternion_" + suite + (precision == Precision::float64 ? "_double" : "_single"),
          layer.name(), quaternion(spec),
          {{"onednn", [spec] { return onednn(spec); }}, limit(spec)});
}

const Contests registration([] {
  const Layer headline{1, 512, 512, 32, 32, 3, 2, 0};
  const std::array layers = {
      Layer{1, 128, 128, 4, 4, 5, 1, 2},   Layer{1, 224, 224, 4, 32, 3, 2, 1},
      Layer{1, 56, 56, 64, 64, 3, 1, 1},   Layer{1, 28, 28, 256, 128, 1, 1, 0},
      Layer{1, 14, 14, 512, 512, 3, 2, 1}, Layer{128, 7, 7, 32, 48, 3, 1, 1}};
  constexpr std::array<std::pair<const char*, Op>, 3> operators = {
      {{"weight_grad", Op::weight_grad}, {"conv", Op::conv}, {"input_grad", Op::conv_input_grad}}};
  for (const Precision precision : {Precision::float64, Precision::float32}) {
    cases::Random random(6);
    for (const auto& [name, op] : operators) {
      layer_contest(op == Op::weight_grad ? "headline" : name, headline, op, precision);
      for (const Layer& layer : layers) {
        layer_contest(name, layer, op, precision);
      }
      const int64_t kernel = random.between(1, 5);
      layer_contest("unseen",
                    {random.between(1, 4), random.between(20, 60), random.between(20, 60),
                     4 * random.between(1, 24), 4 * random.between(1, 24), kernel,
                     random.between(1, 2), kernel / 2},
                    op, precision);
    }
  }
  for (const auto& [name, op] : operators) {
    // Windows from 3x3 at stride 1, with 16 quaternions or more on each side.
    for (const Layer& layer :
         {Layer{1, 56, 56, 64, 64, 3, 1, 1}, Layer{4, 14, 14, 256, 256, 3, 1, 1},
          Layer{1, 28, 28, 96, 128, 5, 1, 2}}) {
      layer_contest(std::string("wide_") + name, layer, op, Precision::float64);
    }
    const MakeCase make_case = quaternion(headline.spec(op, Precision::float64));
    contest("quaternion_threads", name, make_case, {two_threads(make_case)});
  }
});

template <Op op>
Field swept(const Sizes& s) {
  const Shape x = s.images();
  const Layer layer{x[0],
                    x[1],
                    x[2],
                    4 * x[3],
                    4 * s["outputs"],
                    s["kernel"],
                    s["stride"],
                    s.window().padding.top};
  QuaternionSpec spec =
      layer.spec(op, s.is("precision", "double") ? Precision::float64 : Precision::float32);
  spec.placement = s.placement();
  Field field{quaternion(spec),
              {limit(spec), read_limit(16 * (elements(x) + s.positions() * s["outputs"]))}};
  if (!s.strided()) {
    field.peers = {{"onednn", [spec] { return onednn(spec); }}};
  }
  return field;
}

const Swept swept_conv("quaternion_conv", swept<Op::conv>);
const Swept swept_input_grad("quaternion_input_grad", swept<Op::conv_input_grad>);
const Swept swept_transposed("quaternion_transposed", swept<Op::transposed>);
const Swept swept_transposed_grad("quaternion_transposed_input_grad",
                                  swept<Op::transposed_input_grad>);
const Swept swept_weight_grad("quaternion_weight_grad", swept<Op::weight_grad>);

}  // namespace
}  // namespace sylvite::benchmarks
