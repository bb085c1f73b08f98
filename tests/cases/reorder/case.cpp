#include "tests/cases/reorder/case.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <sstream>

#include "sylvite/reorder.h"
#include "tests/reference/reorder.h"

namespace sylvite::cases {
namespace {

Shape storage_shape(const PermuteSpec& spec) {
  Shape shape = spec.shape;
  int64_t& length = shape[shape.size() - 1];
  length = length == 0 ? 0 : (length - 1) * std::abs(spec.step) + 1;
  return shape;
}

AnyConstView stepped(const AnyView& storage, const PermuteSpec& spec) {
  const int last = storage.rank() - 1;
  Shape strides = storage.strides();
  strides[last] = spec.step;
  const int64_t first = spec.step < 0 ? std::max<int64_t>(storage.extent(last) - 1, 0) : 0;
  return {static_cast<const std::byte*>(storage.data()) + first * spec.type.bytes, spec.type,
          spec.shape, strides, storage.memory()};
}

std::byte* row_at(const AnyView& array, const Shape& index) {
  return static_cast<std::byte*>(array.data()) +
         offset_of(index, array.strides()) * array.type().bytes;
}

}  // namespace

std::string to_string(const PermuteSpec& spec) {
  std::ostringstream text;
  text << to_string(spec.type) << to_string(spec.shape) << " axes=" << to_string(spec.axes)
       << " placements=" << static_cast<int>(spec.in_placement) << ','
       << static_cast<int>(spec.out_placement) << " step=" << spec.step;
  return text.str();
}

PermuteCase::PermuteCase(const PermuteSpec& spec)
    : spec_(spec),
      storage_(spec.type, storage_shape(spec), spec.in_placement),
      out_(spec.type, permute_shape(spec.shape, spec.axes), spec.out_placement),
      x_(stepped(storage_.any(), spec)) {
  const AnyView& storage = storage_.any();
  const int64_t row_bytes = storage.extent(storage.rank() - 1) * spec.type.bytes;
  Random random(row_bytes);
  for_each_row(storage.extents(), [&](const Shape& index) {
    std::byte* row = row_at(storage, index);
    for (int64_t done = 0; done < row_bytes; done += 8) {
      const uint64_t bits = random();
      std::memcpy(row + done, &bits, std::min<int64_t>(8, row_bytes - done));
    }
  });
}

void PermuteCase::run(const Context& context) {
  permute(stepped(storage_.any(context), spec_), out_.any(context), spec_.axes, context);
}

std::string PermuteCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  std::string difference;
  const AnyView& out = out_.any();
  const int last = out.rank() - 1;
  const int64_t bytes = spec_.type.bytes;
  for_each_row(out.extents(), [&](Shape index) {
    const std::byte* row = row_at(out, index);
    for (; index[last] < out.extent(last) && difference.empty(); ++index[last]) {
      const std::byte* source = static_cast<const std::byte*>(x_.data()) +
                                reference::permute_source(index, spec_.axes, x_.strides()) * bytes;
      if (std::memcmp(row + index[last] * bytes, source, bytes) != 0) {
        difference = to_string(spec_) + ": wrong at " + to_string(index);
      }
    }
  });
  return out_.gaps_untouched() ? difference : to_string(spec_) + ": wrote outside the output";
}

double PermuteCase::work() const {
  return std::accumulate(spec_.shape.begin(), spec_.shape.end(),
                         static_cast<double>(spec_.type.bytes), std::multiplies());
}

}  // namespace sylvite::cases
