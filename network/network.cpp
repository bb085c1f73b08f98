// Checks the arguments of a Network's methods.

#include "sylvite/network.h"

#include <functional>
#include <string>

#include "network/boundary.h"
#include "network/state.h"
#include "sylvite/parallel.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using network::Plan;
using network::with_batch;

template <class T>
const T& element(const char* method, const char* name, const std::vector<T>& all, int index) {
  if (index < 0 || index >= std::ssize(all)) {
    Checks(method).fail(ErrorCode::bad_value, name, " is ", index, " but must be from 0 to ",
                        all.size() - 1);
  }
  return all[index];
}

void check_outputs(const Checks& checks, const Plan& plan, size_t count) {
  if (count != plan.outputs().size()) {
    checks.fail(ErrorCode::bad_shape, "the number of outputs is ", count, " but must be ",
                plan.outputs().size());
  }
}

std::string output_name(size_t index, size_t count) {
  return count == 1 ? "out" : "outputs[" + std::to_string(index) + "]";
}

}  // namespace

int Network::inputs() const { return static_cast<int>(state_->first_plan().inputs().size()); }
int Network::outputs() const { return static_cast<int>(state_->first_plan().outputs().size()); }

const Shape& Network::input_shape(int input) const {
  return element("Network.input_shape", "input", state_->first_plan().inputs(), input).sample;
}

const Shape& Network::output_shape(int output) const {
  return element("Network.output_shape", "output", state_->first_plan().outputs(), output).sample;
}

Type Network::output_type(int output) const {
  return element("Network.output_type", "output", state_->first_plan().outputs(), output).type;
}

std::vector<LayerInfo> Network::layers() const { return state_->first_plan().layers(); }

std::vector<LayerInfo> Network::profile(const Context& context) const {
  Checks("Network.profile", context).require_cpu();
  std::vector<LayerInfo> timed;
  const auto measure = [&](int64_t /*index*/, const Context& serial) {
    timed = state_->first_plan().profile(state_->workspaces(), serial);
  };
  parallel_for(1, measure, context);
  return timed;
}

Shape Network::run_shape(const Shape& x) const {
  const Checks checks("Network.run");
  std::shared_ptr<const Plan> keeper;
  const Plan& plan = state_->plan_for(checks, 1, [&](size_t) -> const Shape& { return x; }, keeper);
  check_outputs(checks, plan, 1);
  return with_batch(x[0], plan.outputs()[0].sample);
}

std::vector<Shape> Network::run_shapes(std::span<const Shape> inputs) const {
  std::shared_ptr<const Plan> keeper;
  const auto shape_of = [&](size_t index) -> const Shape& { return inputs[index]; };
  std::vector<Shape> shapes;
  for (const Plan::Result& output :
       state_->plan_for(Checks("Network.run"), inputs.size(), shape_of, keeper).outputs()) {
    shapes.push_back(with_batch(inputs[0][0], output.sample));
  }
  return shapes;
}

void Network::run(const AnyConstView& x, const AnyView& out, const Context& context) const {
  run(std::span(&x, 1), std::span(&out, 1), context);
}

void Network::run(std::span<const AnyConstView> inputs, std::span<const AnyView> outputs,
                  const Context& context) const {
  Checks checks("Network.run", context);
  checks.require_cpu();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (const Type type = inputs[index].type();
        type != type_of<float> && type != type_of<uint8_t> && type != type_of<int8_t>) {
      checks.fail(ErrorCode::bad_type, input_name(index, inputs.size()), " has type ",
                  to_string(type), " but must have type float32, uint8 or int8");
    }
  }
  std::shared_ptr<const Plan> keeper;
  const auto shape_of = [&](size_t index) -> const Shape& { return inputs[index].extents(); };
  const Plan& plan = state_->plan_for(checks, inputs.size(), shape_of, keeper);
  check_outputs(checks, plan, outputs.size());

  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto& [tensor, sample, type] = plan.outputs()[index];
    const std::string name = output_name(index, outputs.size());
    const Argument out(name.c_str(), outputs[index]);
    if (out.type != type) {
      checks.fail(ErrorCode::bad_type, name, " has type ", to_string(out.type),
                  " but must have type ", to_string(type));
    }
    checks.shape(out, with_batch(inputs[0].extent(0), sample));
    checks.output(out);
    for (size_t other = 0; other < inputs.size(); ++other) {
      checks.input({input_name(other, inputs.size()).c_str(), inputs[other]}, LastAxis::any_stride);
    }
    for (size_t other = 0; other < index; ++other) {
      checks.input({output_name(other, outputs.size()).c_str(), outputs[other]});
    }
  }
  if (!is_empty(inputs[0])) {
    plan.run(inputs, outputs, state_->workspaces(), context);
  }
}

}  // namespace sylvite
