#include "sylvite/image_to_tensor.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/movement.h"

namespace sylvite::python {
namespace {

constexpr const char* doc = R"(Turns a uint8 [N]HWC image into float32 [N]CHW, in one pass.

Each value v becomes (v * scale - mean) / std, with each step rounded to float32; the
default scale gives exactly v / 255. `mean` and `std` are one number, or one for each
channel in the output's order. `swap_rb` exchanges channels 0 and 2 of an image that
has 3 or 4. `image` is read where it lies, so a crop costs no copy.

A gray [H, W] image becomes [1, H, W]. A batch of them must be [N, H, W, 1].

>>> bgr = np.array([[[0, 51, 255]]], np.uint8)
>>> sylvite.image_to_tensor(bgr, swap_rb=True).ravel()
array([1. , 0.2, 0. ], dtype=float32)
)";

nb::object convert_image(Call& call, const Strided& image, double scale,
                         const std::vector<float>& mean, const std::vector<float>& deviation,
                         bool swap_rb, const Out& out) {
  // In C++ an empty vector selects the default. Here it can only be a mistake.
  if (mean.empty() || deviation.empty()) {
    Object{out.function, mean.empty() ? "mean" : "std", {}}.fail(
        ErrorCode::bad_shape, "has 0 values but must have 1, or one for each channel");
  }
  const ImageOptions options{scale, mean, deviation, swap_rb};
  const AnyView result = call.output(out, type_of<float>, image_to_tensor_shape(image.extents()));
  expect_pass_over(call, image, result);
  return call.run([&] { image_to_tensor(image, result, options, call.context()); });
}

const Bindings bindings([](nb::module_& module) {
  define<convert_image>(module, "image_to_tensor", doc, "image"_a, nb::kw_only(),
                        "scale"_a = ImageOptions().scale, "mean"_a = 0.0, "std"_a = 1.0,
                        "swap_rb"_a = false, "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
