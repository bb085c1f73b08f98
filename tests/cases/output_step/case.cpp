#include "tests/cases/output_step/case.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "kernels/output_step.h"
#include "sylvite/pack_bits.h"

namespace sylvite::cases {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Small integers, and 0 above all, make values meet their bounds and levels.
float any_number(Random& random) {
  return random() % 2 == 0 ? random.between_floats(-4, 4)
                           : static_cast<float>(random.between(-2, 2));
}

float any_element(Random& random) {
  constexpr std::array odd = {-0.0F, infinity, -infinity, std::numeric_limits<float>::quiet_NaN()};
  return random() % 64 == 0 ? odd[random() % odd.size()] : any_number(random);
}

float constant_for(Arithmetic step, Random& random) {
  const float number = any_number(random);
  switch (step) {
    case Arithmetic::divide:
      return number == 0 ? 3 : number;
    // Close bounds would hide the steps before them.
    case Arithmetic::at_least:
      return -20 * number * number;
    case Arithmetic::at_most:
      return 20 * number * number + 1;
    default:
      return number;
  }
}

float stepped(Arithmetic step, float x, float operand) {
  switch (step) {
    case Arithmetic::offset:
    case Arithmetic::add_first:
    case Arithmetic::add_second:
      return x + operand;
    case Arithmetic::scale:
    case Arithmetic::multiply:
    case Arithmetic::multiply_by_pixel:
      return x * operand;
    case Arithmetic::divide:
      return x / operand;
    case Arithmetic::prelu:
      return x > 0 ? x : x * operand;
    case Arithmetic::at_least:
      return x < operand ? operand : x;
    case Arithmetic::at_most:
      return x > operand ? operand : x;
  }
  return x;
}

/// The bits of `values > level`, with each run of `channels` in words of its own.
std::vector<uint32_t> packed(const std::vector<float>& values, int64_t channels, float level) {
  const int64_t words = packed_words(channels);
  std::vector<uint32_t> bits(std::ssize(values) / channels * words);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    bits[i / channels * words + i % channels / 32] |= (values[i] > level ? 1U : 0U)
                                                      << i % channels % 32;
  }
  return bits;
}

template <class T>
void fill_from(GuardedArray& array, const std::vector<T>& values) {
  array.fill<T>([next = values.begin()]() mutable { return *next++; });
}

/// The rows of an operand follow each other, as those of a network's tensors do.
Placement forwards(Placement placement) {
  return placement == Placement::reversed ? Placement::padded : placement;
}

reference::Slide slide(const OutputStepSpec& s, int64_t Size2d::* axis, int64_t before,
                       int64_t after) {
  return {s.size.*axis, s.options.stride.*axis, before, after, s.options.dilation.*axis};
}

}  // namespace

std::vector<Arithmetic> all_steps(Arithmetic factor) {
  using enum Arithmetic;
  return {offset, divide, add_first, factor, at_least, prelu, scale, add_second, at_most};
}

OutputStepSpec with_random_steps(OutputStepSpec spec, Random& random) {
  const std::vector<Arithmetic> kinds =
      all_steps(random() % 2 == 0 ? Arithmetic::multiply : Arithmetic::multiply_by_pixel);
  spec.steps.resize(random.between(0, 10));
  std::ranges::generate(spec.steps, [&] { return kinds[random() % kinds.size()]; });
  spec.is_gate = random() % 2 == 0;
  spec.planes = random.between(0, 5);
  spec.result =
      static_cast<StepResult>(random.between(0, spec.source == StepSource::floats ? 4 : 3));
  spec.planes = std::max<int64_t>(spec.planes, spec.result == StepResult::nowhere ? 1 : 0);
  spec.placement = all_placements[random() % all_placements.size()];
  return spec;
}

