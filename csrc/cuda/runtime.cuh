// Everything that the kernels and their launchers ask of CUDA beyond its built-in functions. The
// tests' emulator replaces this file and no other.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cooperative_groups.h>

#include "cuda/grid.h"

namespace detops::cuda {

// The block's one T in shared memory, uninitialised.
template <typename T>
__device__ __forceinline__ T& block_shared() {
  __shared__ T value;
  return value;
}

// Only for cooperative grids. Orders memory too.
__device__ __forceinline__ void sync_grid() {
  cooperative_groups::this_grid().sync();
}

template <typename Job>
__global__ void __launch_bounds__(Job::kMostThreads, kResidentBlocks<Job>)
    run_job(const __grid_constant__ Job job) {
  job();
}

// The device of a tensor and its current stream, for the length of one op.
class Gpu {
 public:
  explicit Gpu(const at::Tensor& tensor) : device_(tensor.device()), guard_(device_) {}

  int processors() const {
    int count = 0;
    C10_CUDA_CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device_.index()));
    return count;
  }

  at::Tensor empty(at::IntArrayRef sizes, at::ScalarType type) const {
    return at::detail::empty_cuda(sizes, type, device_, std::nullopt);
  }

  // Calls `job()` in every thread.
  template <typename Job>
  void launch(const Grid& grid, Job job) const {
    const auto kernel = reinterpret_cast<const void*>(&run_job<Job>);
    const dim3 blocks(grid.blocks), threads(grid.threads);
    const cudaStream_t stream = c10::cuda::getCurrentCUDAStream(device_.index());
    void* arguments[] = {&job};
    C10_CUDA_CHECK(grid.cooperative
                       ? cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments, 0, stream)
                       : cudaLaunchKernel(kernel, blocks, threads, arguments, 0, stream));
  }

  // The only way in which an op waits for the device.
  int32_t wait_for(const at::Tensor& count) const { return count.item<int32_t>(); }

 private:
  const at::Device device_;
  const c10::cuda::CUDAGuard guard_;
};

}  // namespace detops::cuda
