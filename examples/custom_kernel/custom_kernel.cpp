// Runs a layer with a kernel that CMakeLists.txt compiled for this CPU and for the layer's shape.

#include <sylvite/sylvite.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include "first_layer.h"

namespace {

constexpr int64_t batch = 100, inputs = 784, outputs = 256;
constexpr int64_t words = sylvite::packed_words(inputs);

std::vector<uint32_t> random_rows(int64_t rows) {
  std::vector<uint32_t> bits(rows * words);
  std::ranges::generate(bits, std::mt19937(rows));
  return bits;
}

}  // namespace

int main() try {
  const std::vector<uint32_t> images = random_rows(batch), neurons = random_rows(outputs);
  const sylvite::Words a(images.data(), {batch, words});
  const auto multiply = [&](int64_t columns, const sylvite::Context& context) {
    const sylvite::Words b(neurons.data(), {columns, words});
    std::vector<int32_t> dots(batch * columns);
    sylvite::binary_gemm(a, sylvite::PackedWeights(sylvite::transposed(b), inputs), inputs,
                         sylvite::View<int32_t, 2>(dots.data(), {batch, columns}), context);
    return dots;
  };

  // The call is the ordinary one, with all its checks. Only the context differs.
  const auto custom = sylvite::Context().with_kernel(sylvite::custom::first_layer);
  if (multiply(outputs, custom) != multiply(outputs, {})) {
    std::cerr << "The custom kernel differs from the built-in one.\n";
    return 1;
  }
  std::cout << "The custom kernel agrees with the built-in one.\n";

  try {
    multiply(200, custom);
  } catch (const sylvite::Error& error) {
    std::cout << "Another shape is refused: " << error.what() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
