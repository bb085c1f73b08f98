// The CPU or GPU that sylvite_trial measures on.
#pragma once

#include <functional>
#include <string>

#include "sylvite/context.h"
#include "tests/cases/tuning.h"

namespace sylvite::tuner {

class Device {
 public:
  /// Throws if this machine cannot run the target.
  explicit Device(const std::string& target);

  [[nodiscard]] bool is_gpu() const { return context_.isa() == Isa::cuda; }
  [[nodiscard]] std::string name() const;
  /// 0 threads means all.
  [[nodiscard]] Context context(int threads) const;
  /// Returns when all queued work is done.
  void wait() const;

  /// Work that runs as fast as one core, or the GPU, can; empty if there is no such loop for it.
  [[nodiscard]] std::function<void()> limit(const cases::Limit& limit, double work) const;

 private:
  Context context_;
};

}  // namespace sylvite::tuner
