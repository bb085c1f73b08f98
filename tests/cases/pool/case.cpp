#include "tests/cases/pool/case.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "tests/reference/pool.h"

namespace sylvite::cases {
namespace {

int64_t codes_of(Type type) { return int64_t{1} << (8 * type.bytes); }

int64_t lowest_code(Type type) {
  return type.kind == TypeKind::signed_integer ? -codes_of(type) / 2 : 0;
}

int64_t code_at(const AnyView& array, int64_t offset) {
  const Type type = array.type();
  const int64_t bits = type.bytes == 1 ? static_cast<const uint8_t*>(array.data())[offset]
                                       : static_cast<const uint16_t*>(array.data())[offset];
  return bits < lowest_code(type) + codes_of(type) ? bits : bits - codes_of(type);
}

reference::PoolRule rule_of(const PoolSpec& spec) {
  const PoolOptions& options = spec.options;
  const Clamp clamp = options.clamp.value_or(
      Clamp{lowest_code(spec.type), lowest_code(spec.type) + codes_of(spec.type) - 1});
  const auto rule = [&](const reference::Ratio& ratio, int64_t zero, int64_t out_zero) {
    return reference::PoolRule{spec.is_max,
                               options.count_include_pad,
                               options.rounding == Rounding::tflite,
                               ratio,
                               zero,
                               out_zero,
                               clamp.lowest,
                               clamp.highest,
                               options.divisor_override.value_or(0),
                               lowest_code(spec.type)};
  };
  if (const auto* fixed = std::get_if<FixedPointQuantization>(&options.quantization)) {
    return rule({fixed->multiplier, 1, int64_t{fixed->shift} - 31}, fixed->input_offset,
                fixed->output_offset);
  }
  const auto& q = std::get<Quantization>(options.quantization);
  return rule(reference::ratio_of_scales(q.scale, q.out_scale.value_or(q.scale)), q.zero_point,
              q.out_zero_point.value_or(q.zero_point));
}

std::pair<reference::PooledAxis, reference::PooledAxis> axes_of(const PoolSpec& spec) {
  const Size2d size = spec.options.kernel_size.value_or(Size2d(spec.height, spec.width));
  const Size2d stride = spec.options.stride.value_or(size);
  const auto [top, left, bottom, right] = spec.options.padding;
  return {{spec.height, size.y, stride.y, top, bottom, spec.options.dilation.y},
          {spec.width, size.x, stride.x, left, right, spec.options.dilation.x}};
}

Shape reference_shape(PoolSpec spec) {
  const auto [down, across] = axes_of(spec);
  spec.height = down.outputs(spec.options.ceil_mode);
  spec.width = across.outputs(spec.options.ceil_mode);
  return spec.shape();
}

/// The code at (n, y, x, c).
auto as_nhwc(const GuardedArray& array, PoolLayout layout) {
  const Shape& s = array.any().strides();
  const Shape steps = layout == PoolLayout::nhwc ? s : Shape{s[0], s[2], s[3], s[1]};
  return [view = array.any(), steps](int64_t n, int64_t y, int64_t x, int64_t c) {
    return code_at(view, n * steps[0] + y * steps[1] + x * steps[2] + c * steps[3]);
  };
}

bool one_in(Random& random, int count) { return random() % count == 0; }

}  // namespace

PoolSpec varied(PoolSpec spec, Random& random) {
  spec.seed = random();
  spec.type = one_in(random, 2) ? type_of<uint8_t> : type_of<int8_t>;
  spec.placement = all_placements[one_in(random, 2) ? random() % 2 : random() % 4];
  spec.out_placement = all_placements[one_in(random, 2) ? random() % 2 : random() % 4];
  const auto code = [&] {
    return random.between(0, 255) - (spec.type == type_of<int8_t> ? 128 : 0);
  };

  PoolOptions& options = spec.options;
  options.count_include_pad = one_in(random, 2);
  if (one_in(random, 2)) {
    options.quantization = Quantization{.zero_point = code()};
    if (!spec.is_max && !options.count_include_pad && one_in(random, 2)) {
      options.rounding = Rounding::tflite;
    }
  } else {
    options.quantization = Quantization{random.between_floats(0.01F, 0.1F), code(),
                                        random.between_floats(0.03F, 0.1F), code()};
  }
  if (one_in(random, 5)) {
    const auto [lowest, highest] = std::minmax({code(), code()});
    options.clamp = {lowest, highest};
  }
  return spec;
}

std::optional<PoolSpec> random_pool_geometry(Random& random, int64_t largest_image,
                                             int64_t largest_window) {
  const Size2d image(random.between(1, largest_image), random.between(1, largest_image));
  const Size2d size(random.between(1, largest_window), random.between(1, largest_window));
  const Size2d stride(random.between(1, 4), random.between(1, one_in(random, 8) ? 40 : 3));
  const auto pad = [&](int64_t window) {
    return one_in(random, 3) ? 0 : random.between(0, window - 1);
  };
  const Padding padding{pad(size.y), pad(size.x), pad(size.y), pad(size.x)};
  const bool ceil_mode = one_in(random, 2);
  const Size2d overhang = ceil_mode ? Size2d(stride.y - 1, stride.x - 1) : 0;
  if (size.y <= padding.top + image.y + padding.bottom + overhang.y &&
      size.x <= padding.left + image.x + padding.right + overhang.x) {
    return PoolSpec{.images = random.between(1, 3),
                    .height = image.y,
                    .width = image.x,
                    .channels = random.between(1, one_in(random, 4) ? 40 : 5),
                    .options = {size, stride, padding, ceil_mode},
                    .layout = one_in(random, 2) ? PoolLayout::nhwc : PoolLayout::nchw};
  }
  return std::nullopt;
}

PoolSpec random_pool_with_options(Random& random) {
  std::optional<PoolSpec> geometry;
  while (!geometry) {
    geometry = random_pool_geometry(random, 20, one_in(random, 4) ? 9 : 3);
  }
  geometry->is_max = one_in(random, 2);
  geometry->channels = one_in(random, 6) ? 70 : geometry->channels;
  PoolSpec spec = varied(*geometry, random);
  PoolOptions& options = spec.options;
  const bool is_wide = one_in(random, 2);
  if (is_wide) {
    spec.type.bytes = 2;
    auto& quantization = std::get<Quantization>(options.quantization);
    quantization.zero_point *= 255;
    if (options.clamp) {
      options.clamp = {options.clamp->lowest * 256, options.clamp->highest * 256};
    }
  }
  if (is_wide && one_in(random, 2)) {
    return spec;
  }
  if (spec.is_max) {
    const Size2d size = options.kernel_size.value_or(1);
    options.dilation = {random.between(1, 3), random.between(2, 4)};
    // Either the image or the padding makes room for the wider window.
    (one_in(random, 2) ? spec.height : options.padding.top) +=
        (size.y - 1) * (options.dilation.y - 1);
    (one_in(random, 2) ? spec.width : options.padding.right) +=
        (size.x - 1) * (options.dilation.x - 1);
  } else {
    options.rounding = Rounding::nearest_even;
    options.divisor_override = (one_in(random, 5) ? -1 : 1) * random.between(1, 12);
  }
  return spec;
}

std::string to_string(const PoolSpec& spec) {
  const auto [down, across] = axes_of(spec);
  const reference::PoolRule rule = rule_of(spec);
  std::ostringstream text;
  text << (spec.is_max ? "max " : "average ") << to_string(spec.type) << to_string(spec.shape())
       << (spec.layout == PoolLayout::nhwc ? " NHWC" : " NCHW")
       << " kernel=" << shape_name({down.window, across.window})
       << " stride=" << shape_name({down.stride, across.stride})
       << " padding=" << to_string(Shape{down.before, across.before, down.after, across.after})
       << " dilation=" << shape_name({down.dilation, across.dilation})
       << " divisor=" << rule.given_divisor << " ceil_mode=" << spec.options.ceil_mode
       << " count_include_pad=" << rule.count_include_pad << " tflite=" << rule.is_tflite
       << " ratio=" << rule.ratio.numerator << '/' << rule.ratio.denominator << "*2^"
       << rule.ratio.exponent << " zeros=" << rule.zero << ',' << rule.out_zero
       << " clamp=" << rule.lowest << ',' << rule.highest
       << " placements=" << static_cast<int>(spec.placement) << ','
       << static_cast<int>(spec.out_placement) << " seed=" << spec.seed;
  return text.str();
}

PoolCase::PoolCase(const PoolSpec& spec)
    : PoolCase(spec, [random = Random(spec.seed), lowest = lowest_code(spec.type),
                      codes = codes_of(spec.type), is_max = spec.is_max]() mutable {
        const uint64_t bits = random();
        return lowest + static_cast<int64_t>((bits % codes) >> (is_max ? (bits / codes) & 3 : 0));
      }) {}

PoolCase::PoolCase(const PoolSpec& spec, const std::function<int64_t()>& next)
    : spec_(spec),
      x_(spec.type, spec.shape(), spec.placement),
      out_(spec.type, reference_shape(spec), spec.out_placement) {
  if (spec.type.bytes == 1) {
    x_.fill<uint8_t>([&] { return static_cast<uint8_t>(next()); });
  } else {
    x_.fill<uint16_t>([&] { return static_cast<uint16_t>(next()); });
  }
}

void PoolCase::run(const Context& context) {
  (spec_.is_max ? max_pool2d : avg_pool2d)(x_.any(context), out_.any(context), spec_.layout,
                                           spec_.options, context);
}

std::string PoolCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  const auto [down, across] = axes_of(spec_);
  const reference::PoolRule rule = rule_of(spec_);
  const auto x = as_nhwc(x_, spec_.layout), out = as_nhwc(out_, spec_.layout);
  std::string difference;
  const bool ceil_mode = spec_.options.ceil_mode;
  const Shape outputs{spec_.images, down.outputs(ceil_mode), across.outputs(ceil_mode),
                      spec_.channels};
  for_each_row(outputs, [&, down = down, across = across](const Shape& index) {
    const int64_t n = index[0], row = index[1], column = index[2];
    for (int64_t c = 0; c < spec_.channels && difference.empty(); ++c) {
      const auto cell = [&](int64_t i, int64_t j) { return x(n, i, j, c); };
      const int64_t expected = reference::pool(cell, down, across, row, column, rule);
      const int64_t actual = out(n, row, column, c);
      if (actual != expected) {
        difference = to_string(spec_) + ": " + std::to_string(actual) + " instead of " +
                     std::to_string(expected) + " at NHWC " + to_string(Shape{n, row, column, c});
      }
    }
  });
  return out_.gaps_untouched() ? difference : to_string(spec_) + ": wrote outside the output";
}

