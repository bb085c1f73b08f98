#include "tests/cases/tuning.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <stdexcept>

namespace sylvite::cases {
namespace {

const TuningSuites* last_registered = nullptr;

/// An option means the same in every suite. Cases divide by these.
constexpr std::array counts = {"k", "s", "stride", "d", "groups", "pool", "filters"};
constexpr int32_t largest_option = 1'000'000;

int64_t whole_number(const std::string& text, const std::string& what, int32_t lowest,
                     int32_t highest) {
  int32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < lowest ||
      value > highest) {
    throw std::invalid_argument(what + " is \"" + text + "\" but must be a whole number from " +
                                std::to_string(lowest) + " to " + std::to_string(highest));
  }
  return value;
}

}  // namespace

ShapeText::ShapeText(std::string_view text) {
  std::istringstream fields{std::string(text)};
  std::string field;
  std::getline(fields, field, ',');
  std::istringstream sizes(field + 'x');
  for (std::string size; std::getline(sizes, size, 'x');) {
    sizes_.push_back(whole_number(size, "a size", 1, INT32_MAX));
  }
  while (std::getline(fields, field, ',')) {
    const size_t equals = field.find('=');
    if (equals == std::string::npos) {
      throw std::invalid_argument("the option \"" + field + "\" must have the form key=value");
    }
    unread_[field.substr(0, equals)] = field.substr(equals + 1);
  }
}

Shape ShapeText::sizes(int count) const {
  if (sizes_.size() != count) {
    throw std::invalid_argument("it has " + std::to_string(sizes_.size()) + " sizes but needs " +
                                std::to_string(count));
  }
  return sizes_;
}

std::string ShapeText::text(const std::string& key, const std::string& absent) {
  const auto option = unread_.extract(key);
  return option ? option.mapped() : absent;
}

int64_t ShapeText::number(const std::string& key, int64_t absent) {
  const int32_t lowest = std::ranges::find(counts, key) != counts.end() ? 1 : 0;
  return unread_.contains(key) ? whole_number(text(key, ""), key, lowest, largest_option) : absent;
}

size_t ShapeText::index_among(const std::string& key, const std::vector<std::string>& names) {
  const std::string value = text(key, names.front());
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) {
    std::string message = key + " is \"" + value + "\" but must be one of:";
    for (const std::string& name : names) {
      message += " " + name;
    }
    throw std::invalid_argument(message);
  }
  return found - names.begin();
}

void ShapeText::check_all_read() const {
  if (!unread_.empty()) {
    throw std::invalid_argument("there is no option \"" + unread_.begin()->first + "\"");
  }
}

TuningSuites::TuningSuites(std::string_view operator_name, Make make)
    : operator_name_(operator_name), make_(make), next_(std::exchange(last_registered, this)) {}

TuningSuite TuningSuites::find(std::string_view operator_name, const TunedVariant& variant) {
  for (const TuningSuites* suites = last_registered; suites != nullptr; suites = suites->next_) {
    if (suites->operator_name_ == operator_name) {
      return suites->make_(variant);
    }
  }
  throw std::invalid_argument("there is no tests/cases/" + std::string(operator_name) +
                              "_tuning.cpp");
}

}  // namespace sylvite::cases
