// The builder's arithmetic, normalising and resampling layers, each alone, against plain loops.

#include <cmath>
#include <limits>

#include "tests/cases/arithmetic/case.h"
#include "tests/cases/layers/case.h"
#include "tests/cases/network/case.h"
#include "tests/reference/arithmetic.h"
#include "tests/reference/network.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::Random;
using reference::Sample;
using reference::tabulated;
using Layer = std::function<Value(NetworkBuilder&, Value)>;

/// Each result must be this near, relative to 1 or its own size, and have the same bits on every
/// instruction set.
testing::AssertionResult gives(const Layer& layer, const Sample& x, const Sample& expected,
                               float tolerance = 0) {
  const Sample found = cases::alone(layer, x);
  const auto shape = [](const Sample& s) {
    return to_string(Shape{s.height, s.width, s.channels});
  };
  if (shape(found) != shape(expected)) {
    return testing::AssertionFailure() << shape(found) << " must be " << shape(expected);
  }
  for (size_t i = 0; i < found.values.size(); ++i) {
    const float right = expected.values[i];
    if (!(std::abs(found.values[i] - right) <= tolerance * std::max(std::abs(right), 1.0F))) {
      return testing::AssertionFailure() << "element " << i << " of " << shape(found) << " is "
                                         << found.values[i] << " but must be " << right;
    }
  }
  for (const Isa isa : cases::usable_isas()) {
    const Sample other = cases::alone(layer, x, Context().with_max_isa(isa));
    if (!std::ranges::equal(std::as_bytes(std::span(other.values)),
                            std::as_bytes(std::span(found.values)))) {
      return testing::AssertionFailure() << to_string(isa) << " gives other bits";
    }
  }
  return testing::AssertionSuccess();
}

/// The method with these further arguments.
template <class Method, class... Arguments>
Layer calling(Method method, Arguments... arguments) {
  return [=](NetworkBuilder& b, Value x) { return (b.*method)(x, arguments...); };
}

class BuilderLayers : public testing::Test {
 protected:
  Sample reals(int64_t height, int64_t width, int64_t channels, float least = -3) {
    return tabulated(height, width, channels,
                     [&](auto...) { return random_.between_floats(least, least + 6); });
  }
  /// Sums of their products are exact in any order.
  Sample integers(int64_t height, int64_t width, int64_t channels) {
    return tabulated(height, width, channels, [&](auto...) { return random_.between(-3, 3); });
  }
  int64_t up_to(int64_t most, int64_t least = 1) { return random_.between(least, most); }

 private:
  Random random_{1};
};

TEST_F(BuilderLayers, FunctionsAndPowers) {
  const Sample x = reals(2, 3, 7, 0.1F);
  const auto mapped = [&](const auto& function) {
    return tabulated(2, 3, 7, [&](auto... at) { return function(x.at(at...)); });
  };
  for (uint8_t index = 0; const std::string_view name : cases::function_names) {
    EXPECT_TRUE(gives(calling(&NetworkBuilder::apply, Function{index++}), x,
                      mapped(std::bind_front(reference::applied, name)), 1e-6F))
        << name;
  }
  for (const float exponent : {-1.0F, -0.5F, 0.0F, 0.5F, 1.0F, 1.7F, 2.0F, 3.0F}) {
    EXPECT_TRUE(gives(calling(&NetworkBuilder::power, exponent), x,
                      mapped([&](double value) { return std::pow(value, exponent); }), 1e-6F));
  }
}

TEST_F(BuilderLayers, PairsBroadcastEitherValue) {
  using B = NetworkBuilder;
  constexpr std::array<Value (B::*)(Value, Value), 6> methods = {
      &B::add, &B::subtract, &B::multiply, &B::divide, &B::maximum, &B::minimum};
  const auto with_ones = [&](int axes) {
    return reals(axes % 2 == 0 ? 3 : 1, axes / 2 % 2 == 0 ? 2 : 1, axes / 4 == 0 ? 19 : 1);
  };
  for (int axes = 0; axes < 64; ++axes) {
    const Sample x = with_ones(axes % 8), y = with_ones(axes / 8);
    for (size_t index = 0; index < methods.size(); ++index) {
      const auto layer = [&](B& b, Value a) {
        return (b.*methods[index])(a,
                                   b.constant({y.values.data(), {y.height, y.width, y.channels}}));
      };
      const auto combine = std::bind_front(reference::combined, cases::combination_names[index]);
      EXPECT_TRUE(gives(layer, x, reference::broadcast(combine, x, y))) << axes << " " << index;
    }
  }
}

