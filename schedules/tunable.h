// How a schedule declares its parameters, so that tuning files can set them and the tuner can
// search them.
#pragma once

#include <Halide.h>

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

namespace sylvite {

/// Both ends are included.
struct TunableRange {
  int lowest, highest;
};

struct TunableDeclaration {
  std::string name, default_value;
  std::vector<std::string> choices;   ///< What the tuner tries.
  std::optional<TunableRange> range;  ///< What may be set by hand, if more than the choices.
};

/// What the generator being run has told the tuner. generators/main.cpp reads it.
struct TuningNotes {
  std::vector<TunableDeclaration> declarations;
  std::string objection;
};
inline TuningNotes tuning_notes;

/// A generator parameter that changes only speed: every value must give the same results.
///     Tunable<int> unroll{"unroll", 2, {1, 2, 4, 8}};
///     Tunable<int> block{"block", 256, {64, 256, 1024}, {1, 65536}};  // With a legal range.
///     Tunable<bool> staged{"staged", false};
///     Tunable<Order> order{"order", Order::rows, {{"rows", Order::rows}, {"any", Order::any}}};
template <class T>
class Tunable : public Halide::GeneratorParam<T> {
 public:
  Tunable(const std::string& name, int value, std::initializer_list<int> choices,
          TunableRange range)
    requires std::is_same_v<T, int>
      : Tunable(name, value, choices) {
    tuning_notes.declarations.back().range = range;
  }

  Tunable(const std::string& name, int value, std::initializer_list<int> choices)
    requires std::is_same_v<T, int>
      : Halide::GeneratorParam<T>(name, value) {
    std::set<int> sorted(choices);
    sorted.insert(value);
    TunableDeclaration declaration{name, std::to_string(value), {}, {}};
    for (const int choice : sorted) {
      declaration.choices.push_back(std::to_string(choice));
    }
    tuning_notes.declarations.push_back(declaration);
  }

  Tunable(const std::string& name, bool value)
    requires std::is_same_v<T, bool>
      : Halide::GeneratorParam<T>(name, value) {
    tuning_notes.declarations.push_back({name, value ? "true" : "false", {"false", "true"}, {}});
  }

  Tunable(const std::string& name, T value, const std::map<std::string, T>& choices)
    requires std::is_enum_v<T>
      : Halide::GeneratorParam<T>(name, value, choices) {
    TunableDeclaration declaration{name, {}, {}, {}};
    for (const auto& [text, choice] : choices) {
      declaration.choices.push_back(text);
      if (choice == value) {
        declaration.default_value = text;
      }
    }
    tuning_notes.declarations.push_back(declaration);
  }
};

/// Spares the tuner a combination that is legal but hopeless, such as a tile beyond the register
/// file. An illegal one must fail a _halide_user_assert instead, which the tuner also skips.
inline void tune_only_if(bool is_promising, const std::string& objection) {
  if (!is_promising) {
    tuning_notes.objection = objection;
  }
}

}  // namespace sylvite
