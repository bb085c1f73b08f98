// Which features of a Halide target a CPU and its operating system have.
#pragma once

#include <cstdint>
#include <string_view>

namespace sylvite::runtime {

/// The words in which a CPU and its operating system report what they support.
struct Cpu {
#ifdef __x86_64__
  /// Registers of CPUID, named after the leaf and any subleaf.
  uint64_t ecx_1, ebx_7, ecx_7, edx_7, eax_7_1, edx_7_1, ecx_80000001;
  uint64_t xcr0;  ///< The registers that the operating system saves.
#else
  uint64_t hwcap, hwcap2;
  int vector_bits;
#endif
};

Cpu this_cpu();

struct MissingFeature {
  std::string_view name;  ///< Empty if nothing is missing.
  bool is_unknown = false;
};

/// The first of `features`, or of what they imply, that `cpu` lacks or that cannot be checked.
/// They are joined by dashes, as in a Halide target.
MissingFeature missing_feature(std::string_view features, const Cpu& cpu = this_cpu());

}  // namespace sylvite::runtime
