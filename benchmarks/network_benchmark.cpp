// A network from the builder, for the sweep. Python times the published ones.
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/network/case.h"

namespace sylvite::benchmarks {
namespace {

constexpr int64_t colours = 3, taps = 9;

/// A float convolution of colour images, a binary one, and global pooling.
class NetworkCase : public cases::Case {
 public:
  explicit NetworkCase(const Sizes& s)
      : builder_({s["height"], s["width"], colours}, s["images"], /*seed=*/0),
        output_(add_layers(s["channels"])),
        network_(builder_.build(output_)),
        out_(type_of<float>, network_.run_shape(Shape(builder_.x().extents())),
             cases::Placement::at_start) {}

  void run(const Context& context) override { network_.run(builder_.x(), out_.any(), context); }

  [[nodiscard]] std::string check(const Context& context) override {
    return builder_.check(output_, context);
  }

  [[nodiscard]] double work() const override {
    int64_t multiply_adds = 0;
    for (const LayerInfo& layer : network_.layers()) {
      multiply_adds += layer.multiply_adds;
    }
    return static_cast<double>(builder_.x().extent(0) * multiply_adds);
  }

 private:
  Value add_layers(int64_t channels) {
    const auto convolve = [&](Value x, bool is_binary) {
      return builder_.affine(builder_.conv(x, channels, 3, is_binary, {.padding = 1}));
    };
    const Value signs = builder_.sign(convolve(builder_.input(), /*is_binary=*/false));
    return builder_.pool(convolve(signs, /*is_binary=*/true), /*average=*/true, {});
  }

  cases::MirrorBuilder builder_;
  Value output_;
  Network network_;
  cases::GuardedArray out_;
};

const Swept swept("built_network", [](const Sizes& s) {
  const int64_t products = elements(s.images()) * taps;
  return Field{case_of<NetworkCase>(s),
               {multiply_add_limit(static_cast<double>(products * colours)),
                popcount_limit(static_cast<double>(products * s["channels"]))}};
});

}  // namespace
}  // namespace sylvite::benchmarks
