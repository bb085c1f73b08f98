#pragma once

#include <cstdlib>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "built_isas.h"
#include "runtime/kernel.h"
#include "sylvite/context.h"

namespace sylvite::cases {

/// The instruction sets that this build, this CPU and SYLVITE_MAX_ISA allow. An emulator's run
/// covers only the one that it is for, which it names in SYLVITE_EXPECTED_ISA.
inline std::vector<Isa> usable_isas() {
  if (std::getenv("SYLVITE_EXPECTED_ISA") != nullptr) {
    return {isa()};
  }
  std::vector<Isa> isas;
  for (const Isa isa : runtime::built_isas) {
    if (Context().with_max_isa(isa).isa() == isa) {
      isas.push_back(isa);
    }
  }
  return isas;
}

/// While it lives, records which variants and routes run. It can force a shape class on every
/// kernel that has it, and switch routes off. Probes nest, and each also reports to the one that it
/// replaced.
class Probe : public runtime::DispatchProbe {
 public:
  explicit Probe(std::optional<runtime::ShapeClass> forced = std::nullopt)
      : forced_(forced), outer_(runtime::dispatch_probe.exchange(this)) {}
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() override { runtime::dispatch_probe = outer_; }

  runtime::ShapeClass choose(runtime::ShapeClass wanted) override {
    return forced_.value_or(outer_ != nullptr ? outer_->choose(wanted) : wanted);
  }

  void running(std::string_view variant) override {
    if (outer_ != nullptr) {
      outer_->running(variant);
    }
    const std::scoped_lock lock(mutex_);
    ran_.insert(variant);
  }

  bool allows(std::string_view route) override {
    return !off_.contains(route) && (outer_ == nullptr || outer_->allows(route));
  }

  void taking(std::string_view route) override {
    if (outer_ != nullptr) {
      outer_->taking(route);
    }
    const std::scoped_lock lock(mutex_);
    taken_.insert(route);
  }

  /// Not during a call. The name must outlive the probe.
  void switch_off(std::string_view route) { off_.insert(route); }

  [[nodiscard]] const std::set<std::string_view>& ran() const { return ran_; }
  [[nodiscard]] const std::set<std::string_view>& taken() const { return taken_; }

 private:
  std::optional<runtime::ShapeClass> forced_;
  runtime::DispatchProbe* outer_;
  std::mutex mutex_;
  std::set<std::string_view> ran_, taken_, off_;
};

}  // namespace sylvite::cases
