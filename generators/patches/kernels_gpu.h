// formula.h for threads: each takes several words, works out its place once, and divides by
// multiplying. Threads share nothing, and one launch covers the padding too.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "generators/common.h"
#include "generators/gpu/grid.h"
#include "generators/patches/arithmetic.h"
#include "generators/patches/gpu_layout.h"

namespace sylvite {

struct GatherStages {
  Halide::Var lane{"lane"}, slot{"slot"};
  Halide::Func start{"start"};  ///< What a thread works out once.
  Halide::Func words{"words"};  ///< (lane, slot, pass, thread)
  Halide::RDom stores;          ///< The slot, the pass and the thread.
};

/// Where the image has narrower elements than the patches, several are packed into each word.
inline GatherStages define_gather(const Words& patches, const Words& image,
                                  const GatherJob<SizeExpr, StepExpr>& job) {
  using namespace Halide;
  GatherStages s;
  const Var pass{"pass"}, thread{"thread"};
  const Type element = image.type();
  const int parts = patches.type().bits() / element.bits(),
            slots = gather_slots(image.lanes(), parts);

  PatchWord<SizeExpr> first = job.origin;
  Expr spare = job.last_slot;
  for (int axis = 0; axis < gather_axes; ++axis) {
    const Expr count = axis == 0 ? SizeExpr(thread) : quotient(thread, job.inner_counts[axis - 1]);
    first = advanced(first, job.steps[axis], count);
    spare -= count * job.slot_positions[axis];
  }
  s.start(thread) = {first.y, first.x, first.image, first.patches, spare};
  // Slots past the end repeat the last word, and the padding loads too, as branches would make
  // each load wait for the store before it.
  const auto word_at = [&](const SizeExpr& slot, const Expr& passes, const FuncRef& start) {
    const auto word = advanced({Expr(start[0]), Expr(start[1]), Expr(start[2]), Expr(start[3])},
                               job.pass_step, Expr(passes));
    return advanced(word, job.slot_step, min(slot * job.slot_spacing, start[4]));
  };

  // An element wider than a word is the innermost axis.
  const Expr fill_word = (SizeExpr(thread) * image.lanes() + SizeExpr(s.lane)) % 4;
  const Expr fill = element == UInt(32)
                        ? mux(fill_word, std::vector<Expr>(job.fill.begin(), job.fill.end()))
                        : cast(element, job.fill[0]);
  Expr word = cast(patches.type(), 0);
  for (int part = 0; part < parts; ++part) {
    const auto source =
        advanced(word_at(Expr(s.slot), pass, s.start(thread)), job.packed_step, Expr(part));
    const Expr inside = source.y < job.height && source.x < job.width;
    const Expr cell = image(s.lane, select(inside, source.image, job.ignored));
    word = word | cast(word.type(), select(inside, cell, fill)) << (part * element.bits());
  }
  s.words(s.lane, s.slot, pass, thread) = word;

  s.stores = RDom(0, slots, 0, cast<int>(job.passes), 0, cast<int>(job.threads), "store");
  const RDom& r = s.stores;
  patches(s.lane, word_at(Expr(r.x), r.y, s.start(r.z)).patches) = s.words(s.lane, r.x, r.y, r.z);
  return s;
}

/// formula::TapsOnCell without divisions, as offsets among the patches.
struct Cover {
  using Axis = FoldJob<SizeExpr, StepExpr>::Axis;

  Cover(const Axis& a, const Halide::Expr& position) {
    using namespace Halide;
    // tap * dilation = padded, modulo the stride. If that has a solution, the least is
    // padded / common * inverse, modulo tap_period, which Shoup's multiplication finds.
    const Expr padded = position + a.padding;
    const Expr reduced = quotient(padded, a.common);
    const Expr excess =
        reduced * a.inverse - mul_shift_right(reduced, a.scaled_inverse, 32) * a.tap_period.value;
    const Expr tap = min(excess, excess - a.tap_period.value, a.taps - 1);

    const Expr rest = padded - tap * a.dilation;
    const Expr window = quotient(rest, a.stride);
    const Expr exists = padded >= tap * a.dilation && window * a.stride.value == rest;

    // Skip the windows past the last, and stop at the first window or the last tap.
    const Expr skipped =
        select(window < a.windows, SizeExpr(0), quotient(window - a.windows, a.window_period) + 1);
    const Expr end =
        min(quotient(window, a.window_period), quotient(a.taps - 1 - tap, a.tap_period)) + 1;
    count = select(exists, max(end, skipped) - skipped, SizeExpr(0));
    offset = window * a.window_step + tap * a.tap_step + skipped * step(a);
  }

