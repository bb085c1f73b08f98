// Binds an operation's output step to the tensors that it reads and writes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "network/steps.h"
#include "schedules/output_step/plan.h"

namespace sylvite::network {

class Finishing {
 public:
  /// Adds its text and its bytes to the step's. With `may_join_pixels`, the output step may take a
  /// whole row of a narrow image as one row of its matrices.
  Finishing(const Source& source, Step& step, bool may_join_pixels = true);

  [[nodiscard]] output_step::Arrays arrays(const Frame& frame) const;
  /// Finishes `values`, which may be the frame's output.
  void run(const Array& values, const Frame& frame) const;

 private:
  struct Encoded {
    Port port;
    Range words;
  };

  int64_t pixels_;
  output_step::Program program_;
  Port first_, second_, factor_;
  int64_t rows_per_factor_;
  std::vector<Encoded> encodings_;
};

/// Follows the step's kernel, which writes floats, by the operation's output step if it has one.
void finish_afterwards(const Source& source, Step& step);

}  // namespace sylvite::network