TEST_F(BuilderLayers, ReductionsAndRanks) {
  const Sample x = integers(2, 5, 24);
  const auto pixel = [&](int64_t row, int64_t column) {
    return &x.values[(row * 5 + column) * 24];
  };
  for (const int64_t count : {1, 3, 24}) {
    for (uint8_t index = 0; const std::string_view name : cases::reduction_names) {
      const int64_t length = 24 / count;
      const Sample expected = tabulated(2, 5, count, [&](int64_t row, int64_t column, int64_t c) {
        return reference::reduced(name, pixel(row, column) + c * length, length);
      });
      EXPECT_TRUE(gives(calling(&NetworkBuilder::reduce, Reduction{index++}, count), x, expected));
    }
    for (const bool largest : {false, true}) {
      const auto index = [&](int64_t row, int64_t column, int64_t c) {
        return reference::ranked(pixel(row, column), 24, largest)[c];
      };
      const auto value = [&](int64_t row, int64_t column, int64_t c) {
        return x.at(row, column, index(row, column, c));
      };
      EXPECT_TRUE(gives(calling(&NetworkBuilder::top_k_indices, count, largest), x,
                        tabulated(2, 5, count, index)));
      EXPECT_TRUE(
          gives(calling(&NetworkBuilder::top_k, count, largest), x, tabulated(2, 5, count, value)));
    }
  }
}

TEST_F(BuilderLayers, Normalizations) {
  using reference::normalized;
  constexpr float epsilon = 0.25F;
  const auto by_pixel = [](size_t pixel, size_t /*c*/) { return pixel; };
  const auto deviation = [](double squares, double count) {
    return std::sqrt(squares / count + epsilon);
  };
  const auto length = [](double squares, double /*count*/) {
    return std::max<double>(std::sqrt(squares), 12 * epsilon);
  };
  for (const int64_t channels : {2, 6, 70}) {
    // The variance of the second would be lost in the mean of its squares.
    for (const auto& [least, tolerance] : {std::pair{-3.0F, 1e-6F}, {1000.0F, 1e-3F}}) {
      const Sample x = reals(5, 3, channels, least);
      EXPECT_TRUE(gives(calling(&NetworkBuilder::layer_norm, epsilon), x,
                        normalized(x, true, by_pixel, deviation), tolerance));
      EXPECT_TRUE(gives(calling(&NetworkBuilder::rms_norm, epsilon), x,
                        normalized(x, false, by_pixel, deviation), 1e-6F));
      EXPECT_TRUE(gives(calling(&NetworkBuilder::l2_normalize, 12 * epsilon), x,
                        normalized(x, false, by_pixel, length), 1e-6F));
      for (const int64_t groups : {int64_t{1}, int64_t{2}, channels}) {
        const auto by_group = [&](size_t /*pixel*/, size_t c) { return c * groups / channels; };
        EXPECT_TRUE(gives(calling(&NetworkBuilder::group_norm, groups, epsilon), x,
                          normalized(x, true, by_group, deviation), tolerance));
      }
    }
  }
}

