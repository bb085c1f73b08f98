#include "network/executor.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <chrono>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "network/float_mode.h"
#include "network/free_space.h"
#include "runtime/machine.h"
#include "runtime/thread_limits.h"
#include "schedules/plan/rounding.h"
#include "sylvite/parallel.h"
#include "sylvite/reorder.h"
#include "wrappers/checks.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace {

using network::Step;
using network::Workspaces;

constexpr int64_t most_chunk_bytes = int64_t{4} << 20;
constexpr int64_t most_chunk_samples = 128;

/// Threads take chunks of about this time, but of no fewer samples than this. Smaller ones would
/// not repay their calls and their pass over the weights.
constexpr double nanoseconds_per_chunk = 100'000;
constexpr int64_t least_shared_samples = 8;

int64_t aligned(int64_t bytes) { return round_up(bytes, Workspaces::alignment); }

template <class Void>
BasicAnyView<Void> samples_of(const BasicAnyView<Void>& view, int64_t first, int64_t count) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  Shape extents = view.extents();
  extents[0] = count;
  return {static_cast<Byte*>(view.data()) + first * view.stride(0) * view.type().bytes, view.type(),
          extents, view.strides()};
}

Shape axes_in_order(int rank) {
  Shape axes;
  for (int axis = 0; axis < rank; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

Shape with_batch(int64_t batch, const Shape& sample) {
  Shape shape{batch};
  for (const int64_t extent : sample) {
    shape.push_back(extent);
  }
  return shape;
}

/// Which of a chunk's samples hold a NaN or an infinity.
std::bitset<most_chunk_samples> non_finite_samples(const void* floats, int64_t count, size_t size,
                                                   const Context& context) {
  const std::span all(static_cast<const float*>(floats), count * size);
  std::bitset<most_chunk_samples> found;
  if (!layers::all_finite(all, context)) {
    for (int64_t sample = 0; sample < count; ++sample) {
      found[sample] = !layers::all_finite(all.subspan(sample * size, size), context);
    }
  }
  return found;
}

void fill_with_nans(const AnyView& out, const Context& context) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  constexpr std::array<int64_t, max_rank> zeros{};
  const Shape strides(std::span<const int64_t>(zeros.data(), out.rank()));
  permute({&nan, out.type(), out.extents(), strides}, out, axes_in_order(out.rank()), context);
}

}  // namespace

Network::State::State(std::vector<Step> steps, const Shape& input, ImageLayout input_layout,
                      const Shape& output)
    : steps_(std::move(steps)),
      input_shape_(input),
      output_shape_(output),
      input_axes_(axes_in_order(input.size() + 1)) {
  if (input_layout == ImageLayout::nchw) {
    for (int axis = 1; axis < input.size(); ++axis) {
      std::swap(input_axes_[axis], input_axes_[axis + 1]);
    }
  }
  int64_t weight_bytes = 0, scratch_bytes = 0;
  for (const Step& step : steps_) {
    weight_bytes += step.info.weight_bytes;
    nanoseconds_per_sample_ += step.nanoseconds;
  }
  // A chunk's values should fit in the L2 cache, unless the weights, which each chunk reads anew,
  // are larger still.
  const int64_t in_cache = runtime::caches().second / 4 * 3;
  const int64_t budget = std::min(std::max(weight_bytes, in_cache), most_chunk_bytes);
  chunk_ = std::clamp<int64_t>(budget / place_outputs(1), 1, most_chunk_samples);
  scratch_offset_ = place_outputs(chunk_);
  for (const Step& step : steps_) {
    scratch_bytes =
        std::max(scratch_bytes, step.scratch_bytes + chunk_ * step.scratch_bytes_per_sample);
  }
  workspace_bytes_ = scratch_offset_ + scratch_bytes;
}

