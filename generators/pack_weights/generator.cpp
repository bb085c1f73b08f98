#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/pack_weights/formula.h"
#include "schedules/pack_weights/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class PackWeights : public Generator<PackWeights> {
 public:
  GeneratorParam<bool> transposed{"transposed", false};
  PackWeightsParameters parameters;

  Input<Buffer<uint32_t, 2>> b{"b"};
  Output<Buffer<uint32_t, 3>> out{"out"};  // (column, word, panel); a last panel may be narrow.

  void generate() {
    start_at_zero(b, out);
    if (!transposed) {
      out.dim(1).set_stride(panel_columns);
    }
    s_ = weight_panels(b, transposed);
    out(s_.column, s_.word, s_.panel) = s_.source(s_.column, s_.word, s_.panel);
  }

  void schedule() { schedule_cpu(s_, out, transposed, parameters); }

 private:
  PanelStages s_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::PackWeights, pack_weights)
