// Instruction selection for interleaving and deinterleaving, as a last lowering pass.
//
// Halide hands LLVM one shuffle of a very wide vector, which becomes two or three times the
// instructions that it needs; shuffles spelt out as Funcs are merged back into the same. This pass
// rewrites them as steps that stay within groups of 16 bytes, each one instruction on every target.
// It changes no value, and leaves alone what it does not recognise.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

namespace sylvite {

/// Shuffles are cheapest within a part of a vector of this size.
inline constexpr int shuffle_group_bytes = 16;

class LaneShuffles : public Halide::Internal::IRMutator {
 public:
  /// Adds the pass to a pipeline, which takes it over. Only three channels depend on the target.
  static void add_to(Halide::Pipeline pipeline, const Halide::Target& target = {}) {
    pipeline.add_custom_lowering_pass(new LaneShuffles(target));
  }

  explicit LaneShuffles(const Halide::Target& target)
      : permutes_bytes_(target.arch != Halide::Target::X86 ||
                        target.natural_vector_size<uint8_t>() > shuffle_group_bytes) {}

 protected:
  using Expr = Halide::Expr;
  using Vectors = std::vector<Expr>;
  using Load = Halide::Internal::Load;
  using Ramp = Halide::Internal::Ramp;
  using Shuffle = Halide::Internal::Shuffle;
  using IRMutator::visit;

  Halide::Internal::Stmt visit(const Halide::Internal::Allocate* op) override {
    const Halide::Internal::ScopedBinding<int> size(sizes_, op->name,
                                                    op->constant_allocation_size());
    return IRMutator::visit(op);
  }

  /// Within its consumer a tile does not change, so a load that has a name may move to its uses.
  Halide::Internal::Stmt visit(const Halide::Internal::ProducerConsumer* op) override {
    const Halide::Internal::ScopedBinding<> consumed(!op->is_producer, consumed_, op->name);
    return IRMutator::visit(op);
  }

  Halide::Internal::Stmt visit(const Halide::Internal::LetStmt* op) override {
    const auto* load = op->value.as<Load>();
    return load != nullptr && consumed_.contains(load->name)
               ? mutate(substitute(op->name, op->value, op->body))
               : IRMutator::visit(op);
  }

  Expr visit(const Load* op) override {
    const auto* ramp = op->index.as<Ramp>();
    const Expr column = ramp != nullptr ? read_column(op, ramp->stride, op->type) : Expr();
    return column.defined() ? column : IRMutator::visit(op);
  }

  Expr visit(const Shuffle* op) override {
    const int count = static_cast<int>(op->vectors.size());
    if (op->is_interleave() && has_network(count, op->vectors[0].type())) {
      return interleave(mutate(op->vectors));
    }
    // Halide turns most strided loads into slices of dense ones.
    const auto* load = op->vectors[0].as<Load>();
    const auto* ramp = load != nullptr ? load->index.as<Ramp>() : nullptr;
    const bool is_strided_load = count == 1 && ramp != nullptr && is_const_one(ramp->stride) &&
                                 op->is_slice() && op->slice_begin() == 0;
    const Expr column = is_strided_load ? read_column(load, op->slice_stride(), op->type) : Expr();
    return column.defined() ? column : IRMutator::visit(op);
  }

  /// Halide finds each row of a tile at int64(y + k) * stride + offset. Multiplied out, the rows
  /// share one product, and k * stride moves out of the loops.
  Expr visit(const Halide::Internal::Add* op) override {
    using namespace Halide::Internal;
    const auto* product = op->type == Halide::Int(64) ? op->a.as<Mul>() : nullptr;
    const auto* row = product != nullptr ? product->a.as<Cast>() : nullptr;
    const auto* sum = row != nullptr ? row->value.as<Add>() : nullptr;
    if (sum != nullptr && sum->type == Halide::Int(32) && is_const(sum->b)) {
      return (Halide::cast(op->type, sum->a) * product->b + op->b) +
             Halide::cast(op->type, sum->b) * product->b;
    }
    return IRMutator::visit(op);
  }

 private:
  static int group_lanes(const Halide::Type& type) {
    return std::min(type.lanes(), shuffle_group_bytes / type.bytes());
  }

  static bool has_network(int channels, const Halide::Type& row) {
    const auto is_power_of_two = [](int n) {
      return n > 1 && std::has_single_bit(static_cast<unsigned>(n));
    };
    return row.is_uint() && is_power_of_two(row.lanes()) &&
           (channels == 3 || is_power_of_two(channels));
  }

  /// The elements at `stride` from the start of `load`, if they are a column of a small tile. The
  /// columns repeat each other's steps, which LLVM merges.
  Expr read_column(const Load* load, const Expr& stride, const Halide::Type& type) const {
    using namespace Halide::Internal;
    const int* size = sizes_.find(load->name);
    const Expr start = load->index.as<Ramp>()->base;
    const auto column = as_const_int(start), columns = as_const_int(stride);
    if (size == nullptr || !column || !columns || *column < 0 || *column >= *columns ||
        *size < *columns * type.lanes() || !is_const_one(load->predicate) ||
        !has_network(static_cast<int>(*columns), type)) {
      return {};
    }
    const int group = group_lanes(type);
    Vectors rows;
    for (int row = 0; row < *columns; ++row) {
      Vectors groups;
      for (int lane = 0; lane < type.lanes(); lane += group) {
        const Expr first = make_const(start.type(), lane * *columns + row * group);
        groups.push_back(Load::make(type.with_lanes(group), load->name,
                                    Ramp::make(first, make_one(start.type()), group), load->image,
                                    load->param, const_true(group), ModulusRemainder()));
      }
      rows.push_back(Shuffle::make_concat(groups));
    }
    return deinterleave(rows)[*column];
  }

