// The kernels' side of the plans in sweep_layout.h.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "generators/common.h"
#include "generators/gpu/sweep_layout.h"

namespace sylvite {

/// The scalar inputs that hold a plan.
template <template <class> class Plan>
using PlanInput = Halide::GeneratorInput<uint32_t[plan_words<Plan>]>;  // NOLINT(*-avoid-c-arrays)

template <template <class> class Plan>
Plan<Halide::Expr> read_plan(const PlanInput<Plan>& words) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
    return Plan<Halide::Expr>{words[I]...};
#pragma GCC diagnostic pop
  }(std::make_index_sequence<plan_words<Plan>>());
}

inline Halide::Expr quotient(const Halide::Expr& n, const Reciprocal<Halide::Expr>& reciprocal) {
  using namespace Halide;
  const Expr product = cast<uint64_t>(n) * cast<uint64_t>(reciprocal.multiplier);
  return cast<uint32_t>(product >> cast<uint64_t>(reciprocal.shift));
}

/// `rank` is the most axes that this walk can have.
inline Place<Halide::Expr> place_of(const Halide::Expr& index, const Walk<Halide::Expr>& walk,
                                    int rank) {
  Place<Halide::Expr> place = walk.origin;
  for (int axis = 0; axis < rank; ++axis) {
    const Halide::Expr q = axis == 0 ? index : quotient(index, walk.inner_counts[axis - 1]);
    place.in += q * walk.steps[axis].in;
    place.out += q * walk.steps[axis].out;
    place.position += q * walk.steps[axis].position;
  }
  return place;
}

/// Constrains a buffer whose first dimension is the lanes of one access, and whose second is an
/// offset that counts such accesses.
template <class Buffer>
void lay_flat(Buffer& buffer, int lanes) {
  start_at_zero(buffer);
  buffer.dim(0).set_extent(lanes).dim(1).set_stride(lanes);
}

/// A coordinate that the plan keeps within a dimension of a buffer.
template <class Buffer>
Halide::Expr planned(const Halide::Expr& coordinate, const Buffer& buffer, int dimension) {
  return Halide::unsafe_promise_clamped(Halide::cast<int>(coordinate), 0,
                                        buffer.dim(dimension).max());
}

/// A kernel that follows a Sweep. Each thread makes some passes, in each of which it computes the
/// results for all its positions, and then stores them.
class SweepStages {
 public:
  Halide::Var lane{"lane"}, k{"k"}, pass{"pass"}, thread{"thread"};
  Halide::Func first{"first"};      ///< (thread): the Place that it walks to.
  Halide::Func results{"results"};  ///< (lane, k, pass, thread)
  Halide::RDom stores;              ///< (k, pass, thread)
  Halide::Expr has_few_axes;        ///< If defined: whether the walk has at most common_rank axes.

  SweepStages(Sweep<Halide::Expr> sweep, int positions, const Halide::Expr& passes = 1,
              int rank = max_walk_rank)
      : stores({{0, positions}, {0, passes}, {0, Halide::cast<int>(sweep.threads.last) + 1}},
               "stores"),
        sweep_(std::move(sweep)) {
    const Halide::Expr index = Halide::min(Halide::cast<uint32_t>(thread), sweep_.threads.last);
    const auto walk = [&](int axes) {
      const auto [in, out, position] = place_of(index, sweep_.threads, axes);
      return Halide::Tuple(in, out, position);
    };
    if (rank > common_rank) {
      has_few_axes = sweep_.threads.inner_counts[common_rank - 1].multiplier == 0;
      first(thread) = select(has_few_axes, walk(common_rank), walk(rank));
    } else {
      first(thread) = walk(rank);
    }
  }

  /// Where the thread's result number `number` comes from, and where it goes.
  [[nodiscard]] Place<Halide::Expr> place(const Halide::Expr& number,
                                          const Halide::Expr& of_thread) const {
    using namespace Halide;
    const Tuple start = first(of_thread);
    const Expr position =
        min(start[2] + cast<uint32_t>(number) * sweep_.spacing, sweep_.last_position);
    return {start[0] + position * sweep_.in_stride, start[1] + position * sweep_.out_stride,
            position};
  }

  /// What the third dimension of an output counts, if it has one.
  enum class Outer : uint8_t { positions, passes };

  /// Defines the output, (lane, offset) or (lane, offset, outer). No other element is written.
  template <class Output>
  void store_to(Output& out, int lanes, Outer outer = Outer::positions) const {
    using namespace Halide;
    std::vector<Var> everywhere = {lane, Var("offset"), Var("outer")};
    everywhere.resize(out.dimensions());
    out(everywhere) = undef(results.type());
    lay_flat(out, lanes);

    const Place<Expr> to = place(stores.x, stores.z);
    std::vector<Expr> coordinates = {lane, planned(to.out, out, 1)};
    if (out.dimensions() == 3) {
      coordinates.push_back(planned(outer == Outer::passes ? stores.y : to.position, out, 2));
    }
    out(coordinates) = results(lane, stores.x, stores.y, stores.z);
  }

 private:
  /// Most walks have no more axes than this.
  static constexpr int common_rank = 4;

  Sweep<Halide::Expr> sweep_;
};

}  // namespace sylvite
