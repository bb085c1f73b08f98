// Copies runs of bytes inside a few loops.
#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/call.h"
#include "sylvite/view.h"

namespace sylvite::reordering {

/// memcpy aligns its stores, and has the widest vectors that the CPU does. From 2 KiB on, glibc's
/// may be a string instruction, which on Zen 3 beats only the baseline's loop.
inline bool suits_memcpy(int64_t run, Isa isa) {
  return isa == Isa::baseline ? run >= 256 : run >= 512 && run <= 2048;
}

/// Whether memcpy is faster than a kernel for so many runs of this length.
inline bool prefers_memcpy(int64_t runs, int64_t run, Isa isa) {
  // A kernel takes as long to check its arguments as memcpy does to copy this many short runs.
  constexpr int64_t few_runs = 8;
  return runs <= few_runs || suits_memcpy(run, isa);
}

template <int Axis, int Rank>
void memcpy_each_run(const View<const uint8_t, Rank>& in, const View<uint8_t, Rank>& out,
                     const uint8_t* from, uint8_t* to) {
  if constexpr (Axis == Rank - 1) {
    std::memcpy(to, from, static_cast<size_t>(out.extent(Axis)));
  } else {
    for (int64_t i = 0; i < out.extent(Axis); ++i) {
      memcpy_each_run<Axis + 1>(in, out, from + i * in.stride(Axis), to + i * out.stride(Axis));
    }
  }
}

/// The last axis counts the bytes of a run.
template <int Rank>
void memcpy_runs(const View<const uint8_t, Rank>& in, const View<uint8_t, Rank>& out) {
  memcpy_each_run<0>(in, out, in.data(), out.data());
}

/// The same by memcpy or by `kernel`, whichever is faster.
template <class Kernel, int Rank>
void copy_runs(runtime::Call& call, Kernel kernel, const View<const uint8_t, Rank>& in,
               const View<uint8_t, Rank>& out) {
  int64_t runs = 1;
  for (int axis = 0; axis < Rank - 1; ++axis) {
    runs *= out.extent(axis);
  }
  if (prefers_memcpy(runs, out.extent(Rank - 1), call.isa())) {
    memcpy_runs(in, out);
  } else {
    call.run(kernel, runtime::ShapeClass::general, in, out);
  }
}

}  // namespace sylvite::reordering
