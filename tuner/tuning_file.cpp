#include "tuner/tuning_file.h"

#include <algorithm>
#include <ranges>
#include <regex>

namespace sylvite::tuner {
namespace {

/// Each with its ending, if it has one. They are counted as CMake does, which drops the CR of a
/// CRLF before it looks for endings.
Words lines_of(const std::string& text) {
  Words lines;
  for (size_t start = 0; start < text.size(); start += lines.back().size()) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const size_t feed = text.find('\n', end);
    const bool is_one_ending =
        feed != std::string::npos && feed - end <= 2 && text.find_first_not_of('\r', end) == feed;
    lines.push_back(text.substr(start, (is_one_ending ? feed : end) + 1 - start));
  }
  return lines;
}

std::string without_ending(const std::string& line) {
  return line.substr(0, line.find_first_of("\r\n"));
}

/// Whether a new last line is sure to be for `target`. In doubt, it is harmless to name that again.
bool ends_in_section(const Words& lines, const Path& path, const std::string& target) {
  for (const std::string& line : lines | std::views::reverse) {
    if (line.substr(0, line.find('#')).find("target") != std::string::npos) {
      return without_ending(line) == "target " + target;
    }
  }
  return path.stem() == target;
}

}  // namespace

Settings parse_settings(const Words& words) {
  Settings settings;
  for (const std::string& word : words) {
    settings[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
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

std::map<std::string, TuningLine> read_tuning_file(const Words& reader, const Path& path,
                                                   const std::string& target) {
  if (!exists(path)) {
    return {};
  }
  constexpr double patience = 60;
  const Words command = {reader.at(0), "-DFILE=" + path.string(), "-DFOR=" + target, "-P",
                         reader.at(1)};
  std::string answer;
  try {
    answer = Child(command, path.parent_path()).finish(patience);
  } catch (const ChildFailure& failure) {
    static const std::regex frame(R"(^.*?\(message\): | Call Stack .*)");
    throw std::runtime_error(std::regex_replace(failure.what(), frame, ""));
  }
  const Words lines = lines_of(read_file(path));
  std::map<std::string, TuningLine> entries;
  for (const std::string& line : lines_of(answer)) {
    if (const Words words = split(line); line.starts_with("-- entry ")) {
      const size_t number = std::stoul(words.at(4));
      entries[words[2] + "/" + words[3]] = {number, without_ending(lines.at(number - 1)),
                                            parse_settings({words.begin() + 5, words.end()})};
    }
  }
  return entries;
}

bool resembles_tuning_file(const Path& path, const std::string& target) {
  const Words words = exists(path) ? split(read_file(path)) : Words{};
  const auto has = [&](const Words& phrase) { return !std::ranges::search(words, phrase).empty(); };
  return words.empty() || path.stem() == target || has({"version", "1"}) || has({"target", target});
}

size_t write_tuning_line(const Path& path, const std::string& target, const TuningLine& old,
                         const std::string& text) {
  std::string content = exists(path) ? read_file(path) : "";
  if (content.empty()) {
    content = "# Schedule parameters for sylvite; see its docs/tuning.md.\nversion 1\n";
  }
  const std::string ending = content.find('\r') != std::string::npos ? "\r\n" : "\n";
  Words lines =
      lines_of(content + (content.ends_with('\n') || content.ends_with('\r') ? "" : ending));
  size_t number = old.number;
  if (number == 0 || number > lines.size() || without_ending(lines[number - 1]) != old.text) {
    if (!ends_in_section(lines, path, target)) {
      lines.insert(lines.end(), {ending, "target " + target + ending});
    }
    lines.emplace_back();
    number = lines.size();
  }
  lines[number - 1] = text + ending;
  replace_file(path, join(lines, ""));
  return number;
}

}  // namespace sylvite::tuner
