#include <cstdint>

#include "schedules/pack_weights/plan.h"
#include "wrappers/pack_weights/checks.h"

namespace sylvite {

static_assert(max_depth == max_depth_bits);

void check_weights_shape(const Checks& checks, const Weights& b, int64_t depth) {
  if (depth < 0 || depth > max_depth) {
    checks.fail(depth < 0 ? ErrorCode::bad_value : ErrorCode::too_large, "depth is ", depth,
                " but must be from 0 to ", max_depth);
  }
  if (b.packed() != nullptr) {
    if (b.packed()->depth() != depth) {
      checks.fail(ErrorCode::bad_shape, "depth is ", depth, " but b was packed for a depth of ",
                  b.packed()->depth());
    }
    return;
  }
  checks.extents("b", b.words().extents());
  if (b.words().extent(b.is_transposed() ? 1 : 0) != packed_words(depth)) {
    checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(Shape(b.words().extents())),
                " but a depth of ", depth, " needs ", packed_words(depth),
                b.is_transposed() ? " words in each row, as b is transposed"
                                  : " rows of words, as b is not transposed");
  }
}

PackedWeights::PackedWeights(const Weights& b, int64_t depth, const Context& context)
    : columns_(b.columns()), depth_(depth), device_(context.device()), memory_(context.memory()) {
  const Checks checks("PackedWeights", context);
  check_weights_shape(checks, b, depth);
  if (b.packed() != nullptr) {
    checks.place("b", b.packed()->memory(), b.packed()->device());
    words_ = b.packed()->words_;
    return;
  }
  checks.input({"b", b.words()});
  words_ = PackedLayout::pack(b, depth, context);
}

void PackedWeights::copy_transposed(const View<uint32_t, 2>& out, const Context& context) const {
  Checks checks("PackedWeights::copy_transposed", context);
  checks.place("this", memory_, device_);
  checks.shape({"out", out}, Words::Extents{columns_, packed_words(depth_)});
  checks.output({"out", out});
  PackedLayout::copy_rows(*this, out, context);
}

}  // namespace sylvite
