// One call from Python: it keeps the arrays alive, copies those that operators cannot use as they
// are, and makes the result. On a GPU it runs on the current stream of the first input's library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "wrappers/python/arrays.h"
#include "wrappers/python/gil.h"
#include "wrappers/python/object.h"
#include "wrappers/python/openmp.h"
#include "wrappers/python/signals.h"

namespace sylvite::python {

/// The argument `out`, which may be None.
struct Out : Object {};

class Call {
 public:
  Call() {}  // NOLINT(modernize-use-equals-default): the union has no default.
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { std::destroy_n(inputs_.begin(), input_count_); }

  /// Makes room for more inputs than an operator has. Call it before the first.
  void expect_inputs(size_t count);

  /// A viewable array that lasts until the call ends. The first input decides the kind of the
  /// result, and the device that all others must be on.
  const Array& input_array(const Object& argument);
  /// The same, for an array of any real type, whose values are rounded to `float_type`.
  const Array& input_as_float(const Object& argument, Type float_type = type_of<float>);

  AnyConstView input(const Object& argument) { return input_array(argument).view(); }
  /// For an operator that takes any strides, the last one included.
  AnyConstView strided_input(const Object& argument);

  /// Makes this new call the one for the result after that of `first`, whose arrays it must not
  /// overlap.
  void follow(Call& first);

  /// For an operand that is no array, but lives on a device.
  void require_device(const Object& argument, int device);

  /// `out`, which must have this shape and type (or `other_type`), or else a new array. Call it
  /// once, after the last input.
  AnyView output(const Out& out, Type type, const Shape& shape,
                 std::optional<Type> other_type = std::nullopt) {
    return output_array(out, type, shape, other_type).view();
  }

  template <class T, size_t Rank>
  View<T, Rank> output(const Out& out, const std::array<int64_t, Rank>& shape) {
    return output_array(out, type_of<T>, shape, std::nullopt).template view<T, Rank>();
  }

  /// Where the inputs are, for the operator to run there. It needs no GIL.
  [[nodiscard]] const Context& context() const { return context_; }

  /// Tells how many simple operations the work takes. So few on the CPU that releasing the GIL
  /// would be a good part of their time are done with it held.
  void expect_operations(double count) { keeps_gil_ = count <= 1024 && device_ == host_device; }

  /// Runs `work`, which must not touch Python objects, without the GIL.
  template <class Work>
  void perform(const Work& work) {
    if (has_other_streams_) {
      order_streams(Side::before);
    }
    if (keeps_gil_) {
      work();
    } else {
      const WithoutGil unlocked;
      work();
    }
    if (has_other_streams_) {
      order_streams(Side::after);
    }
  }

  /// The same, for a call with an output, which it returns.
  template <class Work>
  nb::object run(const Work& work) {
    try {
      perform(work);
    } catch (...) {
      note_partial_writes();
      throw;
    }
    return result();
  }

 private:
  static constexpr size_t usual_inputs = 6;

  struct Operand {
    const char* name = nullptr;
    Array array;
    Array copy;  ///< What the operator sees, if it cannot use `array`.

    const Array& viewable_as(const Object& argument, Type type);
  };

  enum class Side : uint8_t { before, after };

  struct Deallocate {
    void operator()(Operand* room) const { ::operator delete(room); }
  };

  void* next_input();
  Operand& add_input(const Object& argument);
  void admit(const Object& argument, const Array& array);
  void order_streams(Side side) const;
  const Array& output_array(const Out& out, Type type, std::span<const int64_t> shape,
                            std::optional<Type> other_type);
  void check_gradients(const Out& out, Type type) const;
  void check_copies_for_overlap(const Out& out) const;
  void note_partial_writes() const;
  nb::object result();

  // Only those in use are constructed. All of them would be a tenth of a tiny call.
  union {
    std::array<Operand, usual_inputs> usual_room_;
  };
  std::unique_ptr<Operand, Deallocate> more_room_;
  std::span<Operand> inputs_ = usual_room_;
  size_t input_count_ = 0;
  Operand output_;
  nb::handle first_, out_;
  const Call* follower_ = nullptr;
  const char* first_name_ = nullptr;
  int device_ = host_device;
  bool follows_ = false, has_other_streams_ = false, keeps_gil_ = false;
  SignalCheck signals_;
  Context context_ = host_context(&signals_);
};

}  // namespace sylvite::python
