// The blocks of memory in which a network runs, one for each thread at work.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "generators/cache_layout.h"
#include "schedules/plan/rounding.h"
#include "sylvite/context.h"

namespace sylvite::network {

/// Each array in a workspace starts on a cache line.
inline int64_t aligned(int64_t bytes) { return round_up(bytes, line_bytes); }

/// It takes no lock, which the child of a fork could inherit and wait on for ever.
class Workspaces {
 public:
  static constexpr int64_t alignment = line_bytes;

  /// Holds some blocks while it lives.
  class Lease {
   public:
    Lease(Workspaces& owner, int count, int64_t bytes) : Lease(owner) {
      for (; count_ < count; ++count_) {
        blocks_[count_] = owner.take(bytes);
      }
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      for (int index = 0; index < count_; ++index) {
        owner_->give_back(blocks_[index]);
      }
    }

    std::byte* operator[](int64_t index) const { return blocks_[index] + alignment; }

   private:
    // Once this has run, a failed allocation gives the earlier blocks back.
    explicit Lease(Workspaces& owner) : owner_(&owner) {}

    Workspaces* owner_;
    int count_ = 0;
    std::array<std::byte*, max_threads> blocks_;
  };

  Workspaces() = default;
  Workspaces(const Workspaces&) = delete;
  Workspaces& operator=(const Workspaces&) = delete;
  ~Workspaces() {
    for (const std::atomic<std::byte*>& slot : idle_) {
      release(slot.load());
    }
  }

 private:
  static void release(std::byte* block) { ::operator delete(block, std::align_val_t{alignment}); }

  /// A block starts with its size, since plans for other sizes of input need other amounts.
  static int64_t& size_of(std::byte* block) { return *reinterpret_cast<int64_t*>(block); }

  std::byte* take(int64_t bytes) {
    for (std::atomic<std::byte*>& slot : idle_) {
      if (slot.load(std::memory_order_relaxed) != nullptr) {
        if (std::byte* block = slot.exchange(nullptr); block != nullptr) {
          if (size_of(block) >= bytes) {
            return block;
          }
          release(block);
          break;
        }
      }
    }
    auto* block =
        static_cast<std::byte*>(::operator new(alignment + bytes, std::align_val_t{alignment}));
    size_of(block) = bytes;
    return block;
  }

  void give_back(std::byte* block) {
    for (std::atomic<std::byte*>& slot : idle_) {
      std::byte* held = slot.load(std::memory_order_relaxed);
      if (held == nullptr && slot.compare_exchange_strong(held, block)) {
        return;
      }
    }
    release(block);
  }

  std::array<std::atomic<std::byte*>, max_threads> idle_{};
};

}  // namespace sylvite::network