int64_t Network::State::place_outputs(int64_t samples) {
  std::vector<size_t> last_use(steps_.size(), steps_.size());
  for (size_t index = 0; index < steps_.size(); ++index) {
    for (const int input : {steps_[index].input, steps_[index].residual}) {
      if (input >= 0) {
        last_use[input] = index;
      }
    }
  }
  const auto bytes = [&](size_t index) { return aligned(samples * steps_[index].output_bytes); };
  network::FreeSpace space;
  int64_t span = 0;
  offsets_.clear();
  for (size_t index = 0; index < steps_.size(); ++index) {
    offsets_.push_back(space.take(bytes(index)));
    span = std::max(span, offsets_.back() + bytes(index));
    for (const int input : {steps_[index].input, steps_[index].residual}) {
      if (input >= 0 && last_use[input] == index) {
        space.give_back(offsets_[input], bytes(input));
        last_use[input] = steps_.size();  // A step may read one value twice.
      }
    }
  }
  return span;
}

const void* Network::State::load(const AnyConstView& x, std::byte* workspace,
                                 const Context& context) const {
  const bool is_float = x.type() == type_of<float>;
  void* floats = workspace + offsets_.front();
  const void* dense = x.data();
  if (dense_elements(x.extents(), x.strides(), input_axes_) == 0) {
    void* copy = is_float ? floats : workspace + scratch_offset_;
    const Shape shape = permute_shape(x.extents(), input_axes_);
    permute(x, {copy, x.type(), shape, dense_strides(shape)}, input_axes_, context);
    dense = copy;
  }
  if (is_float) {
    return dense;
  }
  const View<float, 2> out(static_cast<float*>(floats),
                           {x.extent(0), steps_.front().output_bytes / 4});
  if (x.type() == type_of<uint8_t>) {
    to_floats(View<const uint8_t, 2>(static_cast<const uint8_t*>(dense), out.extents()), out,
              context);
  } else {
    to_floats(View<const int8_t, 2>(static_cast<const int8_t*>(dense), out.extents()), out,
              context);
  }
  return floats;
}

void Network::State::run_step(size_t index, const void* loaded, int64_t count, std::byte* workspace,
                              const Context& context) const {
  const auto output_of = [&](int step) -> const void* {
    if (step < 0) {
      return nullptr;
    }
    return step == 0 ? loaded : workspace + offsets_[step];
  };
  const Step& step = steps_[index];
  step.run({output_of(step.input),
            output_of(step.residual),
            workspace + offsets_[index],
            {workspace + scratch_offset_, workspace + workspace_bytes_},
            count,
            &context});
}

void Network::State::run_chunk(const AnyConstView& x, const AnyView& out, std::byte* workspace,
                               const Context& context) const {
  const void* loaded = load(x, workspace, context);
  if (steps_.size() > 1) {
    run_step(1, loaded, x.extent(0), workspace, context);
  }
  // A sign or a stride would hide a NaN or an infinity behind plausible results. Now is the time to
  // look: step 1 has brought the input into the cache, and step 2 may write over it.
  std::bitset<most_chunk_samples> spoiled;
  if (x.type() == type_of<float>) {
    spoiled = non_finite_samples(loaded, x.extent(0), steps_.front().output_bytes / 4, context);
  }
  for (size_t index = 2; index < steps_.size(); ++index) {
    run_step(index, loaded, x.extent(0), workspace, context);
  }
  const void* result = steps_.size() == 1 ? loaded : workspace + offsets_.back();
  // permute takes longer to start, but passes checkpoints.
  if (const int64_t dense = dense_elements(out.extents(), out.strides());
      dense > 0 && dense < 1 << 22) {
    std::memcpy(out.data(), result, x.extent(0) * steps_.back().output_bytes);
  } else {
    permute({result, out.type(), out.extents(), dense_strides(out.extents())}, out,
            axes_in_order(out.rank()), context);
  }
  for (int64_t sample = 0; spoiled.any() && sample < x.extent(0); ++sample) {
    if (spoiled[sample]) {
      fill_with_nans(samples_of(out, sample, 1), context);
    }
  }
}