  /// Lane i of each group is lane source(i) of the same groups of `a` and `b`, side by side.
  static Expr shuffle(const Expr& a, const Expr& b, const std::function<int(int)>& source) {
    const int lanes = a.type().lanes(), group = group_lanes(a.type());
    std::vector<int> indices(lanes);
    for (int i = 0; i < lanes; ++i) {
      const int from = source(i % group);
      indices[i] = from / group * lanes + i / group * group + from % group;
    }
    return Shuffle::make({a, b}, indices);
  }

  /// Takes turns from the first and the second half of the rows, once for each doubling up to
  /// `factor`. A round rotates the bits of an element's position by one place.
  static Vectors zip(Vectors rows, int factor) {
    const int group = group_lanes(rows[0].type());
    const size_t half = rows.size() / 2;
    for (int done = 1; done < factor; done *= 2) {
      Vectors next;
      for (size_t row = 0; row < half; ++row) {
        for (const int first : {0, group / 2}) {
          next.push_back(shuffle(rows[row], rows[row + half],
                                 [&](int i) { return i % 2 * group + first + i / 2; }));
        }
      }
      rows = next;
    }
    return rows;
  }

  // Three channels: a group's length is no multiple of 3, so in three groups of pixels one channel
  // occupies each lane once. Blends gather a channel, and a permutation puts it in order.

  /// Lane i comes from rows[choice(i)].
  static Expr blend(const Vectors& rows, const std::function<int(int)>& choice) {
    const int group = group_lanes(rows[0].type());
    Expr result = rows[0];
    for (int row = 1; row < 3; ++row) {
      result = shuffle(result, rows[row], [&](int i) { return choice(i) == row ? group + i : i; });
    }
    return result;
  }

  /// Which of three groups of pixels has `channel` in `lane`.
  static int holder(int channel, int lane, int group) {
    return (channel + 2 * lane) * group % 3;  // A power of two is its own inverse modulo 3.
  }

  /// The rounds of zip, for one group of three rows of bytes. The second half of them starts in the
  /// middle of a row. Halves move as words, since LLVM would merge shuffles of bytes.
  static Vectors zip_three(Vectors rows) {
    const Halide::Type bytes = rows[0].type();
    const auto upper = [&](const Expr& row) {
      return reinterpret(bytes, Shuffle::make({reinterpret(Halide::UInt(64, 2), row)}, {1, 1}));
    };
    const auto turns = [](int i) { return i % 2 * shuffle_group_bytes + i / 2; };
    for (int done = 1; done < shuffle_group_bytes; done *= 2) {
      rows = {shuffle(rows[0], upper(rows[1]), turns), shuffle(upper(rows[0]), rows[2], turns),
              shuffle(rows[1], upper(rows[2]), turns)};
    }
    return rows;
  }

  /// Each group of the rows, taken together, holds consecutive pixels.
  [[nodiscard]] Vectors deinterleave(const Vectors& rows) const {
    const int group = group_lanes(rows[0].type());
    if (rows.size() != 3) {
      return zip(rows, group);
    }
    if (!permutes_bytes_ && rows[0].type() == Halide::UInt(8, shuffle_group_bytes)) {
      return zip_three(rows);
    }
    Vectors planes;
    for (int c = 0; c < 3; ++c) {
      const Expr mixed = blend(rows, [&](int i) { return holder(c, i, group); });
      planes.push_back(shuffle(mixed, mixed, [&](int x) { return (3 * x + c) % group; }));
    }
    return planes;
  }

  static Expr interleave(const Vectors& planes) {
    const int channels = static_cast<int>(planes.size());
    const int lanes = planes[0].type().lanes(), group = group_lanes(planes[0].type());
    Vectors rows;
    if (channels != 3) {
      rows = zip(planes, channels);
    } else {
      Vectors mixed;
      for (int c = 0; c < 3; ++c) {
        mixed.push_back(shuffle(planes[c], planes[c],
                                [&](int i) { return (holder(c, i, group) * group + i) / 3; }));
      }
      for (int row = 0; row < 3; ++row) {
        rows.push_back(blend(mixed, [&](int i) { return (row * group + i) % 3; }));
      }
    }
    Vectors groups;
    for (int first = 0; first < lanes; first += group) {
      for (const Expr& row : rows) {
        groups.push_back(Shuffle::make_slice(row, first, 1, group));
      }
    }
    return Shuffle::make_concat(groups);
  }

  bool permutes_bytes_;                 ///< SSE2 has no instruction for it.
  Halide::Internal::Scope<int> sizes_;  ///< Of the allocations, in elements; 0 if not constant.
  Halide::Internal::Scope<> consumed_;
};

}  // namespace sylvite
