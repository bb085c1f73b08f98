// A network for inputs of one size. A batch goes through all its steps in chunks that stay in the
// cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "network/bands.h"
#include "network/placement.h"
#include "network/steps.h"
#include "network/workspaces.h"
#include "sylvite/network.h"

namespace sylvite::network {

/// It borrows nothing from the graph.
class Plan {
 public:
  struct Result {
    int tensor;
    Shape sample;
    Type type;
  };

  Plan(const Graph& graph, SharedWeights& weights);
  // Its chains point to its steps.
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() = default;

  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Result>& outputs() const { return outputs_; }
  [[nodiscard]] std::vector<LayerInfo> layers() const;

  /// The arguments have been checked, and are not empty.
  void run(std::span<const AnyConstView> inputs, std::span<const AnyView> outputs,
           Workspaces& workspaces, const Context& context) const;
  [[nodiscard]] std::vector<LayerInfo> profile(Workspaces& workspaces, const Context& serial) const;

 private:
  /// A workspace holds the tensors, then the addresses of the inputs, and then the scratch memory.
  [[nodiscard]] int64_t scratch_offset() const;
  [[nodiscard]] int64_t workspace_bytes(int64_t threads) const;

  /// `seconds` is null, or has an element for each step.
  void run_chunk(std::span<const AnyConstView> inputs, std::span<const AnyView> outputs,
                 Range samples, std::byte* workspace, const Context& context,
                 double* seconds = nullptr) const;

  std::vector<Input> inputs_;
  std::vector<Result> outputs_;
  std::vector<Step> steps_;
  std::vector<Chain> chains_;
  Placement placement_;
  int64_t chunk_ = 1, serial_scratch_bytes_ = 0;
  double nanoseconds_per_sample_ = 0;  ///< A low estimate.
};

}  // namespace sylvite::network
