// Plans the launches of unfold and unwrap on a GPU: the loops, the word, and each thread's share.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>
#include <vector>

#include "generators/patches/gpu_layout.h"
#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/plan/gpu_grid.h"
#include "schedules/plan/gpu_sweep.h"
#include "schedules/plan/rounding.h"

namespace sylvite::patches {

class GpuGather {
 public:
  explicit GpuGather(const Unfolding& job) : image_(job.image), patches_(job.patches) {
    std::ranges::copy(std::bit_cast<std::array<uint32_t, 4>>(job.fill), fill_.begin());
    list_loops(job.geometry);
    choose_words();
  }

  /// A kernel's offsets have 32 bits, so a call that reaches further is cut in halves.
  void run(runtime::Call& call) const {
    for (std::vector<Part> parts = {whole_}; !parts.empty();) {
      Part part = parts.back();
      parts.pop_back();
      const grid::Reach in = image_reach(part), out = reach(part, &Word::patches);
      if (std::max(in.size() / in_bytes_, out.size() / out_bytes_) < max_grid_size) {
        launch(call, part, in, out);
        continue;
      }
      WordLoop& longest = *std::ranges::max_element(part.loops, {}, [&](const WordLoop& loop) {
        return distance(loop.step, loop.extent - 1, &y_, &Word::y) +
               distance(loop.step, loop.extent - 1, &x_, &Word::x) +
               (loop.extent - 1) * (std::abs(loop.step.image) + std::abs(loop.step.patches));
      });
      // A power of two keeps the words of an element together.
      const auto half = static_cast<int64_t>(std::bit_floor<uint64_t>(longest.extent - 1));
      const int64_t rest = std::exchange(longest.extent, half) - half;
      parts.push_back(part);
      longest.extent = rest;
      part.origin = advanced(part.origin, longest.step, half);
      parts.push_back(part);
    }
  }

 private:
  /// Offsets count bytes, and that in the image leaves out what y and x add to it.
  using Word = PatchWord<int64_t>;

  struct WordLoop {
    int64_t extent = 1;
    Word step = {};
  };

  struct Part {
    Word origin = {};
    std::array<WordLoop, gather_axes> loops;  ///< The innermost is first.
  };

  /// An axis of the image, or one cell if no tap needs its position checked.
  struct Bounds {
    int64_t size = 1, step = 0;
  };

  static int64_t distance(const Word& step, int64_t count, const Bounds* axis,
                          int64_t Word::* position) {
    return std::min(count * step.*position, axis->size - 1) * std::abs(axis->step);
  }

  /// Puts the loops in the order of the patches, and merges all that it can.
  void list_loops(const Geometry& g) {
    const bool is_blank = g.y.cells == 0 || g.x.cells == 0;
    const auto slide = [&](const SlidingAxis& a, Bounds& bounds, int64_t Word::* position) {
      const bool is_checked = a.meets_padding();
      bounds = is_checked ? Bounds{a.cells, a.image_step} : Bounds{};
      const auto loop = [&](int64_t extent, int64_t cells, int64_t patches_step) {
        WordLoop result{extent, {0, 0, 0, patches_step}};
        if (extent > 1 && !is_blank) {
          result.step.*(is_checked ? position : &Word::image) =
              is_checked ? cells : cells * a.image_step;
        }
        return result;
      };
      whole_.origin.*position = -a.before;
      const WordLoop windows = loop(a.positions, a.stride, a.window_step);
      const WordLoop taps = loop(a.taps, a.dilation, a.tap_step);
      return g.planar ? std::array{windows, taps} : std::array{taps, windows};
    };
    const auto [column_y, row_y] = slide(g.y, y_, &Word::y);
    const auto [column_x, row_x] = slide(g.x, x_, &Word::x);
    if (is_blank) {
      // Every word is padding, which loads and ignores the first of the image.
      image_ = patches_;
      whole_.origin.y = -1;
      y_ = x_ = {};
    }

    const auto plain = [](const Loop& loop) {
      return WordLoop{loop.extent, {0, 0, loop.in, loop.out}};
    };
    std::array loops = {column_x, column_y, row_x, row_y, plain(g.planes), plain(g.images)};
    if (g.planar && g.x.positions * g.cell >= long_run) {
      // The taps of a row of windows read the same cells, so they should be close in time.
      std::rotate(&loops[1], &loops[2], &loops[4]);
    }
    WordLoop* last = whole_.loops.data();
    *last = {g.cell, {0, 0, is_blank ? 0 : 1, 1}};
    for (const WordLoop& loop : loops) {
      if (loop.step == advanced({}, last->step, last->extent) &&
          last->extent * loop.extent <= max_extent) {
        last->extent *= loop.extent;
      } else if (loop.extent > 1) {
        *++last = loop;
      }
    }
  }

