#include "schedules/patches/plan.h"

#include <cstdint>
#include <type_traits>

#include "kernels/patches.h"
#include "schedules/patches/plan/gather.h"
#include "schedules/patches/plan/generic.h"
#include "schedules/patches/plan/scatter.h"
#include "schedules/patches/plan/volumes.h"
#include "schedules/plan/window.h"
#include "wrappers/checks.h"

namespace sylvite::patches {
namespace {

using runtime::Call;

/// The least time that one thread takes to read or write an array.
double nanoseconds(const AnyConstView& array) {
  constexpr double nanoseconds_per_byte = 1.0 / 40;
  double bytes = array.type().bytes;
  for (const int64_t extent : array.extents()) {
    bytes *= static_cast<double>(extent);
  }
  return bytes * nanoseconds_per_byte;
}

/// The stride of an axis with one position may be anything, so it is not used.
int64_t stride_from_end(const AnyConstView& view, int axis) {
  return axis > 1 && from_end(view.extents(), axis) > 1 ? from_end(view.strides(), axis) : 1;
}

/// An element is `units` of what the kernel counts.
Geometry geometry(const AnyConstView& image, const AnyConstView& patches, const Window& window,
                  Form form, int64_t units) {
  const auto image_step = [&](int axis) {
    return is_empty(image) ? 0 : units * stride_from_end(image, axis);
  };
  const auto patches_step = [&](int axis) { return units * stride_from_end(patches, axis); };
  const Size2d size = size_of(image.extents(), form), span = dilated_size(window);
  const auto [top, left, bottom, right] = window.padding;
  const WindowAxes axes = window_axes(window, size,
                                      {(top + size.y + bottom - span.y) / window.stride.y + 1,
                                       (left + size.x + right - span.x) / window.stride.x + 1});
  const int x_axis = form == Form::nhwc ? 2 : 1;

  const bool planar = is_planar(form);
  const int64_t cell = units * (form == Form::nhwc ? from_end(image.extents(), 1) : 1);
  const SlidingAxis x{axes.x, image_step(x_axis), planar ? cell : patches_step(2),
                      planar ? patches_step(2) : cell};
  const SlidingAxis y{axes.y, image_step(x_axis + 1), x.positions * x.window_step,
                      x.taps * x.tap_step};
  const Loop images{from_end(image.extents(), 4), image_step(4),
                    patches_step(merges_channels(form) ? 3 : 4)};
  Loop planes;
  if (form != Form::nhwc) {
    planes = {from_end(image.extents(), 3), image_step(3),
              form == Form::nchw ? y.taps * y.tap_step : patches_step(3)};
  }
  return {images, planes, y, x, cell, planar};
}

/// The geometry of a volume: that of its first slice, and the axis along which slices follow.
struct Slices {
  Geometry slice;
  SlidingAxis z;
};

Slices slices_of(const AnyConstView& volume, const AnyConstView& patches, const Window3d& window,
                 Form form, int64_t units) {
  const int z_axis = volume.rank() - (form == Form::nhwc ? 4 : 3);
  const auto stride = [&](int axis) {
    return is_empty(volume) || volume.extent(axis) == 1 ? 0 : volume.stride(axis);
  };
  Shape extents, strides;
  for (int axis = 0; axis < volume.rank(); ++axis) {
    if (axis != z_axis) {
      extents.push_back(volume.extent(axis));
      strides.push_back(stride(axis));
    }
  }
  const auto flat = [](Size3d size) { return Size2d(size.y, size.x); };
  const auto [before, after] = window.padding;
  Geometry g = geometry({volume.data(), volume.type(), extents, strides}, patches,
                        {flat(window.size),
                         flat(window.stride),
                         flat(window.dilation),
                         {before.y, before.x, after.y, after.x}},
                        form, units);
  g.planes.out *= window.size.z;
  WindowAxis<int64_t> z{volume.extent(z_axis), 1,       window.size.z, window.stride.z,
                        window.dilation.z,     before.z};
  z.positions = (before.z + z.cells + after.z - z.span(1)) / z.stride + 1;
  return {g, {z, units * stride(z_axis), g.y.positions * g.y.window_step, g.y.taps * g.y.tap_step}};
}

void fold_on_cpu(Call& call, const Folding& job) {
  const auto run = [&]<class Part, class Sum>(Part /*part*/, Sum /*sum*/, auto generic, auto add,
                                              auto finish) {
    if (job.part != type_of<Part>) {
      return;
    }
    using T = std::conditional_t<std::is_enum_v<Part>, uint16_t, Part>;
    // The mean of 64-bit integers needs a second sum, and is too rare to tune.
    if ((job.part != type_of<uint64_t> || !job.average) && routes::patches::fold_tiles.take()) {
      return Scatter<T, Sum>::run(call, job, {add, finish});
    }
    fold_generic<T>(call, job, generic);
  };
  using namespace kernels;
  const bool widens = job.result_bytes > job.part.bytes;
  run(float{}, float{}, fold_generic_float32, scatter_patches_float32, finish_fold_float32);
  run(double{}, double{}, fold_generic_float64, scatter_patches_float64, finish_fold_float64);
  run(Float16{}, float{}, fold_generic_float16, scatter_patches_float16, finish_fold_float16);
  run(BFloat16{}, float{}, fold_generic_bfloat16, scatter_patches_bfloat16, finish_fold_bfloat16);
  run(uint8_t{}, uint32_t{}, fold_generic_uint8, scatter_patches_uint8,
      widens ? finish_fold_uint8_into_16 : finish_fold_uint8);
  run(uint16_t{}, uint64_t{}, fold_generic_uint16, scatter_patches_uint16,
      widens ? finish_fold_uint32 : finish_fold_uint16);
  run(uint32_t{}, uint64_t{}, fold_generic_uint32, scatter_patches_uint32, finish_fold_uint32);
  run(uint64_t{}, uint64_t{}, fold_generic_uint64, scatter_patches_uint64, finish_fold_uint32);
}

void run_unfolding(Call& call, const Unfolding& job) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return unfold_on_gpu(call, job);
    }
  }
  if (routes::patches::unfold_runs.take()) {
    return Gather::run(call, job);
  }
  unfold_generic(call, job, kernels::unfold_generic_8, kernels::unfold_generic_16,
                 kernels::unfold_generic_32);
}

