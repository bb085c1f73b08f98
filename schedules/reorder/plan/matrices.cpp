// Transposes matrices in tiles: directly, through a buffer, or with stores that bypass the caches.

#include "schedules/reorder/plan/matrices.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "generators/cache_layout.h"
#include "generators/reorder/layout.h"
#include "kernels/reorder.h"
#include "runtime/machine.h"
#include "schedules/plan/scratch.h"
#include "schedules/reorder/plan/runs.h"

namespace sylvite::reordering {
namespace {

using runtime::Call;
using runtime::ShapeClass;

/// Whether an array of this size and its copy are unlikely to stay in any cache.
bool is_beyond_cache(int64_t bytes, Isa isa) {
  const int64_t percent = thresholds::reorder::cached_percent(isa);
  // Small calls need not ask the system.
  constexpr int64_t least_cache = 1 << 20;
  return bytes > least_cache * percent / 100 && bytes > runtime::caches().last * percent / 100;
}

/// The order of a transposition's tiles. They follow the rows of one array for a strip's width,
/// and leave as many rows of the other waiting in the cache.
struct Strips {
  ShapeClass direction = ShapeClass::general;  ///< Along the output, unless it is along_input.
  int32_t bytes = 0;
};

Strips strips_for(const Block& block, bool beyond_cache, Isa isa) {
  // More waiting rows than this would be more pages than the TLB holds.
  constexpr int64_t max_rows = 128;
  const int64_t in_rows = std::min(rows_in_cache(block.x.in, isa), max_rows);
  const int64_t out_rows = std::min(rows_in_cache(block.y.out, isa), max_rows);
  const auto bytes = [&](int64_t rows, int64_t least, int64_t most) {
    return static_cast<int32_t>(std::clamp(rows * block.run, least, most));
  };
  if (!beyond_cache) {
    return in_rows <= out_rows ? Strips{ShapeClass::along_input, bytes(out_rows, line_bytes, 1024)}
                               : Strips{ShapeClass::general, bytes(in_rows, line_bytes, 512)};
  }
  // From memory, what matters is long runs for the prefetchers.
  constexpr int32_t long_strip = 2048;
  // A few rows can be read at once while the output is written in sequence.
  if (block.run >= 4 && block.x.extent <= std::min(in_rows, max_rows / 2)) {
    return {ShapeClass::general, long_strip};
  }
  if (std::min(block.x.extent, block.y.extent) * block.run > max_short_row_bytes) {
    return {ShapeClass::along_input, bytes(2 * out_rows, 256, 1024)};
  }
  // One array has short rows, which follow each other. Follow those of the other.
  return {block.y.extent > block.x.extent ? ShapeClass::along_input : ShapeClass::general,
          long_strip};
}

void transpose(Call& call, Form form, const Block& block, const Strips& strips) {
  using namespace kernels;
  static constexpr std::array matrix = {transpose_8, transpose_16, transpose_32, transpose_64};
  static constexpr std::array pixels = {to_pixels_8, to_pixels_16, to_pixels_32, to_pixels_64};
  static constexpr std::array planes = {to_planes_8, to_planes_16, to_planes_32, to_planes_64};
  const auto& by_channels = form == Form::to_pixels ? pixels : planes;
  with_word(block.run, form == Form::matrix ? matrix : by_channels,
            [&]<class Word>(Word /*type*/, auto kernel) {
              const auto& [in, out, run, x, y, z] = block;
              constexpr int64_t size = sizeof(Word);
              const View<const Word, 3> from(reinterpret_cast<const Word*>(in),
                                             {z.extent, x.extent, y.extent},
                                             {z.in / size, x.in / size, 1});
              const View<Word, 3> to(reinterpret_cast<Word*>(out), {z.extent, y.extent, x.extent},
                                     {z.out / size, y.out / size, 1});
              call.run(kernel, strips.direction, from, strips.bytes, to);
            });
}

/// Only whole lines can bypass the caches, and the rest is copied an element at a time.
bool suits_streaming(const Copy& copy, Form form) {
  const auto& [in, out, run, x, y, z] = copy.block;
  auto starts = static_cast<int64_t>(reinterpret_cast<uintptr_t>(out) % line_bytes) | z.out;
  for (const Loop& loop : copy.outer) {
    starts |= loop.out;
  }
  constexpr int64_t long_row = 32 * line_bytes;
  const int64_t row = x.extent * run;
  if (form == Form::to_pixels) {  // Some pixel must start a line.
    return run >= 4 && y.extent * row >= long_row && starts % (row & -row) == 0;
  }
  if (form == Form::to_planes) {
    return run >= 4 && y.extent == 3 && row >= long_row && y.out % line_bytes == 0;
  }
  // A strip writes a piece of each row. At a large power of two apart, those crowd into a few of
  // the memory's banks.
  const int64_t crowded = (y.extent * run <= max_short_row_bytes ? 32 : 8) * line_bytes;
  return y.extent * run >= line_bytes / 2 && y.out % line_bytes == 0 && y.out % crowded != 0 &&
         (row >= long_row || (starts | row) % line_bytes == 0);
}

/// Which array's rows pass through a small buffer. That costs a copy, and pays where rows are too
/// short for a tile, or evict each other before a tile is done.
struct Staging {
  enum Side : uint8_t { none, input, output };

