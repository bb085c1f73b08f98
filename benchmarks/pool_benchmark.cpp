#include <cstring>
#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/pool/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::PoolSpec;

/// A square window on a batch of images.
struct Layer {
  int64_t images, height, width, channels, window, stride, padding;

  [[nodiscard]] PoolSpec spec(bool is_max) const {
    return {images, height, width, channels, is_max, {window, stride, padding}};
  }
  [[nodiscard]] std::string name() const {
    return cases::shape_name({images, height, width, channels}) + "_k" + std::to_string(window) +
           "s" + std::to_string(stride) + "p" + std::to_string(padding);
  }
};

constexpr Quantization requantized = {0.0213F, 0, 0.0187F, 0};

constexpr auto pool = case_of<cases::PoolCase, PoolSpec>;

/// oneDNN in the layout of `spec`, with a preallocated output. It requantizes an average in a
/// post-op. For a max that would select its reference code, so a second primitive does it.
Rival onednn(const PoolSpec& spec, bool in_float = false) {
  const auto prepare = [spec, in_float]() -> Work {
    using dnnl::algorithm;
    using dnnl::memory;
    const PoolOptions& options = spec.options;
    const Size2d size = options.kernel_size.value_or(0), stride = options.stride.value_or(0);
    const auto [top, left, bottom, right] = options.padding;
    const Shape out = avg_pool2d_shape({1, spec.height, spec.width, 1}, PoolLayout::nhwc, options);
    const auto bytes = spec.type == type_of<int8_t> ? memory::data_type::s8 : memory::data_type::u8;
    const auto describe = [&](int64_t height, int64_t width) {
      return memory::desc(
          {spec.images, spec.channels, height, width}, in_float ? memory::data_type::f32 : bytes,
          spec.layout == PoolLayout::nhwc ? memory::format_tag::nhwc : memory::format_tag::nchw);
    };
    const algorithm average = options.count_include_pad ? algorithm::pooling_avg_include_padding
                                                        : algorithm::pooling_avg_exclude_padding;
    dnnl::post_ops steps;
    const auto& scales = std::get<Quantization>(options.quantization);
    const float ratio = scales.scale / scales.out_scale.value_or(scales.scale);
    if (ratio != 1 && !spec.is_max) {
      steps.append_eltwise(algorithm::eltwise_linear, ratio, 0);
    }
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(steps);

    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    const dnnl::pooling_forward::primitive_desc plan(
        engine, dnnl::prop_kind::forward_inference, spec.is_max ? algorithm::pooling_max : average,
        describe(spec.height, spec.width), describe(out[1], out[2]), {stride.y, stride.x},
        {size.y, size.x}, {0, 0}, {top, left}, {bottom, right}, attributes);
    const memory source(plan.src_desc(), engine), result(plan.dst_desc(), engine);
    std::memset(source.get_data_handle(), 64, plan.src_desc().get_size());
    std::memset(result.get_data_handle(), 0, plan.dst_desc().get_size());
    const std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, source},
                                                       {DNNL_ARG_DST, result}};
    const dnnl::stream stream(engine);
    Work work = [pooling = dnnl::pooling_forward(plan), stream, arguments] {
      pooling.execute(stream, arguments);
    };
    if (ratio != 1 && spec.is_max) {
      const dnnl::eltwise_forward rescale({engine, dnnl::prop_kind::forward_inference,
                                           algorithm::eltwise_linear, plan.dst_desc(),
                                           plan.dst_desc(), ratio, 0.0F});
      const std::unordered_map<int, memory> in_place = {{DNNL_ARG_SRC, result},
                                                        {DNNL_ARG_DST, result}};
      work = [first = work, rescale, stream, in_place] {
        first();
        rescale.execute(stream, in_place);
      };
    }
    work();
    if (static_cast<char*>(result.get_data_handle())[plan.dst_desc().get_size() - 1] == 0) {
      throw std::logic_error("oneDNN wrote no result");
    }
    return work;
  };
  return {in_float ? "onednn_float" : "onednn", prepare};
}

void pool_contest(const std::string& suite, const Layer& layer, const PoolSpec& spec) {
  // oneDNN has only reference code for bytes in NCHW, so its floats are the harder rival there.
  contest((spec.is_max ? "max_pool" : "avg_pool") + suite, layer.name(), pool(spec),
          {onednn(spec, spec.layout == PoolLayout::nchw),
           read_limit(layer.images * layer.height * layer.width * layer.channels)});
}

