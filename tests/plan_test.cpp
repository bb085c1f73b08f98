// The pieces that all plans share, on seeded random sizes, against plain enumeration.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "runtime/machine.h"
#include "runtime/route.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"
#include "schedules/plan/window.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using Numbers = std::vector<int64_t>;
constexpr int rounds = 300;

Numbers numbers_in(Range range) {
  Numbers numbers;
  for (int64_t number = range.first; number < range.end(); ++number) {
    numbers.push_back(number);
  }
  return numbers;
}

template <class Predicate>
Numbers numbers_below(int64_t count, const Predicate& is_wanted) {
  Numbers numbers = numbers_in({0, count});
  std::erase_if(numbers, [&](int64_t number) { return !is_wanted(number); });
  return numbers;
}

WindowAxis<int64_t> random_axis(cases::Random& random) {
  return {random.between(0, 12), random.between(1, 8), random.between(1, 5),
          random.between(1, 4),  random.between(1, 3), random.between(-3, 9)};
}

TEST(WindowAxis, FindsWhatLiesInTheImage) {
  cases::Random random(1);
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    const WindowAxis<int64_t> axis = random_axis(random);
    const auto cell = [&](int64_t p, int64_t t) {
      return p * axis.stride + t * axis.dilation - axis.before;
    };
    const auto is_inside = [&](int64_t p, int64_t t) {
      return cell(p, t) >= 0 && cell(p, t) < axis.cells;
    };
    const int64_t last = axis.taps - 1, position = random.between(0, axis.positions - 1);
    const int64_t tap = random.between(0, last), spot = random.between(0, 12);
    EXPECT_EQ(axis.has(axis.cell(position, tap)), is_inside(position, tap));
    EXPECT_EQ(axis.span(position + 1), cell(position, last) - cell(0, 0) + 1);
    EXPECT_EQ(numbers_in(axis.taps_inside(position)),
              numbers_below(axis.taps, [&](int64_t t) { return is_inside(position, t); }));
    EXPECT_EQ(numbers_in(axis.positions_inside(tap)),
              numbers_below(axis.positions, [&](int64_t p) { return is_inside(p, tap); }));
    EXPECT_EQ(numbers_in(axis.inner_positions()), numbers_below(axis.positions, [&](int64_t p) {
                return is_inside(p, 0) && is_inside(p, last);
              }));
    EXPECT_EQ(numbers_in(axis.positions_over(spot)), numbers_below(axis.positions, [&](int64_t p) {
                return cell(p, 0) <= spot && spot <= cell(p, last);
              }));
  }
}

TEST(WindowAxis, CroppingKeepsWhatEachTapReads) {
  cases::Random random(2);
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    const WindowAxis<int64_t> whole = random_axis(random);
    const int64_t first = random.between(0, whole.positions - 1);
    WindowAxis<int64_t> part = whole;
    const Range read = part.crop({first, random.between(1, whole.positions - first)});
    EXPECT_TRUE(read.first >= 0 && read.end() <= whole.cells && read.count == part.cells);
    EXPECT_LE(read.count, part.span(part.positions));
    for (int64_t position = 0; position < part.positions; ++position) {
      for (int64_t tap = 0; tap < part.taps; ++tap) {
        const int64_t cell = whole.cell(first + position, tap);
        EXPECT_EQ(part.cell(position, tap) + read.first, cell);
        EXPECT_EQ(part.has(cell - read.first), whole.has(cell));
      }
    }
  }
}

using Walk = std::vector<std::pair<int64_t, int64_t>>;

Walk walk(const LoopNest<>& nest) {
  Walk offsets;
  for (int64_t step = 0; step < nest.steps(); ++step) {
    offsets.emplace_back(nest.offsets_at(step).in, nest.offsets_at(step).out);
  }
  return offsets;
}

TEST(LoopNest, JoiningKeepsTheWalkAndLeavesNothingToJoin) {
  cases::Random random(3);
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    LoopNest<> added, sorted;
    Walk expected = {{0, 0}};
    Loop loop{1, random.between(-2, 2), 1};
    for (int64_t rank = random.between(0, 4); rank > 0; --rank) {
      loop = {random.between(1, 3), loop.extent * loop.in + random.between(0, 3) / 3,
              loop.extent * loop.out + random.between(0, 3) / 3};
      added.add(loop);
      sorted.insert_by(&Loop::in, loop);
      const Walk inner = std::exchange(expected, {});
      for (int64_t step = 0; step < loop.extent; ++step) {
        for (const auto& [in, out] : inner) {
          expected.emplace_back(in + step * loop.in, out + step * loop.out);
        }
      }
    }
    EXPECT_EQ(walk(added), expected);
    for (int index = 0; index < added.size(); ++index) {
      EXPECT_GT(added[index].extent, 1);
      EXPECT_FALSE(index > 0 && added[index - 1].is_continued_by(added[index]));
    }
    EXPECT_TRUE(std::ranges::is_sorted(sorted, {}, [](Loop each) { return std::abs(each.in); }));
    sorted.join();
    EXPECT_TRUE(std::ranges::is_permutation(walk(sorted), expected));
  }
}

