// Converts the fill value of unfold and unwrap to an element.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iomanip>
#include <limits>
#include <optional>

#include "sylvite/patches.h"
#include "wrappers/checks.h"

namespace sylvite::patches {

/// The bit pattern of the nearest IEEE number, or nothing if a finite value is too large.
inline std::optional<uint64_t> float_pattern(long double value, int bits, int fraction_bits) {
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << (bits - 1) : 0;
  const uint64_t infinity = (uint64_t{1} << (bits - 1)) - (uint64_t{1} << fraction_bits);
  if (value == 0) {
    return sign;
  }
  if (!std::isfinite(value)) {
    return sign | infinity | (std::isnan(value) ? uint64_t{1} << (fraction_bits - 1) : 0);
  }
  const int bias = (1 << (bits - fraction_bits - 2)) - 1;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) {
    return std::nullopt;
  }
  // The leading bit of the significand, and any carry from rounding it, add to the exponent.
  const auto significand =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  const uint64_t size = (static_cast<uint64_t>(exponent + bias - 1) << fraction_bits) + significand;
  return size < infinity ? std::optional(sign | size) : std::nullopt;
}

/// The bit pattern of a real element, or of one part of a complex one, if it can hold `value`.
inline std::optional<uint64_t> pattern(long double value, TypeKind kind, int bits) {
  switch (kind) {
    case TypeKind::brain_float:
      return float_pattern(value, bits, 7);
    case TypeKind::ieee_float:
    case TypeKind::complex_float:
      if (bits == 16) {
        return float_pattern(value, bits, 10);
      }
      return float_pattern(value, bits, bits == 32 ? 23 : 52);
    default:
      const uint64_t all = kind == TypeKind::boolean ? 1 : UINT64_MAX >> (64 - bits);
      const auto greatest =
          static_cast<long double>(kind == TypeKind::signed_integer ? all / 2 : all);
      const long double least = kind == TypeKind::signed_integer ? -greatest - 1 : 0;
      if (std::isnan(value) || value < least || value > greatest) {
        return std::nullopt;
      }
      const auto size = static_cast<uint64_t>(std::abs(value));
      return size == std::abs(value) ? std::optional(value < 0 ? -size : size) : std::nullopt;
  }
}

/// Sixteen bytes of elements that all hold `fill`.
inline std::array<uint8_t, 16> repeated_fill(const Checks& checks, const FillValue& fill,
                                             Type type) {
  const bool is_complex = type.kind == TypeKind::complex_float;
  if (!is_complex && fill.imaginary != 0) {
    checks.fail(ErrorCode::bad_value, "fill has the imaginary part ", fill.imaginary,
                " but must be real, as x has type ", to_string(type));
  }
  const int part_bytes = is_complex ? type.bytes / 2 : type.bytes;
  const bool is_ieee = is_complex || type.kind == TypeKind::ieee_float;
  const auto part = [&](long double value) -> uint64_t {
    // The general way would be a quarter of a tiny call.
    if (is_ieee && part_bytes == 4 && std::abs(value) <= std::numeric_limits<float>::max()) {
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    }
    if (is_ieee && part_bytes == 8 && std::abs(value) <= std::numeric_limits<double>::max()) {
      return std::bit_cast<uint64_t>(static_cast<double>(value));
    }
    if (value == 0 && !std::signbit(value)) {
      return 0;
    }
    const std::optional<uint64_t> bits = pattern(value, type.kind, 8 * part_bytes);
    if (!bits) {
      checks.fail(ErrorCode::bad_value, "fill is ",
                  std::setprecision(value == std::trunc(value) ? 20 : 15), value,
                  " but must be a value of x's type, ", to_string(type));
    }
    return *bits;
  };
  uint64_t low = part(fill.real);
  const uint64_t imaginary = is_complex ? part(fill.imaginary) : 0;
  low &= UINT64_MAX >> (64 - 8 * part_bytes);
  low |= type.bytes == 8 ? imaginary << 32 : 0;
  for (int bits = 8 * type.bytes; bits < 64; bits *= 2) {
    low |= low << bits;
  }
  static_assert(std::endian::native == std::endian::little);
  return std::bit_cast<std::array<uint8_t, 16>>(
      std::array{low, type.bytes == 16 ? imaginary : low});
}

}  // namespace sylvite::patches
