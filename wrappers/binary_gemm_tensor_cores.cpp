// The extern stage that launches schedules/binary_gemm_tensor_cores.cu.

#include <array>
#include <cstdint>

#include "generators/tensor_core_layout.h"
#include "runtime/call.h"
#include "tensor_core_image.h"
#include "wrappers/binary_gemm_gpu.h"

namespace sylvite {
namespace {

using namespace tensor_cores;

constinit runtime::cuda::Handle library = nullptr;

template <class T>
T* data(const halide_buffer_t* buffer, bool present = true) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Halide keeps device addresses as integers.
  return present ? reinterpret_cast<T*>(buffer->device) : nullptr;
}

Operand operand(const halide_buffer_t* rows) {
  return {.words = data<const uint32_t>(rows),
          .row_stride = rows->dim[1].stride,
          .word_stride = rows->dim[0].stride,
          .rows = rows->dim[1].extent};
}

Product plain_product(const halide_buffer_t* a, const halide_buffer_t* b, int32_t depth,
                      const halide_buffer_t* out) {
  return {.a = operand(a),
          .b = operand(b),
          .out = data<void>(out),
          .out_stride = out->dim[1].stride,
          .depth = depth};
}

int multiply(void* user_context, Product product, const char* large_kernel,
             const char* small_kernel) {
  // A bounds query, which needs no answer: the stage reads its inputs as they are.
  if (product.a.words == nullptr || product.out == nullptr) {
    return 0;
  }
  auto& call = *static_cast<runtime::Call*>(user_context);
  return call.status_of([&] {
    const auto tiles = [&](int64_t side) {
      return static_cast<int>(((product.a.rows + side - 1) / side) *
                              ((product.b.rows + side - 1) / side));
    };
    // Large tiles read half as much, if they are well filled and there are enough to go round.
    const bool large =
        tiles(small_tile) / 3 > tiles(large_tile) &&
        tiles(large_tile) >= runtime::cuda::open_device(call.queue().device).multiprocessors;
    std::array<void*, 1> arguments = {&product};
    runtime::cuda::load_once(call.queue(), library, image.data());
    runtime::cuda::launch(call.queue(), library,
                          {.kernel = large ? large_kernel : small_kernel,
                           .blocks = {tiles(large ? large_tile : small_tile), 1, 1},
                           .threads = {block_threads, 1, 1},
                           .shared_bytes = 0,
                           .arguments = arguments.data()});
  });
}

}  // namespace

bool has_tensor_cores(const runtime::cuda::Device& device) {
  // Later GPUs have no such instruction, and a driver cannot load a later toolkit's code.
  return !image.empty() && device.capability >= 80 && device.capability <= 90 &&
         device.driver_major >= toolkit_major;
}

// Each takes the arguments of its kernel, and is named after the type of its output.
extern "C" {

int sylvite_tensor_core_gemm_int32_t(void* user_context, halide_buffer_t* a, halide_buffer_t* b,
                                     int32_t depth, halide_buffer_t* out) {
  return multiply(user_context, plain_product(a, b, depth, out), "i32_large", "i32_small");
}

int sylvite_tensor_core_gemm_int16_t(void* user_context, halide_buffer_t* a, halide_buffer_t* b,
                                     int32_t depth, halide_buffer_t* row_scale,
                                     halide_buffer_t* out) {
  Product product = plain_product(a, b, depth, out);
  product.row_scale = data<const float>(row_scale);
  return multiply(user_context, product, "q8_8_large", "q8_8_small");
}

int sylvite_tensor_core_gemm_float(void* user_context, halide_buffer_t* a, halide_buffer_t* b,
                                   int32_t depth, bool has_row_scale, halide_buffer_t* row_scale,
                                   bool has_column_scale, halide_buffer_t* column_scale,
                                   bool has_bias, halide_buffer_t* bias, bool accumulate,
                                   halide_buffer_t* /*previous*/, halide_buffer_t* out) {
  Product product = plain_product(a, b, depth, out);
  product.row_scale = data<const float>(row_scale, has_row_scale);
  product.column_scale = data<const float>(column_scale, has_column_scale);
  product.bias = data<const float>(bias, has_bias);
  product.accumulate = accumulate;
  return multiply(user_context, product, "f32_large", "f32_small");
}

}  // extern "C"
}  // namespace sylvite
