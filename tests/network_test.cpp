// Each network is built twice: by the builder, and layer by layer in plain loops.

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>
#include <numeric>
#include <thread>

#include "tests/cases/network/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::MirrorBuilder;
using testing::ElementsAre;

std::vector<std::string> kernels_of(const Network& network) {
  std::vector<std::string> kernels;
  for (const LayerInfo& layer : network.layers()) {
    kernels.push_back(layer.kernel);
  }
  return kernels;
}

std::vector<float> outputs(const Network& network, const AnyConstView& x,
                           const Context& context = {}) {
  const Shape shape = network.run_shape(x.extents());
  std::vector<float> out(shape[0] * dense_strides(shape)[0]);
  network.run(x, {out.data(), type_of<float>, shape, dense_strides(shape)}, context);
  return out;
}

/// A first layer, two blocks with pools on either side of a batch norm, and a classifier.
Value classifier(MirrorBuilder& b, int64_t width = 20) {
  Value x = b.sign(b.affine(b.conv(b.input(), width, 3, true)));
  x = b.sign(b.affine(
      b.pool(b.relu(b.affine(b.conv(x, 2 * width, 3, true, {.padding = 1}))), false, {2})));
  x = b.pool(b.sign(b.affine(b.conv(x, width, 2, true))), false, {2, 1});
  return b.affine(b.conv(b.flatten(x, ImageLayout::nchw), 10, 1, true));
}

class Networks : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, Networks, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(Networks, FoldsAClassifierIntoThresholds) {
  MirrorBuilder b({10, 11, 3}, 2, 1);
  const Value scores = classifier(b);
  EXPECT_EQ(b.check(scores, context()), "");
  EXPECT_THAT(kernels_of(b.build(scores)),
              ElementsAre("input", "8-bit or float conv 3x3, threshold",
                          "binary conv 3x3, threshold, max pool 2x2", "binary conv 2x2, threshold",
                          "max pool 2x2 stride 1x1", "binary dense, scale, bias"));
}

TEST_P(Networks, FusesAResidualThatIsComputedLater) {
  MirrorBuilder b({6, 6, 16}, 2, 2);
  const Value branch =
      b.affine(b.conv(b.sign(b.input()), 24, 3, true, {.stride = 2, .padding = 1}));
  const Value shortcut = b.conv(b.pool(b.input(), true, {2}), 24, 1, false);
  const Value out = b.prelu(b.add(shortcut, branch));
  EXPECT_EQ(b.check(out, context()), "");
  EXPECT_THAT(kernels_of(b.build(out)),
              ElementsAre("input", "average pool 2x2", "float conv 1x1", "threshold",
                          "binary conv 3x3 stride 2x2, scale, bias, add, PReLU"));
}

TEST_P(Networks, ABlockWithAThreeValuedSignIsOneStep) {
  MirrorBuilder b({5, 4, 64}, 3, 4);
  const auto block = [&](Value x) {
    const Value branch = b.conv(b.ternary_sign(b.offset(x)), 64, 3, true, {.padding = 1});
    return b.offset(b.prelu(b.offset(b.add(b.affine(b.scale(branch)), x))));
  };
  const Value out = block(block(b.conv(b.input(), 64, 1, false)));
  EXPECT_EQ(b.check(out, context()), "");
  const std::string step = "binary conv 3x3, scale, scale, bias, add, bias, PReLU, bias";
  EXPECT_THAT(kernels_of(b.build(out)),
              ElementsAre("input", "float conv 1x1, threshold", step + ", threshold", step));
}

TEST_P(Networks, ConcatenationsTakeNoStep) {
  MirrorBuilder b({4, 5, 3}, 2, 6);
  Value all = b.conv(b.input(), 64, 1, false);
  for (int layer = 0; layer < 2; ++layer) {
    all = b.concat(all, b.conv(b.sign(b.affine(all)), 32, 3, true, {.padding = 1}));
  }
  EXPECT_EQ(b.check(all, context()), "");
  EXPECT_THAT(kernels_of(b.build(all)),
              ElementsAre("input", "float conv 1x1, 2 thresholds", "binary conv 3x3, threshold",
                          "binary conv 3x3"));
}

TEST_P(Networks, APartThatIsOnlyEncodedIsNotStored) {
  // The whole gets its memory at the second part, while the tensor between them lives.
  MirrorBuilder b({4, 5, 32}, 2, 8);
  const Value kept = b.conv(b.input(), 64, 1, false);
  const Value first = b.conv(b.sign(kept), 32, 1, true);
  const Value out = b.conv(b.sign(b.concat(first, b.pool(kept, true, {1}))), 8, 1, true);
  EXPECT_EQ(b.check(out, context()), "");
}

