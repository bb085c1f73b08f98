#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/binary_conv/direct.h"
#include "generators/binary_conv/formula.h"
#include "generators/binary_conv/inputs.h"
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

/// The GPU's weights, as layout.h describes them.
struct PreparedFilters {
  GeneratorInput<Buffer<uint32_t, 3>> quads{"filters"};  // (word of a quad, quad, row)
  GeneratorInput<int32_t> panels{"panels"}, words{"words"};
  GeneratorInput<bool> is_grouped{"is_grouped"};

  void constrain() {
    start_at_zero(quads);
    quads.dim(0).set_extent(quad_words);
    quads.dim(1).set_extent(gpu_panel_filters / quad_words).set_stride(quad_words);
    quads.dim(2).set_stride(gpu_panel_filters);
  }

  /// A filter's column and panel, and how many bits into a word its channels start.
  Tuple place(const Expr& o, const ConvLayer& layer) {
    constrain();
    return {o % gpu_panel_filters, o / gpu_panel_filters,
            layer.groups.first_channel(o) % word_bits};
  }

  Expr weights(const Tuple& place, const Expr& channel, const Expr& tap, const ConvLayer& layer) {
    const auto word = [&](const Expr& index) {
      const Expr row = (place[1] * words + index) * (layer.across.taps * layer.down.taps + 1) + tap;
      return quads(place[0] % quad_words, place[0] / quad_words, clamp(row, 0, quads.dim(2).max()));
    };
    return word_at(word, place[2] + channel);
  }
};

template <class Result>
using Generic = GenericConv<PreparedFilters, Result, schedule_generic_gpu>;

/// The arguments that come before those of an output step.
template <class Step>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the steps.
class ConvGpu : public Generator<Step> {
 public:
  BinaryConvGpuParameters parameters;

  LayerInputs inputs;
  PreparedFilters filters;

 protected:
  /// The first step of an output that each thread stores `results` elements of.
  template <class Out>
  PixelThreads start(Out& out, int results) {
    filters.constrain();
    PixelThreads threads = threads_of(out, panel_threads, filters.panels);
    s.store = RDom(0, results, 0, threads.count(), "store");
    return threads;
  }

  void define_dots(const ThreadPlace& place, const Expr& column) {
    DirectConv{inputs.layer(), filters.words, filters.is_grouped}.define(s, filters.quads, place,
                                                                         column);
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
    schedule_values_gpu(s, out, filters.is_grouped, parameters);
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

class ConvFloatsGpu : public ConvGpu<ConvFloatsGpu> {
 public:
  FloatInputs result;
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    store_values(out, [&](const Expr& dot, const auto& at) { return result.scaled(dot, at); });
  }
};

class ConvBitsGpu : public ConvGpu<ConvBitsGpu> {
 public:
  ThresholdInputs result;
  Output<Buffer<uint8_t, 4>> out{"out"};

  void generate() {
    const Expr pool_x = result.pool_x, pool_y = result.pool_y;
    const PixelThreads threads = start(out, 1);
    const auto [lane, x, y, n, panel] = threads.place(s.store.y);
    ThreadPlace place = threads.place(s.thread);
    place.x = place.x * pool_x + s.cell % pool_x;
    place.y = place.y * pool_y + s.cell / pool_x;
    define_dots(place, place.lane * thread_filters + s.slot);
    define_pooled(s, pool_y * pool_x);

    const Expr byte = guarded(panel * panel_threads + lane, out);
    const Expr flips = result.flips(byte);
    const Expr last = result.thresholds.dim(0).max();
    Expr bits = 0;
    for (int slot = 0; slot < thread_filters; ++slot) {
      const Expr o = byte * thread_filters + slot;
      const Expr above = s.pooled(slot, s.store.y) > result.thresholds(clamp(o, 0, last));
      bits = bits | select(o <= last, select(above, ~flips, flips) & (1 << slot), 0);
    }
    out(byte, x, y, n) = cast<uint8_t>(bits);
    schedule_bits_gpu(s, out, filters.is_grouped, parameters);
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

  BitPoolInputs inputs;
  Output<Buffer<uint32_t, 4>> out{"out"};

  void generate() {
    const PixelThreads threads = threads_of(out, inputs.image.dim(0).extent(), 1);
    const Var thread{"thread"};
    const ThreadPlace read = threads.place(thread);
    BitPoolFormula f = inputs.pool({thread}, {read.lane, read.x, read.y, read.n});
    const RDom store(0, threads.count(), "store");
    const ThreadPlace written = threads.place(store);
    out(written.lane, written.x, written.y, written.n) = f.pooled(store);
    schedule_pool_bits_gpu(f, out, store, parameters);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::Generic<sylvite::IntegerInputs>, binary_conv_generic_i32)
HALIDE_REGISTER_GENERATOR(sylvite::Generic<sylvite::FloatInputs>, binary_conv_generic_f32)
HALIDE_REGISTER_GENERATOR(sylvite::Generic<sylvite::ThresholdInputs>, binary_conv_generic_bits)
HALIDE_REGISTER_GENERATOR(sylvite::ConvIntegersGpu, binary_conv_i32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvFloatsGpu, binary_conv_f32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvBitsGpu, binary_conv_bits)
HALIDE_REGISTER_GENERATOR(sylvite::BinaryFiltersGpu, binary_filters)
HALIDE_REGISTER_GENERATOR(sylvite::MaxPoolBitsGpu, max_pool_bits)
