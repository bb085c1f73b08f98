#include "tests/cases/pool/case.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "tests/reference/pool.h"

namespace sylvite::cases {
namespace {

int64_t lowest_code(Type type) { return type == type_of<int8_t> ? INT8_MIN : 0; }

int64_t code_of(uint8_t byte, Type type) {
  return type == type_of<int8_t> && byte > INT8_MAX ? byte - 256 : byte;
}

reference::PoolRule rule_of(const PoolSpec& spec) {
  const PoolOptions& options = spec.options;
  const Clamp clamp =
      options.clamp.value_or(Clamp{lowest_code(spec.type), lowest_code(spec.type) + 255});
  const auto rule = [&](const reference::Ratio& ratio, int64_t zero, int64_t out_zero) {
    return reference::PoolRule{spec.is_max,
                               options.count_include_pad,
                               options.rounding == Rounding::tflite,
                               ratio,
                               zero,
                               out_zero,
                               clamp.lowest,
                               clamp.highest};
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
  return {{spec.height, size.y, stride.y, top, bottom},
          {spec.width, size.x, stride.x, left, right}};
}

Shape reference_shape(PoolSpec spec) {
  const auto [down, across] = axes_of(spec);
  spec.height = down.outputs(spec.options.ceil_mode);
  spec.width = across.outputs(spec.options.ceil_mode);
  return spec.shape();
}

View<uint8_t, 4> as_nhwc(const GuardedArray& array, PoolLayout layout) {
  const View<uint8_t, 4> view = array.view<uint8_t, 4>();
  const auto reorder = [&](const std::array<int64_t, 4>& v) {
    return layout == PoolLayout::nhwc ? v : std::array{v[0], v[2], v[3], v[1]};
  };
  return {view.data(), reorder(view.extents()), reorder(view.strides())};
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

std::string to_string(const PoolSpec& spec) {
  const auto [down, across] = axes_of(spec);
  const reference::PoolRule rule = rule_of(spec);
  std::ostringstream text;
  text << (spec.is_max ? "max " : "average ") << to_string(spec.type) << to_string(spec.shape())
       << (spec.layout == PoolLayout::nhwc ? " NHWC" : " NCHW")
       << " kernel=" << shape_name({down.window, across.window})
       << " stride=" << shape_name({down.stride, across.stride})
       << " padding=" << to_string(Shape{down.before, across.before, down.after, across.after})
       << " ceil_mode=" << spec.options.ceil_mode << " count_include_pad=" << rule.count_include_pad
       << " tflite=" << rule.is_tflite << " ratio=" << rule.ratio.numerator << '/'
       << rule.ratio.denominator << "*2^" << rule.ratio.exponent << " zeros=" << rule.zero << ','
       << rule.out_zero << " clamp=" << rule.lowest << ',' << rule.highest
       << " placements=" << static_cast<int>(spec.placement) << ','
       << static_cast<int>(spec.out_placement) << " seed=" << spec.seed;
  return text.str();
}

PoolCase::PoolCase(const PoolSpec& spec)
    : PoolCase(spec, [random = Random(spec.seed), lowest = lowest_code(spec.type),
                      is_max = spec.is_max]() mutable {
        const uint64_t bits = random();
        return lowest + static_cast<int64_t>((bits & 255) >> (is_max ? (bits >> 8) & 3 : 0));
      }) {}

PoolCase::PoolCase(const PoolSpec& spec, const std::function<int64_t()>& next)
    : spec_(spec),
      x_(spec.type, spec.shape(), spec.placement),
      out_(spec.type, reference_shape(spec), spec.out_placement) {
  x_.fill<uint8_t>([&] { return static_cast<uint8_t>(next()); });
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
  const View<uint8_t, 4> x = as_nhwc(x_, spec_.layout), out = as_nhwc(out_, spec_.layout);
  std::string difference;
  for_each_row(Shape(out.extents()), [&, down = down, across = across](const Shape& index) {
    const int64_t n = index[0], row = index[1], column = index[2];
    for (int64_t c = 0; c < spec_.channels && difference.empty(); ++c) {
      const auto code_at = [&](int64_t i, int64_t j) { return code_of(x(n, i, j, c), spec_.type); };
      const int64_t expected = reference::pool(code_at, down, across, row, column, rule);
      const int64_t actual = code_of(out(n, row, column, c), spec_.type);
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
    const uint8_t* row = &out_.at<uint8_t>(index);
    for (int64_t i = 0; i < out_.any().extent(3); ++i) {
      codes.push_back(code_of(row[i], spec_.type));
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