OutputStepCase::OutputStepCase(const OutputStepSpec& spec)
    : spec_(spec),
      random_(1000 * spec.steps.size() + spec.x[3]),
      down_(slide(spec, &Size2d::y, spec.options.padding.top, spec.options.padding.bottom)),
      across_(slide(spec, &Size2d::x, spec.options.padding.left, spec.options.padding.right)),
      shape_(spec.source == StepSource::floats ? spec.x
                                               : Shape{spec.x[0], down_.outputs(spec.x[1]),
                                                       across_.outputs(spec.x[2]), spec.filters}),
      inputs_(spec.x[0] * spec.x[1] * spec.x[2] * spec.x[3]),
      first_(type_of<float>, {rows(), shape_[3]}, forwards(spec.placement)),
      second_(type_of<float>, {rows(), shape_[3]}, forwards(spec.placement)),
      factor_(type_of<float>,
              {spec.is_gate ? shape_[0] : rows(), has(Arithmetic::multiply) ? shape_[3] : 1},
              forwards(spec.placement)),
      out_(type_of<float>, {rows(), shape_[3]}, spec.placement) {
  prepare_steps();
  if (spec.source == StepSource::floats) {
    std::ranges::generate(inputs_, [&] { return any_element(random_); });
    given_.emplace_back(type_of<float>, Shape{rows(), shape_[3]}, spec.placement);
  } else {
    weights_.resize(spec.filters * spec.size.y * spec.size.x * spec.x[3] / spec.options.groups);
    spec.source == StepSource::float_conv ? prepare_float_conv() : prepare_binary_conv();
  }
  fill_operands();
}

bool OutputStepCase::has(Arithmetic step) const {
  return std::ranges::count(spec_.steps, step) > 0;
}

void OutputStepCase::prepare_steps() {
  const int64_t channels = shape_[3];
  for (const Arithmetic step : spec_.steps) {
    std::vector<float> constants(random_() % 4 == 0 ? 1 : channels);
    std::ranges::generate(constants, [&] { return constant_for(step, random_); });
    steps_.push_back({step, takes_constants(step) ? constants : std::vector<float>()});
  }
  std::vector<Thresholds> thresholds;
  planes_.resize(spec_.planes);
  for (auto& [levels, flip] : planes_) {
    std::vector<float> flipped(channels);
    std::ranges::generate(flipped, [&] { return random_.between_floats(-1, 1); });
    flip = packed(flipped, channels, 0);
    std::ranges::transform(flipped, std::back_inserter(levels), [&](float sign) {
      return random_() % 32 == 0 ? sign * infinity : any_number(random_);
    });
    thresholds.push_back({levels, flip});
    // Planes that lie alike are written together, so of an odd number the second does not.
    const bool differs = bits_.size() == 1 && spec_.planes % 2 == 1;
    bits_.emplace_back(type_of<uint32_t>, Shape{rows(), packed_words(channels)},
                       differs ? Placement::padded : spec_.placement);
  }
  program_.emplace(steps_, thresholds, channels);
}

void OutputStepCase::prepare_float_conv() {
  std::ranges::generate(inputs_, [&] { return any_number(random_); });
  std::ranges::generate(weights_, [&] { return any_number(random_) / 4; });
  const int64_t groups = spec_.options.groups;
  const View<const float, 4> weights(
      weights_.data(), {spec_.filters, spec_.size.y, spec_.size.x, spec_.x[3] / groups});
  const layers::ConvPlan& conv =
      float_conv_.emplace(Shape{spec_.x[1], spec_.x[2], spec_.x[3]}, weights, spec_.options,
                          std::nullopt, 1, layers::conv_panels(weights, groups, false));
  if (!output_step::can_convolve(conv)) {
    throw std::invalid_argument("the output step cannot end this convolution");
  }
  const Placement side =
      spec_.placement == Placement::at_start ? spec_.placement : Placement::at_end;
  fill_from(given_.emplace_back(type_of<float>, spec_.x, side), inputs_);
  given_.emplace_back(type_of<float>, Shape{std::max<int64_t>(conv.scratch_bytes() / 4, 1)}, side)
      .leave_out_of_hash();
}

