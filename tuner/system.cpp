#include "tuner/system.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <iterator>
#include <random>
#include <sstream>
#include <system_error>
#include <utility>

namespace sylvite::tuner {
namespace {

[[noreturn]] void fail(const std::string& action, int error = errno) {
  throw std::system_error(error, std::generic_category(), "cannot " + action);
}

/// How long a process has been ready to run but without a core; 0 if the system does not say.
double seconds_in_queue(pid_t id) {
  double running = 0, waiting = 0;
  std::ifstream("/proc/" + std::to_string(id) + "/schedstat") >> running >> waiting;
  return waiting * 1e-9;
}

}  // namespace

Words split(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::string join(const Words& words, const std::string& separator) {
  std::string text;
  for (const std::string& word : words) {
    text += &word == words.data() ? word : separator + word;
  }
  return text;
}

std::string digest(const std::string& bytes) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(16) << std::hash<std::string>()(bytes);
  return text.str();
}

std::string read_file(const Path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file || is_directory(path)) {
    fail("read " + path.string(), file ? EISDIR : errno);
  }
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

Path follow_links(const Path& path) {
  Path real = weakly_canonical(path);  // It stops at a link to nothing.
  while (!exists(real) && is_symlink(real)) {
    real = real.parent_path() / read_symlink(real);
  }
  return real;
}

void replace_file(const Path& path, const std::string& bytes) {
  const Path real = follow_links(path);  // A link must stay a link.
  const Path draft = real.parent_path() / ("." + std::to_string(std::random_device()()) + ".part");
  std::FILE* file = std::fopen(draft.c_str(), "wx");
  if (file == nullptr) {
    fail("write " + path.string());
  }
  struct stat old{};
  const bool is_written =
      (stat(real.c_str(), &old) != 0 || fchmod(fileno(file), old.st_mode & ACCESSPERMS) == 0) &&
      std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (std::fclose(file) != 0 || !is_written || std::rename(draft.c_str(), real.c_str()) != 0) {
    const int error = errno;
    remove(draft);
    fail("write " + path.string(), error);
  }
}

void lock_folder(const Path& folder) {
  const int file = open((folder / "lock").c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0) {
    fail("write in " + folder.string());
  }
  // Children inherit a lock from flock, and so could hold it for a moment after we were killed.
  if (lockf(file, F_TLOCK, 0) != 0) {
    throw std::runtime_error("another tuner is working in " + folder.string());
  }
}

Child::Child(const Words& command, const Path& folder, const Path& errors) {
  if (access(command.front().c_str(), X_OK) != 0) {
    fail("run " + command.front());
  }
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  // Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("run " + command.front());
  }
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) {
    fail("run " + command.front());
  }
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core_dump{1, 1};  // With 0, Linux would still pipe one to a crash reporter.
    setrlimit(RLIMIT_CORE, &no_core_dump);
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    dup2(errors.empty() ? ends[1] : open(errors.c_str(), O_CREAT | O_WRONLY | O_APPEND, 0666),
         STDERR_FILENO);
    if (getppid() == parent && chdir(folder.c_str()) == 0) {
      execv(arguments.front(), arguments.data());
    }
    _exit(127);
  }
  close(ends[1]);
  socket_ = ends[0];
}

Child::~Child() {
  if (id_ != 0) {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  close(socket_);
}

bool Child::receive(double& seconds) {
  constexpr int tick_milliseconds = 50;
  for (pollfd watch{socket_, POLLIN, 0}; poll(&watch, 1, tick_milliseconds) <= 0;) {
    const double queued = seconds_in_queue(id_);
    seconds -= tick_milliseconds * 1e-3 - (queued - std::exchange(queued_, queued));
    if (seconds <= 0) {
      throw ChildFailure(past_time_limit);
    }
  }
  std::array<char, 4096> bytes{};
  const ssize_t count = std::max<ssize_t>(read(socket_, bytes.data(), bytes.size()), 0);
  received_.append(bytes.data(), count);
  return count > 0;
}

void Child::reap() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  const std::string said = received_.empty() ? "" : ": " + join(split(received_)).substr(0, 300);
  if (WIFSIGNALED(status)) {
    throw ChildFailure(std::string("crashed (") + strsignal(WTERMSIG(status)) + ")" + said);
  }
  if (WEXITSTATUS(status) != 0) {
    throw ChildFailure("failed with status " + std::to_string(WEXITSTATUS(status)) + said);
  }
}

std::string Child::ask(const std::string& request, double seconds) {
  const std::string line = request + '\n';
  queued_ = seconds_in_queue(id_);
  send(socket_, line.data(), line.size(), MSG_NOSIGNAL);
  while (received_.find('\n') == std::string::npos) {
    if (!receive(seconds)) {
      reap();
      throw ChildFailure("ended without an answer");
    }
  }
  const std::string answer = received_.substr(0, received_.find('\n'));
  received_.erase(0, answer.size() + 1);
  return answer;
}

std::string Child::finish(double seconds) {
  while (receive(seconds)) {
  }
  reap();
  return received_;
}

}  // namespace sylvite::tuner
