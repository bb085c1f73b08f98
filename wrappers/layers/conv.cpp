// Runs a FloatConv.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/layers.h"
#include "runtime/call.h"
#include "schedules/layers/plan/conv_state.h"
#include "schedules/layers/plan/estimate.h"
#include "schedules/plan/rounding.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace {

using layers::narrow_tile;
using layers::PixelFilters;
using layers::product;
using runtime::ShapeClass;

constexpr double nanoseconds_per_product = 0.025;
/// Starting and storing a sum takes as long as this many products.
constexpr int64_t products_per_sum = 4;
/// Up to here, rows are taken one by one.
constexpr int64_t few_rows = 2;
/// Every tile and group passes over a block of rows while it is in the cache. Most heights of tile
/// divide the least.
constexpr int64_t least_block_rows = 24, most_block_rows = 480;
/// Each block would read weights of this size from beyond the L2 cache.
constexpr int64_t large_weight_bytes = int64_t{512} * 1024;
/// From here on, sharing one bundle among threads is worth the wait at its end.
constexpr double long_bundle_nanoseconds = 25'000;

template <class AnyKindOfView>
void check_dense(const Checks& checks, const char* name, const AnyKindOfView& view) {
  if (!is_empty(view) && dense_elements(view.extents(), view.strides()) == 0) {
    checks.fail(ErrorCode::bad_layout, name, " has strides ", to_string(Shape(view.strides())),
                " but must be dense");
  }
}

/// The kernels index an image by two offsets, each of which may reach over all of it.
template <class T>
View<const T, 2> by_offsets(const T* image, int64_t size) {
  return {image, {size, size}, {1, 1}};
}

template <class T>
View<const T, 1> first_of(const std::vector<T>& values, int64_t count) {
  return {values.data(), {count}};
}

}  // namespace

void FloatConv::State::copy_padded(const float* x, int64_t count, float* copy) const {
  const View<const float, 4> from(x, {count, image[0], image[1], image[2]});
  const View<float, 4> to(copy, {count, padded[0], padded[1], padded[2]});
  float* filled = copy;
  for (int64_t n = 0; n < count; ++n) {
    for (const layers::PaddedAxis::Run& rows : copied_rows) {
      for (int64_t y = 0; y < rows.count; ++y) {
        for (const layers::PaddedAxis::Run& columns : copied_columns) {
          float* start = &to(n, rows.to + y, columns.to, 0);
          std::fill(filled, start, options.pad_value);
          filled = std::copy_n(&from(n, rows.from + y, columns.from, 0), columns.count * image[2],
                               start);
        }
      }
    }
  }
  std::fill(filled, copy + count * product(padded) + filter_multiple, options.pad_value);
}

void FloatConv::State::run_group(runtime::Call& call, const float* x, int64_t size, int64_t group,
                                 int64_t first, int64_t count, float* result) const {
  const int64_t filters = out[2] / groups();
  const auto run = [&](const View<const float, 3>& weights, int64_t filter, int64_t width) {
    const int64_t channel = is_depthwise ? filter : group * (image[2] / groups());
    const ShapeClass by_width =
        width <= narrow_tile ? ShapeClass::few_columns : ShapeClass::general;
    call.run(is_depthwise ? kernels::float_conv_depthwise : kernels::float_conv,
             count <= few_rows ? ShapeClass::few_rows : by_width,
             by_offsets(x + channel, size - channel),
             View<const int32_t, 1>(row_offsets).slice(0, first, count),
             View<const int32_t, 1>(depth_offsets), weights,
             View<float, 2>(result + first * out[2] + group * filters + filter, {count, width},
                            {out[2], 1}));
  };
  // Threads that share the filters would have to wait for each other before the tail.
  const int64_t tail = panels.tail();
  if (tail > 0 && call.isa() == Isa::avx2 && call.threads() == 1 && count > few_rows) {
    run(panels.view(group), 0, filters - filters % layers::Panels::width);
    run(panels.tail_view(group), filters - tail, tail);
  } else {
    run(panels.view(group), 0, filters);
  }
}

