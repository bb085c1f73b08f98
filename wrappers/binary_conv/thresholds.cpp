#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <ranges>

#include "sylvite/binary_conv.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

void check_finite(const Checks& checks, const char* name, const View<const double, 1>& values) {
  for (int64_t o = 0; o < values.extent(0); ++o) {
    if (!std::isfinite(values(o))) {
      checks.fail(ErrorCode::bad_value, name, "[", o, "] is ", values(o), " but must be finite");
    }
  }
}

}  // namespace

void sign_thresholds(const View<const double, 1>& gain, const View<const double, 1>& offset,
                     const View<int32_t, 1>& thresholds, const View<uint32_t, 1>& flip,
                     bool zero_is_positive, const Context& context) {
  Checks checks("sign_thresholds", context);
  checks.require_cpu();
  const int64_t outputs = checks.extents("gain", gain.extents());
  checks.shape({"offset", offset}, gain.extents());
  checks.shape({"thresholds", thresholds}, gain.extents());
  checks.shape({"flip", flip}, std::array{packed_words(outputs)});
  for (const Argument& out : {Argument("thresholds", thresholds), Argument("flip", flip)}) {
    checks.output(out);
    checks.input({"gain", gain});
    checks.input({"offset", offset});
  }
  checks.input({"thresholds", thresholds});  // It must not overlap flip either.
  check_finite(checks, "gain", gain);
  check_finite(checks, "offset", offset);

  constexpr auto most = static_cast<int32_t>(max_depth);
  const auto dots = std::views::iota(-most, most + 1);
  std::fill_n(flip.data(), flip.extent(0), 0);
  for (int64_t o = 0; o < outputs; ++o) {
    // This is the sign of the rounded sum, in a form that no compiler can fuse.
    const auto bit = [&](int32_t dot) {
      return zero_is_positive ? gain(o) * dot >= -offset(o) : gain(o) * dot > -offset(o);
    };
    // The bit changes at most once as the dot grows, and equals the flip until then. Searching for
    // that place needs no quotient, which could round across an integer, overflow or be 0 / 0.
    const bool flips = gain(o) == 0 ? bit(0) : gain(o) < 0;
    const auto change =
        std::ranges::partition_point(dots, [&](int32_t dot) { return bit(dot) == flips; });
    thresholds(o) = static_cast<int32_t>(change - dots.begin()) - most - 1;
    flip(o / 32) |= static_cast<uint32_t>(flips) << (o % 32);
  }
}

}  // namespace sylvite
