#include "sylvite/patches.h"

#include <bit>
#include <cstdint>
#include <type_traits>

#include "schedules/patches/plan.h"
#include "wrappers/checks.h"
#include "wrappers/patches/fill.h"
#include "wrappers/patches/shapes.h"
#include "wrappers/patches/volumes.h"

namespace sylvite {
namespace {

using patches::Form;

Form form_of(const Checks& checks, PatchLayout layout) {
  if (layout != PatchLayout::nchw && layout != PatchLayout::nhwc) {
    checks.fail(ErrorCode::bad_value, "layout is ", static_cast<int>(layout),
                " but must be nchw or nhwc");
  }
  return layout == PatchLayout::nchw ? Form::nchw : Form::nhwc;
}

Form form_of(bool is_column) { return is_column ? Form::columns : Form::rows; }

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

template <class AnyWindow>
void check_and_unfold(Checks& checks, const AnyConstView& x, const AnyView& out,
                      const AnyWindow& window, Form form, const FillValue& fill,
                      const Context& context) {
  if (!is_known(x.type())) {
    checks.fail(ErrorCode::bad_type, "x has type ", to_string(x.type()),
                " but must be bool, an integer type, a float type or a complex type");
  }
  check_same_type(checks, "x", x.type(), out.type());
  checks.shape({"out", out}, patches_shape(checks, x.extents(), window, form));
  checks.output({"out", out});
  checks.input({"x", x});
  patches::unfold(context, x, out, window, form, patches::repeated_fill(checks, fill, x.type()));
}

template <class AnyWindow>
void check_and_fold(Checks& checks, const AnyConstView& columns, const AnyView& out,
                    const AnyWindow& window, Form form, Reduce reduce, const Context& context) {
  const char* name = name_of_patches(form);
  const Type type = columns.type();
  if (!is_known(type) || type == type_of<bool>) {
    checks.fail(ErrorCode::bad_type, name, " has type ", to_string(type),
                " but must be a float type, a complex type or an integer type");
  }
  if (reduce != Reduce::sum && reduce != Reduce::mean) {
    checks.fail(ErrorCode::bad_value, "reduce is ", static_cast<int>(reduce),
                " but must be sum or mean");
  }
  check_folded_type(checks, name, type, out.type(), reduce);
  const auto size = [&] {
    if constexpr (std::is_same_v<AnyWindow, Window3d>) {
      return check_volume(checks, "out", out.extents(), form);
    } else {
      check_image(checks, "out", out.extents(), form);
      return size_of(out.extents(), form);
    }
  };
  checks.shape({"out", out}, image_shape(checks, columns.extents(), size(), window, form));
  checks.output({"out", out});
  checks.input({name, columns});
  patches::fold(context, columns, out, window, form, reduce);
}

}  // namespace

Shape unfold_shape(const Shape& x, const Window& window, PatchLayout layout) {
  const Checks checks("unfold");
  return patches_shape(checks, x, window, form_of(checks, layout));
}

void unfold(const AnyConstView& x, const AnyView& out, const Window& window,
            const UnfoldOptions& options, const Context& context) {
  Checks checks("unfold", context);
  check_and_unfold(checks, x, out, window, form_of(checks, options.layout), options.fill, context);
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
  check_and_fold(checks, columns, out, window, form_of(checks, options.layout), options.reduce,
                 context);
}

Shape unfold3d_shape(const Shape& x, const Window3d& window, PatchLayout layout) {
  const Checks checks("unfold");
  return patches_shape(checks, x, window, form_of(checks, layout));
}

void unfold3d(const AnyConstView& x, const AnyView& out, const Window3d& window,
              const UnfoldOptions& options, const Context& context) {
  Checks checks("unfold", context);
  check_and_unfold(checks, x, out, window, form_of(checks, options.layout), options.fill, context);
}

Shape fold3d_shape(const Shape& columns, Size3d volume_size, const Window3d& window,
                   PatchLayout layout) {
  const Checks checks("fold");
  return image_shape(checks, columns, volume_size, window, form_of(checks, layout));
}

void fold3d(const AnyConstView& columns, const AnyView& out, const Window3d& window,
            const FoldOptions& options, const Context& context) {
  Checks checks("fold", context);
  check_and_fold(checks, columns, out, window, form_of(checks, options.layout), options.reduce,
                 context);
}

Shape unwrap_shape(const Shape& x, const Window& window, bool is_column) {
  return patches_shape(Checks("unwrap"), x, window, form_of(is_column));
}

void unwrap(const AnyConstView& x, const AnyView& out, const Window& window,
            const UnwrapOptions& options, const Context& context) {
  Checks checks("unwrap", context);
  check_and_unfold(checks, x, out, window, form_of(options.is_column), options.fill, context);
}

Shape wrap_shape(const Shape& patches, Size2d image_size, const Window& window, bool is_column) {
  return image_shape(Checks("wrap"), patches, image_size, window, form_of(is_column));
}

void wrap(const AnyConstView& patches, const AnyView& out, const Window& window,
          const WrapOptions& options, const Context& context) {
  Checks checks("wrap", context);
  check_and_fold(checks, patches, out, window, form_of(options.is_column), options.reduce, context);
}

}  // namespace sylvite