TEST_F(BuilderLayers, ResizesFollowOnnx) {
  for (int trial = 0; trial < 160; ++trial) {
    // These ratios are exact in float, and put many pixels halfway between two.
    const auto coordinates = static_cast<Coordinates>(trial % 4);
    const int64_t extra = coordinates == Coordinates::align_corners ? 1 : 0;
    const auto extent = [&] { return (int64_t{1} << up_to(3, 0)) + extra; };
    const Sample x = reals(extent(), extent(), up_to(18));
    const Size2d size{extent(), extent()};
    const ResizeOptions options{
        .size = size,
        .sampling = trial / 4 % 5 == 4 ? Sampling::linear : Sampling::nearest,
        .coordinates = coordinates,
        .nearest = static_cast<Nearest>(trial / 4 % 5 % 4)};
    const auto place = [&](double at, double cells, double positions) {
      const double centred = (at + 0.5) * cells / positions - 0.5;
      const std::array by_rule = {centred, positions > 1 ? centred : 0,
                                  at * (cells - 1) / (positions - 1), at * cells / positions};
      const double exact = std::clamp(by_rule[trial % 4], 0.0, cells - 1);
      const std::array rounded = {-std::floor(0.5 - exact), std::round(exact), std::floor(exact),
                                  std::ceil(exact), exact};
      return rounded[trial / 4 % 5];
    };
    const Sample expected =
        tabulated(size.y, size.x, x.channels, [&](auto row, auto column, int64_t c) {
          return reference::interpolated_at(x, place(row, x.height, size.y),
                                            place(column, x.width, size.x), c);
        });
    EXPECT_TRUE(gives(calling(&NetworkBuilder::resize, options), x, expected, 1e-6F)) << trial;
  }
}

TEST_F(BuilderLayers, PaddingRepeatsTheImageAsOftenAsItTakes) {
  const Sample row = tabulated(1, 3, 1, [](int64_t, int64_t x, int64_t) { return x + 1; });
  const auto expect = [&](PadMode mode, int64_t before, int64_t after,
                          const std::vector<float>& values) {
    for (const bool is_column : {false, true}) {
      Sample x = row, expected(1, std::ssize(values), 1);
      expected.values = values;
      if (is_column) {
        std::swap(x.height, x.width);
        std::swap(expected.height, expected.width);
      }
      const Padding padding =
          is_column ? Padding{before, 0, after, 0} : Padding{0, before, 0, after};
      EXPECT_TRUE(gives(calling(&NetworkBuilder::pad, padding, mode, 9.0F), x, expected));
    }
  };
  expect(PadMode::constant, 2, 1, {9, 9, 1, 2, 3, 9});
  expect(PadMode::constant, -1, 1, {2, 3, 9});
  expect(PadMode::constant, -4, 3, {9, 9});
  expect(PadMode::edge, 2, -1, {1, 1, 1, 2});
  expect(PadMode::reflect, 5, 3, {2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2});
  expect(PadMode::reflect, -2, 2, {3, 3, 3});
  expect(PadMode::wrap, 4, 1, {3, 1, 2, 3, 1, 2, 3, 1});
  expect(PadMode::wrap, -1, 3, {2, 3, 2, 3, 2});
}

TEST_F(BuilderLayers, TilesAndBlocks) {
  for (int trial = 0; trial < 40; ++trial) {
    const Size2d block{up_to(3), up_to(3)};
    const int64_t channels = up_to(17), cells = block.y * block.x;
    const Sample deep = reals(up_to(3), up_to(4), channels * cells);
    const int64_t height = deep.height * block.y, width = deep.width * block.x;
    const Sample tiled =
        tabulated(height, width, deep.channels, [&](int64_t y, int64_t x, int64_t c) {
          return deep.at(y % deep.height, x % deep.width, c);
        });
    EXPECT_TRUE(gives(calling(&NetworkBuilder::tile, block), deep, tiled));

    const auto order = static_cast<BlockOrder>(trial % 2);
    const Sample wide = tabulated(height, width, channels, [&](int64_t y, int64_t x, int64_t c) {
      const int64_t cell = y % block.y * block.x + x % block.x;
      return deep.at(y / block.y, x / block.x,
                     order == BlockOrder::channels_last ? cell * channels + c : c * cells + cell);
    });
    EXPECT_TRUE(gives(calling(&NetworkBuilder::depth_to_space, block, order), deep, wide));
    EXPECT_TRUE(gives(calling(&NetworkBuilder::space_to_depth, block, order), wide, deep));

    const auto top_row_everywhere = [&](NetworkBuilder& b, Value x) {
      return b.expand(b.pad(x, {0, 0, 1 - height, 0}), x);
    };
    EXPECT_TRUE(gives(top_row_everywhere, wide,
                      tabulated(height, width, channels,
                                [&](int64_t, int64_t x, int64_t c) { return wide.at(0, x, c); })));
  }
}

