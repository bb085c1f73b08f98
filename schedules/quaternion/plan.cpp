// Picks the route of a quaternion operator; docs/quaternions.md describes each. Routes and tiles
// fix the order of float sums, so they must not follow the threads, the caches or a tuning file.

#include "schedules/quaternion/plan.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <utility>

#include "kernels/quaternion.h"
#include "schedules/quaternion/plan/dilation.h"
#include "schedules/quaternion/plan/pointwise.h"
#include "schedules/quaternion/plan/transposed.h"
#include "schedules/quaternion/plan/weight_gradient.h"
#include "schedules/quaternion/plan/winograd.h"
#include "schedules/quaternion/plan/zones.h"
#include "wrappers/checks.h"

namespace sylvite::quaternion {
namespace {

void clear(Call& call, const MutableQuaternions& out) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return clear_on_gpu(call, out);
    }
  }
  clear_on_cpu(call, out);
}

void run_generic(Call& call, const Problem& problem) {
  routes::quaternion::generic.note();
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return run_generic_on_gpu(call, problem);
    }
  }
  constexpr std::array formulas = {kernels::quaternion_generic_y, kernels::quaternion_generic_x,
                                   kernels::quaternion_generic_w};
  const auto& [result, image, factor, out, window, form] = problem;
  run_with_axes(call, formulas.at(static_cast<size_t>(result)), ShapeClass::general, image, factor,
                window.y, window.x, form.factor_on_left, form.conjugate_factor,
                form.conjugate_result, out);
}

/// T is the type of the sums.
template <class T>
void run_tuned_on_cpu(Call& call, const Problem& problem) {
  if (is_pointwise(problem) && !repays_lifting<T>(problem, call.isa()) &&
      routes::quaternion::pointwise.take()) {
    return run_pointwise<T>(call, problem);
  }
  routes::quaternion::lifted.note();
  const auto& [result, image, factor, out, window, form] = problem;
  switch (result) {
    case Result::y:
      return convolve_padded<T>(call, image, {factor, out, window}, form);
    case Result::x:
      return convolve_transposed<T>(call, problem);
    case Result::w:
      return sum_weight_gradient<T>(call, problem);
  }
}

void run_tuned(Call& call, const Problem& problem, Precision precision, const Context& context) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      routes::quaternion::lifted.note();
      return run_lifted_on_gpu(call, problem, precision, context);
    }
  }
  precision == Precision::float32 ? run_tuned_on_cpu<float>(call, problem)
                                  : run_tuned_on_cpu<double>(call, problem);
}

/// The tuned kernels take every tap at every pixel of x, with zeros around y. This spares them the
/// pixels past the last window, and most of the taps where y is smaller than the window.
void run_tuned_transposed(Call& call, Problem problem, Precision precision,
                          const Context& context) {
  for (const auto& [index, axis] : {std::pair(1, &problem.window.y), {2, &problem.window.x}}) {
    // Those pixels must be 0 even if a weight is not finite.
    const int64_t covered =
        std::clamp<int64_t>(axis->span(axis->positions) - axis->before, 0, axis->cells);
    if (covered < axis->cells) {
      clear(call, problem.out.slice(index, covered, axis->cells - covered));
      if (covered == 0) {
        return;
      }
      problem.out = problem.out.slice(index, 0, covered);
      axis->cells = covered;
    }
  }
  const auto has_one_phase = [](const Axis& axis) {
    return axis.stride == 1 || axis.positions == 1;
  };
  WindowAxes unstrided = problem.window;
  unstrided.y.stride = unstrided.x.stride = 1;
  const bool exchanges = has_one_phase(problem.window.y) && has_one_phase(problem.window.x) &&
                         has_fewer_positions_than_taps(unstrided) &&
                         routes::quaternion::exchanged.take();
  run_tuned(call, exchanges ? with_roles_exchanged(problem) : problem, precision, context);
}

void run_undilated(Call& call, const Problem& problem, Precision precision,
                   const Context& context) {
  // The other routes are all special cases of this one.
  if (!routes::quaternion::lifted.is_on()) {
    return run_generic(call, problem);
  }
  if (problem.result == Result::x) {
    return run_tuned_transposed(call, problem, precision, context);
  }
  run_tuned(call, problem, precision, context);
}

