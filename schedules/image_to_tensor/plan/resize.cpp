// Resizes on the CPU. Rows are blended first, as that is done in whole vectors and leaves less to
// pick from. The band of floats that this gives stays in the first cache.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "generators/image_to_tensor/layout.h"
#include "kernels/image_to_tensor.h"
#include "schedules/image_to_tensor/plan.h"
#include "schedules/image_to_tensor/plan/arguments.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite::imaging {
namespace {

using runtime::Call;
constexpr auto general = runtime::ShapeClass::general;

constexpr int64_t band_floats = 6144;

/// What each of some positions along an axis reads.
class Sources {
 public:
  Sources(const ResizedAxis<int64_t>& axis, Range positions, bool antialias)
      : taps_(antialias ? axis.most_taps() : 1),
        antialias_(antialias),
        first_(positions.count),
        other_(positions.count),
        weight_(positions.count * taps_) {
    const auto quotient = [](int64_t part, int64_t whole) {
      return static_cast<float>(part) / static_cast<float>(whole);
    };
    for (int64_t i = 0; i < positions.count; ++i) {
      const int64_t position = positions.first + i;
      if (antialias) {
        const auto [first, end, total] = axis.triangle(position);
        first_[i] = static_cast<int32_t>(first);
        other_[i] = static_cast<int32_t>(end - first);
        for (int64_t cell = first; cell < end; ++cell) {
          weight_[i * taps_ + cell - first] = quotient(axis.height(position, cell), total);
        }
      } else {
        const auto [first, second, past_first] = axis.pair(position);
        first_[i] = static_cast<int32_t>(first);
        other_[i] = static_cast<int32_t>(second);
        weight_[i] = quotient(past_first, axis.cell_size());
      }
    }
  }

  /// The cells that these entries read.
  [[nodiscard]] Range cells(Range part) const {
    const int64_t last = part.end() - 1;
    return {first_[part.first],
            other_[last] + (antialias_ ? first_[last] : 1) - first_[part.first]};
  }

  /// Runs a kernel whose first inputs are the BlendInputs of generators/image_to_tensor.
  template <class Kernel, class... Arguments>
  void run(Call& call, Kernel kernel, Range part, const Arguments&... arguments) const {
    call.run(kernel, general, View<const int32_t, 1>(&first_[part.first], {part.count}),
             View<const int32_t, 1>(&other_[part.first], {part.count}),
             View<const float, 2>(&weight_[part.first * taps_], {part.count, taps_}), arguments...);
  }

