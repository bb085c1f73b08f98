#include "network/plan.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <random>

#include "network/boundary.h"
#include "network/float_mode.h"
#include "network/stopwatch.h"
#include "runtime/machine.h"
#include "runtime/thread_limits.h"
#include "schedules/plan/rounding.h"
#include "sylvite/parallel.h"

namespace sylvite::network {
namespace {

constexpr int64_t most_chunk_bytes = int64_t{4} << 20;

/// Threads take chunks of about this time, but of no fewer samples than this. Smaller ones would
/// not repay their calls and their pass over the weights.
constexpr double nanoseconds_per_chunk = 100'000;
constexpr int64_t least_shared_samples = 8;

/// The tensors that are read in other ways than by the steps that name them.
std::vector<int> kept_whole(const Lowered& lowered) {
  std::vector<int> kept = lowered.outputs;
  for (int index = 0; index < std::ssize(lowered.tensors); ++index) {
    if (lowered.tensors[index].whole >= 0) {
      kept.push_back(index);
    }
  }
  return kept;
}

}  // namespace

Plan::Plan(const Graph& graph, SharedWeights& weights) : inputs_(graph.inputs) {
  const DefaultFloatMode mode;
  const Lowered lowered = lower(graph);
  int64_t weight_bytes = 0;
  for (const Operation& operation : lowered.operations) {
    steps_.push_back(prepare({operation, lowered.tensors, weights}));
    weight_bytes += steps_.back().info.weight_bytes;
    nanoseconds_per_sample_ += steps_.back().nanoseconds;
  }
  chains_ = Chain::of(steps_, kept_whole(lowered));

  // A chunk's values should fit in the L2 cache, unless the weights, which each chunk reads anew,
  // are larger still.
  const auto place_for = [&](int64_t samples) {
    return place(lowered, chains_, static_cast<int>(inputs_.size()), samples);
  };
  const int64_t in_cache = runtime::caches().second / 4 * 3;
  const int64_t budget = std::min(std::max(weight_bytes, in_cache), most_chunk_bytes);
  chunk_ = std::clamp<int64_t>(budget / place_for(1).bytes, 1, most_chunk_samples);
  placement_ = place_for(chunk_);

  const auto need = [&](int64_t bytes) {
    serial_scratch_bytes_ = std::max(serial_scratch_bytes_, bytes);
  };
  for (const Chain& chain : chains_) {
    need(chain.scratch_bytes(chunk_, 1));
    const Step& last = chain.steps().back();
    steps_[&last - steps_.data()].info.gives_bits |= placement_.slots[last.output.tensor].offset < 0;
  }
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const Output& output = graph.outputs[index];
    const int tensor = lowered.outputs[index];
    outputs_.push_back({tensor, graph.shape_of(Checks("build"), output),
                        output.as_integers ? type_of<int64_t> : type_of<float>});
    if (output.as_integers) {
      need(chunk_ * lowered.tensors[tensor].image.elements() * int64_t{sizeof(int64_t)});
    }
  }
}

int64_t Plan::scratch_offset() const {
  return placement_.bytes + aligned(std::ssize(inputs_) * int64_t{sizeof(void*)});
}

int64_t Plan::workspace_bytes(int64_t threads) const {
  int64_t scratch = serial_scratch_bytes_;
  for (size_t index = 0; threads > 1 && index < chains_.size(); ++index) {
    scratch = std::max(scratch, chains_[index].scratch_bytes(chunk_, threads));
  }
  return scratch_offset() + scratch;
}

void Plan::run_chunk(std::span<const AnyConstView> inputs, std::span<const AnyView> outputs,
                     Range samples, std::byte* workspace, const Context& context,
                     double* seconds) const {
  const Tensors tensors{placement_.slots,
                        workspace,
                        {reinterpret_cast<const void**>(workspace + placement_.bytes), inputs.size()}};
  std::byte* scratch = workspace + scratch_offset();
  Spoiled spoiled;
  for (size_t index = 0; index < inputs.size(); ++index) {
    timed(seconds, index, [&] {
      tensors.inputs[index] =
          load(samples_of(inputs[index], samples.first, samples.count), inputs_[index].layout,
               reinterpret_cast<float*>(workspace + placement_.slots[index].offset), scratch,
               spoiled, context);
    });
  }
  for (const Chain& chain : std::span(chains_).subspan(inputs.size())) {
    chain.run(tensors, samples.count, scratch, context,
              seconds == nullptr ? nullptr : seconds + (chain.steps().data() - steps_.data()));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    store(static_cast<const float*>(tensors.at({outputs_[index].tensor}, {0, 1}).data),
          samples_of(outputs[index], samples.first, samples.count), scratch, spoiled, context);
  }
}

