// Chooses the route of a permutation. Those that transpose words are in plan/matrices.h.

#include "schedules/reorder/plan.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "generators/cache_layout.h"
#include "generators/reorder/layout.h"
#include "kernels/reorder.h"
#include "schedules/reorder/plan/blocks.h"
#include "schedules/reorder/plan/matrices.h"
#include "schedules/reorder/plan/runs.h"

namespace sylvite {
namespace {

using namespace reordering;
using runtime::Call;

/// Whether runs are aligned words, dense in the output. So pixels of four bytes move as one.
bool runs_are_words(const Copy& copy) {
  const int64_t run = copy.block.run;
  auto bits =
      reinterpret_cast<uintptr_t>(copy.block.in) | reinterpret_cast<uintptr_t>(copy.block.out);
  for (const Loop& loop : copy.outer) {
    bits |= static_cast<uintptr_t>(loop.in | loop.out);
  }
  return run <= 8 && std::has_single_bit(static_cast<uint64_t>(run)) && (bits & (run - 1)) == 0 &&
         copy.outer[0].out == run;
}

void run_kernel(Call& call, decltype(kernels::copy_runs) kernel, const Block& block) {
  call.run(kernel, runtime::ShapeClass::general, block.in_bytes(), block.out_bytes());
}

/// Takes the route memcpy if it `suits`, and else the generic one. Returns whether it is memcpy.
bool takes_memcpy(bool suits) {
  if (suits && routes::reorder::memcpy.take()) {
    return true;
  }
  routes::reorder::generic.note();
  return false;
}

/// Loop x counts the bytes of a run, so that threads can share even a single one.
void copy_long_runs(Call& call, Copy& copy) {
  copy.block.x = {copy.block.run, 1, 1};
  Blocks blocks(copy);
  blocks.share(call);
  const bool by_memcpy = takes_memcpy(true);
  blocks.for_each(call, [&](const Block& block, Call& task) {
    if (by_memcpy) {
      std::memcpy(block.out, block.in, static_cast<size_t>(block.x.extent));
    } else {
      run_kernel(task, kernels::copy_runs, {block.in, block.out, block.x.extent});
    }
  });
}

/// Gives the block the loops that move least in each array, so that it uses whole cache lines.
void take_nearest_loops(Copy& copy) {
  auto& [in, out, run, x, y, z] = copy.block;
  x = copy.take_smallest(&Loop::out);
  y = copy.take_smallest(&Loop::in);
  z = copy.take_smallest(&Loop::out);
  // The kernel's innermost loop is along x, and takes as long to start as several short runs.
  const int64_t enough = run < line_bytes ? 16 : max_pixel_channels + 1;
  if (Loop& longer = y.extent < enough && z.extent > y.extent ? z : y;
      x.extent < enough && longer.extent >= 2 * x.extent) {
    std::swap(x, longer);
  }
}

/// For any strides.
void copy_short_runs(Call& call, Copy& copy) {
  take_nearest_loops(copy);
  const auto& [in, out, run, x, y, z] = copy.block;
  const Isa isa = call.isa();
  Blocks blocks(copy);
  if (comes_back(x, y) || comes_back(x, z)) {
    const int64_t pitch = std::max(std::abs(x.in), std::abs(x.out));
    const int64_t rows = std::min(rows_in_cache(x.in, isa), rows_in_cache(x.out, isa));
    blocks.limit(Blocks::x,
                 pitch <= line_bytes ? 8192 / pitch : std::clamp<int64_t>(rows / 4, 32, 64));
  }
  // As in an RGB image that is turned on its side.
  if (run == 3 && x.out == run && y.in == run && std::min(x.extent, y.extent) >= 8 &&
      routes::reorder::triples.take()) {
    blocks.share(call);
    return blocks.for_each(call, [](const Block& block, Call& task) {
      run_kernel(task, kernels::transpose_runs, block);
    });
  }
  blocks.share(call, /*y_unit=*/1);
  const int64_t runs =
      blocks.longest(Blocks::x) * blocks.longest(Blocks::y) * blocks.longest(Blocks::z);
  const bool by_memcpy = takes_memcpy(prefers_memcpy(runs, run, isa));
  blocks.for_each(call, [&](const Block& block, Call& task) {
    if (by_memcpy) {
      memcpy_runs(block.in_bytes(), block.out_bytes());
    } else {
      run_kernel(task, kernels::copy_runs, block);
    }
  });
}

}  // namespace

void permute_unchecked(Call& call, const AnyConstView& x, const AnyView& out, const Shape& axes) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return permute_on_gpu(call, x, out, axes);
    }
  }
  Copy copy(x, out, axes);
  if (copy.outer.size() == 0 || copy.block.run >= thresholds::reorder::long_run_bytes(call.isa())) {
    return copy_long_runs(call, copy);
  }
  if (runs_are_words(copy)) {
    const int y_index = copy.outer.find(&Loop::in, copy.block.run);
    const Form form = form_of(copy, y_index);
    if (suits_lists(copy, y_index, form, call.isa()) && routes::reorder::listed.take()) {
      return transpose_listed(call, copy);
    }
    if (form != Form::none) {
      return transpose_matrices(call, copy, y_index, form);
    }
  }
  copy_short_runs(call, copy);
}

}  // namespace sylvite
