#include "schedules/output_step/plan.h"

#include <algorithm>
#include <limits>

#include "kernels/layers.h"
#include "schedules/output_step/plan/blocks.h"

namespace sylvite::output_step {

using runtime::Call;

std::optional<int> next_slot(std::span<const Step> earlier, Arithmetic arithmetic) {
  const auto* start = output_slots.begin() + (earlier.empty() ? 0 : earlier.back().slot + 1);
  const auto* found = std::find(start, output_slots.end(), arithmetic);
  return found == output_slots.end()
             ? std::nullopt
             : std::optional(static_cast<int>(found - output_slots.begin()));
}

Program::Program(std::span<const Step> steps, std::span<const Thresholds> planes, int64_t channels,
                 int64_t pixels)
    : width_(channels * pixels),
      pitch_(round_up(width_, output_step_channels)),
      rows_(std::ranges::count_if(steps, [](const Step& step) { return !step.constants.empty(); })),
      planes_(std::ssize(planes)),
      storage_(std::max<int64_t>(bytes(), pitch_ * int64_t{sizeof(float)})) {
  float* row = storage_.data<float>();
  for (const Step& step : steps) {
    wanted_ |= 1U << step.slot;
    for (int64_t c = 0; c < pitch_ && !step.constants.empty(); ++c) {
      *row++ = step.constants[c % std::ssize(step.constants)];
    }
  }
  for (const auto& [levels, flip] : planes) {
    // Nothing is above infinity, so the spare bits are 0.
    row = std::fill_n(std::copy_n(levels.data(), channels, row), pitch_ - channels,
                      std::numeric_limits<float>::infinity());
    flip_.insert(flip_.end(), flip.data(), flip.data() + flip.extent(0));
  }
  flip_.resize(std::max<size_t>(flip_.size(), pitch_ / word_bits));
}

void finish(const FloatRows& x, const Arrays& arrays, const Context& context) {
  constexpr double nanoseconds_per_element = 0.05;
  constexpr int64_t tile_elements = 1 << 15;
  const auto [rows, width] = x.extents();
  Call call(context, nanoseconds_per_element * static_cast<double>(rows * (width + 16)));
  routes::output_step::generic.note();
  const int64_t columns = std::min(width, max_piece_channels);
  Tiling<2>({rows, width}, {tile_elements / columns, columns})
      .for_each(call, [&](const Tiling<2>::Tile& tile, Call& inner) {
        finish_block(inner, arrays, tile[0], tile[1], [&](const Piece& piece) {
          piece.run_on_floats(inner, part_of(x, piece.rows, piece.channels));
        });
      });
}

bool can_convolve(const layers::ConvPlan& conv) {
  return conv.is_one_product() && conv.output()[2] % output_step_channels == 0 &&
         conv.output()[0] * conv.output()[1] > 1 && routes::output_step::from_sums.take();
}

void finish_sums(Call& call, const layers::Product& product, const Arrays& arrays) {
  constexpr int64_t panel = layers::FilterPanels::width;
  const int64_t depth = product.depth_offsets.extent(0);
  const auto run_block = [&](Range windows, Range filters, Call& inner) {
    windows.first += product.first_window;
    finish_block(inner, arrays, windows, filters, [&](const Piece& piece) {
      const int64_t channel = product.is_depthwise ? filters.first : 0, size = product.size - channel;
      piece.run(inner, product.is_depthwise ? kernels::finish_depthwise_sums : kernels::finish_sums,
                FloatRows(product.image + channel, {size, size}, {1, 1}),
                product.row_offsets.slice(0, piece.rows.first - product.first_window, piece.rows.count),
                product.depth_offsets,
                product.weights.slice(0, filters.first / panel, filters.count / panel));
    });
  };
  for_each_block(call, product.row_offsets.extent(0),
                 std::max(thresholds::layers::conv_block_rows(call.isa()), usual_tile_rows),
                 arrays.program.width(), depth * int64_t{sizeof(float)}, run_block);
}

}  // namespace sylvite::output_step
