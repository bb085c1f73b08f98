// Finishes a layer of a network: takes each element through the steps that follow the layer, and
// encodes the result for the binary layers that read it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "generators/output_step/layout.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/layers/plan/conv.h"
#include "schedules/plan/aligned_bytes.h"
#include "sylvite/layers.h"

namespace sylvite::output_step {

struct Step {
  Arithmetic arithmetic;
  std::vector<float> constants = {};  ///< One for all channels, or one for each.
};

/// Steps, and the thresholds of each plane of bits, laid out for the kernels.
class Program {
 public:
  /// A row is `pixels` pixels, each of `channels`. With planes, it is one pixel.
  Program(std::span<const Step> steps, std::span<const Thresholds> planes, int64_t channels,
          int64_t pixels = 1);

  [[nodiscard]] View<const uint8_t, 1> steps() const { return steps_; }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] int64_t planes() const { return planes_; }
  [[nodiscard]] FloatRows constants() const { return {storage_.data<float>(), {rows_, pitch_}}; }
  [[nodiscard]] FloatRows levels() const {
    return {storage_.data<float>() + rows_ * pitch_, {planes_, pitch_}};
  }
  [[nodiscard]] View<const uint32_t, 2> flip() const {
    return {flip_.data(), {planes_, pitch_ / word_bits}};
  }
  [[nodiscard]] int64_t bytes() const {
    return (rows_ + planes_) * pitch_ * int64_t{sizeof(float)};
  }

 private:
  int64_t width_, pitch_, rows_, planes_;
  AlignedBytes storage_;
  std::vector<uint8_t> steps_;
  std::vector<uint32_t> flip_;
};

/// The matrices have a row for each pixel. Those that no step reads are empty.
struct Arrays {
  const Program& program;
  /// It may be `first`, `second` or the input. Without data, the floats are only encoded.
  View<float, 2> out;
  FloatRows first = {}, second = {}, factor = {};
  /// The rows that share one of `factor`, as the pixels of an image share a gate.
  int64_t rows_per_factor = 1;
  /// Where each plane of bits goes.
  std::function<View<uint32_t, 2>(int64_t plane)> bits = {};
};

void finish(const FloatRows& x, const Arrays& arrays, const Context& context);

// The rest end convolutions, whose sums are then finished before they are first stored. Any others
// must write their floats, and then finish() them.

bool can_convolve(const layers::ConvPlan& conv);
/// Takes the place of the kernels of a ConvPlan.
void finish_sums(runtime::Call& call, const layers::Product& product, const Arrays& arrays);

bool can_convolve(const FilterLayout& filters);

/// A binary convolution of images of one size.
class BinaryConv {
 public:
  /// It borrows the filters, which can_convolve.
  BinaryConv(const FilterLayout& filters, const WindowAxes& axes);

  [[nodiscard]] int64_t scratch_bytes_per_image() const;
  /// The images are dense. It ignores layer.output.
  void run(const Convolution& layer, const Arrays& arrays, uint32_t* scratch,
           const Context& context) const;

 private:
  /// The ways in which windows overlap the padding along one axis.
  struct Overlaps {
    explicit Overlaps(const WindowAxis<int64_t>& axis, bool matter);

    std::vector<Range> kinds;     ///< The taps that lie in the image.
    std::vector<int32_t> places;  ///< For each position, its kind.
  };

  void find_peaks();
  /// Calls `visit(index, image, y, x, count)` for the part of each row of the result in `windows`.
  template <class Visit>
  void for_each_row(Range windows, const Visit& visit) const;
  /// Where in the peaks each of the windows finds its own.
  void list_borders(Range windows, int32_t* borders) const;
  [[nodiscard]] FloatRows peaks_from(int64_t filter) const;
  void pad(const uint32_t* images, int64_t count, uint32_t* copy) const;
  void run_from_counts(const Convolution& layer, const Arrays& arrays,
                       const Context& context) const;
  void run_in_place(const Convolution& layer, const Arrays& arrays, uint32_t* scratch,
                    const Context& context) const;

  const FilterLayout* filters_;
  WindowAxes axes_;
  Overlaps down_, across_;
  int64_t words_;  ///< Of a pixel.
  Size2d padded_;
  /// For each kind of overlap and each filter, the dot product where no bits differ.
  int64_t peak_pitch_;
  AlignedBytes peaks_;
  std::vector<int32_t> depth_offsets_;  ///< Empty unless the patches can be read in place.
};

}  // namespace sylvite::output_step
