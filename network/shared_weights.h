// The prepared weights that a network's plans for different sizes have in common.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "network/graph.h"

namespace sylvite::network {

/// It collects those of the first plan, and is then closed. So it does not grow with the sizes that
/// a network meets, and any threads may read it.
class SharedWeights {
 public:
  /// `variant` lists whatever else the result of `make`, a shared_ptr, depends on.
  template <class Make>
  auto get(const Weights& weights, std::vector<int64_t> variant, const Make& make) {
    using Prepared = const decltype(make())::element_type;
    Key key{&weights, std::move(variant)};
    if (const auto found = known_.find(key); found != known_.end()) {
      return std::static_pointer_cast<Prepared>(found->second);
    }
    std::shared_ptr<Prepared> made = make();
    if (is_open_) {
      known_.emplace(std::move(key), made);
    }
    return made;
  }

  void close() { is_open_ = false; }

 private:
  using Key = std::pair<const Weights*, std::vector<int64_t>>;

  std::map<Key, std::shared_ptr<const void>> known_;
  bool is_open_ = true;
};

}  // namespace sylvite::network
