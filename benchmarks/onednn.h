// What it takes to time one of oneDNN's primitives.
#pragma once

#include <initializer_list>
#include <oneapi/dnnl/dnnl.hpp>

#include "benchmarks/contest.h"
#include "sylvite/view.h"

namespace sylvite::benchmarks {

/// A plan does not keep its engine alive.
inline const dnnl::engine& onednn_cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// Floats in the layout [N, H, W, C].
inline dnnl::memory::desc onednn_images(const Shape& shape) {
  return {{shape[0], shape[3], shape[1], shape[2]},
          dnnl::memory::data_type::f32,
          dnnl::memory::format_tag::nhwc};
}

/// Runs `plan` on arrays in the layouts that it asks for. `inputs` and `output` are DNNL_ARG
/// constants. Throws if it leaves the output as it was.
Work onednn_work(const dnnl::primitive_desc& plan, std::initializer_list<int> inputs,
                 int output = DNNL_ARG_DST);

}  // namespace sylvite::benchmarks