void FloatConv::State::run_floats(runtime::Call& call, const float* x, int64_t count,
                                  float* result) const {
  const int64_t rows = count * pixels();
  const int64_t size = count * product(padded) + (is_depthwise ? filter_multiple : 0);
  int64_t block = most_block_rows;
  if (const int64_t parts = int64_t{4} * call.threads(); call.threads() > 1) {
    // Where rows are too few to share evenly, or weights are large, the threads share the groups or
    // the filters.
    const int64_t share = rows / parts;
    const bool shares_filters =
        2 * share < least_block_rows ||
        (panels.bytes() >= large_weight_bytes && out[2] >= parts * layers::Panels::width);
    block = shares_filters
                ? rows
                : std::clamp(share - share % least_block_rows, least_block_rows, most_block_rows);
  }
  call.for_each_task(ceil_div(rows, block), [&](int64_t index, runtime::Call& block_call) {
    const int64_t first = index * block;
    block_call.for_each(groups(), [&](int64_t group, runtime::Call& its_call) {
      run_group(its_call, x, size, group, first, std::min(block, rows - first), result);
    });
  });
}

template <class Group, class Kernel, class... Arguments>
void FloatConv::State::run_thresholded(runtime::Call& call, Kernel kernel,
                                       const View<uint32_t, 2>& words,
                                       const Arguments&... arguments) const {
  constexpr int64_t width = 8 * sizeof(Group);
  const int64_t rows = words.extent(0), stride = words.extent(1) * 32 / width;
  const int64_t count = round_up(out[2], width) / width;
  if (count != stride) {
    std::fill_n(words.data(), rows * words.extent(1), 0);
  }
  call.run(kernel, ShapeClass::general, arguments...,
           View<const Group, 1>(reinterpret_cast<const Group*>(flip.data()), {count}),
           View<Group, 2>(reinterpret_cast<Group*>(words.data()), {rows, count}, {stride, 1}));
}

void FloatConv::State::run_bits(runtime::Call& call, const float* x, int64_t count, uint32_t* pairs,
                                uint32_t* result) const {
  const int64_t rows = count * pixels(), size = count * product(padded);
  const View<uint32_t, 2> words(result, {rows, packed_words(out[2])});
  if (for_pixels.has_value()) {
    std::array<uint32_t, PixelFilters::zero_points.size()> seen{};
    call.run(kernels::survey_pixels, ShapeClass::general, View<const float, 1>(x, {size}),
             View<uint32_t, 1>(seen));
    const size_t kind = seen[0] <= UINT8_MAX ? 0 : 1;
    if (seen[kind] <= UINT8_MAX) {
      call.run(kernels::pair_pixels, ShapeClass::general, View<const float, 2>(x, {1, size}),
               PixelFilters::zero_points[kind], View<uint32_t, 2>(pairs, {1, size}));
      const auto run = [&]<class Group>(auto kernel, Group /*type*/) {
        run_thresholded<Group>(
            call, kernel, words,
            by_offsets(reinterpret_cast<const uint8_t*>(pairs), size * pixel_pair_bytes),
            first_of(pair_row_offsets, rows), View<const int32_t, 1>(for_pixels->depth_offsets),
            for_pixels->view(), View<const int16_t, 1>(for_pixels->start),
            View<const int16_t, 1>(for_pixels->levels[kind]));
      };
      // On a Zen 3, a narrow tile takes two thirds of the time of a wide one.
      return out[2] <= 16 ? run(kernels::pixel_conv_bits_16, uint16_t{})
                          : run(kernels::pixel_conv_bits_32, uint32_t{});
    }
  }
  const auto run = [&]<class Group>(auto kernel, Group /*type*/) {
    run_thresholded<Group>(call, kernel, words, by_offsets(x, size), first_of(row_offsets, rows),
                           View<const int32_t, 1>(depth_offsets), panels.view(0),
                           View<const float, 1>(levels));
  };
  if (out[2] <= narrow_tile) {
    run(kernels::float_conv_bits_8, uint8_t{});
  } else if (out[2] > 16 && out[2] <= 24) {
    run(kernels::float_conv_bits_24, uint32_t{});
  } else {
    run(kernels::float_conv_bits_16, uint16_t{});
  }
}

