// Runs the GPU suites, then fails if a variant that could have run never did.

#include <array>
#include <iostream>

#include "tests/cuda/gpu_support.h"

int main(int argc, char** argv) {
  using namespace sylvite;
  using test::Gpu;
  testing::InitGoogleMock(&argc, argv);
  const Gpu gpu = test::available_gpu();
  constexpr std::array descriptions = {"none", "real", "OpenCL on the CPU",
                                       "a stub, which runs no kernel"};
  std::cout << "GPU: " << descriptions.at(static_cast<size_t>(gpu)) << '\n';
  if (gpu == Gpu::real || gpu == Gpu::opencl) {
    test::expect_to_run(
        [](std::string_view variant) {
          // Only some builds and devices have these. Their suite checks that they ran.
          return variant.ends_with("/cuda") &&
                 variant.find("tensor_cores") == std::string_view::npos;
        },
        Memory::cuda);
  }
  return RUN_ALL_TESTS();
}
