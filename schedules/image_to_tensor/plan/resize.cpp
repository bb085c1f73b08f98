// Resizes on the CPU. The generic route blends rows first, as that is done in whole vectors and
// leaves less to pick from.
#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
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

/// The band of blended rows stays in the second cache. Shorter rows would hinder prefetching.
constexpr int64_t band_row_floats = 12'288, band_columns = 1024;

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

  [[nodiscard]] const std::vector<int32_t>& first() const { return first_; }
  [[nodiscard]] const std::vector<float>& weights() const { return weight_; }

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

/// The part of a call that the image covers.
template <class Pixel>
struct Frame {
  View<const Pixel, 4> image;
  View<float, 4> out;
  const Sources &down, &across;
  const ImageOptions& options;
  bool swap_rb;

  /// (y, c, x), as the kernels take it.
  [[nodiscard]] View<float, 3> planes(int64_t n, Range y, Range x, Range c) const {
    return {&out(n, y.first, x.first, c.first),
            {y.count, c.count, x.count},
            {out.stride(rows), out.stride(channels), 1}};
  }

  [[nodiscard]] bool has_dense_pixels(int64_t count) const {
    return image.stride(columns) == count && (count == 1 || image.stride(channels) == 1);
  }

  /// For these columns, and one image at a time.
  [[nodiscard]] Tiling<4> tiles(const Call& call, Range x) const {
    Tiling<4> tiling({out.extent(images), out.extent(rows), x.count, out.extent(channels)});
    tiling.cut(images, 1);
    tiling.cut_evenly(rows, call.threads() > 1 ? 16 : 128, resized_rows);
    return tiling;
  }
};

/// Writes the columns whose pairs can be loaded without leaving the row, and returns their number.
int64_t pick_pairs(Call& call, const Frame<uint8_t>& f) {
  const int64_t count = f.image.extent(channels), row_bytes = count * f.image.extent(columns);
  if (count > resized_channels || !f.has_dense_pixels(count)) {
    return 0;
  }
  std::vector<int32_t> offsets = f.across.first();
  for (int32_t& offset : offsets) {
    offset *= static_cast<int32_t>(count);
  }
  const int64_t width = std::ranges::upper_bound(offsets, row_bytes - pair_bytes) - offsets.begin();
  if (width < least_picked_columns || !routes::image_to_tensor::picked_pairs.take()) {
    return 0;
  }
  const Statistics<resized_channels> statistics(f.options, {0, count});
  Tiling<4> tiles = f.tiles(call, {0, width});
  tiles.cut(columns, most_picked_columns - least_picked_columns);
  tiles.for_each(call, [&](const Tiling<4>::Tile& tile, Call& inner) {
    auto [n, y, x, c] = tile;
    // A last tile that would be too narrow is left to the one before it.
    if (x.count < least_picked_columns) {
      return;
    }
    x.count = width - x.end() < least_picked_columns ? width - x.first : x.count;
    f.down.run(inner, kernels::pick_pairs_to_tensor, y,
               View<const int32_t, 1>(&offsets[x.first], {x.count}),
               View<const float, 1>(&f.across.weights()[x.first], {x.count}),
               View<const uint8_t, 2>(&f.image(n.first, 0, 0, 0), {f.image.extent(rows), row_bytes},
                                      {f.image.stride(rows), 1}),
               static_cast<float>(f.options.scale), View<const float, 1>(statistics.mean),
               View<const float, 1>(statistics.deviation), f.swap_rb, f.planes(n.first, y, x, c));
  });
  return width;
}

