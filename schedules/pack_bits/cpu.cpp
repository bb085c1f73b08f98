#include "schedules/pack_bits/cpu.h"

#include <algorithm>

#include "generators/pack_bits/layout.h"
#include "schedules/passes/prefetch_ahead.h"

namespace sylvite {

using namespace Halide;

namespace {

struct TaskLoops {
  Var x{"xi"}, y{"yi"}, band{"band"}, task{"task"};
};

/// Cuts a 2-D output into parallel tasks of about `area` elements and at most `width` across, in
/// vectors of `lanes`. A task is `bands` bands of rows, through which it moves side by side.
TaskLoops split_into_tasks(Func& out, int width, int area, int lanes, int bands = 1) {
  const TaskLoops loops;
  const Var x = out.args()[0];
  const Var y = out.args()[1];
  const Expr height = max(area / bands / clamp(out.output_buffer().width(), 1, width), 1);
  // Vectors come first, so that a narrow task stops early and does not store masked-off vectors.
  if (lanes > 1) {
    out.vectorize(x, lanes, TailStrategy::GuardWithIf);
  }
  out.tile(x, y, loops.x, loops.y, width / lanes, height, TailStrategy::GuardWithIf)
      .split(y, y, loops.band, bands, TailStrategy::GuardWithIf)
      .reorder(loops.band, loops.x, loops.y, x, y)
      .unroll(loops.band)
      .fuse(x, y, loops.task)
      .parallel(loops.task)
      .never_partition(loops.task, loops.y);
  return loops;
}

/// Under `condition`, a task of about `area` bytes takes whole rows, each as a band. The last
/// vector of a row may then overlap the one before, where a mask would move its bytes one at a
/// time.
void take_whole_rows(Func& out, const Expr& condition, int area) {
  const TaskLoops loops;
  const Expr width = out.output_buffer().width();
  for (int lanes = word_bits; lanes >= 2; lanes /= 2) {
    out.specialize(condition && width >= lanes)
        .vectorize(out.args()[0], lanes, TailStrategy::ShiftInwards)
        .split(out.args()[1], loops.task, loops.band, max(area / max(width, 1), 1),
               TailStrategy::GuardWithIf)
        .parallel(loops.task)
        .never_partition(loops.task, out.args()[0]);
  }
}

}  // namespace

void schedule_pack_rows_cpu(Func out, const ImageParam& x, const Expr& zero_is_positive,
                            const PackBitsParameters& parameters) {
  const int task_words = parameters.task_bytes / (word_bits * x.type().bytes());
  split_into_tasks(out, task_words, task_words, 1, parameters.streams);
  out.specialize(x.width() >= word_bits).specialize(zero_is_positive);
}

void schedule_pack_columns_cpu(ColumnStages& s, const Pipeline& pipeline, const ImageParam& x,
                               const Expr& zero_is_positive, const PackBitsParameters& parameters,
                               const Target& target) {
  Func out = pipeline.outputs()[0];
  // Eight long runs at a time suit the prefetchers and the cache's ways; 32 short ones do not.
  const int element_bytes = x.type().bytes();
  const int run = parameters.run_bytes / element_bytes;
  const int task_words = std::max(parameters.task_bytes / (word_bits * element_bytes), 1);
  const TaskLoops loops =
      split_into_tasks(out, run, task_words, target.natural_vector_size<uint32_t>());

  const bool fits =
      Internal::can_allocation_fit_on_stack(int64_t{parameters.run_bytes} * word_bytes);
  s.octets.compute_at(out, loops.y)
      .store_in(fits ? MemoryType::Stack : MemoryType::Heap)
      .bound_storage(s.n, run)
      .bound_storage(s.octet, word_bytes);
  const int widest = target.natural_vector_size(x.type());
  const Var prefetching{"prefetching"};
  for (int lanes = widest; lanes >= std::min(widest, 8); lanes /= 4) {
    Stage vectors = s.octets.specialize(x.width() >= lanes);
    vectors.vectorize(s.n, lanes, TailStrategy::ShiftInwards);
    // Rows that share a page are not seen as streams. A small array is in the cache anyway.
    if (parameters.prefetch_words > 0) {
      vectors.specialize(x.width() < 4096 / element_bytes && x.height() >= 4096)
          .rename(s.octet, prefetching)
          .specialize(zero_is_positive);
    }
    vectors.specialize(zero_is_positive);
  }
  // A word of longer rows would not stay in the L1 cache, so they look ahead by octets.
  const Expr rows =
      parameters.prefetch_words * select(x.width() < 1024 / element_bytes, word_bits, 8);
  PrefetchAhead::add_to(pipeline, x, cast<int64_t>(x.dim(1).stride()) * element_bytes * rows,
                        prefetching.name());
}

void schedule_unpack_rows_cpu(RowSigns& s, Func out, const PackBitsParameters& parameters) {
  const Expr width = out.output_buffer().width();
  const int task_bytes = parameters.task_bytes / word_bits * word_bits;
  take_whole_rows(out, width % word_bits != 0 && width <= longest_copied_row, task_bytes);
  const TaskLoops loops =
      split_into_tasks(out, task_bytes, task_bytes, word_bits, parameters.streams);
  s.signs.compute_at(out, loops.band)
      .store_in(MemoryType::Stack)
      .align_bounds(s.x, word_bits)
      .bound_storage(s.x, longest_copied_row)
      .bound_storage(s.y, 1)
      .vectorize(s.x, word_bits, TailStrategy::RoundUp);
  // LLVM sees that four scalar bytes are the word, but shifts a vector of them lane by lane.
  s.octets.compute_at(s.signs, s.x)
      .store_in(MemoryType::Register)
      .align_bounds(s.byte, word_bytes)
      .bound_extent(s.byte, word_bytes)
      .unroll(s.byte);
}

void schedule_unpack_columns_cpu(Func out, const PackBitsParameters& parameters) {
  const int task_bytes = parameters.task_bytes / word_bits * word_bits;
  const Var x = out.args()[0], y = out.args()[1], bit{"bit"};
  // The eight rows of a byte are written side by side.
  out.split(y, y, bit, 8, TailStrategy::GuardWithIf).reorder(bit, x).unroll(bit);
  const int task_width = task_bytes / 8 / word_bits * word_bits;
  take_whole_rows(out, out.output_buffer().width() <= task_bytes, task_width);
  split_into_tasks(out, task_width, task_width, word_bits);
}

}  // namespace sylvite
