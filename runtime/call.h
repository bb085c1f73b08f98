#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <string_view>

#include "built_isas.h"
#include "runtime/buffer.h"
#include "runtime/cuda.h"
#include "runtime/kernel.h"
#include "sylvite/context.h"

namespace sylvite::runtime {

/// One call of an operator: its instruction set, its threads and its first failure. Kernels receive
/// it as Halide's user context, and hand it back to the hooks in call.cpp.
class Call {
 public:
  /// `nanoseconds` is a low estimate of the time on one thread. It decides how many are worth
  /// waking, and whether the call is long enough to pass the context's checkpoint.
  Call(const Context& context, double nanoseconds);

  [[nodiscard]] Isa isa() const { return isa_; }
  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] bool has_custom_kernel() const { return custom_ != nullptr; }
  /// Ask this only under `if constexpr (has_cuda)`, since other builds have no GPU kernels.
  [[nodiscard]] bool on_gpu() const { return isa_ == Isa::cuda; }
  [[nodiscard]] const cuda::Queue& queue() const { return queue_; }

  /// Throws if the caller wants the call to stop. Each kernel run and each turn of the loops below
  /// does this, so only a long loop of plain C++ needs to.
  void pass_checkpoint() const {
    if (checkpoint_ != nullptr) {
      checkpoint_->pass();
    }
  }

  /// Runs a kernel on views and scalars that have been checked, and throws if it fails. On a GPU it
  /// only queues the work.
  template <class Function, class... Arguments>
  void run(Kernel<Function> kernel, ShapeClass shape_class, const Arguments&... arguments) {
    pass_checkpoint();
    if (custom_ != nullptr && custom_replaces(kernel.front().name)) [[unlikely]] {
      Call* self = this;
      if (run_custom(
              {static_cast<const void*>(&self), address_of(kernel_argument(arguments))...})) {
        return;
      }
    }
    const int status =
        choose_variant(kernel, isa_, shape_class)(this, kernel_argument(arguments)...);
    if (status != 0) {
      throw_failure(status);
    }
  }

  /// Calls `body(index, call)` for each index below `count`. Either this loop is spread over the
  /// threads and each `call` is serial, or, if it is too short to share evenly, `call` has them
  /// all.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    for_each_task(count, body, int64_t{4} * threads_);
  }

  /// The same for a body that cannot use threads itself, so that even a short loop is spread.
  template <class Body>
  void for_each_task(int64_t count, const Body& body, int64_t least_to_spread = 2) {
    if (threads_ == 1 || count < least_to_spread) {
      for (int64_t index = 0; index < count; ++index) {
        pass_checkpoint();
        body(index, *this);
      }
    } else if (!parallel_for(count, [&](int64_t index) {
                 Call serial(custom_, checkpoint_, isa_);
                 body(index, serial);
                 return true;
               })) {
      std::rethrow_exception(failure_);
    }
  }

  /// Calls `body(first, count)` on this thread for consecutive pieces of a range, so that a
  /// checkpoint comes at least every `most` elements.
  template <class Body>
  void in_pieces(int64_t size, int64_t most, const Body& body) const {
    for (int64_t first = 0; first < size; first += most) {
      if (first > 0) {
        pass_checkpoint();
      }
      body(first, std::min(most, size - first));
    }
  }

  /// Calls `body` with each index below `count`, on all the threads, until it returns false or
  /// throws. Returns whether all went well.
  bool parallel_for(int64_t count, const std::function<bool(int64_t)>& body) noexcept;

  /// Keeps the exception being handled, if it is the first. Any thread may call this.
  void record_current_exception() noexcept;

  /// For code that a kernel calls, which must not throw: keeps what `work` throws for run() to
  /// throw, and returns a Halide status.
  template <class Work>
  int status_of(const Work& work) noexcept {
    try {
      work();
      return halide_error_code_success;
    } catch (...) {
      record_current_exception();
      return halide_error_code_generic_error;
    }
  }

 private:
  Call(const CustomKernel* custom, Checkpoint* checkpoint, Isa isa)
      : custom_(custom), checkpoint_(checkpoint), isa_(isa) {}

  void pass_checkpoints_until_idle(const std::atomic<int>& busy_threads) const;

  /// Whether the context's kernel stands in for the one that has this variant.
  [[nodiscard]] bool custom_replaces(std::string_view variant) const;
  /// Takes the addresses of the user context and of each argument. Returns whether it ran.
  [[nodiscard]] bool run_custom(std::initializer_list<const void*> arguments) const;

  [[noreturn]] void throw_failure(int status) const;

  Executor* executor_ = nullptr;
  const CustomKernel* custom_;
  Checkpoint* checkpoint_ = nullptr;
  cuda::Queue queue_;
  std::exception_ptr failure_;
  int threads_ = 1;
  Isa isa_;
  std::atomic_flag failed_, in_parallel_loop_;
};

}  // namespace sylvite::runtime
