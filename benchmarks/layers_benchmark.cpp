// The float layers, beside oneDNN and the machine's limits.
#include "benchmarks/limits.h"
#include "benchmarks/onednn.h"
#include "benchmarks/sweep.h"
#include "tests/cases/layers/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::RowLayer;
using dnnl::algorithm;
using dnnl::memory;

constexpr auto inference = dnnl::prop_kind::forward_inference;

/// It takes no thresholds, and may fuse and reorder its sums, which sylvite may not.
Work onednn(const cases::FloatConvSpec& spec) {
  const Shape& x = spec.x;
  const Shape out = float_conv_shape({x[1], x[2], x[3]},
                                     {spec.filters, spec.size.y, spec.size.x, x[3]}, spec.options);
  const memory::desc weights({spec.filters, x[3], spec.size.y, spec.size.x}, memory::data_type::f32,
                             memory::format_tag::any);
  const Size2d stride = spec.options.stride;
  const auto [top, left, bottom, right] = spec.options.padding;
  const dnnl::convolution_forward::primitive_desc plan(
      onednn_cpu(), inference, algorithm::convolution_direct, onednn_images(x), weights,
      onednn_images({x[0], out[0], out[1], out[2]}), {stride.y, stride.x}, {top, left},
      {bottom, right});
  return onednn_work(plan, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS});
}

Work onednn(const cases::FloatPoolSpec& spec) {
  const Shape& x = spec.x;
  const Shape out = float_pool_shape({x[1], x[2], x[3]}, spec.window);
  const Size2d size = spec.window.kernel_size.value_or(0), stride = spec.window.stride.value_or(0);
  const auto [top, left, bottom, right] = spec.window.padding;
  const dnnl::pooling_forward::primitive_desc plan(
      onednn_cpu(), inference,
      spec.average ? algorithm::pooling_avg_include_padding : algorithm::pooling_max,
      onednn_images(x), onednn_images({x[0], out[0], out[1], out[2]}), {stride.y, stride.x},
      {size.y, size.x}, {0, 0}, {top, left}, {bottom, right});
  return onednn_work(plan, {DNNL_ARG_SRC});
}

/// Only for the two kinds of softmax.
Work onednn(const cases::RowLayerSpec& spec) {
  const memory::desc rows({spec.rows, spec.channels}, memory::data_type::f32,
                          memory::format_tag::ab);
  const dnnl::softmax_forward::primitive_desc plan(
      onednn_cpu(), inference,
      spec.layer == RowLayer::softmax ? algorithm::softmax_accurate : algorithm::softmax_log, rows,
      rows, 1);
  return onednn_work(plan, {DNNL_ARG_SRC});
}

template <class Spec>
std::vector<Rival> peers(const Spec& spec) {
  if (spec.placement == cases::Placement::padded) {
    return {};
  }
  return {{"onednn", [spec] { return onednn(spec); }}};
}

/// Layers of small networks, which between them take every route.
const Contests registration([] {
  const auto conv = [](const std::string& name, cases::FloatConvSpec spec) {
    if (spec.values == cases::LayerValues::uint8) {
      spec.largest_weight = 1;
    }
    contest("float_layers", name, case_of<cases::FloatConvCase>(spec), {});
  };
  constexpr auto pixels = cases::LayerValues::uint8;
  conv("depthwise_56x56x64_k3", {{1, 56, 56, 64}, 64, 3, {.padding = 1, .groups = 64}});
  conv("floats_56x56x96_to_24_k1", {{1, 56, 56, 96}, 24});
  conv("floats_28x28x1_to_20_k5", {{1, 28, 28, 1}, 20, 5});
  conv("bits_32x32x3_to_6_k5", {{1, 32, 32, 3}, 6, 5, {}, true});
  conv("bits_28x28x1_to_20_k5", {{1, 28, 28, 1}, 20, 5, {}, true});
  conv("pixels_32x32x3_to_64_k3", {{1, 32, 32, 3}, 64, 3, {}, true, 1, pixels});
  conv("pixels_32x32x3_to_16_k3", {{1, 32, 32, 3}, 16, 3, {}, true, 1, pixels});
  const auto pool = [](const std::string& name, const cases::FloatPoolSpec& spec) {
    contest("float_layers", name, case_of<cases::FloatPoolCase>(spec), {});
  };
  pool("max_pool_28x28x6_k2", {{1, 28, 28, 6}, false, {2}});
  pool("avg_pool_64x64x3_k3_s1", {{1, 64, 64, 3}, true, {3, 1, 1}});
});

// FloatConv takes only dense images.
const Swept swept_conv("float_conv", [](const Sizes& s) {
  const Window window = s.window();
  const cases::FloatConvSpec spec{.x = s.images(),
                                  .filters = s["outputs"],
                                  .size = window.size,
                                  .options = {.stride = window.stride, .padding = window.padding},
                                  .thresholded = s["thresholded"] != 0,
                                  .placement = cases::Placement::at_start};
  const int64_t depth = window.size.y * window.size.x * s["channels"];
  return Field{case_of<cases::FloatConvCase>(spec),
               {multiply_add_limit(static_cast<double>(s.positions() * spec.filters * depth))},
               peers(spec)};
});

template <bool average>
Field swept_pooling(const Sizes& s) {
  const Window window = s.window();
  const cases::FloatPoolSpec spec{
      s.images(), average, {window.size, window.stride, window.padding}, s.placement()};
  return {case_of<cases::FloatPoolCase>(spec), {read_limit(4 * elements(spec.x))}, peers(spec)};
}

const Swept swept_average("float_avg_pool", swept_pooling<true>);
const Swept swept_max("float_max_pool", swept_pooling<false>);

template <RowLayer layer>
Field swept_rows(const Sizes& s) {
  const cases::RowLayerSpec spec{
      .layer = layer, .rows = s["rows"], .channels = s["columns"], .placement = s.placement()};
  const int64_t bytes = 4 * spec.rows * spec.channels;
  const bool has_peer = layer == RowLayer::softmax || layer == RowLayer::log_softmax;
  return {case_of<cases::RowLayerCase>(spec),
          {layer == RowLayer::threshold ? read_limit(bytes) : copy_limit(bytes)},
          has_peer ? peers(spec) : std::vector<Rival>()};
}

const Swept swept_pointwise("pointwise", swept_rows<RowLayer::pointwise>);
const Swept swept_threshold("threshold_bits", swept_rows<RowLayer::threshold>);
const Swept swept_bytes("to_floats", swept_rows<RowLayer::uint8>);
const Swept swept_softmax("softmax", swept_rows<RowLayer::softmax>);
const Swept swept_log_softmax("log_softmax", swept_rows<RowLayer::log_softmax>);

}  // namespace
}  // namespace sylvite::benchmarks