void Plan::run(std::span<const AnyConstView> inputs, std::span<const AnyView> outputs,
               Workspaces& workspaces, const Context& context) const {
  const DefaultFloatMode mode;
  const int64_t batch = inputs[0].extent(0);
  // Threads that each take their own samples never wait for each other. Only a batch that would
  // leave most of them idle is better served by threads inside each layer.
  const double useful =
      nanoseconds_per_sample_ * static_cast<double>(batch) / runtime::min_nanoseconds_per_thread;
  int64_t workers = 1;
  if (batch > 1 && useful >= 2) {
    const auto threads = static_cast<int64_t>(std::min<double>(useful, context.threads()));
    workers = 2 * batch > threads ? std::min(threads, batch) : 1;
  }
  // Short chunks let a thread that starts late, or runs on a slower core, take fewer.
  const double short_chunk = std::clamp<double>(nanoseconds_per_chunk / nanoseconds_per_sample_,
                                                least_shared_samples, most_chunk_samples);
  const int64_t most = workers > 1 ? std::min(chunk_, static_cast<int64_t>(short_chunk)) : chunk_;
  const int64_t rounds = ceil_div(batch, workers * most);
  const int64_t chunk = ceil_div(batch, workers * rounds);

  const Workspaces::Lease lease(workspaces, static_cast<int>(workers),
                                workspace_bytes(workers == 1 ? context.threads() : 1));
  std::atomic<int64_t> next{0};
  const auto work = [&](int64_t worker, const Context& its_context) {
    for (int64_t first = next.fetch_add(chunk); first < batch; first = next.fetch_add(chunk)) {
      // A chunk's own calls may all be too short to pass it.
      if (first > 0 && context.checkpoint() != nullptr) {
        context.checkpoint()->pass();
      }
      run_chunk(inputs, outputs, {first, std::min(chunk, batch - first)}, lease[worker], its_context);
    }
  };
  if (workers == 1) {
    work(0, context);
  } else {
    parallel_for(workers, std::cref(work), context);
  }
}

std::vector<LayerInfo> Plan::layers() const {
  std::vector<LayerInfo> layers(steps_.size());
  std::ranges::transform(steps_, layers.begin(), &Step::info);
  return layers;
}

std::vector<LayerInfo> Plan::profile(Workspaces& workspaces, const Context& serial) const {
  using Clock = std::chrono::steady_clock;
  constexpr int least_passes = 3;
  const DefaultFloatMode mode;
  // Such values suit the 8-bit kernels. Zeros would make each three-valued sign take two passes.
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): any noise will do.
  std::vector<std::vector<float>> noise;
  std::vector<AnyConstView> inputs;
  for (const Input& input : inputs_) {
    std::ranges::generate(noise.emplace_back(Image(input.image()).elements()),
                          [&] { return static_cast<float>(1 + random() % INT8_MAX); });
    const Shape shape = with_batch(1, input.sample);
    inputs.emplace_back(noise.back().data(), type_of<float>, shape, dense_strides(shape));
  }
  const Workspaces::Lease lease(workspaces, 1, workspace_bytes(1));

  // Whole passes, so that each layer finds the cache as it does in a run. The best time counts.
  std::vector<LayerInfo> best = layers();
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(10);
  for (int pass = 0; pass < least_passes || Clock::now() < end; ++pass) {
    std::vector<double> seconds(best.size());
    run_chunk(inputs, {}, {0, 1}, lease[0], serial, seconds.data());
    for (size_t index = 0; index < best.size(); ++index) {
      best[index].seconds = pass == 0 ? seconds[index] : std::min(seconds[index], best[index].seconds);
    }
  }
  return best;
}

}  // namespace sylvite::network
