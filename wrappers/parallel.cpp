#include "sylvite/parallel.h"

#include <limits>

#include "runtime/call.h"
#include "wrappers/checks.h"

namespace sylvite {

void parallel_for(int64_t count, const std::function<void(int64_t, const Context&)>& task,
                  const Context& context) {
  Checks("parallel_for", context).require_cpu();
  Context serial =
      Context::cpu(1).with_max_isa(context.isa()).with_checkpoint(context.checkpoint());
  if (context.kernel() != nullptr) {
    serial = serial.with_kernel(*context.kernel());
  }
  runtime::Call call(context, std::numeric_limits<double>::infinity());
  call.for_each_task(count, [&](int64_t index, runtime::Call& /*call*/) { task(index, serial); });
}

}  // namespace sylvite
