#include "schedules/reorder/gpu.h"

#include "schedules/gpu/sweep.h"

namespace sylvite {

using namespace Halide;

void schedule_transpose_gpu(TileStages& s, Func out, const TileParameters& parameters) {
  const RVar row = s.stores.x, member = s.stores.y, group = s.stores.z, tile = s.stores.w;
  leave_undefined_on_gpu(out);
  // The plan gives each thread places of its own, which Halide cannot prove.
  out.update()
      .allow_race_conditions()
      .unroll(row)
      .gpu_blocks(tile)
      .gpu_threads(member, group)
      .never_partition_all();
  s.target.compute_at(out, member);
  s.turned.compute_at(out, member).bound(s.row, 0, slot_rows).unroll(s.row);

  // Odd pitches spread the words that a warp reads across a tile over the banks.
  s.loaded.compute_at(out, tile)
      .store_in(MemoryType::GPUShared)
      .bound(s.member, 0, group_slots)
      .bound(s.row, 0, slot_rows)
      .bound(s.group, 0, tile_slots / group_slots)
      .bound_storage(s.member, group_slots + 1)
      .bound_storage(s.row, slot_rows + 1)
      .reorder(s.row, s.member, s.group)
      .unroll(s.row, parameters.unrolled_rows, TailStrategy::RoundUp)
      .gpu_threads(s.member, s.group)
      .never_partition_all();
  s.source.compute_at(s.loaded, s.member);
}

}  // namespace sylvite
