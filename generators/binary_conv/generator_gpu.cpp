#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/binary_conv/direct.h"
#include "generators/binary_conv/kernels.h"
#include "generators/binary_conv/layout.h"
#include "generators/common.h"
#include "schedules/binary_conv/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Leaves `out` undefined, for the threads to store to.
template <class Out>
PixelThreads threads_of(Out& out, const Expr& lanes, const Expr& panels) {
  out(Var("element"), Var("x"), Var("y"), Var("n")) = undef(out.type());
  start_at_zero(out);
  return {out, lanes, panels};
}

/// The arguments that come before those of an output step.
template <class Step>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the steps.
class ConvGpu : public Generator<Step> {
 public:
  BinaryConvGpuParameters parameters;

  GeneratorInput<Buffer<uint32_t, 4>> image{"image"};      // (word, x, y, n); never empty.
  GeneratorInput<Buffer<uint32_t, 3>> filters{"filters"};  // (word of a quad, quad, row)
  GeneratorInput<int32_t> panels{"panels"}, words{"words"};
  GeneratorInput<int32_t> height{"height"}, taps_y{"taps_y"}, stride_y{"stride_y"};
  GeneratorInput<int32_t> dilation_y{"dilation_y"}, origin_y{"origin_y"};
  GeneratorInput<int32_t> width{"width"}, taps_x{"taps_x"}, stride_x{"stride_x"};
  GeneratorInput<int32_t> dilation_x{"dilation_x"}, origin_x{"origin_x"};
  GeneratorInput<int32_t> group_channels{"group_channels"}, group_filters{"group_filters"};
  GeneratorInput<bool> is_grouped{"is_grouped"};
  GeneratorInput<int32_t> pad_value{"pad_value"};

 protected:
  /// The first step of an output that each thread stores `results` elements of.
  template <class Out>
  PixelThreads start(Out& out, int results) {
    start_at_zero(image, filters);
    filters.dim(0).set_extent(quad_words);
    filters.dim(1).set_extent(gpu_panel_filters / quad_words).set_stride(quad_words);
    filters.dim(2).set_stride(gpu_panel_filters);
    PixelThreads threads = threads_of(out, panel_threads, panels);
    s.store = RDom(0, results, 0, threads.count(), "store");
    return threads;
  }

  void define_dots(const ThreadPlace& place, const Expr& column) {
    const DirectConv layer{{taps_x, stride_x, dilation_x, width, origin_x},
                           {taps_y, stride_y, dilation_y, height, origin_y},
                           {group_channels, group_filters},
                           words,
                           is_grouped,
                           pad_value};
    layer.define(s, image, filters, place, column);
  }

  /// Leaves out the stores past the end of the output's first axis.
  Expr guarded(const Expr& index, const OutputImageParam& out) {
    s.store.where(index < out.dim(0).extent());
    return unsafe_promise_clamped(index, 0, out.dim(0).max());
  }

  /// Stores `value(dot, at)`. Neighbouring threads take neighbouring filters, so that they store
  /// whole sectors.
  template <class Out, class Value>
  void store_values(Out& out, const Value& value) {
    const PixelThreads threads = start(out, thread_filters);
    const auto [lane, x, y, n, panel] = threads.place(s.store.y);
    const ThreadPlace place = threads.place(s.thread);
    define_dots(place, s.slot * panel_threads + place.lane);
    const Expr o = guarded(panel * gpu_panel_filters + s.store.x * panel_threads + lane, out);
    const std::vector<Expr> at = {o, x, y, n};
    out(at) = value(s.dots(s.store.x, s.store.y, 0), at);
    schedule_values_gpu(s, out, is_grouped, parameters);
  }

  DirectConvStages s;  // NOLINT(*-non-private-member-variables-in-classes)
};

class ConvIntegersGpu : public ConvGpu<ConvIntegersGpu> {
 public:
  Output<Buffer<int32_t, 4>> out{"out"};

  void generate() {
    store_values(out, [](const Expr& dot, const std::vector<Expr>& /*at*/) { return dot; });
  }
};

/// Absent inputs are read but not used.
class ConvFloatsGpu : public ConvGpu<ConvFloatsGpu> {
 public:
  Input<bool> has_scale{"has_scale"}, has_bias{"has_bias"}, has_residual{"has_residual"};
  Input<Buffer<float, 1>> scale{"scale"}, bias{"bias"};
  Input<Buffer<float, 4>> residual{"residual"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    start_at_zero(scale, bias, residual);
    store_values(out, [&](const Expr& dot, const std::vector<Expr>& at) {
      return scaled_with_residual(dot, select(has_scale, scale(at[0]), 1.0F),
                                  select(has_bias, bias(at[0]), no_addend()), has_residual,
                                  residual(at));
    });
  }
};