void Network::State::run(const AnyConstView& x, const AnyView& out, const Context& context) const {
  const network::DefaultFloatMode mode;
  const int64_t batch = x.extent(0);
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

  const Workspaces::Lease lease(workspaces_, static_cast<int>(workers), workspace_bytes_);
  std::atomic<int64_t> next{0};
  const auto work = [&](int64_t worker, const Context& its_context) {
    for (int64_t first = next.fetch_add(chunk); first < batch; first = next.fetch_add(chunk)) {
      // A chunk's own calls may all be too short to pass it.
      if (first > 0 && context.checkpoint() != nullptr) {
        context.checkpoint()->pass();
      }
      const int64_t count = std::min(chunk, batch - first);
      run_chunk(samples_of(x, first, count), samples_of(out, first, count), lease[worker],
                its_context);
    }
  };
  if (workers == 1) {
    work(0, context);
  } else {
    parallel_for(workers, std::cref(work), context);
  }
}

std::vector<LayerInfo> Network::State::layers() const {
  std::vector<LayerInfo> layers(steps_.size());
  std::ranges::transform(steps_, layers.begin(), &Step::info);
  return layers;
}

std::vector<LayerInfo> Network::State::profile(const Context& serial) const {
  using Clock = std::chrono::steady_clock;
  constexpr int least_passes = 3;
  const network::DefaultFloatMode mode;
  const std::vector<float> zeros(steps_.front().output_bytes / 4);
  const Shape shape = with_batch(1, input_shape_);
  const AnyConstView x(zeros.data(), type_of<float>, shape, dense_strides(shape));
  const Workspaces::Lease lease(workspaces_, 1, workspace_bytes_);

  // Whole passes, so that each layer finds the cache as it does in a run. The best time counts.
  std::vector<LayerInfo> timed = layers();
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(10);
  for (int pass = 0; pass < least_passes || Clock::now() < end; ++pass) {
    const void* loaded = nullptr;
    for (size_t index = 0; index < timed.size(); ++index) {
      const Clock::time_point start = Clock::now();
      if (index == 0) {
        loaded = load(x, lease[0], serial);
      } else {
        run_step(index, loaded, 1, lease[0], serial);
      }
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      timed[index].seconds = pass == 0 ? seconds : std::min(seconds, timed[index].seconds);
    }
  }
  return timed;
}

const Shape& Network::input_shape() const { return state_->input_shape(); }
const Shape& Network::output_shape() const { return state_->output_shape(); }
std::vector<LayerInfo> Network::layers() const { return state_->layers(); }

std::vector<LayerInfo> Network::profile(const Context& context) const {
  Checks("Network.profile", context).require_cpu();
  std::vector<LayerInfo> timed;
  parallel_for(
      1, [&](int64_t /*index*/, const Context& serial) { timed = state_->profile(serial); },
      context);
  return timed;
}

Shape Network::run_shape(const Shape& x) const {
  if (x.size() == 0 || x != with_batch(x[0], input_shape())) {
    Checks("Network.run")
        .fail(ErrorCode::bad_shape, "x has shape ", to_string(x), " but must have shape [N, ",
              to_string(input_shape()).substr(1));
  }
  return with_batch(x[0], output_shape());
}

void Network::run(const AnyConstView& x, const AnyView& out, const Context& context) const {
  Checks checks("Network.run", context);
  checks.require_cpu();
  if (x.type() != type_of<float> && x.type() != type_of<uint8_t> && x.type() != type_of<int8_t>) {
    checks.fail(ErrorCode::bad_type, "x has type ", to_string(x.type()),
                " but must have type float32, uint8 or int8");
  }
  if (out.type() != type_of<float>) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()),
                " but must have type float32");
  }
  checks.shape({"out", out}, run_shape(x.extents()));
  checks.output({"out", out});
  checks.input({"x", x}, LastAxis::any_stride);
  if (!is_empty(x)) {
    state_->run(x, out, context);
  }
}

}  // namespace sylvite
