#include "schedules/image_to_tensor/cpu.h"

#include <algorithm>

#include "generators/image_to_tensor/layout.h"
#include "schedules/passes/lane_shuffles.h"
#include "schedules/passes/prefetch_ahead.h"

namespace sylvite {

using namespace Halide;

void schedule_image_to_tensor_cpu(Func out) {
  const Var x = out.args()[0], y = out.args()[1], c = out.args()[2];
  // All the channels of a row are taken while it is in the cache.
  out.reorder(x, c, y).never_partition_all();
  constexpr int lanes = 16;
  out.specialize(out.output_buffer().width() >= lanes)
      .vectorize(x, lanes, TailStrategy::ShiftInwards);
}

void schedule_dense_pixels_cpu(const Pipeline& pipeline, ImageParam image, int channels,
                               const Expr& divide, const Expr& swap_rb,
                               const DensePixelParameters& parameters, const Target& target) {
  const int lanes = parameters.lanes;
  Func out = pipeline.outputs()[0];
  const Var x = out.args()[0], c = out.args()[1];
  out.bound(c, 0, channels).reorder(c, x).unroll(c).never_partition_all();

  const auto in_vectors = [&](int count) {
    const Var xi{"xi"};
    Stage stage = out.specialize(out.output_buffer().width() >= count)
                      .split(x, x, xi, count, TailStrategy::ShiftInwards)
                      .reorder(xi, c, x)
                      .vectorize(xi);
    if (channels >= 3) {
      stage.specialize(swap_rb).specialize(divide);
    }
    stage.specialize(divide);
  };
  in_vectors(lanes);
  // The rows of a narrow crop cannot be joined into one.
  if (constexpr int few_lanes = 8; lanes > few_lanes) {
    in_vectors(few_lanes);
  }

  if (target.arch == Target::X86 && parameters.staged) {
    Func staged = image.in().compute_at(out, x).store_in(MemoryType::Register);
    staged.bound(staged.args()[0], 0, channels)
        .vectorize(staged.args()[0])
        .vectorize(staged.args()[1]);
    LaneShuffles::add_to(pipeline, target);
  }
}

void schedule_resized_rows_cpu(const Pipeline& pipeline, Func rows, const ImageParam& image,
                               const Target& target) {
  Func band = pipeline.outputs()[0];
  const Var c = band.args()[0];
  // A sum needs several vectors, or it would wait for each addition.
  const int lanes = target.natural_vector_size<float>() * (rows.has_update_definition() ? 4 : 2);
  band.never_partition_all()
      .specialize(band.output_buffer().width() >= lanes && image.dim(0).stride() == 1)
      .vectorize(c, lanes, TailStrategy::ShiftInwards);
  // A filter reads more rows side by side than a CPU's own prefetcher follows.
  PrefetchAhead::add_to(pipeline, image, 512 * image.type().bytes(), c.name());
  if (rows.has_update_definition()) {
    rows.compute_at(band, c).store_in(MemoryType::Register).vectorize(c);
    rows.update().reorder(c, rows.rvars()[0]).vectorize(c);
  }
}

void schedule_resized_columns_cpu(Func columns, Func pixels, Func out, const Target& target) {
  const Var x = out.args()[0], c = out.args()[1], y = out.args()[2];
  const int lanes = target.natural_vector_size<float>();
  out.split(y, y, Var("row"), resized_rows, TailStrategy::GuardWithIf)
      .never_partition_all()
      .specialize(out.output_buffer().width() >= lanes)
      .vectorize(x, lanes, TailStrategy::ShiftInwards);
  // Whole rows at a time, since a wide load of narrow stores that were just made would stall.
  // Several rows share the tables, and keep several sums going.
  pixels.compute_at(out, y)
      .hoist_storage_root()
      .bound(c, 0, resized_channels)
      .bound_extent(y, resized_rows)
      .reorder(c, y, x)
      .never_partition_all()
      .vectorize(c)
      .unroll(y);
  if (columns.has_update_definition()) {
    columns.compute_at(pixels, x).store_in(MemoryType::Register).vectorize(c).unroll(y);
    columns.update().reorder(c, y, columns.rvars()[0]).vectorize(c).unroll(y);
  }
}

void schedule_picked_pairs_cpu(Func pairs, Func corners, Func out, const Target& target) {
  const Var x = out.args()[0], c = out.args()[1], y = out.args()[2], lane{"lane"};
  out.split(x, x, lane, std::max(target.natural_vector_size<float>(), 8),
            TailStrategy::ShiftInwards)
      .reorder(lane, c, x)
      .vectorize(lane)
      .never_partition_all();
  pairs.compute_at(out, y).store_in(MemoryType::Stack).bound_storage(x, most_picked_columns);
  corners.compute_at(out, x).store_in(MemoryType::Register).vectorize(x);
}

}  // namespace sylvite
