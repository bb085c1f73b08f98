// The kernels' side of generators/gpu/grid_layout.h.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "generators/common.h"
#include "generators/gpu/grid_layout.h"
#include "generators/gpu/sweep.h"

namespace sylvite {

/// An expression that is cast to T, so that the type of a job's field says how it is read.
template <class T>
struct ExprOf : Halide::Expr {
  ExprOf(const Halide::Expr& value) : Halide::Expr(Halide::cast<T>(value)) {}

  /// Hides the comparison of pointers that an Expr inherits.
  Halide::Expr operator<(const ExprOf& other) const { return Halide::operator<(*this, other); }
};

using SizeExpr = ExprOf<uint32_t>;
using StepExpr = ExprOf<uint64_t>;

/// The scalar inputs that hold the fields of a job.
template <template <class, class> class Job>
using JobInput = Halide::GeneratorInput<int64_t[job_size<Job>]>;  // NOLINT(*-avoid-c-arrays)

template <template <class, class> class Job>
Job<SizeExpr, StepExpr> job_of(const JobInput<Job>& inputs) {
  return [&]<int... Field>(std::integer_sequence<int, Field...>) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
    return Job<SizeExpr, StepExpr>{inputs[Field]...};
#pragma GCC diagnostic pop
  }(std::make_integer_sequence<int, job_size<Job>>());
}

inline Halide::Expr quotient(const Halide::Expr& n, const Reciprocal<SizeExpr>& reciprocal) {
  return quotient(n, Reciprocal<Halide::Expr>{reciprocal.multiplier, reciprocal.shift});
}

inline Halide::Expr quotient(const Halide::Expr& n, const Divisor<SizeExpr>& divisor) {
  return quotient(n, divisor.reciprocal);
}

template <size_t Rank>
Halide::Expr size_of(const Grid<SizeExpr, Rank>& grid) {
  Halide::Expr size = SizeExpr(1);
  for (const Divisor<SizeExpr>& count : grid.count) {
    size *= count.value;
  }
  return Halide::cast<int>(size);
}

/// The index along each axis of the position with this number.
template <size_t Rank>
std::array<Halide::Expr, Rank> position_in(const Grid<SizeExpr, Rank>& grid, SizeExpr number) {
  std::array<Halide::Expr, Rank> position;
  for (size_t axis = 0; axis + 1 < Rank; ++axis) {
    const Halide::Expr rest = quotient(number, grid.count[axis]);
    position[axis] = grid.first[axis] + number - rest * grid.count[axis].value;
    number = rest;
  }
  position.back() = grid.first.back() + number;
  return position;
}

/// An input or output in words of one element, or of four aligned ones that move together. It is a
/// buffer (lane, word), or (lane, word, page) if offsets have 64 bits.
class Words {
 public:
  /// Words are `pitch` elements apart, so the lanes of neighbours overlap if it is short.
  static Words input(const Halide::ImageParam& buffer, int lanes, int pitch) {
    return {buffer, buffer, lanes, pitch};
  }

  /// Only the words that are then assigned are written.
  template <class Output>
  static Words output(Output& out, int lanes) {
    std::vector<Halide::Var> index = {Halide::Var("lane"), Halide::Var("word"),
                                      Halide::Var("page")};
    index.resize(out.dimensions());
    out(index) = Halide::undef(out.type());
    return {out, Halide::Func(out).output_buffer(), lanes, lanes};
  }

  [[nodiscard]] Halide::Type type() const { return elements_.type(); }
  [[nodiscard]] int lanes() const { return lanes_; }

  Halide::FuncRef operator()(const Halide::Expr& lane, const Halide::Expr& offset) const {
    if (buffer_.dimensions() == 2) {
      return elements_(lane, planned(offset, buffer_, 1));
    }
    // Two masks that meet let the compiler see that the parts add up to the offset.
    return elements_(lane, planned(offset & ((1 << page_bits) - 1), buffer_, 1),
                     planned((offset >> page_bits) & INT32_MAX, buffer_, 2));
  }

 private:
  Words(Halide::Func elements, Halide::OutputImageParam buffer, int lanes, int pitch)
      : elements_(std::move(elements)), buffer_(std::move(buffer)), lanes_(lanes) {
    start_at_zero(buffer_);
    buffer_.dim(0).set_extent(lanes).dim(1).set_stride(pitch);
    if (buffer_.dimensions() == 3) {
      buffer_.dim(2).set_stride(pitch << page_bits);
    }
  }

  Halide::Func elements_;
  Halide::OutputImageParam buffer_;
  int lanes_;
};

}  // namespace sylvite
