// What the wrappers of the searches and of rescoring share.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "wrappers/checks.h"

namespace sylvite::hamming {

inline bool is_byte(Type type) { return type == type_of<uint8_t> || type == type_of<int8_t>; }

inline void check_on_host(const Checks& checks, const char* name, Memory memory) {
  if (memory != Memory::host) {
    checks.fail(
        ErrorCode::unsupported, name,
        " is on a CUDA device but must be on the CPU, as there are no GPU kernels for this");
  }
}

/// The shape of k results for each of `queries`, or for a lone one.
inline Shape best_k_shape(const Checks& checks, const AnyConstView& queries, bool is_lone,
                          int64_t k) {
  if (k < 0 || k > max_extent) {
    checks.fail(k < 0 ? ErrorCode::bad_value : ErrorCode::too_large, "k is ", k,
                " but must be from 0 to ", max_extent);
  }
  const Shape shape = is_lone ? Shape{k} : Shape{queries.extent(0), k};
  checks.extents("the result", shape);
  return shape;
}

/// Checks the two outputs that have that shape, and that they overlap nothing.
inline void check_best_k(Checks checks, const Argument& values, Type value_type,
                         const Argument& indices, const Shape& shape,
                         std::initializer_list<Argument> inputs) {
  for (const auto& [out, type] : {std::pair{&values, value_type}, {&indices, type_of<int64_t>}}) {
    if (out->type != type) {
      checks.fail(ErrorCode::bad_type, out->name, " has type ", to_string(out->type),
                  " but must be ", to_string(type));
    }
    checks.shape(*out, shape);
    checks.output(*out);
    for (const Argument& input : inputs) {
      checks.input(input);
    }
  }
  checks.input(values);
}

/// A matrix in units of T. With fewer axes, the view is one row if `is_one_row`, and else a column.
template <class T, class AnyKindOfView>
View<T, 2> as_matrix(const AnyKindOfView& view, bool is_one_row = true) {
  const int64_t scale = view.type().bytes / sizeof(T);
  const int row_axes = view.rank() == 2 || (view.rank() == 1 && !is_one_row) ? 1 : 0;
  const int64_t rows = row_axes == 1 ? view.extent(0) : 1;
  const int64_t length = (view.rank() > row_axes ? view.extent(row_axes) : 1) * scale;
  // The strides may be unchecked so far. One whose product wraps around is refused later.
  const int64_t stride = rows > 1 && length > 0
                             ? static_cast<int64_t>(static_cast<uint64_t>(view.stride(0)) *
                                                    static_cast<uint64_t>(scale))
                             : length;
  return {static_cast<T*>(view.data()), {rows, length}, {stride, 1}};
}

}  // namespace sylvite::hamming
