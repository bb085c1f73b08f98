// Classifies handwritten digits: each takes the label of the most similar other image.
//
// An image becomes 784 bits, one for each pixel, so the XNOR product of two images is the number of
// pixels on which they agree, less the number on which they differ.

#include <sylvite/sylvite.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int64_t pixels = int64_t{28} * 28;

struct Digits {
  std::vector<int8_t> images;  // Centred, so that ink is positive.
  std::vector<int> labels;
};

/// Each line holds 784 grey levels and then the label, separated by commas.
Digits read_digits(const std::string& path) {
  std::ifstream file(path);
  Digits digits;
  for (std::string line; std::getline(file >> std::ws, line);) {
    std::ranges::replace(line, ',', ' ');
    std::istringstream fields(line);
    double value = 0;
    for (int64_t i = 0; i < pixels && fields >> value; ++i) {
      digits.images.push_back(static_cast<int8_t>(std::clamp(value, 0.0, 255.0) - 128));
    }
    int label = 0;
    if (!(fields >> label)) {
      throw std::runtime_error(path + ": image " + std::to_string(digits.labels.size() + 1) +
                               " must be 784 numbers and a label");
    }
    digits.labels.push_back(label);
  }
  if (digits.labels.size() < 2) {
    throw std::runtime_error(path + " must be a readable file of at least two images");
  }
  return digits;
}

std::vector<int> classify(const Digits& digits, const sylvite::Context& context) {
  const int64_t count = std::ssize(digits.labels);
  const int64_t words = sylvite::packed_words(pixels);
  std::vector<uint32_t> storage(count * words);
  const sylvite::View<uint32_t, 2> bits(storage.data(), {count, words});
  sylvite::pack_bits(sylvite::View<const int8_t, 2>(digits.images.data(), {count, pixels}), bits,
                     {}, context);
  const sylvite::PackedWeights everyone(sylvite::transposed(bits), pixels, context);

  constexpr int64_t batch = 256;  // Its scores stay in the cache.
  std::vector<int32_t> scores(batch * count);
  std::vector<int> predictions;
  for (int64_t first = 0; first < count; first += batch) {
    const sylvite::View<int32_t, 2> out(scores.data(), {std::min(batch, count - first), count});
    sylvite::binary_gemm(bits.slice(0, first, out.extent(0)), everyone, pixels, out, context);
    for (int64_t i = 0; i < out.extent(0); ++i) {
      out(i, first + i) = INT32_MIN;  // An image may not choose itself.
      const int32_t* row = &out(i, 0);
      predictions.push_back(digits.labels[std::max_element(row, row + count) - row]);
    }
  }
  return predictions;
}

struct Run {
  std::vector<int> predictions;
  double seconds = 1e9;
};

Run best_of_three(const Digits& digits, const sylvite::Context& context) {
  Run run;
  for (int i = 0; i < 3; ++i) {
    const auto start = std::chrono::steady_clock::now();
    run.predictions = classify(digits, context);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    run.seconds = std::min(run.seconds, time.count());
  }
  return run;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: nearest_digit DIGITS.csv\n";
    return 2;
  }
  const Digits digits = read_digits(argv[1]);
  const sylvite::Context context;
  const Run fast = best_of_three(digits, context);
  const Run slow = best_of_three(digits, context.with_max_isa(sylvite::Isa::baseline));

  double correct = 0;
  for (size_t i = 0; i < digits.labels.size(); ++i) {
    correct += fast.predictions[i] == digits.labels[i] ? 1 : 0;
  }
  const auto count = static_cast<double>(digits.labels.size());
  const bool same = fast.predictions == slow.predictions;
  std::cout << std::fixed << std::setprecision(1)  //
            << "Accuracy:        " << 100 * correct / count << "% of " << digits.labels.size()
            << " images, each compared with all the others\n"
            << "Instruction set: " << to_string(context.isa()) << ", up to " << context.threads()
            << " threads\n"
            << "Throughput:      " << static_cast<int64_t>(count / fast.seconds)
            << " images a second, encoding and search included\n"
            << "Speed-up:        " << slow.seconds / fast.seconds << "x over the baseline, with "
            << (same ? "identical" : "DIFFERENT") << " answers\n";
  return same ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
