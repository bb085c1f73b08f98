#include <Halide.h>

#include <algorithm>
#include <cstdint>

#include "generators/binary_gemm/formula.h"
#include "generators/common.h"
#include "generators/hamming/kernels.h"
#include "generators/hamming/layout.h"
#include "generators/mismatch_count.h"
#include "schedules/hamming/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// The dot products of one query with whole groups of rows, which are read once, as they lie.
/// Unless row_bits is set, a query has at least max_step_words words. If it has more, the depth
/// ends in its last. The bits past the depth are ignored.
class HammingScan : public Generator<HammingScan> {
 public:
  /// If not 0, the rows are dense and this long, and a vector can hold several.
  GeneratorParam<int> row_bits{"row_bits", 0, 0, max_step_words * word_bits};
  Tunable<int> counter_bits{"counter_bits", 8, {8, 16, 32, 64}};
  Tunable<int> step_words{"step_words", 4, {4, max_step_words}};
  HammingScanParameters parameters;

  Input<Buffer<uint8_t, 1>> query{"query"};
  Input<Buffer<uint8_t, 2>> rows{"rows"};  // (byte, n)
  Input<int32_t> depth{"depth"};
  Output<Buffer<int32_t, 1>> dots{"dots"};

  void generate() {
    _halide_user_assert(group_rows % (parameters.tile_rows * parameters.streams.value()) == 0)
        << "tile_rows * streams must divide " << group_rows << ".\n";
    start_at_zero(query, rows, dots);
    dots.dim(0).set_extent(dots.dim(0).extent() / group_rows * group_rows);
    if (parameters.lookup_tile) {
      _halide_user_assert(get_target().arch == Target::X86 &&
                          natural_vector_size<uint8_t>() >= 32 &&
                          (row_bits == 0 || row_bits >= 128))
          << "lookup_tile needs a target with AVX2, and rows of at least 128 bits.\n";
      dots = scan_by_lookup(query, rows, depth, parameters);
      return;
    }
    // Only the last step is masked, so the depth must end in it.
    Expr words = min(query.dim(0).extent() / word_bytes,
                     max(ceil_div(depth, word_bits), step_words.value()));
    Expr counted_bits = depth;
    BitFormat format{.counter_bits = counter_bits, .step_words = step_words, .panel_width = 1};
    if (const int row_words = row_bits / word_bits; row_words > 0) {
      words = row_words;
      counted_bits = row_words * word_bits;  // Padding is 0 in both operands.
      format.step_words = std::min<int>(step_words, row_words);
      rows.dim(1).set_stride(row_words * word_bytes);
    }
    define_counts(
        s_, [&](const Expr& word, const Expr& byte) { return query(word * word_bytes + byte); },
        [&](const Expr& word, const Expr& byte) {
          return rows(word * word_bytes + byte, s_.panel);
        },
        counted_bits, words, format);
    define_mismatches(s_, words, format);
    dots(n_) = signed_dot(cast<int32_t>(s_.mismatches(0, n_, 0)), depth);
  }

  void schedule() {
    if (!parameters.lookup_tile) {
      schedule_scan_cpu(s_, get_pipeline(), rows, dots, row_bits > 0, parameters);
    }
  }

 private:
  Var n_{"n"};
  MismatchStages s_;
};

/// For each query, the bits of the rows whose dot product is above its floor.
class HammingHits : public Generator<HammingHits> {
 public:
  Input<Buffer<int32_t, 2>> dots{"dots"};  // (n, m)
  Input<Buffer<int32_t, 1>> floors{"floors"};
  Output<Buffer<uint32_t, 2>> hits{"hits"};  // (word, m)

  void generate() {
    start_at_zero(dots, floors, hits);
    const Var word{"word"}, m{"m"};
    hits(word, m) = reinterpret<uint32_t>(scores_of_word(dots, word, m) > floors(m));
  }
};

/// The same from the counts of mismatches. No floor is below -depth - 2.
class HammingCountHits : public Generator<HammingCountHits> {
 public:
  Input<Buffer<uint16_t, 2>> counts{"counts"};  // (n, m)
  Input<int32_t> depth{"depth"};
  Input<Buffer<int32_t, 1>> floors{"floors"};
  Output<Buffer<uint32_t, 2>> hits{"hits"};  // (word, m)

  void generate() {
    start_at_zero(counts, floors, hits);
    const Var word{"word"}, m{"m"};
    const Expr bound = cast<uint16_t>((depth - floors(m) + 1) / 2);
    hits(word, m) = reinterpret<uint32_t>(scores_of_word(counts, word, m) < bound);
  }
};

/// Sorts a short database for many queries at once.
class HammingPlaces : public Generator<HammingPlaces> {
 public:
  Input<Buffer<int32_t, 2>> dots{"dots"};  // (query, row)
  Output<Buffer<int32_t, 2>> out{"out"};

  void generate() {
    start_at_zero(dots, out);
    out.dim(0).set_extent(out.dim(0).extent() / placed_queries * placed_queries);
    PlaceStages s = count_places(dots, out.height());
    out(s.query, s.row) = s.places(s.query, s.row);
    schedule_places_cpu(s, out);
  }
};

/// The inner products of one query with a tile of rows.
class InnerProducts : public Generator<InnerProducts> {
 public:
  GeneratorParam<RowElement> element{"element",
                                     RowElement::sign,
                                     {{"signs", RowElement::sign},
                                      {"int8", RowElement::int8},
                                      {"float16", RowElement::float16},
                                      {"bfloat16", RowElement::bfloat16},
                                      {"float32", RowElement::float32},
                                      {"float64", RowElement::float64}}};

  Input<Buffer<double, 1>> query{"query"};
  Input<Buffer<uint8_t, 2>> rows{"rows"};  // (byte, n)
  Output<Buffer<double, 1>> products{"products"};

  void generate() {
    start_at_zero(query, rows, products);
    products.dim(0).set_extent(products.dim(0).extent() / product_rows * product_rows);
    const bool has_float16 =
        get_target().features_any_of({Target::F16C, Target::AVX512_Cannonlake});
    ProductStages s = inner_products(query, query.width(), {rows, element, has_float16});
    products(s.n) = s.product;
    schedule_products_cpu(s, products);
  }
};

/// Turns the bytes of pack_bits into those of pack_bytes.
class ReverseBits : public Generator<ReverseBits> {
 public:
  Input<Buffer<uint8_t, 2>> bytes{"bytes"};
  Input<uint8_t> offset{"offset"};
  Output<Buffer<uint8_t, 2>> out{"out"};

  void generate() {
    start_at_zero(bytes, out);
    const Var x{"x"}, y{"y"};
    out(x, y) = reversed_bits(bytes(x, y)) - offset;
  }

  void schedule() { schedule_reverse_bits_cpu(out, get_target()); }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::HammingScan, hamming_scan)
HALIDE_REGISTER_GENERATOR(sylvite::HammingHits, hamming_hits)
HALIDE_REGISTER_GENERATOR(sylvite::HammingCountHits, hamming_count_hits)
HALIDE_REGISTER_GENERATOR(sylvite::HammingPlaces, hamming_places)
HALIDE_REGISTER_GENERATOR(sylvite::InnerProducts, inner_products)
HALIDE_REGISTER_GENERATOR(sylvite::ReverseBits, reverse_bits)
