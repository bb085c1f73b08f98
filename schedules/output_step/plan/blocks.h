// Runs any of the output step's kernels on a block of the result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/output_step.h"
#include "schedules/output_step/plan.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite::output_step {

inline constexpr int64_t max_piece_elements = 8192, max_piece_channels = 1024;
/// The heights of the tuned tiles divide this.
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
  uint32_t wanted = arrays.program.wanted();
  Range planes = {};
  View<uint32_t, 3> bits = {};

  [[nodiscard]] bool is_edge() const { return channels.count < output_step_channels; }
  [[nodiscard]] int64_t padded_width() const {
    return round_up(channels.count, output_step_channels);
  }

  /// `source` is the kernel's own inputs.
  template <class Kernel, class... Source>
  void run(runtime::Call& call, Kernel kernel, const Source&... source) const {
    const Program& program = arrays.program;
    const Range padded{channels.first, padded_width()};
    const FloatRows constants = program.constants().slice(1, padded.first, padded.count);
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
    call.run(kernel, runtime::ShapeClass::general, wanted, constants, operand(arrays.first),
             operand(arrays.second), factor, part_of(program.levels(), planes, padded),
             part_of(program.flip(), planes, {padded.first / word_bits, padded.count / word_bits}),
             source..., out, bits);
  }

  void run_on_floats(runtime::Call& call, const FloatRows& x) const {
    run(call, is_edge() ? kernels::finish_floats_edge : kernels::finish_floats, x);
  }
};

/// The planes from `first` on that one run can write: two if they lie alike, as a three-valued
/// sign's do, and otherwise one or none.
inline View<uint32_t, 3> planes_from(const Arrays& arrays, int64_t first, uint32_t* nowhere) {
  const int64_t left = arrays.program.planes() - first;
  const View<uint32_t, 2> one = left > 0 ? arrays.bits(first) : View<uint32_t, 2>(nowhere, {0, 0});
  const View<uint32_t, 2> next = left > 1 ? arrays.bits(first + 1) : one;
  const int64_t apart = (reinterpret_cast<intptr_t>(next.data()) - reinterpret_cast<intptr_t>(one.data())) / word_bytes;
  const bool is_pair = next.stride(0) == one.stride(0) && std::in_range<int32_t>(apart);
  return {one.data(),
          {std::min<int64_t>(left, is_pair ? 2 : 1), one.extent(0), one.extent(1)},
          {is_pair ? apart : 0, one.stride(0), 1}};
}

/// Calls `run(piece)` to finish a block of at most max_piece_channels, which starts at a word.
template <class Run>
void finish_block(runtime::Call& call, const Arrays& arrays, Range block, Range channels,
                  const Run& run) {
  Scratch<float, max_piece_elements> unstored(0);
  Scratch<float, max_piece_channels> unwanted(0);  // Every row goes to the same place.
  uint32_t no_bits = 0;
  const View<uint32_t, 3> first_planes = planes_from(arrays, 0, &no_bits);
  const auto encode_into = [](Piece& piece, const View<uint32_t, 3>& planes) {
    piece.planes = {piece.planes.end(), planes.extent(0)};
    const int64_t start = piece.rows.first * planes.stride(1) + piece.channels.first / word_bits;
    piece.bits = {planes.data() + (planes.extent(0) > 0 ? start : 0),
                  {planes.extent(0), piece.rows.count, piece.padded_width() / word_bits},
                  planes.strides()};
  };

  // Further planes are made from the floats, which must then stay in the cache.
  const bool has_more = first_planes.extent(0) < arrays.program.planes();
  const int64_t pitch = round_up(channels.count, output_step_channels);
  int64_t most = has_more ? thresholds::output_step::piece_elements(call.isa()) / pitch : block.count;
  most -= has_more && most > usual_tile_rows ? most % usual_tile_rows : 0;
  const int64_t whole = channels.count / output_step_channels * output_step_channels;
  for (Range rows{block.first, 0}; rows.first < block.end(); rows.first += rows.count) {
    rows.count = std::min(most, block.end() - rows.first);
    if (const int64_t shared = arrays.rows_per_factor; shared > 1) {
      rows.count = std::min(rows.count, shared - rows.first % shared);
    }
    for (const Range part : {Range{channels.first, whole},
                             Range{channels.first + whole, channels.count - whole}}) {
      if (part.count == 0) {
        continue;
      }
      const View<float, 2> nowhere(unwanted.data(), {rows.count, part.count}, {0, 1});
      const View<float, 2> aside(unstored.data(), nowhere.extents(), {pitch, 1});
      Piece piece{arrays, rows, part, has_more ? aside : nowhere};
      if (arrays.out.data() != nullptr) {
        piece.out = part_of(arrays.out, rows, part);
      }
      encode_into(piece, first_planes);
      run(std::as_const(piece));
      const FloatRows finished = std::exchange(piece.out, nowhere);
      for (piece.wanted = 0; piece.planes.end() < arrays.program.planes();) {
        encode_into(piece, planes_from(arrays, piece.planes.end(), &no_bits));
        piece.run_on_floats(call, finished);
      }
    }
  }
}

/// Calls `body(windows, filters, call)` on blocks of a convolution, each with at most `most_windows`
/// and with weights that stay in the first cache.
template <class Body>
void for_each_block(runtime::Call& call, int64_t windows, int64_t most_windows, int64_t filters,
                    int64_t filter_bytes, const Body& body) {
  const int64_t fitting = thresholds::output_step::block_weight_bytes(call.isa()) / filter_bytes;
  Tiling<2> blocks({windows, filters});
  blocks.cut_evenly(0, most_windows / usual_tile_rows * usual_tile_rows, usual_tile_rows);
  blocks.cut_evenly(1, std::clamp<int64_t>(fitting / word_bits * word_bits, word_bits, max_piece_channels),
                    word_bits);
  // Each thread needs a few blocks, or an equal number. Short of windows, they share the filters.
  const int64_t threads = call.threads();
  const auto is_uneven = [&] { return blocks.count() < 4 * threads && blocks.count() % threads != 0; };
  for (const auto& [axis, unit] : {std::pair<int, int64_t>{0, usual_tile_rows}, {1, word_bits}}) {
    while (is_uneven() && blocks.tile()[axis] > (axis == 0 ? 4 : 1) * unit) {
      blocks.cut(axis, (blocks.tile()[axis] - 1) / unit * unit);
    }
  }
  // A thread that keeps to its own part of the image finds the last layer's result in its cache.
  const auto run_share = [&](Range share, runtime::Call& inner) {
    for (int64_t index = share.first; index < share.end(); ++index) {
      const auto [some_windows, some_filters] = blocks.at(index);
      body(some_windows, some_filters, inner);
    }
  };
  for_each_share(call, blocks.count(), run_share, 1);
}

}  // namespace sylvite::output_step
