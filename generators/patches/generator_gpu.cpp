#include <Halide.h>

#include <cstdint>

#include "generators/gpu/grid.h"
#include "generators/patches/generic.h"
#include "generators/patches/gpu_layout.h"
#include "generators/patches/kernels_gpu.h"
#include "schedules/patches/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class GenericUnfoldGpu : public GenericUnfold<GenericUnfoldGpu> {
 public:
  void schedule() { schedule_generic_unfold_gpu(patches, planar); }
};

class GenericFoldGpu : public GenericFold<GenericFoldGpu> {
 public:
  void schedule() { schedule_generic_fold_gpu(stages_); }
};

class Gather : public Generator<Gather> {
 public:
  GeneratorParam<int> lanes{"lanes", 1};
  GatherGpuParameters parameters;

  Input<Buffer<void, 2>> image{"image"};
  JobInput<GatherJob> job{"job"};
  Output<Buffer<void, 2>> patches{"patches"};

  void generate() {
    stages_ = define_gather(Words::output(patches, lanes), Words::input(image, lanes, lanes),
                            job_of<GatherJob>(job));
  }

  void schedule() { schedule_gather_gpu(stages_, patches, lanes, parameters); }

 private:
  GatherStages stages_;
};

class Fold : public Generator<Fold> {
 public:
  GeneratorParam<int> lanes{"lanes", 1};
  FoldGpuParameters parameters;

  Input<Buffer<void, 3>> patches{"patches"};  // Of a float or unsigned type.
  JobInput<FoldJob> job{"job"};
  Output<Buffer<void, 3>> image{"image"};

  void generate() {
    stages_ = define_fold(Words::output(image, lanes), Words::input(patches, lanes, lanes),
                          job_of<FoldJob>(job), lanes == 1 ? fold_group : 1, parameters.slots);
  }

  void schedule() {
    schedule_fold_gpu(stages_, image, job_of<FoldJob>(job).average != 0, lanes, parameters);
  }

 private:
  FoldStages stages_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::GenericUnfoldGpu, unfold_generic_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::GenericFoldGpu, fold_generic_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::Gather, gather_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::Fold, fold_gpu)
