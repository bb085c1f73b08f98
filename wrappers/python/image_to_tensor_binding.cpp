#include <optional>

#include "sylvite/image_to_tensor.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/movement.h"

namespace sylvite::python {
namespace {

constexpr const char* doc = R"(Turns an [N]HWC image into float32 [N]CHW, in one pass.

Each value v becomes (v * scale - mean) / std, with each step rounded to float32; the
default scale gives exactly v / 255 for bytes that are not resized. `mean` and `std`
are one number, or one for each channel in the output's order. `swap_rb` exchanges
channels 0 and 2 of an image that has 3 or 4. `image` holds uint8, uint16, int16 or
float32, and the default scale is the same for all. It is read where it lies, so a
crop costs no copy.

`size` is the (height, width) to resize to. `fit` is "stretch", "letterbox", which adds
bars of the pixel value `fill`, or "crop", which keeps the centre. Sampling is bilinear,
as OpenCV's INTER_LINEAR; with `antialias` it is that of torchvision's Resize and Pillow.
image_placement tells where the image then lies.

A gray [H, W] image becomes [1, H, W]. A batch of them must be [N, H, W, 1].

>>> bgr = np.array([[[0, 51, 255]]], np.uint8)
>>> sylvite.image_to_tensor(bgr, swap_rb=True).ravel()
array([1. , 0.2, 0. ], dtype=float32)
)";

Fit to_fit(const Choice& fit) {
  return fit.among<Fit>(
      {{"stretch", Fit::stretch}, {"letterbox", Fit::letterbox}, {"crop", Fit::crop}});
}

nb::object convert_image(Call& call, const Strided& image, std::optional<Size2d> size,
                         const Choice& fit, bool antialias, float fill, double scale,
                         const std::vector<float>& mean, const std::vector<float>& deviation,
                         bool swap_rb, const Out& out) {
  // In C++ an empty vector selects the default. Here it can only be a mistake.
  if (mean.empty() || deviation.empty()) {
    Object{out.function, mean.empty() ? "mean" : "std", {}}.fail(
        ErrorCode::bad_shape, "has 0 values but must have 1, or one for each channel");
  }
  const ImageOptions options{scale, mean, deviation, swap_rb, size, to_fit(fit), antialias, fill};
  const AnyView result =
      call.output(out, type_of<float>, image_to_tensor_shape(image.extents(), size));
  if (!size.has_value()) {
    expect_pass_over(call, image, result);
  }
  return call.run([&] { image_to_tensor(image, result, options, call.context()); });
}

constexpr const char* placement_doc = R"(Where image_to_tensor puts an image of `image_size`.

Returns (scale, offset), each as (y, x). A place p in the image, counted from its edge,
lies at p * scale + offset in the tensor. So (q - offset) / scale maps a box back.

>>> sylvite.image_placement((720, 1280), 640, fit="letterbox")
((0.5, 0.5), (140, 0))
)";

nb::object placement(Call& /*call*/, Size2d image_size, Size2d size, const Choice& fit) {
  const ImagePlacement at = image_placement(image_size, size, to_fit(fit));
  return nb::make_tuple(nb::make_tuple(at.scale_y, at.scale_x),
                        nb::make_tuple(at.offset.y, at.offset.x));
}

const Bindings bindings([](nb::module_& module) {
  define<convert_image>(module, "image_to_tensor", doc, "image"_a, nb::kw_only(),
                        "size"_a = nb::none(), "fit"_a = "stretch", "antialias"_a = false,
                        "fill"_a = 0.0, "scale"_a = ImageOptions().scale, "mean"_a = 0.0,
                        "std"_a = 1.0, "swap_rb"_a = false, "out"_a = nb::none());
  define<placement>(module, "image_placement", placement_doc, "image_size"_a, "size"_a,
                    nb::kw_only(), "fit"_a = "stretch");
});

}  // namespace
}  // namespace sylvite::python
