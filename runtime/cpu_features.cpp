#include "runtime/cpu_features.h"

#include <algorithm>
#include <array>
#include <string>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#include <sys/prctl.h>
#endif

namespace sylvite::runtime {
namespace {

/// Halide compiles for a whole CPU model, so a feature implies every extension of that model which
/// LLVM may pick unasked. Halide's own check ignores those, and passes features that it does not
/// know. The models are those of mcpu_target() and mattrs() in Halide 21's code generators.
struct Feature {
  std::string_view name;
  std::string_view implies;
  uint64_t Cpu::* word = nullptr;
  int bit = 0;
};

/// Options of the compiler, which ask nothing of the CPU.
constexpr auto options = std::to_array<std::string_view>(
    {"64", "linux", "asan", "check_unsafe_promises", "debug", "embed_bitcode", "enable_backtraces",
     "enable_llvm_loop_opt", "fuzz_float_stores", "llvm_large_code_model", "msan", "no_asserts",
     "no_neon", "profile", "profile_by_timer", "sanitizer_coverage", "strict_float", "tsan"});

#ifdef __x86_64__

constexpr auto known_features = std::to_array<Feature>({
    {"x86", ""},
    {"sse41", "sse3-ssse3-cx16", &Cpu::ecx_1, 19},
    {"avx", "sse41-sse42-popcnt-ymm_state", &Cpu::ecx_1, 28},
    {"f16c", "avx", &Cpu::ecx_1, 29},
    {"fma", "avx", &Cpu::ecx_1, 12},
    {"fma4", "avx-sse4a", &Cpu::ecx_80000001, 16},
    {"avx2", "f16c-fma-bmi1-bmi2-lzcnt-movbe", &Cpu::ebx_7, 5},
    {"avxvnni", "avx2", &Cpu::eax_7_1, 4},
    {"avx512", "avx2-avx512cd-zmm_state", &Cpu::ebx_7, 16},
    {"avx512_knl", "avx512-avx512er-avx512pf"},
    {"avx512_skylake", "avx512-avx512bw-avx512dq-avx512vl"},
    {"avx512_cannonlake", "avx512_skylake-avx512ifma-avx512vbmi"},
    {"avx512_zen4", "avx512_icelake-avx512bf16-sse4a"},
    {"avx512_zen5", "avx512_zen4-avxvnni"},
    {"avx512_sapphirerapids", "avx512_icelake-avx512bf16-avxvnni-avx512fp16"},
    {"avx10_1", "avx512_sapphirerapids", &Cpu::edx_7_1, 19},
    {"x86apx", "apx_state", &Cpu::edx_7_1, 21},

    // Halide has no names for the rest.
    {"avx512_icelake", "avx512_cannonlake-avx512bitalg-avx512vbmi2-avx512vnni-avx512vpopcnt-gfni"},
    {"sse3", "", &Cpu::ecx_1, 0},
    {"ssse3", "", &Cpu::ecx_1, 9},
    {"cx16", "", &Cpu::ecx_1, 13},
    {"sse42", "", &Cpu::ecx_1, 20},
    {"movbe", "", &Cpu::ecx_1, 22},
    {"popcnt", "", &Cpu::ecx_1, 23},
    {"bmi1", "", &Cpu::ebx_7, 3},
    {"bmi2", "", &Cpu::ebx_7, 8},
    {"avx512dq", "", &Cpu::ebx_7, 17},
    {"avx512ifma", "", &Cpu::ebx_7, 21},
    {"avx512pf", "", &Cpu::ebx_7, 26},
    {"avx512er", "", &Cpu::ebx_7, 27},
    {"avx512cd", "", &Cpu::ebx_7, 28},
    {"avx512bw", "", &Cpu::ebx_7, 30},
    {"avx512vl", "", &Cpu::ebx_7, 31},
    {"avx512vbmi", "", &Cpu::ecx_7, 1},
    {"avx512vbmi2", "", &Cpu::ecx_7, 6},
    {"gfni", "", &Cpu::ecx_7, 8},
    {"avx512vnni", "", &Cpu::ecx_7, 11},
    {"avx512bitalg", "", &Cpu::ecx_7, 12},
    {"avx512vpopcnt", "", &Cpu::ecx_7, 14},
    {"avx512fp16", "", &Cpu::edx_7, 23},
    {"avx512bf16", "", &Cpu::eax_7_1, 5},
    {"lzcnt", "", &Cpu::ecx_80000001, 5},
    {"sse4a", "", &Cpu::ecx_80000001, 6},
    // The CPU takes the bits of each state only together, so the highest stands for all.
    {"ymm_state", "", &Cpu::xcr0, 2},
    {"zmm_state", "", &Cpu::xcr0, 7},
    {"apx_state", "", &Cpu::xcr0, 19},
});

/// Here a width only chooses among vectors that the other features provide.
bool suits_vectors(std::string_view name, const Cpu& /*cpu*/) {
  return name.starts_with("vector_bits_");
}

#else

// The bits are those of Linux's <asm/hwcap.h>. It reports too little to tell Armv8.7 and later.
constexpr auto known_features = std::to_array<Feature>({
    {"arm", ""},
    {"arm_dot_prod", "", &Cpu::hwcap, 20},
    {"arm_fp16", "fphp", &Cpu::hwcap, 10},
    {"armv8a", ""},
    {"armv81a", "crc32-atomics-asimdrdm"},
    {"armv82a", "armv81a"},
    {"armv83a", "armv82a-jscvt-fcma-lrcpc"},
    {"armv84a", "armv83a-arm_dot_prod-ilrcpc-flagm"},
    {"armv85a", "armv84a-flagm2-frint"},
    {"armv86a", "armv85a-i8mm-bf16"},
    {"sve", "arm_fp16", &Cpu::hwcap, 22},
    {"sve2", "sve-armv82a-arm_dot_prod-lrcpc", &Cpu::hwcap2, 1},

    // Halide has no names for the rest.
    {"crc32", "", &Cpu::hwcap, 7},
    {"atomics", "", &Cpu::hwcap, 8},
    {"fphp", "", &Cpu::hwcap, 9},
    {"asimdrdm", "", &Cpu::hwcap, 12},
    {"jscvt", "", &Cpu::hwcap, 13},
    {"fcma", "", &Cpu::hwcap, 14},
    {"lrcpc", "", &Cpu::hwcap, 15},
    {"ilrcpc", "", &Cpu::hwcap, 26},
    {"flagm", "", &Cpu::hwcap, 27},
    {"flagm2", "", &Cpu::hwcap2, 7},
    {"frint", "", &Cpu::hwcap2, 8},
    {"i8mm", "", &Cpu::hwcap2, 13},
    {"bf16", "", &Cpu::hwcap2, 14},
});

/// SVE code for one width is wrong on any other.
bool suits_vectors(std::string_view name, const Cpu& cpu) {
  return name == "vector_bits_" + std::to_string(cpu.vector_bits);
}

#endif

// NOLINTNEXTLINE(misc-no-recursion): no feature implies itself.
MissingFeature check(std::string_view name, const Cpu& cpu) {
  if (const auto* known = std::ranges::find(known_features, name, &Feature::name);
      known != known_features.end()) {
    const bool is_absent = known->word != nullptr && (cpu.*known->word >> known->bit & 1) == 0;
    return is_absent ? MissingFeature{name} : missing_feature(known->implies, cpu);
  }
  if (std::ranges::count(options, name) > 0 || name.starts_with("tune_") ||
      name.starts_with("trace_") || suits_vectors(name, cpu)) {
    return {};
  }
  return {name, /*is_unknown=*/!name.starts_with("vector_bits_")};
}

}  // namespace

#ifdef __x86_64__

Cpu this_cpu() {
  struct Registers {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  };
  const auto cpuid = [](unsigned leaf, unsigned subleaf = 0) {
    Registers r;  // They stay 0 if there is no such leaf.
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
  };
  const Registers one = cpuid(1), seven = cpuid(7);
  const Registers seven_1 = seven.eax >= 1 ? cpuid(7, 1) : Registers();
  unsigned xcr0 = 0;
  if ((one.ecx & bit_OSXSAVE) != 0) {
    asm volatile("xgetbv" : "=a"(xcr0) : "c"(0) : "edx");
  }
  return {one.ecx, seven.ebx, seven.ecx, seven.edx, seven_1.eax, seven_1.edx, cpuid(0x80000001).ecx,
          xcr0};
}

#else

Cpu this_cpu() {
  const int sve = prctl(PR_SVE_GET_VL);
  return {getauxval(AT_HWCAP), getauxval(AT_HWCAP2),
          sve < 0 ? 128 : 8 * (sve & PR_SVE_VL_LEN_MASK)};
}

#endif

// NOLINTNEXTLINE(misc-no-recursion)
MissingFeature missing_feature(std::string_view features, const Cpu& cpu) {
  for (size_t start = 0, end = 0; start < features.size(); start = end + 1) {
    end = std::min(features.find('-', start), features.size());
    if (const MissingFeature missing = check(features.substr(start, end - start), cpu);
        !missing.name.empty()) {
      return missing;
    }
  }
  return {};
}

}  // namespace sylvite::runtime
