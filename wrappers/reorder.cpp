#include "sylvite/reorder.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <iomanip>

#include "kernel_table.h"
#include "runtime/call.h"
#include "wrappers/checks.h"
#include "wrappers/reorder_plan.h"

namespace sylvite {
namespace {

using reordering::Axis;
using reordering::Block;
using reordering::Method;
using runtime::Call;
using runtime::ShapeClass;

/// The bytes that one thread copies in a nanosecond, at best.
constexpr double bytes_per_nanosecond = 40;

void copy_runs(Call& call, const Block& block) {
  const auto& [in, out, run, x, y, z] = block;
  const std::array extents = {z.extent, y.extent, x.extent, run};
  call.run(
      kernels::copy_runs, ShapeClass::general,
      View<const uint8_t, 4>(reinterpret_cast<const uint8_t*>(in), extents, {z.in, y.in, x.in, 1}),
      View<uint8_t, 4>(reinterpret_cast<uint8_t*>(out), extents, {z.out, y.out, x.out, 1}));
}

/// Rows at this stride fall into few of the cache's sets if the result is large.
int64_t crowding(int64_t stride) { return int64_t{1} << std::countr_zero(uint64_t(stride | 4096)); }

template <class Word, class Kernel>
void transpose_words(Call& call, Method method, const Block& block, Kernel matrix, Kernel to_pixels,
                     Kernel to_planes) {
  const auto& [in, out, run, x, y, z] = block;
  constexpr int64_t size = sizeof(Word);
  // A strip finishes the lines of one array at once, and leaves those of the other for later. The
  // array whose lines would evict each other must be the first.
  const bool along_input = method == Method::transpose && crowding(x.in) > crowding(y.out);
  call.run(method == Method::to_pixels   ? to_pixels
           : method == Method::to_planes ? to_planes
                                         : matrix,
           along_input ? ShapeClass::along_input : ShapeClass::general,
           View<const Word, 3>(reinterpret_cast<const Word*>(in), {z.extent, x.extent, y.extent},
                               {z.in / size, x.in / size, 1}),
           View<Word, 3>(reinterpret_cast<Word*>(out), {z.extent, y.extent, x.extent},
                         {z.out / size, y.out / size, 1}));
}

void transpose(Call& call, Method method, const Block& block) {
  using namespace kernels;
  switch (block.run) {
    case 1:
      return transpose_words<uint8_t>(call, method, block, transpose_8, to_pixels_8, to_planes_8);
    case 2:
      return transpose_words<uint16_t>(call, method, block, transpose_16, to_pixels_16,
                                       to_planes_16);
    case 4:
      return transpose_words<uint32_t>(call, method, block, transpose_32, to_pixels_32,
                                       to_planes_32);
    default:
      return transpose_words<uint64_t>(call, method, block, transpose_64, to_pixels_64,
                                       to_planes_64);
  }
}

/// Each axis counted from the start.
Shape checked_axes(const Checks& checks, const Shape& x, const Shape& axes) {
  const int rank = x.size();
  Shape from_start;
  unsigned seen = 0;
  for (const int64_t axis : axes) {
    if (axis >= -rank && axis < rank) {
      from_start.push_back(axis < 0 ? axis + rank : axis);
      seen |= 1U << from_start[from_start.size() - 1];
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
  for (size_t i = 0; i < source.size(); ++i) {
    const bool is_letter = (source[i] | ' ') >= 'a' && (source[i] | ' ') <= 'z';
    if (!is_letter || source.find(source[i]) != i) {
      checks.fail(ErrorCode::bad_value, "source is ", std::quoted(source),
                  " but must be letters, all different");
    }
  }
  if (std::ssize(source) != x.size()) {
    checks.fail(ErrorCode::bad_shape, "source is ", std::quoted(source),
                " but must have a letter for each axis of x, whose shape is ", to_string(x));
  }
  if (target.size() != source.size() || !std::ranges::is_permutation(source, target)) {
    checks.fail(ErrorCode::bad_value, "target is ", std::quoted(target),
                " but must be a permutation of source, which is ", std::quoted(source));
  }
  Shape axes;
  for (const char letter : target) {
    axes.push_back(static_cast<int64_t>(source.find(letter)));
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
  if (bytes == 0) {
    return;
  }
  const reordering::Plan plan(x, out, axes, call.threads());
  call.for_each(plan.block_count(), [&](int64_t index, Call& inner) {
    const Block block = plan.block(index);
    if (plan.method() == Method::long_runs) {
      std::memcpy(block.out, block.in, static_cast<size_t>(block.x.extent));
    } else if (plan.method() == Method::copy_runs) {
      copy_runs(inner, block);
    } else {
      transpose(inner, plan.method(), block);
    }
  });
}

}  // namespace

Shape permute_shape(const Shape& x, const Shape& axes) {
  const Checks checks("permute");
  return permuted(checks, x, checked_axes(checks, x, axes));
}

void permute(const AnyConstView& x, const AnyView& out, const Shape& axes, const Context& context) {
  Checks checks("permute", context.memory());
  copy_permuted(checks, x, out, checked_axes(checks, x.extents(), axes), context);
}

Shape reorder_shape(const Shape& x, std::string_view source, std::string_view target) {
  const Checks checks("reorder");
  return permuted(checks, x, axes_of_layouts(checks, x, source, target));
}

void reorder(const AnyConstView& x, const AnyView& out, std::string_view source,
             std::string_view target, const Context& context) {
  Checks checks("reorder", context.memory());
  copy_permuted(checks, x, out, axes_of_layouts(checks, x.extents(), source, target), context);
}

}  // namespace sylvite
