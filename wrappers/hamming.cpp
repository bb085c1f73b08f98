#include "sylvite/hamming.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/short.h"
#include "schedules/hamming/plan/threads.h"
#include "schedules/pack_bits/plan.h"
#include "sylvite/binary_gemm.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using runtime::Call;

void check_on_host(const Checks& checks, const char* name, Memory memory) {
  if (memory != Memory::host) {
    checks.fail(
        ErrorCode::unsupported, name,
        " is on a CUDA device but must be on the CPU, as there are no GPU kernels for this");
  }
}

bool is_byte(Type type) { return type == type_of<uint8_t> || type == type_of<int8_t>; }

void check_code_types(const Checks& checks, Type queries, Type database) {
  for (const auto& [name, type] : {std::pair{"queries", queries}, {"database", database}}) {
    if (!is_byte(type) && type != type_of<uint32_t> && type != type_of<int32_t>) {
      checks.fail(ErrorCode::bad_type, name, " has type ", to_string(type),
                  " but must hold uint8 or int8 bytes, as from pack_bytes, or uint32 or int32 "
                  "words, as from pack_bits");
    }
  }
  if (queries != database) {
    checks.fail(ErrorCode::bad_type, "queries has type ", to_string(queries), " but database has ",
                to_string(database), "; both must be encoded in the same way",
                is_byte(queries) && is_byte(database)
                    ? ". The int8 form is each byte minus 128, which pack_bytes can write"
                    : "");
  }
}

/// Checks one of the two outputs, and that it overlaps no input.
void check_result(const Argument& out, Type type, const Shape& shape,
                  std::initializer_list<Argument> others) {
  Checks checks("hamming_topk");
  if (out.type != type) {
    checks.fail(ErrorCode::bad_type, out.name, " has type ", to_string(out.type), " but must be ",
                to_string(type));
  }
  checks.shape(out, shape);
  checks.output(out);
  for (const Argument& other : others) {
    checks.input(other);
  }
}

/// A matrix, or a vector as a matrix of one row, in units of T.
template <class T, class AnyKindOfView>
View<T, 2> as_matrix(const AnyKindOfView& view) {
  const int64_t scale = view.type().bytes / sizeof(T);
  const int64_t rows = view.rank() == 1 ? 1 : view.extent(0);
  const int64_t length = view.extent(view.rank() - 1) * scale;
  return {static_cast<T*>(view.data()),
          {rows, length},
          {rows > 1 && length > 0 ? view.stride(0) * scale : length, 1}};
}

/// The rows of pack_bytes's input and output, as a batch of matrices that are as tall as the
/// strides of both allow.
class RowBatch {
 public:
  RowBatch(const AnyConstView& x, const AnyView& out) : x_(x), out_(out), outer_(x.rank() - 1) {
    for (; outer_ > 0; --outer_) {
      const int axis = outer_ - 1;
      if (rows == 1) {
        x_stride = x.stride(axis);
        out_stride = out.stride(axis);
      } else if (x.extent(axis) > 1 &&
                 (x.stride(axis) != rows * x_stride || out.stride(axis) != rows * out_stride)) {
        break;
      }
      rows *= x.extent(axis);
    }
    for (int axis = 0; axis < outer_; ++axis) {
      matrices *= x.extent(axis);
    }
  }

  /// Where a row starts in x and in out, in elements.
  [[nodiscard]] std::pair<int64_t, int64_t> offsets(int64_t matrix, int64_t row) const {
    std::pair at{row * x_stride, row * out_stride};
    for (int axis = outer_ - 1; axis >= 0; matrix /= x_.extent(axis--)) {
      at.first += matrix % x_.extent(axis) * x_.stride(axis);
      at.second += matrix % x_.extent(axis) * out_.stride(axis);
    }
    return at;
  }

  int64_t matrices = 1, rows = 1, x_stride = 0, out_stride = 0;

 private:
  const AnyConstView& x_;
  const AnyView& out_;
  int outer_;
};

/// pack_bytes encodes this many words at a time, and reorders their bits while they are in cache.
constexpr int64_t block_words = 4096;

void pack_block(Call& call, const AnyConstView& x, const View<uint8_t, 2>& out, uint8_t offset,
                const PackBytesOptions& options) {
  std::array<uint32_t, block_words> storage;  // NOLINT(*-member-init): written before it is read.
  const View<uint32_t, 2> words(storage.data(), {x.extent(0), packed_words(x.extent(1))});
  pack_bits(x, words, {.zero_is_positive = options.zero_is_positive},
            Context::cpu(1).with_max_isa(call.isa()));

  const int64_t stride = words.extent(1) * word_bytes;
  const bool one_run = out.extent(1) == stride && out.stride(0) == stride;
  const View<uint8_t, 2> to =
      one_run ? View<uint8_t, 2>(out.data(), {1, out.extent(0) * stride}) : out;
  const hamming::Rows from(reinterpret_cast<uint8_t*>(storage.data()), to.extents(), {stride, 1});
  call.run(kernels::reverse_bits, runtime::ShapeClass::general, from, offset, to);
}

}  // namespace

