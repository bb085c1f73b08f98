// One call from Python: it keeps the arrays alive, copies those that operators cannot use as they
// are, and makes the result.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>

#include "sylvite/view.h"
#include "wrappers/python/arrays.h"
#include "wrappers/python/object.h"

namespace sylvite::python {

/// The argument `out`, which may be None.
struct Out : Object {};

/// Lets other Python threads run during its life.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// The same memory with a static type. The caller has checked the type and the rank.
template <class T, int Rank, class Void>
View<T, Rank> typed(const BasicAnyView<Void>& view) {
  typename View<T, Rank>::Extents extents, strides;
  std::copy_n(view.extents().begin(), Rank, extents.begin());
  std::copy_n(view.strides().begin(), Rank, strides.begin());
  return {static_cast<T*>(view.data()), extents, strides};
}

class Call {
 public:
  /// A view that is valid until the call ends. The first input decides the kind of the result.
  AnyConstView input(const Object& argument);
  /// The same, for an array of any real type, whose values are rounded to float32.
  AnyConstView input_as_float(const Object& argument);

  /// `out`, which must have this shape and type (or `other_type`), or else a new array. Call it
  /// once, after the last input.
  AnyView output(const Out& out, Type type, const Shape& shape,
                 std::optional<Type> other_type = std::nullopt);

  template <class T, size_t Rank>
  View<T, Rank> output(const Out& out, const std::array<int64_t, Rank>& shape) {
    return typed<T, Rank>(output(out, type_of<T>, Shape(shape)));
  }

  /// Runs `work`, which must not touch Python objects, without the GIL. Returns the output.
  template <class Work>
  nb::object run(const Work& work) {
    {
      const WithoutGil unlocked;
      work();
    }
    return result();
  }

 private:
  static constexpr int max_inputs = 8;

  struct Operand {
    const char* name = nullptr;
    Array array;
    Array copy;  ///< What the operator sees, if it cannot use `array`.

    AnyView view_as(Type type);
  };

  Operand& add_input(const Object& argument);
  void check_gradients(const Out& out, Type type) const;
  void check_copies_for_overlap(const Out& out) const;
  nb::object result();

  std::array<Operand, max_inputs> inputs_;
  int input_count_ = 0;
  Operand output_;
  nb::handle first_, out_;
};

}  // namespace sylvite::python
