// Rescoring. For each query, tiles of its candidates' rows are copied side by side, a kernel takes
// their inner products, and a heap yields the best.

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <cstdint>
#include <limits>
#include <variant>
#include <vector>

#include "generators/cache_layout.h"
#include "generators/hamming/layout.h"
#include "kernels/hamming.h"
#include "runtime/call.h"
#include "runtime/fail.h"
#include "runtime/machine.h"
#include "schedules/hamming/plan.h"
#include "schedules/hamming/plan/copy_rows.h"
#include "schedules/plan/rounding.h"
#include "schedules/plan/tiling.h"

namespace sylvite::hamming {
namespace {

/// A score and its row as one number, which is larger for a better result.
class Ranked {
 public:
  Ranked(float score, int32_t row) {
    // Adding 0 makes -0 equal to +0. NaN gets the lowest key, which decodes to a NaN.
    const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
    const uint32_t key = std::isnan(score) ? 0 : bits ^ (bits >= sign ? UINT32_MAX : sign);
    value_ = uint64_t{key} << 32 | ~static_cast<uint32_t>(row);
  }

  [[nodiscard]] float score() const {
    const auto key = static_cast<uint32_t>(value_ >> 32);
    return std::bit_cast<float>(key ^ (key >= sign ? sign : UINT32_MAX));
  }
  [[nodiscard]] int64_t row() const { return ~static_cast<uint32_t>(value_); }

  auto operator<=>(const Ranked&) const = default;

 private:
  static constexpr uint32_t sign = 0x8000'0000;
  uint64_t value_;
};

decltype(kernels::rescore_signs) kernel_for(const Rescoring& job) {
  if (job.holds_signs) {
    return kernels::rescore_signs;
  }
  switch (job.row_type.bytes) {
    case 1:
      return kernels::rescore_int8;
    case 2:
      return job.row_type == type_of<Float16> ? kernels::rescore_float16
                                              : kernels::rescore_bfloat16;
    case 4:
      return kernels::rescore_float32;
    default:
      return kernels::rescore_float64;
  }
}

/// One thread's working memory.
class Rescorer {
 public:
  Rescorer(const Rescoring& job, int64_t candidates)
      : job_(job),
        query_(round_up(std::max<int64_t>(job.queries.extent(1), 1), product_lanes)),
        padded_bytes_(job.holds_signs ? std::ssize(query_) / 8
                                      : std::ssize(query_) * job.row_type.bytes),
        rows_(job.rows.slice(1, 0, std::min(job.rows.extent(1), padded_bytes_))),
        products_(
            round_up(std::min(ceil_div(runtime::caches().first / 2, padded_bytes_), candidates),
                     product_rows)),
        tile_(products_.size() * padded_bytes_) {
    listed_.reserve(products_.size());
    ranked_.reserve(candidates);
  }

  template <class Index>
  void answer(runtime::Call& call, int64_t query, const View<const Index, 2>& candidates) {
    load_query(query);
    ranked_.clear();
    for (int64_t place = 0; place < candidates.extent(1); ++place) {
      // The upper bound has been checked, but another thread may have written since.
      if (const int64_t row = candidates(query, place); row >= 0 && row < rows_.extent(0)) {
        list(static_cast<int32_t>(row));
      }
      if (listed_.size() == products_.size()) {
        score_listed(call);
      }
    }
    score_listed(call);
    write_best(call, query);
  }

 private:
  /// The kernel takes signs in the order of pack_bits. Those of pack_bytes run backwards through
  /// each byte, and its int8 form inverts the first, so the query is changed to match.
  void load_query(int64_t query) {
    const bool is_backwards = job_.holds_signs && job_.row_type.bytes == 1;
    for (int64_t j = 0; j < job_.queries.extent(1); ++j) {
      query_[is_backwards ? j ^ 7 : j] = job_.queries(query, j);
    }
    if (is_backwards && job_.row_type == type_of<int8_t>) {
      for (size_t j = 7; j < query_.size(); j += 8) {
        query_[j] = -query_[j];
      }
    }
  }

