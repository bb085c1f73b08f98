// Binary convolution and pooling of bits on a GPU, for checked operands and outputs that are not
// empty. Only CUDA builds define these.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/call.h"
#include "schedules/binary_conv/plan/filters.h"
#include "sylvite/binary_conv.h"

namespace sylvite {

/// Fills in the weights of a layout whose geometry has been checked.
void pack_filters_on_gpu(runtime::Call& call, const View<const uint32_t, 4>& filters,
                         FilterLayout& layout);

struct GpuConvolution {
  runtime::Call& call;
  const BitImages& x;
  const FilterLayout& filters;

  void into(const View<int32_t, 4>& out) const;
  void into(const View<float, 4>& out, const ConvFloatOutput& output) const;
  void into(const View<uint32_t, 4>& out, const ConvThresholds& output) const;
};

void max_pool_bits_on_gpu(runtime::Call& call, const BitImages& x, const View<uint32_t, 4>& out,
                          const Window& window, const std::optional<View<const uint32_t, 1>>& flip);

}  // namespace sylvite
