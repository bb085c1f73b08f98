// Each kernel numbers all its threads with one int32, so the wrapper cuts larger calls.
#pragma once

#include <Halide.h>

#include "generators/binary_conv/direct.h"
#include "generators/binary_conv/kernels.h"
#include "schedules/tunable.h"

namespace sylvite {

struct BinaryConvGpuParameters {
  Tunable<int> threads{"threads", 128, {64, 128, 256}};
};

/// For int32 and float outputs.
void schedule_values_gpu(DirectConvStages& s, const Halide::Func& out,
                         const Halide::Expr& is_grouped, const BinaryConvGpuParameters& parameters);

void schedule_bits_gpu(DirectConvStages& s, const Halide::Func& out, const Halide::Expr& is_grouped,
                       const BinaryConvGpuParameters& parameters);

void schedule_filters_gpu(Halide::Func out);

void schedule_pool_bits_gpu(BitPoolStages& s, const Halide::Func& out, const Halide::RVar& threads,
                            const BinaryConvGpuParameters& parameters);

}  // namespace sylvite
