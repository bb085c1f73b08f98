#include <Halide.h>

#include <cstdint>

#include "generators/binary_conv/formula.h"
#include "generators/binary_conv/inputs.h"
#include "generators/binary_conv/kernels.h"
#include "generators/binary_conv/layout.h"
#include "generators/common.h"
#include "generators/mismatch_count.h"
#include "schedules/binary_conv/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// The mismatches of a tile of patches, of at most max_counted_words words, with panels of filters.
/// The memory of the output must have room for one more patch if their number is odd.
class ConvCounts : public Generator<ConvCounts> {
 public:
  /// Counts only the first columns of a panel, any multiple of narrow_filters.
  GeneratorParam<bool> narrow{"narrow", false};
  Tunable<int> counter_bits{"counter_bits", 8, {8, 16, 32}};
  ConvCountParameters parameters;

  Input<Buffer<uint8_t, 2>> patches{"patches"};  // (byte, m)
  Input<Buffer<uint8_t, 3>> filters{"filters"};  // (byte of a panel's word, word, panel)
  Input<int32_t> depth{"depth"};
  Output<Buffer<uint16_t, 3>> out{"out"};  // (column, panel, m)

  void generate() {
    start_at_zero(patches, filters, out);
    filters.dim(0).set_extent(panel_filters * word_bytes);
    out.dim(0).set_extent(narrow ? out.width() / narrow_filters * narrow_filters : panel_filters);
    out.dim(1).set_stride(panel_filters);
    if (parameters.lookup_tile) {
      _halide_user_assert(get_target().arch == Target::X86 &&
                          natural_vector_size<uint8_t>() >= 32 && !narrow)
          << "lookup_tile needs a target with AVX2, and whole panels.\n";
      out = count_tile_by_lookup(patches, filters, depth);
      return;
    }
    const BitFormat format{.counter_bits = counter_bits,
                           .panel_width = panel_filters,
                           .signed_sums = get_target().has_feature(Target::SSE41)};
    const Expr words = patches.dim(0).extent() / word_bytes;
    define_counts(
        s_,
        // An edge tile repeats the last patch in place of those that are missing.
        [&](const Expr& word, const Expr& byte) {
          return patches(word * word_bytes + byte, at_most(s_.m, patches.dim(1).max()));
        },
        [&](const Expr& word, const Expr& byte) {
          return filters(s_.column * word_bytes + byte, word, s_.panel);
        },
        depth, words, format);
    define_mismatches(s_, words, format);
    out(s_.column, s_.panel, s_.m) = cast<uint16_t>(s_.mismatches(s_.column, s_.panel, s_.m));
  }

  void schedule() {
    if (!parameters.lookup_tile) {
      schedule_counts_cpu(s_, out, narrow ? narrow_filters : panel_filters, parameters,
                          get_target());
    }
  }

 private:
  MismatchStages s_;
};

/// Gives the first 8, 16 or 32 channels of each pixel a byte each, of +1 or -1.
class DepthwiseSigns : public Generator<DepthwiseSigns> {
 public:
  Input<Buffer<uint8_t, 4>> image{"image"};  // (byte, x, y, n)
  Output<Buffer<int8_t, 4>> out{"out"};      // (channel, x, y, n)

  void generate() {
    start_at_zero(image, out);
    const Var channel{"channel"}, x{"x"}, y{"y"}, n{"n"};
    const Func masks = channel_masks();
    out(channel, x, y, n) =
        cast<int8_t>(select((image(channel / 8, x, y, n) & masks(channel)) == 0, -1, 1));
    schedule_signs_cpu(masks, out);
  }
};

/// The counts of 16 or 32 channels that each have a filter of their own, of at most
/// max_depthwise_taps taps. Tap t of window m reads the pixel origins(m) + offsets(t) of the signs.
class DepthwiseCounts : public Generator<DepthwiseCounts> {
 public:
  // Two axes of the same stride, so that the inner loop need not add them.
  Input<Buffer<int8_t, 3>> signs{"signs"};  // (channel, offset, origin)
  Input<Buffer<int32_t, 1>> offsets{"offsets"}, origins{"origins"};
  Input<Buffer<uint8_t, 2>> filters{"filters"};  // (byte, tap)
  Output<Buffer<uint16_t, 2>> out{"out"};        // (channel, m)

  void generate() {
    start_at_zero(signs, offsets, origins, filters, out);
    out.dim(1).set_extent(out.height() / depthwise_windows * depthwise_windows);
    const auto sign = [&](const Expr& channel, const Expr& tap, const Expr& m) {
      return signs(channel, unsafe_promise_clamped(offsets(tap), 0, signs.dim(1).max()),
                   unsafe_promise_clamped(origins(m), 0, signs.dim(2).max()));
    };
    DepthwiseStages s = count_depthwise(sign, filters, offsets.width());
    out(s.channel, s.m) = cast<uint16_t>(s.counts(s.channel, s.m));
    schedule_depthwise_cpu(s, out, get_target());
  }
};

/// What the output steps share: the dot products of a tile. All its buffers cover whole panels.
template <class Step>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the steps.
class OutputStep : public Generator<Step> {
 public:
  GeneratorInput<Buffer<uint16_t, 3>> counts{"counts"};  // (n, m, part)
  GeneratorInput<int32_t> depth{"depth"};
  GeneratorInput<bool> twice{"twice"};
  GeneratorInput<Buffer<int32_t, 2>> tap_sums{"tap_sums"};  // (n, entry)
  GeneratorInput<Buffer<int32_t, 2>> corners{"corners"};    // (corner, m)

