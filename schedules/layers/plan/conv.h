// A convolution as a matrix product whose left operand is never built. It has a row for each window
// and a column for each tap, and the kernels find each element in the padded images from two tables
// of offsets. The tables cover one sub-batch: as many images as have enough windows to fill tiles.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/call.h"
#include "schedules/layers/plan/copied_axis.h"
#include "schedules/layers/plan/filters.h"
#include "sylvite/layers.h"
#include "sylvite/pack_bits.h"

namespace sylvite::layers {

inline int64_t product(const Shape& shape) { return shape[0] * shape[1] * shape[2]; }

/// The weights of a ConvPlan, which serve images of any size.
std::shared_ptr<const FilterPanels> conv_panels(const View<const float, 4>& weights, int64_t groups,
                                                bool has_thresholds);

/// The arguments of float_conv for some windows and all the filters.
struct Product {
  const float* image;
  int64_t size;  ///< The floats from `image` on that may be read.
  View<const int32_t, 1> row_offsets, depth_offsets;
  View<const float, 3> weights;
  bool is_depthwise;
  int64_t first_window;  ///< Among those of the call.
};

/// Computes and stores a Product, in place of the plan's own kernels.
using ProductWriter = std::function<void(runtime::Call&, const Product&)>;

/// The inside of a FloatConv. All arguments have been checked.
class ConvPlan {
 public:
  /// `options` have their own padding, not a SamePadding. With `has_gaps`, the pixels of the input
  /// may be further apart than its channels.
  ConvPlan(const Shape& image, const View<const float, 4>& weights, const ConvOptions& options,
           const std::optional<Thresholds>& thresholds, Size2d pool,
           std::shared_ptr<const FilterPanels> panels, bool has_gaps = false);

  [[nodiscard]] const Shape& image() const { return image_; }
  /// Of one image, after the pool, in floats or in words of bits.
  [[nodiscard]] const Shape& output() const { return output_; }
  [[nodiscard]] bool gives_bits() const { return !levels_.empty(); }
  [[nodiscard]] bool has_pixel_kernel() const { return for_pixels_.has_value(); }
  [[nodiscard]] int64_t scratch_bytes() const {
    return 4 * (copy_floats_ + pair_words_ + plane_words_);
  }
  /// The same for run_band, on this many rows of the output.
  [[nodiscard]] int64_t band_scratch_bytes(int64_t rows) const {
    const int64_t floats = axes_[0].span(rows) * padded_[1] * padded_[2] + filter_multiple;
    return copy_floats_ > 0 ? 4 * floats : 0;
  }
  [[nodiscard]] int64_t weight_bytes() const {
    return panels_->bytes() + (for_pixels_.has_value() ? for_pixels_->weights.bytes() : 0);
  }
  [[nodiscard]] bool takes_bands() const { return !gives_bits() && !axes_[0].is_compact; }

  /// Whether it can take a ProductWriter.
  [[nodiscard]] bool is_one_product() const {
    return !gives_bits() && (groups_ == 1 || is_depthwise_);
  }

  /// The pixels of `x` are evenly spaced, and so are those of `out`, by `pitch` elements. Bits must
  /// be dense.
  void run(const FloatImages& x, void* out, int64_t pitch, float* scratch,
           const Context& context, const ProductWriter& write = {}) const;
  /// Some rows of one image. `x` has the rows that they read, and lacks the first `top` of those.
  void run_band(const FloatImages& x, int64_t top, const View<float, 4>& out, float* scratch,
                const Context& context, const ProductWriter& write = {}) const;

 private:
  /// Some padded images, or a band of one, which `size` floats from `x` cover.
  struct SubBatch {
    const float* x;
    int64_t windows, size;
  };

  [[nodiscard]] int64_t pool_cells() const { return pool_.y * pool_.x; }
  /// On one image.
  [[nodiscard]] int64_t windows() const { return output_[0] * output_[1] * pool_cells(); }

  void list_offsets(const CopiedAxis& down, const CopiedAxis& across, int64_t channels);
  void take_thresholds(const Thresholds& thresholds, const View<const float, 4>& weights);

  [[nodiscard]] double nanoseconds(int64_t windows) const;
  /// The copy of each image has `height` rows, of which `rows` are not padding.
  [[nodiscard]] SubBatch pad(const FloatImages& x, std::span<const CopiedAxis::Segment> rows,
                             int64_t height, int64_t windows, float* copy) const;
  [[nodiscard]] Product product_of(const SubBatch& in, int64_t first_window) const;
  void run_floats(runtime::Call& call, const SubBatch& in, const View<float, 2>& out) const;
  void run_group(runtime::Call& call, const SubBatch& in, int64_t groups, int64_t group,
                 const Range& rows, const View<float, 2>& out) const;
  void run_bits(runtime::Call& call, const SubBatch& in, uint32_t* pairs, uint32_t* out) const;
  /// Returns false, and writes no output, unless the images hold only uint8 or only int8 values.
  bool run_pixels(runtime::Call& call, const SubBatch& in, const PixelFilters& filters,
                  uint32_t* pairs, const View<uint32_t, 2>& out) const;
  /// Runs a kernel that writes its bits in elements of type Bits.
  template <class Bits, class Kernel, class... Arguments>
  void run_thresholded(runtime::Call& call, Kernel kernel, const View<uint32_t, 2>& out,
                       const Arguments&... arguments) const;

  std::array<CopiedAxis, 2> axes_;
  Shape image_, padded_, output_;
  Size2d pool_;
  int64_t filters_, groups_;
  float pad_value_;
  bool is_depthwise_;
  std::shared_ptr<const FilterPanels> panels_;
  bool has_large_weights_;  ///< They exceed the L2 cache.
  int64_t sub_batch_;
  /// The parts of the scratch memory, in their order: the padded images, the same as pairs of
  /// bytes, and the bits before the pool. Each is 0 if it is not needed.
  int64_t copy_floats_ = 0, pair_words_ = 0, plane_words_ = 0;
  std::vector<CopiedAxis::Segment> copied_rows_, copied_columns_;
  /// Where each window starts, and where its taps lie from there. Windows are ordered by their cell
  /// of the pool, so that the pool combines whole planes of bits.
  std::vector<int32_t> row_offsets_, depth_offsets_;

  // The rest is empty without thresholds.
  std::vector<float> levels_;
  /// A pool must come before the flip. Then `flip_` is 0, and `plane_flip_` covers a whole plane.
  std::vector<uint32_t> flip_, plane_flip_;
  std::optional<PixelFilters> for_pixels_;
  std::vector<int32_t> pair_row_offsets_;  ///< row_offsets_, in the bytes of the pairs.
};

}  // namespace sylvite::layers
