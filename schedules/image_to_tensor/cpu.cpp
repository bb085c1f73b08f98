#include "schedules/image_to_tensor/cpu.h"

#include "schedules/passes/lane_shuffles.h"

namespace sylvite {

using namespace Halide;

void schedule_image_to_tensor_cpu(const Pipeline& pipeline, ImageParam image, int channels,
                                  const Expr& divide, const Expr& swap_rb,
                                  const ImageToTensorParameters& parameters, const Target& target) {
  const int lanes = parameters.lanes;
  Func out = pipeline.outputs()[0];
  const Var x = out.args()[0], c = out.args()[1];
  out.bound(c, 0, channels).reorder(c, x).unroll(c).never_partition_all();

  const auto in_vectors = [&](int count, const Expr& condition) {
    const Var xi{"xi"};
    return out.specialize(out.output_buffer().width() >= count && condition)
        .split(x, x, xi, count, TailStrategy::ShiftInwards)
        .reorder(xi, c, x)
        .vectorize(xi);
  };
  const Expr is_dense = image.dim(1).stride() == channels &&
                        (channels == 1 ? Internal::const_true() : image.dim(0).stride() == 1);
  const auto specialize_options = [&](Stage stage) {
    if (channels >= 3) {
      stage.specialize(swap_rb).specialize(divide);
    }
    stage.specialize(divide);
  };
  Stage wide = in_vectors(lanes, Internal::const_true());
  specialize_options(wide.specialize(is_dense));
  if (channels >= 3) {
    wide.specialize(swap_rb);
  }
  // The rows of a narrow crop cannot be joined into one.
  if (constexpr int few_lanes = 8; lanes > few_lanes) {
    specialize_options(in_vectors(few_lanes, is_dense));
  }

  if (target.arch == Target::X86 && parameters.staged) {
    Func staged = image.in().compute_at(out, x).store_in(MemoryType::Register);
    staged.bound(staged.args()[0], 0, channels)
        .vectorize(staged.args()[0])
        .vectorize(staged.args()[1]);
    LaneShuffles::add_to(pipeline, target);
  }
}

}  // namespace sylvite
