// Fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "fibers.h"

#include <setjmp.h>
#include <ucontext.h>

#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

namespace emulator {

Place place;
Controls controls;

namespace {

constexpr uint32_t kWarp = 32, kLargestBlock = 1024;

const std::function<void()>* kernel;
jmp_buf scheduler;

struct Fiber;
Fiber* running;

// swapcontext makes a system call, so it only starts a fiber. All later switches are longjmps.
struct Fiber {
  // The odd size spreads the stacks over the cache.
  static constexpr size_t kStackBytes = 32 * 1024 + 320;

  void resume() {
    running = this;
    if (_setjmp(scheduler)) return;
    if (started) _longjmp(state, 1);
    started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stack.get(), 0, kStackBytes};
    context.uc_link = nullptr;
    makecontext(&context, run_kernels, 0);
    setcontext(&context);
  }

  static void suspend() {
    if (!_setjmp(running->state)) _longjmp(scheduler, 1);
  }

  static void run_kernels() {
    while (true) {
      (*kernel)();
      running->finished = true;
      suspend();
    }
  }

  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  jmp_buf state;
  bool started = false, finished = false;
  uint32_t thread = 0;
};

struct Barrier {
  std::vector<Fiber*> waiting;
  // A fast thread may reach the next meeting before a slow one has read the last.
  uint64_t values[2][kWarp] = {};
  uint32_t meetings = 0;
};

struct Block {
  uint32_t index = 0;
  std::vector<Fiber*> ready, at_grid_barrier;
  Barrier barrier, warps[kLargestBlock / kWarp];
  std::vector<std::pair<const void*, std::vector<uint8_t>>> shared;
};

Block* block;
std::vector<std::unique_ptr<Fiber>> fibers;
std::minstd_rand random_bits;

size_t random_below(size_t count) {
  return uint64_t(random_bits()) * count >> 31;
}

void meet(Barrier& barrier, size_t threads) {
  barrier.waiting.push_back(running);
  if (barrier.waiting.size() == threads) {
    block->ready.insert(block->ready.end(), barrier.waiting.begin(), barrier.waiting.end());
    barrier.waiting.clear();
    ++barrier.meetings;
  }
  Fiber::suspend();
}

// Until all its threads have ended or wait for the grid. Running blocks one after another like this
// puts them as far out of step as they can be.
void run_block(Block& chosen) {
  block = &chosen;
  place.block = {chosen.index};
  chosen.ready.swap(chosen.at_grid_barrier);
  while (!chosen.ready.empty()) {
    std::swap(chosen.ready[random_below(chosen.ready.size())], chosen.ready.back());
    Fiber* fiber = chosen.ready.back();
    chosen.ready.pop_back();
    place.thread = {fiber->thread};
    fiber->resume();
  }
}

void run_together(const uint32_t* indices, size_t count, bool cooperative) {
  const uint32_t threads = place.block_size.x;
  while (fibers.size() < count * threads) fibers.push_back(std::make_unique<Fiber>());
  std::vector<Block> blocks(count);
  for (size_t i = 0; i < count * threads; ++i) {
    fibers[i]->thread = i % threads, fibers[i]->finished = false;
    blocks[i / threads].index = indices[i / threads];
    blocks[i / threads].at_grid_barrier.push_back(fibers[i].get());
  }
  for (size_t waiting = count * threads; waiting == count * threads;) {
    std::shuffle(blocks.begin(), blocks.end(), random_bits);
    waiting = 0;
    for (Block& next : blocks) run_block(next), waiting += next.at_grid_barrier.size();
    if (!cooperative) break;
  }
  if (std::any_of(fibers.begin(), fibers.begin() + count * threads,
                  [](const auto& fiber) { return !fiber->finished; })) {
    fibers.clear();
    throw std::runtime_error("emulator: some threads wait for others that will never come");
  }
}

}  // namespace

void run_grid(const detops::cuda::Grid& grid, const std::function<void()>& job) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  if (grid.blocks == 0 || grid.threads == 0 || grid.threads > kLargestBlock ||
      (grid.cooperative && grid.blocks > controls.processors)) {
    throw std::runtime_error("emulator: invalid launch configuration");
  }
  ++controls.launches;
  if (grid.cooperative) {
    controls.widest_cooperative_grid =
        std::max<int64_t>(controls.widest_cooperative_grid, grid.blocks);
  }
  kernel = &job;
  place.block_size = {grid.threads}, place.grid_size = {grid.blocks};
  std::vector<uint32_t> order(grid.blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random_bits);
  const size_t at_once = grid.cooperative ? grid.blocks : 1;
  for (size_t first = 0; first < grid.blocks; first += at_once) {
    run_together(order.data() + first, at_once, grid.cooperative);
  }
}

const uint64_t* exchange_in_warp(uint64_t value) {
  Barrier& warp = block->warps[running->thread / kWarp];
  uint64_t* values = warp.values[warp.meetings % 2];
  values[running->thread % kWarp] = value;
  meet(warp, kWarp);
  return values;
}

bool any_in_block(bool flag) {
  if (controls.ignore_block_barriers) return flag;
  Barrier& barrier = block->barrier;
  uint64_t& any = barrier.values[barrier.meetings % 2][0];
  any = flag || (any && !barrier.waiting.empty());
  meet(barrier, place.block_size.x);
  return any;
}

void wait_for_grid() {
  block->at_grid_barrier.push_back(running);
  Fiber::suspend();
}

void* shared_memory(const void* identity, size_t bytes) {
  for (auto& [known, memory] : block->shared) {
    if (known == identity) return memory.data();
  }
  return block->shared.emplace_back(identity, std::vector<uint8_t>(bytes, kGarbage)).second.data();
}

}  // namespace emulator
