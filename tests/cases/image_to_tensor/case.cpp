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

AnyConstView image_in(const AnyView& frame, const ImageSpec& spec) {
  Shape strides = frame.strides();
  int64_t first = (frame.extent(2) - spec.width) * strides[2];
  if (spec.framing == Framing::backwards) {
    first += spec.channels - 1;
    strides[3] = -1;
  }
  return {static_cast<const char*>(frame.data()) + first * spec.type.bytes,
          spec.type,
          {spec.batch, spec.height, spec.width, spec.channels},
          strides,
          frame.memory()};
}

float pixel_at(const AnyConstView& image, int64_t n, int64_t y, int64_t x, int64_t c) {
  const int64_t offset =
      n * image.stride(0) + y * image.stride(1) + x * image.stride(2) + c * image.stride(3);
  const auto as = [&]<class T>(T /*type*/) {
    return static_cast<float>(static_cast<const T*>(image.data())[offset]);
  };
  if (image.type().bytes == 2) {
    return image.type() == type_of<int16_t> ? as(int16_t{}) : as(uint16_t{});
  }
  return image.type().bytes == 1 ? as(uint8_t{}) : as(float{});
}

Size2d size_of(const ImageSpec& spec) {
  return spec.options.size.value_or(Size2d(spec.height, spec.width));
}

/// The value at (y, x) of the output for one channel of one image, before it is normalised.
float resized_at(const ImageSpec& spec, const AnyConstView& image, int64_t n, int64_t y, int64_t x,
                 int64_t c) {
  const ImageOptions& options = spec.options;
  const ImagePlacement at = image_placement({spec.height, spec.width}, size_of(spec), options.fit);
  y -= at.offset.y;
  x -= at.offset.x;
  if (y < 0 || y >= at.size.y || x < 0 || x >= at.size.x) {
    return options.fill;
  }
  const auto column = [&](int64_t j) {
    return reference::resized([&](int64_t i) { return pixel_at(image, n, i, j, c); }, spec.height,
                              at.size.y, y, options.antialias);
  };
  return reference::resized(column, spec.width, at.size.x, x, options.antialias);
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
  if (const Size2d size = size_of(spec); spec.options.size || spec.type != type_of<uint8_t>) {
    text << ' ' << to_string(spec.type) << " size=" << shape_name({size.y, size.x})
         << " fit=" << static_cast<int>(spec.options.fit)
         << " antialias=" << spec.options.antialias;
  }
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

ImageSpec random_resizing_spec(Random& random) {
  const int64_t channels = std::array{1, 3, 3, 4, 2, 9}[random() % 6];
  ImageSpec spec{.batch = random.between(1, 2),
                 .height = random.between(1, 14),
                 .width = random.between(1, 80),
                 .channels = channels,
                 .options = random_image_options(channels, random),
                 .framing = static_cast<Framing>(random() % 4),
                 .in_placement = all_placements[random() % 4],
                 .out_placement = all_placements[random() % 4],
                 .type = std::array{type_of<uint8_t>, type_of<uint16_t>, type_of<int16_t>,
                                    type_of<float>}[random() % 4]};
  if (spec.type == type_of<uint8_t> || random() % 6 != 0) {
    spec.options.size = {random.between(1, 10), random.between(1, 40)};
    spec.options.fit = static_cast<Fit>(random() % 3);
    spec.options.antialias = random() % 2 == 0;
    spec.options.fill = random.between_floats(0, 255);
  }
  return spec;
}

ImageToTensorCase::ImageToTensorCase(const ImageSpec& spec)
    : spec_(spec),
      frame_(spec.type, frame_shape(spec), spec.in_placement),
      out_(type_of<float>, {spec.batch, spec.channels, size_of(spec).y, size_of(spec).x},
           spec.out_placement) {
  Random random(spec.width);
  if (spec.type.bytes == 1) {
    frame_.fill<uint8_t>([&] { return static_cast<uint8_t>(random()); });
  } else if (spec.type.bytes == 2) {
    frame_.fill<uint16_t>([&] { return static_cast<uint16_t>(random()); });
  } else {
    frame_.fill<float>([&] { return random.between_floats(-300, 300); });
  }
}

void ImageToTensorCase::run(const Context& context) {
  image_to_tensor(image_in(frame_.any(context), spec_), out_.any(context), spec_.options, context);
}

std::string ImageToTensorCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  std::string difference;
  const ImageOptions& options = spec_.options;
  const View<float, 4> out = out_.view<float, 4>();
  const AnyConstView image = image_in(frame_.any(), spec_);
  const bool takes_bytes =
      spec_.type == type_of<uint8_t> && size_of(spec_) == Size2d(spec_.height, spec_.width);
  for_each_row(out_.any().extents(), [&](const Shape& index) {
    const int64_t n = index[0], c = index[1], y = index[2];
    const int64_t source = options.swap_rb && (c == 0 || c == 2) ? 2 - c : c;
    const float mean = value_for(c, options.mean, 0), deviation = value_for(c, options.std, 1);
    for (int64_t x = 0; x < out.extent(3) && difference.empty(); ++x) {
      const float expected =
          takes_bytes
              ? reference::normalized(static_cast<uint8_t>(pixel_at(image, n, y, x, source)),
                                      options.scale, mean, deviation)
              : (resized_at(spec_, image, n, y, x, source) * static_cast<float>(options.scale) -
                 mean) /
                    deviation;
      if (std::bit_cast<uint32_t>(out(n, c, y, x)) != std::bit_cast<uint32_t>(expected)) {
        difference = to_string(spec_) + ": wrong at " + to_string(Shape{n, c, y, x});
      }
    }
  });
  return out_.gaps_untouched() ? difference : to_string(spec_) + ": wrote outside the output";
}

double ImageToTensorCase::work() const {
  return static_cast<double>(spec_.batch * size_of(spec_).y * size_of(spec_).x * spec_.channels) *
         sizeof(float);
}

}  // namespace sylvite::cases