  /// The rows are scattered, so a tile's waits for memory are started together.
  void list(int32_t row) {
    listed_.push_back(row);
    for (int64_t at = 0; at < rows_.extent(1); at += line_bytes) {
      __builtin_prefetch(&rows_(row, at));
    }
  }

  void score_listed(runtime::Call& call) {
    const int64_t count = std::ssize(listed_), whole = round_up(count, product_rows);
    if (count == 0) {
      return;
    }
    // Only the bytes of rows are ever written, so the padding stays 0.
    copy_rows(rows_, count, [&](int64_t i) { return listed_[i]; }, tile_.data(), padded_bytes_);
    call.run(kernel_for(job_), runtime::ShapeClass::general, View<const double, 1>(query_),
             Rows(tile_.data(), {whole, padded_bytes_}),
             View<double, 1>(products_.data(), {whole}));
    for (int64_t i = 0; i < count; ++i) {
      const int32_t row = listed_[i];
      double score = products_[i];
      if (job_.row_scale != nullptr) {
        score *= job_.row_scale[row];
      }
      if (job_.row_bias != nullptr) {
        score += job_.row_bias[row];
      }
      ranked_.emplace_back(static_cast<float>(score), row);
    }
    listed_.clear();
  }

  /// The repeats of a candidate are equal, and so leave the heap one after another.
  void write_best(const runtime::Call& call, int64_t query) {
    std::ranges::make_heap(ranked_);
    call.in_pieces(job_.scores.extent(1), 1 << 14, [&](int64_t first, int64_t count) {
      for (int64_t place = first; place < first + count; ++place) {
        if (ranked_.empty()) {
          job_.scores(query, place) = -std::numeric_limits<float>::infinity();
          job_.indices(query, place) = no_index;
          continue;
        }
        const Ranked best = ranked_.front();
        job_.scores(query, place) = best.score();
        job_.indices(query, place) = best.row();
        for (; !ranked_.empty() && ranked_.front() == best; ranked_.pop_back()) {
          std::ranges::pop_heap(ranked_);
        }
      }
    });
  }

  const Rescoring& job_;
  std::vector<double> query_;  ///< Padded with zeros.
  int64_t padded_bytes_;
  Rows rows_;
  std::vector<double> products_;  ///< One for each row of a tile.
  std::vector<uint8_t> tile_;
  std::vector<int32_t> listed_;  ///< Rows that wait for the tile to fill.
  std::vector<Ranked> ranked_;
};

/// The wrapper leaves this to the plan, as it may be long enough to need checkpoints.
template <class Index>
void check_indices(const runtime::Call& call, const View<const Index, 2>& candidates,
                   int64_t rows) {
  for (int64_t query = 0; query < candidates.extent(0) && candidates.extent(1) > 0; ++query) {
    call.pass_checkpoint();
    for (int64_t place = 0; place < candidates.extent(1); ++place) {
      if (const int64_t index = candidates(query, place); index < no_index || index >= rows) {
        runtime::fail(ErrorCode::bad_value, "rescore: candidates holds ", index, " for query ",
                      query, " but each must be -1 or the index of one of the ", rows, " rows");
      }
    }
  }
}

template <class Index>
void rescore_all(const Rescoring& job, const View<const Index, 2>& candidates,
                 const Context& context) {
  const int64_t queries = candidates.extent(0), count = candidates.extent(1);
  const int64_t k = job.scores.extent(1), per_row = 10 + job.queries.extent(1) / 32;
  runtime::Call call(context,
                     static_cast<double>(queries) * static_cast<double>(count * per_row + k));
  check_indices(call, candidates, job.rows.extent(0));
  if (queries == 0 || k == 0) {
    return;
  }
  for_each_share(call, queries, [&](const Range& share, runtime::Call& serial) {
    Rescorer rescorer(job, count);
    for (int64_t query = share.first; query < share.end(); ++query) {
      serial.pass_checkpoint();
      rescorer.answer(serial, query, candidates);
    }
  });
}

}  // namespace

void run_rescore(const Rescoring& rescoring, const Context& context) {
  std::visit([&](const auto& candidates) { rescore_all(rescoring, candidates, context); },
             rescoring.candidates);
}

}  // namespace sylvite::hamming
