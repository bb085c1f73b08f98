// Runs any of the output step's kernels on a block of the result.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/output_step.h"
#include "runtime/machine.h"
#include "schedules/output_step/plan.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite::output_step {

inline constexpr int64_t max_piece_words = 4096, max_piece_channels = 1024;
/// The heights of most tuned tiles divide this.
inline constexpr int64_t usual_tile_rows = 28;

template <class T>
View<T, 2> part_of(const View<T, 2>& matrix, Range rows, Range channels) {
  return {matrix.data() + rows.first * matrix.stride(0) + channels.first,
          {rows.count, channels.count},
          matrix.strides()};
}

/// What one run of a kernel finishes: whole tiles of channels, or less than one.
struct Piece {
  const Arrays& arrays;
  Range rows, channels;
  View<float, 2> out;
  View<uint32_t, 3> bits;  ///< [plane, row, word]

  [[nodiscard]] bool is_edge() const { return channels.count < output_step_channels; }
  [[nodiscard]] int64_t padded_width() const {
    return round_up(channels.count, output_step_channels);
  }

  /// `source` is the kernel's own inputs.
  template <class Kernel, class... Source>
  void run(runtime::Call& call, Kernel kernel, const Source&... source) const {
    const Program& program = arrays.program;
    const Range padded{channels.first, padded_width()}, planes{0, program.planes()};
    const FloatRows constants = program.constants().slice(1, padded.first, padded.count);
    const auto operand = [&](const FloatRows& matrix, int64_t row, int64_t channel) {
      if (matrix.data() == nullptr) {
        return layers::by_offsets(constants.data(), 1);
      }
      const int64_t last = std::min(rows.count, matrix.extent(0) - row) - 1;
      return layers::by_offsets(
          &matrix(row, channel),
          last * matrix.stride(0) + std::min(channels.count, matrix.extent(1)));
    };
    const FloatRows& factor = arrays.factor;
    const bool is_gate = arrays.rows_per_factor > 1;
    const std::array pitches = {static_cast<int32_t>(arrays.first.stride(0)),
                                static_cast<int32_t>(arrays.second.stride(0)),
                                static_cast<int32_t>(is_gate ? 0 : factor.stride(0))};
    call.run(kernel, runtime::ShapeClass::general, program.steps(), constants,
             operand(arrays.first, rows.first, channels.first),
             operand(arrays.second, rows.first, channels.first),
             operand(factor, rows.first / arrays.rows_per_factor,
                     factor.extent(1) == 1 ? 0 : channels.first),
             View<const int32_t, 1>(pitches), part_of(program.levels(), planes, padded),
             part_of(program.flip(), planes, {padded.first / word_bits, padded.count / word_bits}),
             source..., out, bits);
  }
};

/// The planes as one array, if they lie alike, as a three-valued sign's do.
inline std::optional<View<uint32_t, 3>> joined_planes(const Arrays& arrays) {
  const int64_t planes = arrays.program.planes();
  if (planes != 1 && planes != 2) {
    return std::nullopt;
  }
  const View<uint32_t, 2> first = arrays.bits(0), last = planes > 1 ? arrays.bits(1) : first;
  const int64_t apart =
      (reinterpret_cast<intptr_t>(last.data()) - reinterpret_cast<intptr_t>(first.data())) /
      word_bytes;
  if (last.stride(0) != first.stride(0) || !std::in_range<int32_t>(apart)) {
    return std::nullopt;
  }
  return View<uint32_t, 3>(first.data(), {planes, first.extent(0), first.extent(1)},
                           {apart, first.stride(0), 1});
}

/// Copies each plane of a piece's bits to its place.
inline void deal_out(const Piece& piece) {
  const auto [planes, rows, words] = piece.bits.extents();
  for (int64_t plane = 0; plane < planes; ++plane) {
    const View<uint32_t, 2> to =
        part_of(piece.arrays.bits(plane), piece.rows, {piece.channels.first / word_bits, words});
    // Rows have few words, so the long loop goes inside.
    for (int64_t word = 0; word < words; ++word) {
      for (int64_t row = 0; row < rows; ++row) {
        to(row, word) = piece.bits(plane, row, word);
      }
    }
  }
}

/// Calls `run(piece)` to finish a block of at most max_piece_channels, which starts at a word.
template <class Run>
void finish_block(const Arrays& arrays, Range block, Range channels, const Run& run) {
  const std::optional<View<uint32_t, 3>> joined = joined_planes(arrays);
  const int64_t planes = arrays.program.planes();
  const int64_t words_aside = joined.has_value() ? 0 : planes * packed_words(channels.count);
  Scratch<uint32_t, max_piece_words> aside(words_aside);
  Scratch<float, max_piece_channels> unwanted(0);  // Every row goes to the same place.
  int64_t most =
      words_aside > 0 ? std::max<int64_t>(max_piece_words / words_aside, 1) : block.count;
  most -= most < block.count && most > usual_tile_rows ? most % usual_tile_rows : 0;
  const int64_t whole = channels.count / output_step_channels * output_step_channels;
  for (Range rows{block.first, 0}; rows.first < block.end(); rows.first += rows.count) {
    rows.count = std::min(most, block.end() - rows.first);
    if (const int64_t shared = arrays.rows_per_factor; shared > 1) {
      rows.count = std::min(rows.count, shared - rows.first % shared);
    }
    for (const Range part :
         {Range{channels.first, whole}, Range{channels.first + whole, channels.count - whole}}) {
      if (part.count == 0) {
        continue;
      }
      const int64_t words = packed_words(part.count);
      const Piece piece{
          arrays, rows, part,
          arrays.out.data() != nullptr
              ? part_of(arrays.out, rows, part)
              : View<float, 2>(unwanted.data(), {rows.count, part.count}, {0, 1}),
          joined.has_value()
              ? joined->slice(1, rows.first, rows.count).slice(2, part.first / word_bits, words)
              : View<uint32_t, 3>(aside.data(), {planes, rows.count, words})};
      run(piece);
      if (!joined.has_value()) {
        deal_out(piece);
      }
    }
  }
}

/// Calls `body(windows, filters, call)` on blocks of a convolution, each with at most
/// `most_windows`, and with weights that stay in the second cache.
template <class Body>
void for_each_block(runtime::Call& call, int64_t windows, int64_t most_windows, int64_t filters,
                    int64_t filter_bytes, const Body& body) {
  const int64_t fitting = runtime::caches().second / 4 / filter_bytes / word_bits * word_bits;
  const int64_t most_filters = std::clamp<int64_t>(fitting, word_bits, max_piece_channels);
  // Each thread takes one part of the image, where it finds the last layer's result in its cache.
  // Short of windows, the threads share the filters too.
  constexpr int64_t unit = usual_tile_rows / 2, least_windows = 2 * usual_tile_rows;
  const int64_t threads = call.threads(),
                parts = std::clamp<int64_t>(windows / least_windows, 1, threads);
  const Tiling<2> shares({windows, filters},
                         {round_up(ceil_div(windows, parts), unit),
                          round_up(ceil_div(filters, threads / parts), word_bits)});
  call.for_each_task(shares.count(), [&](int64_t index, runtime::Call& inner) {
    const auto [rows, columns] = shares.at(index);
    const int64_t step = most_windows / usual_tile_rows * usual_tile_rows;
    for (int64_t row = rows.first; row < rows.end(); row += step) {
      for (int64_t first = columns.first; first < columns.end(); first += most_filters) {
        body(Range{row, std::min(step, rows.end() - row)},
             Range{first, std::min(most_filters, columns.end() - first)}, inner);
      }
    }
  });
}

}  // namespace sylvite::output_step
