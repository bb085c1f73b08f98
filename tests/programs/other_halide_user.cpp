// A program with a Halide pipeline and runtime of its own, beside sylvite's.

#include <HalideRuntime.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <vector>

#include "own_pipeline.h"
#include "sylvite/sylvite.h"

namespace {

int errors = 0, loops = 0;

TEST(OtherHalideUser, KeepsItsHooksAndWeKeepOurs) {
  halide_set_error_handler([](void* /*user_context*/, const char* /*message*/) { ++errors; });
  halide_set_custom_do_par_for(
      [](void* context, halide_task_t task, int min, int size, uint8_t* closure) {
        ++loops;
        return halide_default_do_par_for(context, task, min, size, closure);
      });

  constexpr int64_t size = 4096;
  std::vector<int8_t> signs(size * size);
  std::vector<uint32_t> words(size * size / 32, 1);
  sylvite::unpack_bits(sylvite::View<uint32_t, 1>(words), sylvite::View<int8_t, 1>(signs), -1,
                       sylvite::Context::cpu(2));
  EXPECT_EQ(signs[signs.size() - 32], 1);
  EXPECT_EQ(loops, 0);

  std::array<halide_dimension_t, 2> word_shape = {{{0, 1, 1}, {0, 1, 1}}};
  std::array<halide_dimension_t, 2> sign_shape = {{{0, 32, 1}, {0, 1, 32}}};
  const auto buffer = []<class T>(std::vector<T>& values, auto& shape) {
    halide_buffer_t raw{};
    raw.host = reinterpret_cast<uint8_t*>(values.data());
    raw.type = halide_type_of<T>();
    raw.dimensions = 2;
    raw.dim = shape.data();
    return raw;
  };
  halide_buffer_t in = buffer(words, word_shape), out = buffer(signs, sign_shape);
  EXPECT_EQ(own_pipeline(&in, &out), 0);
  EXPECT_EQ(loops, 1);
  sign_shape[0].extent = 33;
  EXPECT_NE(own_pipeline(&in, &out), 0);
  EXPECT_EQ(errors, 1);
}

}  // namespace
