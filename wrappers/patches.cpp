#include "sylvite/patches.h"

#include <array>
#include <bit>
#include <cstdint>

#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/patches/plan/fill.h"
#include "schedules/patches/plan/gather.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/patches/plan/gpu.h"
#include "schedules/patches/plan/scatter.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

using patches::Geometry;
using runtime::Call;

/// The bytes of patches that one thread writes or reads in a nanosecond, at best.
constexpr double bytes_per_nanosecond = 40;

/// The orders of the patches. See sylvite/patches.h for the letters.
enum class Form : uint8_t {
  nchw,     ///< [N, C * K, L]
  nhwc,     ///< [N, L, K * C]
  columns,  ///< [N, C, L, K]
  rows,     ///< [N, C, K, L]
};

Form form_of(const Checks& checks, PatchLayout layout) {
  if (layout != PatchLayout::nchw && layout != PatchLayout::nhwc) {
    checks.fail(ErrorCode::bad_value, "layout is ", static_cast<int>(layout),
                " but must be nchw or nhwc");
  }
  return layout == PatchLayout::nchw ? Form::nchw : Form::nhwc;
}

Form form_of(bool is_column) { return is_column ? Form::columns : Form::rows; }

bool merges_channels(Form form) { return form == Form::nchw || form == Form::nhwc; }
bool is_planar(Form form) { return form == Form::nchw || form == Form::rows; }

/// Counts from the last axis, which is 1. An axis that is absent has one position.
int64_t from_end(const Shape& extents, int axis) {
  return axis <= extents.size() ? extents[extents.size() - axis] : 1;
}

/// The stride of an axis with one position may be anything, so it is not used.
int64_t stride_from_end(const AnyConstView& view, int axis) {
  return axis > 1 && from_end(view.extents(), axis) > 1 ? from_end(view.strides(), axis) : 1;
}

Size2d size_of(const Shape& image, Form form) {
  const int skipped = form == Form::nhwc ? 1 : 0;
  return {from_end(image, 2 + skipped), from_end(image, 1 + skipped)};
}

Shape without_last(const Shape& shape, int count) {
  return Shape(std::span(shape.begin(), shape.end() - count));
}

void check_image(const Checks& checks, const char* name, const Shape& image, Form form) {
  if (image.size() < (merges_channels(form) ? 3 : 2) || image.size() > 4) {
    const char* with_channels =
        form == Form::nhwc ? "[N, H, W, C] or [H, W, C]" : "[N, C, H, W] or [C, H, W]";
    checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(image), " but must be ",
                merges_channels(form) ? with_channels : "[N, C, H, W], [C, H, W] or [H, W]");
  }
  checks.extents(name, image);
}

Shape patches_shape(const Checks& checks, const Shape& image, const Window& window, Form form) {
  check_image(checks, "x", image, form);
  const Size2d places = window_positions(checks, window, size_of(image, form));
  int64_t length = window.size.y * window.size.x;
  if (merges_channels(form) && length <= max_extent) {
    length *= from_end(image, form == Form::nchw ? 3 : 1);
  }
  Shape shape = without_last(image, merges_channels(form) ? 3 : 2);
  shape.push_back(is_planar(form) ? length : places.y * places.x);
  shape.push_back(is_planar(form) ? places.y * places.x : length);
  checks.extents("out", shape);
  return shape;
}

const char* name_of_patches(Form form) { return merges_channels(form) ? "columns" : "patches"; }

Shape image_shape(const Checks& checks, const Shape& patches, Size2d size, const Window& window,
                  Form form) {
  const char* name = name_of_patches(form);
  const auto refuse = [&](const auto&... rule) {
    checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(patches), " but ", rule...);
  };
  if (const int most = merges_channels(form) ? 3 : 4; patches.size() < 2 || patches.size() > most) {
    refuse("must have from 2 to ", most, " axes");
  }
  checks.extents(name, patches);
  const Size2d places = window_positions(checks, window, size);
  const int taps_axis = is_planar(form) ? 2 : 1, windows_axis = 3 - taps_axis;
  const int64_t taps = window.size.y * window.size.x, length = from_end(patches, taps_axis);
  if (merges_channels(form) ? length % taps != 0 : length != taps) {
    refuse("axis ", patches.size() - taps_axis, " must be ",
           merges_channels(form) ? "a multiple of " : "", taps, " for a kernel size of ",
           to_string(Shape{window.size.y, window.size.x}));
  }
  if (from_end(patches, windows_axis) != places.y * places.x) {
    refuse("axis ", patches.size() - windows_axis, " must be ", places.y * places.x,
           ", as an image of ", to_string(Shape{size.y, size.x}), " has ", places.y, " by ",
           places.x, " windows");
  }
  Shape shape = without_last(patches, 2);
  if (form == Form::nchw) {
    shape.push_back(length / taps);
  }
  shape.push_back(size.y);
  shape.push_back(size.x);
  if (form == Form::nhwc) {
    shape.push_back(length / taps);
  }
  checks.extents("out", shape);
  return shape;
}