TEST(LargeNetworks, AStemRunsInBandsOfTheCachesSize) {
  MirrorBuilder b({200, 184, 3}, 2, 10);
  const Value stem = b.relu(b.affine(b.conv(b.input(), 32, 3, false, {.padding = 1})));
  const Value pooled = b.pool(stem, false, {3, 2, 1, true});
  b.add_output({b.add(b.conv(b.ternary_sign(pooled), 32, 1, true), pooled)});
  const Network network = b.build();
  for (const int threads : {1, 2, 3, 4}) {
    EXPECT_EQ(b.check(network, b.batch(), Context::cpu(threads), threads), "") << threads;
    EXPECT_EQ(b.check(network, {b.batch()[1]}, Context::cpu(threads)), "") << threads;
  }
}

TEST(Network, FoldsThresholdsOverAnOverflow) {
  NetworkBuilder b({1});
  const Value scaled = b.affine(b.affine(b.input(), std::array{1e30F}), std::array{1e-38F});
  const std::array x = {1.0F, 1e10F};
  EXPECT_THAT(
      outputs(b.build(b.sign(scaled, std::array{100.0F})), View<const float, 2>(x.data(), {2, 1})),
      ElementsAre(-1, 1));
}

TEST_P(Networks, ANanOrAnInfinitySpoilsJustItsSample) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::array bad = {std::numeric_limits<float>::quiet_NaN(), infinity, -infinity};
  for (const int64_t size : {1, 15, 16, 37}) {
    NetworkBuilder b({size});
    // Each sample is finite or has one bad element, in every place in turn.
    std::vector<float> x(2 * size * size, std::numeric_limits<float>::max());
    for (int64_t place = 0; place < size; ++place) {
      x[(2 * place + 1) * size + place] = bad[place % bad.size()];
    }
    const std::vector<float> out = outputs(
        b.build(b.sign(b.input())), View<const float, 2>(x.data(), {2 * size, size}), context());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      ASSERT_TRUE(i / size % 2 == 1 ? std::isnan(out[i]) : out[i] == 1) << size << " " << i;
    }
  }
}

TEST(LargeNetworks, ManyLayersTakeLinearTime) {
  // All the terms are alive at once. In quadratic time this would take many minutes.
  constexpr int count = 100'000;
  NetworkBuilder b({2});
  std::vector<Value> terms(count);
  std::ranges::generate(terms, [&] { return b.gather(b.input(), std::array<int64_t, 1>{1}); });
  const Value sum = std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                                    [&](Value a, Value term) { return b.add(a, term); });
  const std::array x = {5.0F, 3.0F};
  EXPECT_THAT(outputs(b.build(sum), View<const float, 2>(x.data(), {1, 2})),
              ElementsAre(3 * count));
}

TEST(LargeNetworks, ResultsDoNotDependOnTheBatchOrTheThreads) {
  MirrorBuilder b({14, 14, 3}, 300, 3);
  const Value scores = classifier(b);
  EXPECT_EQ(b.check(scores, Context::cpu(1)), "");
  EXPECT_EQ(b.check(scores, Context::cpu(3)), "");

  // Callers with batches of different sizes share the network.
  const Network network = b.build(scores);
  const std::vector<float> all = outputs(network, b.x());
  std::vector<std::jthread> callers;
  for (const int64_t batch : {1, 2, 7, 150}) {
    callers.emplace_back([&, batch] {
      for (int64_t first = 0; first + batch <= 300; first += batch) {
        EXPECT_TRUE(
            std::ranges::equal(outputs(network, b.x().slice(0, first, batch), Context::cpu(2)),
                               std::span(all).subspan(10 * first, 10 * batch)));
      }
    });
  }
}

