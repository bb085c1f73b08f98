// Reads and edits a tuning file. docs/tuning.md describes the format, and
// cmake/tuned_parameters.cmake reads it for the build.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/system.h"

namespace sylvite::tuner {

using Settings = std::map<std::string, std::string>;

/// Each word must be key=value.
Settings parse_settings(const Words& words);
Words to_words(const Settings& settings);

/// What a tuning file may name, whether or not this build has it.
struct Vocabulary {
  Words targets;
  Words kernels;  ///< In the order of the kernel table.
  Words classes;  ///< Each as kernel/class.
};

class TuningFile {
 public:
  struct Entry {
    std::string target, kernel, shape_class;
    Settings settings;
    size_t line = 0;  ///< From 0.
  };

  /// A missing file reads as a new one. Lines above any `target` line are for the target that the
  /// file is named after, if it is.
  TuningFile(Path path, const Vocabulary& vocabulary);

  [[nodiscard]] std::optional<Entry> find(const std::string& target, const std::string& kernel,
                                          const std::string& shape_class) const;
  /// For example "avx2.txt:7".
  [[nodiscard]] std::string place(size_t line) const;

  /// Writes the file with this entry added or replaced, and every other line as it was.
  void write_with(const Entry& entry, const std::string& comment) const;

 private:
  void read_line(const Words& words, size_t line, const Vocabulary& vocabulary);

  Path path_;
  Words lines_;
  std::string line_end_ = "\n", last_target_;
  std::vector<Entry> entries_;
};

}  // namespace sylvite::tuner
