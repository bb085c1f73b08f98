// Runs a network on guarded arrays, and compares it with its MirrorBuilder.

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <limits>
#include <sstream>

#include "tests/cases/network/case.h"

namespace sylvite::cases {
namespace {

using reference::Sample;

std::vector<float> in_layout(const Sample& sample, ImageLayout layout) {
  return (layout == ImageLayout::nchw ? reference::channels_first(sample) : sample).values;
}

template <class T>
void fill_from(GuardedArray& array, const std::vector<float>& values) {
  array.fill<T>([next = values.begin()]() mutable { return static_cast<T>(*next++); });
}

/// An integer is given as the float that it came from.
std::vector<float> elements_of(const GuardedArray& array) {
  const AnyView& view = array.any();
  std::vector<float> values;
  for_each_row(view.extents(), [&](const Shape& index) {
    for (int64_t i = 0; i < view.extent(view.rank() - 1); ++i) {
      values.push_back(view.type() == type_of<float>
                           ? (&array.at<float>(index))[i]
                           : static_cast<float>((&array.at<int64_t>(index))[i]));
    }
  });
  return values;
}

float as_stored(float value, bool is_spoiled, bool as_integer) {
  if (is_spoiled) {
    return as_integer ? -1 : std::numeric_limits<float>::quiet_NaN();
  }
  return as_integer ? std::trunc(std::clamp(value, -0x1p62F, 0x1p62F)) + 0.0F : value;
}

}  // namespace

bool MirrorBuilder::is_spoiled(const Values& values) const {
  return std::ranges::any_of(inputs_, [&](const Input& each) {
    return !std::ranges::all_of(values.at(each.index).values,
                                [](float value) { return std::isfinite(value); });
  });
}

bool MirrorBuilder::made_nan(const Values& values) const {
  return !is_spoiled(values) && std::ranges::any_of(values, [](const auto& entry) {
    return std::ranges::any_of(entry.second.values, [](float value) { return std::isnan(value); });
  });
}

std::vector<Shape> MirrorBuilder::input_shapes(const Batch& batch) const {
  std::vector<Shape> shapes;
  for (const auto& [index, channels, layout] : inputs_) {
    const Sample& x = batch.front().at(index);
    shapes.push_back(layout == ImageLayout::nchw
                         ? Shape{std::ssize(batch), channels, x.height, x.width}
                         : Shape{std::ssize(batch), x.height, x.width, channels});
  }
  return shapes;
}

std::string MirrorBuilder::check(const Network& network, std::span<const Output> outputs,
                                 const Batch& batch, const Context& context,
                                 uint64_t variant) const {
  Random random(variant);
  const auto placement = [&] {
    return random() % 2 == 0 ? Placement::at_end : all_placements[random() % all_placements.size()];
  };
  const bool may_be_bytes = has_pixels_ && std::ranges::none_of(batch, [&](const Values& values) {
                              return is_spoiled(values);
                            });
  const std::vector<Shape> shapes = input_shapes(batch);
  std::deque<GuardedArray> given, results;
  std::vector<AnyConstView> input_views;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    std::vector<float> all;
    for (const Values& values : batch) {
      std::ranges::copy(in_layout(values.at(inputs_[i].index), inputs_[i].layout),
                        std::back_inserter(all));
    }
    const bool is_bytes = may_be_bytes && random() % 2 == 0;
    GuardedArray& array =
        given.emplace_back(is_bytes ? type_of<uint8_t> : type_of<float>, shapes[i], placement());
    (is_bytes ? fill_from<uint8_t> : fill_from<float>)(array, all);
    input_views.emplace_back(array.any());
  }
  std::vector<AnyView> output_views;
  for (int i = 0; const Shape& shape : network.run_shapes(shapes)) {
    output_views.push_back(results.emplace_back(network.output_type(i++), shape, placement()).any());
  }
  const std::vector<float> before = has_pixels_ ? std::vector<float>() : elements_of(given[0]);
  network.run(input_views, output_views, context);
  const auto is_same = [](float a, float b) {
    return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  };
  if (!has_pixels_ && !std::ranges::equal(elements_of(given[0]), before, is_same)) {
    return "the input was written to";
  }

  std::ostringstream text;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [value, layout, as_integers] = outputs[i];
    const std::vector<float> found = elements_of(results[i]);
    const size_t size = batch.front().at(value.index).values.size();
    if (found.size() != batch.size() * size || !results[i].gaps_untouched()) {
      return "an output has the wrong size, or its gaps were written to";
    }
    for (size_t n = 0; n < batch.size(); ++n) {
      const std::vector<float> expected = in_layout(batch[n].at(value.index), layout);
      const bool spoiled = is_spoiled(batch[n]), is_promised = !made_nan(batch[n]);
      for (size_t at = 0; at < size && is_promised; ++at) {
        if (const float right = as_stored(expected[at], spoiled, as_integers);
            !is_same(found[n * size + at], right)) {
          text << "element " << at << " of sample " << n << " of output " << i << " is "
               << found[n * size + at] << " but must be " << right;
          return text.str();
        }
      }
    }
  }
  return {};
}

std::string MirrorBuilder::check(const Network& network, const Batch& batch, const Context& context,
                                 uint64_t variant) const {
  return check(network, outputs_, batch, context, variant);
}

std::string MirrorBuilder::check(Value output, const Context& context) {
  const Output only{output, random_() % 2 == 0 ? ImageLayout::nchw : ImageLayout::nhwc};
  return check(build(output, only.layout), std::span(&only, 1), batch_, context, random_());
}

}  // namespace sylvite::cases
