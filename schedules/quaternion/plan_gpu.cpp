// Runs the quaternion kernels on a GPU, on the route that plan.cpp has picked.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "kernels/quaternion.h"
#include "schedules/quaternion/plan/views.h"
#include "sylvite/reorder.h"

namespace sylvite::quaternion {
namespace {

using runtime::cuda::Scratch;

/// The quaternions from the first of an array to its last, if its strides suit the kernels.
template <class T>
std::optional<int64_t> span_of(const View<T, 5>& array) {
  int64_t span = 1;
  for (int axis = 0; axis < 4; ++axis) {
    if (array.extent(axis) > 1 && (array.stride(axis) < 0 || array.stride(axis) % 4 != 0)) {
      return std::nullopt;
    }
    span += (array.extent(axis) - 1) * (array.stride(axis) / 4);
  }
  return span;
}

template <class T>
View<T, 2> memory_of(const View<T, 5>& array) {
  return {array.data(), {span_of(array).value_or(0), 4}, Memory::cuda};
}

/// An array as the kernels need it: aligned quaternions at 32-bit offsets from the first. Any other
/// gets a dense stand-in.
template <class T>
struct Aligned {
  Aligned(Call& call, const View<T, 5>& array) : view(array) {
    if (reinterpret_cast<uintptr_t>(array.data()) % quaternion_bytes != 0 ||
        span_of(array).value_or(INT64_MAX) > max_gpu_quaternions) {
      scratch = runtime::cuda::allocate(call.queue(), quaternions_in(array) * quaternion_bytes);
      stand_in = {static_cast<float*>(scratch.get()), array.extents(), Memory::cuda};
      view = stand_in;
    }
  }

