#include "tests/cases/network/random_graphs.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <utility>

#include "sylvite/pack_bits.h"

namespace sylvite::cases {
namespace {

/// Plain loops would be slow on more.
constexpr int64_t most_channels = 160, most_elements = 20'000;

template <class T>
T among(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

ImageLayout any_layout(Random& random) {
  return among(random, {ImageLayout::nchw, ImageLayout::nhwc});
}

class Grower {
 public:
  Grower(MirrorBuilder& builder, std::vector<Value> values, Emphasis emphasis)
      : b_(builder), random_(builder.random()), values_(std::move(values)), emphasis_(emphasis) {}

  void take_turn() {
    struct Turn {
      Value (Grower::*add)(Value);
      std::array<int, emphases.size()> weights;
    };
    static constexpr std::array<Turn, 10> turns = {{
        {&Grower::conv, {4, 6, 2, 1, 6}},
        {&Grower::sign, {5, 8, 1, 3, 1}},
        {&Grower::pool, {3, 3, 0, 1, 4}},
        {&Grower::reshape, {2, 2, 1, 1, 0}},
        {&Grower::constants, {5, 3, 12, 3, 3}},
        {&Grower::pair, {2, 0, 5, 2, 1}},
        {&Grower::product, {1, 1, 3, 1, 1}},
        {&Grower::residual, {1, 2, 3, 1, 2}},
        {&Grower::concat, {2, 0, 1, 9, 1}},
        {&Grower::other, {3, 2, 1, 2, 2}},
    }};
    const Value x = one_in(10) ? values_[random_() % values_.size()] : values_.back();
    const Turn* turn = turns.data();
    do {
      turn = &turns[random_() % turns.size()];
    } while (random_.between(1, 12) > turn->weights[static_cast<size_t>(emphasis_)]);
    keep((this->*turn->add)(x));
  }

  std::vector<Value> values() && { return std::move(values_); }

 private:
  bool one_in(uint64_t count) { return random_() % count == 0; }
  Value keep(Value x) { return values_.emplace_back(x); }

  [[nodiscard]] bool is_image(Value x) const { return b_.shape(x).size() == 3; }
  [[nodiscard]] int64_t channels(Value x) const { return b_.shape(x)[is_image(x) ? 2 : 0]; }
  [[nodiscard]] Size2d size(Value x) const {
    return is_image(x) ? Size2d(b_.shape(x)[0], b_.shape(x)[1]) : Size2d(1);
  }
  [[nodiscard]] int64_t elements(Value x) const { return size(x).y * size(x).x * channels(x); }

  /// Any value of the rank of `x` that `fits`, which `x` itself is the last resort for.
  template <class Fits>
  Value partner(Value x, const Fits& fits) {
    std::vector<Value> found;
    std::ranges::copy_if(values_, std::back_inserter(found),
                         [&](Value y) { return is_image(y) == is_image(x) && fits(y); });
    return found.empty() ? x : found[random_() % found.size()];
  }

  Value in_any_order(Value (MirrorBuilder::*join)(Value, Value), Value x, Value y) {
    return one_in(2) ? (b_.*join)(x, y) : (b_.*join)(y, x);
  }

  int64_t any_width() {
    return emphasis_ == Emphasis::windows ? among<int64_t>(random_, {1, 3, 8, 8, 17, 32})
                                          : among<int64_t>(random_, {1, 2, 8, 20, 32, 32, 34, 64});
  }

  int64_t any_groups(Value x, int64_t filters) {
    const auto groups = among<int64_t>(random_, {1, 1, 1, 1, 2, channels(x)});
    return is_image(x) && channels(x) % groups == 0 && filters % groups == 0 ? groups : 1;
  }

  float any_pad_value() { return among(random_, {0.0F, 0.0F, 0.0F, 1.0F, -1.0F, 0.5F}); }
  SamePadding any_same() { return among(random_, {SamePadding::upper, SamePadding::lower}); }
  Size2d any_stride() {
    return one_in(3) ? Size2d{random_.between(1, 3), random_.between(1, 2)} : Size2d(1);
  }

  Value conv(Value x) {
    const bool is_binary = !one_in(4);
    if (!is_image(x)) {
      return b_.conv(x, any_width(), 1, is_binary);
    }
    const int64_t filters = one_in(3) && channels(x) <= most_channels / 2
                                ? channels(x) * random_.between(1, 2)
                                : any_width();
    const auto side = [&] { return among<int64_t>(random_, {0, 0, 1, 1, 1, 2}); };
    const ConvOptions options{
        .stride = elements(x) / channels(x) * filters > most_elements ? Size2d(2) : any_stride(),
        .padding = one_in(2) ? Padding(side()) : Padding{side(), side(), side(), side()},
        .dilation = one_in(5) ? Size2d{2, random_.between(1, 2)} : Size2d(1),
        .groups = any_groups(x, filters),
        .pad_value = any_pad_value(),
        .same = one_in(3) ? any_same() : SamePadding::none};
    const auto taps = [&](int64_t padded, int64_t dilation) {
      return std::min(among<int64_t>(random_, {1, 2, 3, 3}), (padded - 1) / dilation + 1);
    };
    const auto [top, left, bottom, right] = options.padding;
    const Size2d kernel{taps(size(x).y + top + bottom, options.dilation.y),
                        taps(size(x).x + left + right, options.dilation.x)};
    return b_.conv(x, filters, kernel, is_binary, options);
  }

  /// A convolution that keeps the size, most often on bits.
  Value branch(Value x, int64_t filters) {
    const Value in = one_in(4) ? x : keep(sign(x));
    const ConvOptions options{
        .groups = any_groups(x, filters), .pad_value = any_pad_value(), .same = any_same()};
    const Value out = is_image(x) ? b_.conv(in, filters, random_.between(1, 3), !one_in(6), options)
                                  : b_.conv(in, filters, 1, true);
    return one_in(2) ? out : b_.affine(out);
  }

  Value sign(Value x) { return one_in(2) ? b_.sign(x) : b_.ternary_sign(x); }

  Value pool(Value x) {
    if (!is_image(x)) {
      return reshape(x);
    }
    const Size2d kernel{std::min(size(x).y, random_.between(2, 3)),
                        std::min(size(x).x, random_.between(1, 3))};
    PoolWindow window{.kernel_size = kernel, .count_include_pad = one_in(2)};
    if (one_in(2)) {
      window.stride = any_stride();
      window.same = one_in(3) ? any_same() : SamePadding::none;
      const auto side = [&](int64_t cells) { return random_.between(0, cells - 1); };
      window.padding = {side(kernel.y), side(kernel.x), side(kernel.y), side(kernel.x)};
    }
    window.ceil_mode = window.same == SamePadding::none && one_in(3);
    return b_.pool(x, one_in(3), window);
  }

  Value reshape(Value x) {
    return one_in(2) && elements(x) <= 2000 ? b_.flatten(x, any_layout(random_))
                                            : b_.reshape(x, channels(x) % 2 == 0 && one_in(2));
  }

  Value constants(Value x) {
    switch (random_() % 7) {
      case 0:
        return b_.scale(x);
      case 1:
        return b_.offset(x);
      case 2:
        return b_.divide(x);
      case 3:
        return b_.prelu(x);
      case 4: {
        const auto [lowest, highest] = std::minmax({b_.constant(-1), b_.constant(3)});
        return one_in(2) ? b_.relu(x) : b_.clip(x, lowest, highest);
      }
      default:
        return b_.affine(x);
    }
  }

  /// With a value that may be broadcast.
  Value pair(Value x) {
    const Value y = partner(x, [&](Value other) {
      const auto fits = [](int64_t a, int64_t b) { return a == b || b == 1; };
      return fits(size(x).y, size(other).y) && fits(size(x).x, size(other).x) &&
             fits(channels(x), channels(other));
    });
    using M = MirrorBuilder;
    return in_any_order(among(random_, {&M::add, &M::add, &M::add, &M::multiply, &M::subtract}), x,
                        y);
  }

  /// With a gate, a factor for each pixel or one for all, which may come from another branch.
  Value product(Value x) {
    Value factor = partner(x, [&](Value y) { return b_.shape(y) == b_.shape(x); });
    const uint64_t kind = random_() % 5;
    while (one_in(2)) {
      factor = keep(constants(factor));
    }
    if (kind < 3 && is_image(x)) {
      factor = keep(b_.pool(factor, true, {}));
    }
    if (kind >= 2) {
      factor = keep(b_.apply(
          factor, [](NetworkBuilder& b, Value y) { return b.reduce(y, Reduction::mean); }));
    }
    return in_any_order(&MirrorBuilder::multiply, x, factor);
  }

  Value residual(Value x) {
    return channels(x) > most_channels
               ? conv(x)
               : in_any_order(&MirrorBuilder::add, x, branch(x, channels(x)));
  }

  Value concat(Value x) {
    if (channels(x) > most_channels || elements(x) > most_elements) {
      return conv(x);
    }
    if (const auto again = last_joined_; again.has_value() && one_in(8)) {
      x = keep(b_.concat(again->first, again->second));
    }
    const Value y = one_in(2) ? branch(x, any_width()) : partner(x, [&](Value other) {
      return size(other) == size(x) && channels(other) <= most_channels;
    });
    // Two new branches can take the constants and the signs that follow.
    x = one_in(3) ? branch(x, any_width()) : x;
    const auto parts = one_in(4) ? std::pair(y, x) : std::pair(x, y);
    last_joined_ = parts;
    if (one_in(2)) {
      keep(y);
    }
    return b_.concat(parts.first, parts.second);
  }

  /// One of the layers that lowering knows only by their shapes.
  Value other(Value x) {
    const bool moves_pixels = is_image(x) && elements(x) < most_elements / 4 && one_in(2);
    const uint64_t kind = random_();
    const int64_t count = channels(x);
    return b_.apply(x, [=](NetworkBuilder& b, Value y) {
      return (moves_pixels ? move_pixels : mix_channels)(b, y, count, Random(kind));
    });
  }

  static Value mix_channels(NetworkBuilder& b, Value x, int64_t channels, Random random) {
    switch (random() % 8) {
      case 0:
        return random() % 2 == 0 ? b.softmax(x) : b.log_softmax(x);
      case 1:
        return b.reduce(x, among(random, {Reduction::sum, Reduction::max}), 2 - channels % 2);
      case 2:
        return b.top_k_indices(x, std::min<int64_t>(channels, random.between(1, 3)));
      case 3:
        return b.layer_norm(x);
      case 4:
        return b.group_norm(x, 2 - channels % 2);
      case 5: {
        std::vector<int64_t> listed(among<int64_t>(random, {1, 5, 32}));
        std::ranges::generate(listed, [&] { return random.between(-1, channels - 1); });
        return b.gather(x, listed, 0.5F);
      }
      default:
        return b.apply(x, among(random, {Function::tanh, Function::hard_swish}));
    }
  }

  static Value move_pixels(NetworkBuilder& b, Value x, int64_t channels, Random random) {
    const auto order = among(random, {BlockOrder::channels_first, BlockOrder::channels_last});
    switch (random() % 6) {
      case 5:
        return b.pad(x, {0, 1, 0, 1}, PadMode::edge);
      case 0:
        return b.resize(x, {.scale_y = 2,
                            .scale_x = 1.5F,
                            .sampling = among(random, {Sampling::nearest, Sampling::linear})});
      case 1:
        return b.pad(x, {1, 0, 2, 1}, among(random, {PadMode::constant, PadMode::reflect}));
      case 2:
        return b.space_to_depth(b.tile(x, {1, 2}), {1, 2}, order);
      case 3:
        return channels % 2 == 0 ? b.depth_to_space(x, {2, 1}, order) : b.expand(b.max_pool(x), x);
      default: {
        std::vector<uint32_t> bits(8 * 3 * 2 * packed_words(channels));
        std::ranges::generate(bits, [&] { return static_cast<uint32_t>(random()); });
        return b.binary_conv_transpose(x, {bits.data(), {8, 3, 2, packed_words(channels)}},
                                       {.stride = {2, 1}, .padding = {1, 0}});
      }
    }
  }

  MirrorBuilder& b_;
  Random& random_;
  std::vector<Value> values_;
  Emphasis emphasis_;
  std::optional<std::pair<Value, Value>> last_joined_;
};

}  // namespace

std::vector<Value> add_random_layers(MirrorBuilder& b, std::vector<Value> values, int64_t count,
                                     Emphasis emphasis) {
  Grower grower(b, std::move(values), emphasis);
  for (int64_t turn = 0; turn < count; ++turn) {
    grower.take_turn();
  }
  return std::move(grower).values();
}

std::unique_ptr<MirrorBuilder> random_network(uint64_t seed, Emphasis emphasis, FreeSizes free,
                                              bool has_extremes) {
  Random random(~seed);
  const Shape image =
      emphasis == Emphasis::windows
          ? Shape{random.between(16, 48), random.between(8, 50), among<int64_t>(random, {1, 3, 8})}
          : Shape{random.between(1, 7), random.between(1, 7),
                  among<int64_t>(random, {1, 3, 8, 32, 33})};
  auto b = std::make_unique<MirrorBuilder>(image, random.between(1, 3), seed, free);
  if (has_extremes) {
    b->use_extreme_constants();
  }
  std::vector<Value> values{b->input()};
  while (random() % 4 == 0) {
    const auto channels = among<int64_t>(random, {1, image[2], image[2], 32});
    values.insert(values.begin(), b->add_input(channels, any_layout(random)));
  }
  const int64_t turns = random.between(1, emphasis == Emphasis::output_steps ? 24 : 12);
  values = add_random_layers(*b, values, turns, emphasis);
  b->add_output({values.back(), any_layout(random)});
  while (random() % 3 == 0) {
    b->add_output({values[random() % values.size()], any_layout(random), random() % 4 == 0});
  }
  return b;
}

}  // namespace sylvite::cases
