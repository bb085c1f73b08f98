// The builder's normalisations, which are made of its other layers.
#include <array>
#include <cstdint>
#include <vector>

#include "network/builder_state.h"
#include "network/layer_parts.h"

namespace sylvite {
namespace {

void check_epsilon(const Checks& checks, float epsilon) {
  network::check_finite_number(checks, "epsilon", epsilon);
  if (epsilon < 0) {
    checks.fail(ErrorCode::bad_value, "epsilon is ", epsilon, " but must not be negative");
  }
}

/// sqrt(mean of the squares + epsilon), where `mean` says over what.
template <class Mean>
Value root_mean_square(NetworkBuilder& b, Value x, float epsilon, const Mean& mean) {
  return b.apply(b.affine(mean(b.power(x, 2)), {}, std::array{epsilon}), Function::sqrt);
}

}  // namespace

Value NetworkBuilder::rms_norm(Value x, float epsilon) {
  const Checks checks("rms_norm");
  check_epsilon(checks, epsilon);
  const auto mean = [&](Value terms) { return reduce(terms, Reduction::mean); };
  return network::compose(*state_, checks,
                          [&] { return divide(x, root_mean_square(*this, x, epsilon, mean)); });
}

// The mean is taken away before anything is squared, so a large one costs no accuracy.
Value NetworkBuilder::layer_norm(Value x, float epsilon) {
  return network::compose(*state_, Checks("layer_norm"), [&] {
    return rms_norm(subtract(x, reduce(x, Reduction::mean)), epsilon);
  });
}

Value NetworkBuilder::group_norm(Value x, int64_t groups, float epsilon) {
  const Checks checks("group_norm");
  const Shape size = state_->layer(checks, x).shape;
  const int64_t channels = network::channels_of(size);
  network::check_groups(checks, groups, channels, "channels");
  check_epsilon(checks, epsilon);

  const auto mean = [&](Value terms) {
    const Value of_channels = size.size() == 1 ? terms : avg_pool(terms);
    return groups == channels ? of_channels : reduce(of_channels, Reduction::mean, groups);
  };
  const auto for_each_channel = [&](Value of_groups) {
    if (groups == 1 || groups == channels) {
      return of_groups;
    }
    std::vector<int64_t> group_of(channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      group_of[channel] = channel / (channels / groups);
    }
    return gather(of_groups, group_of);
  };
  return network::compose(*state_, checks, [&] {
    const Value centred = subtract(x, for_each_channel(mean(x)));
    return divide(centred, for_each_channel(root_mean_square(*this, centred, epsilon, mean)));
  });
}

Value NetworkBuilder::l2_normalize(Value x, float epsilon) {
  const Checks checks("l2_normalize");
  check_epsilon(checks, epsilon);
  return network::compose(*state_, checks, [&] {
    return divide(x, clip(apply(reduce(power(x, 2), Reduction::sum), Function::sqrt), epsilon));
  });
}

}  // namespace sylvite
