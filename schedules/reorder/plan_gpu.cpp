// A permutation on a GPU: one launch of a tiled transposition, or of a copy between any strides.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "generators/gpu/grid_layout.h"
#include "generators/reorder/gpu_layout.h"
#include "kernels/reorder.h"
#include "schedules/plan/gpu_sweep.h"
#include "schedules/reorder/plan.h"

namespace sylvite {
namespace {

using namespace sweeping;
using runtime::Call;

/// Tiles move elements up to this size. Larger ones fill whole sectors without them.
constexpr int64_t max_tiled_bytes = 4;

/// Groups the bytes of a region into the largest units that both arrays hold in one aligned piece.
/// Its first axis counts bytes that follow each other in both, if it has any. Returns their size.
int64_t group_bytes(Region& region) {
  if (region.axes.empty() || region.axes[0].in != 1 || region.axes[0].out != 1) {
    return 1;
  }
  const int64_t unit = std::gcd(region.axes[0].extent, std::min(region.alignment(&Axis::in, 1),
                                                                region.alignment(&Axis::out, 1)));
  region.group_first(unit);
  return unit;
}

void copy_strided(Call& call, Region& region, int64_t unit) {
  if (region.axes.empty()) {
    region.axes.emplace_back();
  }
  const Arrays arrays(region, unit, unit);
  const Split split = best_split(region.axes, copies_per_thread(static_cast<int>(unit)), unit);
  const auto launch = [&]<class Lane>(Lane /*type*/, auto kernel) {
    run_plan(call, kernel, sweep_of(arrays, region.axes, split), arrays.out.view<Lane>(),
             arrays.in.view<const Lane>());
  };
  switch (unit) {
    case 1:
      return launch(uint8_t{}, kernels::copy_strided_8);
    case 2:
      return launch(uint16_t{}, kernels::copy_strided_16);
    case 4:
      return launch(uint32_t{}, kernels::copy_strided_32);
    case 8:
      return launch(uint64_t{}, kernels::copy_strided_64);
    default:
      return launch(uint32_t{}, kernels::copy_strided_128);
  }
}

/// The rows or columns of a matrix: an axis, and one that continues it in one array.
struct JoinedAxes {
  Axis inner, outer;

  [[nodiscard]] int64_t extent() const { return inner.extent * outer.extent; }

  /// Takes from `others` the axis that continues this side along `stride`, if there is one.
  void extend(std::vector<Axis>& others, Stride stride) {
    const auto next = std::ranges::find(others, inner.extent * inner.*stride, stride);
    if (next != others.end()) {
      outer = *next;
      others.erase(next);
    }
  }
};

/// The output runs along x and the input along y.
struct Matrices {
  JoinedAxes x, y;
  std::vector<Axis> batch;
};

std::optional<Matrices> as_matrices(std::vector<Axis> axes) {
  const auto nearest = std::ranges::min_element(
      axes, {}, [](const Axis& axis) { return axis.in == 0 ? INT64_MAX : std::abs(axis.in); });
  if (axes.empty() || !is_nearer(*nearest, axes.front())) {
    return {};
  }
  JoinedAxes x{axes.front(), {}}, y{*nearest, {}};
  axes.erase(nearest);
  axes.erase(axes.begin());
  // The channels of a filter continue both sides. The shorter needs them more.
  if (x.extent() < y.extent()) {
    x.extend(axes, &Axis::out);
    y.extend(axes, &Axis::in);
  } else {
    y.extend(axes, &Axis::in);
    x.extend(axes, &Axis::out);
  }
  return Matrices{x, y, std::move(axes)};
}

/// Whether each row of both arrays is whole, aligned 32-bit words.
bool has_rows_of_words(const Region& region, const Matrices& matrices, int64_t unit) {
  const auto& [x, y, batch] = matrices;
  int64_t bits = x.inner.in | x.outer.in | y.inner.out | y.outer.out;
  bits |= x.extent() * unit | y.extent() * unit;
  for (const Axis& axis : batch) {
    bits |= axis.in | axis.out;
  }
  const auto addresses =
      reinterpret_cast<uintptr_t>(region.in) | reinterpret_cast<uintptr_t>(region.out);
  return x.inner.out == unit && y.inner.in == unit && bits % 4 == 0 && addresses % 4 == 0;
}

/// A tile of `area` elements, as square as it can be without being twice too wide or too high.
std::array<int64_t, 2> tile_for(const Matrices& matrices, int64_t area) {
  const auto covering = [](const JoinedAxes& side) {
    return std::max<int64_t>(
        slot_rows, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(side.extent()))));
  };
  const int64_t square = int64_t{1} << std::bit_width(static_cast<uint64_t>(area)) / 2;
  const int64_t width =
      std::min(covering(matrices.x), std::max(square, area / covering(matrices.y)));
  return {width, area / width};
}

/// If tiles would be emptier than this, a strided copy is faster. It suffers most where each thread
/// of a warp needs a cache line of its own.
double min_tile_fill(const Matrices& matrices) {
  return std::min(matrices.x.extent(), matrices.y.extent()) >= 32 ? 0.2 : 0.4;
}

