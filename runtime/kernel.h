// The rows of the generated kernel table, and the choice among them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "sylvite/context.h"

namespace sylvite::runtime {

/// The shapes that a variant is tuned for. The kernel table supplies the names.
enum class ShapeClass : uint8_t;

template <class Function>
struct Variant {
  std::string_view name;  ///< For example "binary_gemm_i32/general/avx2".
  Isa isa;
  ShapeClass shape_class;
  Function* function;
};

/// Every variant of one kernel. All give the same results on all shapes that the kernel takes.
/// A std::span for each signature in the table would add a second to the build of every source.
template <class Function>
class Kernel {
 public:
  using Row = Variant<Function>;

  constexpr Kernel(const Row* first, size_t count) : first_(first), count_(count) {}

  [[nodiscard]] constexpr const Row* begin() const { return first_; }
  [[nodiscard]] constexpr const Row* end() const { return first_ + count_; }
  [[nodiscard]] constexpr const Row& front() const { return *first_; }

 private:
  const Row* first_;
  size_t count_;
};

/// Lets tests and benchmarks steer and watch dispatch.
class DispatchProbe {
 public:
  DispatchProbe() = default;
  DispatchProbe(const DispatchProbe&) = delete;
  DispatchProbe& operator=(const DispatchProbe&) = delete;
  virtual ~DispatchProbe() = default;

  /// The class to use in place of the wrapper's, if the kernel has it.
  virtual ShapeClass choose(ShapeClass wanted) = 0;
  virtual void running(std::string_view variant) = 0;

  /// Whether plans may take a route; see route.h.
  virtual bool allows(std::string_view /*route*/) { return true; }
  virtual void taking(std::string_view /*route*/) {}
};

inline std::atomic<DispatchProbe*> dispatch_probe{nullptr};

/// The variant for `isa` and `wanted`, or the kernel's first for `isa` if it has no such class.
template <class Function>
Function* choose_variant(Kernel<Function> kernel, Isa isa, ShapeClass wanted) {
  DispatchProbe* probe = dispatch_probe.load(std::memory_order_acquire);
  const ShapeClass preferred = probe != nullptr ? probe->choose(wanted) : wanted;
  const Variant<Function>* best = &kernel.front();
  for (const Variant<Function>& variant : kernel) {
    if (variant.isa != isa) {
      continue;
    }
    if (variant.shape_class == preferred) {
      best = &variant;
      break;
    }
    best = variant.shape_class == wanted || best->isa != isa ? &variant : best;
  }
  if (probe != nullptr) {
    probe->running(best->name);
  }
  return best->function;
}

}  // namespace sylvite::runtime
