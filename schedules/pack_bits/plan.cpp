// The generic routes run the kernels for columns, which take any stride along the packed axis.

#include "schedules/pack_bits/plan.h"

#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/pack_bits/layout.h"
#include "kernels/pack_bits.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/tiling.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using runtime::Call;
using runtime::ShapeClass;
namespace route = routes::pack_bits;

/// An array and its packed form, seen as a batch of matrices with the packed axis along their rows
/// or columns. In each Loop, `in` is the stride of the values and `out` that of the words.
class Matrices {
 public:
  /// Takes the route `rows` if the packed axis is dense, and otherwise `generic`.
  Matrices(const AnyConstView& values, const AnyConstView& words, int axis,
           const runtime::Route& rows, const runtime::Route& generic)
      : along_{values.extent(axis), values.stride(axis), words.stride(axis)},
        words_(words.extent(axis)) {
    for (int other = values.rank() - 1; other >= 0; --other) {
      if (other != axis) {
        others_.add({values.extent(other), values.stride(other), words.stride(other)});
      }
    }
    // Once axes of extent 1 are dropped, either axis may be dense, or neither.
    const bool dense_along =
        (along_.extent == 1 || along_.in == 1) && (words_ == 1 || along_.out == 1);
    const bool dense_across = others_.size() > 0 && others_[0].in == 1 && others_[0].out == 1;
    along_rows_ = dense_along && !dense_across && rows.take();
    if (!along_rows_) {
      generic.note();
    }
    if (dense_across || (along_rows_ && others_.size() > 0)) {
      across_ = others_[0];
      first_of_batch_ = 1;
    }
  }

  [[nodiscard]] bool along_rows() const { return along_rows_; }

  /// Calls `body(values, words, call)` for each matrix. The pointers are those of the whole arrays.
  template <class Value, class Word, class Body>
  void for_each(Call& call, Value* values, Word* words, const Body& body) const {
    call.for_each(others_.steps(first_of_batch_), [&](int64_t index, Call& inner) {
      const LoopOffsets offsets = others_.offsets_at(index, first_of_batch_);
      body(matrix(values + offsets.in, along_.extent, &Loop::in),
           matrix(words + offsets.out, words_, &Loop::out), inner);
    });
  }

 private:
  template <class T>
  View<T, 2> matrix(T* data, int64_t length, LoopStride stride) const {
    if (along_rows_) {
      return {data, {across_.extent, length}, {across_.*stride, 1}};
    }
    return {data, {length, across_.extent}, {along_.*stride, 1}};
  }

  Loop along_, across_{1, 1, 1};
  int64_t words_;
  LoopNest<> others_;
  int first_of_batch_ = 0;
  bool along_rows_;
};

/// Calls `encode(values, words, call)` on parts of a matrix that is packed along its rows.
template <class Pattern, class Encode>
void encode_rows(Call& call, const View<const Pattern, 2>& values, const View<uint32_t, 2>& words,
                 const Encode& encode) {
  const int64_t length = values.extent(1);
  if (length >= word_bits || values.extent(0) < word_bits || values.stride(0) != length ||
      !route::short_rows.take()) {
    return encode(values, words, call);
  }
  // The kernel reads a row below one word an element at a time. So each is lengthened to a word by
  // the rows that follow it, and their bits are cleared while the word is in the cache.
  const int64_t last_rows = (word_bits - 1) / length, rows = values.extent(0) - last_rows;
  const View<const Pattern, 2> lengthened(values.data(), {rows, word_bits}, values.strides());
  const Tiling<1> parts({rows}, {thresholds::pack_bits::short_rows_at_once(call.isa())});
  parts.for_each(call, [&](const Tiling<1>::Tile& part, Call& inner) {
    const auto [first, count] = part[0];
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

}  // namespace

void encode_signs(const AnyConstView& x, const AnyView& out, int axis, const SignPatterns& patterns,
                  bool zero_is_positive, const Context& context) {
  Call call(context, encoding_nanoseconds(x));
  if (is_empty(x)) {
    return;
  }
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return pack_bits_on_gpu(call, x, out, axis, patterns, zero_is_positive);
    }
  }
  const Matrices matrices(x, out, axis, route::rows, route::generic);
  const auto pack = [&]<class Pattern>(Pattern /*type*/, auto rows, auto columns) {
    const auto encode = [&](const auto& values, const auto& words, Call& inner) {
      inner.run(matrices.along_rows() ? rows : columns, ShapeClass::general, values,
                patterns.largest_positive, patterns.negative_zero, zero_is_positive, words);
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

void decode_signs(const AnyConstView& bits, const AnyView& out, int axis, const Context& context) {
  Call call(context, encoding_nanoseconds(out));
  if (is_empty(out)) {
    return;
  }
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return unpack_bits_on_gpu(call, bits, out, axis);
    }
  }
  const Matrices matrices(out, bits, axis, route::unpack_rows, route::unpack_generic);
  matrices.for_each(call, static_cast<int8_t*>(out.data()),
                    static_cast<const uint32_t*>(bits.data()),
                    [&](const auto& values, const auto& words, Call& inner) {
                      matrices.along_rows()
                          ? decode_rows(inner, words, values)
                          : inner.run(kernels::unpack_columns, ShapeClass::general, words, values);
                    });
}

}  // namespace sylvite
