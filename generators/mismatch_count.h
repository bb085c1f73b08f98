// The Hamming distance between every row of A and every column of B.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "generators/bit_layout.h"
#include "generators/common.h"

namespace sylvite {

/// The fastest counter and layout differ by target and shape, and a schedule can change neither.
struct BitFormat {
  /// 8 counts each byte on its own, 16 and 32 count whole words, and 64 pairs of words.
  int counter_bits = 32;
  /// How many words of a string one step compares.
  int step_words = 1;
  /// Column n of B is column n % panel_width of panel n / panel_width.
  int panel_width = panel_columns;
  /// Ends a chunk before its counters need it. 0 sets no limit.
  int max_chunk_steps = 0;
  /// Sums a word's four byte counters as signed ones, which Halide does in two instructions with
  /// SSE4.1.
  bool signed_sums = false;

  [[nodiscard]] int lane_bytes() const {
    return counter_bits == 16 ? word_bytes : counter_bits / 8;
  }
  [[nodiscard]] int lanes() const { return step_words * word_bytes / lane_bytes(); }

  /// A step adds at most one to a counter for each bit of its lane, so this many cannot overflow.
  [[nodiscard]] int chunk_steps() const {
    const auto steps =
        static_cast<int>((UINT32_MAX >> std::max(32 - counter_bits, 0)) / (8 * lane_bytes()));
    return max_chunk_steps > 0 ? std::min(steps, max_chunk_steps) : steps;
  }
};

/// One byte of one word of a bit string. `byte` may run on into the next words of a step. A string
/// whose elements are as wide as a lane gives the whole lane that starts at that byte.
using BitString = std::function<Halide::Expr(Halide::Expr word, Halide::Expr byte)>;

struct MismatchStages {
  Halide::Var lane{"lane"}, column{"column"}, panel{"panel"}, m{"m"}, chunk{"chunk"};
  Halide::RDom step;                      ///< The steps of one chunk, except its last.
  Halide::RDom total;                     ///< x: lanes, y: chunks.
  Halide::Func counts{"counts"};          ///< (lane, column, panel, m, chunk), a narrow counter.
  Halide::Func mismatches{"mismatches"};  ///< (column, panel, m), at least int32.
  Halide::Expr one_chunk;  ///< Whether one chunk holds all the steps; undefined if it always does.
};

/// Defines `counts`: how many of the first `depth` bits differ between `a`, which depends on m, and
/// `b`, which depends on column and panel. Both have `words` words, which make at least one step.
inline void define_counts(MismatchStages& s, const BitString& a, const BitString& b,
                          const Halide::Expr& depth, const Halide::Expr& words,
                          const BitFormat& format) {
  using namespace Halide;
  const int lane_bits = 8 * format.lane_bytes();
  const Type lane_type = UInt(lane_bits);
  const Type counter_type = UInt(format.counter_bits);
  const std::vector<Var> at = {s.lane, s.column, s.panel, s.m, s.chunk};

  const auto load = [&](const BitString& string, const Expr& word) {
    std::vector<Expr> bytes(format.lane_bytes());
    for (int i = 0; i < format.lane_bytes(); ++i) {
      bytes[i] = string(unsafe_promise_clamped(word, 0, words - format.step_words),
                        s.lane * format.lane_bytes() + i);
    }
    return bytes[0].type() == lane_type ? bytes[0] : concat_bits(bytes);
  };
  const auto differing = [&](const Expr& word) { return load(a, word) ^ load(b, word); };

  // The last step of a chunk starts its counters. It alone can reach the end of the string, so it
  // alone is shifted inwards and masked, and the loop over the other steps has no special case.
  const Expr steps = ceil_div(words, format.step_words);
  const Expr first_step = s.chunk * format.chunk_steps();
  const Expr last_step = min(first_step + format.chunk_steps(), steps) - 1;
  const Expr last_word = min(last_step * format.step_words, words - format.step_words);
  const Expr lane_bit = last_word * word_bits + s.lane * lane_bits;
  const auto bits_before = [&](const Expr& position) {
    const Expr ones = cast(UInt(std::max(lane_bits, 32)), lane_type.max());
    const Expr spare_bits = clamp(lane_bit + lane_bits - position, 0, lane_bits - 1);
    return select(position <= lane_bit, cast(lane_type, 0), cast(lane_type, ones >> spare_bits));
  };
  const Expr mask = bits_before(depth) & ~bits_before(last_step * format.step_words * word_bits);
  s.counts(at) = cast(counter_type, popcount(differing(last_word) & mask));

  s.step = RDom(0, format.chunk_steps() - 1, "step");
  s.step.where(s.step < last_step - first_step);
  s.counts(at) +=
      cast(counter_type, popcount(differing((first_step + s.step) * format.step_words)));
}

/// Defines `mismatches` as the sum of `counts`.
inline void define_mismatches(MismatchStages& s, const Halide::Expr& words,
                              const BitFormat& format) {
  using namespace Halide;
  const int64_t chunk_words = int64_t{format.chunk_steps()} * format.step_words;
  Expr chunks = 1;
  if (chunk_words * word_bits < max_depth_bits) {
    s.one_chunk = words <= static_cast<int>(chunk_words);
    chunks = select(s.one_chunk, 1, ceil_div(words, static_cast<int>(chunk_words)));
  }
  s.total = RDom(0, format.lanes(), 0, chunks, "total");
  Expr count = s.counts(s.total.x, s.column, s.panel, s.m, s.total.y);
  if (format.signed_sums && format.counter_bits == 8 && format.step_words == 1) {
    constexpr int bias = 128;
    s.mismatches(s.column, s.panel, s.m) = bias * format.lanes() * chunks;
    count = reinterpret<int8_t>(count - bias);
  }
  s.mismatches(s.column, s.panel, s.m) += cast(Int(std::max(format.counter_bits, 32)), count);
}

}  // namespace sylvite