 protected:
  ConvStages& define_tile_dots() {
    start_at_zero(counts, tap_sums, corners);
    define_dots(s_, counts, parts(), depth, twice);
    correct_padding(s_, tap_sums, tap_sums.dim(1).max(), corners);
    return s_;
  }

  Expr parts() { return counts.dim(2).extent(); }
  CommonCases common_cases() { return {parts() == 1, tap_sums.height() == 1}; }

 private:
  ConvStages s_;
};

class ConvIntegers : public OutputStep<ConvIntegers> {
 public:
  Output<Buffer<int32_t, 2>> out{"out"};  // (n, m)

  void generate() {
    start_at_zero(out);
    ConvStages& s = define_tile_dots();
    out(s.n, s.m) = s.dots(s.n, s.m);
    schedule_values_cpu(s, out, common_cases(), Expr());
  }
};

class ConvFloats : public OutputStep<ConvFloats> {
 public:
  Input<Buffer<float, 1>> scale{"scale"}, bias{"bias"};
  Input<bool> has_residual{"has_residual"};
  Input<Buffer<float, 2>> residual{"residual"};
  Output<Buffer<float, 2>> out{"out"};  // (n, m)

  void generate() {
    start_at_zero(scale, bias, residual, out);
    ConvStages& s = define_tile_dots();
    out(s.n, s.m) = scaled_with_residual(s.dots(s.n, s.m), scale(s.n), bias(s.n), has_residual,
                                         residual(s.n, s.m));
    schedule_values_cpu(s, out, common_cases(), has_residual);
  }
};

class ConvBits : public OutputStep<ConvBits> {
 public:
  Input<int32_t> cells{"cells", 1, 1, INT32_MAX};
  Input<Buffer<int32_t, 1>> thresholds{"thresholds"};
  Input<Buffer<uint32_t, 1>> flip{"flip"};
  Output<Buffer<uint32_t, 2>> out{"out"};  // (word, pixel)

  void generate() {
    start_at_zero(thresholds, flip, out);
    ConvStages& s = define_tile_dots();
    define_pooled(s, cells);
    const Var word{"word"};
    out(word, s.m) = flip(word) ^ threshold_word(
                                      word, [&](const Expr& n) { return s.pooled(n, s.m); },
                                      [&](const Expr& n) { return thresholds(n); });
    schedule_bits_cpu(s, out, common_cases(), cells == 1, get_target());
  }
};

/// The CPU's weights, as FilterLayout in schedules/binary_conv/plan/filters.h describes them.
struct PreparedFilters {
  GeneratorInput<Buffer<uint32_t, 3>> panels{"panels"};  // (column, word, panel)
  GeneratorInput<int32_t> tap_bits{"tap_bits"}, set_panels{"set_panels"};
  GeneratorInput<int32_t> set_filters{"set_filters"}, set_channels{"set_channels"};
  GeneratorInput<int32_t> last_set_channel{"last_set_channel"};

  /// A filter's column and panel, and how many bits into a tap its channels start.
  Tuple place(const Expr& o, const ConvLayer& layer) {
    start_at_zero(panels);
    const Expr set = o / set_filters, member = o % set_filters;
    return {member % panel_filters, set * set_panels + member / panel_filters,
            layer.groups.first_channel(o) - min(set * set_channels, last_set_channel)};
  }

  /// Depthwise filters share one column, to which the clamp takes them all.
  Expr weights(const Tuple& place, const Expr& channel, const Expr& tap,
               const ConvLayer& /*layer*/) {
    const auto word = [&](const Expr& index) {
      return panels(clamp(place[0], 0, panels.dim(0).max()), clamp(index, 0, panels.dim(1).max()),
                    clamp(place[1], 0, panels.dim(2).max()));
    };
    return word_at(word, tap * tap_bits + place[2] + channel);
  }
};

template <class Result>
using Generic = GenericConv<PreparedFilters, Result, schedule_generic_cpu>;

class MaxPoolBits : public Generator<MaxPoolBits> {
 public:
  BitPoolInputs inputs;
  Output<Buffer<uint32_t, 4>> out{"out"};

  void generate() {
    start_at_zero(out);
    const Var word{"word"}, x{"x"}, y{"y"}, n{"n"};
    BitPoolFormula f = inputs.pool({word, x, y, n}, {word, x, y, n});
    out(word, x, y, n) = f.pooled(word, x, y, n);
    schedule_pool_bits_cpu(f, out);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::Generic<sylvite::IntegerInputs>, binary_conv_generic_i32)
HALIDE_REGISTER_GENERATOR(sylvite::Generic<sylvite::FloatInputs>, binary_conv_generic_f32)
HALIDE_REGISTER_GENERATOR(sylvite::Generic<sylvite::ThresholdInputs>, binary_conv_generic_bits)
HALIDE_REGISTER_GENERATOR(sylvite::ConvCounts, binary_conv_counts)
HALIDE_REGISTER_GENERATOR(sylvite::DepthwiseSigns, binary_conv_depthwise_signs)
HALIDE_REGISTER_GENERATOR(sylvite::DepthwiseCounts, binary_conv_depthwise)
HALIDE_REGISTER_GENERATOR(sylvite::ConvIntegers, binary_conv_i32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvFloats, binary_conv_f32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvBits, binary_conv_bits)
HALIDE_REGISTER_GENERATOR(sylvite::MaxPoolBits, max_pool_bits)
