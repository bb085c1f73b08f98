// Runs consecutive steps on large images a few rows at a time, so that the values between them, and
// between a kernel and its output step, never leave the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "network/steps.h"

namespace sylvite::network {

/// The tests lower this, so that small images run in bands too.
inline constinit int64_t most_band_bytes = INT64_MAX;

/// Steps that run together. Each but the first reads the one before it, which nothing else reads.
class Chain {
 public:
  /// Cuts the steps into chains, most of which are one step on whole images. The `kept` tensors
  /// must be stored whole, even if one step alone reads them.
  static std::vector<Chain> of(std::span<const Step> steps, std::span<const int> kept);

  [[nodiscard]] std::span<const Step> steps() const { return steps_; }
  [[nodiscard]] bool has_bands() const { return band_rows_ > 0; }
  /// The scratch memory for this many samples and threads.
  [[nodiscard]] int64_t scratch_bytes(int64_t samples, int64_t threads) const;

  /// If `seconds` is not null, the context is serial, and each step adds its time to its element.
  void run(const Tensors& tensors, int64_t samples, std::byte* scratch, const Context& context,
           double* seconds) const;

 private:
  explicit Chain(std::span<const Step> steps) : steps_(steps) {}

  /// Lays out one thread's scratch memory, and returns the fewest pixels that a step gets at a time.
  int64_t cut(int64_t band_rows);
  [[nodiscard]] int64_t shares(int64_t threads) const;
  void run_rows(const Tensors& tensors, int64_t sample, Range rows, std::byte* scratch,
                const Context& context, double* seconds) const;

  std::span<const Step> steps_;
  int64_t band_rows_ = 0;  ///< Of the last step.
  /// Where each step but the last keeps its rows, and then where the kernels' own scratch starts.
  std::vector<int64_t> offsets_;
  int64_t share_bytes_ = 0;
};

}  // namespace sylvite::network