TEST_F(BuilderLayers, TransposedConvolutions) {
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t groups = up_to(2), channels = up_to(5), filters = groups * up_to(3);
    const Sample x = integers(up_to(4), up_to(4), groups * channels);
    const Size2d size{up_to(4), up_to(4)};
    TransposedConvOptions options{
        {up_to(3), up_to(4)}, 0, {up_to(2), up_to(3)}, groups, {up_to(2, 0), up_to(1, 0)}};
    const auto side = [&](int64_t cells, int64_t Size2d::* axis) {
      const int64_t all =
          (cells - 1) * options.stride.*axis + (size.*axis - 1) * options.dilation.*axis;
      return up_to(all / 2, 0);
    };
    options.padding = {side(x.height, &Size2d::y), side(x.width, &Size2d::x),
                       side(x.height, &Size2d::y), side(x.width, &Size2d::x)};
    auto [down, across] =
        cases::slides_of({size, options.stride, options.dilation, options.padding});
    down.after -= options.output_padding.y;
    across.after -= options.output_padding.x;

    const std::vector<float> weights = integers(filters, size.y * size.x, channels).values;
    const View<const float, 4> view(weights.data(), {filters, size.y, size.x, channels});
    EXPECT_TRUE(gives(calling(&NetworkBuilder::conv_transpose, view, options), x,
                      reference::conv_transpose(x, weights, filters, down, across, groups)))
        << trial;

    std::vector<uint32_t> bits(weights.size() / channels);
    std::vector<float> signs;
    for (size_t i = 0; i < weights.size(); ++i) {
      signs.push_back(weights[i] > 0 ? 1 : -1);
      bits[i / channels] |= (weights[i] > 0 ? 1U : 0U) << i % channels;
    }
    const auto on_bits = [&](NetworkBuilder& b, Value in) {
      return b.binary_conv_transpose(b.ternary_sign(in),
                                     {bits.data(), {filters, size.y, size.x, 1}}, options);
    };
    Sample ternary = x;
    std::ranges::for_each(ternary.values,
                          [](float& value) { value = std::clamp(value, -1.0F, 1.0F); });
    EXPECT_TRUE(
        gives(on_bits, x, reference::conv_transpose(ternary, signs, filters, down, across, groups)))
        << trial;
  }
}

