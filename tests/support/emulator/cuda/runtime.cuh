// Stands in for csrc/cuda/runtime.cuh and for CUDA's built-ins, over CPU tensors and fibers.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <bit>
#include <cstring>

#include "fibers.h"

#define __device__
#define __forceinline__ inline
#define threadIdx emulator::place.thread
#define blockIdx emulator::place.block
#define blockDim emulator::place.block_size
#define gridDim emulator::place.grid_size

namespace detops::cuda {

inline void __syncthreads() {
  emulator::any_in_block(false);
}
inline int __syncthreads_or(int flag) {
  return emulator::any_in_block(flag);
}
inline int __popc(uint32_t bits) {
  return std::popcount(bits);
}
inline int __ffs(uint32_t bits) {
  return __builtin_ffs(bits);
}

// The kernels always name all 32 lanes.
inline uint32_t __ballot_sync(uint32_t, int flag) {
  const uint64_t* flags = emulator::exchange_in_warp(flag != 0);
  uint32_t bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= uint32_t(flags[lane]) << lane;
  return bits;
}

template <typename T>
T __shfl_sync(uint32_t, T value, uint32_t lane) {
  return T(emulator::exchange_in_warp(value)[lane % 32]);
}

template <typename T>
T __shfl_xor_sync(uint32_t lanes, T value, uint32_t flip) {
  return __shfl_sync(lanes, value, threadIdx.x ^ flip);
}

inline uint32_t atomicAdd(uint32_t* target, uint32_t value) {
  return std::exchange(*target, *target + value);
}

inline uint32_t atomicMin(uint32_t* target, uint32_t value) {
  return std::exchange(*target, uint32_t(std::min(*target, value)));
}

template <typename T>
T& block_shared() {
  static char identity;
  return *static_cast<T*>(emulator::shared_memory(&identity, sizeof(T)));
}

inline void sync_grid() {
  emulator::wait_for_grid();
}

class Gpu {
 public:
  explicit Gpu(const at::Tensor&) {}

  int processors() const { return emulator::controls.processors; }

  at::Tensor empty(at::IntArrayRef sizes, at::ScalarType type) const {
    const at::Tensor tensor = at::detail::empty_cpu(sizes, type, false, std::nullopt);
    int64_t& largest = emulator::controls.largest_allocation;
    largest = std::max<int64_t>(largest, tensor.nbytes());
    std::fill_n(static_cast<uint8_t*>(tensor.mutable_data_ptr()), tensor.nbytes(),
                emulator::kGarbage);
    return tensor;
  }

  template <typename Job>
  void launch(const Grid& grid, Job job) const {
    static_assert(sizeof(Job) <= 4096 && std::is_trivially_copyable_v<Job>);
    TORCH_CHECK(grid.threads <= Job::kMostThreads, "emulator: more threads than the launch bound");
    emulator::run_grid(grid, [&] { job(); });
  }

  int32_t wait_for(const at::Tensor& count) const {
    ++emulator::controls.waits;
    return *count.const_data_ptr<int32_t>();
  }
};

}  // namespace detops::cuda
