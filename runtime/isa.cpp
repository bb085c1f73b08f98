#include "runtime/isa.h"

#include <strings.h>

#include <array>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include "built_isas.h"
#include "runtime/cached.h"
#include "runtime/environment.h"
#include "runtime/fail.h"

namespace sylvite {

std::string_view to_string(Isa isa) {
  constexpr std::array names = {"baseline", "avx2", "avx512", "neon", "neon_dot", "cuda"};
  return names.at(static_cast<size_t>(isa));
}

namespace runtime {
namespace {

#ifdef __x86_64__

bool cpuid_has(unsigned leaf, unsigned ecx_bits) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(leaf, &eax, &ebx, &ecx, &edx) != 0 && (ecx & ecx_bits) == ecx_bits;
}

// Halide compiles for a whole CPU model, so each tier needs every extension that LLVM may then
// pick. The builtin also checks that the operating system saves the vector registers.
bool has_haswell_set() {
  __builtin_cpu_init();  // We may be called from a static constructor.
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
         cpuid_has(1, bit_F16C | bit_MOVBE | bit_POPCNT) && cpuid_has(0x80000001, bit_LZCNT);
}

bool has_ice_lake_set() {
  return has_haswell_set() && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512vbmi") &&
         __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vnni") &&
         __builtin_cpu_supports("avx512bitalg") && __builtin_cpu_supports("avx512vpopcntdq") &&
         __builtin_cpu_supports("gfni");
}

#endif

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
#ifdef __x86_64__
  return isa == Isa::baseline || (isa == Isa::avx2 && has_haswell_set()) ||
         (isa == Isa::avx512 && has_ice_lake_set());
#else
  return isa == Isa::neon || (isa == Isa::neon_dot && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
#endif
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
