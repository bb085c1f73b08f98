#include <Halide.h>

#include <cstdint>

#include "generators/binary_conv.h"
#include "generators/binary_conv_layout.h"
#include "generators/common.h"
#include "generators/mismatch_count.h"
#include "schedules/binary_conv.h"

namespace sylvite {
namespace {

using namespace Halide;

/// The mismatches of a tile of patches, of at most max_counted_words words, with panels of filters.
/// The memory of the output must have room for one more patch if their number is odd.
class ConvCounts : public Generator<ConvCounts> {
 public:
  Tunable<int> counter_bits{"counter_bits", 8, {8, 16, 32}};
  ConvCountParameters parameters;

  Input<Buffer<uint8_t, 2>> patches{"patches"};  // (byte, m)
  Input<Buffer<uint8_t, 3>> filters{"filters"};  // (byte of a panel's word, word, panel)
  Input<int32_t> depth{"depth"};
  Output<Buffer<uint16_t, 3>> out{"out"};  // (column, panel, m)

  void generate() {
    start_at_zero(patches, filters, out);
    filters.dim(0).set_extent(panel_filters * word_bytes);
    out.dim(0).set_extent(panel_filters).dim(1).set_stride(panel_filters);
    if (parameters.lookup_tile) {
      _halide_user_assert(get_target().arch == Target::X86 && natural_vector_size<uint8_t>() >= 32)
          << "lookup_tile needs a target with AVX2.\n";
      out = count_tile_by_lookup(patches, filters, depth);
      return;
    }
    const BitFormat format{.counter_bits = counter_bits, .panel_width = panel_filters};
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
      schedule_counts_cpu(s_, out, parameters, get_target());
    }
  }

 private:
  MismatchStages s_;
};

/// The same for 32 channels that each have a filter of their own. A tap is a word.
class DepthwiseCounts : public Generator<DepthwiseCounts> {
 public:
  Input<Buffer<uint8_t, 3>> patches{"patches"};  // (byte, tap, m)
  Input<Buffer<uint8_t, 2>> filters{"filters"};  // (byte, tap)
  Output<Buffer<uint16_t, 2>> out{"out"};        // (bit, m)

  void generate() {
    start_at_zero(patches, filters, out);
    patches.dim(1).set_stride(word_bytes);
    filters.dim(1).set_stride(word_bytes);
    out.dim(0).set_extent(word_bits);
    DepthwiseStages s = count_each_bit(patches, filters, filters.dim(1).extent());
    out(s.bit, s.m) = s.mismatches(s.bit, s.m);
    schedule_depthwise_cpu(s, out);
  }
};

/// What the output steps share: the dot products of a tile. All its buffers cover whole panels.
template <class Step>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the steps.
class OutputStep : public Generator<Step> {
 public:
  GeneratorInput<Buffer<uint16_t, 3>> counts{"counts"};  // (n, m, layer)
  GeneratorInput<int32_t> depth{"depth"};
  GeneratorInput<bool> twice{"twice"};
  GeneratorInput<Buffer<int32_t, 2>> tap_sums{"tap_sums"};  // (n, entry)
  GeneratorInput<Buffer<int32_t, 2>> corners{"corners"};    // (corner, m)

 protected:
  ConvStages& define_tile_dots() {
    start_at_zero(counts, tap_sums, corners);
    define_dots(s_, counts, layers(), depth, twice);
    correct_padding(s_, tap_sums, tap_sums.dim(1).max(), corners);
    return s_;
  }

  Expr layers() { return counts.dim(2).extent(); }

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
    schedule_values_cpu(s, out, layers() == 1, Expr(), get_target());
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
    schedule_values_cpu(s, out, layers() == 1, has_residual, get_target());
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
    schedule_bits_cpu(s, out, layers() == 1, cells == 1, get_target());
  }
};

class MaxPoolBits : public Generator<MaxPoolBits> {
 public:
  Input<Buffer<uint32_t, 4>> image{"image"};  // (word, x, y, n)
  Input<bool> has_flip{"has_flip"};
  Input<Buffer<uint32_t, 1>> flip{"flip"};
  Input<int32_t> size_y{"size_y"}, size_x{"size_x"}, stride_y{"stride_y"}, stride_x{"stride_x"};
  Input<int32_t> top{"top"}, left{"left"};
  Output<Buffer<uint32_t, 4>> out{"out"};

  void generate() {
    start_at_zero(image, flip, out);
    const Var word{"word"}, x{"x"}, y{"y"}, n{"n"};
    BitPoolStages s = pool_bits(
        image, select(has_flip, flip(word), 0), {size_x, stride_x, left, image.dim(1).extent()},
        {size_y, stride_y, top, image.dim(2).extent()}, {word, x, y, n}, {word, x, y, n});
    out(word, x, y, n) = s.pooled(word, x, y, n);
    schedule_pool_bits_cpu(s, out);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ConvCounts, binary_conv_counts)
HALIDE_REGISTER_GENERATOR(sylvite::DepthwiseCounts, binary_conv_depthwise)
HALIDE_REGISTER_GENERATOR(sylvite::ConvIntegers, binary_conv_i32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvFloats, binary_conv_f32)
HALIDE_REGISTER_GENERATOR(sylvite::ConvBits, binary_conv_bits)
HALIDE_REGISTER_GENERATOR(sylvite::MaxPoolBits, max_pool_bits)