TEST(LoopNest, JoinsNoLoopsBeyondAKernelsExtent) {
  LoopNest<> nest;
  nest.add({max_extent / 2, 1, 1}).add({2, max_extent / 2, max_extent / 2});
  nest.add({2, max_extent, max_extent}).add({3, 7, 5});
  EXPECT_EQ(nest.size(), 3);
  EXPECT_EQ(nest.remove(nest.find(&Loop::in, max_extent)).extent, 2);
  EXPECT_EQ(nest.steps(), 3 * max_extent);
}

TEST(Tiling, CoversEachElementOnceWithinTheBudget) {
  cases::Random random(4);
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    const int64_t rows = random.between(1, 9), columns = random.between(1, 20);
    const int64_t budget = random.between(1, 40);
    const auto fits = [&](const auto& tile) { return tile[0] * tile[1] <= budget; };
    Tiling<2> tiling({rows, columns});
    tiling.shrink(0, 1, fits);
    tiling.shrink(1, 1, fits);
    EXPECT_TRUE(fits(tiling.tile()));
    EXPECT_LE(tiling.count(), 4 * ceil_div(rows * columns, budget));

    std::vector<std::atomic<int>> visits(rows * columns);
    runtime::Call call(Context::cpu(1 + round % 3), 1e9);
    tiling.for_each(call, [&](const Tiling<2>::Tile& tile, runtime::Call& /*inner*/) {
      for (const int64_t row : numbers_in(tile[0])) {
        for (const int64_t column : numbers_in(tile[1])) {
          ++visits.at(row * columns + column);
        }
      }
    });
    for_each_share(call, rows * columns, [&](Range share, runtime::Call& /*inner*/) {
      for (const int64_t index : numbers_in(share)) {
        visits.at(index) += 10;
      }
    });
    EXPECT_TRUE(std::ranges::all_of(visits, [](const auto& count) { return count == 11; }));
  }
}

TEST(Scratch, IsAlignedAndInlineWhileItFits) {
  for (const int64_t count : {1, 100, 101, 5000}) {
    Scratch<float, 100> scratch(count);
    const auto address = reinterpret_cast<uintptr_t>(scratch.data());
    EXPECT_EQ(address % line_bytes, 0);
    EXPECT_EQ(address - reinterpret_cast<uintptr_t>(&scratch) < sizeof(scratch), count <= 100);
    std::fill_n(scratch.data(), count, 1.5F);
    EXPECT_EQ(scratch.view(std::array{count})(count - 1), 1.5F);
  }
}

TEST(Route, ProbesSeeItAndSwitchItOff) {
  constexpr runtime::Route route{"op/fast"};
  cases::Probe outer;
  EXPECT_TRUE(route.take());
  EXPECT_THAT(outer.taken(), testing::ElementsAre("op/fast"));
  outer.switch_off("op/fast");
  const cases::Probe inner;
  EXPECT_FALSE(route.take());
  EXPECT_THAT(inner.taken(), testing::IsEmpty());
}

TEST(Caches, AreReadFromTheSystemsFiles) {
  const std::filesystem::path folder = testing::TempDir() + "caches" + std::to_string(getpid());
  auto add = [&, index = 0](int level, const char* type, const char* size) mutable {
    const std::filesystem::path cache = folder / ("index" + std::to_string(index++));
    std::filesystem::create_directories(cache);
    std::ofstream(cache / "level") << level << '\n';
    std::ofstream(cache / "type") << type << '\n';
    std::ofstream(cache / "size") << size << '\n';
    const auto [first, second, last] = runtime::read_caches(folder.string());
    return Numbers{first >> 10, second >> 10, last >> 10};
  };
  EXPECT_EQ(add(1, "Data", "0K"), (Numbers{32, 512, 32768}));
  EXPECT_EQ(add(1, "Data", "48K"), (Numbers{48, 512, 32768}));
  EXPECT_EQ(add(1, "Instruction", "64K"), (Numbers{48, 512, 32768}));
  EXPECT_EQ(add(2, "Unified", "1024K"), (Numbers{48, 1024, 1024}));
  EXPECT_EQ(add(3, "Unified", "8192K"), (Numbers{48, 1024, 8192}));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace sylvite::test
