#include <algorithm>
#include <cstring>
#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "sylvite/reorder.h"
#include "tests/cases/reorder/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::GuardedArray;
using cases::PermuteSpec;

constexpr auto permutation = case_of<cases::PermuteCase, PermuteSpec>;

size_t bytes_of(const PermuteSpec& spec) {
  return static_cast<size_t>(elements(spec.shape) * spec.type.bytes);
}

/// oneDNN with its primitive made beforehand. It has reorders for elements of 1 and 4 bytes on
/// every CPU.
Rival onednn(const PermuteSpec& spec) {
  const auto prepare = [spec]() -> Work {
    const Shape shape = permute_shape(spec.shape, spec.axes);
    const auto in = std::make_shared<GuardedArray>(spec.type, spec.shape, spec.in_placement);
    const auto out = std::make_shared<GuardedArray>(spec.type, shape, spec.out_placement);
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    const auto describe = [&](const GuardedArray& array, const Shape& steps) {
      using DataType = dnnl::memory::data_type;
      const dnnl::memory::desc layout({shape.begin(), shape.end()},
                                      spec.type.bytes == 1 ? DataType::u8 : DataType::f32,
                                      dnnl::memory::dims(steps.begin(), steps.end()));
      return dnnl::memory(layout, engine, array.any().data());
    };
    Shape strides;
    for (const int64_t axis : spec.axes) {
      strides.push_back(in->any().stride(static_cast<int>(axis)));
    }
    const dnnl::memory from = describe(*in, strides);
    const dnnl::memory to = describe(*out, out->any().strides());
    const std::unordered_map<int, dnnl::memory> arguments = {{DNNL_ARG_FROM, from},
                                                             {DNNL_ARG_TO, to}};
    const Work work = [in, out, copy = dnnl::reorder(from, to), stream = dnnl::stream(engine),
                       arguments] { copy.execute(stream, arguments); };

    // These bytes make ordinary floats, which oneDNN leaves as they are.
    std::generate_n(static_cast<uint8_t*>(in->any().data()), bytes_of(spec),
                    [random = cases::Random(0)]() mutable { return 32 + random() % 64; });
    const GuardedArray expected(spec.type, shape, spec.out_placement);
    permute(in->any(), expected.any(), spec.axes);
    work();
    if (std::memcmp(out->any().data(), expected.any().data(), bytes_of(spec)) != 0) {
      throw std::logic_error("oneDNN's reorder differs");
    }
    return work;
  };
  return {"onednn", prepare};
}

Field field_of(const std::string& source, const std::string& target, const Shape& shape, Type type,
               cases::Placement placement = cases::Placement::at_start) {
  PermuteSpec spec{.shape = shape, .axes = {}, .type = type, .in_placement = placement};
  for (const char letter : target) {
    spec.axes.push_back(static_cast<int64_t>(source.find(letter)));
  }
  Field field{permutation(spec), {copy_limit(bytes_of(spec))}};
  if ((type == type_of<uint8_t> || type == type_of<float>) &&
      placement == cases::Placement::at_start) {
    field.peers = {onednn(spec)};
  }
  return field;
}

void add(const std::string& suite, const std::string& source, const std::string& target,
         const Shape& shape, Type type) {
  std::string name = source + "_to_" + target + "_" + to_string(type);
  for (int axis = 0; axis < shape.size(); ++axis) {
    name.append(axis == 0 ? "_" : "x").append(std::to_string(shape[axis]));
  }
  Field field = field_of(source, target, shape, type);
  field.peers.push_back(field.limits.front());
  contest(suite, name, field.make_case, field.peers);
}

/// `shape` is in the first layout.
void add_both_ways(const std::string& suite, const std::string& first, const std::string& second,
                   const Shape& shape, std::initializer_list<Type> types) {
  for (const Type type : types) {
    add(suite, first, second, shape, type);
    add(suite, second, first, reorder_shape(shape, first, second), type);
  }
}

const Contests registration([] {
  constexpr Type u8 = type_of<uint8_t>, f16 = type_of<Float16>, f32 = type_of<float>,
                 f64 = type_of<double>;
  // Layers of ResNet-18 and MobileNet, and a shape with nothing round in it.
  add_both_ways("reorder", "NCHW", "NHWC", {1, 64, 56, 56}, {u8, f16, f32, f64});
  for (const Shape& shape :
       {Shape{1, 256, 14, 14}, {1, 512, 7, 7}, {1, 24, 56, 56}, {2, 37, 45, 51}}) {
    add_both_ways("reorder", "NCHW", "NHWC", shape, {u8, f32});
  }
  for (const Shape& shape : {Shape{64, 64, 3, 3}, {512, 512, 3, 3}}) {
    add_both_ways("reorder_weights", "OIHW", "HWIO", shape, {u8, f32});
  }
  add_both_ways("reorder_power_of_two", "NCHW", "NHWC", {1, 256, 64, 64}, {u8, f32});
  add("reorder_power_of_two", "HW", "WH", {1024, 1024}, u8);
  add("reorder_power_of_two", "HW", "WH", {1024, 1024}, f32);
  add("reorder_beyond_cache", "HW", "WH", {4096, 4096}, f32);
  add_both_ways("reorder_beyond_cache", "NCHW", "NHWC", {32, 64, 112, 112}, {f32});

  add_both_ways("reorder_frames", "HWC", "CHW", {224, 224, 3}, {u8, f32});
  add_both_ways("reorder_frames", "HWC", "CHW", {1080, 1920, 3}, {u8});
  add_both_ways("reorder_frames", "HWC", "CHW", {720, 1280, 4}, {u8});
  add_both_ways("reorder_frames", "HWC", "CHW", {540, 960, 2}, {u8});
  add_both_ways("reorder_frames", "HWC", "CHW", {800, 1366, 3}, {f64});

  add("permute", "BTHD", "BHTD", {1, 197, 12, 64}, f32);  // The heads of attention.
  add("permute", "BTHD", "BHTD", {1, 128, 8, 128}, f32);
  add("permute", "BTHD", "BHTD", {1, 1, 32, 128}, f32);        // One token: a plain copy.
  add("permute", "CYXHW", "CHYWX", {3, 2, 2, 90, 160}, f32);   // A pixel shuffle.
  add("permute", "CHYWX", "HWCYX", {3, 14, 16, 14, 16}, f32);  // The patches of a transformer.
  add("permute", "HWC", "WHC", {480, 640, 3}, u8);
  add("permute", "ABCDEF", "FDBECA", {7, 8, 9, 10, 11, 12}, f32);

  tiny_call("permute_4x8", permutation({.shape = {4, 8}, .axes = {1, 0}}));
});

const Swept swept_permute("permute", [](const Sizes& s) {
  return field_of("ABCD", s.text("target"), {s["A"], s["B"], s["C"], s["D"]}, s.type(),
                  s.placement());
});
const Swept swept_reorder("reorder", [](const Sizes& s) {
  const std::string source = s.is("target", "NHWC") ? "NCHW" : "NHWC";
  return field_of(source, s.text("target"), reorder_shape(s.images(), "NHWC", source), s.type(),
                  s.placement());
});

}  // namespace
}  // namespace sylvite::benchmarks
