// Runs the float layers on checked arrays, which may be empty. plan/conv.h has the convolution.
#pragma once

#include <cstdint>

#include "sylvite/context.h"
#include "sylvite/layers.h"
#include "sylvite/window.h"

namespace sylvite::layers {

void run_pointwise(const FloatRows& x, const PointwiseSteps& steps, const View<float, 2>& out,
                   const Context& context);
void run_thresholds(const FloatRows& x, const Thresholds& thresholds, const View<uint32_t, 2>& out,
                    const Context& context);
void run_to_floats(const View<const uint8_t, 2>& x, bool is_signed, const View<float, 2>& out,
                   const Context& context);
void run_softmax(const FloatRows& x, bool logarithm, const View<float, 2>& out,
                 const Context& context);

enum class Pooling : uint8_t { max, average };

void run_pool(const FloatImages& x, const Window& window, Pooling reduction, bool counts_padding,
              const View<float, 4>& out, const Context& context);

/// The time of arithmetic that takes `with_avx2` there. Vectors of half the width take twice as
/// long.
inline double nanoseconds_on(const Context& context, double with_avx2) {
  const Isa isa = context.isa();
  return isa == Isa::avx2 || isa == Isa::avx512 ? with_avx2 : 2 * with_avx2;
}

}  // namespace sylvite::layers
