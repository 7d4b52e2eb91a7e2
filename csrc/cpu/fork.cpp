// A forked child inherits GNU OpenMP's record of the parent's worker threads, but not the threads,
// and its first parallel loop would wait for them for ever. So the workers are ended before each
// fork. Parent and child both start new ones when they next need them, in our loops and in ATen's.
// On macOS torch has LLVM's OpenMP, which sees to forks itself.
#ifdef __linux__

#include <pthread.h>

// From the OpenMP that torch loaded, if it has one.
extern "C" [[gnu::weak, gnu::visibility("default")]] int omp_pause_resource_all(int kind);

namespace detops::cpu {
namespace {

constexpr int kOmpPauseSoft = 1;

void end_worker_threads() {
  if (omp_pause_resource_all) omp_pause_resource_all(kOmpPauseSoft);
}

[[maybe_unused]] const int registered = pthread_atfork(end_worker_threads, nullptr, nullptr);

}  // namespace
}  // namespace detops::cpu

#endif