class ConvBitsGpu : public ConvGpu<ConvBitsGpu> {
 public:
  Input<int32_t> pool_y{"pool_y", 1, 1, INT32_MAX}, pool_x{"pool_x", 1, 1, INT32_MAX};
  Input<Buffer<int32_t, 1>> thresholds{"thresholds"};
  Input<bool> has_flip{"has_flip"};
  Input<Buffer<uint8_t, 1>> flip{"flip"};
  Output<Buffer<uint8_t, 4>> out{"out"};

  void generate() {
    start_at_zero(thresholds, flip);
    const PixelThreads threads = start(out, 1);
    const auto [lane, x, y, n, panel] = threads.place(s.store.y);
    ThreadPlace place = threads.place(s.thread);
    place.x = place.x * pool_x + s.cell % pool_x;
    place.y = place.y * pool_y + s.cell / pool_x;
    define_dots(place, place.lane * thread_filters + s.slot);
    define_pooled(s, pool_y * pool_x);

    const Expr byte = guarded(panel * panel_threads + lane, out);
    const Expr flips = select(has_flip, cast<int32_t>(flip(byte)), 0);
    const Expr last = thresholds.dim(0).max();
    Expr bits = 0;
    for (int slot = 0; slot < thread_filters; ++slot) {
      const Expr o = byte * thread_filters + slot;
      const Expr above = s.pooled(slot, s.store.y) > thresholds(clamp(o, 0, last));
      bits = bits | select(o <= last, select(above, ~flips, flips) & (1 << slot), 0);
    }
    out(byte, x, y, n) = cast<uint8_t>(bits);
    schedule_bits_gpu(s, out, is_grouped, parameters);
  }
};

class BinaryFiltersGpu : public Generator<BinaryFiltersGpu> {
 public:
  Input<Buffer<uint32_t, 4>> filters{"filters"};  // (word, x, y, filter)
  Input<int32_t> group_channels{"group_channels"}, group_filters{"group_filters"};
  Output<Buffer<uint32_t, 4>> out{"out"};  // (column, entry, word, panel)

  void generate() {
    start_at_zero(filters, out);
    out.dim(0).set_extent(gpu_panel_filters);
    const Var column{"column"}, entry{"entry"}, word{"word"}, panel{"panel"};
    out(column, entry, word, panel) = aligned_filter_word(
        filters, {group_channels, group_filters}, panel * gpu_panel_filters + column, entry, word);
    schedule_filters_gpu(out);
  }
};

class MaxPoolBitsGpu : public Generator<MaxPoolBitsGpu> {
 public:
  BinaryConvGpuParameters parameters;

  Input<Buffer<uint32_t, 4>> image{"image"};  // (word, x, y, n)
  Input<bool> has_flip{"has_flip"};
  Input<Buffer<uint32_t, 1>> flip{"flip"};
  Input<int32_t> size_y{"size_y"}, size_x{"size_x"}, stride_y{"stride_y"}, stride_x{"stride_x"};
  Input<int32_t> top{"top"}, left{"left"};
  Output<Buffer<uint32_t, 4>> out{"out"};

  void generate() {
    start_at_zero(image, flip);
    const PixelThreads threads = threads_of(out, image.dim(0).extent(), 1);
    const Var thread{"thread"};
    const ThreadPlace read = threads.place(thread);
    BitPoolStages s = pool_bits(image, select(has_flip, flip(read.lane), 0),
                                {size_x, stride_x, left, image.dim(1).extent()},
                                {size_y, stride_y, top, image.dim(2).extent()}, {thread},
                                {read.lane, read.x, read.y, read.n});
    const RDom store(0, threads.count(), "store");
    const ThreadPlace written = threads.place(store);
    out(written.lane, written.x, written.y, written.n) = s.pooled(store);
    schedule_pool_bits_gpu(s, out, store, parameters);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ConvIntegersGpu, binary_conv_i32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvFloatsGpu, binary_conv_f32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvBitsGpu, binary_conv_bits)
HALIDE_REGISTER_GENERATOR(sylvite::BinaryFiltersGpu, binary_filters)
HALIDE_REGISTER_GENERATOR(sylvite::MaxPoolBitsGpu, max_pool_bits)
