// Element types, for the operators that take several.
#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <type_traits>

namespace sylvite {

/// The bit pattern of an IEEE binary16 number.
enum class Float16 : uint16_t {};
/// The upper half of the bit pattern of a float.
enum class BFloat16 : uint16_t {};

enum class TypeKind : uint8_t {
  boolean,
  signed_integer,
  unsigned_integer,
  ieee_float,
  brain_float,
  complex_float,
};

struct Type {
  TypeKind kind;
  uint8_t bytes;

  friend constexpr bool operator==(Type, Type) = default;
};

/// NumPy's name for the type, such as "float32".
std::string to_string(Type type);

template <class T>
inline constexpr Type type_of = [] {
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return Type{TypeKind::boolean, sizeof(U)};
  } else if constexpr (std::is_integral_v<U>) {
    return Type{std::is_signed_v<U> ? TypeKind::signed_integer : TypeKind::unsigned_integer,
                sizeof(U)};
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return Type{TypeKind::brain_float, sizeof(U)};
  } else if constexpr (std::is_same_v<U, std::complex<float>> ||
                       std::is_same_v<U, std::complex<double>>) {
    return Type{TypeKind::complex_float, sizeof(U)};
  } else {
    static_assert(
        std::is_same_v<U, Float16> || std::is_same_v<U, float> || std::is_same_v<U, double>,
        "sylvite has no kernels for this element type");
    return Type{TypeKind::ieee_float, sizeof(U)};
  }
}();

}  // namespace sylvite