void OutputStepCase::prepare_binary_conv() {
  const auto any_sign = [&] { return random_() % 2 == 0 ? 1.0F : -1.0F; };
  std::ranges::generate(inputs_, [&] {
    return spec_.zeros_one_in > 0 && random_() % spec_.zeros_one_in == 0 ? 0 : any_sign();
  });
  std::ranges::generate(weights_, any_sign);
  const auto [stride, padding, dilation, groups, pad_value, same] = spec_.options;
  const int64_t channels = spec_.x[3];
  const std::vector<uint32_t> bits = packed(weights_, channels / groups, 0);
  const FilterLayout& layout = FilterLayout::of(filters_.emplace(
      BitImages(bits.data(),
                {spec_.filters, spec_.size.y, spec_.size.x, packed_words(channels / groups)}),
      channels,
      BinaryConvOptions{stride, dilation, padding, static_cast<int64_t>(pad_value), groups}));
  if (!output_step::can_convolve(layout)) {
    throw std::invalid_argument("the output step cannot end this convolution");
  }
  const output_step::BinaryConv& conv = binary_conv_.emplace(
      layout, window_axes(layout.window, {spec_.x[1], spec_.x[2]}, {shape_[1], shape_[2]}));

  const Placement side =
      spec_.placement == Placement::at_start ? spec_.placement : Placement::at_end;
  const Shape words{spec_.x[0], spec_.x[1], spec_.x[2], packed_words(channels)};
  for (const float level : {0.5F, -0.5F}) {
    fill_from(given_.emplace_back(type_of<uint32_t>, words, side),
              packed(inputs_, channels, level));
  }
  const int64_t scratch = std::max<int64_t>(conv.scratch_bytes_per_image() * spec_.x[0] / 4, 1);
  given_.emplace_back(type_of<uint32_t>, Shape{scratch}, side).leave_out_of_hash();
}

void OutputStepCase::fill_operands() {
  Random random(1);
  for (GuardedArray* operand : {&first_, &second_, &factor_}) {
    operand->fill<float>([&] { return any_number(random); });
  }
  if (spec_.source == StepSource::floats) {
    fill_from(given_[0], inputs_);
  }
}

GuardedArray& OutputStepCase::destination() {
  const std::array in_order = {&out_, &out_, &first_, &second_, &given_.front()};
  return *in_order[static_cast<size_t>(spec_.result)];
}

void OutputStepCase::run_binary_conv(const output_step::Arrays& arrays, const Context& context) {
  const BitImages x = given_[0].view<const uint32_t, 4>();
  const View<float, 4> unused;
  const ConvFloatOutput plain;
  const Convolution layer{
      .x = x,
      .filters = FilterLayout::of(filters_.value()),
      .output = Convolution::Floats{unused, plain},
      .shape = {shape_[0], shape_[1], shape_[2], shape_[3]},
      .second_plane = spec_.zeros_one_in > 0 ? given_[1].view<uint32_t, 4>().data() : nullptr};
  runtime::Threshold& most_words = thresholds::output_step::most_direct_words;
  const runtime::Threshold usual = most_words;
  if (spec_.source == StepSource::binary_conv_in_place) {
    most_words.values.fill(most_words.most);
  }
  binary_conv_.value().run(layer, arrays, given_[2].view<uint32_t, 1>().data(), context);
  most_words = usual;
}

void OutputStepCase::run(const Context& context) {
  const auto operand = [](bool is_read, const GuardedArray& array) {
    return is_read ? array.view<const float, 2>() : FloatRows();
  };
  const bool has_factor = has(Arithmetic::multiply) || has(Arithmetic::multiply_by_pixel);
  const output_step::Arrays arrays{
      program_.value(),
      spec_.result == StepResult::nowhere ? View<float, 2>() : destination().view<float, 2>(),
      operand(has(Arithmetic::add_first), first_),
      operand(has(Arithmetic::add_second), second_),
      operand(has_factor, factor_),
      has_factor && spec_.is_gate ? pixels() : 1,
      [this](int64_t plane) { return bits_[plane].view<uint32_t, 2>(); }};
  if (float_conv_.has_value()) {
    float_conv_->run(given_[0].view<const float, 4>(), nullptr, shape_[3],
                     given_[1].view<float, 1>().data(), context,
                     [&](runtime::Call& call, const layers::Product& product) {
                       output_step::finish_sums(call, product, arrays);
                     });
  } else if (binary_conv_.has_value()) {
    run_binary_conv(arrays, context);
  } else {
    output_step::finish(given_[0].view<const float, 2>(), arrays, context);
  }
}