/// The geometry of checked arguments, where an element is `units` of what the kernel counts.
Geometry geometry(const AnyConstView& image, const AnyConstView& patches, const Window& window,
                  Form form, int64_t units) {
  const auto image_step = [&](int axis) {
    return is_empty(image) ? 0 : units * stride_from_end(image, axis);
  };
  const auto patches_step = [&](int axis) { return units * stride_from_end(patches, axis); };
  const Size2d size = size_of(image.extents(), form), travel = window_travel(window, size);
  const int x_axis = form == Form::nhwc ? 2 : 1;

  const bool planar = is_planar(form);
  const int64_t cell = units * (form == Form::nhwc ? from_end(image.extents(), 1) : 1);
  const auto slide = [&](int64_t Size2d::* axis, int64_t before, int image_axis,
                         int64_t window_step, int64_t tap_step) {
    return patches::SlidingAxis{.size = size.*axis,
                                .origin = -before,
                                .windows = travel.*axis / window.stride.*axis + 1,
                                .stride = window.stride.*axis,
                                .taps = window.size.*axis,
                                .dilation = window.dilation.*axis,
                                .image_step = image_step(image_axis),
                                .window_step = window_step,
                                .tap_step = tap_step};
  };
  const auto x = slide(&Size2d::x, window.padding.left, x_axis, planar ? cell : patches_step(2),
                       planar ? patches_step(2) : cell);
  const auto y = slide(&Size2d::y, window.padding.top, x_axis + 1, x.windows * x.window_step,
                       x.taps * x.tap_step);
  const patches::Loop images{from_end(image.extents(), 4), image_step(4),
                             patches_step(merges_channels(form) ? 3 : 4)};
  patches::Loop planes;
  if (form != Form::nhwc) {
    planes = {from_end(image.extents(), 3), image_step(3),
              form == Form::nchw ? y.taps * y.tap_step : patches_step(3)};
  }
  return {images, planes, y, x, cell, planar};
}

bool is_integer(Type type) {
  return type.kind == TypeKind::signed_integer || type.kind == TypeKind::unsigned_integer;
}

/// Whether this is one of the types of sylvite/type.h.
bool is_known(Type type) {
  return (is_integer(type) && std::has_single_bit(type.bytes) && type.bytes <= 8) ||
         type == type_of<bool> || type == type_of<Float16> || type == type_of<BFloat16> ||
         type == type_of<float> || type == type_of<double> ||
         type == type_of<std::complex<float>> || type == type_of<std::complex<double>>;
}

void check_same_type(const Checks& checks, const char* name, Type input, Type out) {
  if (out != input) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out), " but must have that of ",
                name, ", ", to_string(input));
  }
}

void check_folded_type(const Checks& checks, const char* name, Type input, Type out,
                       Reduce reduce) {
  const Type widest = fold_type(input, reduce);
  if (widest == input) {
    return check_same_type(checks, name, input, out);
  }
  if (!is_known(out) || out.kind != input.kind || out.bytes < input.bytes ||
      out.bytes > widest.bytes) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out), " but must be ",
                to_string(widest),
                ", or for a sum that wraps around, a narrower one down to that of ", name, ", ",
                to_string(input));
  }
}

double nanoseconds(const Checks& checks, const char* name, const AnyConstView& array) {
  return static_cast<double>(checks.extents(name, array.extents()) * array.type().bytes) /
         bytes_per_nanosecond;
}

void gather(Checks& checks, const AnyConstView& x, const AnyView& out, const Window& window,
            Form form, const FillValue& fill, const Context& context) {
  if (!is_known(x.type())) {
    checks.fail(ErrorCode::bad_type, "x has type ", to_string(x.type()),
                " but must be bool, an integer type, a float type or a complex type");
  }
  check_same_type(checks, "x", x.type(), out.type());
  checks.shape({"out", out}, patches_shape(checks, x.extents(), window, form));
  checks.output({"out", out});
  checks.input({"x", x});
  const std::array<uint8_t, 16> fill_bytes = patches::repeated_fill(checks, fill, x.type());

  Call call(context, nanoseconds(checks, "out", out));
  if (is_empty(out)) {
    return;
  }
  const Geometry g = geometry(x, out, window, form, x.type().bytes);
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return patches::gather_on_gpu(call, g, x.data(), out.data(), fill_bytes);
    }
  }
  patches::Gather::run(call, {g, x.type(), static_cast<const uint8_t*>(x.data()),
                              static_cast<uint8_t*>(out.data()), fill_bytes});
}

