#include "sylvite/pack_bits.h"

#include <bit>
#include <cstdint>

#include "schedules/pack_bits/plan.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

SignPatterns sign_patterns(const Checks& checks, Type type) {
  if (type == type_of<Float16>) {
    return {0x7C00, 0x8000};
  }
  if (type == type_of<BFloat16>) {
    return {0x7F80, 0x8000};
  }
  if (type == type_of<float>) {
    return {0x7F80'0000, 0x8000'0000};
  }
  if (type == type_of<double>) {
    return {0x7FF0'0000'0000'0000, 0x8000'0000'0000'0000};
  }
  const bool is_signed = type.kind == TypeKind::signed_integer;
  const bool is_integer = (is_signed || type.kind == TypeKind::unsigned_integer) &&
                          std::has_single_bit(type.bytes) && type.bytes <= 8;
  if (!is_integer && type != type_of<bool>) {
    checks.fail(ErrorCode::bad_type, "x has type ", to_string(type),
                " but must be float16, bfloat16, float32, float64, an integer type or bool");
  }
  return {UINT64_MAX >> (64 - 8 * type.bytes + (is_signed ? 1 : 0)), 0};
}

void check_word_type(const Checks& checks, const char* name, Type type) {
  if (type != type_of<uint32_t> && type != type_of<int32_t>) {
    checks.fail(ErrorCode::bad_type, name, " has type ", to_string(type),
                " but must hold uint32 or int32 words");
  }
}

}  // namespace

Shape pack_bits_shape(const Shape& x, int axis) {
  const Checks checks("pack_bits");
  checks.extents("x", x);
  axis = checks.axis(axis, "x", x.size());
  Shape shape = x;
  shape[axis] = packed_words(x[axis]);
  return shape;
}

void pack_bits(const AnyConstView& x, const AnyView& out, const PackOptions& options,
               const Context& context) {
  Checks checks("pack_bits", context);
  const SignPatterns patterns = sign_patterns(checks, x.type());
  check_word_type(checks, "out", out.type());
  checks.shape({"out", out}, pack_bits_shape(x.extents(), options.axis));
  checks.output({"out", out});
  checks.input({"x", x});
  encode_signs(x, out, checks.axis(options.axis, "x", x.rank()), patterns, options.zero_is_positive,
               context);
}

Shape unpack_bits_shape(const Shape& bits, int64_t count, int axis) {
  const Checks checks("unpack_bits");
  checks.extents("bits", bits);
  axis = checks.axis(axis, "bits", bits.size());
  if (count < 0) {
    checks.fail(ErrorCode::bad_value, "count is ", count, " but must not be negative");
  }
  if (packed_words(count) != bits[axis]) {
    checks.fail(ErrorCode::bad_shape, "bits has ", bits[axis], " words along axis ", axis,
                " but a count of ", count, " needs ", packed_words(count));
  }
  Shape shape = bits;
  shape[axis] = count;
  checks.extents("out", shape);
  return shape;
}

void unpack_bits(const AnyConstView& bits, const AnyView& out, int axis, const Context& context) {
  Checks checks("unpack_bits", context);
  check_word_type(checks, "bits", bits.type());
  if (out.type() != type_of<int8_t>) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()), " but must be int8");
  }
  if (out.rank() != bits.rank()) {
    checks.fail(ErrorCode::bad_shape, "out has rank ", out.rank(), " but bits has ", bits.rank());
  }
  axis = checks.axis(axis, "bits", bits.rank());
  checks.output({"out", out});
  checks.shape({"out", out}, unpack_bits_shape(bits.extents(), out.extent(axis), axis));
  checks.input({"bits", bits});
  decode_signs(bits, out, axis, context);
}

}  // namespace sylvite