std::vector<float> OutputStepCase::starting_values() const {
  if (spec_.source == StepSource::floats) {
    return inputs_;
  }
  std::vector<float> values;
  reference::Sample image(spec_.x[1], spec_.x[2], spec_.x[3]);
  for (int64_t n = 0; n < spec_.x[0]; ++n) {
    std::copy_n(&inputs_[n * image.values.size()], image.values.size(), image.values.begin());
    std::ranges::copy(reference::conv(image, weights_, spec_.filters, down_, across_,
                                      spec_.options.groups, spec_.options.pad_value)
                          .values,
                      std::back_inserter(values));
  }
  return values;
}

std::vector<float> OutputStepCase::expected() const {
  std::vector<float> values = starting_values();
  const int64_t channels = shape_[3];
  const FloatRows first = first_.view<float, 2>(), second = second_.view<float, 2>();
  const FloatRows factor = factor_.view<float, 2>();
  for (const output_step::Step& each : steps_) {
    const Arithmetic step = each.arithmetic;
    const auto operand = [&](int64_t row, int64_t c) {
      if (takes_constants(step)) {
        return each.constants[c % each.constants.size()];
      }
      if (step == Arithmetic::add_first || step == Arithmetic::add_second) {
        return (step == Arithmetic::add_first ? first : second)(row, c);
      }
      return factor(spec_.is_gate ? row / pixels() : row, c % factor.extent(1));
    };
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = stepped(step, values[i], operand(i / channels, i % channels));
    }
  }
  return values;
}

std::string OutputStepCase::check(const Context& context) {
  fill_operands();
  const std::vector<float> values = expected();
  out_.reset();
  std::ranges::for_each(bits_, &GuardedArray::reset);
  run(context);

  const int64_t channels = shape_[3];
  const FloatRows found = destination().view<float, 2>();
  std::ostringstream text;
  for (int64_t i = 0; i < std::ssize(values) && spec_.result != StepResult::nowhere; ++i) {
    const float value = found(i / channels, i % channels);
    if (std::isnan(value) ? !std::isnan(values[i])
                          : std::bit_cast<uint32_t>(value) != std::bit_cast<uint32_t>(values[i])) {
      text << "channel " << i % channels << " of row " << i / channels << " is " << value
           << " but must be " << values[i];
      return text.str();
    }
  }
  for (size_t plane = 0; plane < planes_.size(); ++plane) {
    const auto words = bits_[plane].view<const uint32_t, 2>();
    for (int64_t row = 0; row < rows(); ++row) {
      std::vector<uint32_t> right = planes_[plane].flip;
      for (int64_t c = 0; c < channels; ++c) {
        right[c / 32] ^= (values[row * channels + c] > planes_[plane].levels[c] ? 1U : 0U)
                         << c % 32;
      }
      if (!std::ranges::equal(right, std::span(&words(row, 0), right.size()))) {
        text << "row " << row << " of plane " << plane << " differs";
        return text.str();
      }
    }
  }
  const bool is_clean = destination().gaps_untouched() &&
                        std::ranges::all_of(bits_, &GuardedArray::gaps_untouched) &&
                        (spec_.result == StepResult::own_array || out_.untouched());
  return is_clean ? "" : "it wrote outside its results";
}

double OutputStepCase::work() const {
  return static_cast<double>(rows()) *
         static_cast<double>(weights_.empty() ? shape_[3] * sizeof(float) : weights_.size());
}

}  // namespace sylvite::cases