Shape hamming_topk_shape(const AnyConstView& queries, const AnyConstView& database, int64_t k) {
  const Checks checks("hamming_topk");
  check_on_host(checks, "queries", queries.memory());
  check_on_host(checks, "database", database.memory());
  check_code_types(checks, queries.type(), database.type());
  if (queries.rank() != 1 && queries.rank() != 2) {
    checks.fail(ErrorCode::bad_shape, "queries has shape ", to_string(queries.extents()),
                " but must have rank 1 or 2");
  }
  if (database.rank() != 2) {
    checks.fail(ErrorCode::bad_shape, "database has shape ", to_string(database.extents()),
                " but must have rank 2");
  }
  checks.extents("queries", queries.extents());
  checks.extents("database", database.extents());
  if (queries.extent(queries.rank() - 1) != database.extent(1)) {
    checks.fail(ErrorCode::bad_shape, "queries has shape ", to_string(queries.extents()),
                " and database ", to_string(database.extents()),
                " but their rows must have the same length");
  }
  if (const int64_t depth = database.extent(1) * database.type().bytes * 8; depth > max_depth) {
    checks.fail(ErrorCode::too_large, "database has rows of ", depth,
                " bits but they must have at most ", max_depth);
  }
  if (k < 0 || k > max_extent) {
    checks.fail(k < 0 ? ErrorCode::bad_value : ErrorCode::too_large, "k is ", k,
                " but must be from 0 to ", max_extent);
  }
  const Shape shape = queries.rank() == 1 ? Shape{k} : Shape{queries.extent(0), k};
  checks.extents("the result", shape);
  return shape;
}

void hamming_topk(const AnyConstView& queries, const AnyConstView& database, int64_t k,
                  const AnyView& distances, const AnyView& indices, const SearchOptions& options,
                  const Context& context) {
  const Checks checks("hamming_topk");
  const Shape shape = hamming_topk_shape(queries, database, k);
  const View<const bool, 1> mask = options.mask.value_or(View<const bool, 1>());
  check_on_host(checks, "mask", mask.memory());
  check_on_host(checks, "the context", context.memory());
  if (options.mask.has_value()) {
    checks.shape({"mask", mask}, std::array{database.extent(0)});
  }
  check_result({"distances", distances}, type_of<int32_t>, shape,
               {{"queries", queries}, {"database", database}, {"mask", mask}});
  check_result(
      {"indices", indices}, type_of<int64_t>, shape,
      {{"queries", queries}, {"database", database}, {"mask", mask}, {"distances", distances}});

  const auto query_rows = as_matrix<const uint8_t>(queries);
  const hamming::Search search{as_matrix<const uint8_t>(database),
                               reinterpret_cast<const uint8_t*>(mask.data()),
                               std::min(k, database.extent(0))};
  const hamming::Results results{as_matrix<int32_t>(distances), as_matrix<int64_t>(indices)};
  const hamming::ShortSearch short_search{search, query_rows, results};
  const int64_t count = query_rows.extent(0);
  const double marking = static_cast<double>(count) * static_cast<double>(k - search.k);
  Call call(context,
            marking + (short_search.suits() ? short_search.nanoseconds(count)
                                            : hamming::estimated_nanoseconds(search, count)));
  if (is_empty(distances)) {
    return;
  }
  if (search.rows() == 0) {
    for (int64_t query = 0; query < count; ++query) {
      call.pass_checkpoint();
      results.write(call, query, {});
    }
    return;
  }
  if (short_search.suits()) {
    short_search.run(call, options.checkpoint);
  } else {
    hamming::Teams(search, query_rows, call).run(call, results, options.checkpoint);
  }
}

Shape pack_bytes_shape(const Shape& x) {
  const Checks checks("pack_bytes");
  checks.extents("x", x);
  const int axis = checks.axis(-1, "x", x.size());
  Shape shape = x;
  shape[axis] = ceil_div(x[axis], 8);
  return shape;
}

void pack_bytes(const AnyConstView& x, const AnyView& out, const PackBytesOptions& options,
                const Context& context) {
  Checks checks("pack_bytes");
  check_on_host(checks, "x", x.memory());
  check_on_host(checks, "the context", context.memory());
  if (x.type().kind == TypeKind::complex_float) {
    checks.fail(ErrorCode::bad_type, "x has type ", to_string(x.type()), " but must be real");
  }
  if (!is_byte(out.type())) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()),
                " but must be uint8 or int8");
  }
  checks.shape({"out", out}, pack_bytes_shape(x.extents()));
  checks.output({"out", out});
  checks.input({"x", x});

  Call call(context, encoding_nanoseconds(x));
  if (is_empty(x)) {
    return;
  }
  const RowBatch batch(x, out);
  const int64_t length = x.extent(x.rank() - 1);
  const int64_t width = std::min(length, block_words * word_bits);
  const int64_t height = block_words / packed_words(width);
  const int64_t across = ceil_div(length, width), down = ceil_div(batch.rows, height);
  call.for_each_task(batch.matrices * down * across, [&](int64_t block, Call& serial) {
    const int64_t column = block % across * width, row = block / across % down * height;
    const int64_t columns = std::min(width, length - column);
    const int64_t rows = std::min(height, batch.rows - row);
    const auto [from, to] = batch.offsets(block / across / down, row);
    pack_block(serial,
               {static_cast<const std::byte*>(x.data()) + (from + column) * x.type().bytes,
                x.type(),
                {rows, columns},
                {batch.x_stride, 1}},
               {static_cast<uint8_t*>(out.data()) + to + column / 8,
                {rows, ceil_div(columns, 8)},
                {batch.out_stride, 1}},
               out.type() == type_of<int8_t> ? 128 : 0, options);
  });
}

}  // namespace sylvite
