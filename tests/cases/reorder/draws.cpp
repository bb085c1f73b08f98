// Random calls for the stress tests.

#include <string>
#include <utility>

#include "sylvite/sylvite.h"
#include "tests/cases/reorder/case.h"
#include "tests/stress/draw.h"

namespace sylvite::stress {
namespace {

template <bool ByLetters>
Operation draw_permute(Draw& draw) {
  cases::PermuteSpec spec{draw.shape(2),    {},
                          draw.any_type(),  draw.placement(),
                          draw.placement(), draw.among({1, 1, 1, 1, -1, 2, 3, -4})};
  const int rank = spec.shape.size();
  for (int axis = 0; axis < rank; ++axis) {
    spec.axes.push_back(axis);
    std::swap(spec.axes[axis], spec.axes[static_cast<int>(draw.random.between(0, axis))]);
  }
  const auto call = [=](Arguments& a) {
    if constexpr (ByLetters) {
      const std::string source("NCHWabcd", rank);
      std::string target;
      for (const int64_t axis : spec.axes) {
        target += source[axis];
      }
      reorder(a["x"], a["out"], a.value(source, {"", source + 'N', source + 'z'}),
              a.value(target, {target.substr(1), 'z' + target.substr(1), target + target}),
              a.context);
    } else {
      Shape axes;
      for (const int64_t axis : spec.axes) {
        axes.push_back(a.number(axis, -rank, rank - 1));
      }
      permute(a["x"], a["out"], axes, a.context);
    }
  };
  const int traits = rank > 1 && spec.axes[0] == 0 ? batched : 0;
  return {{{"x", spec.type, spec.shape, traits | any_strides},
           {"out", spec.type, permute_shape(spec.shape, spec.axes), traits | output}},
          call,
          checked_by<cases::PermuteCase>(spec)};
}

const Operators registration{
    {"permute", draw_permute<false>},
    {"reorder", draw_permute<true>},
};

}  // namespace
}  // namespace sylvite::stress
