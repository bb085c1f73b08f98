#include "tests/stress/draw.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <utility>

namespace sylvite::stress {
namespace {

/// From here on, one axis of a call may be longer than any tile or block.
constexpr int64_t roomy_budget = 500'000;

struct Axis {
  int64_t image, size, stride, dilation, before, after;
};

Axis draw_axis(Draw& draw, const WindowRules& rules, int64_t positions, int64_t size) {
  cases::Random& random = draw.random;
  const auto pad = [&] {
    return draw.one_in(2) ? 0 : random.between(0, rules.pads_less_than_its_size ? size - 1 : 3);
  };
  Axis axis{.image = 1,
            .size = size,
            .stride = draw.among<int64_t>({1, 1, 1, 2, 2, 3, size, size + 1}),
            .dilation = rules.dilates && draw.one_in(3) ? random.between(2, 4) : 1,
            .before = pad(),
            .after = pad()};
  const int64_t padded =
      (positions - 1) * axis.stride + (size - 1) * axis.dilation + random.between(1, axis.stride);
  axis.image = std::max<int64_t>(padded - axis.before - axis.after, 1);
  if (!draw.one_in(12)) {
    return axis;
  }

  const auto vast = draw.among<int64_t>({1 << 16, 1 << 28, 1 << 30, max_extent - 100'000});
  int64_t& side = draw.one_in(2) ? axis.before : axis.after;
  const bool pads = rules.takes_vast_padding && draw.one_in(2);
  side += pads ? vast : 0;
  const bool dilates = rules.dilates && (size == 1 ? !pads : size == 2 && pads) && draw.one_in(2);
  (dilates ? axis.dilation : axis.stride) += vast - (dilates ? 0 : axis.stride);
  return axis;
}

}  // namespace

Size2d Geometry::positions() const {
  const auto& [size, stride, dilation, sides] = window;
  return {(sides.top + image.y + sides.bottom - dilation.y * (size.y - 1) - 1) / stride.y + 1,
          (sides.left + image.x + sides.right - dilation.x * (size.x - 1) - 1) / stride.x + 1};
}

Type Draw::real_type() {
  return among({type_of<bool>, type_of<int8_t>, type_of<uint8_t>, type_of<int16_t>,
                type_of<uint16_t>, type_of<int32_t>, type_of<uint32_t>, type_of<int64_t>,
                type_of<uint64_t>, type_of<Float16>, type_of<BFloat16>, type_of<float>,
                type_of<float>, type_of<double>});
}

Type Draw::any_type() {
  return one_in(8) ? among({type_of<std::complex<float>>, type_of<std::complex<double>>})
                   : real_type();
}

Shape Draw::sizes(const Shape& most, int64_t cost) {
  spent_ *= cost;
  std::array<int, max_rank> order{};
  for (int i = 0; i < most.size(); ++i) {
    order[i] = i;
    std::swap(order[i], order[random.between(0, i)]);
  }
  Shape sizes = most;
  const bool has_long_axis = budget_ >= roomy_budget && one_in(2);
  for (const int axis : std::span(order).first(most.size())) {
    const bool is_long = has_long_axis && axis == order[0];
    const int64_t limit = std::clamp<int64_t>(budget_ / spent_, 1, most[axis] * (is_long ? 64 : 1));
    const auto octaves = static_cast<int>(std::bit_width<uint64_t>(limit));
    const int64_t octave = int64_t{1}
                           << random.between(is_long ? std::max(octaves - 6, 0) : 0, octaves - 1);
    const int64_t size =
        one_in(3) ? octave + random.between(-1, 1) : random.between(octave, 2 * octave);
    sizes[axis] = std::clamp<int64_t>(size, 1, limit);
    spent_ *= sizes[axis];
  }
  return sizes;
}

Shape Draw::shape(int64_t cost) {
  const int rank = among({1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, max_rank});
  Shape most;
  while (most.size() < rank) {
    most.push_back(budget_ >> 2 * std::min(rank - 1, 3) | 1);
  }
  return sizes(most, cost);
}

Geometry Draw::geometry(const WindowRules& rules, std::array<int64_t, 2> most_channels,
                        int64_t cost) {
  const int64_t largest = one_in(8) ? 20 : 4;
  const Shape s = sizes({4, 40, 150, largest, largest, most_channels[0], most_channels[1]}, cost);
  const Axis y = draw_axis(*this, rules, s[1], s[3]);
  Axis x = draw_axis(*this, rules, s[2], s[4]);
  // Square windows have paths of their own.
  if (one_in(3) && x.image >= y.image) {
    x = {x.image, y.size, y.stride, y.dilation, y.before, y.after};
  }
  return {s[0],
          {y.image, x.image},
          {{y.size, x.size},
           {y.stride, x.stride},
           {y.dilation, x.dilation},
           {y.before, x.before, y.after, x.after}},
          {s[5], s[6]}};
}

Size2d pair(Arguments& a, Size2d size) { return {a.number(size.y, 1), a.number(size.x, 1)}; }

Padding padding(Arguments& a, const Padding& sides) {
  return {a.number(sides.top, 0), a.number(sides.left, 0), a.number(sides.bottom, 0),
          a.number(sides.right, 0)};
}

Window window(Arguments& a, const Window& w) {
  return {pair(a, w.size), pair(a, w.stride), pair(a, w.dilation), padding(a, w.padding)};
}

}  // namespace sylvite::stress
