// formula.h over threads, which read whole words and can share a large window as a team. Each
// window clips itself to the image and finds its own divisor, so that one launch covers the borders
// too.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/common.h"
#include "generators/gpu/grid.h"
#include "generators/pool/formula.h"
#include "generators/pool/gpu_layout.h"
#include "generators/pool/quotient.h"

namespace sylvite {

struct PoolGpuStages {
  /// A lane is 32 bits of a word, or else a channel of a group.
  Halide::Var lane{"lane"}, thread{"thread"}, block{"block"};
  Halide::Func reads{"reads"};    ///< (thread, block): where its taps are.
  Halide::RDom taps;              ///< The slot along x, then the row and the pass in some order.
  Halide::Func parts{"parts"};    ///< (lane, thread, block): the reduction of its taps.
  Halide::Func shared{"shared"};  ///< With teams, the same as a total for each output of a lane.
  Halide::RDom members;
  Halide::Func totals{"totals"};  ///< With teams, the totals of whole windows.
  Halide::Func writes{"writes"};  ///< (thread, block): where its outputs go, and their divisor.
  Halide::Func codes{"codes"};    ///< (lane, thread, block)
  Halide::RDom stores;            ///< The channel of a group, the thread and the block.
};

class PoolGpuAlgorithm {
 public:
  using Job = PoolJob<SizeExpr, StepExpr>;

  struct Options {
    Reduction reduction;
    PoolForm form;
    bool has_teams;
    int block_size;
    int slots;  ///< The taps along x that a thread loads before it waits for any.
  };

  static PoolGpuStages define(const Words& out, const Words& x, const Job& job,
                              const Options& options) {
    PoolGpuAlgorithm a(job, options);
    a.reduce_taps(x);
    a.store(out, options.has_teams ? a.join_teams() : a.totals_of(a.s_.lane));
    return a.s_;
  }

 private:
  using Expr = Halide::Expr;
  using Totals = std::vector<Expr>;

  /// One window along one axis.
  struct Span {
    Span(const Job::Axis& a, const Expr& output) {
      const Expr begin = output * a.stride, end = begin + a.window;
      first = max(begin, a.before) - a.before;
      taps = min(end - a.before, a.size) - first;
      padded = min(end, a.before + a.size + a.after) - begin;
    }

    Expr first, taps, padded;
  };

  struct Window {
    Span down, across;
    Expr channels_left, in_offset, out_offset;
  };

  PoolGpuAlgorithm(const Job& job, const Options& options)
      : job_(job),
        o_(options),
        team_shift_(o_.has_teams ? job.y.team_shift + job.x.team_shift : SizeExpr(0)),
        block_windows_(SizeExpr(o_.block_size) >> team_shift_),
        windows_(size_of(job.grid)) {}

  [[nodiscard]] bool is_max() const { return o_.reduction == Reduction::max; }

  /// The number of a block's window, which may be past the last.
  [[nodiscard]] Expr number(const Expr& window, const Expr& block) const {
    return SizeExpr(block) * block_windows_ + SizeExpr(window);
  }

  [[nodiscard]] Window window_at(const Expr& window) const {
    const auto [inner, column, row, outer, image] =
        position_in(job_.grid, min(number(window, s_.block), windows_ - 1));
    const Span down(job_.y, row), across(job_.x, column);
    const int group = pool_group(o_.form);
    Expr channel = (inner + outer) * group;
    channel = o_.form == PoolForm::pixels ? min(channel, job_.channels - group) : channel;
    const auto offset = [&, image = image](const Job::Steps& steps, const Expr& y, const Expr& x) {
      return steps.origin + channel * steps.channel + x * steps.column + y * steps.row +
             image * steps.image;
    };
    return {down, across, o_.form == PoolForm::pixels ? SizeExpr(group) : job_.channels - channel,
            offset(job_.in, down.first, across.first), offset(job_.out, row, column)};
  }

