// Lays the right operand of the XNOR GEMM out in panels: column n of B becomes column n % 64 of
// panel n / 64. The words themselves do not change.
#pragma once

#include <Halide.h>

#include "generators/bit_layout.h"

namespace sylvite {

struct PanelStages {
  Halide::Var column{"column"}, word{"word"}, panel{"panel"};
  Halide::Func source{"source"};  ///< (column, word, panel), as read.
};

/// `b` is (n, word), or (word, n) if `transposed`.
inline PanelStages weight_panels(const Halide::Func& b, bool transposed) {
  PanelStages s;
  const Halide::Expr n = s.panel * panel_columns + s.column;
  s.source(s.column, s.word, s.panel) = transposed ? b(s.word, n) : b(n, s.word);
  return s;
}

}  // namespace sylvite
