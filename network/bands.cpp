#include "network/bands.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <map>

#include "network/stopwatch.h"
#include "network/workspaces.h"
#include "runtime/machine.h"
#include "runtime/thread_limits.h"
#include "sylvite/parallel.h"

namespace sylvite::network {
namespace {

constexpr size_t longest_chain = 8;
/// Fewer would not repay a kernel's start and its pass over the weights.
constexpr int64_t least_band_pixels = 192;

/// The rest of the L2 cache is left to the weights, and to the rows that come and go.
int64_t band_budget() { return std::min(runtime::caches().second / 4, most_band_bytes); }

int64_t row_bytes(const Port& port) {
  return port.image.width * port.image.channels * element_bytes;
}

bool is_large(const Port& port) { return port.image.height * row_bytes(port) > band_budget(); }

/// A window over much of the image, such as a global pool's, would gain nothing.
bool takes_bands(const Step& step) {
  return step.down.has_value() && 4 * step.down->span(1) <= step.down->cells;
}

/// For a step that takes bands.
const WindowAxis<int64_t>& rows_read_by(const Step& step) {
  return *step.down;  // NOLINT(bugprone-unchecked-optional-access)
}

/// Whether even on its own, a step would write something large and then read it again.
bool has_large_temporary(const Step& step) {
  return step.scratch_bytes > band_budget() || (is_large(step.output) && !step.is_one_pass);
}

}  // namespace

std::vector<Chain> Chain::of(std::span<const Step> steps, std::span<const int> kept) {
  std::map<int, int> readers;
  for (const Step& step : steps) {
    std::ranges::for_each(step.reads, [&](int tensor) { ++readers[tensor]; });
  }
  std::ranges::for_each(kept, [&](int tensor) { ++readers[tensor]; });
  const auto feeds = [&](const Step& step, const Step& next) {
    return takes_bands(step) && takes_bands(next) && is_large(step.output) &&
           step.encodes.empty() && next.input.tensor == step.output.tensor &&
           next.input.image == step.output.image && readers[step.output.tensor] == 1;
  };

  std::vector<Chain> chains;
  for (size_t length = 1; !steps.empty(); steps = steps.subspan(std::exchange(length, 1))) {
    while (length < std::min(steps.size(), longest_chain) &&
           feeds(steps[length - 1], steps[length])) {
      ++length;
    }
    // A step that needs many rows at a time can push those before it out of the cache.
    Chain chain(steps.first(length));
    while (length > 2 && chain.share_bytes_ > runtime::caches().second) {
      chain = Chain(steps.first(--length));
    }
    chains.push_back(std::move(chain));
  }
  return chains;
}

Chain::Chain(std::span<const Step> steps) : steps_(steps) {
  const Step& last = steps.back();
  if (steps.size() == 1 && !(takes_bands(last) && has_large_temporary(last))) {
    return;
  }
  int64_t rows = 1;
  const auto can_grow = [&] {
    const bool is_short = cut(rows) < least_band_pixels;
    return is_short || (rows + 1) * (share_bytes_ / rows + row_bytes(last.output)) <= band_budget();
  };
  while (can_grow() && rows < last.output.image.height) {
    ++rows;
  }
}

int64_t Chain::cut(int64_t band_rows) {
  band_rows_ = band_rows;
  offsets_.assign(steps_.size(), 0);
  int64_t fewest_pixels = INT64_MAX, kernel_bytes = 0, bytes = 0;
  // A thread's first band needs all the rows under its windows, and each later one only the new.
  int64_t rows = band_rows, new_rows = band_rows;
  for (size_t index = steps_.size(); index-- > 0;) {
    const Step& step = steps_[index];
    if (index + 1 < steps_.size()) {
      offsets_[index] = std::exchange(bytes, bytes + aligned(rows * row_bytes(step.output)));
    }
    if (step.band_scratch_bytes) {
      kernel_bytes = std::max(kernel_bytes, aligned(step.band_scratch_bytes(rows)));
    }
    if (step.info.multiply_adds > 0) {
      fewest_pixels = std::min(fewest_pixels, new_rows * step.output.image.width);
    }
    const WindowAxis<int64_t>& down = rows_read_by(step);
    rows = std::min(down.span(rows), down.cells);
    new_rows = std::min(new_rows * down.stride, rows);
  }
  offsets_.back() = bytes;
  share_bytes_ = bytes + kernel_bytes;
  return fewest_pixels;
}

int64_t Chain::shares(int64_t threads) const {
  double nanoseconds = 0;
  for (const Step& step : steps_) {
    nanoseconds += step.nanoseconds;
  }
  const auto useful = static_cast<int64_t>(nanoseconds / runtime::min_nanoseconds_per_thread);
  return std::clamp<int64_t>(std::min(useful, steps_.back().output.image.height), 1, threads);
}

int64_t Chain::scratch_bytes(int64_t samples, int64_t threads) const {
  const Step& step = steps_.front();
  return has_bands() ? shares(threads) * share_bytes_
                     : step.scratch_bytes + samples * step.scratch_bytes_per_sample;
}

void Chain::run_rows(const Tensors& tensors, int64_t sample, Range rows, std::byte* scratch,
                     const Context& context, double* seconds) const {
  struct Stage {
    /// The rows in its buffer, those of them to make, and those they read.
    Range held, fresh, read;
    int64_t top;
  };
  std::array<Stage, longest_chain> stages{};
  const size_t last = steps_.size() - 1;
  const auto buffer = [&](size_t index, Range some) {
    const Port& port = steps_[index].output;
    return Array{
        scratch + offsets_[index] + (some.first - stages[index].held.first) * row_bytes(port),
        {1, some.count, port.image.width, port.image.channels},
        port.image.channels};
  };

  for (int64_t row = rows.first; row < rows.end(); row += band_rows_) {
    // Going back, each step keeps the rows that it shares with the band before, and asks for more.
    Range wanted{row, std::min(band_rows_, rows.end() - row)};
    size_t first = steps_.size();
    for (; first > 0 && wanted.count > 0; wanted = stages[first].read) {
      Stage& stage = stages[--first];
      const int64_t kept = std::max<int64_t>(stage.held.end() - wanted.first, 0);
      if (kept > 0) {
        std::memmove(scratch + offsets_[first], buffer(first, {wanted.first, kept}).data,
                     kept * row_bytes(steps_[first].output));
      }
      stage = {wanted, {wanted.first + kept, wanted.count - kept}, {}, 0};
      if (WindowAxis<int64_t> down = rows_read_by(steps_[first]); stage.fresh.count > 0) {
        stage.read = down.crop(stage.fresh);
        stage.top = down.before;
      }
    }
    for (size_t index = first; index <= last; ++index) {
      const Step& step = steps_[index];
      const auto [held, fresh, read, top] = stages[index];
      if (const Range one{sample, 1}; fresh.count > 0) {
        const Frame frame{
            context,
            tensors,
            scratch + offsets_.back(),
            one,
            fresh,
            index == 0 ? tensors.at(step.input, one, read) : buffer(index - 1, read),
            {},
            index == last ? tensors.at(step.output, one, fresh) : buffer(index, fresh),
            top};
        timed(seconds, index, [&] { step.run(frame); });
      }
    }
  }
}

void Chain::run(const Tensors& tensors, int64_t samples, std::byte* scratch, int64_t threads,
                const Context& context, double* seconds) const {
  const Step& last = steps_.back();
  const int64_t height = last.output.image.height;
  if (const Range all{0, samples}; !has_bands()) {
    const Frame frame{context,
                      tensors,
                      scratch,
                      all,
                      {0, height},
                      tensors.at(last.input, all),
                      tensors.at(last.other, all),
                      tensors.at(last.output, all)};
    return timed(seconds, 0, [&] { last.run(frame); });
  }
  const int64_t count = shares(threads);
  const auto run_share = [&](int64_t share, const Context& serial) {
    const int64_t first = height * share / count;
    for (int64_t sample = 0; sample < samples; ++sample) {
      run_rows(tensors, sample, {first, height * (share + 1) / count - first},
               scratch + share * share_bytes_, serial, seconds);
    }
  };
  parallel_for(count, std::cref(run_share), context);
}

}  // namespace sylvite::network
