#include "schedules/output_step/plan.h"

#include <algorithm>

#include "kernels/layers.h"
#include "kernels/output_step.h"
#include "schedules/binary_conv/plan/outputs.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite::output_step {
namespace {

using runtime::Call;
using runtime::ShapeClass;

constexpr int64_t max_piece_elements = 8192, max_piece_channels = 1024;

template <class T>
View<T, 2> part_of(const View<T, 2>& matrix, Range rows, Range channels) {
  return {matrix.data() + rows.first * matrix.stride(0) + channels.first,
          {rows.count, channels.count},
          matrix.strides()};
}

void encode(Call& call, const Arrays& arrays, const FloatRows& values, Range rows, Range channels) {
  const Range words{channels.first / word_bits, packed_words(channels.count)};
  for (int64_t index = 0; index < arrays.encodings; ++index) {
    const auto [thresholds, out] = arrays.encoding(index);
    call.run(kernels::threshold_bits, ShapeClass::general, values,
             thresholds.levels.slice(0, channels.first, channels.count),
             thresholds.flip.slice(0, words.first, words.count), part_of(out, rows, words));
  }
}

/// Runs a kernel on a piece, after which `source` gives the rest of its inputs.
template <class Kernel, class... Source>
void run_kernel(Call& call, Kernel kernel, const Arrays& arrays, Range rows, Range channels,
                const View<float, 2>& out, const Source&... source) {
  const FloatRows constants = arrays.program.constants();
  const auto operand = [&](const FloatRows& matrix) {
    return matrix.data() == nullptr ? constants : part_of(matrix, rows, channels);
  };
  FloatRows factor = constants;
  if (const FloatRows& all = arrays.factor; all.data() != nullptr) {
    const bool is_gate = arrays.rows_per_factor > 1;
    const Range columns = all.extent(1) == 1 ? Range{0, 1} : channels;
    factor = {&all(rows.first / arrays.rows_per_factor, columns.first),
              {rows.count, columns.count},
              {is_gate ? 0 : all.stride(0), 1}};
  }
  call.run(kernel, ShapeClass::general, arrays.program.wanted(),
           constants.slice(1, channels.first, round_up(channels.count, output_step_channels)),
           operand(arrays.first), operand(arrays.second), factor, source..., out);
}

/// Finishes a block of at most max_piece_channels, which starts at a word. `run(rows, channels,
/// out)` gets either whole tiles of channels or less than one.
template <class Run>
void finish_block(Call& call, const Arrays& arrays, Range block, Range channels, const Run& run) {
  // Only what will be encoded has to stay in the cache.
  const int64_t pitch = round_up(channels.count, output_step_channels);
  const int64_t most =
      arrays.encodings == 0 ? block.count : thresholds::output_step::piece_elements(call.isa()) / pitch;
  const int64_t whole = channels.count / output_step_channels * output_step_channels;
  Scratch<float, max_piece_elements> unstored(0);
  for (Range rows{block.first, 0}; rows.first < block.end(); rows.first += rows.count) {
    rows.count = std::min(most, block.end() - rows.first);
    if (const int64_t shared = arrays.rows_per_factor; shared > 1) {
      rows.count = std::min(rows.count, shared - rows.first % shared);
    }
    const View<float, 2> out =
        arrays.out.data() != nullptr
            ? part_of(arrays.out, rows, channels)
            : View<float, 2>(unstored.data(), {rows.count, channels.count}, {pitch, 1});
    for (const Range part : {Range{0, whole}, Range{whole, channels.count - whole}}) {
      if (part.count > 0) {
        run(rows, Range{channels.first + part.first, part.count},
            out.slice(1, part.first, part.count));
      }
    }
    encode(call, arrays, out, rows, channels);
  }
}

}  // namespace

std::optional<int> next_slot(std::span<const Step> earlier, Arithmetic arithmetic) {
  const auto* start = output_slots.begin() + (earlier.empty() ? 0 : earlier.back().slot + 1);
  const auto* found = std::find(start, output_slots.end(), arithmetic);
  return found == output_slots.end()
             ? std::nullopt
             : std::optional(static_cast<int>(found - output_slots.begin()));
}

Program::Program(std::span<const Step> steps, int64_t channels, int64_t pixels)
    : width_(channels * pixels),
      pitch_(round_up(width_, output_step_channels)),
      rows_(std::ranges::count_if(steps, [](const Step& step) { return !step.constants.empty(); })),
      storage_(std::max<int64_t>(bytes(), 1)) {
  float* row = storage_.data<float>();
  for (const Step& step : steps) {
    wanted_ |= 1U << step.slot;
    for (int64_t c = 0; c < pitch_ && !step.constants.empty(); ++c) {
      *row++ = step.constants[c % std::ssize(step.constants)];
    }
  }
}

void finish(const FloatRows& x, const Arrays& arrays, const Context& context) {
  constexpr double nanoseconds_per_element = 0.05;
  constexpr int64_t tile_elements = 1 << 15;
  const auto [rows, width] = x.extents();
  Call call(context, nanoseconds_per_element * static_cast<double>(rows * (width + 16)));
  const bool is_unchanged = arrays.program.wanted() == 0 &&
                            (arrays.out.data() == nullptr || arrays.out.data() == x.data());
  routes::output_step::generic.note();
  const int64_t columns = std::min(width, max_piece_channels);
  Tiling<2>({rows, width}, {tile_elements / columns / (is_unchanged ? 4 : 1), columns})
      .for_each(call, [&](const Tiling<2>::Tile& tile, Call& inner) {
        if (is_unchanged) {
          return encode(inner, arrays, part_of(x, tile[0], tile[1]), tile[0], tile[1]);
        }
        finish_block(inner, arrays, tile[0], tile[1],
                     [&](Range some, Range channels, const View<float, 2>& out) {
                       run_kernel(inner,
                                  channels.count < output_step_channels
                                      ? kernels::finish_floats_edge
                                      : kernels::finish_floats,
                                  arrays, some, channels, out, part_of(x, some, channels));
                     });
      });
}

bool can_convolve(const FilterLayout& filters) {
  // Groups must start at a word of the encodings.
  const bool has_whole_words =
      filters.sets == 1 || filters.set_filters % output_step_channels == 0;
  return has_whole_words && !filters.counts_twice() && routes::output_step::from_counts.take();
}

void convolve(const Convolution& layer, const Arrays& arrays, const Context& context) {
  const auto finish_counts = [&](Call& call, const CountedBlock& block) {
    finish_block(
        call, arrays, block.pixels, block.filters,
        [&](Range rows, Range channels, const View<float, 2>& out) {
          const int64_t row = rows.first - block.pixels.first;
          const int64_t column = channels.first - block.filters.first;
          const int64_t width = round_up(channels.count, output_step_channels);
          run_kernel(call,
                     channels.count < width ? kernels::finish_counts_edge : kernels::finish_counts,
                     arrays, rows, channels, out,
                     block.counts.slice(1, row, rows.count).slice(2, column, width),
                     static_cast<int32_t>(layer.filters.counted_bits()), block.has_both_planes,
                     block.tap_sums.slice(1, column, width),
                     block.corners.slice(0, row, rows.count));
        });
  };
  convolve_gathered(layer, std::cref(finish_counts), context);
}

}  // namespace sylvite::output_step