  Side side = none;
  bool joins_z = false;  ///< z counts more rows, which lengthen the other array's short ones.
};

/// A staged block has at most this many rows, and bytes in each.
constexpr int64_t max_staged_rows = 128, max_staged_row_bytes = 256;

Staging staging_for(const Block& block, Isa isa) {
  const auto& [in, out, run, x, y, z] = block;
  const int64_t in_rows = rows_in_cache(x.in, isa), out_rows = rows_in_cache(y.out, isa);
  // A tile spans this many rows of the input with vectors of 32 bytes, and half as many of the
  // output.
  const int64_t tile_rows = 32 / run;
  // The 3x3 filters of a convolution are the usual short rows. Tiles of large elements are small
  // enough for them, so long as the input's rows stay in the cache until the next z. And two tiles
  // that hardly overlap cost less than the copy.
  const bool may_join = run < 4 || in_rows < 64;
  if (may_join && y.extent * run < line_bytes && z.in == y.extent * run) {
    return {Staging::output, true};
  }
  if (may_join && 2 * x.extent < 3 * tile_rows && z.out == x.extent * run) {
    return {Staging::input, true};
  }
  // Larger elements need help only if neither array's rows can wait for the next tile.
  if (out_rows < y.extent &&
      (out_rows < tile_rows || (std::max(in_rows, out_rows) <= 16 && run <= 4))) {
    return {Staging::output};
  }
  return {in_rows < std::min(tile_rows, x.extent) ? Staging::input : Staging::none};
}

/// Transposes a block as one matrix, with the rows of one side gathered in the buffer. Inlined, it
/// would take its stack from the other routes too.
[[gnu::noinline]] void transpose_staged(Call& call, Staging::Side side, const Block& block) {
  // An odd number of lines spreads the rows over all the cache's sets.
  constexpr int64_t pitch = max_staged_row_bytes + line_bytes, size = max_staged_rows * pitch;
  Scratch<std::byte, size> scratch(size);
  std::byte* const buffer = scratch.data();
  const auto copy = [&](const Block& rows) {
    copy_runs(call, kernels::copy_runs, rows.in_bytes(), rows.out_bytes());
  };
  const auto& [in, out, run, x, y, z] = block;
  if (side == Staging::input) {
    copy({in, buffer, y.extent * run, {x.extent, x.in, pitch}, {z.extent, z.in, x.extent * pitch}});
    transpose(call, Form::matrix, {buffer, out, run, {x.extent * z.extent, pitch, run}, y},
              {ShapeClass::general, 1024});
  } else {
    transpose(call, Form::matrix, {in, buffer, run, x, {y.extent * z.extent, run, pitch}},
              {ShapeClass::along_input, 1024});
    copy({buffer,
          out,
          x.extent * run,
          {y.extent, pitch, y.out},
          {z.extent, y.extent * pitch, z.out}});
  }
}

void run_staged(Call& call, const Copy& copy, const Staging& staging) {
  const Block& whole = copy.block;
  const bool is_input = staging.side == Staging::input;
  const int64_t most_rows = whole.run == 1 ? max_staged_rows : max_staged_rows / 2;
  Blocks blocks(copy);
  blocks.limit(is_input ? Blocks::y : Blocks::x, max_staged_row_bytes / whole.run);
  blocks.limit(is_input ? Blocks::x : Blocks::y, most_rows);
  blocks.limit(Blocks::z, staging.joins_z ? most_rows / (is_input ? whole.x : whole.y).extent : 1);
  blocks.share(call);
  blocks.for_each(
      call, [&](const Block& block, Call& task) { transpose_staged(task, staging.side, block); });
}

void run_streamed(Call& call, const Copy& copy) {
  Blocks blocks(copy);
  blocks.share(call);
  blocks.for_each(call, [](const Block& block, Call& task) {
    task.run(kernels::transpose_runs, ShapeClass::general, block.in_bytes(), block.out_bytes());
  });
}

void run_direct(Call& call, const Copy& copy, Form form, bool beyond_cache) {
  const auto& [in, out, run, x, y, z] = copy.block;
  const Isa isa = call.isa();
  Blocks blocks(copy);
  if (form == Form::matrix && comes_back(x, z)) {
    blocks.limit(Blocks::x, std::max(2 * line_bytes / run, rows_in_cache(x.in, isa) / 2));
  }
  if (form == Form::matrix && comes_back(y, z)) {
    blocks.limit(Blocks::y, std::max(2 * line_bytes / run, rows_in_cache(y.out, isa) / 2));
  }
  blocks.share(call);
  blocks.for_each(call, [&](const Block& block, Call& task) {
    transpose(task, form, block,
              form == Form::matrix ? strips_for(block, beyond_cache, isa) : Strips{});
  });
}

const runtime::Route& route_of(Form form) {
  if (form == Form::matrix) {
    return routes::reorder::transpose;
  }
  return form == Form::to_pixels ? routes::reorder::to_pixels : routes::reorder::to_planes;
}

}  // namespace

Form form_of(const Copy& copy, int y_index) {
  const int64_t run = copy.block.run;
  const Loop x = copy.outer[0], y = copy.outer.or_single(y_index);
  if (y_index == 0 || y.extent == 1 || !x.fits_kernel(run) || !y.fits_kernel(run)) {
    return Form::none;
  }
  const auto are_pixels = [&](const Loop& channels, const Loop& pixels, LoopStride stride) {
    return channels.extent <= max_pixel_channels && pixels.*stride == channels.extent * run &&
           pixels.extent * run >= min_pixel_bytes;
  };
  if (are_pixels(x, y, &Loop::out) && routes::reorder::to_pixels.is_on()) {
    return Form::to_pixels;
  }
  if (are_pixels(y, x, &Loop::in) && routes::reorder::to_planes.is_on()) {
    return Form::to_planes;
  }
  const bool fills_tile = std::min(x.extent, y.extent) >= min_transpose_side;
  return fills_tile && routes::reorder::transpose.is_on() ? Form::matrix : Form::none;
}

void transpose_matrices(Call& call, Copy& copy, int y_index, Form form) {
  Block& block = copy.block;
  block.y = copy.outer.remove(y_index);
  block.x = copy.outer.remove(0);
  // The shorter rows go on along z, so that their lines are used up at once.
  block.z = copy.take_smallest(block.y.extent < block.x.extent ? &Loop::in : &Loop::out, block.run);

  const bool beyond_cache = is_beyond_cache(copy.bytes, call.isa());
  if (beyond_cache && thresholds::reorder::streams(call.isa()) != 0 && block.fits_as_bytes() &&
      suits_streaming(copy, form) && routes::reorder::streamed.take()) {
    return run_streamed(call, copy);
  }
  if (form == Form::matrix && block.fits_as_bytes()) {
    const Staging staging = staging_for(block, call.isa());
    if (staging.side != Staging::none && routes::reorder::staged.take()) {
      return run_staged(call, copy, staging);
    }
  }
  route_of(form).note();
  run_direct(call, copy, form, beyond_cache);
}

}  // namespace sylvite::reordering