void FloatConv::run(const FloatImages& x, const AnyView& out, std::span<std::byte> scratch,
                    const Context& context) const {
  const State& s = *state_;
  const bool gives_bits = !s.levels.empty();
  const int64_t batch = x.extent(0), width = gives_bits ? packed_words(s.out[2]) : s.out[2];
  Checks checks("conv", context);
  checks.require_cpu();
  if (const Type type = gives_bits ? type_of<uint32_t> : type_of<float>; out.type() != type) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()), " but must have type ",
                to_string(type));
  }
  checks.shape({"x", x}, std::array{batch, s.image[0], s.image[1], s.image[2]});
  checks.shape({"out", out}, std::array{batch, s.out[0], s.out[1], width});
  if (std::ssize(scratch) < scratch_bytes()) {
    checks.fail(ErrorCode::bad_shape, "scratch has ", scratch.size(), " bytes but must have ",
                scratch_bytes());
  }
  const View<float, 1> copy(reinterpret_cast<float*>(scratch.data()), {scratch_bytes() / 4});
  checks.output({"scratch", copy});
  checks.input({"x", x});
  checks.output({"out", out});
  checks.input({"x", x});
  checks.input({"scratch", copy});
  check_dense(checks, "x", x);
  check_dense(checks, "out", out);

  // Bundles that need no scratch can run side by side.
  const bool are_independent = scratch_bytes() == 0;
  const int64_t images_at_once = are_independent ? batch : std::min(batch, s.bundle);
  const int64_t filters = s.groups() * round_up(s.out[2] / s.groups(), narrow_tile);
  const double products = static_cast<double>(images_at_once * s.pixels()) *
                          static_cast<double>(filters) *
                          static_cast<double>(std::ssize(s.depth_offsets) + products_per_sum);
  const double nanoseconds = nanoseconds_per_product * products / (has_pixel_kernel() ? 4 : 1);
  runtime::Call call(context, layers::nanoseconds_on(context, nanoseconds));
  auto* pairs = reinterpret_cast<uint32_t*>(copy.data() + s.copy_floats());
  uint32_t* planes = pairs + s.pair_words();
  const int64_t out_size = s.out[0] * s.out[1] * width;
  const auto run_bundle = [&](int64_t index, runtime::Call& its_call) {
    const int64_t first = index * s.bundle, count = std::min(s.bundle, batch - first);
    const float* images = x.data() + first * product(s.image);
    if (s.is_copied) {
      s.copy_padded(images, count, copy.data());
      images = copy.data();
    }
    if (!gives_bits) {
      return s.run_floats(its_call, images, count,
                          static_cast<float*>(out.data()) + first * out_size);
    }
    uint32_t* words = static_cast<uint32_t*>(out.data()) + first * out_size;
    s.run_bits(its_call, images, count, pairs, s.cells() > 1 ? planes : words);
    if (s.cells() > 1) {
      its_call.run(kernels::pool_planes, ShapeClass::general,
                   View<const uint32_t, 3>(planes, {count, s.cells(), out_size}),
                   View<const uint32_t, 1>(s.pooled_flip),
                   View<uint32_t, 2>(words, {count, out_size}));
    }
  };
  const int64_t bundles = ceil_div(batch, s.bundle);
  // A few long bundles are better shared one by one.
  const bool is_spread =
      are_independent && (bundles >= int64_t{4} * call.threads() || bundles % call.threads() == 0 ||
                          nanoseconds < long_bundle_nanoseconds * static_cast<double>(bundles));
  call.for_each_task(bundles, run_bundle, is_spread ? 2 : INT64_MAX);
}

}  // namespace sylvite
