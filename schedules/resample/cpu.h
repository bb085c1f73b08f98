#pragma once

#include <Halide.h>

#include <functional>
#include <set>

namespace sylvite::resample {

/// Each width of vector has its own code, so that none needs a mask, and a pixel that fills none is
/// unrolled. The plan shares the work among the threads.
inline void schedule_cpu(Halide::Func out, const Halide::Target& target) {
  using namespace Halide;
  const Var c = out.args()[0];
  const Expr channels = out.output_buffer().width();
  out.never_partition_all();
  for (const int lanes : std::set<int, std::greater<>>{target.natural_vector_size<float>(), 8, 4}) {
    out.specialize(channels >= lanes).vectorize(c, lanes, TailStrategy::ShiftInwards);
  }
  for (const int few : {3, 2, 1}) {
    out.specialize(channels == few).unroll(c);
  }
  out.specialize_fail("a pixel is empty");
}

}  // namespace sylvite::resample
