#include "tests/cases/hamming/case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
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

}  // namespace

std::string to_string(const SearchSpec& spec) {
  std::ostringstream text;
  text << to_string(spec.type) << ' ' << shape_name({spec.queries, spec.rows, spec.length})
       << " k=" << spec.k << " contents=" << static_cast<int>(spec.contents)
       << " allowed=" << spec.allowed.value_or(NAN)
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed;
  return text.str();
}

SearchCase::SearchCase(const SearchSpec& spec)
    : spec_(spec),
      queries_(spec.type, {spec.queries, spec.length}, spec.placement),
      database_(spec.type, {spec.rows, spec.length}, spec.placement),
      mask_(type_of<bool>, {spec.allowed.has_value() ? spec.rows : 0}, spec.placement),
      distances_(type_of<int32_t>, {spec.queries, spec.k}, spec.placement),
      indices_(type_of<int64_t>, {spec.queries, spec.k}, spec.placement) {
  using enum SearchRows;
  Random generator(spec.seed);
  const bool ordered = spec.contents != random && spec.contents != duplicated;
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
    } else {
      fill_randomly(row, generator);
    }
  }
  for (int64_t n = 0; spec.allowed.has_value() && n < spec.rows; ++n) {
    const int64_t run = n / 300 % 8;
    mask_.at<bool>({n}) = run == 5 || (run != 2 && generator.between_floats(0, 1) < *spec.allowed);
  }
}

void SearchCase::run(const Context& context) {
  SearchOptions options;
  if (spec_.allowed.has_value()) {
    options.mask = mask_.view<const bool, 1>();
  }
  hamming_topk(queries_.any(), database_.any(), spec_.k, distances_.any(), indices_.any(), options,
               context);
}

std::string SearchCase::check(const Context& context) {
  distances_.reset();
  indices_.reset();
  run(context);
  // Of a huge search, only some queries are compared.
  const int64_t step = 1 + static_cast<int64_t>(work() / 0x1p29);
  const auto mask = mask_.view<const bool, 1>();
  const auto distances = distances_.view<const int32_t, 2>();
  const auto indices = indices_.view<const int64_t, 2>();
  for (int64_t m = spec_.queries - 1; m >= 0; m -= step) {
    const std::span<const uint8_t> query = row_of(queries_, m);
    std::vector<reference::Neighbour> all;
    for (int64_t n = 0; n < spec_.rows; ++n) {
      if (!spec_.allowed.has_value() || mask(n)) {
        all.emplace_back(reference::hamming_distance(query.data(), row_of(database_, n).data(),
                                                     std::ssize(query)),
                         n);
      }
    }
    const std::vector<reference::Neighbour> expected = reference::least(std::move(all), spec_.k);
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

double SearchCase::work() const {
  return static_cast<double>(spec_.queries * spec_.rows * spec_.length * spec_.type.bytes * 8);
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
