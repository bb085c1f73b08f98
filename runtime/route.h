// How a plan names its ways of doing a call, and the numbers by which it chooses among them.
// The kernel table declares both, and kernels/<operator>.h defines them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/kernel.h"
#include "sylvite/context.h"

namespace sylvite::runtime {

/// One way to do a call. Tests and benchmarks can see it taken, and can switch off any but an
/// operator's `generic` route, which takes every call:
///
///     if (is_suitable && routes::op::fast.take()) { return run_fast(...); }
///     routes::op::generic.note();
struct Route {
  std::string_view name;  ///< For example "pool/separable".

  [[nodiscard]] bool is_on() const {
    DispatchProbe* probe = dispatch_probe.load(std::memory_order_acquire);
    return probe == nullptr || probe->allows(name);
  }

  /// Reports that the call takes this route.
  void note() const {
    if (DispatchProbe* probe = dispatch_probe.load(std::memory_order_acquire)) {
      probe->taking(name);
    }
  }

  /// Notes the route if it is on, and returns whether it is.
  [[nodiscard]] bool take() const { return is_on() && (note(), true); }
};

/// A size or a cost that a plan compares with, for each target. Any value in its range gives the
/// same results. Only the tuner and the tests change it, and never during a call.
struct Threshold {
  std::string_view name;  ///< For example "pool/tile_bytes".
  int32_t least, most;
  std::array<int32_t, static_cast<size_t>(Isa::cuda) + 1> values;

  [[nodiscard]] int64_t operator()(Isa isa) const { return values[static_cast<size_t>(isa)]; }
};

}  // namespace sylvite::runtime
