// The float layers, which only the sweep times, beside the machine's limits.
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/layers.h"

namespace sylvite::benchmarks {
namespace {

using cases::RowLayer;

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
               {multiply_add_limit(static_cast<double>(s.positions() * spec.filters * depth))}};
});

template <bool average>
Field swept_pooling(const Sizes& s) {
  const Window window = s.window();
  const cases::FloatPoolSpec spec{
      s.images(), average, {window.size, window.stride, window.padding}, s.placement()};
  return {case_of<cases::FloatPoolCase>(spec), {read_limit(4 * elements(spec.x))}};
}

const Swept swept_average("float_avg_pool", swept_pooling<true>);
const Swept swept_max("float_max_pool", swept_pooling<false>);

template <RowLayer layer>
Field swept_rows(const Sizes& s) {
  const cases::RowLayerSpec spec{
      .layer = layer, .rows = s["rows"], .channels = s["columns"], .placement = s.placement()};
  const int64_t bytes = 4 * spec.rows * spec.channels;
  return {case_of<cases::RowLayerCase>(spec),
          {layer == RowLayer::threshold ? read_limit(bytes) : copy_limit(bytes)}};
}

const Swept swept_pointwise("pointwise", swept_rows<RowLayer::pointwise>);
const Swept swept_threshold("threshold_bits", swept_rows<RowLayer::threshold>);
const Swept swept_bytes("to_floats", swept_rows<RowLayer::uint8>);
const Swept swept_softmax("softmax", swept_rows<RowLayer::softmax>);
const Swept swept_log_softmax("log_softmax", swept_rows<RowLayer::log_softmax>);

}  // namespace
}  // namespace sylvite::benchmarks
