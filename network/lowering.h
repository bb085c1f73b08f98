// From layers to operations, each of which is one call of an operator.
#pragma once

#include <cstdint>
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

}  // namespace sylvite::network
