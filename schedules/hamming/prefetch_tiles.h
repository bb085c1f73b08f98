// Prefetches an input that a loop reads a tile at a time, as a last lowering pass.
//
// PrefetchAhead follows each load, and so jumps among the rows of a tile as they do. Memory is
// faster when it is asked for lines in the order of their addresses. This changes no value.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>
#include <vector>

#include "generators/cache_layout.h"
#include "generators/hamming/layout.h"
#include "schedules/passes/prefetch_line.h"

namespace sylvite {

class PrefetchTiles : public Halide::Internal::IRMutator {
 public:
  /// Pass i of the loop over `var` fetches `bytes` from start + i * bytes in the input, for each of
  /// the `starts`. They may lead past its end. The pipeline takes the pass over.
  static void add_to(Halide::Pipeline pipeline, const Halide::ImageParam& input,
                     const std::vector<Halide::Expr>& starts, const Halide::Expr& bytes,
                     const std::string& var) {
    pipeline.add_custom_lowering_pass(new PrefetchTiles(input.name(), starts, bytes, var));
  }

 protected:
  using Expr = Halide::Expr;
  using Stmt = Halide::Internal::Stmt;
  using IRMutator::visit;

  Stmt visit(const Halide::Internal::For* op) override {
    using namespace Halide;
    using namespace Halide::Internal;
    if (!op->name.ends_with("." + var_)) {
      return IRMutator::visit(op);
    }
    const auto variable = [](const std::string& name) {
      return cast<int64_t>(Variable::make(Int(32), name));
    };
    const Expr input = reinterpret(UInt(64), Variable::make(Handle(), input_));
    const Expr offset = variable(op->name) * bytes_ + variable(line) * line_bytes;
    const auto constant_bytes = as_const_int(simplify(bytes_));
    const bool finds_pages = constant_bytes.has_value() && scan_page_bytes % *constant_bytes == 0;
    std::vector<Stmt> fetches, pages;
    for (const Expr& start : starts_) {
      const Expr address = input + cast<uint64_t>(start + offset);
      fetches.push_back(Evaluate::make(prefetch_line(address, CacheLevel::l1)));
      const Expr far =
          input + cast<uint64_t>(start + variable(op->name) * bytes_ + page_lead_bytes);
      const Expr starts_page = cast<int32_t>(far & (scan_page_bytes - 1)) < bytes_;
      pages.push_back(
          IfThenElse::make(starts_page, Evaluate::make(prefetch_line(far, CacheLevel::l2))));
    }
    const Stmt lines = For::make(line, 0, (bytes_ + line_bytes - 1) / line_bytes, ForType::Serial,
                                 Partition::Never, op->device_api, Block::make(fetches));
    return For::make(
        op->name, op->min, op->extent, op->for_type, op->partition_policy, op->device_api,
        Block::make({finds_pages ? Block::make(pages) : Evaluate::make(0), lines, op->body}));
  }

 private:
  static constexpr const char* line = "prefetch.line";

  PrefetchTiles(std::string input, std::vector<Expr> starts, Expr bytes, std::string var)
      : input_(std::move(input)),
        var_(std::move(var)),
        starts_(std::move(starts)),
        bytes_(std::move(bytes)) {}

  std::string input_, var_;
  std::vector<Expr> starts_;
  Expr bytes_;
};

}  // namespace sylvite
