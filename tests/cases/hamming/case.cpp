#include "tests/cases/hamming/case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <set>
#include <span>
#include <sstream>
#include <vector>

#include "tests/reference/hamming.h"
#include "tests/reference/pack_bits.h"

namespace sylvite::cases {
namespace {

std::span<uint8_t> row_of(const GuardedArray& array, int64_t row) {
  const AnyView& view = array.any();
  return {static_cast<uint8_t*>(view.data()) + row * view.stride(0) * view.type().bytes,
          static_cast<size_t>(view.extent(1) * view.type().bytes)};
}

void fill_randomly(std::span<uint8_t> row, Random& random) {
  for (size_t at = 0; at < row.size(); at += 8) {
    const uint64_t bits = random();
    std::memcpy(&row[at], &bits, std::min<size_t>(8, row.size() - at));
  }
}

void set_first_bits(std::span<uint8_t> row, int64_t count) {
  for (uint8_t& byte : row) {
    byte = static_cast<uint8_t>((1 << std::clamp<int64_t>(count, 0, 8)) - 1);
    count -= 8;
  }
}

void copy_nearly(std::span<const uint8_t> from, std::span<uint8_t> to, Random& random) {
  std::ranges::copy(from, to.begin());
  for (uint64_t flips = random() % 8; flips > 0 && !to.empty(); --flips) {
    to[random() % to.size()] ^= 1 << random() % 8;
  }
}

/// A finite one is below 4 in size, and a multiple of 2^-26.
void set_random_float(const GuardedArray& array, const Shape& index, bool is_finite,
                      Random& random) {
  const Type type = array.any().type();
  if (type.bytes == 2) {
    const int fraction_bits = type == type_of<Float16> ? 10 : 7;
    const int64_t top = (1 << (15 - fraction_bits)) - 1;
    const int64_t exponent = is_finite ? top / 2 + random.between(-2, 1) : top;
    const uint64_t fraction = is_finite ? random() % (1 << fraction_bits) : random() % 2;
    array.at<uint16_t>(index) = random() % 2 << 15 | exponent << fraction_bits | fraction;
    return;
  }
  const double value = is_finite ? static_cast<double>(random.between(-16383, 16383)) / 4096
                                 : std::array{NAN, INFINITY, -INFINITY}[random() % 3];
  if (type.bytes == 4) {
    array.at<float>(index) = static_cast<float>(value);
  } else {
    // The last term is beyond a float's precision.
    array.at<double>(index) = value + (random() % 2 == 0 ? 0x1p-26 : 0);
  }
}

}  // namespace

std::string to_string(const SearchSpec& spec) {
  std::ostringstream text;
  text << to_string(spec.type) << ' ' << shape_name({spec.queries, spec.rows, spec.length})
       << " k=" << spec.k << " contents=" << static_cast<int>(spec.contents)
       << " allowed=" << spec.allowed.value_or(NAN)
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed
       << " mask_per_query=" << spec.mask_per_query;
  return text.str();
}

CodesCase::CodesCase(const SearchSpec& spec)
    : spec_(spec),
      queries_(spec.type, {spec.queries, spec.length}, spec.placement),
      database_(spec.type, {spec.rows, spec.length}, spec.placement),
      masks_(type_of<bool>,
             {spec.mask_per_query ? spec.queries : 1, spec.allowed.has_value() ? spec.rows : 0},
             spec.placement) {
  using enum SearchRows;
  Random generator(spec.seed);
  const bool ordered =
      spec.contents != random && spec.contents != duplicated && spec.contents != near_copies;
  const int64_t depth = 8 * spec.length * spec.type.bytes;
  for (int64_t m = 0; m < spec.queries; ++m) {
    ordered ? set_first_bits(row_of(queries_, m), 0)
            : fill_randomly(row_of(queries_, m), generator);
  }
  for (int64_t n = 0; n < spec.rows; ++n) {
    const std::span<uint8_t> row = row_of(database_, n);
    if (ordered) {
      const int64_t step = spec.contents == opposite ? 0 : n * (depth + 1) / spec.rows;
      set_first_bits(row, spec.contents == best_first ? step : depth - step);
    } else if (spec.contents == duplicated && n >= 7) {
      std::ranges::copy(row_of(database_, generator.between(0, 6)), row.begin());
    } else if (spec.contents == near_copies && n > 0 && generator() % 4 == 0) {
      copy_nearly(row_of(database_, generator.between(0, n - 1)), row, generator);
    } else {
      fill_randomly(row, generator);
    }
  }
  for (int64_t m = 0; spec.contents == near_copies && spec.rows > 0 && m < spec.queries; m += 2) {
    copy_nearly(row_of(database_, generator.between(0, spec.rows - 1)), row_of(queries_, m),
                generator);
  }
  const auto masks = masks_.view<bool, 2>();
  for (int64_t m = 0; m < masks.extent(0); ++m) {
    for (int64_t n = 0; n < masks.extent(1); ++n) {
      // The runs of all would keep the queries' own masks from ever being sparse.
      const int64_t run = m % 64 == 0 ? n / 300 % 8 : 0;
      masks(m, n) =
          run == 5 || (run != 2 && generator.between_floats(0, 1) < spec.allowed.value_or(1));
    }
  }
}

double CodesCase::work() const {
  return static_cast<double>(spec_.queries * spec_.rows * spec_.length * spec_.type.bytes * 8);
}

template <class Options>
Options CodesCase::with_mask() const {
  Options options;
  if (const auto masks = masks_.view<const bool, 2>(); spec_.allowed.has_value()) {
    if (spec_.mask_per_query) {
      options.mask_per_query = masks;
    } else {
      options.mask = View<const bool, 1>(masks.data(), {spec_.rows});
    }
  }
  return options;
}

std::vector<reference::Neighbour> CodesCase::neighbours(const GuardedArray& codes, int64_t m,
                                                        int64_t first) const {
  const std::span<const uint8_t> query = row_of(codes, m);
  const auto masks = masks_.view<const bool, 2>();
  std::vector<reference::Neighbour> all;
  for (int64_t n = first; n < spec_.rows; ++n) {
    if (!spec_.allowed.has_value() || masks(spec_.mask_per_query ? m : 0, n)) {
      all.emplace_back(
          reference::hamming_distance(query.data(), row_of(database_, n).data(), std::ssize(query)),
          n);
    }
  }
  return all;
}

SearchCase::SearchCase(const SearchSpec& spec)
    : CodesCase(spec),
      distances_(type_of<int32_t>, {spec.queries, spec.k}, spec.placement),
      indices_(type_of<int64_t>, {spec.queries, spec.k}, spec.placement) {}

void SearchCase::run(const Context& context) {
  hamming_topk(queries_.any(), database_.any(), spec_.k, distances_.any(), indices_.any(),
               with_mask<SearchOptions>(), context);
}

std::string SearchCase::check(const Context& context) {
  distances_.reset();
  indices_.reset();
  run(context);
  const auto distances = distances_.view<const int32_t, 2>();
  const auto indices = indices_.view<const int64_t, 2>();
  for (int64_t m = spec_.queries - 1; m >= 0; m -= checked_step()) {
    const auto expected = reference::least(neighbours(queries_, m), spec_.k);
    for (int64_t i = 0; i < spec_.k; ++i) {
      if (expected[i] != reference::Neighbour(distances(m, i), indices(m, i))) {
        return to_string(spec_) + ": wrong at " + to_string(Shape{m, i});
      }
    }
  }
  return distances_.gaps_untouched() && indices_.gaps_untouched()
             ? ""
             : to_string(spec_) + ": wrote outside the outputs";
}

void RangeCase::run(const Context& context) {
  found_ =
      hamming_range(queries_.any(), database_.any(), spec_.k, with_mask<RangeOptions>(), context);
}

std::string RangeCase::check(const Context& context) {
  run(context);
  const auto& [offsets, distances, indices] = found_;
  if (std::ssize(offsets) != spec_.queries + 1 || offsets.front() != 0 ||
      !std::ranges::is_sorted(offsets) || offsets.back() != std::ssize(indices) ||
      distances.size() != indices.size()) {
    return to_string(spec_) + ": the offsets do not fit";
  }
  ContentHash::add(std::as_bytes(std::span(indices)));
  for (int64_t m = spec_.queries - 1; m >= 0; m -= checked_step()) {
    std::vector<reference::Neighbour> actual;
    for (int64_t at = offsets[m]; at < offsets[m + 1]; ++at) {
      actual.emplace_back(distances[at], indices[at]);
    }
    if (actual != reference::within(neighbours(queries_, m), spec_.k)) {
      return to_string(spec_) + ": wrong for query " + std::to_string(m);
    }
  }
  return "";
}

void PairsCase::run(const Context& context) {
  found_ = hamming_pairs(database_.any(), spec_.k, {}, context);
}

std::string PairsCase::check(const Context& context) {
  run(context);
  const auto& [first, second, distances] = found_;
  if (first.size() != second.size() || first.size() != distances.size() ||
      !std::ranges::is_sorted(first) ||
      (!first.empty() && (first.front() < 0 || first.back() >= spec_.rows))) {
    return to_string(spec_) + ": the first rows do not fit";
  }
  ContentHash::add(std::as_bytes(std::span(second)));
  for (int64_t m = 0; m < spec_.rows; m += checked_step()) {
    std::vector<reference::Neighbour> actual, expected = neighbours(database_, m, m + 1);
    std::erase_if(expected, [&](const auto& neighbour) { return neighbour.first > spec_.k; });
    for (int64_t at = std::ranges::lower_bound(first, m) - first.begin();
         at < std::ssize(first) && first[at] == m; ++at) {
      actual.emplace_back(distances[at], second[at]);
    }
    if (actual != expected) {
      return to_string(spec_) + ": wrong for row " + std::to_string(m);
    }
  }
  return "";
}

double PairsCase::work() const {
  return static_cast<double>(spec_.rows * spec_.rows * spec_.length * spec_.type.bytes * 4);
}

RescoreCase::RescoreCase(const RescoreSpec& spec)
    : spec_(spec),
      queries_(type_of<float>, {spec.queries, spec.length}, spec.placement),
      rows_(spec.type, {spec.rows, spec.row_length()}, spec.placement),
      candidates_(spec.index_type, {spec.queries, spec.candidates}, spec.placement),
      scale_(type_of<float>, {spec.rows}, spec.placement),
      bias_(type_of<float>, {spec.rows}, spec.placement),
      scores_(type_of<float>, {spec.queries, spec.k}, spec.placement),
      indices_(type_of<int64_t>, {spec.queries, spec.k}, spec.placement) {
  Random random(spec.seed);
  queries_.fill<float>([&] { return static_cast<float>(random.between(-4096, 4096)) / 4096; });
  scale_.fill<float>([&] { return random() % 2 == 0 ? 1 : random.between_floats(-2, 2); });
  bias_.fill<float>([&] { return random() % 2 == 0 ? 0 : random.between_floats(-9, 9); });
  for (int64_t n = 0; n < spec.rows; ++n) {
    if (n > 0 && random() % 4 == 0) {
      std::ranges::copy(row_of(rows_, random.between(0, n - 1)), row_of(rows_, n).begin());
    } else if (spec.holds_signs || spec.type.bytes == 1) {
      fill_randomly(row_of(rows_, n), random);
    } else {
      for (int64_t j = 0; j < spec.length; ++j) {
        set_random_float(rows_, {n, j}, spec.all_finite || random() % (4 * spec.length) != 0,
                         random);
      }
    }
  }
  const auto candidate = [&] {
    return spec.rows == 0 || random() % 16 == 0 ? no_index : random.between(0, spec.rows - 1);
  };
  if (spec.index_type == type_of<int64_t>) {
    candidates_.fill<int64_t>(candidate);
  } else {
    candidates_.fill<int32_t>([&] { return static_cast<int32_t>(candidate()); });
  }
}

void RescoreCase::run(const Context& context) {
  RescoreOptions options;
  if (spec_.scaled) {
    options.row_scale = scale_.view<const float, 1>();
  }
  if (spec_.biased) {
    options.row_bias = bias_.view<const float, 1>();
  }
  rescore(queries_.any(), rows_.any(), candidates_.any(), spec_.k, scores_.any(), indices_.any(),
          options, context);
}

double RescoreCase::value(int64_t row, int64_t j) const {
  const Type type = spec_.type;
  if (spec_.holds_signs && type.bytes == 4) {
    return reference::sign_at(&rows_.at<uint32_t>({row, 0}), 1, j);
  }
  if (spec_.holds_signs) {
    const int byte = type == type_of<int8_t> ? rows_.at<int8_t>({row, j / 8}) + 128
                                             : rows_.at<uint8_t>({row, j / 8});
    return (byte >> (7 - j % 8) & 1) != 0 ? 1 : -1;
  }
  switch (type.bytes) {
    case 1:
      return rows_.at<int8_t>({row, j});
    case 2:
      return reference::small_float(rows_.at<uint16_t>({row, j}),
                                    type == type_of<Float16> ? 10 : 7);
    case 4:
      return rows_.at<float>({row, j});
    default:
      return rows_.at<double>({row, j});
  }
}

float RescoreCase::score(int64_t query, int64_t row) const {
  double sum = 0;
  for (int64_t j = 0; j < spec_.length; ++j) {
    sum += queries_.at<float>({query, j}) * value(row, j);
  }
  return static_cast<float>(sum * (spec_.scaled ? scale_.at<float>({row}) : 1) +
                            (spec_.biased ? bias_.at<float>({row}) : 0));
}

std::string RescoreCase::check(const Context& context) {
  scores_.reset();
  indices_.reset();
  run(context);
  const std::string name =
      "rescore " + to_string(spec_.type) + (spec_.holds_signs ? " signs " : " values ") +
      shape_name({spec_.queries, spec_.rows, spec_.length, spec_.candidates, spec_.k}) +
      " seed=" + std::to_string(spec_.seed);
  for (int64_t m = 0; m < spec_.queries; ++m) {
    std::set<int64_t> rows;
    for (int64_t c = 0; c < spec_.candidates; ++c) {
      rows.insert(spec_.index_type.bytes == 8 ? candidates_.at<int64_t>({m, c})
                                              : candidates_.at<int32_t>({m, c}));
    }
    rows.erase(no_index);
    std::vector<reference::Scored> all;
    all.reserve(rows.size());
    for (const int64_t row : rows) {
      all.emplace_back(score(m, row), row);
    }
    const auto expected = reference::highest(std::move(all), spec_.k);
    for (int64_t i = 0; i < spec_.k; ++i) {
      const float actual = scores_.at<float>({m, i});
      if (indices_.at<int64_t>({m, i}) != expected[i].second ||
          (std::isnan(expected[i].first) ? !std::isnan(actual) : actual != expected[i].first)) {
        return name + ": wrong at " + to_string(Shape{m, i});
      }
    }
  }
  return scores_.gaps_untouched() && indices_.gaps_untouched()
             ? ""
             : name + ": wrote outside the outputs";
}

double RescoreCase::work() const {
  return static_cast<double>(spec_.queries * spec_.candidates * spec_.length);
}

PackBytesCase::PackBytesCase(const PackBytesSpec& spec)
    : spec_(spec),
      x_(type_of<float>, spec.shape, spec.placement),
      out_(spec.out_type, pack_bytes_shape(spec.shape), spec.placement) {
  static constexpr std::array<float, 8> values = {1, -1, 0.0F, -0.0F, NAN, 1e-40F, -3, INFINITY};
  x_.fill<float>([random = Random(0)]() mutable { return values[random() % values.size()]; });
}

void PackBytesCase::run(const Context& context) {
  pack_bytes(x_.any(), out_.any(), spec_.options, context);
}

std::string PackBytesCase::check(const Context& context) {
  out_.reset();
  run(context);
  const int64_t length = spec_.shape[spec_.shape.size() - 1];
  bool right = out_.gaps_untouched();
  for_each_row(spec_.shape, [&](const Shape& row) {
    const float* x = &x_.at<float>(row);
    const uint8_t* out = &out_.at<uint8_t>(row);
    for (int64_t first = 0; first < length; first += 8) {
      int byte = 0;
      for (int64_t j = first; j < first + 8; ++j) {
        const bool bit = j < length && reference::sign_bit(x[j], spec_.options.zero_is_positive);
        byte = 2 * byte + int{bit};
      }
      const int expected = spec_.out_type == type_of<int8_t> ? byte - 128 : byte;
      right &= out[first / 8] == static_cast<uint8_t>(expected);
    }
  });
  return right ? ""
               : "pack_bytes is wrong for " + to_string(spec_.shape) + " in placement " +
                     std::to_string(static_cast<int>(spec_.placement));
}

double PackBytesCase::work() const {
  return std::accumulate(spec_.shape.begin(), spec_.shape.end(), 4.0, std::multiplies());
}

}  // namespace sylvite::cases