  void reduce_taps(const Words& x) {
    using namespace Halide;
    const SizeExpr thread(s_.thread);
    const Expr window = (thread >> job_.window_shift) & (block_windows_ - 1);
    const Expr member = (thread >> job_.member_shift) & ((SizeExpr(1) << team_shift_) - 1);
    const Expr y_shift = o_.has_teams ? job_.y.team_shift : SizeExpr(0);
    const Expr x_shift = team_shift_ - y_shift;
    const Window w = window_at(o_.has_teams ? window : thread);
    s_.reads(s_.thread, s_.block) = {w.in_offset, w.down.taps, w.across.taps, w.channels_left,
                                     job_.x.size - w.across.first};
    const FuncRef reads = s_.reads(s_.thread, s_.block);
    const Expr rows = reads[1], columns = reads[2], channels_left = reads[3];

    // Teams have long rows. Other windows are narrow, and gain by working out each column once.
    const Halide::Range passes(0, ceil_div(cast<int>(job_.x.turns), o_.slots)),
        turns(0, cast<int>(job_.y.turns));
    s_.taps =
        RDom({{0, o_.slots}, o_.has_teams ? passes : turns, o_.has_teams ? turns : passes}, "tap");
    const Expr pass = s_.taps[o_.has_teams ? 1 : 2], turn = s_.taps[o_.has_teams ? 2 : 1];
    Expr row = SizeExpr(turn) << y_shift;
    Expr column = SizeExpr(pass * o_.slots + s_.taps.x) << x_shift;
    if (o_.has_teams) {
      row += member >> x_shift;
      column += member - (member >> x_shift << x_shift);
    }
    s_.taps.where(row < rows);

    // Slots past the end of a row load its last word again. Code 0 changes no sum and no maximum.
    const Expr line = reads[0] + row * job_.in.row;
    const Expr pixel = line + min(column, columns - 1) * job_.in.column;
    const Expr channel = min(SizeExpr(s_.lane), channels_left - 1) * job_.in.channel;
    const Expr all = SizeExpr(-1), none = SizeExpr(0);
    Expr word, kept = is_max() ? all : select(column < columns, all, none);
    if (o_.form == PoolForm::runs) {
      const Expr skew = SizeExpr(line) % wide_bytes;
      word = x(s_.lane, line / wide_bytes + min(column, (skew + columns - 1) / wide_bytes));
      // Keep the bytes of the lane that are in the run: those past its start, and before its end.
      const Expr start = 8 * (cast<int>(skew - column * wide_bytes) - 4 * s_.lane);
      const auto from = [&](const Expr& bit) {
        return SizeExpr(StepExpr(all) << SizeExpr(clamp(bit, 0, 32)));
      };
      kept = from(start) & ~from(start + 8 * cast<int>(columns));
    } else if (o_.form == PoolForm::planes) {
      const Expr wanted = pass * o_.slots;
      const Expr first = min(wanted, cast<int>(reads[4]) - o_.slots), tap = first + s_.taps.x;
      word = x(s_.taps.x, line + channel + StepExpr(cast<int64_t>(first)));
      kept = select(tap >= wanted && tap < cast<int>(columns), all, none);
    } else {
      word = o_.form == PoolForm::bytes ? x(0, pixel + channel) : x(s_.lane, pixel);
    }

    // As in the CPU's sum_pairs, a word is shifted but not masked; totals_of separates the bytes.
    const int bytes = x.type().bytes();
    word = (SizeExpr(word) ^ job_.flip * (bytes == 1 ? 1 : 0x0101'0101)) & kept;
    FuncRef parts = s_.parts(s_.lane, s_.thread, s_.block);
    Totals terms;
    for (int byte = 0; byte < bytes; ++byte) {
      terms.push_back(is_max() ? word << (8 * (bytes - 1 - byte)) : word >> (8 * byte));
    }
    accumulate(parts, terms);
  }

  static Totals values_of(const Halide::FuncRef& f) {
    return f.size() == 1 ? Totals{f} : Halide::Tuple(f).as_vector();
  }

  void accumulate(Halide::FuncRef f, Totals terms) const {
    f = Halide::Tuple(Totals(terms.size(), SizeExpr(0)));
    const Totals old = values_of(f);
    for (size_t i = 0; i < terms.size(); ++i) {
      terms[i] = combine(o_.reduction, old[i], terms[i]);
    }
    f = Halide::Tuple(terms);
  }

  /// A thread's total for each byte of a lane.
  [[nodiscard]] Totals totals_of(const Expr& lane) const {
    Totals totals = values_of(s_.parts(lane, s_.thread, s_.block));
    for (size_t i = 0; i < totals.size() && totals.size() > 1; ++i) {
      if (is_max()) {
        totals[i] = totals[i] >> 24;
      } else if (i + 1 < totals.size()) {
        totals[i] -= totals[i + 1] << 8;
      }
    }
    return totals;
  }

  /// From here on, thread i of a block stands for its window i.
  Totals join_teams() {
    using namespace Halide;
    Totals own = totals_of(s_.lane);
    if (o_.form == PoolForm::runs) {
      own = {SizeExpr(0)};
      for (int lane = 0; lane < wide_lanes; ++lane) {
        for (const Expr& total : totals_of(lane)) {
          own[0] = combine(o_.reduction, own[0], total);
        }
      }
    }
    s_.shared(s_.lane, s_.thread, s_.block) = Tuple(own);
    s_.members = RDom(0, cast<int>(SizeExpr(1) << team_shift_), "member");
    const Expr number =
        (SizeExpr(s_.thread) << job_.window_shift) + (SizeExpr(s_.members.x) << job_.member_shift);
    const Expr thread = unsafe_promise_clamped(cast<int>(number), 0, o_.block_size - 1);
    accumulate(s_.totals(s_.lane, s_.thread, s_.block),
               values_of(s_.shared(s_.lane, thread, s_.block)));
    return values_of(s_.totals(s_.lane, s_.thread, s_.block));
  }

  [[nodiscard]] Expr code_of(const Expr& total, const Expr& bias, const Expr& divisor) const {
    using namespace Halide;
    const Expr sum = cast<int>(total - bias);
    const Expr denominator = job_.denominator * divisor;
    // The estimate needs 10 good bits. Past 256 it saturates the output, however it is corrected.
    const Expr ratio = cast<float>(job_.numerator) / cast<float>(job_.denominator);
    const Expr scaled = cast<float>(sum) * (ratio * fast_inverse(cast<float>(divisor)));
    const Expr estimate = cast<int>(floor(clamp(scaled, -512.0F, 512.0F)));
    const auto rounded = [&](int bits) {
      return corrected(estimate, sum, job_.numerator, cast(UInt(bits), denominator), Int(bits)) +
             cast<int>(job_.out_zero);
    };
    const Expr code = is_max() ? select(job_.remainder_bits == 0, cast<int>(total), rounded(32))
                               : select(job_.remainder_bits == 32, rounded(32), rounded(64));
    return SizeExpr(clamp(code, cast<int>(job_.lowest), cast<int>(job_.highest)));
  }

  void store(const Words& out, const Totals& totals) {
    using namespace Halide;
    const Window w = window_at(s_.thread);
    const Expr cells = is_max() ? SizeExpr(1) : w.down.taps * w.across.taps;
    const Expr divisor =
        is_max() ? cells : select(job_.counts_padding != 0, w.down.padded * w.across.padded, cells);
    s_.writes(s_.thread, s_.block) = {w.out_offset, w.channels_left, cells * job_.zero, divisor};
    const FuncRef writes = s_.writes(s_.thread, s_.block);
    Expr word = SizeExpr(0);
    for (int byte = 0; byte < std::ssize(totals); ++byte) {
      word += code_of(totals[byte], writes[2], writes[3]) << (8 * byte);
    }
    s_.codes(s_.lane, s_.thread, s_.block) = cast(out.type(), word ^ job_.flip * 0x0101'0101);

    const bool by_bytes = o_.form != PoolForm::words;
    s_.stores = RDom(0, pool_group(o_.form), 0, o_.block_size, 0,
                     cast<int>(ceil_div(windows_, block_windows_)), "store");
    const RDom& r = s_.stores;
    const FuncRef at = s_.writes(r.y, r.z);
    s_.stores.where(SizeExpr(r.y) < SizeExpr(block_windows_) && number(r.y, r.z) < windows_);
    if (pool_group(o_.form) > 1) {
      s_.stores.where(SizeExpr(r.x) < SizeExpr(at[1]));
    }
    out(s_.lane, at[0] + SizeExpr(r.x) * job_.out.channel) =
        s_.codes(by_bytes ? Expr(r.x) : s_.lane, r.y, r.z);
  }

  const Job& job_;
  Options o_;
  Expr team_shift_, block_windows_;
  SizeExpr windows_;
  PoolGpuStages s_;
};

}  // namespace sylvite
