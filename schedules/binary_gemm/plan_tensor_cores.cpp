// The extern stage that launches schedules/binary_gemm/tensor_cores.cu.

#include <array>
#include <cstdint>

#include "generators/binary_gemm/tensor_core_layout.h"
#include "generators/bit_layout.h"
#include "runtime/call.h"
#include "schedules/binary_gemm/plan/gpu.h"
#include "tensor_core_image.h"

namespace sylvite {
namespace {

using namespace tensor_cores;

constinit runtime::cuda::Handle library = nullptr;

// NOLINTBEGIN(performance-no-int-to-ptr): Halide keeps device addresses as integers.
Operand operand(const halide_buffer_t& rows) {
  return {.words = reinterpret_cast<const uint32_t*>(rows.device),
          .row_stride = rows.dim[1].stride,
          .word_stride = rows.dim[0].stride,
          .rows = rows.dim[1].extent};
}

void multiply(const runtime::cuda::Queue& queue, const halide_buffer_t& a, const halide_buffer_t& b,
              int32_t depth, const halide_buffer_t& out) {
  Product product{operand(a), operand(b), reinterpret_cast<int32_t*>(out.device), out.dim[1].stride,
                  depth};
  // NOLINTEND(performance-no-int-to-ptr)
  const auto tiles = [&](int64_t side) {
    return ((product.a.rows + side - 1) / side) * ((product.b.rows + side - 1) / side);
  };
  // Large tiles read half as much, if they are well filled and there are enough to go round.
  const bool large = tiles(small_tile) > 3 * tiles(large_tile) &&
                     tiles(large_tile) >= runtime::cuda::open_device(queue.device).multiprocessors;
  std::array<void*, 1> arguments = {&product};
  runtime::cuda::load_once(queue, library, image.data());
  runtime::cuda::launch(queue, library,
                        {.kernel = large ? "large_tiles" : "small_tiles",
                         .blocks = {static_cast<int>(tiles(large ? large_tile : small_tile)), 1, 1},
                         .threads = {block_threads, 1, 1},
                         .shared_bytes = 0,
                         .arguments = arguments.data()});
}

}  // namespace

bool has_tensor_cores(const runtime::cuda::Device& device) {
  // Later GPUs have no such instruction, and a driver cannot load a later toolkit's code.
  return !image.empty() && device.capability >= 80 && device.capability <= 90 &&
         device.driver_major >= toolkit_major;
}

}  // namespace sylvite

extern "C" int sylvite_dots_on_tensor_cores(void* user_context, halide_buffer_t* a,
                                            halide_buffer_t* b, int32_t depth,
                                            halide_buffer_t* out) {
  // It asks nothing more of its inputs than the shapes that they have.
  if (a->is_bounds_query() || b->is_bounds_query() || out->is_bounds_query()) {
    return 0;
  }
  auto& call = *static_cast<sylvite::runtime::Call*>(user_context);
  return call.status_of([&] { sylvite::multiply(call.queue(), *a, *b, depth, *out); });
}
