// Resamples checked images [N, H, W, C] whose channels are dense, and which `out` does not overlap.
// There may be no images. Running allocates nothing.
#pragma once

#include <cstdint>
#include <vector>

#include "sylvite/context.h"
#include "sylvite/layers.h"
#include "sylvite/view.h"

namespace sylvite::resample {

/// For each row and column of the result, that of the input, or -1 for the fill.
struct Picking {
  void run(const FloatImages& x, const View<float, 4>& out, const Context& context) const;

  std::vector<int32_t> rows, columns;
  float fill = 0;
};

/// For each position along an axis of the result, the two cells of the input that it lies between,
/// and the weight of the second. The second is the first or the next, and neither list decreases.
struct Blends {
  std::vector<int32_t> first, second;
  std::vector<float> weight;
};

/// Blends the columns, and then the rows.
class Interpolation {
 public:
  Interpolation(Blends rows, Blends columns);

  void run(const FloatImages& x, const View<float, 4>& out, const Context& context) const;

 private:
  /// The rows of the input that are read. The cells of `rows_` index this list.
  std::vector<int32_t> used_rows_;
  Blends rows_, columns_;
};

}  // namespace sylvite::resample
