// Runs a grid on the CPU: a fiber to each CUDA thread, switching only where threads wait for each
// other, and in shuffled order. That checks logic, not speed or the GPU's memory model.
#pragma once

#include <cstdint>
#include <functional>

#include "cuda/grid.h"

namespace emulator {

struct Index {
  uint32_t x;
};

// Of the running fiber.
struct Place {
  Index thread, block, block_size, grid_size;
};
extern Place place;

// What the tests read and set.
struct Controls {
  int64_t launches = 0, waits = 0;
  int64_t widest_cooperative_grid = 0, largest_allocation = 0;
  int64_t processors = 3;
  int64_t ignore_block_barriers = 0;
};
extern Controls controls;

// Throws if CUDA would refuse the grid, or if threads wait for others that never come.
void run_grid(const detops::cuda::Grid& grid, const std::function<void()>& kernel);

// Each waits for all the threads of its scope.
const uint64_t* exchange_in_warp(uint64_t value);  // Returns every lane's value.
bool any_in_block(bool flag);
void wait_for_grid();

// The running block's shared variable that `identity` stands for. It starts as garbage.
void* shared_memory(const void* identity, size_t bytes);

inline constexpr uint8_t kGarbage = 0xA5;

}  // namespace emulator