TEST(BuilderLayerErrors, NameTheLayerTheArgumentAndTheRule) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> w(100, 1), bad(100, nan);
  const std::vector<uint32_t> bits(100);
  NetworkBuilder b({6, 4, 3});
  const Value x = b.input(), flat = b.flatten(x, ImageLayout::nhwc),
              half = b.max_pool(x, {{{2, 1}}});
  const View<const float, 4> filters(w.data(), {2, 2, 2, 6});
  using enum ErrorCode;
  EXPECT_TRUE(
      refuses([&] { b.ternary_sign(x, std::array{nan}); }, bad_value, {"threshold", "NaN"}));
  EXPECT_TRUE(
      refuses([&] { b.constant({bad.data(), {1, 2, 3}}); }, bad_value, {"values holds nan"}));
  EXPECT_TRUE(refuses([&] { b.constant({w.data(), {1, 0, 3}}); }, bad_shape, {"values", "empty"}));
  EXPECT_TRUE(refuses([&] { b.apply(x, Function{11}); }, bad_value, {"apply: function is 11"}));
  EXPECT_TRUE(refuses([&] { b.power(x, nan); }, bad_value, {"exponent is nan"}));
  EXPECT_TRUE(
      refuses([&] { b.multiply(x, half); }, bad_shape, {"multiply", "[2, 3, 6]", "[4, 3, 6]"}));
  EXPECT_TRUE(refuses([&] { b.maximum(flat, x); }, bad_shape, {"maximum", "a vector"}));
  EXPECT_TRUE(refuses([&] { b.subtract(x, {}); }, bad_value, {"subtract: b must"}));
  EXPECT_TRUE(
      refuses([&] { b.reduce(x, Reduction::sum, 4); }, bad_value, {"groups is 4", "6 channels"}));
  EXPECT_TRUE(refuses([&] { b.top_k(x, 7); }, bad_value, {"k is 7", "1 to 6"}));
  EXPECT_TRUE(refuses([&] { b.top_k_indices(x, 0); }, bad_value, {"k is 0"}));
  EXPECT_TRUE(refuses([&] { b.layer_norm(x, -1); }, bad_value, {"layer_norm: epsilon is -1"}));
  EXPECT_TRUE(refuses([&] { b.rms_norm({}); }, bad_value, {"rms_norm: x must"}));
  EXPECT_TRUE(refuses([&] { b.group_norm(x, 0); }, bad_value, {"group_norm: groups is 0"}));
  EXPECT_TRUE(refuses([&] { b.l2_normalize(x, nan); }, bad_value, {"l2_normalize: epsilon"}));
  EXPECT_TRUE(refuses([&] { b.resize(flat, {}); }, bad_shape, {"resize", "an image"}));
  EXPECT_TRUE(refuses([&] { b.resize(x, {.like = flat}); }, bad_shape, {"like has shape [72]"}));
  EXPECT_TRUE(refuses([&] { b.resize(x, {.size = 0}); }, bad_value, {"size is 0"}));
  EXPECT_TRUE(refuses([&] { b.resize(x, {.scale_x = -1}); }, bad_value, {"scale_x is -1"}));
  EXPECT_TRUE(refuses([&] { b.resize(x, {.scale_y = 0.1F}); }, bad_shape, {"[0, 3, 6]"}));
  EXPECT_TRUE(refuses([&] { b.resize(x, {.scale_y = 1e30F}); }, too_large, {"resize"}));
  EXPECT_TRUE(refuses([&] { b.pad(x, -2); }, bad_shape, {"pad", "[0, -1, 6]"}));
  EXPECT_TRUE(
      refuses([&] { b.pad(x, {-4, 0, 2, 0}, PadMode::edge); }, bad_shape, {"leave a pixel"}));
  EXPECT_TRUE(refuses([&] { b.pad(x, 1, PadMode::constant, nan); }, bad_value, {"value is nan"}));
  EXPECT_TRUE(refuses([&] { b.tile(x, 1 << 20); }, too_large, {"tile"}));
  EXPECT_TRUE(refuses([&] { b.expand(half, x); }, bad_shape, {"[2, 3, 6]", "1 or that of like"}));
  EXPECT_TRUE(refuses([&] { b.depth_to_space(x, 2); }, bad_shape, {"6 channels", "2x2"}));
  EXPECT_TRUE(refuses([&] { b.space_to_depth(x, 2); }, bad_shape, {"[4, 3, 6]", "2x2"}));
  EXPECT_TRUE(refuses([&] { b.reshape(x, {the_rest, 5, 1}); }, bad_shape, {"as many"}));
  EXPECT_TRUE(refuses([&] { b.conv_transpose(x, filters, {.stride = 0}); }, bad_value,
                      {"conv_transpose: stride is 0"}));
  EXPECT_TRUE(
      refuses([&] { b.conv_transpose(x, filters, {.padding = 2}); }, bad_shape, {"[1, 0, 2]"}));
  EXPECT_TRUE(
      refuses([&] { b.conv_transpose(x, filters, {.groups = 2}); }, bad_shape, {"must be 3"}));
  EXPECT_TRUE(refuses([&] { b.conv_transpose(x, filters, {.stride = 1 << 20}); }, too_large,
                      {"the result"}));
  EXPECT_TRUE(refuses([&] { b.binary_conv_transpose(x, {bits.data(), {2, 2, 2, 6}}); }, bad_shape,
                      {"must be 1", "packed"}));
  // No refusal has left a layer behind.
  EXPECT_EQ(b.relu(x).index, half.index + 1);
}

}  // namespace
}  // namespace sylvite::test
