#include "network/channel_layers.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "network/graph.h"
#include "sylvite/reorder.h"

namespace sylvite::network {
namespace {

/// Neighbouring channels of a gather's output that are also neighbours where they come from.
struct Run {
  int64_t from, to, count;  ///< `from` is -1 for the fill.
};

std::vector<Run> runs_of(const std::vector<int64_t>& channels) {
  std::vector<Run> runs;
  for (int64_t to = 0; to < std::ssize(channels); ++to) {
    const auto next = [&] { return runs.back().from < 0 ? -1 : channels[to - 1] + 1; };
    if (runs.empty() || channels[to] != next()) {
      runs.push_back({channels[to], to, 0});
    }
    ++runs.back().count;
  }
  return runs;
}

Rule::Run gather(const std::vector<int64_t>& channels, float fill) {
  // A shuffle's runs are too short to be worth a call each.
  constexpr size_t shortest_mean_run = 4;
  std::vector<Run> runs = runs_of(channels);
  if (runs.size() * shortest_mean_run > channels.size()) {
    return [channels, fill](const Operands& operands) {
      const auto from = rows_of(operands.a);
      const auto to = rows_of(operands.out);
      for (int64_t pixel = 0; pixel < to.extent(0); ++pixel) {
        std::ranges::transform(channels, &to(pixel, 0), [fill, row = &from(pixel, 0)](int64_t c) {
          return c < 0 ? fill : row[c];
        });
      }
    };
  }
  return [runs = std::move(runs), fill](const Operands& operands) {
    const auto x = rows_of(operands.a);
    const auto out = rows_of(operands.out);
    for (int64_t pixel = 0; pixel < out.extent(0); ++pixel) {
      for (const auto& [from, to, count] : runs) {
        from < 0 ? std::fill_n(&out(pixel, to), count, fill)
                 : std::copy_n(&x(pixel, from), count, &out(pixel, to));
      }
    }
  };
}

}  // namespace

Rule by_row(std::string text, void (*run)(const FloatRows&, const View<float, 2>&, const Context&)) {
  return {.text = std::move(text),
          .shape = [](const Checks& /*checks*/, const Shape& x, const Shape& /*b*/) { return x; },
          .prepare = [run](const auto&... /*shapes*/) -> Rule::Run {
            return [run](const Operands& o) { run(rows_of(o.a), rows_of(o.out), o.context); };
          },
          .is_by_pixel = true};
}

Rule gathering(std::vector<int64_t> channels, float fill) {
  const auto listed = std::make_shared<const std::vector<int64_t>>(std::move(channels));
  const auto shape = [listed](const Checks& checks, Shape x, const Shape& /*b*/) {
    const int64_t available = std::exchange(x[x.size() - 1], std::ssize(*listed));
    for (const int64_t channel : *listed) {
      if (channel < -1 || channel >= available) {
        checks.fail(ErrorCode::bad_value, "channels holds ", channel, " but must hold only -1 to ",
                    available - 1);
      }
    }
    return x;
  };
  return {.text = "gather channels",
          .shape = shape,
          .prepare = [listed, fill](const auto&... /*shapes*/) { return gather(*listed, fill); },
          .is_by_pixel = true};
}

const Rule& channels_first() {
  const auto run = [](const Operands& o) {
    const auto [count, height, width, channels] = o.a.extents();
    const int64_t pixels = height * width;
    permute(View<const float, 3>(o.a.data(), {count, pixels, channels},
                                 {o.a.stride(0), o.a.stride(2), 1}),
            View<float, 3>(o.out.data(), {count, channels, pixels}, {o.out.stride(0), pixels, 1}),
            {0, 2, 1}, o.context);
  };
  static const Rule rule{
      "channels first",
      [](const Checks& /*checks*/, const Shape& x, const Shape& /*b*/) {
        return Shape{Image(x).elements()};
      },
      [run](const auto&... /*shapes*/) -> Rule::Run { return run; }};
  return rule;
}

}  // namespace sylvite::network
