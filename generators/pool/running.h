// Averages along a row as differences of running sums, so that a window of any width costs the
// same. Unlike in kernels.h, each window has its own cells and divisor.
#pragma once

#include <Halide.h>

#include <cstdint>

namespace sylvite {

struct RunningStages {
  Halide::Var channel{"channel"}, column{"column"}, row{"row"}, image{"image"};
  Halide::RDom part, step;
  Halide::Func columns{"columns"};  ///< The sum of each column's parts.
  Halide::Func before{"before"};    ///< The sum of all earlier columns. It may wrap.
};

/// `totals` is (channel, column, part, row, image).
inline RunningStages running_sums(const Halide::ImageParam& totals) {
  using namespace Halide;
  RunningStages s;
  s.part = RDom(0, totals.dim(2).extent(), "part");
  s.columns(s.channel, s.column, s.row, s.image) +=
      cast<uint32_t>(totals(s.channel, s.column, s.part, s.row, s.image));
  s.step = RDom(0, totals.dim(1).extent(), "step");
  s.before(s.channel, s.column, s.row, s.image) = cast<uint32_t>(0);
  s.before(s.channel, s.step + 1, s.row, s.image) =
      s.before(s.channel, s.step, s.row, s.image) + s.columns(s.channel, s.step, s.row, s.image);
  return s;
}

}  // namespace sylvite