  Scratch scratch;
  MutableQuaternions stand_in;
  View<T, 5> view;
};

void copy(const Quaternions& from, const MutableQuaternions& to, const Context& context) {
  permute(from, to, {0, 1, 2, 3, 4}, context);
}

int32_t narrow(int64_t value) { return static_cast<int32_t>(value); }

template <class Function, class T>
void multiply(Call& call, runtime::Kernel<Function> kernel, const Problem& problem,
              const Quaternions& factor, const View<T, 5>& out) {
  const Form& form = problem.form;
  run_with_axes(call, kernel, out.extent(3) <= 16 ? ShapeClass::few_columns : ShapeClass::general,
                problem.image, factor, problem.window.y, problem.window.x,
                problem.result == Result::x, form.factor_on_left, form.conjugate_factor,
                form.conjugate_result, out, memory_of(problem.image), memory_of(factor),
                memory_of(out));
}

/// Among how many parts the pixels of a weight gradient are shared. It follows from the shapes
/// alone, so that every device adds in the same order.
int64_t part_count(int64_t pixels, int64_t weights) {
  // Enough sums to fill a large GPU, and runs short enough for floats, within a bound on memory.
  constexpr int64_t enough_sums = 1 << 19, most_sums = 1 << 23;
  constexpr int64_t shortest_run = 32, longest_run = 2048;
  const int64_t wanted = std::max(ceil_div(enough_sums, weights), ceil_div(pixels, longest_run));
  const int64_t parts =
      std::max<int64_t>(std::min({wanted, pixels / shortest_run, most_sums / weights}), 1);
  return ceil_div(pixels, ceil_div(pixels, parts));  // So that none is empty.
}

template <class T>
void correlate(Call& call, const Problem& problem) {
  // [KH][KW][CI][CO], as the product's columns are the factor's channels.
  const MutableQuaternions out = swapped(problem.out, 2, 3);
  const int64_t columns = out.extent(3), weights = quaternions_in(out);
  const int64_t parts = part_count(quaternions_in(problem.factor) / columns, weights);
  const Scratch scratch = runtime::cuda::allocate(call.queue(), parts * weights * 4 * sizeof(T));
  auto* const sums = static_cast<T*>(scratch.get());
  multiply(call,
           by_type<T>(kernels::quaternion_correlate_gpu_32, kernels::quaternion_correlate_gpu_64),
           problem, problem.factor,
           View<T, 5>(sums, {1, parts, weights / columns, columns, 4}, Memory::cuda));
  call.run(
      parts < 32
          ? by_type<T>(kernels::quaternion_sum_few_gpu_32, kernels::quaternion_sum_few_gpu_64)
          : by_type<T>(kernels::quaternion_sum_many_gpu_32, kernels::quaternion_sum_many_gpu_64),
      ShapeClass::general, View<T, 3>(sums, {parts, weights, 4}, Memory::cuda),
      static_cast<int32_t>(parts), out);
}

/// The pixels along one axis of a transposed convolution that none of their taps misses.
Range inner_pixels(const Axis& axis) {
  const int64_t first = std::clamp<int64_t>(axis.taps - axis.stride - axis.before, 0, axis.cells);
  return {first, std::clamp(axis.cell(axis.positions, 0), first, axis.cells) - first};
}

/// Keeps a factor that is not finite from the pixels that it misses. The host cannot see whether
/// there is one, so the kernel looks at each result of the border.
void repair_border(Call& call, const Problem& problem) {
  const auto& [result, image, factor, out, window, form] = problem;
  const Range rows = inner_pixels(window.y), columns = inner_pixels(window.x);
  if (rows.count < out.extent(1) || columns.count < out.extent(2)) {
    run_with_axes(call, kernels::quaternion_repair_gpu, ShapeClass::general, image, factor,
                  window.y, window.x, narrow(rows.first), narrow(rows.count), narrow(columns.first),
                  narrow(columns.count), form.factor_on_left, form.conjugate_factor,
                  form.conjugate_result, out, out);
  }
}

template <class T>
void compute(Call& call, const Problem& problem) {
  if (problem.result == Result::w) {
    return correlate<T>(call, problem);
  }
  const bool is_transposed = problem.result == Result::x;
  const Quaternions factor = is_transposed ? swapped(problem.factor, 2, 3) : problem.factor;
  multiply(call,
           by_type<T>(kernels::quaternion_convolve_gpu_32, kernels::quaternion_convolve_gpu_64),
           problem, factor, problem.out);
  if (is_transposed) {
    repair_border(call, problem);
  }
}

}  // namespace

void clear_on_gpu(Call& call, const MutableQuaternions& out) {
  const View<const float, 3> unread(out.data(), {1, quaternions_in(out), 4}, {0, 0, 1},
                                    Memory::cuda);
  call.run(kernels::quaternion_sum_few_gpu_32, ShapeClass::general, unread, 0, out);
}

void run_generic_on_gpu(Call& call, const Problem& problem) {
  constexpr std::array formulas = {kernels::quaternion_generic_gpu_y,
                                   kernels::quaternion_generic_gpu_x,
                                   kernels::quaternion_generic_gpu_w};
  const auto& [result, image, factor, out, window, form] = problem;
  run_with_axes(call, formulas.at(static_cast<size_t>(result)), ShapeClass::general, image, factor,
                window.y, window.x, form.factor_on_left, form.conjugate_factor,
                form.conjugate_result, out);
}

void run_lifted_on_gpu(Call& call, const Problem& problem, Precision precision,
                       const Context& context) {
  const Aligned image(call, problem.image), factor(call, problem.factor);
  const Aligned out(call, problem.out);
  if (image.scratch) {
    copy(problem.image, image.stand_in, context);
  }
  if (factor.scratch) {
    copy(problem.factor, factor.stand_in, context);
  }
  const Problem aligned = {problem.result, image.view,     factor.view,
                           out.view,       problem.window, problem.form};
  precision == Precision::float32 ? compute<float>(call, aligned) : compute<double>(call, aligned);
  if (out.scratch) {
    copy(out.view, problem.out, context);
  }
}

}  // namespace sylvite::quaternion
