#include <array>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/cases/hamming/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::SearchSpec;

constexpr auto search = case_of<cases::SearchCase, SearchSpec>;

void search_contest(const std::string& suite, const SearchSpec& spec,
                    const std::vector<Rival>& rivals) {
  const std::string shape = cases::shape_name({spec.queries, spec.rows, 8 * spec.length});
  contest(suite, shape + "_k" + std::to_string(spec.k), search(spec), rivals);
}

/// As many bit products as the search has, as `repeats` products that stay in the cache.
Rival products(const std::string& name, const cases::GemmSpec& spec, int64_t repeats) {
  const Rival once = sylvite_in(name, Context::cpu(1), case_of<cases::BinaryGemmCase>(spec));
  return {name, [once, repeats] {
            return [work = once.prepare(), repeats] {
              for (int64_t i = 0; i < repeats; ++i) {
                work();
              }
            };
          }};
}

const Contests registration([] {
  for (const SearchSpec& spec :
       {SearchSpec{1, 4'000'000, 32, 10}, {1, 2'500'000, 48, 100}, {1, 700'000, 192, 1000}}) {
    search_contest("hamming_one_query", spec, {read_limit(spec.rows * spec.length)});
  }
  for (const SearchSpec& spec : {SearchSpec{128, 102'400, 32, 10},
                                 {512, 51'200, 48, 100},
                                 {128, 102'400, 128, 1000},
                                 {1024, 10'240, 192, 1}}) {
    const cases::GemmSpec tile{.m = 128, .n = 512, .depth = 8 * spec.length};
    search_contest("hamming_batch", spec,
                   {products("gemm_limit", tile, spec.queries / tile.m * spec.rows / tile.n),
                    two_threads(search(spec))});
  }
  // The scan's AVX2 tile, beside Halide's loop over the same rows, which selects nothing.
  for (const int64_t length : {32, 48, 128}) {
    const cases::GemmSpec rows{
        .m = 1, .n = 50'000, .depth = 8 * length, .weights = cases::WeightForm::transposed};
    search_contest("hamming_in_cache", {1, rows.n, length, 1}, {products("halide_alone", rows, 1)});
  }
  // Class codes, a small collection, and a filter that allows one row in a hundred.
  search_contest("hamming_small", {1000, 10, 32, 1}, {});
  search_contest("hamming_small", {256, 500, 32, 5}, {});
  search_contest("hamming_masked",
                 {16, 200'000, 128, 10, type_of<uint8_t>, cases::SearchRows::random, 0.01F}, {});
  for (const float allowed : {0.001F, 0.1F}) {
    SearchSpec spec{64, 200'000, 48, 10};
    spec.allowed = allowed;
    spec.mask_per_query = true;
    search_contest(allowed < 0.01F ? "hamming_own_sparse_masks" : "hamming_own_masks", spec, {});
  }
  // Many hashes against a short list.
  contest("hamming_small", "100000x100x64_within10",
          case_of<cases::RangeCase>(SearchSpec{100'000, 100, 8, 10}), {});
  // Image hashes, with and without a distance that lets them be split into parts.
  for (const SearchSpec& spec :
       {SearchSpec{10'000, 100'000, 8, 4, type_of<uint8_t>, cases::SearchRows::near_copies},
        {2000, 20'000, 8, 14, type_of<uint8_t>, cases::SearchRows::near_copies}}) {
    const std::string within = "x64_within" + std::to_string(spec.k);
    const MakeCase range = case_of<cases::RangeCase>(spec), pairs = case_of<cases::PairsCase>(spec);
    contest("hamming_radius_threads", cases::shape_name({spec.queries, spec.rows}) + within, range,
            {two_threads(range)});
    contest("hamming_radius_threads", std::to_string(spec.rows) + within, pairs,
            {two_threads(pairs)});
  }
});

const Swept swept_search("hamming_topk", [](const Sizes& s) {
  SearchSpec spec{s["queries"], s["rows"], s["bytes"], s["k"]};
  spec.placement = s.placement();
  const int64_t bytes = spec.rows * spec.length;
  return Field{search(spec),
               {read_limit(bytes), popcount_limit(static_cast<double>(8 * bytes * spec.queries))}};
});
const Swept swept_encoding("pack_bytes", [](const Sizes& s) {
  const cases::PackBytesSpec spec{.shape = {s["rows"], s["columns"]}, .placement = s.placement()};
  return Field{case_of<cases::PackBytesCase>(spec), {read_limit(4 * elements(spec.shape))}};
});

}  // namespace
}  // namespace sylvite::benchmarks
