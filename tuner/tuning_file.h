// The lines of a tuning file, whose format docs/tuning.md describes. Its one reader is the build's,
// in cmake/tuned_parameters.cmake.
#pragma once

#include <map>
#include <string>

#include "tuner/system.h"

namespace sylvite::tuner {

using Settings = std::map<std::string, std::string>;

/// Each word is key=value.
Settings parse_settings(const Words& words);
Words to_words(const Settings& settings);

/// A line as it was read, by which it is found again on a machine that has no CMake.
struct TuningLine {
  size_t number = 0;  ///< From 1, or 0 if there is no such line.
  std::string text;
  Settings settings;
};

/// The lines that are in force on one target, by kernel/class. `reader` is CMake and its script. A
/// missing file has none.
std::map<std::string, TuningLine> read_tuning_file(const Words& reader, const Path& path,
                                                   const std::string& target);

/// A rough check, for a machine that has no CMake: the file is missing or empty, or names our
/// version or the target.
bool resembles_tuning_file(const Path& path, const std::string& target);

/// Puts `text` in the place of `old` if the file still has that, and otherwise at its end, where it
/// overrides any earlier line. All other bytes stay. Returns the line's number.
size_t write_tuning_line(const Path& path, const std::string& target, const TuningLine& old,
                         const std::string& text);

}  // namespace sylvite::tuner