/// The routes that compute every product of the formula.
void run_directly(Call& call, const Problem& problem, Precision precision, const Context& context) {
  if (problem.window.y.dilation == 1 && problem.window.x.dilation == 1) {
    return run_undilated(call, problem, precision, context);
  }
  if (problem.result == Result::x) {
    clear(call, problem.out);
  }
  for_each_undilated(call, problem, [&](const Problem& part, Call& inner) {
    run_undilated(inner, part, precision, context);
  });
}

void run_groups(Call& call, const Problem& problem, const QuaternionOptions& options,
                const Context& context) {
  const auto directly = [&](Call& inner, const Problem& part) {
    run_directly(inner, part, options.precision, context);
  };
  const bool may_filter = options.precision == Precision::float64 &&
                          context.memory() != Memory::cuda && routes::quaternion::lifted.is_on();
  const int64_t inputs = problem.w().extent(3), outputs = problem.w().extent(2) / options.groups;
  call.for_each(options.groups, [&](int64_t index, Call& inner) {
    const Problem group =
        problem.in_channels({index * inputs, inputs}, {index * outputs, outputs}, {0, inputs});
    if (!may_filter || !try_winograd(inner, group, std::cref(directly))) {
      directly(inner, group);
    }
  });
}

/// Padding other than zeros is written out, in a copy of x.
void run_padded(Call& call, const Problem& problem, const QuaternionOptions& options,
                const Context& context) {
  static_assert(static_cast<Edges>(PaddingMode::reflect) == Edges::reflect &&
                static_cast<Edges>(PaddingMode::circular) == Edges::circular);
  const Quaternions::Extents extents = padded_extents(problem.x(), options.padding);
  const int64_t floats = 4 * quaternions_in(Quaternions(nullptr, extents));
  Scratch<float> on_host(call.on_gpu() ? 0 : floats);
  runtime::cuda::Scratch on_device;
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      on_device = runtime::cuda::allocate(call.queue(), floats * int64_t{sizeof(float)});
    }
  }
  const MutableQuaternions padded(on_device ? static_cast<float*>(on_device.get()) : on_host.data(),
                                  extents, context.memory());
  const auto convert = [&](auto kernel, const Quaternions& from, const MutableQuaternions& to) {
    const auto narrow = [](auto value) { return static_cast<int32_t>(value); };
    call.run(kernel, ShapeClass::general, from, narrow(options.padding.top),
             narrow(options.padding.left), narrow(options.padding_mode), narrow(to.extent(1)),
             narrow(to.extent(2)), to);
  };
  Problem plain = problem;
  plain.window.y.cells = extents[1];
  plain.window.x.cells = extents[2];
  plain.window.y.before = plain.window.x.before = 0;
  if (problem.result == Result::x) {
    plain.out = padded;
    run_groups(call, plain, options, context);
    convert(kernels::quaternion_unpad, padded, problem.out);
  } else {
    convert(kernels::quaternion_pad, problem.image, padded);
    plain.image = padded;
    run_groups(call, plain, options, context);
  }
}

}  // namespace

/// In single precision a product takes a sixth of a nanosecond, and a quaternion that it reads or
/// writes a whole one.
double least_nanoseconds(const Problem& problem, Precision precision) {
  const auto count = [](const Quaternions& array) {
    double quaternions = 1;  // The extents of an empty array could overflow an integer.
    for (int axis = 0; axis < 4; ++axis) {
      quaternions *= static_cast<double>(array.extent(axis));
    }
    return quaternions;
  };
  const double products =
      count(problem.y()) * static_cast<double>(problem.window.taps() * problem.w().extent(3));
  const double moved = count(problem.image) + count(problem.factor) + count(problem.out);
  return (products / 6 + std::min(moved, products)) * (precision == Precision::float64 ? 2 : 1);
}

void run(Call& call, const Problem& problem, const QuaternionOptions& options,
         const Context& context) {
  if (is_empty(problem.image) || is_empty(problem.factor)) {
    return clear(call, problem.out);
  }
  copies_padding(options) ? run_padded(call, problem, options, context)
                          : run_groups(call, problem, options, context);
}

}  // namespace sylvite::quaternion
