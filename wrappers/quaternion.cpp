#include "sylvite/quaternion.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "runtime/call.h"
#include "schedules/quaternion/plan.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

using quaternion::Form;
using quaternion::Problem;
using quaternion::Result;
using Extents = Quaternions::Extents;

struct Operator {
  const char* name;
  Result result;
  const char* first;  ///< The names of its two inputs.
  const char* second;
  bool conjugates_second;
};

constexpr Operator conv = {"quaternion_conv2d", Result::y, "x", "w", false};
constexpr Operator conv_grad = {"quaternion_conv2d_input_grad", Result::x, "dy", "w", true};
constexpr Operator transposed_conv = {"quaternion_conv_transpose2d", Result::x, "y", "w", false};
constexpr Operator transposed_grad = {"quaternion_conv_transpose2d_input_grad", Result::y, "dx",
                                      "w", true};
constexpr Operator weight_grad = {"quaternion_conv2d_weight_grad", Result::w, "x", "y", true};

template <class T>
Size2d size_at(const View<T, 5>& array, int axis) {
  return {array.extent(axis), array.extent(axis + 1)};
}

void check_padding_mode(const Checks& checks, const QuaternionOptions& options, Size2d image) {
  const PaddingMode mode = options.padding_mode;
  if (mode > PaddingMode::circular) {
    checks.fail(ErrorCode::bad_value, "padding_mode is ", static_cast<int>(mode),
                " but must be one of its enumerators");
  }
  const auto fits = [&](int64_t padding, int64_t cells) {
    if (mode == PaddingMode::replicate) {
      return padding == 0 || cells > 0;
    }
    return padding == 0 || padding < cells + (mode == PaddingMode::circular ? 1 : 0);
  };
  const auto [top, left, bottom, right] = options.padding;
  if (mode != PaddingMode::zeros &&
      !(fits(std::max(top, bottom), image.y) && fits(std::max(left, right), image.x))) {
    constexpr std::array rules = {"reflect needs a larger image", "replicate needs a pixel",
                                  "circular needs an image at least as large"};
    checks.fail(ErrorCode::bad_value, "padding is ", to_string(Shape{top, left, bottom, right}),
                " around an image of ", to_string(Shape{image.y, image.x}), " but padding_mode ",
                rules.at(static_cast<size_t>(mode) - 1));
  }
}

/// The kernels number quaternions, and step between them, in 32 bits.
void check_gpu_array(const Checks& checks, const char* name, const Quaternions& array,
                     Size2d dilation) {
  if (is_empty(array)) {
    return;
  }
  if (quaternion::quaternions_in(array) > max_gpu_quaternions) {
    checks.fail(ErrorCode::too_large, name, " has shape ", to_string(Shape(array.extents())),
                " but on a GPU must have at most ", max_gpu_quaternions, " quaternions");
  }
  for (const auto& [axis, step] : {std::pair(1, dilation.y), {2, dilation.x}}) {
    if (step > 1 && array.extent(axis) > step && std::abs(array.stride(axis)) > max_extent / step) {
      checks.fail(ErrorCode::too_large, name, " has a stride of ", array.stride(axis),
                  " but on a GPU, that times the dilation must be at most ", max_extent);
    }
  }
}

/// The shape of the output. `size` is that of its image or its kernel, where the inputs leave it
/// open.
Extents checked_shape(const Checks& checks, const Operator& op, const Quaternions& first,
                      const Quaternions& second, Size2d size, const QuaternionOptions& options) {
  for (const auto& [name, input] : {std::pair(op.first, &first), std::pair(op.second, &second)}) {
    checks.extents(name, input->extents());
    if (Extents expected = input->extents(); std::exchange(expected[4], 4) != 4) {
      checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(Shape(input->extents())),
                  " but must have shape ", to_string(Shape(expected)),
                  ", as a quaternion is 4 floats");
    }
  }
  if (options.weight_side > WeightSide::left || options.precision > Precision::float32) {
    checks.fail(ErrorCode::bad_value, "weight_side is ", static_cast<int>(options.weight_side),
                " and precision is ", static_cast<int>(options.precision),
                " but each must be one of its enumerators");
  }
  const Size2d image = op.result == Result::x ? size : size_at(first, 1);
  const Size2d kernel = op.result == Result::w ? size : size_at(second, 0);
  const Size2d positions =
      window_positions(checks, {kernel, options.stride, options.dilation, options.padding}, image);
  check_padding_mode(checks, options, image);
  if (kernel.y * kernel.x > max_quaternion_taps) {
    checks.fail(ErrorCode::too_large, "kernel size is ", to_string(Shape{kernel.y, kernel.x}),
                " but must have at most ", max_quaternion_taps, " taps");
  }

  const Quaternions& with_ci = op.result == Result::x ? second : first;
  const Quaternions& with_co = op.result == Result::x ? first : second;
  const int64_t groups = options.groups;
  if (groups < 1 || groups > max_extent) {
    checks.fail(groups < 1 ? ErrorCode::bad_value : ErrorCode::too_large, "groups is ", groups,
                " but must be from 1 to ", max_extent);
  }
  const int64_t ci = with_ci.extent(3) * (op.result == Result::x ? groups : 1);
  const int64_t co = with_co.extent(op.result == Result::y ? 2 : 3);
  if (ci % groups != 0 || co % groups != 0) {
    checks.fail(ErrorCode::bad_shape, "groups is ", groups, " but must divide the ", ci,
                " channels of x and the ", co, " of y");
  }
  const Extents x = {first.extent(0), image.y, image.x, ci, 4};
  const Extents y = {first.extent(0), positions.y, positions.x, co, 4};
  const Extents w = {kernel.y, kernel.x, co, ci / groups, 4};
  checks.shape({op.first, first}, op.result == Result::x ? y : x);
  checks.shape({op.second, second}, op.result == Result::w ? y : w);
  const Extents out = std::array{y, x, w}.at(static_cast<size_t>(op.result));
  checks.extents("the result", out);
  return out;
}

