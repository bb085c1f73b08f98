#include "schedules/output_step/plan.h"

#include <algorithm>
#include <limits>

#include "kernels/layers.h"
#include "schedules/output_step/plan/blocks.h"

namespace sylvite::output_step {

using runtime::Call;

Program::Program(std::span<const Step> steps, std::span<const Thresholds> planes, int64_t channels,
                 int64_t pixels)
    : width_(channels * pixels),
      pitch_(round_up(width_, output_step_channels)),
      rows_(std::ssize(steps)),
      planes_(std::ssize(planes)),
      storage_(std::max<int64_t>(bytes(), pitch_ * int64_t{sizeof(float)})) {
  auto* row = storage_.data<float>();
  for (const auto& [arithmetic, constants] : steps) {
    steps_.push_back(static_cast<uint8_t>(arithmetic));
    for (int64_t c = 0; c < pitch_; ++c) {
      *row++ = constants.empty() ? 0 : constants[c % std::ssize(constants)];
    }
  }
  steps_.reserve(1);  // Even an empty list needs an address.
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
        finish_block(arrays, tile[0], tile[1], [&](const Piece& piece) {
          piece.run(inner, piece.is_edge() ? kernels::finish_floats_edge : kernels::finish_floats,
                    part_of(x, piece.rows, piece.channels));
        });
      });
}

bool can_convolve(const layers::ConvPlan& conv) {
  return conv.is_one_product() && conv.output()[2] % narrow_step_channels == 0 &&
         conv.output()[0] * conv.output()[1] > 1 && routes::output_step::from_sums.take();
}

void finish_sums(Call& call, const layers::Product& product, const Arrays& arrays) {
  constexpr int64_t panel = layers::FilterPanels::width;
  const auto run_block = [&](Range windows, Range filters, Call& inner) {
    windows.first += product.first_window;
    finish_block(arrays, windows, filters, [&](const Piece& piece) {
      const auto [first, count] = piece.channels;
      const int64_t channel = product.is_depthwise ? first : 0, size = product.size - channel;
      const auto dense = piece.is_edge() ? kernels::finish_sums_narrow : kernels::finish_sums;
      const auto depthwise =
          piece.is_edge() ? kernels::finish_depthwise_sums_narrow : kernels::finish_depthwise_sums;
      piece.run(
          inner, product.is_depthwise ? depthwise : dense,
          layers::by_offsets(product.image + channel, size),
          product.row_offsets.slice(0, piece.rows.first - product.first_window, piece.rows.count),
          product.depth_offsets, product.weights.slice(0, first / panel, count / panel));
    });
  };
  for_each_block(call, product.row_offsets.extent(0),
                 std::max(thresholds::layers::conv_block_rows(call.isa()), usual_tile_rows),
                 arrays.program.width(), product.depth_offsets.extent(0) * int64_t{sizeof(float)},
                 run_block);
}

}  // namespace sylvite::output_step
