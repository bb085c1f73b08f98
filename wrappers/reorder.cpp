#include "sylvite/reorder.h"

#include <array>
#include <bit>
#include <cstdint>
#include <iomanip>

#include "runtime/call.h"
#include "schedules/reorder/plan.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

/// The bytes that one thread copies in a nanosecond, at best.
constexpr double bytes_per_nanosecond = 40;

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
  runtime::Call call(context, bytes / bytes_per_nanosecond);
  if (bytes > 0) {
    permute_unchecked(call, x, out, axes);
  }
}

}  // namespace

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