  void choose_words() {
    auto& loops = whole_.loops;
    grid::Alignment in, out;
    in.of(image_).of(loops[0].extent).of(y_.step).of(x_.step);
    out.of(patches_);
    for (const WordLoop& loop : std::span(loops).subspan(1)) {
      in.of(loop.step.image).of(loop.step.patches);
    }
    const int common = std::min(in.bytes(), out.bytes());
    in_bytes_ = out_bytes_ =
        common == wide_bytes && routes::patches::wide_words.take() ? common : std::min(common, 4);
    join(loops[0], in_bytes_);
    if (loops[0].extent == 1) {
      std::ranges::rotate(loops, loops.begin() + 1);
    }

    // Narrow words are packed to 32 bits if the innermost loop can give them.
    for (const WordLoop& loop : std::span(loops).subspan(1)) {
      out.of(loop.extent > 1 ? loop.step.patches : 0);
    }
    if (in_bytes_ < 4 && loops[0].step.patches == in_bytes_ &&
        image_distance(loops[0]) < max_grid_size / 4 &&
        out.of(loops[0].extent * in_bytes_).bytes() >= 4 && routes::patches::packed_words.take()) {
      out_bytes_ = 4;
      packed_step_ = loops[0].step;
      join(loops[0], out_bytes_ / in_bytes_);
    }
  }

  /// Makes each `count` positions of a loop into one.
  static void join(WordLoop& loop, int count) {
    loop = {loop.extent / count, advanced({}, loop.step, count)};
  }

  [[nodiscard]] grid::Reach reach(const Part& part, int64_t Word::* field) const {
    grid::Reach reach{part.origin.*field, part.origin.*field};
    for (const WordLoop& loop : part.loops) {
      reach.add(loop.extent, loop.step.*field);
    }
    return field == &Word::patches ? reach : reach.add(out_bytes_ / in_bytes_, packed_step_.*field);
  }

  /// Both ends are cells of the image, even if the part lies wholly in the padding.
  [[nodiscard]] grid::Reach image_reach(const Part& part) const {
    grid::Reach offsets = reach(part, &Word::image);
    for (const auto& [axis, position] : {std::pair{y_, &Word::y}, {x_, &Word::x}}) {
      const grid::Reach positions = reach(part, position);
      const auto [low, high] =
          std::minmax({std::clamp<int64_t>(positions.low, 0, axis.size - 1) * axis.step,
                       std::clamp<int64_t>(positions.high, 0, axis.size - 1) * axis.step});
      offsets = {offsets.low + low, offsets.high + high};
    }
    return offsets;
  }

  /// As the kernel takes it: in words, modulo 2^32, and with the whole offset in the image.
  [[nodiscard]] Word in_words(const Word& word) const {
    const auto offset = [&](int64_t position, const Bounds& axis) {
      return sweeping::word(position) * sweeping::word(axis.step / in_bytes_);
    };
    return {sweeping::word(word.y), sweeping::word(word.x),
            sweeping::word(word.image / in_bytes_) + offset(word.y, y_) + offset(word.x, x_),
            sweeping::word(word.patches / out_bytes_)};
  }

  /// The cells of the image from one position of a loop to the next, in bytes.
  [[nodiscard]] int64_t image_distance(const WordLoop& loop) const {
    return distance(loop.step, 1, &y_, &Word::y) + distance(loop.step, 1, &x_, &Word::x) +
           std::abs(loop.step.image);
  }

  /// The adjacent bytes of patches that the loops inside `axis` write.
  [[nodiscard]] int64_t run_inside(const Part& part, int axis) const {
    int64_t run = out_bytes_;
    for (int inner = 0; inner < axis && part.loops[inner].step.patches == run; ++inner) {
      run *= part.loops[inner].extent;
    }
    return run;
  }

  /// The axis that fills a thread's slots best, and leaves its warp long runs to write.
  [[nodiscard]] int choose_slot_axis(const Part& part, int slots) const {
    // If a warp reads scattered words, then each thread should use the rest of their sectors.
    const bool is_scattered = image_distance(part.loops[0]) > 3 * out_bytes_;
    int best = 0;
    double best_worth = 0;
    for (int axis = 0; axis < gather_axes; ++axis) {
      const WordLoop& loop = part.loops[axis];
      const int64_t threads = ceil_div(loop.extent, slots), inside = run_inside(part, axis);
      const auto run = static_cast<double>(loop.step.patches == inside ? inside * threads : inside);
      const double worth = static_cast<double>(loop.extent) / static_cast<double>(threads * slots) *
                           std::min(run / (run + 16), 0.97) *
                           (is_scattered && image_distance(loop) == in_bytes_ ? 2 : 1);
      // Along axis 0 a thread could meet different words of the fill value.
      if (worth >= best_worth &&
          (axis > 0 || fill_ == std::array{fill_[0], fill_[0], fill_[0], fill_[0]})) {
        best = axis;
        best_worth = worth;
      }
    }
    return best;
  }

