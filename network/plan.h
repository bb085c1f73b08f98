// From layers to operations, each of which is one call of a kernel, and on to prepared steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "network/folding.h"
#include "network/graph.h"
#include "sylvite/network.h"

namespace sylvite::network {

enum class Action : uint8_t {
  load,
  float_conv,
  binary_conv,
  pointwise,
  threshold,
  unpack,
  float_pool,
  bit_pool,
  channels_first,
  softmax,
  gather,
};

/// It borrows from the graph.
struct Operation {
  Action action;
  Image in, out;
  bool gives_bits = false;
  int input = -1, residual = -1;  ///< Earlier operations.
  const Layer* layer = nullptr;   ///< A convolution, a pool, a softmax or a gather.
  std::string name = {};
  /// For a dense layer on an image of bits: whether its weights are in channels-first order.
  bool reads_channels_first = false;
  /// What follows a convolution, or is the whole operation.
  std::vector<const Layer*> pointwise = {};
  Comparisons thresholds = {};
  /// A max pool of bits. It takes the AND where its comparisons flip, and has none for a plain OR.
  Window pool = {.size = 1};
  Comparisons pool_comparisons = {};
  int64_t residual_channels = 0;  ///< Of the second input of a gather.
};

/// Operation 0 loads the input, and the last gives the floats of `output`, in `layout`.
std::vector<Operation> lower(const Graph& graph, int output, ImageLayout layout);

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

}  // namespace sylvite::network
