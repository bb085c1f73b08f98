#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "schedules/resample/plan.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

struct ResampleSpec {
  Shape in;     ///< [N, H, W, C]
  Size2d size;  ///< Of the result.
  bool blends = false;
  /// Whether the pixels that are picked are in no order, and some are the fill.
  bool is_scattered = true;
  Placement placement = Placement::at_end;
};

class ResampleCase : public Case {
 public:
  explicit ResampleCase(const ResampleSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  [[nodiscard]] float expected(int64_t n, int64_t y, int64_t x, int64_t c) const;

  GuardedArray in_, out_;
  resample::Blends rows_, columns_;
  resample::Picking picking_;
  std::optional<resample::Interpolation> interpolation_;
};

}  // namespace sylvite::cases
