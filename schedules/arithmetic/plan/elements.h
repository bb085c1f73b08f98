// Cuts a call that works element by element into runs of a kernel, which wants long, dense rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "generators/arithmetic/layout.h"
#include "kernels/arithmetic.h"
#include "runtime/call.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"
#include "sylvite/layers.h"
#include "wrappers/checks.h"

namespace sylvite::arithmetic {

/// The arrays of a call, all with the extents of `out`.
template <size_t Count>
struct Elements {
  using Extents = FloatImages::Extents;

  /// Broadcasts the inputs, and joins the axes that follow each other in every array.
  static Elements joined(const std::array<FloatImages, Count>& inputs, const View<float, 4>& out) {
    Extents extents{1, 1, 1, 1}, out_strides{0, 0, 0, 1};
    std::array<Extents, Count> strides{};
    int last = 3;
    for (int axis = 3; axis >= 0; --axis) {
      const int64_t extent = out.extent(axis);
      if (extent == 1) {
        continue;
      }
      const auto stride_of = [&](size_t i) {
        return inputs[i].extent(axis) == 1 ? 0 : inputs[i].stride(axis);
      };
      // Only an axis whose elements are adjacent can be the innermost.
      const bool is_first = extents[last] == 1;
      bool continues = out.stride(axis) == extents[last] * out_strides[last];
      for (size_t i = 0; i < Count; ++i) {
        continues &= is_first ? stride_of(i) == 0 || stride_of(i) == 1
                              : stride_of(i) == extents[last] * strides[i][last];
      }
      last -= continues ? 0 : 1;
      if (extents[last] == 1) {
        out_strides[last] = out.stride(axis);
        for (size_t i = 0; i < Count; ++i) {
          strides[i][last] = stride_of(i);
        }
      }
      extents[last] *= extent;
    }
    Elements result{.inputs = {}, .out = {out.data(), extents, out_strides}};
    for (size_t i = 0; i < Count; ++i) {
      result.inputs[i] = {inputs[i].data(), extents, strides[i]};
    }
    return result;
  }

  [[nodiscard]] Elements part(const Tiling<4>::Tile& tile) const {
    Elements result = *this;
    for (int axis = 0; axis < 4; ++axis) {
      result.out = result.out.slice(axis, tile[axis].first, tile[axis].count);
      for (FloatImages& input : result.inputs) {
        input = input.slice(axis, tile[axis].first, tile[axis].count);
      }
    }
    return result;
  }

  [[nodiscard]] int64_t count() const {
    return out.extent(0) * out.extent(1) * out.extent(2) * out.extent(3);
  }

  [[nodiscard]] bool suits_kernels() const {
    return out.extent(3) >= shortest_float_row &&
           std::ranges::any_of(inputs, [](const auto& input) { return input.stride(3) == 1; });
  }

  std::array<FloatImages, Count> inputs;
  View<float, 4> out;
};

/// The most elements that are staged at once. All the copies stay in the first cache.
inline constexpr int64_t staged_elements = 2048;

/// Calls `run` on one long row, for which the arrays that are not dense pass through the stack.
template <size_t Count, class Run>
void run_staged(runtime::Call& call, const Elements<Count>& part, const Run& run) {
  const int64_t count = part.count(), length = std::max<int64_t>(count, shortest_float_row);
  Scratch<float, (Count + 1) * staged_elements> scratch((Count + 1) * staged_elements);
  const auto is_row = [&](const FloatImages& array) {
    return dense_elements(array.extents(), array.strides()) == length;
  };
  const auto stage = [&](size_t i) {
    return View<float, 4>(scratch.data() + i * staged_elements, part.out.extents());
  };

  Elements<Count> row;
  for (size_t i = 0; i < Count; ++i) {
    const float* data = part.inputs[i].data();
    if (!is_row(part.inputs[i])) {
      call.run(kernels::copy_floats, runtime::ShapeClass::general, part.inputs[i], stage(i));
      std::fill(stage(i).data() + count, stage(i).data() + length, 1.0F);
      data = stage(i).data();
    }
    row.inputs[i] = {data, {1, 1, 1, length}};
  }
  row.out = {is_row(part.out) ? part.out.data() : stage(Count).data(), {1, 1, 1, length}};
  run(call, row);
  if (!is_row(part.out)) {
    call.run(kernels::copy_floats, runtime::ShapeClass::general, stage(Count), part.out);
  }
}

/// Calls `run(call, elements)` on parts that suit the kernels. An element takes `nanoseconds`.
template <size_t Count, class Run>
void for_each_part(const std::array<FloatImages, Count>& inputs, const View<float, 4>& out,
                   double nanoseconds, const Context& context, const Run& run) {
  if (is_empty(out)) {
    return;
  }
  const auto whole = Elements<Count>::joined(inputs, out);
  runtime::Call call(context, nanoseconds * static_cast<double>(whole.count()));
  int64_t room =
      whole.suits_kernels() ? thresholds::arithmetic::tile_elements(call.isa()) : staged_elements;
  Tiling<4> tiling(whole.out.extents());
  for (int axis = 3; axis >= 0 && whole.count() > staged_elements; --axis) {
    tiling.cut(axis, room);
    room /= tiling.tile()[axis];
  }
  tiling.for_each(call, [&](const auto& tile, runtime::Call& inner) {
    // Even of long rows, the last piece may be short.
    const Elements<Count> part = whole.part(tile);
    if (part.suits_kernels()) {
      run(inner, part);
    } else {
      run_staged(inner, part, run);
    }
  });
}

}  // namespace sylvite::arithmetic
