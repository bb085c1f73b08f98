#include "tests/cases/pack_bits/case.h"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <sstream>

#include "tests/reference/pack_bits.h"

namespace sylvite::cases {
namespace {

int packed_axis(const PackSpec& spec) {
  return (spec.options.axis + spec.shape.size()) % spec.shape.size();
}

double elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

/// Any value serves for an integer type.
int fraction_bits(Type type) {
  switch (type.bytes) {
    case 8:
      return 52;
    case 4:
      return 23;
    case 2:
      return type == type_of<BFloat16> ? 7 : 10;
    default:
      return 1;
  }
}

uint64_t random_pattern(Random& random, Type type) {
  const uint64_t bits = random();
  if (type == type_of<bool>) {
    return bits & 1;
  }
  if (bits % 4 != 0) {
    return bits >> (64 - 8 * type.bytes);
  }
  const uint64_t sign = uint64_t{1} << (8 * type.bytes - 1);
  const uint64_t infinity = sign - (uint64_t{1} << fraction_bits(type));
  const std::array<uint64_t, 6> sizes = {0, 1, infinity - 1, infinity, infinity + 1, sign - 1};
  return sizes[(bits >> 8) % sizes.size()] | ((bits & 4) != 0 ? sign : 0);
}

double value_at(const std::byte* element, Type type) {
  uint64_t pattern = 0;
  std::memcpy(&pattern, element, type.bytes);
  if (type == type_of<double>) {
    return std::bit_cast<double>(pattern);
  }
  if (type == type_of<float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(pattern));
  }
  if (type == type_of<Float16> || type == type_of<BFloat16>) {
    return reference::small_float(static_cast<uint16_t>(pattern), fraction_bits(type));
  }
  const int spare = 64 - 8 * type.bytes;
  return type.kind == TypeKind::signed_integer
             ? static_cast<double>(static_cast<int64_t>(pattern << spare) >> spare)
             : static_cast<double>(pattern);
}

/// The first index of `out` that `matches` rejects, or a write outside it, as text. Of a huge
/// array, only some columns are compared.
template <class Matches>
std::string find_difference(const PackSpec& spec, const GuardedArray& out, const Matches& matches) {
  std::string difference;
  const Shape& shape = out.any().extents();
  const int last = shape.size() - 1;
  const int64_t step = elements(spec.shape) > (1 << 24) ? 101 : 1;
  for_each_row(shape, [&](Shape index) {
    for (; index[last] < shape[last] && difference.empty(); index[last] += step) {
      if (!matches(index)) {
        difference = to_string(spec) + ": wrong at " + to_string(index);
      }
    }
  });
  return out.gaps_untouched() ? difference : to_string(spec) + ": wrote outside the output";
}

}  // namespace

std::string to_string(const PackSpec& spec) {
  std::ostringstream text;
  text << to_string(spec.type) << to_string(spec.shape) << " axis=" << spec.options.axis
       << " zero_is_positive=" << spec.options.zero_is_positive
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed;
  return text.str();
}

PackBitsCase::PackBitsCase(const PackSpec& spec)
    : spec_(spec),
      x_(spec.type, spec.shape, spec.placement),
      out_(type_of<uint32_t>, pack_bits_shape(spec.shape, spec.options.axis), spec.placement) {
  Random random(spec.seed);
  const auto fill = [&]<class Pattern>(Pattern /*type*/) {
    if (sizeof(Pattern) == spec.type.bytes) {
      x_.fill<Pattern>([&] { return static_cast<Pattern>(random_pattern(random, spec.type)); });
    }
  };
  fill(uint8_t{});
  fill(uint16_t{});
  fill(uint32_t{});
  fill(uint64_t{});
}

void PackBitsCase::run(const Context& context) {
  pack_bits(x_.any(context), out_.any(context), spec_.options, context);
}

std::string PackBitsCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  const int axis = packed_axis(spec_);
  const AnyView& x = x_.any();
  return find_difference(spec_, out_, [&](const Shape& index) {
    Shape first = index;
    first[axis] *= 32;
    const int64_t offset = offset_of(first, x.strides());
    uint32_t expected = 0;
    for (int64_t bit = 0; bit < 32 && first[axis] + bit < x.extent(axis); ++bit) {
      const std::byte* element =
          static_cast<std::byte*>(x.data()) + (offset + bit * x.stride(axis)) * x.type().bytes;
      if (reference::sign_bit(value_at(element, x.type()), spec_.options.zero_is_positive)) {
        expected |= uint32_t{1} << bit;
      }
    }
    return out_.at<uint32_t>(index) == expected;
  });
}

double PackBitsCase::work() const { return elements(spec_.shape) * spec_.type.bytes; }

UnpackBitsCase::UnpackBitsCase(const PackSpec& spec)
    : spec_(spec),
      bits_(type_of<uint32_t>, pack_bits_shape(spec.shape, spec.options.axis), spec.placement),
      out_(type_of<int8_t>, spec.shape, spec.placement) {
  bits_.fill<uint32_t>(
      [random = Random(spec.seed)]() mutable { return static_cast<uint32_t>(random()); });
}

void UnpackBitsCase::run(const Context& context) {
  unpack_bits(bits_.any(context), out_.any(context), spec_.options.axis, context);
}

std::string UnpackBitsCase::check(const Context& context) {
  out_.reset();
  run(context);
  out_.fetch();
  const int axis = packed_axis(spec_);
  return find_difference(spec_, out_, [&](const Shape& index) {
    Shape start = index;
    start[axis] = 0;
    return out_.at<int8_t>(index) ==
           reference::sign_at(&bits_.at<uint32_t>(start), bits_.any().stride(axis), index[axis]);
  });
}

double UnpackBitsCase::work() const { return elements(spec_.shape); }

}  // namespace sylvite::cases