/// Layers of ResNet, VGG, Inception, DenseNet, YOLO and MobileNet, and camera frames.
constexpr std::array layers = {Layer{1, 112, 112, 64, 3, 2, 1},  Layer{1, 113, 113, 64, 3, 2, 0},
                               Layer{1, 224, 224, 64, 2, 2, 0},  Layer{1, 56, 56, 128, 2, 2, 0},
                               Layer{1, 14, 14, 512, 2, 2, 0},   Layer{1, 35, 35, 288, 3, 1, 1},
                               Layer{1, 8, 8, 2048, 3, 1, 1},    Layer{1, 7, 7, 832, 3, 1, 1},
                               Layer{1, 56, 56, 24, 3, 2, 1},    Layer{1, 20, 20, 256, 5, 1, 2},
                               Layer{1, 20, 20, 512, 13, 1, 6},  Layer{1, 7, 7, 2048, 7, 7, 0},
                               Layer{1, 56, 56, 72, 56, 56, 0},  Layer{1, 224, 224, 3, 3, 2, 1},
                               Layer{1, 1080, 1920, 3, 2, 2, 0}, Layer{64, 112, 112, 64, 3, 2, 1}};

void add_layers(bool is_max) {
  for (const Layer& layer : layers) {
    PoolSpec spec = layer.spec(is_max);
    pool_contest("", layer, spec);
    if (layer.images > 1) {
      continue;
    }
    spec.layout = PoolLayout::nchw;
    pool_contest("_nchw", layer, spec);
    spec.layout = PoolLayout::nhwc;
    spec.type = type_of<int8_t>;
    spec.options.count_include_pad = false;
    spec.options.quantization = requantized;
    pool_contest("_requantized", layer, spec);
  }
}

void add_unseen_shapes(bool is_max) {
  cases::Random random(2027);
  for (int i = 0; i < 10; ++i) {
    const int64_t window = random.between(2, 7);
    const int64_t floor = int64_t{2} << random.between(0, 8);
    const Layer layer{random.between(1, 2),
                      random.between(8, 70),
                      random.between(8, 70),
                      random.between(floor, 2 * floor),
                      window,
                      random.between(1, window),
                      random.between(0, window / 2)};
    pool_contest("_unseen", layer, layer.spec(is_max));
  }
}

/// No peer is timed on these, as each pays for the whole area of a window.
void add_large_windows(bool is_max) {
  const std::string suite = is_max ? "max_pool_large_window" : "avg_pool_large_window";
  for (const Layer& layer : {Layer{1, 256, 256, 1, 128, 4, 0}, Layer{1, 256, 256, 3, 31, 1, 15},
                             Layer{1, 96, 96, 3, 95, 1, 47}, Layer{1, 1024, 256, 1, 256, 1, 0}}) {
    contest(suite, layer.name(), pool(layer.spec(is_max)),
            {read_limit(layer.height * layer.width * layer.channels)});
  }
}

const Contests registration([] {
  for (const bool is_max : {false, true}) {
    add_layers(is_max);
    add_unseen_shapes(is_max);
    add_large_windows(is_max);
  }
  for (const Layer& layer :
       {Layer{4, 112, 112, 64, 3, 1, 1}, Layer{1, 128, 128, 512, 128, 128, 0}}) {
    const MakeCase make_case = pool(layer.spec(/*is_max=*/false));
    contest("avg_pool_threads", layer.name(), make_case, {two_threads(make_case)});
  }
  const Layer tiny{1, 4, 4, 16, 2, 2, 0};
  tiny_call("avg_pool_" + tiny.name(), pool(tiny.spec(/*is_max=*/false)));
});

template <bool is_max>
Field swept(const Sizes& s) {
  const Shape x = s.images();
  const Layer layer{x[0], x[1], x[2], x[3], s["kernel"], s["stride"], s.window().padding.top};
  PoolSpec spec = layer.spec(is_max);
  spec.layout = s.is("layout", "NCHW") ? PoolLayout::nchw : PoolLayout::nhwc;
  spec.placement = s.placement();
  spec.options.count_include_pad = !s.is("count_include_pad", "0");
  if (s["requantized"] != 0) {
    spec.options.quantization = requantized;
  }
  Field field{pool(spec), {read_limit(elements(x))}};
  if (!s.strided()) {
    field.peers = {onednn(spec, spec.layout == PoolLayout::nchw)};
  }
  return field;
}

const Swept swept_average("avg_pool2d", swept<false>), swept_max("max_pool2d", swept<true>);

}  // namespace
}  // namespace sylvite::benchmarks
