#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <iostream>
#include <new>
#include <thread>
#include <vector>

#include "tests/cases/guarded_array.h"
#include "tests/stress/array.h"
#include "tests/stress/trials.h"

namespace sylvite::stress {
namespace {

void call(const Trial& trial, Arguments arguments) {
  trial.show(arguments);
  trial.operation.call(arguments);
}

/// A dense batch that takes little memory, since only a few samples, evenly spread, have pages of
/// their own. The rest read as zeros in an input, and share one block of memory in an output.
class HugeBatch {
 public:
  static constexpr int64_t kept = 16;

  HugeBatch(const Operand& operand, int64_t samples)
      : sample_bytes_(element_count(operand.shape) / operand.shape[0] * operand.type.bytes),
        samples_(samples),
        memory_(samples * sample_bytes_) {
    const std::span<char> all = memory_.open(memory_.data(), samples * sample_bytes_);
    if (!operand.is(output)) {
      madvise(all.data(), all.size(), MADV_HUGEPAGE);  // Zeros then need fewer faults.
      return;
    }
    constexpr size_t block = size_t{8} << 20;
    const int file = memfd_create("block", 0);
    if (ftruncate(file, block) != 0) {
      throw std::bad_alloc();
    }
    for (size_t done = 0; done < all.size(); done += block) {
      map(all.subspan(done, std::min(block, all.size() - done)), MAP_SHARED | MAP_POPULATE, file);
    }
    close(file);
    for (int64_t index = 0; index < kept; ++index) {
      map(memory_.open(sample(index), sample_bytes_), MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
  }

  [[nodiscard]] char* data() const { return memory_.data(); }

  void assign(const Bytes& elements) {
    for (int64_t index = 0; index < kept; ++index) {
      elements.copy(sample(index), sample_bytes_, index * sample_bytes_);
    }
  }

  [[nodiscard]] Bytes elements() const {
    Bytes elements;
    for (int64_t index = 0; index < kept; ++index) {
      elements.append(sample(index), sample_bytes_);
    }
    return elements;
  }

 private:
  static void map(std::span<char> pages, int flags, int file) {
    if (mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE, MAP_FIXED | flags, file, 0) ==
        MAP_FAILED) {
      throw std::bad_alloc();
    }
  }

  [[nodiscard]] char* sample(int64_t index) const {
    return data() + index * (samples_ - 1) / (kept - 1) * sample_bytes_;
  }

  int64_t sample_bytes_, samples_;
  Reservation memory_;
};

}  // namespace

// NOLINTBEGIN(modernize-use-string-view): every trial has the same signature.
std::string compare_with_reference(const Trial& trial) {
  return trial.operation.check ? trial.operation.check(trial.context) : rearrange_arrays(trial);
}

std::string print_hash(const Trial& trial) {
  const cases::ContentHash hash;
  std::string failure = compare_with_reference(trial);
  std::cout << hash.line(std::string(trial.operation.name) + "/stress seed " +
                         std::to_string(trial.seed));
  return failure;
}

std::string rearrange_arrays(const Trial& trial) {
  Arrays arrays(trial.operation.operands, trial.random, true);
  const Arrays plain = arrays.dense_copy();
  const Arrays::Outputs before = plain.outputs();
  const Bytes pages = arrays.pages();
  call(trial, plain.arguments(Context::cpu(1).with_max_isa(trial.context.isa())));
  call(trial, arrays.arguments(trial.context));
  const Arrays::Outputs expected = plain.outputs();
  for (const Bytes& elements : expected) {
    cases::ContentHash::add(std::as_bytes(std::span(elements)));
  }
  if (!arrays.hold(expected)) {
    return "the result differs from that of dense arrays on one thread";
  }
  arrays.assign(before);
  return arrays.pages() == pages ? "" : "it wrote outside its outputs";
}

std::string empty_the_batch(const Trial& trial) {
  const std::vector<Operand>& operands = trial.operation.operands;
  const Arrays arrays(operands, trial.random);
  Arguments arguments = arrays.arguments(trial.context);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (Shape shape = operands[i].shape; operands[i].is(batched)) {
      shape[0] = 0;
      arguments.arrays[i].view = {nullptr, operands[i].type, shape, dense_strides(shape)};
    }
  }
  call(trial, arguments);
  return "";
}

std::string share_among_threads(const Trial& trial) {
  constexpr int callers = 3;
  const std::vector<Operand>& operands = trial.operation.operands;
  const Arrays first(operands, trial.random);
  std::deque<Arrays> others;
  while (others.size() < callers) {
    others.push_back(first.dense_copy());
  }
  Arguments shared = first.arguments(Context::cpu(3).with_max_isa(trial.context.isa()));
  trial.show(shared);
  trial.operation.call(shared);

  std::vector<std::jthread> threads;
  for (Arrays& arrays : others) {
    Arguments own = shared;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].is(output)) {
        own.arrays[i].view = arrays[i].view();
      }
    }
    threads.emplace_back([&trial, own]() mutable { trial.operation.call(own); });
  }
  threads.clear();
  const auto agrees = [&](const Arrays& arrays) { return arrays.hold(first.outputs()); };
  return std::ranges::all_of(others, agrees) ? "" : "concurrent callers got different results";
}

std::string enlarge_the_batch(const Trial& trial) {
  std::vector<Operand> operands = trial.operation.operands;
  int64_t samples = max_extent;
  for (Operand& operand : operands) {
    if (operand.is(batched)) {
      const int64_t wanted = operand.type.bytes == 1 ? 4'400'000'000 : 2'200'000'000;
      samples = std::min(samples, wanted * operand.shape[0] / element_count(operand.shape));
      operand.shape[0] = HugeBatch::kept;
    }
  }
  Arrays small(operands, trial.random);
  Arrays rest = small.dense_copy();
  call(trial, small.arguments(trial.context));

  Arguments arguments = rest.arguments(trial.context);
  std::vector<std::optional<HugeBatch>> batches(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (Shape shape = operands[i].shape; operands[i].is(batched)) {
      HugeBatch& batch = batches[i].emplace(operands[i], samples);
      batch.assign(rest[i].elements());
      shape[0] = samples;
      arguments.arrays[i].view = {batch.data(), operands[i].type, shape, dense_strides(shape)};
    }
  }
  call(trial, arguments);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<HugeBatch>& batch = batches[i]; batch.has_value()) {
      rest[i].assign(batch->elements());
    }
  }
  return rest.hold(small.outputs()) ? "" : "the result differs from that of a small batch";
}
// NOLINTEND(modernize-use-string-view)

}  // namespace sylvite::stress
