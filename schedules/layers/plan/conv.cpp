// Runs a ConvPlan.
#include "schedules/layers/plan/conv.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/layers.h"
#include "runtime/call.h"
#include "schedules/layers/plan.h"
#include "schedules/plan/tiling.h"

namespace sylvite::layers {
namespace {

using runtime::ShapeClass;

constexpr double nanoseconds_per_product = 0.025;
/// Starting and storing a sum takes as long as this many products.
constexpr int64_t products_per_sum = 4;
/// Most heights of a kernel's tile divide this.
constexpr int64_t least_block_rows = 24;
/// From here on, sharing one sub-batch among threads is worth the wait at its end.
constexpr double long_sub_batch_nanoseconds = 25'000;

/// The kernels index an image by two offsets, each of which may reach over all of it.
template <class T>
View<const T, 2> by_offsets(const T* image, int64_t size) {
  return {image, {size, size}, {1, 1}};
}

}  // namespace

ConvPlan::SubBatch ConvPlan::pad(const FloatImages& x, std::span<const CopiedAxis::Segment> rows,
                                 int64_t height, int64_t windows, float* copy) const {
  const int64_t channels = image_[2], size = x.extent(0) * height * padded_[1] * channels;
  if (copy_floats_ == 0) {
    return {x.data(), windows, size};
  }
  const View<float, 4> to(copy, {x.extent(0), height, padded_[1], channels});
  float* filled = copy;
  for (int64_t n = 0; n < x.extent(0); ++n) {
    for (const CopiedAxis::Segment& segment : rows) {
      for (int64_t y = 0; y < segment.count; ++y) {
        for (const CopiedAxis::Segment& columns : copied_columns_) {
          float* start = &to(n, segment.to + y, columns.to, 0);
          std::fill(std::exchange(filled, start), start, pad_value_);
          const int64_t run = x.stride(2) == channels ? columns.count : 1;
          for (int64_t done = 0; done < columns.count; done += run) {
            filled = std::copy_n(&x(n, segment.from + y, columns.from + done, 0), run * channels,
                                 filled);
          }
        }
      }
    }
  }
  std::fill(filled, copy + size + filter_multiple, pad_value_);
  return {copy, windows, size + (is_depthwise_ ? filter_multiple : 0)};
}

Product ConvPlan::product_of(const SubBatch& in, int64_t first_window) const {
  return {in.x,           in.size,          {row_offsets_.data(), {in.windows}},
          depth_offsets_, panels_->view(0), is_depthwise_,
          first_window};
}

/// The depthwise route counts all the channels as one group.
void ConvPlan::run_group(runtime::Call& call, const SubBatch& in, int64_t groups, int64_t group,
                         const Range& rows, const View<float, 2>& out) const {
  const bool by_channel = groups != groups_;
  const bool has_few_rows = rows.count <= thresholds::layers::conv_few_rows(call.isa());
  const int64_t filters = filters_ / groups;
  const auto run = [&](const View<const float, 3>& weights, int64_t first, int64_t count) {
    const int64_t channel = by_channel ? first : group * (image_[2] / groups);
    const ShapeClass by_width =
        count <= thresholds::layers::conv_few_filters(call.isa()) ? ShapeClass::few_columns : ShapeClass::general;
    call.run(by_channel ? kernels::float_conv_depthwise : kernels::float_conv,
             has_few_rows ? ShapeClass::few_rows : by_width,
             by_offsets(in.x + channel, in.size - channel),
             View<const int32_t, 1>(row_offsets_).slice(0, rows.first, rows.count),
             View<const int32_t, 1>(depth_offsets_), weights,
             out.slice(0, rows.first, rows.count).slice(1, group * filters + first, count));
  };
  if (is_depthwise_ && !by_channel) {
    return run(panels_->one_filter(group), 0, 1);
  }
  // Threads that share the filters would have to wait for each other before the tail.
  if (const int64_t tail = panels_->tail(); tail > 0 && call.isa() == Isa::avx2 &&
                                           call.threads() == 1 && !has_few_rows &&
                                           routes::layers::conv_tail.take()) {
    run(panels_->view(group), 0, filters - filters % FilterPanels::width);
    return run(panels_->tail_view(group), filters - tail, tail);
  }
  run(panels_->view(group), 0, filters);
}

void ConvPlan::run_floats(runtime::Call& call, const SubBatch& in, const View<float, 2>& out) const {
  const int64_t groups = is_depthwise_ && routes::layers::conv_depthwise.take() ? 1 : groups_;
  if (groups == groups_) {
    routes::layers::generic.note();
  }
  const int64_t rows = in.windows;
  int64_t block = thresholds::layers::conv_block_rows(call.isa());
  if (const int64_t parts = int64_t{4} * call.threads(); call.threads() > 1) {
    // The threads share the groups or the filters if the rows are too few to share evenly, or if
    // each block would read the weights from beyond the cache.
    const int64_t share = rows / parts;
    const bool shares_filters = 2 * share < least_block_rows ||
                                (has_large_weights_ && filters_ >= parts * FilterPanels::width);
    const int64_t even_share = std::max(share - share % least_block_rows, least_block_rows);
    block = shares_filters ? rows : std::min(even_share, block);
  }
  Tiling<1>({rows}, {block}).for_each(call, [&](const auto& tile, runtime::Call& block_call) {
    block_call.for_each(groups, [&](int64_t group, runtime::Call& inner) {
      run_group(inner, in, groups, group, tile[0], out);
    });
  });
}

template <class Bits, class Kernel, class... Arguments>
void ConvPlan::run_thresholded(runtime::Call& call, Kernel kernel, const View<uint32_t, 2>& out,
                               const Arguments&... arguments) const {
  constexpr int64_t width = 8 * sizeof(Bits);
  const int64_t rows = out.extent(0), stride = out.extent(1) * 32 / width;
  const int64_t count = ceil_div(filters_, width);
  if (count != stride) {
    std::fill_n(out.data(), rows * out.extent(1), 0);  // The kernel leaves the end of each row.
  }
  call.run(kernel, ShapeClass::general, arguments...,
           View<const Bits, 1>(reinterpret_cast<const Bits*>(flip_.data()), {count}),
           View<Bits, 2>(reinterpret_cast<Bits*>(out.data()), {rows, count}, {stride, 1}));
}

bool ConvPlan::run_pixels(runtime::Call& call, const SubBatch& in, const PixelFilters& filters,
                          uint32_t* pairs, const View<uint32_t, 2>& out) const {
  std::array<uint32_t, PixelFilters::zero_points.size()> seen{};
  call.run(kernels::survey_pixels, ShapeClass::general, View<const float, 1>(in.x, {in.size}),
           View<uint32_t, 1>(seen));
  const size_t kind = seen[0] <= UINT8_MAX ? 0 : 1;
  if (seen[kind] > UINT8_MAX) {
    return false;
  }
  routes::layers::conv_pixels.note();
  call.run(kernels::pair_pixels, ShapeClass::general, View<const float, 2>(in.x, {1, in.size}),
           PixelFilters::zero_points[kind], View<uint32_t, 2>(pairs, {1, in.size}));
  const auto run = [&]<class Bits>(auto kernel, Bits /*type*/) {
    run_thresholded<Bits>(
        call, kernel, out,
        by_offsets(reinterpret_cast<const uint8_t*>(pairs), in.size * pixel_pair_bytes),
        View<const int32_t, 1>(pair_row_offsets_.data(), {out.extent(0)}),
        View<const int32_t, 1>(filters.depth_offsets), filters.view(),
        View<const int16_t, 1>(filters.start), View<const int16_t, 1>(filters.levels[kind]));
  };
  if (filters_ <= 16 && routes::layers::conv_pixels_16.take()) {
    run(kernels::pixel_conv_bits_16, uint16_t{});
  } else {
    run(kernels::pixel_conv_bits_32, uint32_t{});
  }
  return true;
}

void ConvPlan::run_bits(runtime::Call& call, const SubBatch& in, uint32_t* pairs,
                        uint32_t* out) const {
  const int64_t rows = in.windows;
  const View<uint32_t, 2> words(out, {rows, output_[2]});
  if (for_pixels_.has_value() && routes::layers::conv_pixels.is_on() &&
      run_pixels(call, in, *for_pixels_, pairs, words)) {
    return;
  }
  const auto run = [&]<class Bits>(auto kernel, Bits /*type*/) {
    run_thresholded<Bits>(call, kernel, words, by_offsets(in.x, in.size),
                          View<const int32_t, 1>(row_offsets_.data(), {rows}),
                          View<const int32_t, 1>(depth_offsets_), panels_->view(0),
                          View<const float, 1>(levels_));
  };
  if (filters_ <= 8 && routes::layers::conv_bits_8.take()) {
    run(kernels::float_conv_bits_8, uint8_t{});
  } else if (filters_ > 16 && filters_ <= 24 && routes::layers::conv_bits_24.take()) {
    run(kernels::float_conv_bits_24, uint32_t{});
  } else {
    routes::layers::generic.note();
    run(kernels::float_conv_bits_16, uint16_t{});
  }
}

double ConvPlan::nanoseconds(int64_t windows) const {
  const int64_t groups = is_depthwise_ ? 1 : groups_;
  const double products = static_cast<double>(windows) *
                          static_cast<double>(groups * round_up(filters_ / groups, narrow_tile)) *
                          static_cast<double>(std::ssize(depth_offsets_) + products_per_sum);
  return nanoseconds_per_product * products / (has_pixel_kernel() ? 4 : 1);
}

void ConvPlan::run_band(const FloatImages& x, int64_t top, const View<float, 4>& out,
                        float* scratch, const Context& context, const ProductWriter& write) const {
  const int64_t count = out.extent(1) * out.extent(2);
  runtime::Call call(context, nanoseconds_on(context, nanoseconds(count)));
  const std::array rows = {CopiedAxis::Segment{0, top, x.extent(1)}};
  const SubBatch in = pad(x, rows, axes_[0].span(out.extent(1)), count, scratch);
  write ? write(call, product_of(in, 0))
        : run_floats(call, in, {out.data(), {count, filters_}, {out.stride(2), 1}});
}

void ConvPlan::run(const FloatImages& x, void* out, int64_t pitch, float* scratch,
                   const Context& context, const ProductWriter& write) const {
  const int64_t batch = x.extent(0), out_size = output_[0] * output_[1] * pitch;
  // Sub-batches that need no scratch memory can run side by side.
  const bool are_independent = scratch_bytes() == 0;
  const double time = nanoseconds((are_independent ? batch : std::min(batch, sub_batch_)) * windows());
  runtime::Call call(context, nanoseconds_on(context, time));

  auto* pairs = reinterpret_cast<uint32_t*>(scratch + copy_floats_);
  uint32_t* planes = pairs + pair_words_;
  const auto run_sub_batch = [&](int64_t index, runtime::Call& inner) {
    const int64_t first = index * sub_batch_, images = std::min(sub_batch_, batch - first);
    const SubBatch in =
        pad(x.slice(0, first, images), copied_rows_, padded_[0], images * windows(), scratch);
    if (write) {
      return write(inner, product_of(in, first * windows()));
    }
    if (!gives_bits()) {
      return run_floats(
          inner, in,
          {static_cast<float*>(out) + first * out_size, {in.windows, filters_}, {pitch, 1}});
    }
    uint32_t* words = static_cast<uint32_t*>(out) + first * out_size;
    run_bits(inner, in, pairs, pool_cells() > 1 ? planes : words);
    if (pool_cells() > 1) {
      inner.run(kernels::pool_planes, ShapeClass::general,
                View<const uint32_t, 3>(planes, {images, pool_cells(), out_size}),
                View<const uint32_t, 1>(plane_flip_), View<uint32_t, 2>(words, {images, out_size}));
    }
  };
  // A few long sub-batches would leave threads idle, so then all the threads share each in turn.
  const int64_t count = ceil_div(batch, sub_batch_);
  const bool is_spread =
      are_independent && (count >= int64_t{4} * call.threads() || count % call.threads() == 0 ||
                          time < long_sub_batch_nanoseconds * static_cast<double>(count));
  call.for_each_task(count, run_sub_batch, is_spread ? 2 : INT64_MAX);
}

}  // namespace sylvite::layers
