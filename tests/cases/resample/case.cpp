#include "tests/cases/resample/case.h"

#include <algorithm>

#include "tests/reference/resample.h"

namespace sylvite::cases {
namespace {

/// Evenly spread, with random weights.
resample::Blends blends_of(int64_t cells, int64_t positions, Random& random) {
  resample::Blends blends;
  for (int64_t position = 0; position < positions; ++position) {
    const int64_t first = position * cells / positions;
    blends.first.push_back(static_cast<int32_t>(first));
    blends.second.push_back(static_cast<int32_t>(std::min(first + 1, cells - 1)));
    blends.weight.push_back(random.between_floats(0, 1));
  }
  return blends;
}

}  // namespace

ResampleCase::ResampleCase(const ResampleSpec& spec)
    : in_(type_of<float>, spec.in, spec.placement),
      out_(type_of<float>, {spec.in[0], spec.size.y, spec.size.x, spec.in[3]}, spec.placement) {
  Random random(spec.in[3]);
  in_.fill<float>([&] { return random.between_floats(-8, 8); });
  rows_ = blends_of(spec.in[1], spec.size.y, random);
  columns_ = blends_of(spec.in[2], spec.size.x, random);
  picking_ = {rows_.first, columns_.first, 9.5F};
  if (spec.blends) {
    interpolation_.emplace(rows_, columns_);
  } else if (spec.is_scattered) {
    std::ranges::generate(picking_.rows, [&] { return random.between(-1, spec.in[1] - 1); });
    std::ranges::generate(picking_.columns, [&] { return random.between(-1, spec.in[2] - 1); });
  }
}

void ResampleCase::run(const Context& context) {
  if (interpolation_.has_value()) {
    interpolation_->run(in_.view<const float, 4>(), out_.view<float, 4>(), context);
  } else {
    picking_.run(in_.view<const float, 4>(), out_.view<float, 4>(), context);
  }
}

float ResampleCase::expected(int64_t n, int64_t y, int64_t x, int64_t c) const {
  const auto at = [&](int64_t row, int64_t column) {
    return row < 0 || column < 0 ? picking_.fill : in_.at<float>({n, row, column, c});
  };
  if (!interpolation_.has_value()) {
    return at(picking_.rows[y], picking_.columns[x]);
  }
  const int64_t top = rows_.first[y], bottom = rows_.second[y];
  const int64_t left = columns_.first[x], right = columns_.second[x];
  return reference::interpolated(at(top, left), at(top, right), at(bottom, left), at(bottom, right),
                                 rows_.weight[y], columns_.weight[x]);
}

std::string ResampleCase::check(const Context& context) {
  out_.reset();
  run(context);
  std::string difference;
  for_each_row(out_.any().extents(), [&](const Shape& index) {
    const float* found = &out_.at<float>(index);
    for (int64_t c = 0; c < out_.any().extent(3) && difference.empty(); ++c) {
      if (found[c] != expected(index[0], index[1], index[2], c)) {
        difference = "out differs at " + shape_name({index[0], index[1], index[2], c});
      }
    }
  });
  return out_.gaps_untouched() ? difference : "it wrote between the pixels";
}

double ResampleCase::work() const {
  const Shape& s = out_.any().extents();
  return static_cast<double>(sizeof(float) * s[0] * s[1] * s[2] * s[3]);
}

}  // namespace sylvite::cases
