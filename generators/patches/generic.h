// The inputs and outputs of formula.h as kernels. The CPU and the GPU add only a schedule.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <string>
#include <vector>

#include "generators/common.h"
#include "generators/gpu/grid_layout.h"
#include "generators/patches/formula.h"
#include "generators/window_axis.h"

namespace sylvite {

template <class T, int Count>
using Scalars = Halide::GeneratorInput<T[Count]>;  // NOLINT(*-avoid-c-arrays)

/// An array (c, ...) whose strides have 64 bits, where those of a buffer have 32. `memory` is
/// (c, offset, page). `steps` has the offset of the first element, then each stride after c's.
template <class Steps>
Halide::Func strided_array(Halide::ImageParam memory, const Steps& steps) {
  using namespace Halide;
  start_at_zero(memory);
  memory.dim(1).set_stride(1).dim(2).set_stride(1 << page_bits);
  std::vector<Var> index = {Var("c")};
  Expr offset = steps[0];
  for (size_t axis = 1; axis < steps.size(); ++axis) {
    offset += index.emplace_back("axis_" + std::to_string(axis)) * steps[axis];
  }
  const auto within = [&](int dimension, const Expr& coordinate) {
    return unsafe_promise_clamped(cast<int>(coordinate), 0, memory.dim(dimension).max());
  };
  Func array{"array"};
  array(index) = memory(index[0], within(1, offset & ((1 << page_bits) - 1)),
                        within(2, (offset >> page_bits) & INT32_MAX));
  return array;
}

/// Moves words of 8, 16 or 32 bits. A wider element is several words.
template <class Scheduled>
class GenericUnfold : public Halide::Generator<Scheduled> {
 public:
  Halide::GeneratorParam<Halide::Type> element{"element", Halide::UInt(32)};

  Halide::GeneratorInput<Halide::Buffer<void, 3>> image{"image"};
  Scalars<int64_t, 4> steps{"steps"};
  Scalars<int32_t, window_axis_fields> x{"x"}, y{"y"};
  Scalars<uint32_t, 4> fill{"fill"};              // Sixteen bytes of elements.
  Halide::GeneratorInput<bool> planar{"planar"};  // Only chooses the order of the loops.
  Halide::GeneratorOutput<Halide::Buffer<void, 6>> patches{"patches"};

  void configure() {
    image.set_type(element);
    patches.set_type(element);
  }

  void generate() {
    const Halide::Var c{"c"};
    Halide::Func padding{"padding"};
    // Halide would take a vector apart for the remainder of a plain index.
    const Halide::Expr word = Halide::cast<uint8_t>(c) % 4;
    padding(c) = patches.type().bits() < 32
                     ? Halide::cast(element, fill[0])
                     : Halide::mux(word, {fill[0], fill[1], fill[2], fill[3]});
    patches = formula::unfold(strided_array(image, steps), formula::Axis::of(x),
                              formula::Axis::of(y), padding);
    start_at_zero(patches);
  }

 private:
  friend Scheduled;
  GenericUnfold() = default;
};

template <class Scheduled>
class GenericFold : public Halide::Generator<Scheduled> {
 public:
  // A float or unsigned type.
  Halide::GeneratorParam<Halide::Type> element{"element", Halide::Float(32)};

  Halide::GeneratorInput<Halide::Buffer<void, 3>> patches{"patches"};
  Scalars<int64_t, 7> steps{"steps"};
  Scalars<int32_t, window_axis_fields> x{"x"}, y{"y"};
  Scalars<int32_t, 2> common{"common"}, inverse{"inverse"};  // Of x and y; see TapsOnCell.
  Halide::GeneratorInput<int32_t> layers{"layers"};
  Halide::GeneratorInput<uint64_t> flip{"flip"};
  Halide::GeneratorInput<bool> average{"average"};
  Halide::GeneratorOutput<Halide::Buffer<void, 5>> image{"image"};

  void configure() {
    patches.set_type(stored_type(element));
    image.set_type(stored_type(element));
  }

  void generate() {
    const formula::TapsOnCell across(formula::Axis::of(x), common[0], inverse[0], "across");
    const formula::TapsOnCell down(formula::Axis::of(y), common[1], inverse[1], "down");
    stages_ =
        formula::fold(element, strided_array(patches, steps), across, down, layers, flip, average);
    image = stages_.image;
    start_at_zero(image);
    if (element.value().is_float() || image.type().bits() == 64) {
      image.dim(0).set_extent(1).dim(1).set_stride(1);
    }
  }

 private:
  friend Scheduled;
  GenericFold() = default;

  formula::Fold stages_;
};

}  // namespace sylvite
