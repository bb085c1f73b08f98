// The quaternion operators against results that TensorShader and PyTorch published or computed.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <vector>

#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using nlohmann::json;

struct Tensor {
  explicit Tensor(const json& description)
      : shape(description.at("shape")), values(shape[0] * dense_strides(shape)[0], NAN) {
    if (description.contains("ramp")) {
      std::ranges::generate(values, [next = 0.0F]() mutable { return next++ * 0.001F; });
      if (description.at("ramp") == "down") {
        std::ranges::reverse(values);
      }
    } else {
      description.at("data").get_to(values);
    }
  }

  operator Quaternions() const { return {values.data(), shape}; }

  Quaternions::Extents shape;
  std::vector<float> values;
};

using Compute = std::function<void(const MutableQuaternions&)>;

Tensor computed(const json& like, const Compute& compute) {
  Tensor result(like);
  std::ranges::fill(result.values, NAN);
  compute({result.values.data(), result.shape});
  return result;
}

/// Exact, unless `expected` carries tolerances.
void expect_result(const json& expected, const Compute& compute) {
  const std::vector<float> actual = computed(expected, compute).values;
  const std::vector<double> wanted = expected.at("data");
  const double absolute = expected.value("atol", 0.0), relative = expected.value("rtol", 0.0);
  for (size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_NEAR(actual[i], wanted[i], std::max(absolute, relative * std::abs(wanted[i]))) << i;
  }
}

/// The result of `compute`, less `target`.
Tensor residual(const json& target, const Compute& compute) {
  Tensor result = computed(target, compute);
  std::ranges::transform(result.values, Tensor(target).values, result.values.begin(), std::minus());
  return result;
}

class QuaternionVectors : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, QuaternionVectors, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(QuaternionVectors, MatchPyTorchExactly) {
  const auto path = outside_data("vectors/torch_quaternion.json");
  SYLVITE_REQUIRE_FILE(path);
  const json vectors = json::parse(std::ifstream(path));
  ASSERT_EQ(vectors.size(), 3);
  for (const json& c : vectors) {
    SCOPED_TRACE(c.at("name"));
    const Tensor x(c.at("x")), y(c.at("y")), w(c.at("w"));
    for (const Precision precision : {Precision::float64, Precision::float32}) {
      const QuaternionOptions options{.stride = c.at("stride").get<int>(), .precision = precision};
      const auto expect = [&](const char* name, auto op, const Tensor& input) {
        expect_result(c.at(name), [&](auto out) { op(input, w, out, options, context()); });
      };
      expect("conv", quaternion_conv2d, x);
      expect("deconv", quaternion_conv_transpose2d, y);
      expect("conv_input_grad", quaternion_conv2d_input_grad, y);
      expect("deconv_input_grad", quaternion_conv_transpose2d_input_grad, x);
      for (const bool transpose : {false, true}) {
        expect_result(c.at(transpose ? "gw_transpose" : "gw"), [&](auto out) {
          quaternion_conv2d_weight_grad(x, y, out, transpose, options, context());
        });
      }
    }
  }
}

TEST_P(QuaternionVectors, MeetTensorShadersTolerances) {
  const auto path = outside_data("vectors/tensorshader_quaternion.json");
  SYLVITE_REQUIRE_FILE(path);
  const json vectors = json::parse(std::ifstream(path));
  ASSERT_EQ(vectors.size(), 10);
  for (const json& c : vectors) {
    SCOPED_TRACE(c.at("name"));
    const QuaternionOptions options{.stride = c.at("stride").get<int>()};
    const auto input = [&](const char* name) { return Tensor(c.at(name)); };
    const auto with_w = [&](auto op, const Tensor& first) -> Compute {
      return [&, op, first](auto out) { op(first, input("w"), out, options, context()); };
    };
    const auto expect_gw = [&](const Tensor& x, const Tensor& y, bool transpose) {
      expect_result(c.at("expect_gw"), [&](auto out) {
        quaternion_conv2d_weight_grad(x, y, out, transpose, options, context());
      });
    };
    if (c.at("op") == "conv") {
      expect_result(c.at("expect_y"), with_w(quaternion_conv2d, input("x")));
    } else if (c.at("op") == "deconv") {
      expect_result(c.at("expect_x"), with_w(quaternion_conv_transpose2d, input("y")));
    } else if (c.at("op") == "kernel_product") {
      expect_gw(input("x"), input("y"), false);
    } else if (c.at("op") == "conv_backward") {
      const Tensor error = residual(c.at("y"), with_w(quaternion_conv2d, input("x")));
      expect_result(c.at("expect_gx"), with_w(quaternion_conv2d_input_grad, error));
      expect_gw(input("x"), error, false);
    } else {
      const Tensor error = residual(c.at("x"), with_w(quaternion_conv_transpose2d, input("y")));
      expect_result(c.at("expect_gy"), with_w(quaternion_conv_transpose2d_input_grad, error));
      expect_gw(error, input("y"), true);
    }
  }
}

}  // namespace
}  // namespace sylvite::test
