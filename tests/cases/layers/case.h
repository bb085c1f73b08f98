#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sylvite/layers.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"
#include "tests/reference/layers.h"

namespace sylvite::cases {

/// Down, then across.
std::array<reference::Slide, 2> slides_of(const Window& window);

enum class LayerValues : uint8_t {
  reals,
  uint8,
  int8,
  extremes,  ///< uint8 values of 0 and 255 that, with weights of one sign, fill 16 bits.
};

struct FloatConvSpec {
  Shape x;  ///< [N, H, W, C]
  int64_t filters;
  Size2d size = 1;
  ConvOptions options = {};
  bool thresholded = false;
  Size2d pool = 1;
  LayerValues values = LayerValues::reals;
  /// Weights are integers up to this size, or reals if it is 0.
  int64_t largest_weight = 0;
  /// If set, this takes the place of the last element of x.
  std::optional<float> last_value = std::nullopt;
  Placement placement = Placement::at_end;
};

/// Its thresholds are sums that occur, so that ties are tested.
class FloatConvCase : public Case {
 public:
  explicit FloatConvCase(const FloatConvSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  /// Fills the members before conv_.
  FloatConv prepare();

  FloatConvSpec spec_;
  std::vector<float> weights_, sums_, levels_;
  std::vector<uint32_t> flip_;
  GuardedArray x_;
  FloatConv conv_;
  GuardedArray scratch_, out_;
};

enum class RowLayer : uint8_t { pointwise, threshold, uint8, int8, softmax, log_softmax };

struct RowLayerSpec {
  RowLayer layer;
  int64_t rows, channels;
  /// For pointwise, a letter for each step: Multiply or Divide, Bias, Residual, Slope, Clip.
  std::string steps = "mbrc";
  Placement placement = Placement::at_end;
};

class RowLayerCase : public Case {
 public:
  explicit RowLayerCase(const RowLayerSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  [[nodiscard]] bool has(char step) const { return spec_.steps.find(step) != std::string::npos; }
  [[nodiscard]] float expected(int64_t row, int64_t c) const;

  RowLayerSpec spec_;
  GuardedArray x_, residual_, scale_, bias_, slope_, flip_, out_;
};

struct FloatPoolSpec {
  Shape x;  ///< [N, H, W, C]
  bool average;
  PoolWindow window = {};
  Placement placement = Placement::at_end;
};

class FloatPoolCase : public Case {
 public:
  explicit FloatPoolCase(const FloatPoolSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  FloatPoolSpec spec_;
  GuardedArray x_, out_;
};

/// One sample, pooled in plain loops.
reference::Sample pooled(const reference::Sample& in, const PoolWindow& window, bool average);

}  // namespace sylvite::cases
