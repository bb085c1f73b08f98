// Lets the threads of a GPU block keep sums in registers from one barrier to the next.
//
// A stage must be computed at the block for its inputs to be staged in shared memory, and Halide
// then sizes it for the whole block. Stored in registers, that gives every thread a private copy of
// it all, of which the thread touches only its own tile. This pass shrinks the copy to that tile.
#pragma once

#include <Halide.h>

#include <map>
#include <string>
#include <utility>

namespace sylvite {

/// Each thread's tile must be `size` adjacent elements of `stage`, and every loop over it unrolled.
class KeepTileInRegisters : public Halide::Internal::IRMutator {
 public:
  KeepTileInRegisters(const Halide::Func& stage, int size) : name_(stage.name()), size_(size) {}

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Stmt visit(const Halide::Internal::LetStmt* op) override {
    origin_.lets[op->name] = op->value;
    return IRMutator::visit(op);
  }

  Expr visit(const Halide::Internal::Let* op) override {
    origin_.lets[op->name] = op->value;
    return IRMutator::visit(op);
  }

  Stmt visit(const Halide::Internal::Allocate* op) override {
    return !is_stage(op->name)
               ? IRMutator::visit(op)
               : Halide::Internal::Allocate::make(op->name, op->type, op->memory_type, {size_},
                                                  op->condition, mutate(op->body));
  }

  Expr visit(const Halide::Internal::Load* op) override {
    return !is_stage(op->name)
               ? IRMutator::visit(op)
               : Halide::Internal::Load::make(op->type, op->name, within_tile(op->index), {}, {},
                                              op->predicate, {});
  }

  Stmt visit(const Halide::Internal::Store* op) override {
    return !is_stage(op->name)
               ? IRMutator::visit(op)
               : Halide::Internal::Store::make(op->name, mutate(op->value), within_tile(op->index),
                                               {}, op->predicate, {});
  }

 private:
  /// An expression's value when every loop is at 0, as it is in the first thread.
  struct AtOrigin : IRMutator {
    std::map<std::string, Expr> lets;

   protected:
    using IRMutator::visit;
    Expr visit(const Halide::Internal::Variable* op) override {
      const auto found = lets.find(op->name);
      return found == lets.end() ? Halide::Internal::make_zero(op->type) : mutate(found->second);
    }
  };

  /// Halide numbers the allocations of a kernel.
  [[nodiscard]] bool is_stage(const std::string& name) const {
    return name.starts_with(name_ + ".");
  }

  Expr within_tile(const Expr& index) {
    const auto first =
        Halide::Internal::as_const_int(Halide::Internal::simplify(origin_.mutate(index)));
    _halide_user_assert(first && *first >= 0 && *first < size_)
        << name_ << " is not accessed tile by tile: " << index << "\n";
    return static_cast<int>(first.value_or(0));
  }

  std::string name_;
  int size_;
  AtOrigin origin_;
};

}  // namespace sylvite