TEST(Network, TakesEveryInputTypeLayoutAndStride) {
  NetworkBuilder b({3, 2, 5}, ImageLayout::nchw);
  EXPECT_EQ(b.shape(b.input()), Shape({2, 5, 3}));
  const Network network =
      b.build(b.affine(b.input(), std::array{1.0F, 2.0F, 4.0F}), ImageLayout::nhwc);
  const auto check = [&]<class T>(cases::Placement placement, T lowest) {
    cases::GuardedArray x(type_of<T>, {2, 3, 2, 5}, placement),
        out(type_of<float>, {2, 2, 5, 3}, placement);
    x.fill<T>([next = lowest]() mutable { return next++; });
    network.run(x.any(), out.any());
    cases::for_each_row(out.any().extents(), [&](const Shape& at) {
      for (int64_t c = 0; c < 3; ++c) {
        EXPECT_EQ(out.at<float>({at[0], at[1], at[2], c}),
                  x.at<T>({at[0], c, at[1], at[2]}) * (1 << c));
      }
    });
    EXPECT_TRUE(out.gaps_untouched());
  };
  for (const cases::Placement placement : cases::all_placements) {
    check(placement, 0.5F);
    check(placement, uint8_t{100});
    check(placement, int8_t{-30});
  }
  EXPECT_THAT(outputs(network, View<const float, 4>(nullptr, {0, 3, 2, 5})), testing::IsEmpty());
}

