// Random calls for the stress tests.

#include <algorithm>

#include "sylvite/sylvite.h"
#include "tests/cases/patches/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

using cases::PatchForm;

template <bool Folds, bool Wraps>
Operation draw_patches(Draw& draw) {
  const Geometry g = draw.geometry({.dilates = true, .takes_vast_padding = true}, {70, 1}, 2);
  cases::PatchSpec spec{
      {g.images, g.channels[0], g.image.y, g.image.x},
      g.window,
      cases::all_patch_forms[(Wraps ? 2 : 0) + draw.random() % 2],
      Folds ? cases::summable_types[draw.random() % cases::summable_types.size()] : draw.any_type(),
      draw.among({Reduce::sum, Reduce::mean}),
      draw.placement(),
      draw.random()};
  const Type image_type = Folds ? cases::random_folded_type(draw.random, spec) : spec.type;
  spec.folded_type = image_type;
  const bool is_nhwc = spec.form == PatchForm::nhwc, is_column = spec.form == PatchForm::columns;
  const PatchLayout layout = is_nhwc ? PatchLayout::nhwc : PatchLayout::nchw;
  const Shape image =
      is_nhwc ? Shape{g.images, g.image.y, g.image.x, g.channels[0]} : Shape(spec.image);
  const auto call = [=](Arguments& a) {
    const AnyView &x = a["image"], &patches = a["patches"];
    const Window w = window(a, spec.window);
    if constexpr (Folds && Wraps) {
      wrap(patches, x, w, {is_column, a.enumerator(spec.reduce)}, a.context);
    } else if constexpr (Folds) {
      fold(patches, x, w, {a.enumerator(layout), a.enumerator(spec.reduce)}, a.context);
    } else if constexpr (Wraps) {
      unwrap(x, patches, w, {is_column, 1}, a.context);
    } else {
      const bool holds_any = spec.type.bytes >= 8 && spec.type.kind >= TypeKind::ieee_float;
      const FillValue fill = holds_any ? 1 : a.value(1.0, {1e300, -1e300});
      unfold(x, patches, w, {a.enumerator(layout), fill}, a.context);
    }
  };
  return {
      {{"image", image_type, image, batched | free_shape | (Folds ? output : 0)},
       {"patches", spec.type,
        Wraps ? unwrap_shape(image, g.window, is_column) : unfold_shape(image, g.window, layout),
        batched | (Folds ? 0 : output)}},
      call,
      checked_by<std::conditional_t<Folds, cases::FoldCase, cases::UnfoldCase>>(spec)};
}

template <bool Folds>
Operation draw_volumes(Draw& draw) {
  const Geometry g = draw.geometry({.dilates = true, .takes_vast_padding = true}, {20, 1}, 40);
  cases::PatchSpec spec = cases::random_volume_spec(draw.random);
  spec.image = {g.images, g.channels[0], g.image.y, g.image.x};
  spec.window = g.window;
  spec.folded_type = Folds ? spec.folded_type : spec.type;
  reference::PatchAxis z = spec.depth.value_or(reference::PatchAxis{});
  z.image = std::max<int64_t>(z.image, 1);
  if (draw.one_in(8)) {
    z = {z.image, 2, 1'000'000'000, 999'999'998, 999'999'999, 999'999'990};
  }
  spec.depth = z;
  const PatchLayout layout = spec.form == PatchForm::nhwc ? PatchLayout::nhwc : PatchLayout::nchw;
  const auto [n, c, h, w] = spec.image;
  const Shape volume =
      layout == PatchLayout::nhwc ? Shape{n, z.image, h, w, c} : Shape{n, c, z.image, h, w};
  const auto call = [=](Arguments& a) {
    const Window3d used =
        cases::window_3d(window(a, g.window),
                         {z.image, a.number(z.size, 1), a.number(z.stride, 1),
                          a.number(z.dilation, 1), a.number(z.before, 0), a.number(z.after, 0)});
    if constexpr (Folds) {
      fold3d(a["patches"], a["volume"], used, {a.enumerator(layout), a.enumerator(spec.reduce)},
             a.context);
    } else {
      unfold3d(a["volume"], a["patches"], used, {a.enumerator(layout), 1}, a.context);
    }
  };
  return {{{"volume", spec.folded_type.value_or(spec.type), volume,
            batched | free_shape | (Folds ? output : 0)},
           {"patches", spec.type, unfold3d_shape(volume, cases::window_3d(g.window, z), layout),
            batched | (Folds ? 0 : output)}},
          call,
          checked_by<std::conditional_t<Folds, cases::FoldCase, cases::UnfoldCase>>(spec)};
}

const Operators registration{
    {"unfold", draw_patches<false, false>}, {"fold", draw_patches<true, false>},
    {"unwrap", draw_patches<false, true>},  {"wrap", draw_patches<true, true>},
    {"unfold3d", draw_volumes<false>},      {"fold3d", draw_volumes<true>},
};

}  // namespace
}  // namespace sylvite::stress
