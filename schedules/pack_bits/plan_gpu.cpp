#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "generators/bit_layout.h"
#include "generators/pack_bits/gpu_layout.h"
#include "kernels/pack_bits.h"
#include "schedules/pack_bits/plan.h"
#include "schedules/plan/gpu_sweep.h"
#include "sylvite/pack_bits.h"

namespace sylvite {
namespace {

using namespace sweeping;
using runtime::Call;
namespace route = routes::pack_bits;

/// An array of values and its packed form: the packed axis, and a region of all the others.
struct Lines {
  Axis along;  ///< Its extent counts values, and its strides are those of values and of words.
  Region others;
  Stride values, words;  ///< Which is the input, and which the output.
  int64_t value_bytes;

  Lines(const AnyConstView& in, const AnyView& out, int axis, Stride values_side)
      : others{static_cast<const std::byte*>(in.data()), static_cast<std::byte*>(out.data()), {}},
        values(values_side),
        words(values == &Axis::in ? &Axis::out : &Axis::in),
        value_bytes((values == &Axis::in ? in.type() : out.type()).bytes) {
    // The stride of a lone position may be anything.
    const auto bytes = [](const auto& view, int i) {
      return (view.extent(i) > 1 ? view.stride(i) : 1) * view.type().bytes;
    };
    for (int i = 0; i < in.rank(); ++i) {
      const int64_t extent = values == &Axis::in ? in.extent(i) : out.extent(i);
      (i == axis ? along : others.axes.emplace_back()) = {extent, bytes(in, i), bytes(out, i)};
    }
    others.simplify(values);
    join_rows();
  }

  [[nodiscard]] bool are_rows() const {
    return along.extent > 1 && along.*values == value_bytes && along.*words == word_bytes;
  }

  /// Whether each row is whole, aligned accesses of the widest kind.
  [[nodiscard]] bool are_wide_rows() const {
    return are_rows() && others.alignment(values) == wide_bytes &&
           along.extent * value_bytes % wide_bytes == 0;
  }

  /// Calls `launch(arrays, sweep)` for each part. Threads follow the values in memory, and each
  /// takes `per_thread` of the `positions` into which the kernel divides the packed axis.
  template <class Launch>
  void sweep(int64_t in_unit, int64_t out_unit, int64_t positions, int64_t per_thread,
             const Launch& launch) const {
    const int64_t spacing = are_rows() ? 128 : 1;
    const auto launch_part = [&](Region& part) {
      const Arrays arrays(part, in_unit, out_unit);
      const auto outer = std::ranges::find_if(part.axes, [&](const Axis& axis) {
        return are_rows() || (along.extent > 1 && std::abs(axis.*values) > std::abs(along.*values));
      });
      const Split split(static_cast<int>(outer - part.axes.begin()), positions, per_thread,
                        spacing);
      part.axes.insert(outer, {positions, 0, 0});
      launch(arrays, sweep_of(arrays, part.axes, split));
    };
    for_each_part(others, launch_part, max_extent / positions);
  }

 private:
  /// Dense rows of whole words are one long row.
  void join_rows() {
    if (!are_rows() || others.axes.empty() || along.extent % word_bits != 0) {
      return;
    }
    const Axis& next = others.axes.front();
    if (next.*values == along.extent * value_bytes &&
        next.*words == along.extent / word_bits * word_bytes &&
        next.extent <= max_extent / 2 / along.extent) {
      along.extent *= next.extent;
      others.axes.erase(others.axes.begin());
    }
  }
};

}  // namespace

void pack_bits_on_gpu(Call& call, const AnyConstView& x, const AnyView& out, int axis,
                      const SignPatterns& patterns, bool zero_is_positive) {
  const Lines lines(x, out, axis, &Axis::in);
  const int64_t count = lines.along.extent, bytes = lines.value_bytes;
  // The kernel loads `load_bytes` at a time as lanes of one type, and stores parts of a word.
  const auto pack = [&]<class Lane, class Part>(auto kernel, Lane, int64_t load_bytes, Part) {
    constexpr int64_t part_bytes = sizeof(Part), parts_in_word = word_bytes / part_bytes;
    const int64_t in_load = load_bytes / bytes, parts = packed_words(count) * parts_in_word;
    lines.sweep(load_bytes, part_bytes, parts, parts_in_word > 1 ? packed_parts_per_thread : 1,
                [&](const Arrays& arrays, const Sweep<uint32_t>& sweep) {
                  run_plan(call, kernel, sweep,
                           arrays.out.view<Part>(parts, lines.along.out / parts_in_word),
                           arrays.in.view<const Lane>(count / in_load, lines.along.in * in_load),
                           static_cast<int32_t>(count), patterns.largest_positive,
                           patterns.negative_zero, zero_is_positive);
                });
  };
  using namespace kernels;
  const bool wide = bytes <= 4 && lines.are_wide_rows() && route::wide_rows.take();
  const auto pack_narrow = [&]<class Pattern>(Pattern type, auto along_rows, auto any_strides) {
    if (lines.are_rows() && route::rows.take()) {
      return pack(along_rows, type, bytes, uint8_t{});
    }
    route::generic.note();
    pack(any_strides, type, bytes, uint32_t{});
  };
  switch (bytes) {
    case 1:
      return wide ? pack(pack_wide_8, uint32_t{}, wide_bytes, uint16_t{})
                  : pack_narrow(uint8_t{}, pack_octets_8, pack_words_8);
    case 2:
      return wide ? pack(pack_wide_16, uint32_t{}, wide_bytes, uint8_t{})
                  : pack_narrow(uint16_t{}, pack_octets_16, pack_words_16);
    case 4:
      return wide ? pack(pack_wide_32, uint32_t{}, wide_bytes, uint8_t{})
                  : pack_narrow(uint32_t{}, pack_octets_32, pack_words_32);
    default:
      return pack_narrow(uint64_t{}, pack_octets_64, pack_words_64);
  }
}

void unpack_bits_on_gpu(Call& call, const AnyConstView& bits, const AnyView& out, int axis) {
  Lines lines(bits, out, axis, &Axis::out);
  const int64_t count = lines.along.extent;
  const auto unpack = [&]<class Lane>(auto kernel, Unpacked form, Lane, int64_t store_bytes) {
    const int64_t along = form == Unpacked::sixteen_along ? wide_bytes : 1;
    const int64_t columns = form == Unpacked::four_across ? word_bytes : 1;
    lines.sweep(word_bytes, store_bytes, count / along, unpacked_per_thread(form),
                [&](Arrays arrays, const Sweep<uint32_t>& sweep) {
                  arrays.in.extend(columns - 1);
                  run_plan(call, kernel, sweep,
                           arrays.out.view<Lane>(count / along, lines.along.out * along),
                           arrays.in.view<const uint32_t>(packed_words(count), lines.along.in));
                });
  };
  Region& others = lines.others;
  if (lines.are_wide_rows() && route::unpack_wide_rows.take()) {
    unpack(kernels::unpack_sixteen_along, Unpacked::sixteen_along, uint32_t{}, wide_bytes);
  } else if (!others.axes.empty() && others.axes[0].out == 1 && others.axes[0].in == word_bytes &&
             others.axes[0].extent % 4 == 0 && others.alignment(&Axis::out, 1) >= 4 &&
             lines.along.out % 4 == 0 && route::unpack_four_columns.take()) {
    others.group_first(4);
    unpack(kernels::unpack_four_across, Unpacked::four_across, uint32_t{}, 4);
  } else {
    route::unpack_generic.note();
    unpack(kernels::unpack_one, Unpacked::one, int8_t{}, 1);
  }
}

}  // namespace sylvite
