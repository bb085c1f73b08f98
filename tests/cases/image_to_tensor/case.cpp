#include "tests/cases/image_to_tensor/case.h"

#include <algorithm>
#include <array>
#include <bit>
#include <sstream>
#include <vector>

#include "tests/reference/image_to_tensor.h"

namespace sylvite::cases {
namespace {

Shape frame_shape(const ImageSpec& spec) {
  return {spec.batch, spec.height, spec.width + (spec.framing == Framing::crop ? 2 : 0),
          spec.channels + (spec.framing == Framing::no_alpha ? 1 : 0)};
}

View<const uint8_t, 4> image_in(const View<const uint8_t, 4>& frame, const ImageSpec& spec) {
  const auto image =
      frame.slice(2, frame.extent(2) - spec.width, spec.width).slice(3, 0, spec.channels);
  if (spec.framing != Framing::backwards) {
    return image;
  }
  return {image.data() + spec.channels - 1,
          image.extents(),
          {image.stride(0), image.stride(1), image.stride(2), -1},
          image.memory()};
}

float value_for(int64_t channel, const std::vector<float>& values, float absent) {
  return values.empty() ? absent : values[channel % std::ssize(values)];
}

}  // namespace

std::string to_string(const ImageSpec& spec) {
  std::ostringstream text;
  text << shape_name({spec.batch, spec.height, spec.width, spec.channels})
       << " scale=" << spec.options.scale << " means=" << spec.options.mean.size()
       << " stds=" << spec.options.std.size() << " swap_rb=" << spec.options.swap_rb
       << " framing=" << static_cast<int>(spec.framing)
       << " placements=" << static_cast<int>(spec.in_placement) << ','
       << static_cast<int>(spec.out_placement);
  return text.str();
}

ImageOptions random_image_options(int64_t channels, Random& random) {
  // No value, one for all channels, or one for each.
  const auto statistic = [&] {
    std::vector<float> values(std::array<int64_t, 3>{0, 1, channels}[random() % 3]);
    std::ranges::generate(values, [&] { return random.between_floats(0.1F, 2); });
    return values;
  };
  return {.scale = random.between_floats(-1, 1) / 77.0,
          .mean = statistic(),
          .std = statistic(),
          .swap_rb = (channels == 3 || channels == 4) && random() % 2 == 0};
}

ImageToTensorCase::ImageToTensorCase(const ImageSpec& spec)
    : spec_(spec),
      frame_(type_of<uint8_t>, frame_shape(spec), spec.in_placement),
      out_(type_of<float>, {spec.batch, spec.channels, spec.height, spec.width},
           spec.out_placement),
      image_(image_in(frame_.view<const uint8_t, 4>(), spec)) {
  frame_.fill<uint8_t>(
      [random = Random(spec.width)]() mutable { return static_cast<uint8_t>(random()); });
}

void ImageToTensorCase::run(const Context& context) {
  image_to_tensor(image_in(frame_.view<const uint8_t, 4>(context), spec_), out_.any(context),
                  spec_.options, context);
}

std::string ImageToTensorCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  std::string difference;
  const ImageOptions& options = spec_.options;
  const View<float, 4> out = out_.view<float, 4>();
  for_each_row(out_.any().extents(), [&](const Shape& index) {
    const int64_t n = index[0], c = index[1], y = index[2];
    const int64_t source = options.swap_rb && (c == 0 || c == 2) ? 2 - c : c;
    for (int64_t x = 0; x < spec_.width && difference.empty(); ++x) {
      const float expected =
          reference::normalized(image_(n, y, x, source), options.scale,
                                value_for(c, options.mean, 0), value_for(c, options.std, 1));
      if (std::bit_cast<uint32_t>(out(n, c, y, x)) != std::bit_cast<uint32_t>(expected)) {
        difference = to_string(spec_) + ": wrong at " + to_string(Shape{n, c, y, x});
      }
    }
  });
  return out_.gaps_untouched() ? difference : to_string(spec_) + ": wrote outside the output";
}

double ImageToTensorCase::work() const {
  return static_cast<double>(spec_.batch * spec_.height * spec_.width * spec_.channels) *
         sizeof(float);
}

}  // namespace sylvite::cases
