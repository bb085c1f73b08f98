#include "sylvite/pool.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <variant>

#include "runtime/call.h"
#include "schedules/pool/plan.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

using pooling::ArithmeticOf;

struct Geometry {
  pooling::Axis down, across;
  Shape out;
};

/// Flattened, as the calls within it are a twentieth of a tiny pool.
[[gnu::flatten]] Geometry check_geometry(const Checks& checks, const Shape& x, PoolLayout layout,
                                         const PoolOptions& options) {
  if (layout != PoolLayout::nhwc && layout != PoolLayout::nchw) {
    checks.fail(ErrorCode::bad_value, "layout is ", static_cast<int>(layout),
                " but must be NHWC or NCHW");
  }
  if (x.size() != 3 && x.size() != 4) {
    checks.fail(ErrorCode::bad_shape, "x has shape ", to_string(x),
                " but must have rank 4, or rank 3 with no batch axis");
  }
  checks.extents("x", x);
  const int row_axis = x.size() - (layout == PoolLayout::nhwc ? 3 : 2);
  const Size2d image(x[row_axis], x[row_axis + 1]);
  if (image.y == 0 || image.x == 0) {
    checks.fail(ErrorCode::bad_shape, "x has shape ", to_string(x),
                " but its height and width must not be 0");
  }

  const Size2d size = options.kernel_size.value_or(image);
  const Window window{size, options.stride.value_or(size), options.dilation, options.padding};
  const Size2d outputs = pool_positions(checks, window, image, options.ceil_mode);
  if (size.y * size.x > max_pool_cells) {
    checks.fail(ErrorCode::too_large, "kernel size is ", to_string(Shape{size.y, size.x}),
                " but must have at most ", max_pool_cells, " cells");
  }
  const auto [top, left, bottom, right] = window.padding;
  Geometry geometry{{{image.y, outputs.y, size.y, window.stride.y, window.dilation.y, top}, bottom},
                    {{image.x, outputs.x, size.x, window.stride.x, window.dilation.x, left}, right},
                    x};
  geometry.out[row_axis] = outputs.y;
  geometry.out[row_axis + 1] = outputs.x;
  return geometry;
}

/// The ratio of two scales, each of which is a 24-bit integer times a power of two.
pooling::ExactRatio check_scales(const Checks& checks, float scale, float out_scale) {
  const auto pattern = [&](const char* name, float value) {
    if (std::signbit(value) || !std::isnormal(value)) {
      checks.fail(ErrorCode::bad_value, name, " is ", value,
                  " but must be a positive float32 that is finite and not subnormal");
    }
    return std::bit_cast<uint32_t>(value);
  };
  const uint32_t a = pattern("scale", scale);
  const uint32_t b = pattern("out_scale", out_scale);
  constexpr uint32_t one = 1 << 23;
  return {one + a % one, one + b % one, int64_t{a / one} - b / one};
}

/// The options that only one of the two pools has.
void check_own_options(const Checks& checks, bool is_max, const PoolOptions& options) {
  if (!is_max && options.dilation != 1) {
    checks.fail(ErrorCode::bad_value, "dilation is ",
                to_string(Shape{options.dilation.y, options.dilation.x}),
                " but must be 1 for an average");
  }
  if (!options.divisor_override) {
    return;
  }
  const int64_t divisor = *options.divisor_override;
  if (is_max || options.rounding == Rounding::tflite) {
    checks.fail(ErrorCode::bad_value, "divisor_override is ", divisor, " but must be absent ",
                is_max ? "for a max" : "if rounding is tflite");
  }
  if (divisor == 0 || divisor < -max_extent || divisor > max_extent) {
    checks.fail(ErrorCode::bad_value, "divisor_override is ", divisor, " but must be from 1 to ",
                max_extent, " in size");
  }
}

