#include "sylvite/reorder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <iomanip>

#include "generators/cache_layout.h"
#include "kernels/reorder.h"
#include "runtime/call.h"
#include "schedules/reorder/plan.h"
#include "schedules/reorder/plan/blocks.h"
#include "schedules/reorder/plan/runs.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using reordering::Block;
using reordering::Method;
using reordering::rows_in_cache;
using reordering::Staging;
using runtime::Call;
using runtime::ShapeClass;

/// The bytes that one thread copies in a nanosecond, at best.
constexpr double bytes_per_nanosecond = 40;

/// An array and its copy are unlikely to stay in any cache if each is larger than this.
constexpr double cache_bytes = 12 << 20;

/// Whether the output of transpose_runs bypasses the caches.
bool can_stream(Isa isa) { return isa == Isa::avx2 || isa == Isa::avx512; }

void copy_runs(Call& call, const Block& block,
               decltype(kernels::copy_runs) kernel = kernels::copy_runs) {
  const auto& [in, out, run, x, y, z] = block;
  const std::array extents = {z.extent, y.extent, x.extent, run};
  reordering::copy_runs(
      call, kernel,
      View<const uint8_t, 4>(reinterpret_cast<const uint8_t*>(in), extents, {z.in, y.in, x.in, 1}),
      View<uint8_t, 4>(reinterpret_cast<uint8_t*>(out), extents, {z.out, y.out, x.out, 1}));
}

/// The order of a transposition's tiles. They follow the rows of one array for a strip's width,
/// and leave as many rows of the other waiting in the cache.
struct Strips {
  ShapeClass direction = ShapeClass::general;
  int32_t bytes = 0;
};

Strips strips_for(const Block& block, bool beyond_cache) {
  // Past this many rows, the other array's pages are the limit.
  constexpr int64_t max_rows = 128;
  const int64_t in_rows = std::min(rows_in_cache(block.x.in), max_rows);
  const int64_t out_rows = std::min(rows_in_cache(block.y.out), max_rows);
  const auto bytes = [&](int64_t rows, int64_t least, int64_t most) {
    return static_cast<int32_t>(std::clamp(rows * block.run, least, most));
  };
  constexpr int32_t long_strip = 2048, short_row = 1024;
  // From memory, what matters is long runs for the prefetchers.
  if (beyond_cache) {
    // A few rows can be read at once while the output is written in sequence.
    if (block.run >= 4 && block.x.extent <= std::min(in_rows, max_rows / 2)) {
      return {ShapeClass::general, long_strip};
    }
    if (std::min(block.x.extent, block.y.extent) * block.run > short_row) {
      return {ShapeClass::along_input, bytes(2 * out_rows, 256, 1024)};
    }
    // One array has short rows, which follow each other. Follow those of the other.
    return {block.y.extent > block.x.extent ? ShapeClass::along_input : ShapeClass::general,
            long_strip};
  }
  return in_rows <= out_rows ? Strips{ShapeClass::along_input, bytes(out_rows, line_bytes, 1024)}
                             : Strips{ShapeClass::general, bytes(in_rows, line_bytes, 512)};
}

template <class Word, class Kernel>
void transpose_words(Call& call, Kernel kernel, const Block& block, const Strips& strips) {
  const auto& [in, out, run, x, y, z] = block;
  constexpr int64_t size = sizeof(Word);
  call.run(kernel, strips.direction,
           View<const Word, 3>(reinterpret_cast<const Word*>(in), {z.extent, x.extent, y.extent},
                               {z.in / size, x.in / size, 1}),
           strips.bytes,
           View<Word, 3>(reinterpret_cast<Word*>(out), {z.extent, y.extent, x.extent},
                         {z.out / size, y.out / size, 1}));
}

void transpose(Call& call, Method method, const Block& block, const Strips& strips) {
  using namespace kernels;
  const auto among = [&](auto matrix, auto to_pixels, auto to_planes) {
    if (method == Method::transpose) {
      return matrix;
    }
    return method == Method::to_pixels ? to_pixels : to_planes;
  };
  switch (block.run) {
    case 1:
      return transpose_words<uint8_t>(call, among(transpose_8, to_pixels_8, to_planes_8), block,
                                      strips);
    case 2:
      return transpose_words<uint16_t>(call, among(transpose_16, to_pixels_16, to_planes_16), block,
                                       strips);
    case 4:
      return transpose_words<uint32_t>(call, among(transpose_32, to_pixels_32, to_planes_32), block,
                                       strips);
    default:
      return transpose_words<uint64_t>(call, among(transpose_64, to_pixels_64, to_planes_64), block,
                                       strips);
  }
}

