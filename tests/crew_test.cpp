#include "runtime/crew.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "runtime/thread_pool.h"

namespace sylvite::runtime {
namespace {

TEST(Crew, RunsEachTaskOnceAndTheBodyOnTheCaller) {
  const std::thread::id caller = std::this_thread::get_id();
  std::array<int, 3> runs{};
  with_crew(3, [&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    for (int loop = 0; loop < 300; ++loop) {
      ASSERT_TRUE(run_on_crew(1 + loop % 3, [&](int index) { ++runs.at(index); }));
    }
  });
  EXPECT_EQ(runs, (std::array{300, 200, 100}));
}

TEST(Crew, LeavesNestedAndLargerLoopsToThePool) {
  const auto unwanted = [](int /*index*/) { ADD_FAILURE(); };
  with_crew(2, [&] {
    EXPECT_FALSE(run_on_crew(3, unwanted));
    EXPECT_TRUE(run_on_crew(2, [&](int /*index*/) { EXPECT_FALSE(run_on_crew(2, unwanted)); }));
  });
  EXPECT_FALSE(run_on_crew(2, unwanted));
}

TEST(Crew, PassesOnWhatTheBodyThrows) {
  EXPECT_THROW(with_crew(2, [] { throw std::range_error("stop"); }), std::range_error);
}

// A caller that waits for the pool is handed the tasks of other crews, and must not stay in them.
TEST(Crew, CallersNeverWaitForEachOther) {
  constexpr int callers = 4, rounds = 200, tasks = 4;
  std::atomic<int> done{0};
  std::vector<std::jthread> threads(callers);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < rounds; ++round) {
        with_crew(3, [&] {
          run_on_pool(tasks, [&](int /*index*/) {
            std::this_thread::yield();
            ++done;
          });
        });
      }
    });
  }
  threads.clear();
  EXPECT_EQ(done, callers * rounds * tasks);
}

}  // namespace
}  // namespace sylvite::runtime