template <class Code>
ArithmeticOf<Code> check_arithmetic(const Checks& checks, Type type, bool is_max,
                                    const PoolOptions& options) {
  constexpr int64_t largest = std::numeric_limits<Code>::max();
  const Code flip = type.kind == TypeKind::signed_integer ? largest / 2 + 1 : 0;
  const auto code = [&](const char* name, int64_t value) {
    if (value < -flip || value > largest - flip) {
      checks.fail(ErrorCode::bad_value, name, " is ", value, " but must be from ", -flip, " to ",
                  largest - flip, " for ", to_string(type));
    }
    return static_cast<Code>(value + flip);
  };

  ArithmeticOf<Code> a{.is_max = is_max,
                       .counts_padding = options.count_include_pad && options.padding != 0,
                       .flip = flip};
  if (const auto* scales = std::get_if<Quantization>(&options.quantization)) {
    a.exact = check_scales(checks, scales->scale, scales->out_scale.value_or(scales->scale));
    a.zero = code("zero_point", scales->zero_point);
    a.out_zero = code("out_zero_point", scales->out_zero_point.value_or(scales->zero_point));
  } else {
    const auto& fixed = std::get<FixedPointQuantization>(options.quantization);
    if (fixed.multiplier <= 0) {
      checks.fail(ErrorCode::bad_value, "multiplier is ", fixed.multiplier,
                  " but must be positive");
    }
    a.exact = {fixed.multiplier, 1, int64_t{fixed.shift} - 31};
    a.zero = code("input_offset", fixed.input_offset);
    a.out_zero = code("output_offset", fixed.output_offset);
  }

  a.ratio = pooling::scale_ratio(static_cast<uint32_t>(a.exact.numerator),
                                 static_cast<uint32_t>(a.exact.denominator), a.exact.exponent);
  if (options.divisor_override) {
    a.given_divisor = static_cast<int32_t>(std::abs(*options.divisor_override));
    a.exact.numerator *= *options.divisor_override < 0 ? -1 : 1;
  }

  if (options.clamp) {
    const auto [lowest, highest] = *options.clamp;
    a.lowest = code("clamp's lowest code", lowest);
    a.highest = code("clamp's highest code", highest);
    if (lowest > highest) {
      checks.fail(ErrorCode::bad_value, "clamp is ", to_string(Shape{lowest, highest}),
                  " but its lowest code must not exceed its highest");
    }
  }

  if (options.rounding == Rounding::tflite && !is_max) {
    if (a.requantizes()) {
      checks.fail(ErrorCode::bad_value,
                  "rounding is tflite, so the output's scale and zero point must be the input's");
    }
    if (a.counts_padding) {
      checks.fail(ErrorCode::bad_value,
                  "rounding is tflite, so count_include_pad must be false if there is padding");
    }
    a.zero = a.out_zero = flip;
    a.ratio = pooling::just_above_one;
    a.exact = pooling::barely_above_one;
  } else if (options.rounding != Rounding::nearest_even) {
    checks.fail(ErrorCode::bad_value, "rounding is ",
                options.rounding == Rounding::tflite ? "tflite" : "unknown",
                " but must be nearest_even", is_max ? "" : " or tflite");
  }
  return a;
}

/// A missing batch axis has extent 1, and any axis of that extent has stride 1.
template <class Code, class AnyKindOfView>
pooling::Images<Code> as_images(const AnyKindOfView& view, PoolLayout layout) {
  const int skipped = 4 - view.rank();
  const auto extent = [&](int axis) { return axis < skipped ? 1 : view.extent(axis - skipped); };
  const auto stride = [&](int axis) { return extent(axis) > 1 ? view.stride(axis - skipped) : 1; };
  const int row = layout == PoolLayout::nhwc ? 1 : 2, channel = layout == PoolLayout::nhwc ? 3 : 1;
  return {static_cast<Code*>(view.data()),
          {extent(0), extent(row), extent(row + 1), extent(channel)},
          {stride(0), stride(row), stride(row + 1), stride(channel)},
          view.memory()};
}

/// `Code` is the unsigned type of the arrays' size.
template <class Code>
void pool_codes(Checks& checks, bool is_max, const AnyConstView& x, const AnyView& out,
                PoolLayout layout, const PoolOptions& options, const Context& context) {
  const Geometry geometry = check_geometry(checks, x.extents(), layout, options);
  const ArithmeticOf<Code> arithmetic = check_arithmetic<Code>(checks, x.type(), is_max, options);
  checks.shape({"out", out}, geometry.out);
  checks.output({"out", out});
  checks.input({"x", x});

  const pooling::JobOf<Code> job{as_images<const Code>(x, layout), as_images<Code>(out, layout),
                                 geometry.down, geometry.across};
  runtime::Call call(context, least_nanoseconds(job));
  if (is_empty(out)) {
    return;
  }
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return pool_on_gpu(call, job, arithmetic);
    }
  }
  pool_on_cpu(call, job, arithmetic);
}

void pool2d(const char* name, bool is_max, const AnyConstView& x, const AnyView& out,
            PoolLayout layout, const PoolOptions& options, const Context& context) {
  Checks checks(name, context);
  const bool has_bytes = x.type() == type_of<uint8_t> || x.type() == type_of<int8_t>;
  if (!has_bytes && x.type() != type_of<uint16_t> && x.type() != type_of<int16_t>) {
    checks.fail(ErrorCode::bad_type, "x has type ", to_string(x.type()),
                " but must be uint8 or int8, or uint16 or int16");
  }
  if (out.type() != x.type()) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()), " but must be ",
                to_string(x.type()), ", as x is");
  }
  check_own_options(checks, is_max, options);
  (has_bytes ? pool_codes<uint8_t> : pool_codes<uint16_t>)(checks, is_max, x, out, layout, options,
                                                           context);
}

}  // namespace

Shape avg_pool2d_shape(const Shape& x, PoolLayout layout, const PoolOptions& options) {
  return check_geometry(Checks("avg_pool2d"), x, layout, options).out;
}

Shape max_pool2d_shape(const Shape& x, PoolLayout layout, const PoolOptions& options) {
  return check_geometry(Checks("max_pool2d"), x, layout, options).out;
}

void avg_pool2d(const AnyConstView& x, const AnyView& out, PoolLayout layout,
                const PoolOptions& options, const Context& context) {
  pool2d("avg_pool2d", /*is_max=*/false, x, out, layout, options, context);
}

void max_pool2d(const AnyConstView& x, const AnyView& out, PoolLayout layout,
                const PoolOptions& options, const Context& context) {
  pool2d("max_pool2d", /*is_max=*/true, x, out, layout, options, context);
}

}  // namespace sylvite
