#include <array>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/pack_bits/case.h"

namespace sylvite::benchmarks {
namespace {

void pack_contest(const std::string& suite, Type type, int64_t rows, int64_t columns, int axis,
                  const Rival& rival) {
  const cases::PackSpec spec{.shape = {rows, columns}, .type = type, .options = {.axis = axis}};
  contest(suite, to_string(type) + "_" + cases::shape_name({rows, columns}),
          case_of<cases::PackBitsCase>(spec), {rival});
}

const Contests registration([] {
  constexpr int64_t beyond_cache = int64_t{1} << 28, in_cache = int64_t{1} << 18;
  for (const int axis : {1, 0}) {
    const std::string suite = axis == 1 ? "pack_rows" : "pack_columns";
    const auto add = [&](const std::string& name, Type type, int64_t columns, int64_t bytes) {
      const int64_t rows = bytes / type.bytes / columns;
      pack_contest(name, type, rows, columns, axis, read_limit(rows * columns * type.bytes));
    };
    for (const Type type : {type_of<float>, type_of<double>, type_of<Float16>, type_of<int8_t>}) {
      add(suite, type, 4096, beyond_cache);
    }
    add(suite, type_of<float>, 784, beyond_cache);
    add(suite, type_of<float>, 49, beyond_cache);
    add(suite + "_in_cache", type_of<float>, 784, in_cache);
    add(suite + "_in_cache", type_of<int8_t>, 784, in_cache);
  }
  tiny_call("pack_bits_1x64", case_of<cases::PackBitsCase>(cases::PackSpec{.shape = {1, 64}}));
});

cases::PackSpec swept_spec(const Sizes& s, Type type) {
  return {.shape = {s["rows"], s["columns"]},
          .type = type,
          .options = {.axis = static_cast<int>(s["axis"])},
          .placement = s.placement()};
}

const Swept swept_encoding("pack_bits", [](const Sizes& s) {
  return Field{case_of<cases::PackBitsCase>(swept_spec(s, s.type())),
               {read_limit(s["rows"] * s["columns"] * s.type().bytes)}};
});
const Swept swept_decoding("unpack_bits", [](const Sizes& s) {
  return Field{case_of<cases::UnpackBitsCase>(swept_spec(s, type_of<int8_t>)),
               {copy_limit(s["rows"] * s["columns"])}};
});

}  // namespace
}  // namespace sylvite::benchmarks