void run_folding(Call& call, const Folding& job) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return fold_on_gpu(call, job);
    }
  }
  fold_on_cpu(call, job);
}

Unfolding unfolding(const Geometry& g, const AnyConstView& image, const AnyView& out,
                    const std::array<uint8_t, 16>& fill) {
  return {g, image.type(), static_cast<const uint8_t*>(image.data()),
          static_cast<uint8_t*>(out.data()), fill};
}

int parts_of(Type type) { return type.kind == TypeKind::complex_float ? 2 : 1; }

Folding folding(const Geometry& g, const AnyConstView& patches, const AnyView& out, Reduce reduce) {
  const Type type = patches.type();
  const int parts = parts_of(type);
  const bool is_signed = type.kind == TypeKind::signed_integer, average = reduce == Reduce::mean;
  // A sum that wraps around has the same bits whether or not it is signed.
  const bool needs_sign = is_signed && (average || out.type() != type);
  const TypeKind real = parts == 2 ? TypeKind::ieee_float : type.kind;
  return {.geometry = g,
          .part = {is_signed ? TypeKind::unsigned_integer : real,
                   static_cast<uint8_t>(type.bytes / parts)},
          .patches = patches.data(),
          .image = out.data(),
          .result_bytes = static_cast<size_t>(out.type().bytes / parts),
          .average = average,
          .flip = needs_sign ? uint64_t{1} << (8 * type.bytes - 1) : 0};
}

}  // namespace

void unfold(const Context& context, const AnyConstView& image, const AnyView& out,
            const Window& window, Form form, const std::array<uint8_t, 16>& fill) {
  Call call(context, nanoseconds(out));
  if (!is_empty(out)) {
    const Geometry g = geometry(image, out, window, form, image.type().bytes);
    run_unfolding(call, unfolding(g, image, out, fill));
  }
}

void fold(const Context& context, const AnyConstView& patches, const AnyView& out,
          const Window& window, Form form, Reduce reduce) {
  Call call(context, nanoseconds(patches) + nanoseconds(out));
  if (!is_empty(out)) {
    const Geometry g = geometry(out, patches, window, form, parts_of(patches.type()));
    run_folding(call, folding(g, patches, out, reduce));
  }
}

void unfold(const Context& context, const AnyConstView& volume, const AnyView& out,
            const Window3d& window, Form form, const std::array<uint8_t, 16>& fill) {
  Call call(context, nanoseconds(out));
  if (!is_empty(out)) {
    const auto [slice, z] = slices_of(volume, out, window, form, volume.type().bytes);
    unfold_slices(call, unfolding(slice, volume, out, fill), z, run_unfolding);
  }
}

void fold(const Context& context, const AnyConstView& patches, const AnyView& out,
          const Window3d& window, Form form, Reduce reduce) {
  Call call(context, nanoseconds(patches) + nanoseconds(out));
  if (!is_empty(out)) {
    const auto [slice, z] = slices_of(out, patches, window, form, parts_of(patches.type()));
    fold_slices(call, folding(slice, patches, out, reduce), z, run_folding);
  }
}

}  // namespace sylvite::patches
