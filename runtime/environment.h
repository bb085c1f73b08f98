#pragma once

#include <cstdlib>
#include <string_view>

namespace sylvite::runtime {

/// An environment variable without the spaces or line ending around it. Empty if it is not set.
inline std::string_view environment_setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one.
  const std::string_view text = value != nullptr ? value : "";
  constexpr std::string_view spaces = " \t\r\n";
  const size_t first = text.find_first_not_of(spaces);
  return first == std::string_view::npos
             ? std::string_view()
             : text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

}  // namespace sylvite::runtime
