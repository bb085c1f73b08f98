// Files, child processes and time.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace sylvite::tuner {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;

Words split(const std::string& text);
std::string join(const Words& words, const std::string& separator = " ");
/// Sixteen hexadecimal digits.
std::string digest(const std::string& bytes);

std::string read_file(const Path& path);
/// The file that a write to `path` reaches, which need not exist.
Path follow_links(const Path& path);
/// Whatever ends the process, the file holds either the old bytes or the new.
void replace_file(const Path& path, const std::string& bytes);
/// Keeps other tuners out of a folder until this process ends.
void lock_folder(const Path& folder);

class Budget {
 public:
  explicit Budget(double seconds = 0) : seconds_(seconds) {}

  [[nodiscard]] double spent() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  [[nodiscard]] double left() const { return std::max(seconds_ - spent(), 0.0); }
  [[nodiscard]] bool is_over() const { return left() == 0; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double seconds_;
};

inline constexpr const char* past_time_limit = "ran past its time limit";

/// A child crashed, hung, or reported a fault of the code that it ran.
struct ChildFailure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A program that answers each line of input with a line. It cannot outlive the thread that
/// started it. Time limits leave out any time for which the tuner was suspended, or the child
/// waited for a core.
class Child {
 public:
  /// If `errors` is empty, the child's error output is mixed with its answers.
  Child(const Words& command, const Path& folder, const Path& errors = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  std::string ask(const std::string& request, double seconds);
  /// Waits for a successful exit, and returns all the output.
  std::string finish(double seconds);

 private:
  /// Waits for more output, and takes the wait from `seconds`. Returns false at the end.
  bool receive(double& seconds);
  void reap();

  pid_t id_ = 0;
  int socket_ = -1;
  std::string received_;
  double queued_ = 0;  ///< The child's seconds of waiting for a core, when last read.
};

}  // namespace sylvite::tuner
