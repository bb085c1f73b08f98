#include "sylvite/pack_bits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/pack_bits/layout.h"
#include "kernels/pack_bits.h"
#include "runtime/call.h"
#include "schedules/pack_bits/plan.h"
#include "schedules/plan/rounding.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using runtime::Call;
using runtime::ShapeClass;

/// An array and its packed form, seen as a batch of matrices with the packed axis along their rows
/// or columns. Axes are merged where the strides of both arrays allow.
class Matrices {
 public:
  Matrices(const AnyConstView& values, const AnyConstView& words, int axis)
      : values_(values), words_(words), axis_(axis) {
    for (int other = 0; other < values.rank(); ++other) {
      if (other != axis && values.extent(other) > 1) {
        add_axis({values.extent(other), values.stride(other), words.stride(other)});
      }
    }
    // Once axes of extent 1 are dropped, either axis may be dense, or neither.
    const auto is_dense = [&](const AnyConstView& view) {
      return view.extent(axis) == 1 || view.stride(axis) == 1;
    };
    const bool dense_across = batch_rank_ > 0 && batch_[batch_rank_ - 1].values_stride == 1 &&
                              batch_[batch_rank_ - 1].words_stride == 1;
    along_rows_ = !dense_across && is_dense(values) && is_dense(words);
    if (dense_across || (along_rows_ && batch_rank_ > 0)) {
      across_ = batch_[--batch_rank_];
    }
  }

  [[nodiscard]] bool along_rows() const { return along_rows_; }

  /// Calls `body(values, words, call)` for each matrix. The pointers are those of the whole arrays.
  template <class Value, class Word, class Body>
  void for_each(Call& call, Value* values, Word* words, const Body& body) const {
    int64_t count = 1;
    for (int i = 0; i < batch_rank_; ++i) {
      count *= batch_[i].extent;
    }
    call.for_each(count, [&](int64_t index, Call& inner) {
      int64_t values_offset = 0, words_offset = 0;
      for (int i = batch_rank_ - 1; i >= 0; index /= batch_[i--].extent) {
        values_offset += index % batch_[i].extent * batch_[i].values_stride;
        words_offset += index % batch_[i].extent * batch_[i].words_stride;
      }
      body(matrix(values + values_offset, values_, across_.values_stride),
           matrix(words + words_offset, words_, across_.words_stride), inner);
    });
  }

 private:
  struct Axis {
    int64_t extent = 1, values_stride = 1, words_stride = 1;
  };

  void add_axis(const Axis& inner) {
    if (batch_rank_ > 0) {
      Axis& outer = batch_[batch_rank_ - 1];
      if (outer.values_stride == inner.extent * inner.values_stride &&
          outer.words_stride == inner.extent * inner.words_stride &&
          outer.extent * inner.extent <= max_extent) {
        outer = {outer.extent * inner.extent, inner.values_stride, inner.words_stride};
        return;
      }
    }
    batch_[batch_rank_++] = inner;
  }

  template <class T>
  View<T, 2> matrix(T* data, const AnyConstView& whole, int64_t across_stride) const {
    const int64_t length = whole.extent(axis_);
    if (along_rows_) {
      return {data, {across_.extent, length}, {across_stride, 1}};
    }
    return {data, {length, across_.extent}, {whole.stride(axis_), 1}};
  }

  AnyConstView values_, words_;
  std::array<Axis, max_rank> batch_;
  Axis across_;
  int batch_rank_ = 0;
  int axis_;
  bool along_rows_;
};

/// Calls `encode(values, words, call)` on parts of a matrix that is packed along its rows. A row
/// below one word would be read an element at a time. So one that others follow without a gap is
/// encoded together with them, and their bits are cleared while its word is in the cache.
template <class Pattern, class Encode>
void encode_rows(Call& call, const View<const Pattern, 2>& values, const View<uint32_t, 2>& words,
                 const Encode& encode) {
  const int64_t length = values.extent(1);
  if (length >= word_bits || values.extent(0) < word_bits || values.stride(0) != length) {
    return encode(values, words, call);
  }
  constexpr int64_t part_rows = 2048;
  const int64_t last_rows = (word_bits - 1) / length, rows = values.extent(0) - last_rows;
  const View<const Pattern, 2> lengthened(values.data(), {rows, word_bits}, values.strides());
  call.for_each_task(ceil_div(rows, part_rows), [&](int64_t part, Call& inner) {
    const int64_t first = part * part_rows, count = std::min(part_rows, rows - first);
    const View<uint32_t, 2> encoded = words.slice(0, first, count);
    encode(lengthened.slice(0, first, count), encoded, inner);
    for (int64_t row = 0; row < count; ++row) {
      encoded(row, 0) &= (1U << length) - 1;
    }
  });
  encode(values.slice(0, rows, last_rows), words.slice(0, rows, last_rows), call);
}

void decode_rows(Call& call, const View<const uint32_t, 2>& words, const View<int8_t, 2>& values) {
  const int64_t length = values.extent(1), whole_words = length / word_bits;
  const int64_t rest = length > longest_copied_row ? length % word_bits : 0;
  call.run(kernels::unpack_rows, ShapeClass::general, words, values.slice(1, 0, length - rest));
  if (rest > 0) {
    call.run(kernels::unpack_rows, ShapeClass::general, words.slice(1, whole_words, 1),
             values.slice(1, length - rest, rest));
  }
}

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

  Call call(context, encoding_nanoseconds(x));
  if (is_empty(x)) {
    return;
  }
  const int axis = checks.axis(options.axis, "x", x.rank());
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return pack_bits_on_gpu(call, x, out, axis, patterns, options.zero_is_positive);
    }
  }
  const Matrices matrices(x, out, axis);
  const auto pack = [&]<class Pattern>(Pattern /*type*/, auto rows, auto columns) {
    const auto encode = [&](const auto& values, const auto& words, Call& inner) {
      inner.run(matrices.along_rows() ? rows : columns, ShapeClass::general, values,
                patterns.largest_positive, patterns.negative_zero, options.zero_is_positive, words);
    };
    matrices.for_each(call, static_cast<const Pattern*>(x.data()),
                      static_cast<uint32_t*>(out.data()),
                      [&](const auto& values, const auto& words, Call& inner) {
                        matrices.along_rows() ? encode_rows(inner, values, words, encode)
                                              : encode(values, words, inner);
                      });
  };
  switch (x.type().bytes) {
    case 1:
      return pack(uint8_t{}, kernels::pack_rows_8, kernels::pack_columns_8);
    case 2:
      return pack(uint16_t{}, kernels::pack_rows_16, kernels::pack_columns_16);
    case 4:
      return pack(uint32_t{}, kernels::pack_rows_32, kernels::pack_columns_32);
    default:
      return pack(uint64_t{}, kernels::pack_rows_64, kernels::pack_columns_64);
  }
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

  Call call(context, encoding_nanoseconds(out));
  if (is_empty(out)) {
    return;
  }
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return unpack_bits_on_gpu(call, bits, out, axis);
    }
  }
  const Matrices matrices(out, bits, axis);
  matrices.for_each(call, static_cast<int8_t*>(out.data()),
                    static_cast<const uint32_t*>(bits.data()),
                    [&](const auto& values, const auto& words, Call& inner) {
                      matrices.along_rows()
                          ? decode_rows(inner, words, values)
                          : inner.run(kernels::unpack_columns, ShapeClass::general, words, values);
                    });
}

}  // namespace sylvite
