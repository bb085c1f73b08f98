#include "sylvite/hamming.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "schedules/hamming/plan.h"
#include "schedules/plan/rounding.h"
#include "sylvite/binary_gemm.h"
#include "sylvite/pack_bits.h"
#include "wrappers/hamming/checks.h"

namespace sylvite {
namespace {

using hamming::as_matrix;
using hamming::check_on_host;
using hamming::is_byte;

void check_codes(const Checks& checks, const char* name, const AnyConstView& codes) {
  check_on_host(checks, name, codes.memory());
  const auto [kind, bytes] = codes.type();
  const bool is_integer = kind == TypeKind::unsigned_integer || kind == TypeKind::signed_integer;
  if (!is_integer || (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8)) {
    checks.fail(ErrorCode::bad_type, name, " has type ", to_string(codes.type()),
                " but must hold bits packed in integers, as from pack_bytes or pack_bits");
  }
  checks.extents(name, codes.extents());
}

/// The database as rows of bytes.
hamming::Rows database_rows(const Checks& checks, const AnyConstView& database) {
  // A vector of bytes is far more likely one row, passed by mistake, than a list of 8-bit codes.
  const bool is_bytes = is_byte(database.type());
  if (database.rank() != 2 && (database.rank() != 1 || is_bytes)) {
    checks.fail(ErrorCode::bad_shape, "database has shape ", to_string(database.extents()),
                " but must have rank ", is_bytes ? "2" : "1 or 2");
  }
  const auto rows = as_matrix<const uint8_t>(database, /*is_one_row=*/false);
  if (const int64_t depth = 8 * rows.extent(1); depth > max_depth) {
    checks.fail(ErrorCode::too_large, "database has rows of ", depth,
                " bits but they must have at most ", max_depth);
  }
  return rows;
}

/// The queries and the database as rows of bytes.
hamming::Operands operands_of(const Checks& checks, const AnyConstView& queries,
                              const AnyConstView& database) {
  check_codes(checks, "queries", queries);
  check_codes(checks, "database", database);
  if (queries.type() != database.type()) {
    checks.fail(ErrorCode::bad_type, "queries has type ", to_string(queries.type()),
                " but database has ", to_string(database.type()),
                "; both must be encoded in the same way",
                is_byte(queries.type()) && is_byte(database.type())
                    ? ". The int8 form is each byte minus 128, which pack_bytes can write"
                    : "");
  }
  const bool is_flat = database.rank() == 1;
  if (queries.rank() > 2 || (queries.rank() == 0 && !is_flat)) {
    checks.fail(ErrorCode::bad_shape, "queries has shape ", to_string(queries.extents()),
                " but must have rank ", is_flat ? "0 or 1" : "1 or 2");
  }
  const hamming::Operands operands{as_matrix<const uint8_t>(queries, /*is_one_row=*/!is_flat),
                                   database_rows(checks, database)};
  if (operands.queries.extent(1) != operands.database.extent(1)) {
    checks.fail(ErrorCode::bad_shape, "queries has shape ", to_string(queries.extents()),
                " and database ", to_string(database.extents()),
                " but their rows must have the same length");
  }
  return operands;
}

/// Either kind of mask, as a row for each query.
template <class Options>
View<const bool, 2> masks_of(const Checks& checks, const Options& options,
                             const hamming::Operands& operands) {
  const std::array shape = {operands.queries.extent(0), operands.rows()};
  if (const auto& mask = options.mask; mask.has_value()) {
    if (options.mask_per_query.has_value()) {
      checks.fail(ErrorCode::bad_value, "mask and mask_per_query are both set but only one may be");
    }
    check_on_host(checks, "mask", mask->memory());
    checks.shape({"mask", *mask}, std::array{operands.rows()});
    checks.input({"mask", *mask});
    return {mask->data(), shape, {0, 1}};
  }
  if (const auto& masks = options.mask_per_query; masks.has_value()) {
    check_on_host(checks, "mask", masks->memory());
    checks.shape({"mask", *masks}, shape);
    checks.input({"mask", *masks});
    return *masks;
  }
  return {};
}

/// Checks the limits of a search within a distance, and returns that, cut to the length of a row.
int32_t radius_of(const Checks& checks, int64_t max_distance, int64_t max_results,
                  const hamming::Rows& database) {
  for (const auto& [name, value] :
       {std::pair{"max_distance", max_distance}, {"max_results", max_results}}) {
    if (value < 0) {
      checks.fail(ErrorCode::bad_value, name, " is ", value, " but must be at least 0");
    }
  }
  return static_cast<int32_t>(std::min(max_distance, 8 * database.extent(1)));
}

Shape topk_shape(const Checks& checks, const AnyConstView& queries, const AnyConstView& database,
                 int64_t k) {
  return hamming::best_k_shape(checks, queries, /*is_lone=*/queries.rank() < database.rank(), k);
}

}  // namespace

Shape hamming_topk_shape(const AnyConstView& queries, const AnyConstView& database, int64_t k) {
  const Checks checks("hamming_topk");
  operands_of(checks, queries, database);
  return topk_shape(checks, queries, database, k);
}

void hamming_topk(const AnyConstView& queries, const AnyConstView& database, int64_t k,
                  const AnyView& distances, const AnyView& indices, const SearchOptions& options,
                  const Context& context) {
  const Checks checks("hamming_topk");
  hamming::Operands operands = operands_of(checks, queries, database);
  const Shape shape = topk_shape(checks, queries, database, k);
  operands.masks = masks_of(checks, options, operands);
  check_on_host(checks, "the context", context.memory());
  // A shared mask is checked as the one row that it is.
  const auto masks = options.mask.has_value() ? operands.masks.slice(0, 0, 1) : operands.masks;
  hamming::check_best_k(checks, {"distances", distances}, type_of<int32_t>, {"indices", indices},
                        shape, {{"queries", queries}, {"database", database}, {"mask", masks}});
  hamming::run_topk(operands, as_matrix<int32_t>(distances), as_matrix<int64_t>(indices),
                    options.checkpoint, context);
}

RangeResults hamming_range(const AnyConstView& queries, const AnyConstView& database,
                           int64_t max_distance, const RangeOptions& options,
                           const Context& context) {
  const Checks checks("hamming_range");
  hamming::Operands operands = operands_of(checks, queries, database);
  const int32_t radius = radius_of(checks, max_distance, options.max_results, operands.database);
  operands.masks = masks_of(checks, options, operands);
  check_on_host(checks, "the context", context.memory());
  checks.input({"queries", queries});
  checks.input({"database", database});
  return hamming::run_range(operands, radius, options.max_results, context);
}

PairResults hamming_pairs(const AnyConstView& database, int64_t max_distance,
                          const PairOptions& options, const Context& context) {
  const Checks checks("hamming_pairs");
  check_codes(checks, "database", database);
  const hamming::Rows rows = database_rows(checks, database);
  const int32_t radius = radius_of(checks, max_distance, options.max_results, rows);
  check_on_host(checks, "the context", context.memory());
  checks.input({"database", database});
  return hamming::run_pairs(rows, radius, options.max_results, context);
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