double PoolCase::work() const {
  return static_cast<double>(spec_.images * spec_.height * spec_.width * spec_.channels);
}

std::vector<int64_t> PoolCase::result() const {
  std::vector<int64_t> codes;
  for_each_row(out_.any().extents(), [&](const Shape& index) {
    const int64_t row = offset_of(index, out_.any().strides());
    for (int64_t i = 0; i < out_.any().extent(3); ++i) {
      codes.push_back(code_at(out_.any(), row + i));
    }
  });
  return codes;
}

std::unique_ptr<PoolCase> case_of_every_sum(PoolSpec spec, int64_t rows, int64_t columns) {
  const int64_t cells = rows * columns;
  spec.images = 1;
  spec.height = rows;
  spec.width = columns;
  spec.channels = 255 * cells + 1;
  // Channel c shares the sum c evenly among its cells.
  return std::make_unique<PoolCase>(spec, [&, index = int64_t{0}]() mutable {
    const bool is_nhwc = spec.layout == PoolLayout::nhwc;
    const int64_t channel = is_nhwc ? index % spec.channels : index / cells;
    const int64_t cell = is_nhwc ? index / spec.channels : index % cells;
    ++index;
    return lowest_code(spec.type) + (channel + cell) / cells;
  });
}

}  // namespace sylvite::cases
