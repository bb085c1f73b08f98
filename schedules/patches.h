// Each kernel handles one block of one tile, so none is parallel: the wrapper spreads the tiles.
#pragma once

#include <Halide.h>

namespace sylvite {

void schedule_gather_cpu(Halide::Func out, const Halide::Target& target);

void schedule_scatter_cpu(Halide::Func sums, const Halide::Target& target);

void schedule_finish_cpu(Halide::Func out, const Halide::Expr& average);

}  // namespace sylvite
