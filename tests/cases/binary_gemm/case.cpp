#include "tests/cases/binary_gemm/case.h"

#include <array>
#include <bit>
#include <sstream>
#include <vector>

#include "sylvite/pack_bits.h"
#include "tests/reference/binary_gemm.h"

namespace sylvite::cases {
namespace {

constexpr std::array output_types = {type_of<int32_t>, type_of<float>, type_of<int16_t>};

float previous_output(int64_t m, int64_t n) { return static_cast<float>(m * 7 - n * 3) / 11; }

/// Overwrites the bits before `depth` with `pattern`, and keeps the rest.
void set_bits(uint32_t* words, int64_t stride, int64_t depth, uint32_t pattern) {
  for (int64_t word = 0; word < packed_words(depth); ++word) {
    const uint32_t mask = UINT32_MAX >> std::max<int64_t>(32 * (word + 1) - depth, 0);
    words[word * stride] = (words[word * stride] & ~mask) | (pattern & mask);
  }
}

}  // namespace

std::string to_string(const GemmSpec& spec) {
  std::ostringstream text;
  text << shape_name({spec.m, spec.n, spec.depth}) << " weights=" << static_cast<int>(spec.weights)
       << " output=" << static_cast<int>(spec.output) << " options=" << spec.row_scale
       << spec.column_scale << spec.bias << spec.accumulate
       << " bits=" << static_cast<int>(spec.bits)
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed;
  return text.str();
}

GemmSpec random_gemm_spec(int64_t m, int64_t n, int64_t depth, GemmOutput output, uint64_t seed) {
  return {.m = m,
          .n = n,
          .depth = depth,
          .weights = all_weight_forms[seed % 4],
          .output = output,
          .row_scale = (seed & 4) != 0,
          .column_scale = (seed & 8) != 0,
          .bias = (seed & 16) != 0,
          .accumulate = (seed & 32) != 0,
          .placement = all_placements[seed / 64 % 4],
          .seed = seed};
}

BinaryGemmCase::BinaryGemmCase(const GemmSpec& spec)
    : spec_(spec),
      a_(type_of<uint32_t>, {spec.m, packed_words(spec.depth)}, spec.placement),
      b_(type_of<uint32_t>,
         b_is_transposed() ? Shape{spec.n, packed_words(spec.depth)}
                           : Shape{packed_words(spec.depth), spec.n},
         spec.placement),
      row_scale_(type_of<float>, {spec.m}, spec.placement),
      column_scale_(type_of<float>, {spec.n}, spec.placement),
      bias_(type_of<float>, {spec.n}, spec.placement),
      out_(output_types.at(static_cast<size_t>(spec.output)), {spec.m, spec.n}, spec.placement) {
  Random random(spec.seed);
  for (GuardedArray* words : {&a_, &b_}) {
    words->fill<uint32_t>([&] { return static_cast<uint32_t>(random()); });
  }
  for (GuardedArray* floats : {&row_scale_, &column_scale_, &bias_}) {
    floats->fill<float>([&] { return random.between_floats(-4, 4); });
  }
  if (spec.bits != GemmBits::random) {
    constexpr uint32_t pattern = 0x6B2D'90F3;
    const int word_axis = b_is_transposed() ? 1 : 0;
    for (int64_t m = 0; m < spec.m; ++m) {
      set_bits(&a_.at<uint32_t>({m, 0}), 1, spec.depth, pattern);
    }
    for (int64_t n = 0; n < spec.n; ++n) {
      set_bits(b_.view<uint32_t, 2>().slice(1 - word_axis, n, 1).data(), b_.any().stride(word_axis),
               spec.depth, spec.bits == GemmBits::equal ? pattern : ~pattern);
    }
  }
}

bool BinaryGemmCase::b_is_transposed() const {
  return spec_.weights == WeightForm::transposed ||
         spec_.weights == WeightForm::packed_from_transposed;
}

Weights BinaryGemmCase::unpacked_b(const Context& context) const {
  return {b_.view<const uint32_t, 2>(context), b_is_transposed()};
}

void BinaryGemmCase::run(const Context& context) {
  if (!packed_.has_value() && spec_.weights != WeightForm::plain &&
      spec_.weights != WeightForm::transposed) {
    packed_.emplace(unpacked_b(context), spec_.depth, context);
  }
  const Words a = a_.view<const uint32_t, 2>(context);
  const Weights b = packed_.has_value() ? Weights(*packed_) : unpacked_b(context);
  const auto floats = [&](bool wanted, const GuardedArray& values) {
    return wanted ? std::optional(values.view<const float, 1>(context)) : std::nullopt;
  };
  switch (spec_.output) {
    case GemmOutput::i32:
      binary_gemm(a, b, spec_.depth, out_.view<int32_t, 2>(context), context);
      break;
    case GemmOutput::f32:
      binary_gemm(a, b, spec_.depth, out_.view<float, 2>(context),
                  {.row_scale = floats(spec_.row_scale, row_scale_),
                   .column_scale = floats(spec_.column_scale, column_scale_),
                   .bias = floats(spec_.bias, bias_),
                   .accumulate = spec_.accumulate},
                  context);
      break;
    case GemmOutput::q8_8:
      binary_gemm_q8_8(a, b, spec_.depth, row_scale_.view<const float, 1>(context),
                       out_.view<int16_t, 2>(context), context);
      break;
  }
}

bool BinaryGemmCase::matches(int64_t m, int64_t n, int32_t dot) const {
  const float row_scale = row_scale_.view<float, 1>()(m);
  if (spec_.output == GemmOutput::i32) {
    return out_.view<int32_t, 2>()(m, n) == dot;
  }
  if (spec_.output == GemmOutput::q8_8) {
    return out_.view<int16_t, 2>()(m, n) == reference::q8_8_output(dot, row_scale);
  }
  const auto step = [](bool wanted, float value) {
    return wanted ? std::optional(value) : std::nullopt;
  };
  const float expected = reference::float_output(
      dot, {.row_scale = step(spec_.row_scale, row_scale),
            .column_scale = step(spec_.column_scale, column_scale_.view<float, 1>()(n)),
            .bias = step(spec_.bias, bias_.view<float, 1>()(n)),
            .previous = step(spec_.accumulate, previous_output(m, n))});
  return std::bit_cast<uint32_t>(out_.view<float, 2>()(m, n)) == std::bit_cast<uint32_t>(expected);
}

std::string BinaryGemmCase::check(const Context& context) {
  out_.reset();
  if (spec_.output == GemmOutput::f32) {
    // A NaN shows if the old output is read when it should not be.
    out_.fill<float>([this, i = int64_t{0}]() mutable {
      const int64_t index = i++;
      return spec_.accumulate ? previous_output(index / spec_.n, index % spec_.n) : NAN;
    });
  }
  packed_.reset();
  run(context);
  out_.fetch();

  const int64_t step = work() > (1 << 29) ? 13 : 1;
  std::vector<std::pair<int64_t, std::vector<int8_t>>> rows;
  for (int64_t m = spec_.m - 1; m >= 0; m -= step) {
    rows.emplace_back(m, reference::signs(&a_.at<uint32_t>({m, 0}), 1, spec_.depth));
  }
  const int word_axis = b_is_transposed() ? 1 : 0;
  for (int64_t n = spec_.n - 1; n >= 0; n -= step) {
    const auto column = reference::signs(b_.view<uint32_t, 2>().slice(1 - word_axis, n, 1).data(),
                                         b_.any().stride(word_axis), spec_.depth);
    for (const auto& [m, row] : rows) {
      if (!matches(m, n, reference::dot(row, column))) {
        return to_string(spec_) + ": wrong at " + to_string(Shape{m, n});
      }
    }
  }
  return out_.gaps_untouched() ? "" : to_string(spec_) + ": wrote outside the output";
}

double BinaryGemmCase::work() const {
  return static_cast<double>(spec_.m * spec_.n) * static_cast<double>(spec_.depth);
}

}  // namespace sylvite::cases