 private:
  int64_t taps_;
  bool antialias_;
  std::vector<int32_t> first_, other_;
  std::vector<float> weight_;
};

/// The part of an axis of the tensor that the image covers.
Range covered(const Placed& axis, int64_t extent) {
  const int64_t first = std::max<int64_t>(axis.offset, 0);
  return {first, std::min(axis.offset + axis.positions, extent) - first};
}

void fill_border(Call& call, const View<float, 4>& out, Range ys, Range xs,
                 const ImageOptions& options) {
  const auto [count, height, width, planes] = out.extents();
  if (ys.count == height && xs.count == width) {
    return;
  }
  // As a volatile, the product is rounded before the subtraction.
  const volatile float scaled = options.fill * static_cast<float>(options.scale);
  call.for_each_task(count * planes, [&](int64_t index, Call& /*inner*/) {
    const int64_t n = index / out.extent(channels), c = index % out.extent(channels);
    const Statistics<1> statistics(options, {c, 1});
    const float value = (scaled - statistics.mean[0]) / statistics.deviation[0];
    for (int64_t y = 0; y < out.extent(rows); ++y) {
      const Range kept = y >= ys.first && y < ys.end() ? xs : Range{};
      float* row = &out(n, y, 0, c);
      std::fill(row, row + kept.first, value);
      std::fill(row + kept.end(), row + out.extent(columns), value);
    }
  });
}

template <class Pixel, class Kernel>
void resize_pixels(Call& call, const Resizing& job, const ImageOptions& options,
                   Kernel blend_rows) {
  View<const Pixel, 4> image = job.pixels<Pixel>();
  const Range ys = covered(job.down, job.out.extent(rows));
  const Range xs = covered(job.across, job.out.extent(columns));
  fill_border(call, job.out, ys, xs, options);
  const View<float, 4> out =
      job.out.slice(rows, ys.first, ys.count).slice(columns, xs.first, xs.count);
  const Sources down(job.down, {ys.first - job.down.offset, ys.count}, job.antialias);
  const Sources across(job.across, {xs.first - job.across.offset, xs.count}, job.antialias);

  // Pixels seen backwards, as image[..., ::-1] gives them, are dense pixels with a swap.
  bool swap_rb = options.swap_rb;
  if (image.extent(channels) == 3 && image.stride(channels) == -1) {
    auto strides = image.strides();
    strides[channels] = 1;
    image = {image.data() - 2, image.extents(), strides};
    swap_rb = !swap_rb;
  }
  // Planes are taken one at a time, so that their rows are dense too.
  const int64_t group = image.stride(columns) == 1 ? 1 : resized_channels;
  Tiling<4> tiles(out.extents());
  tiles.cut(images, 1);
  tiles.cut(channels, group);
  const int64_t row_floats = across.cells({0, xs.count}).count * tiles.tile()[channels];
  tiles.cut_evenly(columns,
                   std::min<int64_t>(xs.count * band_floats / row_floats, max_resized_columns));
  tiles.cut_evenly(rows, call.threads() > 1 ? 16 : 256);

  tiles.for_each(call, [&](const Tiling<4>::Tile& tile, Call& inner) {
    const auto [n, y, x, c] = tile;
    const Range read = across.cells(x);
    const int64_t source = swap_rb && group == 1 && c.first < 3 ? 2 - c.first : c.first;
    const Pixel* corner = &image(n.first, 0, read.first, source);
    const int64_t length = read.count * c.count;
    // A dense row is taken as one wide pixel.
    const bool is_dense =
        image.stride(columns) == c.count && (c.count == 1 || image.stride(channels) == 1);
    const int64_t width = is_dense ? 1 : read.count, depth = is_dense ? length : c.count;
    const View<const Pixel, 4> pixels(
        corner, {1, image.extent(rows), width, depth},
        {0, image.stride(rows), image.stride(columns), is_dense ? 1 : image.stride(channels)});

    const int64_t most_rows = std::clamp<int64_t>(band_floats / length, 1, y.count);
    Scratch<float, band_floats + 256> band(most_rows * length + resized_channels);
    const Statistics<resized_channels> statistics(options, c);
    for (Range part{y.first, 0}; part.first < y.end(); part.first = part.end()) {
      part.count = std::min(most_rows, y.end() - part.first);
      // The lanes after the last pixel are dropped, but must not be slow subnormals.
      std::fill_n(band.data() + part.count * length, resized_channels, 0.0F);
      down.run(inner, blend_rows, part, pixels, job.flip(),
               band.view(std::array{int64_t{1}, part.count, width, depth}));
      across.run(
          inner,
          job.antialias ? kernels::filter_columns_to_tensor : kernels::blend_columns_to_tensor, x,
          View<const float, 4>(band.data(), {1, part.count, read.count, resized_channels},
                               {0, length, c.count, 1}),
          static_cast<int32_t>(read.first), static_cast<float>(options.scale),
          View<const float, 1>(statistics.mean), View<const float, 1>(statistics.deviation),
          swap_rb && group > 1,
          View<float, 3>(&out(n.first, part.first, x.first, c.first),
                         {part.count, c.count, x.count},
                         {out.stride(rows), out.stride(channels), 1}));
    }
  });
}

}  // namespace

void resize(Call& call, const Resizing& job, const ImageOptions& options) {
  routes::image_to_tensor::resize_generic.note();
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return resize_on_gpu(call, job, options);
    }
  }
  using namespace kernels;
  const bool filters = job.antialias;
  if (job.type.bytes == 1) {
    resize_pixels<uint8_t>(call, job, options, filters ? filter_rows_uint8 : blend_rows_uint8);
  } else if (job.type.bytes == 2) {
    resize_pixels<uint16_t>(call, job, options, filters ? filter_rows_uint16 : blend_rows_uint16);
  } else {
    resize_pixels<float>(call, job, options, filters ? filter_rows_float32 : blend_rows_float32);
  }
}

}  // namespace sylvite::imaging
