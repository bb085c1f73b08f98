// Gives the stand-in driver an engine that runs OpenCL C on the CPU, through PoCL. A program that
// links this must also link the kernels as OpenCL.

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/cuda/stand_in.h"

namespace sylvite::test::stand_in {
namespace {

void check(cl_int status, std::string_view what) {
  if (status != CL_SUCCESS) {
    std::cerr << "OpenCL error " << status << ": " << what << '\n';
    std::abort();
  }
}

class OpenClEngine : public Engine {
 public:
  void run(const char* text, const Launch& launch, void** arguments) override {
    const Kernel& found = find_kernel(text, launch.kernel);
    cl_kernel kernel = found.kernel;
    for (cl_uint i = 0; i < found.parameters.size(); ++i) {
      const auto [space, bytes] = found.parameters[i];
      const std::string what = "setting an argument of " + launch.kernel;
      if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE) {
        check(clSetKernelArg(kernel, i, bytes, arguments[i]), what);
      } else if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
        check(clSetKernelArg(kernel, i, launch.shared_bytes + 1, nullptr), what);
      } else {
        // PoCL's device shares our addresses, so guard pages work as they do on the CPU.
        check(clSetKernelArgSVMPointer(kernel, i, *static_cast<void**>(arguments[i])), what);
      }
    }
    std::array<size_t, 3> all{}, group{};
    for (size_t axis = 0; axis < all.size(); ++axis) {
      group.at(axis) = launch.threads.at(axis);
      all.at(axis) = group.at(axis) * launch.blocks.at(axis);
    }
    check(clEnqueueNDRangeKernel(queue_, kernel, all.size(), nullptr, all.data(), group.data(), 0,
                                 nullptr, nullptr),
          "launching " + launch.kernel);
    check(clFinish(queue_), "running " + launch.kernel);
  }

 private:
  struct Parameter {
    cl_kernel_arg_address_qualifier space;
    size_t bytes;
  };
  struct Kernel {
    cl_kernel kernel = nullptr;
    std::vector<Parameter> parameters;
  };

  void open() {
    cl_platform_id platform = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr), "no platform; install PoCL");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device_, nullptr), "no CPU device");
    cl_int status = 0;
    context_ = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status, "making a context");
    queue_ = clCreateCommandQueueWithProperties(context_, device_, nullptr, &status);
    check(status, "making a queue");
  }

  cl_program build(const char* text) {
    if (context_ == nullptr) {
      open();
    }
    cl_int status = 0;
    cl_program program = clCreateProgramWithSource(context_, 1, &text, nullptr, &status);
    check(status, "reading a program");
    // Halide calls halide_popcount but does not define it.
    status = clBuildProgram(program, 1, &device_,
                            "-w -cl-kernel-arg-info -Dhalide_popcount=popcount", nullptr, nullptr);
    std::string log(size_t{1} << 16, '\0');
    clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
    check(status, log.substr(0, log.find('\0')));
    return program;
  }

  static Parameter describe(cl_kernel kernel, cl_uint index) {
    Parameter parameter{};
    std::array<char, 64> type{};
    check(clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                             sizeof(parameter.space), &parameter.space, nullptr),
          "reading a parameter");
    check(clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, type.size(), type.data(),
                             nullptr),
          "reading a parameter");
    for (const auto& [name, bytes] : {std::pair{"char", 1},
                                      {"short", 2},
                                      {"int", 4},
                                      {"float", 4},
                                      {"long", 8},
                                      {"double", 8}}) {
      if (std::string_view(type.data()).ends_with(name)) {
        parameter.bytes = bytes;
      }
    }
    return parameter;
  }

  const Kernel& find_kernel(const char* text, const std::string& name) {
    Kernel& found = kernels_[{text, name}];
    if (found.kernel == nullptr) {
      cl_program& program = programs_[text];
      program = program != nullptr ? program : build(text);
      cl_int status = 0;
      found.kernel = clCreateKernel(program, name.c_str(), &status);
      check(status, "finding " + name);
      cl_uint count = 0;
      check(clGetKernelInfo(found.kernel, CL_KERNEL_NUM_ARGS, sizeof(count), &count, nullptr),
            name);
      for (cl_uint index = 0; index < count; ++index) {
        found.parameters.push_back(describe(found.kernel, index));
      }
    }
    return found;
  }

  cl_device_id device_ = nullptr;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  std::map<const char*, cl_program> programs_;
  std::map<std::pair<const char*, std::string>, Kernel> kernels_;
};

[[maybe_unused]] const bool installed = [] {
  sylvite_stand_in_state()->engine = std::make_unique<OpenClEngine>();
  return true;
}();

}  // namespace
}  // namespace sylvite::test::stand_in
