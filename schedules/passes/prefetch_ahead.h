// Gives each vector load or store of an array a prefetch further along in memory, as a last lowering pass.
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
  static void add_to(Halide::Pipeline pipeline, const Halide::OutputImageParam& input,
                     const Halide::Expr& distance, const std::string& var, CacheLevel level = CacheLevel::l1) {
    pipeline.add_custom_lowering_pass(new PrefetchAhead(input.name(), distance, var, level));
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
    return LetStmt::make(target(), start + cast<uint64_t>(distance_), loop);
  }

  Expr visit(const Halide::Internal::Load* op) override {
    using Halide::Internal::Call;
    const Expr fetch = fetch_for(op->name, op->index, op->type);
    return fetch.defined() ? Call::make(op->type, Call::return_second, {fetch, op}, Call::Intrinsic)
                           : IRMutator::visit(op);
  }

  Stmt visit(const Halide::Internal::Store* op) override {
    using namespace Halide::Internal;
    const Expr fetch = fetch_for(op->name, op->index, op->value.type());
    const Stmt store = IRMutator::visit(op);
    return fetch.defined() ? Block::make(Evaluate::make(fetch), store) : store;
  }

 private:
  PrefetchAhead(std::string input, Expr distance, std::string var, CacheLevel level)
      : input_(std::move(input)), var_(std::move(var)), distance_(std::move(distance)), level_(level) {}

  [[nodiscard]] std::string target() const { return input_ + ".prefetch_target"; }

  /// Undefined if the access needs none.
  Expr fetch_for(const std::string& array, const Expr& index, Halide::Type type) {
    using namespace Halide;
    using namespace Halide::Internal;
    const auto* ramp = index.as<Ramp>();
    if (!is_inside_ || array != input_ || ramp == nullptr || !ramp->base.type().is_scalar()) {
      return {};
    }
    const Expr offset = cast<int64_t>(ramp->base) * type.bytes();
    if (last_.defined()) {  // Accesses that are seen to share a line share a prefetch.
      const auto past_last = as_const_int(simplify(offset - last_));
      if (past_last.has_value() && *past_last > 0 && *past_last < line_bytes) {
        return {};
      }
    }
    last_ = offset;
    return prefetch_line(Variable::make(UInt(64), target()) + cast<uint64_t>(offset), level_);
  }

  std::string input_, var_;
  Expr distance_, last_;
  CacheLevel level_;
  bool is_inside_ = false;
};

}  // namespace sylvite
