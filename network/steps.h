// From an operation to a step, which holds its constants and runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "network/lowering.h"
#include "sylvite/network.h"

namespace sylvite::network {

/// Dense arrays of `count` samples, channels last.
struct Frame {
  const void *input, *residual;
  void* output;
  std::span<std::byte> scratch;
  int64_t count;
  const Context* context;
};

struct Step {
  LayerInfo info;
  int input = -1, residual = -1;
  int64_t output_bytes = 0;  ///< For each sample.
  int64_t scratch_bytes = 0, scratch_bytes_per_sample = 0;
  double nanoseconds = 0;                      ///< A low estimate, for each sample.
  std::function<void(const Frame&)> run = {};  ///< Empty for step 0, which the executor does.
};

Step prepare(const Operation& operation);

/// The parts of prepare() that conv_steps.cpp holds.
void prepare_float_conv(const Operation& operation, Step& step);
void prepare_binary_conv(const Operation& operation, Step& step);

}  // namespace sylvite::network
