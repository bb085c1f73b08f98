// Classifies handwritten digits with a binary convolutional network. The build has turned
// digits.onnx into C++, so this program needs no model file, and no library but sylvite.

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

#include "digits.h"

namespace {

constexpr int64_t side = 28;
constexpr int64_t classes = 10;

struct Digits {
  std::vector<uint8_t> pixels;
  std::vector<int> labels;
};

/// Each line holds 784 grey levels and then the label. Takes every fifth, which train.py held out.
Digits read_test_digits(const std::string& path) {
  std::ifstream file(path);
  Digits digits;
  int64_t number = 0;
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (++number % 5 != 0) {
      continue;
    }
    std::ranges::replace(line, ',', ' ');
    std::istringstream fields(line);
    double value = 0;
    for (int64_t i = 0; i < side * side && fields >> value; ++i) {
      digits.pixels.push_back(static_cast<uint8_t>(std::clamp(value, 0.0, 255.0)));
    }
    int label = 0;
    if (!(fields >> label)) {
      throw std::runtime_error(path + ": image " + std::to_string(number) +
                               " must be 784 numbers and a label");
    }
    digits.labels.push_back(label);
  }
  if (digits.labels.empty()) {
    throw std::runtime_error(path + " must be a readable file of at least five images");
  }
  return digits;
}

template <typename Work>
double best_seconds(const Work& work) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int i = 0; i < 5; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: classify_digits DIGITS.csv\n";
    return 2;
  }
  const Digits digits = read_test_digits(argv[1]);
  const int64_t count = std::ssize(digits.labels);
  const sylvite::View<const uint8_t, 4> images(digits.pixels.data(), {count, 1, side, side});
  std::vector<float> storage(count * classes);
  const sylvite::View<float, 2> scores(storage.data(), {count, classes});

  const sylvite::Network network = make_digits();
  const sylvite::Context context;
  const sylvite::Context one_thread = sylvite::Context::cpu(1);
  const double singly = best_seconds([&] {
    for (int64_t i = 0; i < count; ++i) {
      network.run(images.slice(0, i, 1), scores.slice(0, i, 1), one_thread);
    }
  });
  const double together = best_seconds([&] { network.run(images, scores, context); });

  double correct = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float* row = &scores(i, 0);
    correct += std::max_element(row, row + classes) - row == digits.labels[i] ? 1 : 0;
  }
  const auto total = static_cast<double>(count);
  std::cout << to_string(network) << "\n\n"
            << std::fixed << std::setprecision(1)  //
            << "Accuracy:        " << 100 * correct / total << "% of " << count
            << " images that training never saw\n"
            << "Instruction set: " << to_string(context.isa()) << '\n'
            << "One at a time:   " << static_cast<int64_t>(total / singly)
            << " images a second, on one thread\n"
            << "As one batch:    " << static_cast<int64_t>(total / together)
            << " images a second, on up to " << context.threads() << " threads\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