void compute(const Operator& op, const Quaternions& first, const Quaternions& second,
             const MutableQuaternions& out, bool transpose, const QuaternionOptions& options,
             const Context& context) {
  Checks checks(op.name, context);
  const bool is_weight = op.result == Result::w;
  const Size2d size = size_at(out, is_weight ? 0 : 1);
  checks.shape({"out", out}, checked_shape(checks, op, first, second, size, options));
  checks.output({"out", out});
  checks.input({op.first, first});
  checks.input({op.second, second});

  const bool is_transposed = op.result == Result::x;
  const Quaternions y =
      std::array<Quaternions, 3>{out, first, second}.at(static_cast<size_t>(op.result));
  const Size2d kernel = is_weight ? size : size_at(second, 0);
  const Size2d dilation = {kernel.y > 1 ? options.dilation.y : 1,
                           kernel.x > 1 ? options.dilation.x : 1};
  const WindowAxes window = window_axes({kernel, options.stride, dilation, options.padding},
                                        is_transposed ? size : size_at(first, 1), size_at(y, 1));
  // The kernels never conjugate the image. In a weight gradient, conj(X) * Y = conj(conj(Y) * X).
  const Form form = {.factor_on_left = (options.weight_side == WeightSide::left) != is_weight,
                     .conjugate_factor = op.conjugates_second,
                     .conjugate_result = is_weight && !transpose};

  const Problem problem = {op.result, first, second, out, window, form};
  runtime::Call call(context, quaternion::least_nanoseconds(problem, options.precision));
  if (is_empty(out)) {
    return;
  }
  const bool is_on_gpu = context.memory() == Memory::cuda;
  if (is_on_gpu) {
    for (const auto& [name, array] :
         {std::pair(op.first, first), {op.second, second}, {"out", out}}) {
      check_gpu_array(checks, name, array, dilation);
    }
  }
  if (quaternion::copies_padding(options)) {
    const Extents extents = quaternion::padded_extents(problem.x(), options.padding);
    checks.extents("x with its padding", extents);
    const Quaternions padded(nullptr, extents);
    if (padded.stride(0) > max_extent) {
      checks.fail(ErrorCode::too_large, "x with its padding has shape ", to_string(Shape(extents)),
                  " but each image must have at most ", max_extent, " floats");
    }
    if (is_on_gpu) {
      check_gpu_array(checks, "x with its padding", padded, dilation);
    }
  }
  quaternion::run(call, problem, options, context);
}

}  // namespace

Extents quaternion_conv2d_shape(const Quaternions& x, const Quaternions& w,
                                const QuaternionOptions& options) {
  return checked_shape(Checks(conv.name), conv, x, w, 0, options);
}

void quaternion_conv2d(const Quaternions& x, const Quaternions& w, const MutableQuaternions& out,
                       const QuaternionOptions& options, const Context& context) {
  compute(conv, x, w, out, false, options, context);
}

Extents quaternion_conv2d_input_grad_shape(const Quaternions& dy, const Quaternions& w,
                                           Size2d input_size, const QuaternionOptions& options) {
  return checked_shape(Checks(conv_grad.name), conv_grad, dy, w, input_size, options);
}

void quaternion_conv2d_input_grad(const Quaternions& dy, const Quaternions& w,
                                  const MutableQuaternions& out, const QuaternionOptions& options,
                                  const Context& context) {
  compute(conv_grad, dy, w, out, false, options, context);
}

Extents quaternion_conv_transpose2d_shape(const Quaternions& y, const Quaternions& w,
                                          Size2d output_size, const QuaternionOptions& options) {
  return checked_shape(Checks(transposed_conv.name), transposed_conv, y, w, output_size, options);
}

void quaternion_conv_transpose2d(const Quaternions& y, const Quaternions& w,
                                 const MutableQuaternions& out, const QuaternionOptions& options,
                                 const Context& context) {
  compute(transposed_conv, y, w, out, false, options, context);
}

Extents quaternion_conv_transpose2d_input_grad_shape(const Quaternions& dx, const Quaternions& w,
                                                     const QuaternionOptions& options) {
  return checked_shape(Checks(transposed_grad.name), transposed_grad, dx, w, 0, options);
}

void quaternion_conv_transpose2d_input_grad(const Quaternions& dx, const Quaternions& w,
                                            const MutableQuaternions& out,
                                            const QuaternionOptions& options,
                                            const Context& context) {
  compute(transposed_grad, dx, w, out, false, options, context);
}

Extents quaternion_conv2d_weight_grad_shape(const Quaternions& x, const Quaternions& y,
                                            Size2d kernel_size, const QuaternionOptions& options) {
  return checked_shape(Checks(weight_grad.name), weight_grad, x, y, kernel_size, options);
}

void quaternion_conv2d_weight_grad(const Quaternions& x, const Quaternions& y,
                                   const MutableQuaternions& out, bool transpose,
                                   const QuaternionOptions& options, const Context& context) {
  compute(weight_grad, x, y, out, transpose, options, context);
}

}  // namespace sylvite
