// Finishes a layer of a network: takes each element through the steps that follow the layer, and
// while a piece of the result is in the first cache, encodes it for the binary layers that read it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "generators/output_step/layout.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/plan/aligned_bytes.h"
#include "sylvite/layers.h"

namespace sylvite::output_step {

struct Step {
  int slot;
  std::vector<float> constants = {};  ///< One for all channels, or one for each.
};

/// The first slot after `earlier` steps that does this, if there is one.
std::optional<int> next_slot(std::span<const Step> earlier, Arithmetic arithmetic);

/// Steps, with their constants laid out for the kernels.
class Program {
 public:
  /// A row is `pixels` pixels, each of `channels`.
  Program(std::span<const Step> steps, int64_t channels, int64_t pixels = 1);

  [[nodiscard]] uint32_t wanted() const { return wanted_; }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] View<const float, 2> constants() const {
    return {storage_.data<float>(), {std::max<int64_t>(rows_, 1), pitch_}};
  }
  [[nodiscard]] int64_t bytes() const { return rows_ * pitch_ * int64_t{sizeof(float)}; }

 private:
  uint32_t wanted_ = 0;
  int64_t width_, pitch_, rows_;
  AlignedBytes storage_;
};

/// The bits that threshold_bits would make of the result.
struct Encoding {
  Thresholds thresholds;
  View<uint32_t, 2> out;
};

/// The matrices have a row for each pixel. Those that no step reads are empty.
struct Arrays {
  const Program& program;
  /// It may be `first`, `second` or the input. Without data, the floats are only encoded.
  View<float, 2> out;
  FloatRows first = {}, second = {}, factor = {};
  /// The rows that share one of `factor`, as the pixels of an image share a gate.
  int64_t rows_per_factor = 1;
  int64_t encodings = 0;
  std::function<Encoding(int64_t index)> encoding = {};
};

void finish(const FloatRows& x, const Arrays& arrays, const Context& context);

/// Whether convolve() takes such filters. Others must write their floats, and then finish them.
bool can_convolve(const FilterLayout& filters);

/// A binary convolution, whose dot products never leave the registers. It ignores layer.output.
void convolve(const Convolution& layer, const Arrays& arrays, const Context& context);

}  // namespace sylvite::output_step