TEST(Network, TakesASampleOfTwoAxesAsOneRow) {
  const std::array<float, 6> x = {0, 1, 2, 3, 4, 5};
  const NetworkBuilder first({2, 3}, ImageLayout::nchw), last({2, 3}, ImageLayout::nhwc);
  EXPECT_EQ(first.shape(first.input()), Shape({1, 3, 2}));
  EXPECT_EQ(last.shape(last.input()), Shape({1, 2, 3}));
  const Network network = first.build(first.input(), ImageLayout::nhwc, Shape{3, 2});
  EXPECT_EQ(network.output_shape(), Shape({3, 2}));
  EXPECT_THAT(outputs(network, View<const float, 3>(x.data(), {1, 2, 3})),
              ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Network, KeepsEachRuleAtZeroInAnyRoundingMode) {
  const std::array x = {-1e-45F, -0.0F, 0.0F, 1e-45F};
  NetworkBuilder b({4});
  const Network above = b.build(b.sign(b.input()));
  const Network from = b.build(b.sign(b.input(), {}, true));
  const Network sum = b.build(b.affine(b.input(), {}, std::array{1.0F}));
  const View<const float, 2> view(x.data(), {1, 4});
  std::fesetround(FE_UPWARD);
  EXPECT_THAT(outputs(above, view), ElementsAre(-1, -1, -1, 1));
  EXPECT_THAT(outputs(from, view), ElementsAre(-1, 1, 1, 1));
  EXPECT_THAT(outputs(sum, view), testing::Each(1));
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST(Network, EndsInASoftmax) {
  const std::array x = {0.0F, std::log(3.0F)};
  NetworkBuilder b({2});
  const View<const float, 2> view(x.data(), {1, 2});
  const auto near = [](float value) { return testing::FloatNear(value, 1e-6F); };
  EXPECT_THAT(outputs(b.build(b.softmax(b.input())), view), ElementsAre(near(0.25), near(0.75)));
  EXPECT_THAT(outputs(b.build(b.log_softmax(b.input())), view),
              ElementsAre(near(std::log(0.25F)), near(std::log(0.75F))));
}

TEST(Network, DescribesItsLayers) {
  const std::vector<uint32_t> weights(64 * 3 * 3 * 2);
  NetworkBuilder b({64, 5, 5});
  const Value conv = b.binary_conv(b.sign(b.input()), {weights.data(), {64, 3, 3, 2}});
  const Network network = b.build(b.relu(b.name(conv, "conv\x1b")));
  const LayerInfo info = network.profile()[2];
  EXPECT_EQ(info.name, "conv\x1b");
  EXPECT_EQ(info.shape, Shape({3, 3, 64}));
  EXPECT_EQ(info.multiply_adds, 9 * 64 * 9 * 64);
  EXPECT_THAT(info.weight_bytes,
              testing::AllOf(testing::Ge(64 * 9 * 8), testing::Le(3 * 64 * 9 * 8)));
  EXPECT_THAT(to_string(network),
              testing::ContainsRegex(R"(conv\? +binary conv 3x3, ReLU +3x3x64 +331776 .*%)"));
}

TEST(NetworkErrors, TheBuilderRefusesALayerAndStaysUsable) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> w(100, 1);
  const std::vector<uint32_t> bits(100);
  const std::array two = {1.0F, 2.0F}, bad = {nan, 0.0F};
  NetworkBuilder b({3, 4, 4});
  const NetworkBuilder other({3, 4, 4});
  const Value x = b.input(), flat = b.flatten(x, ImageLayout::nhwc);
  using enum ErrorCode;
  EXPECT_TRUE(refuses([] { NetworkBuilder({3, 0}); }, bad_shape, {"sample is [3, 0]"}));
  EXPECT_TRUE(refuses([] { NetworkBuilder({1 << 16, 1 << 16}); }, too_large, {"sample"}));
  EXPECT_TRUE(refuses([&] { b.relu(other.input()); }, bad_value, {"this builder"}));
  EXPECT_TRUE(refuses([&] { b.relu({}); }, bad_value, {"this builder"}));
  EXPECT_TRUE(refuses([&] { b.conv(x, {w.data(), {2, 3, 3, 2}}); }, bad_shape,
                      {"[2, 3, 3, 2]", "must be 3"}));
  EXPECT_TRUE(
      refuses([&] { b.conv(x, {w.data(), {1, 5, 5, 3}}); }, bad_shape, {"[5, 5]", "[4, 4]"}));
  EXPECT_TRUE(
      refuses([&] { b.conv(x, {w.data(), {2, 1, 1, 3}}, {.groups = 0}); }, bad_value, {"groups"}));
  EXPECT_TRUE(refuses([&] { b.binary_dense(flat, {bits.data(), {2, 48}}); }, bad_shape,
                      {"must be 2", "packed"}));
  EXPECT_TRUE(refuses([&] { b.dense(x, {w.data(), {2, 48}}); }, bad_shape, {"dense", "flatten"}));
  EXPECT_TRUE(
      refuses([&] { b.dense(flat, {bad.data(), {0, 48}}); }, bad_shape, {"weights", "empty"}));
  EXPECT_TRUE(refuses([&] { b.max_pool(flat); }, bad_shape, {"max_pool", "an image"}));
  EXPECT_TRUE(refuses([&] { b.affine(x, two); }, bad_shape, {"scale has 2", "3 channels"}));
  EXPECT_TRUE(refuses([&] { b.affine(x, {}, bad); }, bad_value, {"bias holds nan", "finite"}));
  EXPECT_TRUE(
      refuses([&] { b.divide(x, std::span(bad).last(1)); }, bad_value, {"divisor holds 0"}));
  EXPECT_TRUE(
      refuses([&] { b.sign(x, std::span(bad).first(1)); }, bad_value, {"threshold", "NaN"}));
  EXPECT_TRUE(refuses([&] { b.clip(x, 2, 1); }, bad_value, {"lowest is 2"}));
  EXPECT_TRUE(refuses([&] { b.add(x, flat); }, bad_shape, {"[48]", "[4, 4, 3]"}));
  EXPECT_TRUE(refuses([&] { b.reshape(x, {47}); }, bad_shape, {"[47]", "as many"}));
  EXPECT_THAT(outputs(b.build(b.dense(flat, {w.data(), {2, 48}})),
                      View<const float, 4>(w.data(), {1, 3, 4, 4})),
              ElementsAre(48, 48));
}

TEST(NetworkErrors, RunRefusesArraysThatDoNotFit) {
  NetworkBuilder b({4});
  const Network network = b.build(b.relu(b.input()));
  std::vector<float> in(8), result(8, 7);
  const std::vector<double> wide(8);
  const View<float, 2> x(in.data(), {2, 4}), out(result.data(), {2, 4});
  using enum ErrorCode;
  EXPECT_TRUE(refuses([&] { network.run(View<float, 1>(in), out); }, bad_shape, {"[8]", "[N, 4]"}));
  EXPECT_TRUE(refuses([&] { network.run(x, out.slice(0, 0, 1)); }, bad_shape, {"out", "[2, 4]"}));
  EXPECT_TRUE(refuses([&] { network.run(View<const double, 2>(wide.data(), {2, 4}), out); },
                      bad_type, {"float64", "float32, uint8 or int8"}));
  EXPECT_TRUE(refuses([&] { network.run(out, out); }, overlap, {"x"}));
  EXPECT_TRUE(refuses([&] { network.run(View<float, 2>(in.data(), {2, 4}, Memory::cuda), out); },
                      bad_layout, {"x is in CUDA memory"}));
  EXPECT_THAT(result, testing::Each(7));
}

TEST(NetworkErrors, RunNamesTheInputOrOutputThatDoesNotFit) {
  NetworkBuilder b({2});
  b.add_output(b.add(b.input(), b.add_input({1})));
  b.add_output(b.top_k_indices(b.input(), 1), ImageLayout::nchw, {}, /*as_integers=*/true);
  const Network network = b.build();
  std::vector<float> in = {1, 2, 4, 3}, sums(4, 7);
  std::vector<int64_t> indices(2, 7);
  const View<float, 2> x(in.data(), {2, 2}), y = x.slice(1, 0, 1), sum(sums.data(), {2, 2});
  const View<int64_t, 2> index(indices.data(), {2, 1}), aliased(reinterpret_cast<int64_t*>(sums.data()), {2, 1});
  const auto run = [&](const std::vector<AnyConstView>& from, const std::vector<AnyView>& to) {
    return [=] { network.run(from, to); };
  };
  using enum ErrorCode;
  EXPECT_TRUE(refuses(run({x}, {sum, index}), bad_shape, {"inputs is 1 but must be 2"}));
  EXPECT_TRUE(refuses(run({x, y}, {sum}), bad_shape, {"outputs is 1 but must be 2"}));
  EXPECT_TRUE(refuses(run({x, x}, {sum, index}), bad_shape, {"inputs[1]", "[N, 1]"}));
  EXPECT_TRUE(refuses(run({x, y.slice(0, 0, 1)}, {sum, index}), bad_shape, {"inputs[1] has 1 samples"}));
  EXPECT_TRUE(refuses(run({x, y}, {sum, y}), bad_type, {"outputs[1]", "int64"}));
  EXPECT_TRUE(refuses(run({x, y}, {sum, aliased}), overlap, {"outputs[0]", "outputs[1]"}));
  EXPECT_TRUE(refuses(run({x, sum.slice(1, 0, 1)}, {sum, index}), overlap, {"inputs[1]", "outputs[0]"}));
  EXPECT_TRUE(refuses([&] { std::ignore = network.output_shape(2); }, bad_value, {"output is 2"}));
  EXPECT_TRUE(refuses([] { std::ignore = NetworkBuilder({2}).build(); }, bad_value, {"no output"}));
  EXPECT_THAT(sums, testing::Each(7));
  run({x, y}, {sum, index})();
  EXPECT_THAT(sums, ElementsAre(2, 3, 8, 7));
  EXPECT_THAT(indices, ElementsAre(1, 0));
}

TEST(NetworkErrors, AFreeSizeMustSuitEveryLayer) {
  const std::vector<float> w(100, 1);
  NetworkBuilder b({1, 4, 6}, ImageLayout::nchw, {.width = true});
  const Value conv = b.name(b.conv(b.input(), {w.data(), {1, 3, 3, 1}}), "stem");
  const Network network = b.build(b.space_to_depth(conv, 2));
  const auto shape = [&](const Shape& x) { return [=] { std::ignore = network.run_shape(x); }; };
  using enum ErrorCode;
  EXPECT_TRUE(refuses(shape({1, 1, 6, 6}), bad_shape, {"[N, 1, 4, any]"}));
  EXPECT_TRUE(refuses(shape({1, 1, 4, 2}), bad_shape, {"[1, 1, 4, 2]", "the layer stem"}));
  EXPECT_TRUE(refuses(shape({1, 1, 4, 7}), bad_shape, {"[1, 1, 4, 7]", "multiples"}));
  EXPECT_TRUE(refuses(shape({1, 1, 4, 0}), bad_shape, {"a sample of x", "at least 1"}));
  EXPECT_TRUE(refuses(shape({1, 1, 4, 1 << 29}), too_large, {"a sample of x"}));
  EXPECT_TRUE(refuses([] { NetworkBuilder({3, 4}, ImageLayout::nchw, {.height = true}); }, bad_shape, {"[3, 4]", "height"}));
  EXPECT_EQ(network.run_shape({5, 1, 4, 10}), Shape({5, 4, 1, 4}));
  EXPECT_EQ(network.output_shape(), Shape({4, 1, 2}));
}

TEST(ParallelFor, RunsEachTaskOnceOnOneThreadAndPassesOnAnException) {
  std::vector<int> threads(100);
  parallel_for(
      100, [&](int64_t index, const Context& serial) { threads[index] += serial.threads(); },
      Context::cpu(3));
  EXPECT_THAT(threads, testing::Each(1));
  const auto throwing = [](int64_t /*index*/, const Context& /*serial*/) {
    throw std::range_error("no");
  };
  EXPECT_THROW(parallel_for(9, throwing, Context::cpu(3)), std::range_error);
}

}  // namespace
}  // namespace sylvite::test
