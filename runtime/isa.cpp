#include "runtime/isa.h"

#include <strings.h>

#include <array>
#include <string_view>

#include "built_isas.h"
#include "runtime/cached.h"
#include "runtime/cpu_features.h"
#include "runtime/environment.h"
#include "runtime/fail.h"

namespace sylvite {

std::string_view to_string(Isa isa) {
  constexpr std::array names = {"baseline", "avx2", "avx512", "neon", "neon_dot", "cuda"};
  return names.at(static_cast<size_t>(isa));
}

namespace runtime {
namespace {

/// Whether every CPU that has `set` also has `subset`.
bool includes(Isa set, Isa subset) {
  return subset == set || subset == built_isas.front() ||
         (set == Isa::avx512 && subset == Isa::avx2);
}

template <class Predicate>
Isa best_built(const Predicate& allowed) {
  Isa best = built_isas.front();
  for (const Isa isa : built_isas) {
    best = allowed(isa) ? isa : best;
  }
  return best;
}

}  // namespace

bool cpu_supports(Isa isa) {
  // In the order of Isa.
  constexpr std::array features = {"x86", "avx2", "avx512_icelake", "arm", "arm_dot_prod", "cuda"};
  return missing_feature(features.at(static_cast<size_t>(isa))).name.empty();
}

Isa lower_isa(Isa isa, Isa limit) {
  return best_built([&](Isa built) { return includes(isa, built) && includes(limit, built); });
}

Isa parse_max_isa(std::string_view text) {
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512, Isa::neon, Isa::neon_dot}) {
    const std::string_view name = to_string(isa);
    if (text.size() == name.size() && strncasecmp(text.data(), name.data(), name.size()) == 0) {
      return isa;
    }
  }
  fail(ErrorCode::bad_value, "SYLVITE_MAX_ISA is \"", text,
       "\" but must be one of baseline, avx2, avx512, neon, neon_dot");
}

Isa default_isa() {
  static constinit Cached<Isa> chosen;
  return chosen.get([] {
    const Isa supported = best_built(cpu_supports);
    const std::string_view limit = environment_setting("SYLVITE_MAX_ISA");
    return limit.empty() ? supported : lower_isa(supported, parse_max_isa(limit));
  });
}

}  // namespace runtime
}  // namespace sylvite
