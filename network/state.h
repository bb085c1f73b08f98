// The inside of a Network: its plan for the builder's sizes, and those for the last other sizes.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "network/graph.h"
#include "network/plan.h"
#include "network/workspaces.h"
#include "sylvite/network.h"
#include "wrappers/checks.h"

namespace sylvite {

class [[gnu::visibility("hidden")]] Network::State {
 public:
  explicit State(network::Graph graph);

  [[nodiscard]] const network::Plan& first_plan() const { return first_; }
  [[nodiscard]] network::Workspaces& workspaces() const { return workspaces_; }

  /// The plan for inputs whose shapes `shape_of(index)` gives, with their batch axes. It refuses
  /// shapes that do not fit. A plan from the cache lives as long as `keeper` holds it.
  const network::Plan& plan_for(const Checks& checks, size_t inputs,
                                const std::function<const Shape&(size_t)>& shape_of,
                                std::shared_ptr<const network::Plan>& keeper) const;

 private:
  [[nodiscard]] std::unique_lock<std::mutex> try_to_lock() const;

  mutable network::SharedWeights weights_;
  network::Plan first_;
  network::Graph graph_;  ///< Empty unless an input has a free size.
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const network::Plan>> recent_;  ///< The latest is first.
  mutable network::Workspaces workspaces_;
};

/// "x" if a network has one input, and otherwise "inputs[1]" or the like.
std::string input_name(size_t index, size_t count);

}  // namespace sylvite
