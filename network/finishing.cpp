#include "network/finishing.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "network/operands.h"

namespace sylvite::network {
namespace {

/// A few channels would fill no vector, so a row of the image serves as one pixel.
int64_t pixels_to_join(const Source& source) {
  const Operation& o = source.operation;
  const int input = o.action == Action::pointwise ? o.input : -1;
  const bool has_gaps =
      std::ranges::any_of(std::array{input, o.output, o.first_addend, o.second_addend},
                          [&](int tensor) { return source.has_gaps(tensor); });
  const bool joins =
      o.out.channels < output_step_channels && !has_gaps && o.factor < 0 && o.encodings.empty();
  return joins ? o.out.width : 1;
}

output_step::Program program_of(const Operation& operation, int64_t pixels) {
  std::vector<std::vector<float>> levels;
  std::vector<std::vector<uint32_t>> flips;
  std::vector<Thresholds> planes;
  planes.reserve(operation.encodings.size());
  for (const Encoding& encoding : operation.encodings) {
    planes.push_back({levels.emplace_back(levels_of(encoding.comparisons)),
                      flips.emplace_back(flips_of(encoding.comparisons))});
  }
  return {operation.steps, planes, operation.out.channels, pixels};
}

std::vector<std::string> names_of(const Operation& operation) {
  // In the order of Arithmetic.
  constexpr std::array names = {"bias", "scale", "divide", "PReLU",    "clip",
                                "clip", "add",   "add",    "multiply", "multiply"};
  std::vector<std::string> found;
  bool follows_lower_bound = false;
  for (const auto& [step, constants] : operation.steps) {
    if (std::exchange(follows_lower_bound, step == Arithmetic::at_least) &&
        step == Arithmetic::at_most) {
      found.pop_back();
    }
    const bool is_relu = step == Arithmetic::at_least && constants[0] == 0;
    found.emplace_back(is_relu ? "ReLU" : names[static_cast<size_t>(step)]);
  }
  if (const auto signs = std::ranges::count(operation.encodings, false, &Encoding::is_second_plane);
      signs > 0) {
    found.push_back(signs == 1 ? "threshold" : std::to_string(signs) + " thresholds");
  }
  return found;
}

}  // namespace

Finishing::Finishing(const Source& source, Step& step, bool may_join_pixels)
    : pixels_(may_join_pixels ? pixels_to_join(source) : 1),
      program_(program_of(source.operation, pixels_)),
      first_{source.operation.first_addend, source.operation.out},
      second_{source.operation.second_addend, source.operation.out},
      factor_{source.operation.factor, source.operation.factor_image},
      rows_per_factor_(
          factor_.tensor < 0 ? 1 : source.operation.out.pixels() / factor_.image.pixels()) {
  const Operation& operation = source.operation;
  const Image& out = operation.out;
  if (rows_per_factor_ == 1) {
    factor_.image = {out.height, out.width, factor_.image.channels};
  }
  step.info.weight_bytes += program_.bytes();
  for (const Encoding& encoding : operation.encodings) {
    const Port port{encoding.tensor,
                    {out.height, out.width, source.tensors[encoding.tensor].width()}};
    encodings_.push_back({port, {encoding.first_channel / word_bits, packed_words(out.channels)}});
  }
  for (const std::string& name : names_of(operation)) {
    append(step.info.kernel, name);
  }
}

output_step::Arrays Finishing::arrays(const Frame& f) const {
  const auto matrix = [&](const Port& port, Range rows) {
    return port.tensor < 0 ? FloatRows()
                           : f.tensors.at(port, f.samples, rows).rows<const float>(pixels_);
  };
  return {program_,
          f.output.rows<float>(pixels_),
          matrix(first_, f.rows),
          matrix(second_, f.rows),
          matrix(factor_, rows_per_factor_ == 1 ? f.rows : Range{0, 1}),
          rows_per_factor_,
          [this, &f](int64_t plane) {
            const auto& [port, words] = encodings_[plane];
            const auto all = f.tensors.at(port, f.samples, f.rows).rows<uint32_t>();
            return all.slice(1, words.first, words.count);
          }};
}

void Finishing::run(const Array& values, const Frame& frame) const {
  output_step::finish(values.rows<const float>(pixels_), arrays(frame), frame.context);
}

void finish_afterwards(const Source& source, Step& step) {
  if (!source.operation.steps.empty() || !source.operation.encodings.empty()) {
    const auto finishing = std::make_shared<const Finishing>(source, step);
    step.run = [finishing, produce = std::move(step.run)](const Frame& f) {
      produce(f);
      finishing->run(f.output, f);
    };
  }
}

}  // namespace sylvite::network