  /// Gives threads several passes along the axis whose cells are closest, if there are threads to
  /// spare. Later passes find those cells in the cache, and need not work out their place.
  void choose_passes(Part& part, int slot_axis, int64_t threads,
                     GatherJob<int64_t, int64_t>& job) const {
    constexpr int64_t most = 8, shortest_run = 128;
    WordLoop* best = nullptr;
    job.passes = 1;
    for (int axis = 1; axis < gather_axes; ++axis) {
      WordLoop& loop = part.loops[axis];
      int64_t passes = std::min({most, 2 * threads / grid::enough_threads, loop.extent});
      while (passes > 1 && loop.extent % passes != 0) {
        --passes;
      }
      if (axis != slot_axis && passes > 1 && run_inside(part, axis) >= shortest_run &&
          (best == nullptr || image_distance(loop) < image_distance(*best))) {
        best = &loop;
        job.passes = passes;
      }
    }
    if (best != nullptr) {
      job.pass_step = in_words(best->step);
      join(*best, static_cast<int>(job.passes));
    }
  }

  void launch(runtime::Call& call, Part part, const grid::Reach& in, const grid::Reach& out) const {
    const int lanes = in_bytes_ == wide_bytes ? wide_lanes : 1;
    const int slots = gather_slots(lanes, out_bytes_ / in_bytes_);
    const int slot_axis = choose_slot_axis(part, slots);
    WordLoop& slot_loop = part.loops[slot_axis];
    const int64_t slot_threads = ceil_div(slot_loop.extent, slots);
    // Slots are far apart if neighbouring threads must write neighbouring positions.
    const bool are_adjacent = run_inside(part, slot_axis) >= long_run / 2;
    int64_t threads = slot_threads;
    for (const WordLoop& loop : part.loops) {
      threads *= &loop == &slot_loop ? 1 : loop.extent;
    }

    part.origin.image -= in.low;
    part.origin.patches -= out.low;
    GatherJob<int64_t, int64_t> job{};
    job.origin = in_words(part.origin);
    job.last_slot = slot_loop.extent - 1;
    job.slot_spacing = are_adjacent ? 1 : slot_threads;
    job.slot_step = in_words(slot_loop.step);
    job.height = y_.size;
    job.width = x_.size;
    job.packed_step = in_words(packed_step_);
    job.fill = fill_;
    choose_passes(part, slot_axis, threads, job);
    const int64_t positions = are_adjacent ? slots : 1;
    slot_loop = {slot_threads, advanced({}, slot_loop.step, positions)};
    job.threads = 1;
    for (int axis = 0; axis < gather_axes; job.threads *= part.loops[axis++].extent) {
      job.steps[axis] = in_words(part.loops[axis].step);
      job.slot_positions[axis] = axis == slot_axis ? positions : 0;
      if (axis > 0) {
        const WordLoop& inner = part.loops[axis - 1];
        job.inner_counts[axis - 1] = grid::divisor(job.threads).reciprocal;
        job.steps[axis] = advanced(job.steps[axis], in_words(inner.step), -inner.extent);
        job.slot_positions[axis] -= axis - 1 == slot_axis ? positions * slot_threads : 0;
      }
    }

    const auto run = [&]<class In, class Out>(In /*word*/, Out /*word*/, auto kernel) {
      sweeping::run_plan<int64_t>(
          call, kernel, job,
          View<Out, 2>(reinterpret_cast<Out*>(patches_ + out.low),
                       {ceil_div(out.size(), out_bytes_), lanes}, Memory::cuda),
          View<const In, 2>(reinterpret_cast<const In*>(image_ + in.low),
                            {ceil_div(in.size(), in_bytes_), lanes}, Memory::cuda));
    };
    if (in_bytes_ == 1) {
      out_bytes_ == 1 ? run(uint8_t{}, uint8_t{}, kernels::gather_gpu_8)
                      : run(uint8_t{}, uint32_t{}, kernels::gather_gpu_packed_8);
    } else if (in_bytes_ == 2) {
      out_bytes_ == 2 ? run(uint16_t{}, uint16_t{}, kernels::gather_gpu_16)
                      : run(uint16_t{}, uint32_t{}, kernels::gather_gpu_packed_16);
    } else {
      run(uint32_t{}, uint32_t{}, lanes == 1 ? kernels::gather_gpu_32 : kernels::gather_gpu_128);
    }
  }

  /// Bytes of patches that are written as fast by themselves as with their neighbours.
  static constexpr int64_t long_run = 1024;

  const uint8_t* image_;
  uint8_t* patches_;
  std::array<int64_t, 4> fill_{};
  Part whole_;
  Bounds y_, x_;
  int in_bytes_ = 1, out_bytes_ = 1;  ///< Of a word.
  Word packed_step_ = {};
};

}  // namespace sylvite::patches
