#include "network/state.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "sylvite/error.h"

namespace sylvite {
namespace {

using network::Graph;
using network::Input;
using network::Plan;

/// Whether a batch has the input's sample shape, in all axes or in those that are not free.
bool fits(const Shape& batch, const Input& input, bool exactly) {
  bool does = batch.size() == input.sample.size() + 1;
  for (int axis = 0; does && axis < input.sample.size(); ++axis) {
    does = batch[axis + 1] == input.sample[axis] || (!exactly && input.is_free(axis));
  }
  return does;
}

std::string pattern_of(const Input& input) {
  std::string text = "[N";
  for (int axis = 0; axis < input.sample.size(); ++axis) {
    text += ", " + (input.is_free(axis) ? "any" : std::to_string(input.sample[axis]));
  }
  return text + "]";
}

Graph resized(Graph graph, const Checks& checks,
              const std::function<const Shape&(size_t)>& shape_of) {
  std::string sizes;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    Input& input = graph.inputs[index];
    const std::string name = input_name(index, graph.inputs.size());
    input.sample = Shape(std::span<const int64_t>(shape_of(index)).subspan(1));
    network::check_shape(checks, ("a sample of " + name).c_str(), input.sample, 3);
    graph.layers[input.layer].shape = input.image();
    sizes += (index == 0 ? "" : " and ") + name + " has shape " + to_string(shape_of(index));
  }
  const auto refit = [&](const auto& part, const std::string& name) {
    try {
      return graph.shape_of(Checks(name.c_str()), part);
    } catch (const Error& error) {
      checks.fail(error.code(), sizes, ", which does not suit ", error.what());
    }
  };
  for (network::Layer& layer : graph.layers) {
    layer.shape = refit(layer, layer.name.empty() ? "a layer" : "the layer " + layer.name);
  }
  for (const network::Output& output : graph.outputs) {
    refit(output, "an output");
  }
  return graph;
}

}  // namespace

std::string input_name(size_t index, size_t count) {
  return count == 1 ? "x" : "inputs[" + std::to_string(index) + "]";
}

Network::State::State(Graph graph) : first_(graph, weights_) {
  weights_.close();
  const auto is_flexible = [](const Input& input) { return input.free.height || input.free.width; };
  if (std::ranges::any_of(graph.inputs, is_flexible)) {
    graph_ = std::move(graph);
  }
}

/// The child of a fork may inherit a lock that nobody will release. It then does without the cache.
std::unique_lock<std::mutex> Network::State::try_to_lock() const {
  constexpr int most_tries = 1000;
  std::unique_lock lock(mutex_, std::try_to_lock);
  for (int tries = 0; !lock.owns_lock() && tries < most_tries && !lock.try_lock(); ++tries) {
    std::this_thread::yield();
  }
  return lock;
}

const Plan& Network::State::plan_for(const Checks& checks, size_t inputs,
                                     const std::function<const Shape&(size_t)>& shape_of,
                                     std::shared_ptr<const Plan>& keeper) const {
  if (inputs != first_.inputs().size()) {
    checks.fail(ErrorCode::bad_shape, "the number of inputs is ", inputs, " but must be ",
                first_.inputs().size());
  }
  for (size_t index = 0; index < inputs; ++index) {
    const Shape& shape = shape_of(index);
    if (const Input& input = first_.inputs()[index]; !fits(shape, input, /*exactly=*/false)) {
      checks.fail(ErrorCode::bad_shape, input_name(index, inputs), " has shape ", to_string(shape),
                  " but must have shape ", pattern_of(input));
    }
    if (shape[0] != shape_of(0)[0]) {
      checks.fail(ErrorCode::bad_shape, input_name(index, inputs), " has ", shape[0],
                  " samples but must have as many as inputs[0], ", shape_of(0)[0]);
    }
  }
  const auto serves = [&](const Plan& plan) {
    size_t index = 0;
    return std::ranges::all_of(plan.inputs(), [&](const Input& input) {
      return fits(shape_of(index++), input, /*exactly=*/true);
    });
  };
  if (graph_.layers.empty() || serves(first_)) {
    return first_;
  }

  if (const auto lock = try_to_lock(); lock.owns_lock()) {
    const auto found = std::ranges::find_if(recent_, [&](const auto& plan) { return serves(*plan); });
    if (found != recent_.end()) {
      std::rotate(recent_.begin(), found, found + 1);
      return *(keeper = recent_.front());
    }
  }
  keeper = std::make_shared<const Plan>(resized(graph_, checks, shape_of), weights_);
  if (const auto lock = try_to_lock(); lock.owns_lock()) {
    recent_.insert(recent_.begin(), keeper);
    recent_.resize(std::min<size_t>(recent_.size(), max_cached_plans));
  }
  return *keeper;
}

}  // namespace sylvite