/// Transposes a block as one matrix, with the rows of one side gathered in a buffer.
void transpose_staged(Call& call, Staging staging, const Block& block) {
  // An odd number of lines spreads the rows over all the cache's sets.
  constexpr int64_t pitch = reordering::max_staged_row_bytes + line_bytes;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  alignas(line_bytes) std::array<std::byte, reordering::max_staged_rows * pitch> storage;
  std::byte* const buffer = storage.data();
  const auto& [in, out, run, x, y, z] = block;
  if (staging == Staging::input) {
    copy_runs(call, {in,
                     buffer,
                     y.extent * run,
                     {x.extent, x.in, pitch},
                     {z.extent, z.in, x.extent * pitch},
                     {}});
    transpose(call, Method::transpose, {buffer, out, run, {x.extent * z.extent, pitch, run}, y, {}},
              {ShapeClass::general, 1024});
  } else {
    transpose(call, Method::transpose, {in, buffer, run, x, {y.extent * z.extent, run, pitch}, {}},
              {ShapeClass::along_input, 1024});
    copy_runs(call, {buffer,
                     out,
                     x.extent * run,
                     {y.extent, pitch, y.out},
                     {z.extent, y.extent * pitch, z.out},
                     {}});
  }
}

template <class Word, class Kernel>
void transpose_listed_words(Call& call, Kernel kernel, const reordering::Plan& plan,
                            const reordering::Groups& inner) {
  const reordering::OffsetLists lists(inner, plan.largest_block());
  call.for_each(plan.block_count(), [&](int64_t index, Call& task) {
    const Block block = plan.block(index);
    const int64_t width = inner.x.positions() * block.x.extent;
    const int64_t height = inner.y.positions() * block.y.extent;
    const int64_t count = inner.z.positions() * block.z.extent;
    using enum OffsetList;
    task.run(
        kernel, ShapeClass::general,
        View<const Word, 2>(
            reinterpret_cast<const Word*>(block.in),
            {lists.last(in_rows, width) + 1, lists.last(in_matrices, count) + height}, {1, 1}),
        lists.view(), static_cast<int32_t>(width), static_cast<int32_t>(height),
        static_cast<int32_t>(count),
        View<Word, 2>(reinterpret_cast<Word*>(block.out),
                      {lists.last(out_rows, height) + 1, lists.last(out_matrices, count) + width},
                      {1, 1}));
  });
}

/// Inlined, its lists would lie on the stack above the buffer of transpose_staged.
[[gnu::noinline]] void transpose_listed(Call& call, const reordering::Plan& plan,
                                        const reordering::Groups& inner) {
  switch (plan.largest_block().run) {
    case 1:
      return transpose_listed_words<uint8_t>(call, kernels::transpose_listed_8, plan, inner);
    case 2:
      return transpose_listed_words<uint16_t>(call, kernels::transpose_listed_16, plan, inner);
    case 4:
      return transpose_listed_words<uint32_t>(call, kernels::transpose_listed_32, plan, inner);
    default:
      return transpose_listed_words<uint64_t>(call, kernels::transpose_listed_64, plan, inner);
  }
}

/// Each axis counted from the start.
Shape checked_axes(const Checks& checks, const Shape& x, const Shape& axes) {
  const int rank = x.size();
  Shape from_start;
  unsigned seen = 0;
  for (const int64_t axis : axes) {
    if (axis >= -rank && axis < rank) {
      const int64_t index = axis < 0 ? axis + rank : axis;
      from_start.push_back(index);
      seen |= 1U << index;
    }
  }
  if (axes.size() != rank || seen + 1 != 1U << rank) {
    checks.fail(ErrorCode::bad_value, "axes is ", to_string(axes), " but must name each of the ",
                rank, " axes of x once");
  }
  return from_start;
}

