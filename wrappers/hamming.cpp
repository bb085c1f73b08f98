#include "sylvite/hamming.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

#include "schedules/hamming/plan.h"
#include "schedules/plan/rounding.h"
#include "sylvite/binary_gemm.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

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
  hamming::run_search(
      {as_matrix<const uint8_t>(queries), as_matrix<const uint8_t>(database),
       reinterpret_cast<const uint8_t*>(mask.data()), std::min(k, database.extent(0)),
       as_matrix<int32_t>(distances), as_matrix<int64_t>(indices)},
      options.checkpoint, context);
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
  hamming::run_pack_bytes(x, out, options, context);
}

}  // namespace sylvite
