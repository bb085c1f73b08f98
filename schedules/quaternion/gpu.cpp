#include "schedules/quaternion/gpu.h"

#include <algorithm>
#include <cstdlib>

#include "schedules/passes/thread_registers.h"

namespace sylvite {

using namespace Halide;

namespace {

const Var thread{"thread"};

/// The threads that share the rows or columns of one step.
int lanes_of(const BlockShape& shape) { return shape.workers() / shape.chunk_steps; }

/// Every thread stages equally many, since a branch would keep its loads from overlapping.
int staged_count(int count, const BlockShape& shape) {
  return ((count - 1) / lanes_of(shape) + 1) * lanes_of(shape);
}

/// Steps are an odd number of 16-byte words apart, so that they fall in different banks.
int staged_pitch(int count, const BlockShape& shape) {
  return ((staged_count(count, shape) + 3) / 4 | 1) * 4;
}

void check_limits(const BlockShape& shape, Type type) {
  // Halide puts the finished sums in the place of the staged operand that is nearer in size.
  const int image = staged_pitch(shape.rows(), shape) * shape.chunk_steps;
  const int factor = staged_pitch(shape.columns(), shape) * shape.chunk_steps;
  const int sums = shape.rows() * shape.columns();
  const int replaced = std::abs(sums - image) < std::abs(sums - factor) ? image : factor;
  const int cells = image + factor + std::max(sums - replaced, 0);
  _halide_user_assert(cells * 8 * type.bytes() <= 48 * 1024)
      << "A block may have 48 KiB of shared memory.\n";
  _halide_user_assert(shape.workers() % shape.chunk_steps == 0 && shape.workers() <= 288)
      << "A block may have 288 threads, which must be a multiple of chunk_steps.\n";
  tune_only_if(shape.workers() >= 64, "too few threads");
  tune_only_if(shape.tile_rows * shape.tile_columns * type.bytes() <= 256, "too many registers");
}

/// Floats move four at a time. Halide has no such access for doubles.
void move_in_words(Stage stage, const Var& index, Type type) {
  if (type.bytes() == 4) {
    stage.vectorize(index, 4, TailStrategy::RoundUp);
  }
  stage.unroll(index);
}

/// Inlined, the steps would be regrouped into more additions.
void compute_steps(QuaternionMap& map, const LoopLevel& level) {
  for (Func& step : map.steps) {
    step.compute_at(level).store_in(MemoryType::Register).bound(map.c, 0, 4).unroll(map.c);
  }
}

/// Lifts a chunk of an operand into shared memory, and from there each tile's step into registers.
void stage_operand(OperandStages& operand, const TermProduct& product, int count, int tile_size,
                   const BlockShape& shape, bool rows_are_adjacent) {
  Func& terms = operand.terms.result;
  const Var &c = operand.terms.c, &half = operand.terms.half;
  const Var i = terms.args()[2], step = terms.args()[3], lane{"lane"};
  // A thread keeps to one step, so it finds its place along the depth once for all its rows.
  terms.compute_at(product.sums, product.depth.y)
      .store_in(MemoryType::GPUShared)
      .bound(c, 0, 4)
      .bound(half, 0, 2)
      .bound(i, 0, staged_count(count, shape))
      .bound(step, 0, shape.chunk_steps)
      .reorder_storage(i, step, c, half)
      .bound_storage(i, staged_pitch(count, shape))
      .split(i, i, lane, lanes_of(shape), TailStrategy::RoundUp)
      .reorder(c, half, i, lane, step)
      .fuse(rows_are_adjacent ? lane : step, rows_are_adjacent ? step : lane, thread)
      .gpu_threads(thread)
      .unroll(c)
      .unroll(half)
      .unroll(i)
      .never_partition_all();
  compute_steps(operand.terms, {terms, i});
  operand.quaternions.compute_at(terms, i)
      .store_in(MemoryType::Register)
      .vectorize(operand.quaternions.args()[0]);

  const Var within = operand.of_tile.args()[0];
  operand.of_tile.compute_at(product.sums, product.depth.x)
      .store_in(MemoryType::Register)
      .bound(within, 0, tile_size);
  move_in_words(operand.of_tile, within, terms.type());
}

/// Floats move singly, so `out` needs no alignment.
void store_from_each_thread(Func& out, const RDom& stores) {
  const Var c = out.args()[0];
  const RVar in_block = stores.x, block{"block"};
  out.gpu_single_thread();  // This stage does nothing, but must not do it on the host.
  out.update()
      .allow_race_conditions()  // Every store has a place of its own.
      .split(in_block, block, in_block, 128, TailStrategy::GuardWithIf)
      .reorder(c, in_block, block)
      .gpu_blocks(block)
      .gpu_threads(in_block)
      .unroll(c)
      .never_partition_all();
}

void sum_in_registers(quaternion::HamiltonSum& sum, const LoopLevel& level) {
  auto& [r, sums, result] = sum;
  const Var &i = quaternion::image_c, &j = quaternion::factor_c;
  sums.compute_at(level).store_in(MemoryType::Register).unroll(i).unroll(j);
  sums.update().reorder(j, i, r.x, r.y, r.z).unroll(i).unroll(j).never_partition_all();
}

}  // namespace

void schedule_gpu(quaternion::HamiltonSum& sum, Func out, const RDom& stores) {
  store_from_each_thread(out, stores);
  sum_in_registers(sum, {out, stores.x});
}

void schedule_gpu(BlockStages& s, Func out, const QuaternionGpuParameters& parameters,
                  bool rows_are_adjacent, Pipeline pipeline) {
  const BlockShape shape = parameters.shape();
  auto& [term, column, row, depth, sums] = s.product;
  check_limits(shape, sums.type());
  const LoopLevel each_block(out, s.stores.z);

  out.gpu_single_thread();  // This stage does nothing, but must not do it on the host.
  out.update()
      .allow_race_conditions()  // Every store has a place of its own.
      .reorder(s.c, s.stores.x, s.stores.y, s.stores.z)
      .gpu_blocks(s.stores.z)
      .gpu_threads(s.stores.y)
      .vectorize(s.c)
      .never_partition_all();
  s.lowered.result.compute_at(out, s.stores.x).store_in(MemoryType::Register).unroll(s.lowered.c);
  compute_steps(s.lowered, {out, s.stores.x});

  // The eight terms of a sum are in different threads, and meet in shared memory.
  for (Func f : {sums, s.tile_sums}) {
    f.compute_at(each_block)
        .bound(term, 0, 8)
        .bound(column, 0, shape.tile_columns)
        .bound(row, 0, shape.tile_rows)
        .bound(f.args()[3], 0, shape.tiles())
        .bound_extent(f.args()[4], 1)
        .reorder(column, row, f.args()[3], term)
        .fuse(f.args()[3], term, thread)
        .gpu_threads(thread)
        .unroll(column)
        .unroll(row);
  }
  s.tile_sums.store_in(MemoryType::GPUShared)
      .reorder_storage(column, s.tile_sums.args()[3], term, row);

  const Var tile = sums.args()[3];
  sums.store_in(MemoryType::Register).reorder_storage(column, row, tile, term);
  sums.update()
      .reorder(column, row, depth.x, tile, term, depth.y)
      .fuse(tile, term, thread)
      .gpu_threads(thread)
      .unroll(column)
      .unroll(row)
      .split(depth.x, RVar("steps"), depth.x, parameters.unroll_steps, TailStrategy::GuardWithIf)
      .unroll(depth.x)
      .never_partition_all();
  pipeline.add_custom_lowering_pass(
      new KeepTileInRegisters(sums, shape.tile_rows * shape.tile_columns));

  stage_operand(s.image, s.product, shape.rows(), shape.tile_rows, shape, rows_are_adjacent);
  stage_operand(s.factor, s.product, shape.columns(), shape.tile_columns, shape, rows_are_adjacent);
  // With no barrier between them, both operands wait for memory at the same time.
  s.factor.terms.result.compute_with(s.image.terms.result, thread, LoopAlignStrategy::NoAlign);
}

void schedule_gpu(RepairStages& s, Func out) {
  const RVar in_block = s.stores.x;
  store_from_each_thread(out, s.stores);
  s.place.compute_at(out, in_block).store_in(MemoryType::Register);
  s.is_spoiled.compute_at(out, in_block).store_in(MemoryType::Register).unroll(s.c);
  // Finite results must cost no sums. Halide skips those only in a loop whose index is in the
  // condition, and that is inside the loop where the condition is computed.
  sum_in_registers(s.sum, {out, s.c});
}

void schedule_gpu(PartStages& s, Func out, int lanes, int cells) {
  const RVar store{"store"};
  out.gpu_single_thread();
  out.update()
      .allow_race_conditions()  // Every store has a place of its own.
      .fuse(s.stores.x, s.stores.y, store)
      .gpu_blocks(s.stores.z)
      .gpu_threads(store)
      .never_partition_all();

  Func finished = s.lane_sums.in();
  finished.compute_at(out, s.stores.z)
      .store_in(MemoryType::GPUShared)
      .bound(s.c, 0, 4)
      .bound(s.cell, 0, cells)
      .bound(s.lane, 0, lanes)
      .bound_extent(s.block, 1)
      .fuse(s.c, s.cell, thread)
      .fuse(thread, s.lane, thread)
      .gpu_threads(thread);
  s.lane_sums.compute_at(finished, thread)
      .store_in(MemoryType::Register)
      .update()
      .never_partition_all();
}

}  // namespace sylvite