Shape axes_of_layouts(const Checks& checks, const Shape& x, std::string_view source,
                      std::string_view target) {
  // Sets of letters are bits, and a letter's number indexes its axis.
  const auto number_of = [](char letter) { return letter & 63; };
  const auto bit_of = [&](char letter) {
    return (letter | ' ') >= 'a' && (letter | ' ') <= 'z' ? uint64_t{1} << number_of(letter) : 0;
  };
  std::array<uint8_t, 64> axis_of{};
  uint64_t in_source = 0, in_target = 0;
  for (uint8_t axis = 0; const char letter : source) {
    if ((bit_of(letter) & ~in_source) == 0) {
      checks.fail(ErrorCode::bad_value, "source is ", std::quoted(source),
                  " but must be letters, all different");
    }
    in_source |= bit_of(letter);
    axis_of[number_of(letter)] = axis++;
  }
  if (std::ssize(source) != x.size()) {
    checks.fail(ErrorCode::bad_shape, "source is ", std::quoted(source),
                " but must have a letter for each axis of x, whose shape is ", to_string(x));
  }
  Shape axes;
  for (const char letter : target.substr(0, source.size())) {
    in_target |= bit_of(letter);
    axes.push_back(axis_of[number_of(letter)]);
  }
  if (target.size() != source.size() || in_target != in_source) {
    checks.fail(ErrorCode::bad_value, "target is ", std::quoted(target),
                " but must be a permutation of source, which is ", std::quoted(source));
  }
  return axes;
}

Shape permuted(const Checks& checks, const Shape& x, const Shape& axes) {
  checks.extents("x", x);
  Shape shape;
  for (const int64_t axis : axes) {
    shape.push_back(x[static_cast<int>(axis)]);
  }
  return shape;
}

void copy_permuted(Checks& checks, const AnyConstView& x, const AnyView& out, const Shape& axes,
                   const Context& context) {
  if (out.type() != x.type()) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()),
                " but must have that of x, which is ", to_string(x.type()));
  }
  if (!std::has_single_bit(x.type().bytes) || x.type().bytes > 16) {
    checks.fail(ErrorCode::bad_type, "x has elements of ", int{x.type().bytes},
                " bytes but must have ones of 1, 2, 4, 8 or 16");
  }
  checks.shape({"out", out}, permuted(checks, x.extents(), axes));
  checks.output({"out", out});
  checks.input({"x", x}, LastAxis::any_stride);

  const auto bytes = static_cast<double>(checks.extents("x", x.extents()) * x.type().bytes);
  Call call(context, bytes / bytes_per_nanosecond);
  if (bytes > 0) {
    permute_unchecked(call, x, out, axes);
  }
}

}  // namespace

void permute_unchecked(Call& call, const AnyConstView& x, const AnyView& out, const Shape& axes) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return permute_on_gpu(call, x, out, axes);
    }
  }
  double bytes = x.type().bytes;
  for (const int64_t extent : x.extents()) {
    bytes *= static_cast<double>(extent);
  }
  const bool beyond_cache = bytes > cache_bytes;
  // Enough for the threads to finish together, and for a checkpoint to come soon.
  constexpr double most_block_bytes = 1 << 25;
  const int64_t blocks = std::max<int64_t>(call.threads() > 1 ? 8 * call.threads() : 1,
                                           static_cast<int64_t>(bytes / most_block_bytes));
  const reordering::Plan plan(x, out, axes, blocks, beyond_cache && can_stream(call.isa()));
  if (const auto& inner = plan.inner()) {
    return transpose_listed(call, plan, *inner);
  }
  call.for_each(plan.block_count(), [&](int64_t index, Call& inner) {
    const Block block = plan.block(index);
    if (plan.method() == Method::long_runs) {
      std::memcpy(block.out, block.in, static_cast<size_t>(block.x.extent));
    } else if (plan.method() == Method::copy_runs) {
      copy_runs(inner, block);
    } else if (plan.method() == Method::transpose_runs) {
      copy_runs(inner, block, kernels::transpose_runs);
    } else if (plan.staging() != Staging::none) {
      transpose_staged(inner, plan.staging(), block);
    } else {
      transpose(inner, plan.method(), block, strips_for(block, beyond_cache));
    }
  });
}

Shape permute_shape(const Shape& x, const Shape& axes) {
  const Checks checks("permute");
  return permuted(checks, x, checked_axes(checks, x, axes));
}

void permute(const AnyConstView& x, const AnyView& out, const Shape& axes, const Context& context) {
  Checks checks("permute", context);
  copy_permuted(checks, x, out, checked_axes(checks, x.extents(), axes), context);
}

Shape reorder_shape(const Shape& x, std::string_view source, std::string_view target) {
  const Checks checks("reorder");
  return permuted(checks, x, axes_of_layouts(checks, x, source, target));
}

void reorder(const AnyConstView& x, const AnyView& out, std::string_view source,
             std::string_view target, const Context& context) {
  Checks checks("reorder", context);
  copy_permuted(checks, x, out, axes_of_layouts(checks, x.extents(), source, target), context);
}

}  // namespace sylvite
