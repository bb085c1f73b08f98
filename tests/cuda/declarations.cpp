// Compiles only if the constants of runtime/cuda_driver.h are those of the toolkit's cuda.h.

#include <cuda.h>

#include <cstddef>

#include "runtime/cuda_driver.h"

namespace sylvite::runtime::cuda {

static_assert(sizeof(Result) == sizeof(CUresult) && sizeof(void*) == sizeof(CUdeviceptr));
static_assert(success == CUDA_SUCCESS && out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(multiprocessor_count == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(memory_pools_supported == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
static_assert(pointer_memory_type == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(pointer_is_managed == CU_POINTER_ATTRIBUTE_IS_MANAGED);
static_assert(pointer_device == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(device_memory == CU_MEMORYTYPE_DEVICE);
static_assert(pool_release_threshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(relaxed_capture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(event_blocking_wait == CU_EVENT_BLOCKING_SYNC);
static_assert(event_without_timing == CU_EVENT_DISABLE_TIMING);

static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
static_assert(PoolProperties{}.allocation_type == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(PoolProperties{}.location_type == CU_MEM_LOCATION_TYPE_DEVICE);

}  // namespace sylvite::runtime::cuda
