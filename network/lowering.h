// From layers to operations, each of which is one layer's kernel and the output step after it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "network/folding.h"
#include "network/graph.h"
#include "schedules/output_step/plan.h"
#include "sylvite/pack_bits.h"

namespace sylvite::network {

/// An array that operations write: floats or packed bits, channels last.
struct Tensor {
  Image image;
  bool is_bits = false;
  /// A part of a concatenation has no memory of its own. It lies in this later tensor.
  int whole = -1;
  int64_t first_channel = 0;

  /// The floats or words of a pixel.
  [[nodiscard]] int64_t width() const {
    return is_bits ? packed_words(image.channels) : image.channels;
  }
};

enum class Action : uint8_t {
  load,
  float_conv,
  binary_conv,
  pointwise,  ///< Only the output step.
  unpack,
  float_pool,
  bit_pool,
  rule,
};

/// Comparisons of an operation's result, whose bits go to some of a tensor's channels.
struct Encoding {
  int tensor;
  int64_t first_channel;
  Comparisons comparisons;
  bool is_second_plane;
};

/// It borrows from the graph.
struct Operation {
  Action action;
  /// Shapes with as many channels as their tensors have, unless those are dense.
  Image in, out;
  int input = -1, output = -1;
  int other = -1;  ///< The second input of a rule, or the second plane of a three-valued sign.
  const Layer* layer = nullptr;
  const Rule* rule = nullptr;
  std::array<Shape, 3> rule_shapes = {};  ///< The arguments of Rule::prepare.
  std::string name = {};
  Window window = {.size = 1};  ///< Of a convolution or a pool.
  /// For a dense layer on an image of bits: whether its weights are in channels-first order.
  bool reads_channels_first = false;

  // The output step.
  std::vector<output_step::Step> steps = {};
  int first_addend = -1, second_addend = -1, factor = -1;
  Image factor_image = {};
  std::vector<Encoding> encodings = {};

  // A convolution that only a sign reads has these in place of an output step, and gives bits.
  Comparisons thresholds = {};
  /// A max pool of bits. It takes the AND where its comparisons flip, and has none for a plain OR.
  Window pool = {.size = 1};
  Comparisons pool_comparisons = {};

  /// The tensors that it reads, or -1. The main one is last.
  [[nodiscard]] std::array<int, 5> reads() const {
    return {first_addend, second_addend, factor, other, input};
  }
};

struct Lowered {
  std::vector<Tensor> tensors;
  /// The first ones load the inputs. Each other follows the maker of its input where it can.
  std::vector<Operation> operations;
  std::vector<int> outputs;  ///< Dense tensors of floats, each in its output's layout.
};

Lowered lower(const Graph& graph);

}  // namespace sylvite::network