/// Returns false, having done nothing, if the matrices are too small for tiles.
bool transpose_tiles(Call& call, const Region& region, Matrices& matrices, int64_t unit) {
  const int64_t word_size = has_rows_of_words(region, matrices, unit) ? 4 : unit;
  const int64_t packed = word_size / unit;
  const auto side = [&](const JoinedAxes& axes, Stride along, Stride across, int64_t tile) {
    const auto& [inner, outer] = axes;
    return Side<uint32_t>{word(axes.extent() - 1),
                          word(inner.*along / unit),
                          word(inner.*across / word_size),
                          word((outer.*across - inner.extent * inner.*across) / word_size),
                          reciprocal_of(inner.extent),
                          word(std::countr_zero(word(tile)))};
  };
  auto& [x, y, batch] = matrices;
  const auto [width, height] = tile_for(matrices, packed * tile_slots * slot_rows);
  const int64_t tiles_along_x = ceil_div(x.extent(), width);
  const int64_t tiles = tiles_along_x * ceil_div(y.extent(), height);
  if (static_cast<double>(x.extent() * y.extent()) <
          min_tile_fill(matrices) * static_cast<double>(tiles * width * height) ||
      !routes::reorder::tiles.take()) {
    return false;
  }
  batch.insert(batch.begin(), Axis{tiles});
  const Arrays arrays(region, word_size, word_size);
  const Transposition<uint32_t> plan{
      side(x, &Axis::out, &Axis::in, width), side(y, &Axis::in, &Axis::out, height),
      arrays.walk(batch, {1}), word(tiles_along_x), reciprocal_of(tiles_along_x)};
  const auto launch = [&]<class Word>(Word /*type*/, auto kernel) {
    run_plan(call, kernel, plan, arrays.out.view<Word>(), arrays.in.view<const Word>());
  };
  if (word_size == 4) {
    constexpr std::array by_size = {kernels::transpose_tiles_8x4, kernels::transpose_tiles_16x2,
                                    kernels::transpose_tiles_32};
    launch(uint32_t{}, by_size[unit / 2]);
  } else if (word_size == 2) {
    launch(uint16_t{}, kernels::transpose_tiles_16);
  } else {
    launch(uint8_t{}, kernels::transpose_tiles_8);
  }
  return true;
}

/// A thread for each byte.
void copy_generic(Call& call, Region part) {
  routes::reorder::generic.note();
  // If no axes were joined there is one too many. The first then counts an element's few bytes.
  Axis bytes;
  if (std::ssize(part.axes) > generic_rank) {
    bytes = part.axes.front();
    part.axes.erase(part.axes.begin());
  }
  part.axes.resize(generic_rank);
  for_each_part(
      std::move(part),
      [&](const Region& grid) {
        std::array<int64_t, generic_rank> extents{}, in{}, out{};
        for (int i = 0; i < generic_rank; ++i) {
          const Axis& axis = grid.axes[generic_rank - 1 - i];
          extents[i] = axis.extent;
          in[i] = axis.in;
          out[i] = axis.out;
        }
        for (int64_t i = 0; i < bytes.extent; ++i) {
          const auto* from = reinterpret_cast<const uint8_t*>(grid.in + i * bytes.in);
          auto* to = reinterpret_cast<uint8_t*>(grid.out + i * bytes.out);
          call.run(kernels::permute_generic_gpu, runtime::ShapeClass::general,
                   View<const uint8_t, generic_rank>(from, extents, in, Memory::cuda),
                   View<uint8_t, generic_rank>(to, extents, out, Memory::cuda));
        }
      },
      max_grid_size);
}

void copy_part(Call& call, Region part) {
  part.simplify(&Axis::out);
  // Tiles need the sweep, which takes the matrices that they turn down.
  if (!routes::reorder::sweep.is_on()) {
    return copy_generic(call, std::move(part));
  }
  const int64_t unit = group_bytes(part);
  auto matrices = unit <= max_tiled_bytes ? as_matrices(part.axes) : std::nullopt;
  if (!matrices.has_value() || !transpose_tiles(call, part, *matrices, unit)) {
    routes::reorder::sweep.note();
    copy_strided(call, part, unit);
  }
}

}  // namespace

void permute_on_gpu(Call& call, const AnyConstView& x, const AnyView& out, const Shape& axes) {
  const int64_t bytes = out.type().bytes;
  Region whole{static_cast<const std::byte*>(x.data()), static_cast<std::byte*>(out.data()), {}};
  whole.axes.reserve(max_walk_rank);
  whole.axes.push_back({bytes, 1, 1});
  for (int axis = 0; axis < out.rank(); ++axis) {
    if (out.extent(axis) > 1) {
      whole.axes.push_back({out.extent(axis), x.stride(static_cast<int>(axes[axis])) * bytes,
                            out.stride(axis) * bytes});
    }
  }
  whole.simplify(&Axis::out);

  // A few odd bytes at the end of a long dense copy must not make every access narrow.
  constexpr int64_t worth_a_second_launch = 1 << 22;
  if (whole.axes.size() == 1 && whole.axes[0].in == 1 && whole.axes[0].out == 1 &&
      whole.axes[0].extent >= worth_a_second_launch && whole.axes[0].extent % wide_bytes != 0) {
    const int64_t odd = whole.axes[0].extent % wide_bytes, even = whole.axes[0].extent -= odd;
    copy_part(call, {whole.in + even, whole.out + even, {{odd, 1, 1}}});
  }
  for_each_part(std::move(whole), [&](Region& part) { copy_part(call, std::move(part)); });
}

}  // namespace sylvite
