#pragma once

#include "sylvite/context.h"

namespace sylvite::layers {

/// The time of arithmetic that takes `with_avx2` there. Vectors of half the width take twice as
/// long.
inline double nanoseconds_on(const Context& context, double with_avx2) {
  const Isa isa = context.isa();
  return isa == Isa::avx2 || isa == Isa::avx512 ? with_avx2 : 2 * with_avx2;
}

}  // namespace sylvite::layers
