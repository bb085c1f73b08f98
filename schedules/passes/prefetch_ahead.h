// Gives each vector load of an input a prefetch further along in memory, as a last lowering pass.
//
// Halide's own directive fetches a loop's whole region in a burst, which stalls the loads behind
// it. This changes no value.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>

#include "generators/cache_layout.h"
#include "schedules/passes/prefetch_line.h"

namespace sylvite {

class PrefetchAhead : public Halide::Internal::IRMutator {
 public:
  /// For the loads within loops over `var`. `distance` is in bytes, and may lead past the input.
  /// The pipeline takes the pass over.
  static void add_to(Halide::Pipeline pipeline, const Halide::ImageParam& input,
                     const Halide::Expr& distance, const std::string& var) {
    pipeline.add_custom_lowering_pass(new PrefetchAhead(input.name(), distance, var));
  }

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Stmt visit(const Halide::Internal::For* op) override {
    using namespace Halide;
    using namespace Halide::Internal;
    if (op->name.find("." + var_) == std::string::npos) {  // Lowering may add a suffix.
      return IRMutator::visit(op);
    }
    const ScopedValue<bool> inside(is_inside_, true);
    Stmt loop = IRMutator::visit(op);
    if (loop.same_as(op)) {  // An input that only an extern stage reads has no pointer here.
      return loop;
    }
    const Expr start = reinterpret(UInt(64), Variable::make(Handle(), input_));
    return LetStmt::make(target, start + cast<uint64_t>(distance_), loop);
  }

  Expr visit(const Halide::Internal::Load* op) override {
    using namespace Halide;
    using namespace Halide::Internal;
    const auto* ramp = op->index.as<Ramp>();
    if (!is_inside_ || op->name != input_ || ramp == nullptr || !ramp->base.type().is_scalar()) {
      return IRMutator::visit(op);
    }
    const Expr offset = cast<int64_t>(ramp->base) * op->type.bytes();
    if (last_.defined()) {  // Loads that are seen to share a line share a prefetch.
      const auto past_last = as_const_int(simplify(offset - last_));
      if (past_last.has_value() && *past_last > 0 && *past_last < line_bytes) {
        return op;
      }
    }
    last_ = offset;
    const Expr ahead = Variable::make(UInt(64), target) + cast<uint64_t>(offset);
    return Call::make(op->type, Call::return_second, {prefetch_line(ahead, CacheLevel::l1), op},
                      Call::Intrinsic);
  }

 private:
  static constexpr const char* target = "prefetch.target";

  PrefetchAhead(std::string input, Expr distance, std::string var)
      : input_(std::move(input)), var_(std::move(var)), distance_(std::move(distance)) {}

  std::string input_, var_;
  Expr distance_, last_;
  bool is_inside_ = false;
};

}  // namespace sylvite
