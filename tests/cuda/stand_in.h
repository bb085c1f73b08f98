// A stand-in for NVIDIA's driver, built as libcuda.so.1. It has two devices, refuses what they
// would refuse, and records the rest. It runs no PTX; only a program that gives it an engine
// computes.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sylvite::test::stand_in {

struct Launch {
  std::string kernel;
  std::array<unsigned, 3> blocks, threads;
  unsigned shared_bytes;
  int device;
  void* stream;
};

/// Something that can run the text of a library.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual void run(const char* text, const Launch& launch, void** arguments) = 0;
};

/// Tests may use it while no other thread is calling the driver.
struct State {
  /// Of each device. The library reads them when it first uses that device.
  std::array<int, 2> capabilities = {90, 75};
  /// Each device has two, beside its default streams.
  std::array<std::array<char, 2>, 2> streams{};
  bool has_pools = true;
  /// Whether some thread is capturing a graph, and whether a forbidden call has spoiled it.
  bool capturing = false, capture_spoiled = false;
  std::unique_ptr<Engine> engine;

  /// Results that functions of the driver give once, in place of doing their work.
  std::map<std::string, int> failures;
  /// How often each function has been called.
  std::map<std::string, int> calls;
  std::vector<Launch> launches;
  /// Each wait of one stream for another, as the earlier and the later.
  std::vector<std::pair<void*, void*>> orderings;
  /// Allocations and events that have not been freed.
  int allocations = 0;
};

inline constexpr int invalid_value = 1, launch_failed = 719;

}  // namespace sylvite::test::stand_in

extern "C" sylvite::test::stand_in::State* sylvite_stand_in_state();
