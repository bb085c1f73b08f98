// The patch operators against the results of other libraries.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "tests/support/patch_arrays.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using nlohmann::json;

class PatchVectors : public OnPatchArrays {};

INSTANTIATE_TEST_SUITE_P(, PatchVectors, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

/// A tensor of the test vectors, all of which hold whole numbers.
Array<int> tensor(const json& vector, const char* name) {
  return Array<int>(Shape(vector.at(name).at("shape").get<std::vector<int64_t>>()),
                    vector.at(name).at("data").get<std::vector<int>>());
}

/// Calls `check(vector, window)` on each case in a file.
void for_each_vector(const std::filesystem::path& path,
                     const std::function<void(const json&, const Window&)>& check) {
  const json vectors = json::parse(std::ifstream(path));
  ASSERT_FALSE(vectors.empty());
  for (const json& vector : vectors) {
    SCOPED_TRACE(vector.at("name").get<std::string>());
    const auto pair = [&](const char* key) {
      const json values = vector.value(key, json{1, 1});
      return Size2d(values[0], values[1]);
    };
    const json& pads = vector.at("pads");
    check(vector, {pair("kernel"), pair("stride"), pair("dilation"),
                   Padding(pads[0], pads[1], pads[2], pads[3])});
  }
}

/// Whether `operation` turns `input` into `expected`, with both converted to each type in turn.
template <class Operation>
void expect_in_every_type(const Array<int>& input, const Array<int>& expected,
                          const Operation& operation) {
  const auto expect = [&]<class T>(T /*type*/) {
    const auto converted = [](const Array<int>& array) {
      return Array<T>(array.shape, {array.values.begin(), array.values.end()});
    };
    const Array<T> actual = operation(converted(input));
    EXPECT_EQ(actual.shape, expected.shape);
    EXPECT_EQ(actual.values, converted(expected).values) << to_string(type_of<T>);
  };
  std::apply([&](auto... zero) { (expect(zero), ...); },
             std::tuple<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t,
                        float, double, Complex64, Complex128>());
}

TEST_P(PatchVectors, AgreeWithTheLargeSetFromArrayFire) {
  const auto path = outside_data("vectors/arrayfire_unwrap.json");
  SYLVITE_REQUIRE_FILE(path);
  for_each_vector(path, [&](const json& vector, const Window& window) {
    const Array<int> x = tensor(vector, "x"), columns = tensor(vector, "y");
    expect_in_every_type(x, columns, [&](const auto& image) { return unwrapped(image, window); });

    const int64_t windows = columns.shape[2], taps = columns.shape[3];
    Array<int> rows({x.shape[0], x.shape[1], taps, windows});
    for (int64_t i = 0; i < std::ssize(rows.values); ++i) {
      const int64_t within = i % (taps * windows);
      rows.values[i - within + within % taps * windows + within / taps] = columns.values[i];
    }
    expect_in_every_type(
        x, rows, [&](const auto& image) { return unwrapped(image, window, /*is_column=*/false); });
  });
}

TEST_P(PatchVectors, AgreeWithPyTorch) {
  const auto path = outside_data("vectors/torch_unfold_fold.json");
  SYLVITE_REQUIRE_FILE(path);
  for_each_vector(path, [&](const json& vector, const Window& window) {
    const Array<int> x = tensor(vector, "x");
    expect_in_every_type(x, tensor(vector, "unfolded"),
                         [&](const auto& image) { return unfolded(image, window); });
    expect_in_every_type(
        tensor(vector, "columns"), tensor(vector, "folded"),
        [&](const auto& columns) { return folded(columns, {x.shape[2], x.shape[3]}, window); });
  });
}

TEST_P(PatchVectors, AgreeWithOnnxCol2Im) {
  const auto path = outside_data("vectors/onnx_node.json");
  SYLVITE_REQUIRE_FILE(path);
  int compared = 0;
  for_each_vector(path, [&](const json& vector, const Window& window) {
    if (vector.at("op") == "Col2Im") {
      const Array<int> y = tensor(vector, "y");
      expect_in_every_type(tensor(vector, "x"), y, [&](const auto& columns) {
        return folded(columns, {y.shape[2], y.shape[3]}, window);
      });
      ++compared;
    }
  });
  EXPECT_GT(compared, 0);
}

}  // namespace
}  // namespace sylvite::test
