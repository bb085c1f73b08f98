#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "schedules/output_step/plan.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"
#include "tests/reference/layers.h"

namespace sylvite::cases {

/// What gives the values that the steps start from.
enum class StepSource : uint8_t {
  floats,
  float_conv,
  binary_conv,
  /// A binary convolution that counts in place wherever it can, whatever the target's thresholds.
  binary_conv_in_place,
};

/// Where the finished floats go.
enum class StepResult : uint8_t { own_array, nowhere, over_first, over_second, over_input };

struct OutputStepSpec {
  StepSource source = StepSource::floats;
  Shape x;  ///< [N, H, W, C]
  int64_t filters = 32;
  Size2d size = 1;
  ConvOptions options = {};
  /// The input of a binary convolution is 0 once in this many. With 0, it has no second plane.
  int64_t zeros_one_in = 0;

  std::vector<Arithmetic> steps = {};  ///< With at most one kind of factor.
  bool is_gate = false;                ///< The pixels of an image share their factor.
  int64_t planes = 0;
  StepResult result = StepResult::own_array;
  Placement placement = Placement::at_end;
};

/// One step of each kind, but only one of the two factors.
std::vector<Arithmetic> all_steps(Arithmetic factor);

/// Every step, operand and plane at random.
OutputStepSpec with_random_steps(OutputStepSpec spec, Random& random);

/// The constructor throws std::invalid_argument if the output step cannot end the convolution.
class OutputStepCase : public Case {
 public:
  explicit OutputStepCase(const OutputStepSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  struct Plane {
    std::vector<float> levels;
    std::vector<uint32_t> flip;
  };

  [[nodiscard]] bool has(Arithmetic step) const;
  [[nodiscard]] int64_t pixels() const { return shape_[1] * shape_[2]; }
  [[nodiscard]] int64_t rows() const { return shape_[0] * pixels(); }
  [[nodiscard]] GuardedArray& destination();

  void prepare_steps();
  void prepare_float_conv();
  void prepare_binary_conv();
  void run_binary_conv(const output_step::Arrays& arrays, const Context& context);
  /// Fills the arrays that a run may have written over.
  void fill_operands();
  [[nodiscard]] std::vector<float> starting_values() const;
  [[nodiscard]] std::vector<float> expected() const;

  OutputStepSpec spec_;
  Random random_;
  reference::Slide down_, across_;
  Shape shape_;  ///< Of the result.
  std::vector<float> inputs_, weights_;
  std::vector<output_step::Step> steps_;
  std::vector<Plane> planes_;
  std::optional<output_step::Program> program_;
  std::optional<layers::ConvPlan> float_conv_;
  std::optional<BinaryFilters> filters_;
  std::optional<output_step::BinaryConv> binary_conv_;

  GuardedArray first_, second_, factor_, out_;
  /// The input, or each of its planes, and then a convolution's scratch memory.
  std::deque<GuardedArray> given_;
  std::deque<GuardedArray> bits_;
};

}  // namespace sylvite::cases
