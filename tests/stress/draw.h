// The random sizes and options from which operations are made.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "sylvite/window.h"
#include "tests/cases/guarded_array.h"
#include "tests/stress/operation.h"

namespace sylvite::stress {

inline constexpr Type word = type_of<uint32_t>, real = type_of<float>;

/// What windows an operator takes.
struct WindowRules {
  bool dilates = false;
  bool pads_less_than_its_size = false;
  bool takes_vast_padding = false;
};

struct Geometry {
  /// The height and width of the output.
  [[nodiscard]] Size2d positions() const;

  int64_t images;
  Size2d image;
  Window window;
  std::array<int64_t, 2> channels;
};

class Draw {
 public:
  Draw(cases::Random& generator, int64_t budget) : random(generator), budget_(budget) {}

  bool one_in(int count) { return random() % count == 0; }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  cases::Placement placement() { return cases::all_placements[random() % 4]; }
  Type real_type();
  Type any_type();

  /// Sizes from 1 to those of `most`, whose product is within the budget once each unit is worth
  /// `cost`. Small ones, and those beside a multiple of a vector, are the likeliest. With a large
  /// budget, one may be up to 64 times its usual most.
  Shape sizes(const Shape& most, int64_t cost = 1);
  /// Of any rank.
  Shape shape(int64_t cost);
  /// A window that fits its image. At times its steps are as long as the limits allow.
  Geometry geometry(const WindowRules& rules, std::array<int64_t, 2> most_channels, int64_t cost);

  /// The product of the sizes so far.
  [[nodiscard]] int64_t spent() const { return spent_; }

  cases::Random& random;

 private:
  int64_t budget_, spent_ = 1;
};

/// These pass each of their numbers through Arguments::number.
Size2d pair(Arguments& a, Size2d size);
Padding padding(Arguments& a, const Padding& sides);
Window window(Arguments& a, const Window& w);

template <class Case, class Spec>
auto checked_by(const Spec& spec) {
  return [spec](const Context& context) { return Case(spec).check(context); };
}

struct Operator {
  std::string_view name;
  Operation (*draw)(Draw&);
};

/// Each tests/cases/<operator>/draws.cpp defines one of these. Together they cover every public
/// function that reads or writes an array.
struct Operators {
  Operators(std::initializer_list<Operator> operators);
};

}  // namespace sylvite::stress