void scatter(Checks& checks, const AnyConstView& columns, const AnyView& out, const Window& window,
             Form form, Reduce reduce, const Context& context) {
  const char* name = name_of_patches(form);
  const Type type = columns.type();
  if (!is_known(type) || (!is_integer(type) && type.bytes < 4)) {
    checks.fail(ErrorCode::bad_type, name, " has type ", to_string(type),
                " but must be float32, float64, a complex type or an integer type");
  }
  if (reduce != Reduce::sum && reduce != Reduce::mean) {
    checks.fail(ErrorCode::bad_value, "reduce is ", static_cast<int>(reduce),
                " but must be sum or mean");
  }
  check_folded_type(checks, name, type, out.type(), reduce);
  check_image(checks, "out", out.extents(), form);
  checks.shape({"out", out},
               image_shape(checks, columns.extents(), size_of(out.extents(), form), window, form));
  checks.output({"out", out});
  checks.input({name, columns});

  Call call(context, nanoseconds(checks, name, columns) + nanoseconds(checks, "out", out));
  if (is_empty(out)) {
    return;
  }
  const int parts = type.kind == TypeKind::complex_float ? 2 : 1, part_bytes = type.bytes / parts;
  const size_t result_bytes = out.type().bytes / parts;
  const bool average = reduce == Reduce::mean, widens = out.type() != type;
  // A sum that wraps around has the same bits whether or not it is signed.
  const bool needs_sign = type.kind == TypeKind::signed_integer && (average || widens);
  const uint64_t flip = needs_sign ? uint64_t{1} << (8 * type.bytes - 1) : 0;
  const Geometry g = geometry(out, columns, window, form, parts);
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      const Type part = {is_integer(type) ? type.kind : TypeKind::ieee_float,
                         static_cast<uint8_t>(part_bytes)};
      return patches::fold_on_gpu(call, g, part, columns.data(), out.data(), result_bytes, average,
                                  flip);
    }
  }
  const auto run = [&]<class T, class Sum>(T /*element*/, Sum /*sum*/, auto add, auto finish) {
    patches::Scatter<T, Sum>::run(call, {g, static_cast<const T*>(columns.data()), out.data(),
                                         result_bytes, average, flip, add, finish});
  };
  if (!is_integer(type)) {
    return part_bytes == 4 ? run(float{}, float{}, kernels::scatter_patches_float32,
                                 kernels::finish_fold_float32)
                           : run(double{}, double{}, kernels::scatter_patches_float64,
                                 kernels::finish_fold_float64);
  }
  switch (part_bytes) {
    case 1:
      return run(uint8_t{}, uint32_t{}, kernels::scatter_patches_uint8,
                 widens ? kernels::finish_fold_uint8_into_16 : kernels::finish_fold_uint8);
    case 2:
      return run(uint16_t{}, uint64_t{}, kernels::scatter_patches_uint16,
                 widens ? kernels::finish_fold_uint32 : kernels::finish_fold_uint16);
    case 4:
      return run(uint32_t{}, uint64_t{}, kernels::scatter_patches_uint32,
                 kernels::finish_fold_uint32);
    default:
      return run(uint64_t{}, uint64_t{}, kernels::scatter_patches_uint64,
                 kernels::finish_fold_uint64);
  }
}

}  // namespace

Shape unfold_shape(const Shape& x, const Window& window, PatchLayout layout) {
  const Checks checks("unfold");
  return patches_shape(checks, x, window, form_of(checks, layout));
}

void unfold(const AnyConstView& x, const AnyView& out, const Window& window,
            const UnfoldOptions& options, const Context& context) {
  Checks checks("unfold", context);
  gather(checks, x, out, window, form_of(checks, options.layout), options.fill, context);
}

Type fold_type(Type patches, Reduce reduce) {
  if (!is_integer(patches) || reduce != Reduce::sum) {
    return patches;
  }
  return {patches.kind, static_cast<uint8_t>(patches.bytes == 1 ? 4 : 8)};
}

Shape fold_shape(const Shape& columns, Size2d image_size, const Window& window,
                 PatchLayout layout) {
  const Checks checks("fold");
  return image_shape(checks, columns, image_size, window, form_of(checks, layout));
}

void fold(const AnyConstView& columns, const AnyView& out, const Window& window,
          const FoldOptions& options, const Context& context) {
  Checks checks("fold", context);
  scatter(checks, columns, out, window, form_of(checks, options.layout), options.reduce, context);
}

Shape unwrap_shape(const Shape& x, const Window& window, bool is_column) {
  return patches_shape(Checks("unwrap"), x, window, form_of(is_column));
}

void unwrap(const AnyConstView& x, const AnyView& out, const Window& window,
            const UnwrapOptions& options, const Context& context) {
  Checks checks("unwrap", context);
  gather(checks, x, out, window, form_of(options.is_column), options.fill, context);
}

Shape wrap_shape(const Shape& patches, Size2d image_size, const Window& window, bool is_column) {
  return image_shape(Checks("wrap"), patches, image_size, window, form_of(is_column));
}

void wrap(const AnyConstView& patches, const AnyView& out, const Window& window,
          const WrapOptions& options, const Context& context) {
  Checks checks("wrap", context);
  scatter(checks, patches, out, window, form_of(options.is_column), options.reduce, context);
}

}  // namespace sylvite
