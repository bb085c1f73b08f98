// float16 and bfloat16, which kernels hold as uint16 and add in float32. The conversions work on
// bit patterns, so they need no instruction that some target lacks.
#pragma once

#include <Halide.h>

#include <cstdint>

namespace sylvite {

inline bool is_half(Halide::Type type) { return type.is_float() && type.bits() == 16; }

/// The type of a buffer of such elements.
inline Halide::Type stored_type(Halide::Type type) {
  return is_half(type) ? Halide::UInt(16) : type;
}

/// The type in which they are computed with.
inline Halide::Type working_type(Halide::Type type) {
  return is_half(type) ? Halide::Float(32) : type;
}

/// The bits of float32's exponent bias less float16's.
inline constexpr int half_rebias = (127 - 15) << 23;

/// An array of `type`, in its working type. This is exact.
inline Halide::Func loaded(Halide::Type type, const Halide::Func& stored) {
  using namespace Halide;
  if (!is_half(type)) {
    return stored;
  }
  const Expr bits = cast<uint32_t>(stored(_)), size = bits & 0x7FFF;
  const Expr subnormal = reinterpret<uint32_t>(cast<float>(cast<int>(size)) * 0x1p-24F);
  // Infinities and NaNs take the bias twice, which fills the exponent.
  const Expr normal = (size << 13) + half_rebias;
  const Expr single = select(size < 0x400, subnormal, size < 0x7C00, normal, normal + half_rebias);
  Func wide{"as_float32"};
  wide(_) = reinterpret<float>(type.is_bfloat() ? bits << 16 : single | (bits ^ size) << 16);
  return wide;
}

/// A value of the working type, rounded to nearest even. Its only NaN is the positive quiet one.
inline Halide::Expr to_stored(Halide::Type type, const Halide::Expr& value) {
  using namespace Halide;
  if (!is_half(type)) {
    return value;
  }
  const auto without_last = [](int count, const Expr& bits) {
    return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
  };
  const Expr bits = reinterpret<uint32_t>(value), size = bits & 0x7FFF'FFFF;
  if (type.is_bfloat()) {
    return cast<uint16_t>(without_last(16, bits));
  }
  // The last place of 0.5 is worth the least subnormal, so the addition rounds as it must.
  const Expr subnormal = reinterpret<uint32_t>(strict_float(reinterpret<float>(size) + 0.5F));
  const Expr half = select(size < half_rebias + (1 << 23), subnormal & 0x7FF,  //
                           size > 0x7F80'0000, 0x7E00,                         //
                           min(without_last(13, size - half_rebias), 0x7C00));
  return cast<uint16_t>(half | (bits ^ size) >> 16);
}

}  // namespace sylvite
