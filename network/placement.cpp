#include "network/placement.h"

#include <algorithm>

#include "network/free_space.h"
#include "network/workspaces.h"

namespace sylvite::network {
namespace {

/// What placement must know of a tensor.
struct Life {
  int root;  ///< The tensor whose memory it lies in.
  int64_t first_channel = 0;
  bool is_stored = false;  ///< It is read, or its kernel has to write it.
  size_t last_use = 0;  ///< Of a root: the last chain that reads or writes any part of it.
};

std::vector<Life> lives_of(const Lowered& lowered, std::span<const Chain> chains) {
  const std::vector<Tensor>& tensors = lowered.tensors;
  std::vector<Life> lives(tensors.size());
  const auto use = [&](int tensor, size_t time) { lives[tensor].last_use = time; };
  const auto read = [&](int tensor, size_t time) {
    lives[tensor].is_stored = true;
    use(tensor, time);
  };
  for (size_t time = 0; time < chains.size(); ++time) {
    for (const Step& step : chains[time].steps()) {
      std::ranges::for_each(step.reads, [&](int tensor) { read(tensor, time); });
      std::ranges::for_each(step.encodes, [&](int tensor) { use(tensor, time); });
      use(step.output.tensor, time);
      lives[step.output.tensor].is_stored = !step.is_one_pass;
    }
  }
  std::ranges::for_each(lowered.outputs, [&](int tensor) { read(tensor, chains.size()); });

  for (auto index = static_cast<int>(tensors.size()); index-- > 0;) {
    Life& life = lives[index];
    life.root = index;
    if (tensors[index].whole >= 0) {
      const Life& whole = lives[tensors[index].whole];
      life = {whole.root, whole.first_channel + tensors[index].first_channel,
              life.is_stored || whole.is_stored, life.last_use};
      lives[life.root].last_use = std::max(lives[life.root].last_use, life.last_use);
    }
  }
  return lives;
}

class Placer {
 public:
  Placer(const Lowered& lowered, std::span<const Chain> chains, int inputs, int64_t samples)
      : tensors_(lowered.tensors),
        lives_(lives_of(lowered, chains)),
        inputs_(inputs),
        samples_(samples),
        result_{std::vector<Slot>(tensors_.size())},
        is_alive_(tensors_.size()) {
    for (size_t time = 0; time < chains.size(); ++time) {
      const Step& last = chains[time].steps().back();
      if (lives_[last.output.tensor].is_stored) {
        if (last.is_one_pass && !chains[time].has_bands()) {
          try_to_replace(last, time);
        }
        store(last.output.tensor);
      }
      std::ranges::for_each(last.encodes, [&](int tensor) { store(tensor); });
      for (const Step& step : chains[time].steps()) {
        for (const std::vector<int>& used : {step.reads, step.encodes, {step.output.tensor}}) {
          std::ranges::for_each(used, [&](int tensor) { release(lives_[tensor].root, time); });
        }
      }
    }
  }

  Placement finish() && {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      // Another part may be stored when this one is not, and get its memory only later.
      const auto& [root, first_channel, is_stored, last_use] = lives_[index];
      if (tensors_[index].whole >= 0 && is_stored) {
        result_.slots[index] = {result_.slots[root].offset + first_channel * element_bytes,
                                tensors_[root].width()};
      }
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] int64_t bytes(int tensor) const {
    return aligned(samples_ * tensors_[tensor].image.pixels() * tensors_[tensor].width() *
                   element_bytes);
  }

  /// Writing over an operand that has just been read touches half as much memory.
  void try_to_replace(const Step& step, size_t time) {
    const int output = step.output.tensor;
    const auto is_part = [&](int tensor) { return lives_[tensor].root != tensor; };
    for (const int old : step.replaceable) {
      // Another operand that lies in the same memory would be written over before it is read.
      const auto lies_within = [&](int read) { return read != old && lives_[read].root == old; };
      if (old >= inputs_ && !is_part(old) && !is_part(output) && lives_[old].last_use == time &&
          std::ranges::none_of(step.reads, lies_within)) {
        result_.slots[output] = result_.slots[old];
        is_alive_[old] = false;
        is_alive_[output] = true;
        return;
      }
    }
  }

  void store(int tensor) {
    if (const int root = lives_[tensor].root; !is_alive_[root]) {
      is_alive_[root] = true;
      result_.slots[root].offset = space_.take(bytes(root));
      result_.bytes = std::max(result_.bytes, result_.slots[root].offset + bytes(root));
    }
  }

  void release(int root, size_t time) {
    if (is_alive_[root] && lives_[root].last_use == time) {
      is_alive_[root] = false;
      space_.give_back(result_.slots[root].offset, bytes(root));
    }
  }

  const std::vector<Tensor>& tensors_;
  std::vector<Life> lives_;
  int inputs_;
  int64_t samples_;
  Placement result_;
  std::vector<bool> is_alive_;
  FreeSpace space_;
};

}  // namespace

Placement place(const Lowered& lowered, std::span<const Chain> chains, int inputs, int64_t samples) {
  return Placer(lowered, chains, inputs, samples).finish();
}

}  // namespace sylvite::network
