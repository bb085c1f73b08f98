#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "generators/bit_layout.h"
#include "schedules/hamming/plan.h"
#include "schedules/plan/rounding.h"
#include "sylvite/hamming.h"
#include "wrappers/hamming/checks.h"

namespace sylvite {
namespace {

using hamming::as_matrix;
using hamming::check_on_host;

/// Whether `rows` holds the packed signs of `length` values, and not those values.
bool holds_signs(const Checks& checks, const AnyConstView& rows, int64_t length) {
  const Type type = rows.type();
  const bool may_be_values =
      type == type_of<int8_t> || type == type_of<float> || type == type_of<double> ||
      (type.bytes == 2 &&
       (type.kind == TypeKind::ieee_float || type.kind == TypeKind::brain_float));
  const bool may_be_signs =
      hamming::is_byte(type) || type == type_of<uint32_t> || type == type_of<int32_t>;
  if (!may_be_values && !may_be_signs) {
    checks.fail(ErrorCode::bad_type, "rows has type ", to_string(type),
                " but must hold floats, int8 values, or signs from pack_bytes or pack_bits");
  }
  if (rows.rank() != 2) {
    checks.fail(ErrorCode::bad_shape, "rows has shape ", to_string(rows.extents()),
                " but must have rank 2");
  }
  if (may_be_values && rows.extent(1) == length) {
    return false;
  }
  const int64_t packed = ceil_div(length, 8 * type.bytes);
  if (!may_be_signs || rows.extent(1) != packed) {
    checks.fail(ErrorCode::bad_shape, "rows has shape ", to_string(rows.extents()), " and type ",
                to_string(type), " but for queries of length ", length, " a row must have ",
                may_be_values ? std::to_string(length) + " values" : "",
                may_be_values && may_be_signs ? ", or " : "",
                may_be_signs ? std::to_string(packed) + " elements of packed signs" : "");
  }
  return true;
}

/// One number for each row, or none.
View<const float, 1> per_row(const Checks& checks, const char* name,
                             const std::optional<View<const float, 1>>& values, int64_t rows) {
  if (values.has_value()) {
    check_on_host(checks, name, values->memory());
    checks.shape({name, *values}, std::array{rows});
  }
  return values.value_or(View<const float, 1>());
}

}  // namespace

Shape rescore_shape(const AnyConstView& queries, const AnyConstView& rows,
                    const AnyConstView& candidates, int64_t k) {
  const Checks checks("rescore");
  for (const Argument& input :
       {Argument{"queries", queries}, {"rows", rows}, {"candidates", candidates}}) {
    check_on_host(checks, input.name, input.memory);
    checks.extents(input.name, input.extents);
  }
  if (queries.type() != type_of<float>) {
    checks.fail(ErrorCode::bad_type, "queries has type ", to_string(queries.type()),
                " but must be float32");
  }
  if (queries.rank() != 1 && queries.rank() != 2) {
    checks.fail(ErrorCode::bad_shape, "queries has shape ", to_string(queries.extents()),
                " but must have rank 1 or 2");
  }
  const bool is_lone = queries.rank() == 1;
  const int64_t length = queries.extent(queries.rank() - 1);
  if (length > max_depth_bits) {
    checks.fail(ErrorCode::too_large, "queries has length ", length, " but must have at most ",
                max_depth_bits);
  }
  holds_signs(checks, rows, length);
  if (candidates.type() != type_of<int64_t> && candidates.type() != type_of<int32_t>) {
    checks.fail(ErrorCode::bad_type, "candidates has type ", to_string(candidates.type()),
                " but must be int64 or int32");
  }
  if (candidates.rank() != queries.rank() ||
      (!is_lone && candidates.extent(0) != queries.extent(0))) {
    checks.fail(ErrorCode::bad_shape, "candidates has shape ", to_string(candidates.extents()),
                " but must differ only in its last axis from queries, which has shape ",
                to_string(queries.extents()));
  }
  return hamming::best_k_shape(checks, queries, is_lone, k);
}

void rescore(const AnyConstView& queries, const AnyConstView& rows, const AnyConstView& candidates,
             int64_t k, const AnyView& scores, const AnyView& indices,
             const RescoreOptions& options, const Context& context) {
  const Checks checks("rescore");
  const Shape shape = rescore_shape(queries, rows, candidates, k);
  const int64_t count = rows.extent(0);
  const auto scale = per_row(checks, "row_scale", options.row_scale, count);
  const auto bias = per_row(checks, "row_bias", options.row_bias, count);
  check_on_host(checks, "the context", context.memory());
  hamming::check_best_k(checks, {"scores", scores}, type_of<float>, {"indices", indices}, shape,
                        {{"queries", queries},
                         {"rows", rows},
                         {"candidates", candidates},
                         {"row_scale", scale},
                         {"row_bias", bias}});
  hamming::Candidates lists;
  if (candidates.type() == type_of<int64_t>) {
    lists = as_matrix<const int64_t>(candidates);
  } else {
    lists = as_matrix<const int32_t>(candidates);
  }
  hamming::run_rescore(
      {.queries = as_matrix<const float>(queries),
       .rows = as_matrix<const uint8_t>(rows),
       .row_type = rows.type(),
       .holds_signs = holds_signs(checks, rows, queries.extent(queries.rank() - 1)),
       .candidates = lists,
       .row_scale = scale.data(),
       .row_bias = bias.data(),
       .scores = as_matrix<float>(scores),
       .indices = as_matrix<int64_t>(indices)},
      context);
}

}  // namespace sylvite
