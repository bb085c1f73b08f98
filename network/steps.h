// From an operation to a step, which holds its constants and runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "network/lowering.h"
#include "network/shared_weights.h"
#include "network/tensors.h"
#include "sylvite/network.h"

namespace sylvite::network {

/// What one run of a step works on: whole samples, or a band of rows of one.
struct Frame {
  const Context& context;
  const Tensors& tensors;
  std::byte* scratch;
  Range samples, rows;  ///< Of the output.
  /// A band of an input has just the rows that it reads.
  Array input, other, output;
  /// Only for a band: the rows that it reads above the image.
  std::optional<int64_t> top = {};
};

struct Step {
  LayerInfo info;
  Port input, other, output;
  std::vector<int> reads, encodes;  ///< All the tensors that it reads, and the bits beside `output`.
  /// Whether the values are finished before they are first stored. They then need not be stored at
  /// all, or may replace one of the `replaceable` tensors.
  bool is_one_pass = false;
  std::vector<int> replaceable = {};
  /// The rows of the input that each row of the output reads, if it can run in bands.
  std::optional<WindowAxis<int64_t>> down = {};
  int64_t scratch_bytes = 0, scratch_bytes_per_sample = 0;
  /// For a band of this many rows. An empty function means none.
  std::function<int64_t(int64_t rows)> band_scratch_bytes = {};
  double nanoseconds = 0;                      ///< A low estimate, for each sample.
  std::function<void(const Frame&)> run = {};  ///< Empty for a load, which the plan does.
};

/// What the preparation of a step draws on.
struct Source {
  const Operation& operation;
  const std::vector<Tensor>& tensors;
  SharedWeights& weights;

  [[nodiscard]] bool has_gaps(int tensor) const { return tensor >= 0 && tensors[tensor].whole >= 0; }
};

Step prepare(const Source& source);

/// The parts of prepare() that conv_steps.cpp holds.
void prepare_float_conv(const Source& source, Step& step);
void prepare_binary_conv(const Source& source, Step& step);

/// Lets the step run in bands, unless some window of the operation lies wholly in the padding.
void allow_bands(const Operation& operation, Step& step);

}  // namespace sylvite::network
