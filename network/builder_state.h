// What the sources of NetworkBuilder share.
#pragma once

#include <cstdint>
#include <optional>

#include "network/graph.h"
#include "network/rule.h"
#include "sylvite/network.h"
#include "wrappers/checks.h"

namespace sylvite {

struct [[gnu::visibility("hidden")]] NetworkBuilder::State {
  /// Refuses a value that another builder made.
  [[nodiscard]] const network::Layer& layer(const Checks& checks, Value value,
                                            const char* name = "x") const;

  /// Adds a layer, once its inputs are found to fit.
  Value append(const Checks& checks, network::Layer&& layer);
  /// Checks the values too. A rule with no input, such as a constant, has neither.
  Value append(const Checks& checks, network::Rule&& rule, std::optional<Value> a,
               std::optional<Value> b = {});

  Value add_input(const Checks& checks, const Shape& sample, ImageLayout layout, FreeSizes free);
  [[nodiscard]] network::Output output(const Checks& checks, Value value, ImageLayout layout,
                                       const std::optional<Shape>& sample, bool as_integers) const;

  /// Calls `add`, which adds several layers and returns the last. If it throws, they are dropped.
  template <class Add>
  Value all_or_none(const Add& add) {
    const auto size = std::ssize(graph.layers);
    try {
      return add();
    } catch (...) {
      graph.layers.erase(graph.layers.begin() + size, graph.layers.end());
      throw;
    }
  }

  uint64_t id;
  network::Graph graph = {};
};

}  // namespace sylvite