  /// From one of them to the next, among the patches.
  static Halide::Expr step(const Axis& a) {
    return a.tap_period.value * a.tap_step - a.window_period.value * a.window_step;
  }

  Halide::Expr count, offset;
};

inline Halide::Expr offset_of(const PlaneSteps<StepExpr>& steps, const Halide::Expr& plane,
                              const Halide::Expr& image) {
  return steps.origin + plane * steps.plane + image * steps.image;
}

struct FoldStages {
  Halide::Var lane{"lane"}, member{"member"}, thread{"thread"};
  Halide::Func start{"start"};      ///< What a thread works out once.
  Halide::RDom terms;               ///< The slot and the pass along x, and the tap along y.
  Halide::Func sums{"sums"};        ///< (lane, member, thread), for each member of a group.
  Halide::Func results{"results"};  ///< The same.
  Halide::RDom stores;              ///< The same without the lane.
};

/// A thread takes the terms of each row of taps in passes of `slots`, for `group` planes at once.
inline FoldStages define_fold(const Words& image, const Words& patches,
                              const FoldJob<SizeExpr, StepExpr>& job, int group, int slots) {
  using namespace Halide;
  FoldStages s;
  const Type type = patches.type();
  const Expr bias = image.type() == type ? StepExpr(0) : job.flip;
  {
    const auto [cell, x, y, planes, n] = position_in(job.grid, Expr(s.thread));
    const Cover down(job.y, y), across(job.x, x);
    const Expr plane = planes * group;
    s.start(s.thread) = {
        select(across.count > 0, down.count, SizeExpr(0)), across.count, job.planes - plane,
        offset_of(job.patches, plane, n) + cell + down.offset + across.offset,
        offset_of(job.image, plane, n) + cell + y * job.y.image_step + x * job.x.image_step};
  }
  enum Start : uint8_t { rows, columns, planes_left, patches_offset, image_offset };

  const FuncRef start = s.start(s.thread);
  s.terms =
      RDom(0, slots, 0, ceil_div(cast<int>(job.x.most), slots), 0, cast<int>(job.y.most), "term");
  const SizeExpr row(s.terms.z), column(s.terms.y * slots + s.terms.x);
  s.terms.where(row < start[rows]);
  s.terms.where(SizeExpr(s.terms.y * slots) < start[columns]);
  const Expr element =
      patches(s.lane, start[patches_offset] + row * Cover::step(job.y) +
                          min(column, start[columns] - 1) * Cover::step(job.x) +
                          min(SizeExpr(s.member), start[planes_left] - 1) * job.patches.plane);
  // The mean of 64-bit integers also needs the sum of their upper halves.
  FuncRef sums = s.sums(s.lane, s.member, s.thread);
  const Expr zero = cast(sum_type(type), 0);
  sums = Tuple(std::vector(type == UInt(64) ? 2 : 1, zero));
  const auto sum = [&](int i) { return sums.size() == 1 ? Expr(sums) : Expr(sums[i]); };
  std::vector<Expr> added;
  for (int i = 0; std::cmp_less(i, sums.size()); ++i) {
    // A sum that starts at +0 is never -0, so adding 0 in a spare slot changes no bit.
    const Expr term = term_of(element, {job.flip, bias, 32 * i});
    added.push_back(strict_float(sum(i) + select(column < start[columns], term, zero)));
  }
  sums = Tuple(added);
  s.results(s.lane, s.member, s.thread) =
      folded(type, image.type(), sum(0), sum(1), cast<float>(start[rows] * start[columns]),
             job.flip, job.average != 0);

  s.stores = RDom(0, group, 0, size_of(job.grid), "store");
  const RDom& r = s.stores;
  s.stores.where(SizeExpr(r.x) < s.start(r.y)[planes_left]);
  image(s.lane, s.start(r.y)[image_offset] + SizeExpr(r.x) * job.image.plane) =
      s.results(s.lane, r.x, r.y);
  return s;
}

}  // namespace sylvite
