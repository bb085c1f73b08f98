#include "schedules/binary_conv/plan/outputs.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/binary_conv.h"
#include "schedules/plan/scratch.h"

namespace sylvite {
namespace {

/// Evenly spaced pixels of a block, which a kernel can take as the rows of a matrix.
struct PixelRun {
  int64_t first;  ///< Within the block.
  Loop loop;
  LoopOffsets start;

  template <class T>
  [[nodiscard]] View<T, 2> of(const View<T, 4>& out, Range columns) const {
    return {out.data() + start.out + columns.first, {loop.extent, columns.count}, {loop.out, 1}};
  }
};

template <class Visit>
void for_each_run(const CountedBlock& block, const LoopNest<3>& loops, const Visit& visit) {
  for (int64_t first = 0; first < block.pixels.count;) {
    const int64_t pixel = block.pixels.first + first;
    Loop loop = loops.or_single(0);
    const bool is_first_run = pixel < loop.extent;  // It spares dense arrays all divisions.
    const LoopOffsets start =
        is_first_run ? LoopOffsets{pixel * loop.in, pixel * loop.out} : loops.offsets_at(pixel);
    loop.extent = std::min(block.pixels.count - first,
                           loop.extent - (is_first_run ? pixel : pixel % loop.extent));
    visit(PixelRun{first, loop, start});
    first += loop.extent;
  }
}

/// Runs an output kernel on the block's filters, from its filter number `skipped` on.
template <class Kernel, class... Rest>
void finish(runtime::Call& call, Kernel kernel, const CountedBlock& block, const PixelRun& run,
            int64_t skipped, const Rest&... rest) {
  const FilterLayout& filters = block.layer.filters;
  const int64_t cells = block.layer.pool_cells(), width = block.counts.extent(2) - skipped;
  const int64_t first = run.first * cells, windows = run.loop.extent * cells;
  call.run(kernel, runtime::ShapeClass::general,
           block.counts.slice(1, first, windows).slice(2, skipped, width),
           static_cast<int32_t>(filters.counted_bits()), filters.counts_twice(),
           block.tap_sums.slice(1, skipped, width), block.corners.slice(0, first, windows),
           rest...);
}

void write(runtime::Call& call, const CountedBlock& block, const Convolution::Integers& output) {
  for_each_run(block, pixel_loops(output.out, output.out), [&](const PixelRun& run) {
    finish(call, kernels::binary_conv_i32, block, run, 0, run.of(output.out, block.filters));
  });
}

void write(runtime::Call& call, const CountedBlock& block, const Convolution::Floats& output) {
  using Vector = View<const float, 1>;
  using Constants = std::array<float, max_block_filters>;
  constexpr auto all = [](float value) {
    Constants values{};
    values.fill(value);
    return values;
  };
  // Adding -0 changes no float, whereas adding +0 would turn -0 into +0.
  static constexpr Constants no_scale = all(1), no_bias = all(-0.0F);
  const ConvFloatOutput& options = output.options;
  const View<const float, 4> residual = options.residual.value_or(output.out);
  // Stores that overlap would add a residual twice where it is the output itself.
  const bool may_overlap = !options.residual.has_value() || residual.data() != output.out.data();
  for (int64_t done = 0, width = 0; done < block.filters.count; done += width) {
    width = block.filters.count - done;
    if (!may_overlap) {
      width = width >= widest_store ? width / widest_store * widest_store
                                    : static_cast<int64_t>(std::bit_floor<uint64_t>(width));
    }
    const int64_t column = block.filters.first + done;
    const auto part = [&](const std::optional<Vector>& values, const Constants& absent) {
      return Vector(values.has_value() ? values->data() + column : absent.data(), {width});
    };
    for_each_run(block, pixel_loops(residual, output.out), [&](const PixelRun& run) {
      finish(call, kernels::binary_conv_f32, block, run, done, part(options.scale, no_scale),
             part(options.bias, no_bias), options.residual.has_value(),
             View<const float, 2>(residual.data() + run.start.in + column, {run.loop.extent, width},
                                  {run.loop.in, 1}),
             run.of(output.out, {column, width}));
    });
  }
}

/// Writes each row of `from` after the `shift` bits that start a row of `to`.
void append(const View<uint32_t, 2>& from, int64_t shift, const View<uint32_t, 2>& to) {
  for (int64_t row = 0; row < from.extent(0); ++row) {
    uint64_t pending = to(row, 0);
    for (int64_t word = 0; word < to.extent(1); ++word, pending >>= word_bits) {
      pending |= word < from.extent(1) ? uint64_t{from(row, word)} << shift : 0;
      to(row, word) = static_cast<uint32_t>(pending);
    }
  }
}

void write(runtime::Call& call, const CountedBlock& block, const Convolution::Bits& output) {
  const ConvThresholds& options = output.options;
  const int64_t start = block.filters.first, filters = block.filters.count;
  const int64_t words = packed_words(filters), width = words * word_bits, shift = start % word_bits;
  Scratch<int32_t, max_block_filters> padded(width);
  const int32_t* levels = options.thresholds.data() + start;
  if (filters < width) {
    std::fill(std::copy_n(levels, filters, padded.data()), padded.data() + width, INT32_MAX);
    levels = padded.data();
  }
  std::array<uint32_t, max_block_filters / word_bits> flip{};
  for (int64_t done = 0; options.flip.has_value() && done < filters; done += word_bits) {
    flip[done / word_bits] =
        bits_at(options.flip->data(), start + done, std::min<int64_t>(filters - done, word_bits));
  }
  for_each_run(block, pixel_loops(output.out, output.out), [&](const PixelRun& run) {
    const View<uint32_t, 2> out =
        run.of(output.out, {start / word_bits, packed_words(shift + filters)});
    Scratch<uint32_t, max_tile_counts / word_bits> memory(shift > 0 ? run.loop.extent * words : 0);
    const View<uint32_t, 2> bits =
        shift > 0 ? memory.view(std::array{run.loop.extent, words}) : out;
    finish(call, kernels::binary_conv_bits, block, run, 0,
           static_cast<int32_t>(block.layer.pool_cells()), View<const int32_t, 1>(levels, {width}),
           View<const uint32_t, 1>(flip.data(), {words}), bits);
    if (shift > 0) {
      append(bits, shift, out);
    }
  });
}

}  // namespace

void write_output(runtime::Call& call, const CountedBlock& block) {
  std::visit([&](const auto& output) { write(call, block, output); }, block.layer.output);
}

}  // namespace sylvite
