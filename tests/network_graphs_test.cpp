// Random graphs, each built twice: by the builder, and layer by layer in plain loops.

#include <cstdlib>
#include <limits>
#include <thread>
#include <utility>

#include "network/bands.h"
#include "runtime/thread_limits.h"
#include "tests/cases/network/random_graphs.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::emphases;
using cases::Emphasis;
using cases::MirrorBuilder;
using cases::random_network;
using Batch = MirrorBuilder::Batch;

/// While it lives, small images run in bands and are shared among threads.
class SmallMachine {
 public:
  explicit SmallMachine(int64_t band_bytes)
      : band_bytes_(std::exchange(network::most_band_bytes, band_bytes)) {}
  SmallMachine(const SmallMachine&) = delete;
  SmallMachine& operator=(const SmallMachine&) = delete;
  ~SmallMachine() {
    network::most_band_bytes = band_bytes_;
    runtime::min_nanoseconds_per_thread = nanoseconds_;
  }

 private:
  int64_t band_bytes_;
  double nanoseconds_ = std::exchange(runtime::min_nanoseconds_per_thread, 1);
};

uint64_t seeds(uint64_t usual) {
  return std::getenv("SYLVITE_FULL_TESTS") != nullptr ? 20 * usual : usual;
}

/// On each instruction set. Other samples go first, so that no stale value can pass for a result.
void check_graphs(Emphasis emphasis, uint64_t first_seed, uint64_t count,
                  bool has_extremes = false) {
  uint64_t promised = 0;
  for (uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const SmallMachine machine(int64_t{256} << seed % 7);
    const auto b = random_network(seed, emphasis, {}, has_extremes);
    const Network network = b->build();
    promised += b->made_nan(b->batch()[0]) ? 0 : 1;
    for (uint64_t turn = seed; const Isa isa : cases::usable_isas()) {
      for (const Batch& batch : {Batch{b->batch().back()}, b->batch()}) {
        const int threads = ++turn % 3 == 0 ? 2 + static_cast<int>(turn / 3 % 3) : 1;
        ASSERT_EQ(b->check(network, batch, Context::cpu(threads).with_max_isa(isa), turn), "")
            << to_string(isa) << " on " << threads << " threads\n"
            << to_string(network);
      }
    }
  }
  EXPECT_GT(promised, count / 2);
}

TEST(RandomGraphs, OfEachKind) {
  for (const Emphasis emphasis : emphases) {
    check_graphs(emphasis, 0, emphasis == Emphasis::windows ? 2 : 8);
  }
}

TEST(LargeRandomGraphs, OfAllLayers) { check_graphs(Emphasis::none, 100'000, seeds(600)); }
TEST(LargeRandomGraphs, OfSigns) { check_graphs(Emphasis::signs, 200'000, seeds(500)); }
TEST(LargeRandomGraphs, OfOutputSteps) {
  check_graphs(Emphasis::output_steps, 300'000, seeds(300));
}
TEST(LargeRandomGraphs, OfConcatenations) {
  check_graphs(Emphasis::concatenations, 400'000, seeds(300));
}
TEST(LargeRandomGraphs, InBandsOnThreads) { check_graphs(Emphasis::windows, 500'000, seeds(150)); }
TEST(LargeRandomGraphs, WithExtremeConstants) {
  check_graphs(Emphasis::none, 600'000, seeds(600), /*has_extremes=*/true);
  check_graphs(Emphasis::signs, 700'000, seeds(600), /*has_extremes=*/true);
}

TEST(LargeRandomGraphs, OnGenericRoutes) {
  cases::Probe probe;
  for (const char* route :
       {"output_step/from_counts", "output_step/from_sums", "layers/conv_depthwise"}) {
    probe.switch_off(route);
  }
  check_graphs(Emphasis::signs, 800'000, seeds(100));
  check_graphs(Emphasis::concatenations, 900'000, seeds(50));
}

TEST(RandomGraphs, ANanInAnyInputSpoilsAllTheOutputsOfItsSample) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const auto b = random_network(seed, Emphasis::none);
    const Shape image = b->shape(b->input());
    Batch batch = b->draw_inputs(3, {image[0], image[1]});
    MirrorBuilder::Values& victim = batch[seed % 3];
    std::vector<float>& values =
        std::next(victim.begin(), static_cast<int>(seed % victim.size()))->second.values;
    values[seed % values.size()] = seed % 2 == 0 ? std::numeric_limits<float>::quiet_NaN()
                                                 : -std::numeric_limits<float>::infinity();
    ASSERT_EQ(b->check(b->build(), b->evaluate(batch), {}, seed), "") << "seed " << seed;
  }
}

/// Batches of as many sizes as the network takes among `count` random ones.
std::vector<Batch> batches_for(MirrorBuilder& b, const Network& network, int count) {
  const Shape image = b.shape(b.input());
  std::vector<Batch> batches;
  for (int draw = 0; draw < count; ++draw) {
    const Size2d size{b.random().between(1, image[0] + 6), b.random().between(1, image[1] + 6)};
    const Batch inputs = b.draw_inputs(1 + draw % 2, size);
    try {
      std::ignore = network.run_shapes(b.input_shapes(inputs));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("which does not suit"));
      continue;
    }
    batches.push_back(b.evaluate(inputs));
  }
  return batches;
}

TEST(LargeRandomGraphs, WithFreeSizes) {
  uint64_t taken = 0;
  const uint64_t count = seeds(150);
  for (uint64_t seed = 0; seed < count; ++seed) {
    const SmallMachine machine(1024);
    const auto b = random_network(1'000'000 + seed, emphases[seed % emphases.size()], {true, true});
    const Network network = b->build();
    for (const Batch& batch : batches_for(*b, network, 3)) {
      ASSERT_EQ(b->check(network, batch, Context::cpu(1 + seed % 2), ++taken), "")
          << "seed " << seed << " at " << to_string(b->input_shapes(batch)[0]) << "\n"
          << to_string(network);
    }
  }
  EXPECT_GT(taken, count);
}

TEST(FreeSizes, ThreadsBringMoreSizesThanTheCacheHolds) {
  MirrorBuilder b({5, 5, 3}, 1, 1, {true, true});
  const ConvOptions halving{.stride = 2, .same = SamePadding::upper};
  const Value stem = b.conv(b.input(), 32, 3, false, halving);
  const Value joined =
      b.concat(stem, b.conv(b.ternary_sign(stem), 8, 2, true, {.same = SamePadding::lower}));
  b.add_output({b.conv(b.sign(joined), 8, 3, true, halving), ImageLayout::nchw});
  b.add_output({b.conv(b.flatten(b.pool(joined, true, {}), ImageLayout::nchw), 4, 1, false)});
  const Network network = b.build();
  const std::vector<Batch> batches = batches_for(b, network, 3 * Network::max_cached_plans);
  ASSERT_EQ(batches.size(), 3 * Network::max_cached_plans);

  std::vector<std::jthread> callers;
  for (const size_t stride : {1, 5, 7, 12}) {
    callers.emplace_back([&, stride] {
      for (size_t call = 0; call < 2 * batches.size(); ++call) {
        EXPECT_EQ(b.check(network, batches[call * stride % batches.size()], Context::cpu(2), call),
                  "");
      }
    });
  }
}

}  // namespace
}  // namespace sylvite::test
