#include "network/boundary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "sylvite/reorder.h"
#include "wrappers/checks.h"
#include "wrappers/layers/checks.h"

namespace sylvite::network {
namespace {

/// The order of a batch's axes that puts its channels last.
Shape axes_of(int rank, ImageLayout layout = ImageLayout::nhwc) {
  Shape axes;
  for (int axis = 0; axis < rank; ++axis) {
    axes.push_back(axis);
  }
  for (int axis = 1; layout == ImageLayout::nchw && axis + 1 < rank; ++axis) {
    std::swap(axes[axis], axes[axis + 1]);
  }
  return axes;
}

int64_t elements_of(const Shape& shape) { return dense_elements(shape, dense_strides(shape)); }

/// A sign or a stride would hide a NaN or an infinity behind plausible results.
void find_spoiled(std::span<const float> all, int64_t samples, Spoiled& spoiled,
                  const Context& context) {
  if (!layers::all_finite(all, context)) {
    const size_t size = all.size() / samples;
    for (int64_t sample = 0; sample < samples; ++sample) {
      if (!layers::all_finite(all.subspan(sample * size, size), context)) {
        spoiled.set(sample);
      }
    }
  }
}

int64_t to_integer(float value) {
  constexpr float limit = 0x1p62F;
  return std::isnan(value) ? -1 : static_cast<int64_t>(std::clamp(value, -limit, limit));
}

void spoil(const AnyView& out, const Context& context) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  constexpr int64_t no_index = -1;
  constexpr std::array<int64_t, max_rank> zeros{};
  const void* value = out.type() == type_of<float> ? static_cast<const void*>(&nan) : &no_index;
  const Shape strides(std::span<const int64_t>(zeros.data(), out.rank()));
  permute({value, out.type(), out.extents(), strides}, out, axes_of(out.rank()), context);
}

}  // namespace

const void* load(const AnyConstView& x, ImageLayout layout, float* floats, std::byte* scratch,
                 Spoiled& spoiled, const Context& context) {
  const bool is_float = x.type() == type_of<float>;
  const Shape axes = axes_of(x.rank(), layout);
  const void* dense = x.data();
  int64_t elements = dense_elements(x.extents(), x.strides(), axes);
  if (elements == 0) {
    void* copy = is_float ? static_cast<void*>(floats) : scratch;
    const Shape shape = permute_shape(x.extents(), axes);
    permute(x, {copy, x.type(), shape, dense_strides(shape)}, axes, context);
    dense = copy;
    elements = elements_of(shape);
  }
  if (is_float) {
    find_spoiled({static_cast<const float*>(dense), static_cast<size_t>(elements)}, x.extent(0),
                 spoiled, context);
    return dense;
  }
  const View<float, 2> out(floats, {1, elements});
  if (x.type() == type_of<uint8_t>) {
    to_floats(View<const uint8_t, 2>(static_cast<const uint8_t*>(dense), out.extents()), out,
              context);
  } else {
    to_floats(View<const int8_t, 2>(static_cast<const int8_t*>(dense), out.extents()), out,
              context);
  }
  return floats;
}

void store(const float* floats, const AnyView& out, std::byte* scratch, const Spoiled& spoiled,
           const Context& context) {
  const void* values = floats;
  if (out.type() != type_of<float>) {
    std::transform(floats, floats + elements_of(out.extents()), reinterpret_cast<int64_t*>(scratch),
                   to_integer);
    values = scratch;
  }
  // permute takes longer to start, but passes checkpoints and has threads.
  if (const int64_t dense = dense_elements(out.extents(), out.strides());
      dense > 0 && dense < 1 << 16) {
    std::memcpy(out.data(), values, dense * out.type().bytes);
  } else {
    permute({values, out.type(), out.extents(), dense_strides(out.extents())}, out,
            axes_of(out.rank()), context);
  }
  for (int64_t sample = 0; spoiled.any() && sample < out.extent(0); ++sample) {
    if (spoiled[sample]) {
      spoil(samples_of(out, sample, 1), context);
    }
  }
}

}  // namespace sylvite::network
