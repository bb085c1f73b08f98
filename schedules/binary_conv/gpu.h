// Each tuned kernel numbers all its threads with one int32, so the plan cuts larger calls.
#pragma once

#include <Halide.h>

#include "generators/binary_conv/direct.h"
#include "generators/binary_conv/formula.h"
#include "schedules/tunable.h"

namespace sylvite {

struct BinaryConvGpuParameters {
  Tunable<int> threads{"threads", 128, {64, 128, 256}};
};

/// A block takes a pixel, so the output may have at most 65,535 rows and as many images.
void schedule_generic_gpu(ConvFormula& f, const Halide::Func& place, Halide::Func out);

/// For int32 and float outputs.
void schedule_values_gpu(DirectConvStages& s, const Halide::Func& out,
                         const Halide::Expr& is_grouped, const BinaryConvGpuParameters& parameters);

void schedule_bits_gpu(DirectConvStages& s, const Halide::Func& out, const Halide::Expr& is_grouped,
                       const BinaryConvGpuParameters& parameters);

void schedule_filters_gpu(Halide::Func out);

void schedule_pool_bits_gpu(BitPoolFormula& f, const Halide::Func& out, const Halide::RVar& threads,
                            const BinaryConvGpuParameters& parameters);

}  // namespace sylvite
