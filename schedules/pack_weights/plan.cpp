#include "schedules/pack_weights/plan.h"

#include <algorithm>
#include <cstdint>
#include <memory>

#include "kernels/pack_weights.h"
#include "schedules/binary_gemm/plan/gpu.h"
#include "schedules/plan/aligned_bytes.h"

namespace sylvite {

void copy_columns(const Words& from, const View<uint32_t, 2>& out) {
  for (int64_t word = 0; word < out.extent(1); ++word) {
    for (int64_t n = 0; n < out.extent(0); ++n) {
      out(n, word) = from(n, word);
    }
  }
}

Panels fill_panels(runtime::Call& call, const Weights& b, int64_t first, int64_t count,
                   uint32_t* storage) {
  const int column_axis = b.is_transposed() ? 0 : 1;
  const int64_t words = b.words().extent(1 - column_axis);
  const View<uint32_t, 3> panels(storage, {panel_count(count), words, panel_columns});
  const auto fill = [&](int64_t column, const View<uint32_t, 3>& part) {
    routes::pack_weights::generic.note();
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
    if (rest * words <= few_words && routes::pack_weights::few_words.take()) {
      copy_columns(weight_rows(b).slice(0, first + count - rest, rest),
                   {last.data(), {rest, words}, {1, panel_columns}});
    } else {
      fill(count - rest, last.slice(2, 0, rest));
    }
  }
  return panels;
}

std::shared_ptr<const uint32_t> PackedLayout::pack(const Weights& b, int64_t depth,
                                                   const Context& context) {
  constexpr double words_per_nanosecond = 4;
  const int64_t columns = b.columns(), words = packed_words(depth);
  runtime::Call call(context, static_cast<double>(columns * words) / words_per_nanosecond);
  if (columns == 0 || words == 0) {
    return nullptr;
  }
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      const int64_t stride = row_stride(words, Memory::cuda);
      auto rows = std::static_pointer_cast<uint32_t>(
          runtime::cuda::allocate_lasting(context.device(), columns * stride * word_bytes));
      copy_rows_on_gpu(call, b, depth, {rows.get(), {columns, words}, {stride, 1}, Memory::cuda});
      return rows;
    }
  }
  if (prefers_rows(columns, words)) {
    auto rows = share_aligned<uint32_t>(columns * words);
    copy_columns(weight_rows(b), {rows.get(), {columns, words}});
    return rows;
  }
  auto storage = share_aligned<uint32_t>(panel_count(columns) * panel_columns * words);
  fill_panels(call, b, 0, columns, storage.get());
  return storage;
}

void PackedLayout::copy_rows(const PackedWeights& b, const View<uint32_t, 2>& out,
                             const Context& context) {
  if (is_empty(out)) {
    return;
  }
  if constexpr (runtime::has_cuda) {
    if (b.memory() == Memory::cuda) {
      runtime::Call call(context, 0);
      return copy_rows_on_gpu(call, b, b.depth(), out);
    }
  }
  const int64_t words = out.extent(1);
  for (int64_t n = 0; n < b.columns(); ++n) {
    const Words column = weight_rows_in_panel(b, n, 1);
    for (int64_t word = 0; word < words; ++word) {
      out(n, word) = column(0, word);
    }
    out(n, words - 1) &= UINT32_MAX >> (words * word_bits - b.depth());
  }
}

}  // namespace sylvite
