#include "tuner/tuning_file.h"

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <sstream>
#include <string_view>
#include <utility>

namespace sylvite::tuner {
namespace {

void replace_all(std::string& text, std::string_view old, std::string_view fresh) {
  for (size_t at = text.find(old); at != std::string::npos;
       at = text.find(old, at + fresh.size())) {
    text.replace(at, old.size(), fresh);
  }
}

/// Without the comment, and with no spaces around any `=`.
Words words_of(std::string line) {
  replace_all(line, "\u00A0", " ");  // Text that is copied from a web page has no-break spaces.
  Words words;
  for (const std::string& word : split(line.substr(0, line.find('#')))) {
    if (!words.empty() && (word.starts_with('=') || words.back().ends_with('='))) {
      words.back() += word;
    } else {
      words.push_back(word);
    }
  }
  return words;
}

bool is_name(const std::string& text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           marks.find(c) != std::string_view::npos;
  });
}

void check_variant(const std::string& kernel, const std::string& shape_class,
                   const Vocabulary& vocabulary) {
  Words classes;
  for (const std::string& name : vocabulary.classes) {
    if (name.starts_with(kernel + "/")) {
      classes.push_back(name.substr(kernel.size() + 1));
    }
  }
  if (classes.empty()) {
    throw std::runtime_error("the kernel is \"" + kernel +
                             "\" but must be one of: " + join(vocabulary.kernels, ", "));
  }
  if (std::ranges::count(classes, shape_class) == 0) {
    throw std::runtime_error("the class is \"" + shape_class + "\" but " + kernel +
                             " has only: " + join(classes, ", "));
  }
}

}  // namespace

Settings parse_settings(const Words& words) {
  Settings settings;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || !is_name(word.substr(0, equals), "_.") ||
        !is_name(word.substr(equals + 1), "_.+-")) {
      throw std::runtime_error('"' + word + "\" must have the form key=value");
    }
    settings[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return settings;
}

Words to_words(const Settings& settings) {
  Words words;
  for (const auto& [key, value] : settings) {
    words.emplace_back(key).append("=").append(value);
  }
  return words;
}

TuningFile::TuningFile(Path path, const Vocabulary& vocabulary) : path_(std::move(path)) {
  std::string text = exists(path_) ? read_file(path_) : "";
  if (const std::string byte_order_mark = "\xEF\xBB\xBF"; text.starts_with(byte_order_mark)) {
    text.erase(0, byte_order_mark.size());
  }
  if (text.find('\0') != std::string::npos) {
    throw std::runtime_error(path_.string() +
                             ": a tuning file must be UTF-8 text, with no NUL bytes");
  }
  if (text.find('\r') != std::string::npos) {
    line_end_ = "\r\n";
    replace_all(text, "\r\n", "\n");
    replace_all(text, "\r", "\n");
  }
  if (std::ranges::count(vocabulary.targets, path_.stem().string()) != 0) {
    last_target_ = path_.stem();
  }
  std::istringstream stream(
      text.empty() ? "# Schedule parameters for sylvite; see its docs/tuning.md.\nversion 1"
                   : text);
  for (std::string line; std::getline(stream, line); lines_.push_back(line)) {
    try {
      read_line(words_of(line), lines_.size(), vocabulary);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(place(lines_.size()) + ": " + error.what());
    }
  }
}

void TuningFile::read_line(const Words& words, size_t line, const Vocabulary& vocabulary) {
  if (words.empty()) {
    return;
  }
  const std::string rest = join({words.begin() + 1, words.end()});
  if (words[0] == "version") {
    if (rest != "1") {
      throw std::runtime_error("the version is \"" + rest + "\" but this sylvite reads only: 1");
    }
  } else if (words[0] == "target") {
    if (std::ranges::count(vocabulary.targets, rest) == 0) {
      throw std::runtime_error("the target is \"" + rest +
                               "\" but must be one of: " + join(vocabulary.targets, ", "));
    }
    last_target_ = rest;
  } else {
    check_variant(words[0], words.size() > 1 ? words[1] : "", vocabulary);
    if (last_target_.empty()) {
      throw std::runtime_error("a line such as \"target avx2\" must come first");
    }
    entries_.push_back(
        {last_target_, words[0], words[1], parse_settings({words.begin() + 2, words.end()}), line});
  }
}

std::optional<TuningFile::Entry> TuningFile::find(const std::string& target,
                                                  const std::string& kernel,
                                                  const std::string& shape_class) const {
  std::optional<Entry> last;
  for (const Entry& entry : entries_) {
    if (entry.target == target && entry.kernel == kernel && entry.shape_class == shape_class) {
      last = entry;
    }
  }
  return last;
}

std::string TuningFile::place(size_t line) const {
  return path_.string() + ":" + std::to_string(line + 1);
}

void TuningFile::write_with(const Entry& entry, const std::string& comment) const {
  std::ostringstream text;
  text << std::left << std::setw(25) << entry.kernel << ' ' << std::setw(12) << entry.shape_class
       << ' ' << join(to_words(entry.settings)) << "  # " << comment;
  Words lines = lines_;
  if (const auto old = find(entry.target, entry.kernel, entry.shape_class)) {
    lines[old->line] = text.str();
  } else {
    if (last_target_ != entry.target) {
      lines.insert(lines.end(), {"", "target " + entry.target});
    }
    lines.push_back(text.str());
  }
  replace_file(path_, join(lines, line_end_) + line_end_);
}

}  // namespace sylvite::tuner
