// The steps that a search adds to the mismatch count, the inner products that rescore its results,
// and the byte order of numpy.packbits.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/bit_layout.h"
#include "generators/hamming/layout.h"
#include "generators/side_by_side.h"

namespace sylvite {

/// The scores of query m with the rows that make one word of hits.
inline Halide::Expr scores_of_word(const Halide::Func& scores, const Halide::Expr& word,
                                   const Halide::Expr& m) {
  return side_by_side(word_bits, [&](int i) { return scores(word * word_bits + i, m); });
}

struct PlaceStages {
  Halide::Var query{"query"}, row{"row"};
  Halide::RDom other;
  Halide::Func keys{"keys"}, places{"places"};
};

/// The place of each of at most group_rows rows in a query's result: how many rows are nearer, or
/// as near and earlier.
inline PlaceStages count_places(const Halide::Func& dots, const Halide::Expr& rows) {
  using namespace Halide;
  static_assert(int64_t{max_depth_bits} * group_rows < INT32_MAX);
  PlaceStages s;
  s.keys(s.query, s.row) = dots(s.query, s.row) * group_rows - s.row;
  s.other = RDom(0, rows, "other");
  s.places(s.query, s.row) += select(s.keys(s.query, s.other) > s.keys(s.query, s.row), 1, 0);
  return s;
}

/// What a row holds for each element of a query.
enum class RowElement : uint8_t { sign, int8, float16, bfloat16, float32, float64 };

/// The rows of inner products, as (byte, n).
struct ProductRows {
  Halide::Func bytes;
  RowElement element;
  bool has_float16;  ///< Whether the CPU converts it. Halide would warn if it had to step in.

  /// Element step * product_lanes + lane of row n. Signs start at the lowest bit.
  [[nodiscard]] Halide::Expr value(const Halide::Expr& step, const Halide::Expr& lane,
                                   const Halide::Expr& n) const {
    using namespace Halide;
    static_assert(product_lanes == 8);
    const auto load = [&](Type type) {
      std::vector<Expr> parts(type.bytes());
      for (int i = 0; i < type.bytes(); ++i) {
        parts[i] = bytes((step * product_lanes + lane) * type.bytes() + i, n);
      }
      return reinterpret(type, concat_bits(parts));
    };
    switch (element) {
      case RowElement::sign: {
        const Expr bit = cast<int64_t>(mux(lane, {1, 2, 4, 8, 16, 32, 64, 128}));
        return select((cast<int64_t>(bytes(step, n)) & bit) == 0, Expr(-1.0), Expr(1.0));
      }
      case RowElement::int8:
        return cast<int32_t>(load(Int(8)));
      case RowElement::float16:
        return has_float16 ? cast<float>(load(Float(16)))
                           : Internal::float16_to_float32(load(Float(16)));
      case RowElement::bfloat16:
        return reinterpret<float>(cast<uint32_t>(load(UInt(16))) << 16);
      case RowElement::float32:
        return load(Float(32));
      default:
        return load(Float(64));
    }
  }
};

struct ProductStages {
  Halide::Var lane{"lane"}, n{"n"};
  Halide::RDom step;
  Halide::Func sums{"sums"};
  Halide::Expr product;  ///< That of row n.
};

/// The inner product of a query with each row, in double precision and in a fixed order.
inline ProductStages inner_products(const Halide::Func& query, const Halide::Expr& length,
                                    const ProductRows& rows) {
  using namespace Halide;
  ProductStages s;
  s.step = RDom(0, length / product_lanes, "step");
  const Expr value = cast<double>(rows.value(s.step, s.lane, s.n));
  s.sums(s.lane, s.n) = Expr(0.0);
  s.sums(s.lane, s.n) =
      strict_float(s.sums(s.lane, s.n) + query(s.step * product_lanes + s.lane) * value);
  s.product = s.sums(0, s.n);
  for (int lane = 1; lane < product_lanes; ++lane) {
    s.product = strict_float(s.product + s.sums(lane, s.n));
  }
  return s;
}

/// The bits of a byte in the opposite order.
inline Halide::Expr reversed_bits(Halide::Expr byte) {
  for (const auto& [shift, mask] : {std::pair{4, 0x0F}, {2, 0x33}, {1, 0x55}}) {
    byte = ((byte & mask) << shift) | ((byte >> shift) & mask);
  }
  return byte;
}

}  // namespace sylvite