/// Writes the columns `xs`.
template <class Pixel, class Kernel>
void blend_in_two_passes(Call& call, const Frame<Pixel>& f, Range xs, const Resizing& job,
                         Kernel blend_rows) {
  routes::image_to_tensor::resize_generic.note();
  const View<const Pixel, 4>& image = f.image;
  // Planes are taken one at a time, so that their rows are dense too.
  const bool is_planar = image.stride(columns) == 1;
  Tiling<4> tiles = f.tiles(call, xs);
  tiles.cut(channels, is_planar ? 1 : resized_channels);
  const int64_t row_floats = f.across.cells(xs).count * tiles.tile()[channels];
  tiles.cut_evenly(columns, std::min(xs.count * band_row_floats / row_floats, band_columns));

  tiles.for_each(call, [&](const Tiling<4>::Tile& tile, Call& inner) {
    const Range n = tile[images], y = tile[rows], c = tile[channels];
    const Range x{xs.first + tile[columns].first, tile[columns].count}, read = f.across.cells(x);
    const int64_t source = f.swap_rb && is_planar && c.first < 3 ? 2 - c.first : c.first;
    const int64_t length = read.count * c.count;
    // A dense row is taken as one wide pixel.
    const bool is_dense = f.has_dense_pixels(c.count);
    const int64_t width = is_dense ? 1 : read.count, depth = is_dense ? length : c.count;
    const View<const Pixel, 4> pixels(
        &image(n.first, 0, read.first, source), {1, image.extent(rows), width, depth},
        {0, image.stride(rows), image.stride(columns), is_dense ? 1 : image.stride(channels)});

    const int64_t most_rows = std::min(round_up(ceil_div(1024, length), resized_rows), y.count);
    Scratch<float> band(most_rows * length + resized_channels);
    const Statistics<resized_channels> statistics(f.options, c);
    const auto blend_columns =
        job.antialias ? kernels::filter_columns_to_tensor : kernels::blend_columns_to_tensor;
    for (Range part{y.first, 0}; part.first < y.end(); part.first = part.end()) {
      part.count = std::min(most_rows, y.end() - part.first);
      // The lanes after the last pixel are dropped, but must not be slow subnormals.
      std::fill_n(band.data() + part.count * length, resized_channels, 0.0F);
      f.down.run(inner, blend_rows, part, pixels, job.flip(),
                 band.view(std::array{int64_t{1}, part.count, width, depth}));
      f.across.run(inner, blend_columns, x,
                   View<const float, 4>(band.data(), {1, part.count, read.count, resized_channels},
                                        {0, length, c.count, 1}),
                   static_cast<int32_t>(read.first), static_cast<float>(f.options.scale),
                   View<const float, 1>(statistics.mean),
                   View<const float, 1>(statistics.deviation), f.swap_rb && !is_planar,
                   f.planes(n.first, part, x, c));
    }
  });
}

template <class Pixel, class Kernel>
void resize_pixels(Call& call, const Resizing& job, const ImageOptions& options,
                   Kernel blend_rows) {
  const Range ys = covered(job.down, job.out.extent(rows));
  const Range xs = covered(job.across, job.out.extent(columns));
  fill_border(call, job.out, ys, xs, options);
  const Sources down(job.down, {ys.first - job.down.offset, ys.count}, job.antialias);
  const Sources across(job.across, {xs.first - job.across.offset, xs.count}, job.antialias);
  Frame<Pixel> f{job.pixels<Pixel>(),
                 job.out.slice(rows, ys.first, ys.count).slice(columns, xs.first, xs.count),
                 down,
                 across,
                 options,
                 options.swap_rb};
  // Pixels seen backwards, as image[..., ::-1] gives them, are dense pixels with a swap.
  if (auto strides = job.strides; job.extents[channels] == 3 && strides[channels] == -1) {
    strides[channels] = 1;
    f.image = {f.image.data() - 2, job.extents, strides};
    f.swap_rb = !f.swap_rb;
  }
  int64_t done = 0;
  if constexpr (std::is_same_v<Pixel, uint8_t>) {
    done = job.antialias ? 0 : pick_pairs(call, f);
  }
  if (done < xs.count) {
    blend_in_two_passes(call, f, {done, xs.count - done}, job, blend_rows);
  }
}

}  // namespace

void resize(Call& call, const Resizing& job, const ImageOptions& options) {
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
