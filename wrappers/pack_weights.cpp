#include "kernels/pack_weights.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "schedules/binary_gemm/plan/gpu.h"
#include "schedules/pack_weights/plan.h"
#include "schedules/plan/aligned_bytes.h"

namespace sylvite {
namespace {

static_assert(max_depth == max_depth_bits);

/// The words that one thread lays out in a nanosecond, at best.
constexpr double words_per_nanosecond = 4;

/// Copies columns of unpacked `b`, from `first` on, to `out`, which is [column][word] with any
/// strides. It is for columns so few that no kernel would be faster.
void copy_columns(const Weights& b, int64_t first, const View<uint32_t, 2>& out) {
  const Words& from = b.words();
  const int64_t column_stride = from.stride(b.is_transposed() ? 0 : 1);
  const int64_t word_stride = from.stride(b.is_transposed() ? 1 : 0);
  for (int64_t word = 0; word < out.extent(1); ++word) {
    for (int64_t n = 0; n < out.extent(0); ++n) {
      out(n, word) = from.data()[(first + n) * column_stride + word * word_stride];
    }
  }
}

}  // namespace

void check_weights_shape(const Checks& checks, const Weights& b, int64_t depth) {
  if (depth < 0 || depth > max_depth) {
    checks.fail(depth < 0 ? ErrorCode::bad_value : ErrorCode::too_large, "depth is ", depth,
                " but must be from 0 to ", max_depth);
  }
  if (b.packed() != nullptr) {
    if (b.packed()->depth() != depth) {
      checks.fail(ErrorCode::bad_shape, "depth is ", depth, " but b was packed for a depth of ",
                  b.packed()->depth());
    }
    return;
  }
  checks.extents("b", b.words().extents());
  if (b.words().extent(b.is_transposed() ? 1 : 0) != packed_words(depth)) {
    checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(Shape(b.words().extents())),
                " but a depth of ", depth, " needs ", packed_words(depth),
                b.is_transposed() ? " words in each row, as b is transposed"
                                  : " rows of words, as b is not transposed");
  }
}

void check_words(const Checks& checks, const char* name, const Words& words) {
  const int64_t stride = words.extent(0) > 1 && !is_empty(words) ? words.stride(0) : 0;
  if (stride < -max_word_stride || stride > max_word_stride) {
    checks.fail(ErrorCode::too_large, name, " has a row stride of ", stride,
                " words but it must not exceed ", max_word_stride, " in size");
  }
  checks.input({name, words});
}

Panels fill_panels(runtime::Call& call, const Weights& b, int64_t first, int64_t count,
                   uint32_t* storage) {
  const int column_axis = b.is_transposed() ? 0 : 1;
  const int64_t words = b.words().extent(1 - column_axis);
  const View<uint32_t, 3> panels(storage, {panel_count(count), words, panel_columns});
  const auto fill = [&](int64_t column, const View<uint32_t, 3>& part) {
    call.run(b.is_transposed() ? kernels::pack_weights_transposed : kernels::pack_weights,
             runtime::ShapeClass::general,
             b.words().slice(column_axis, first + column, part.extent(0) * part.extent(2)), part);
  };
  const int64_t whole = count / panel_columns;
  if (whole > 0) {
    fill(0, panels.slice(0, 0, whole));
  }
  if (const int64_t rest = count % panel_columns; rest > 0) {
    const View<uint32_t, 3> last = panels.slice(0, whole, 1);
    std::fill_n(last.data(), words * panel_columns, 0);
    constexpr int64_t few_words = 64;
    if (rest * words <= few_words) {
      copy_columns(b, first + count - rest, {last.data(), {rest, words}, {1, panel_columns}});
    } else {
      fill(count - rest, last.slice(2, 0, rest));
    }
  }
  return panels;
}

PackedWeights::PackedWeights(const Weights& b, int64_t depth, const Context& context)
    : columns_(b.columns()), depth_(depth), device_(context.device()), memory_(context.memory()) {
  const Checks checks("PackedWeights", context);
  check_weights_shape(checks, b, depth);
  if (b.packed() != nullptr) {
    checks.place("b", b.packed()->memory(), b.packed()->device());
    words_ = b.packed()->words_;
    return;
  }
  checks.input({"b", b.words()});
  const int64_t words = packed_words(depth);
  runtime::Call call(context, static_cast<double>(columns_ * words) / words_per_nanosecond);
  if (is_empty(b.words())) {
    return;
  }
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      const int64_t stride = PackedLayout::row_stride(words, memory_);
      const auto storage = std::static_pointer_cast<uint32_t>(
          runtime::cuda::allocate_lasting(device_, columns_ * stride * word_bytes));
      copy_rows_on_gpu(call, b, depth, {storage.get(), {columns_, words}, {stride, 1}, memory_});
      words_ = storage;
      return;
    }
  }

  const bool in_rows = prefers_rows(columns_, words);
  std::shared_ptr<uint32_t> storage =
      share_aligned<uint32_t>((in_rows ? columns_ : panel_count(columns_) * panel_columns) * words);
  if (in_rows) {
    copy_columns(b, 0, {storage.get(), {columns_, words}});
  } else {
    fill_panels(call, b, 0, columns_, storage.get());
  }
  words_ = std::move(storage);
}

void PackedWeights::copy_transposed(const View<uint32_t, 2>& out, const Context& context) const {
  const int64_t words = packed_words(depth_);
  Checks checks("PackedWeights::copy_transposed", context);
  checks.place("this", memory_, device_);
  checks.shape({"out", out}, Words::Extents{columns_, words});
  checks.output({"out", out});
  if constexpr (runtime::has_cuda) {
    if (memory_ == Memory::cuda && !is_empty(out)) {
      runtime::Call call(context, 0);
      return copy_rows_on_gpu(call, *this, depth_, out);
    }
  }

  const Words rows = PackedLayout::rows(*this);
  const Panels panels = PackedLayout::panels(*this);
  const bool in_rows = prefers_rows(columns_, words);
  for (int64_t n = 0; n < columns_ && words > 0; ++n) {
    for (int64_t word = 0; word < words; ++word) {
      out(n, word) = in_rows ? rows(n, word) : panels(n / panel_columns, word, n % panel_columns);
    }
    out(n, words - 1) &= UINT32_MAX >> (words * word_bits - depth_);
  }
}

}  // namespace sylvite
