// Prefetches a list of addresses while a kernel computes, as a last lowering pass.
//
// Halide's own directive fetches only what the same call will read. This fetches what a later call
// will, so that the wait for memory falls within arithmetic. It changes no value.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>
#include <vector>

#include "generators/cache_layout.h"
#include "schedules/passes/prefetch_line.h"

namespace sylvite {

class PrefetchList : public Halide::Internal::IRMutator {
 public:
  /// Each pass of a serial loop over `var` fetches `bytes` at the next of `addresses`, while they
  /// last. The pipeline takes the pass over.
  static void add_to(Halide::Pipeline pipeline, const Halide::ImageParam& addresses, int bytes,
                     const std::string& var) {
    pipeline.add_custom_lowering_pass(new PrefetchList(addresses.parameter(), bytes, var));
  }

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  /// The cursor lives as long as the outermost stage.
  Stmt visit(const Halide::Internal::ProducerConsumer* op) override {
    using namespace Halide;
    using namespace Halide::Internal;
    if (has_cursor_) {
      return IRMutator::visit(op);
    }
    const ScopedValue<bool> inside(has_cursor_, true);
    // The pipeline never reads the list, so it has not unpacked its descriptor.
    const Expr buffer =
        Variable::make(type_of<halide_buffer_t*>(), addresses_.name() + ".buffer", addresses_);
    Stmt body = Block::make(set_cursor(0), IRMutator::visit(op));
    body = Allocate::make(cursor, Int(32), MemoryType::Register, {1}, const_true(), body);
    body = LetStmt::make(list, Call::make(Handle(), Call::buffer_get_host, {buffer}, Call::Extern),
                         body);
    return LetStmt::make(
        length, Call::make(Int(32), Call::buffer_get_extent, {buffer, 0}, Call::Extern), body);
  }

  Stmt visit(const Halide::Internal::For* op) override {
    using namespace Halide::Internal;
    if (!op->name.ends_with("." + var_)) {
      return IRMutator::visit(op);
    }
    return For::make(op->name, op->min, op->extent, op->for_type, op->partition_policy,
                     op->device_api, Block::make(fetch_next(), op->body));
  }

 private:
  static constexpr const char *cursor = "prefetch.cursor", *list = "prefetch.list",
                              *length = "prefetch.length";

  PrefetchList(Halide::Parameter addresses, int bytes, std::string var)
      : addresses_(std::move(addresses)), bytes_(bytes), var_(std::move(var)) {}

  static Expr load(Halide::Type type, const char* name, const Expr& index) {
    return Halide::Internal::Load::make(type, name, index, {}, {}, Halide::Internal::const_true(),
                                        {});
  }

  static Stmt set_cursor(const Expr& value) {
    return Halide::Internal::Store::make(cursor, value, 0, {}, Halide::Internal::const_true(), {});
  }

  [[nodiscard]] Stmt fetch_next() const {
    using namespace Halide;
    using namespace Halide::Internal;
    const Expr next = load(Int(32), cursor, 0);
    const Expr address = Variable::make(UInt(64), "prefetch.address");
    std::vector<Stmt> steps;
    for (int offset = 0; offset < bytes_; offset += line_bytes) {
      steps.push_back(Evaluate::make(prefetch_line(address + offset, CacheLevel::l2)));
    }
    steps.push_back(set_cursor(next + 1));
    return IfThenElse::make(
        next < Variable::make(Int(32), length),
        LetStmt::make("prefetch.address", load(UInt(64), list, next), Block::make(steps)));
  }

  Halide::Parameter addresses_;
  int bytes_;
  std::string var_;
  bool has_cursor_ = false;
};

}  // namespace sylvite
