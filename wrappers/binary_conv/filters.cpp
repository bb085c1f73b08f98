#include "schedules/binary_conv/plan/filters.h"

#include <cstdint>
#include <iterator>
#include <memory>

#include "sylvite/binary_conv.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

void check_filters(const Checks& checks, const BitImages& filters, const FilterLayout& layout) {
  const int64_t groups = layout.options.groups;
  checks.extents("filters", filters.extents());
  if (layout.channels < 1 || layout.channels > max_extent) {
    checks.fail(layout.channels < 1 ? ErrorCode::bad_value : ErrorCode::too_large, "channels is ",
                layout.channels, " but must be from 1 to ", max_extent);
  }
  if (layout.outputs == 0) {
    checks.fail(ErrorCode::bad_shape, "filters has shape ", to_string(Shape(filters.extents())),
                " but must hold at least one filter");
  }
  if (groups < 1 || layout.channels % groups != 0 || layout.outputs % groups != 0) {
    checks.fail(ErrorCode::bad_value, "groups is ", groups,
                " but must be a positive divisor of the ", layout.channels, " channels and of the ",
                layout.outputs, " filters");
  }
  if (layout.options.pad_value < -1 || layout.options.pad_value > 1) {
    checks.fail(ErrorCode::bad_value, "pad_value is ", layout.options.pad_value,
                " but must be -1, 0 or 1");
  }
  check_window(checks, layout.window, 0);
  const int64_t channels = layout.group_channels();
  if (filters.extent(3) != packed_words(channels)) {
    checks.fail(ErrorCode::bad_shape, "filters has shape ", to_string(Shape(filters.extents())),
                " but ", channels, " channels in a group need ", packed_words(channels),
                " words in each tap");
  }
  if (layout.taps() > max_depth / channels) {
    checks.fail(ErrorCode::too_large, "a filter has ", layout.taps(), " taps of ", channels,
                " channels but must have at most ", max_depth, " weights");
  }
  checks.input({"filters", filters});
}

}  // namespace

BinaryFilters::BinaryFilters(const View<const uint32_t, 4>& filters, int64_t channels,
                             const BinaryConvOptions& options, const Context& context) {
  const auto layout = std::make_shared<FilterLayout>();
  layout->options = options;
  layout->window = {.size = {filters.extent(1), filters.extent(2)},
                    .stride = options.stride,
                    .dilation = options.dilation,
                    .padding = options.padding};
  layout->outputs = filters.extent(0);
  layout->channels = channels;
  layout->memory = context.memory();
  layout->device = context.device();
  check_filters(Checks("BinaryFilters", context), filters, *layout);
  pack_filters(filters, *layout, context);
  layout_ = layout;
}

int64_t BinaryFilters::outputs() const { return layout_->outputs; }
int64_t BinaryFilters::channels() const { return layout_->channels; }
Size2d BinaryFilters::kernel_size() const { return layout_->window.size; }
const BinaryConvOptions& BinaryFilters::options() const { return layout_->options; }
Memory BinaryFilters::memory() const { return layout_->memory; }
int BinaryFilters::device() const { return layout_->device; }

void BinaryFilters::copy_to(const View<uint32_t, 4>& out) const {
  Checks checks("BinaryFilters::copy_to");
  checks.place("this", memory(), device());
  checks.shape({"out", out}, BitImages::Extents{outputs(), kernel_size().y, kernel_size().x,
                                                packed_words(layout_->group_channels())});
  checks.output({"out", out});
  unpack_filters(*layout_, out);
}

int64_t BinaryFilters::bytes() const {
  return (layout_->weight_words + std::ssize(layout_->tap_sums)) * word_bytes;
}

}  // namespace sylvite
