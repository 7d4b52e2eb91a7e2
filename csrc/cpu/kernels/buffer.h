// Scratch memory. Most calls are small, and malloc and fresh pages would be much of their time, so
// each thread reuses one block as a stack. What does not fit is freed as soon as it is done with.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <new>

namespace detops::cpu {

inline constexpr size_t kCacheLine = 64;

template <typename T>
[[gnu::always_inline]] inline void prefetch(const T* objects, size_t count = 1) {
  for (size_t at = 0; at < count * sizeof(T); at += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(objects) + at);
}

// Large, fresh memory would otherwise spend much of its time on page faults and page walks.
inline void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t(2) << 20;
  const size_t skipped = -uintptr_t(memory) % kHugePage;
  if (bytes >= skipped + kHugePage)
    madvise(static_cast<char*>(memory) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

class Arena {
 public:
  static Arena& of_this_thread() {
    static thread_local Arena arena;
    return arena;
  }

  ~Arena() { ::operator delete(block_, std::align_val_t(kCacheLine)); }

  void* take(size_t bytes) {
    // A huge array must leave room for the many small ones that come and go during its life.
    if (bytes >= (capacity_ - used_) / 2) return allocate(bytes);
    void* memory = block_ + used_;
    used_ += (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
    return memory;
  }

  // In the reverse order of taking.
  void give_back(void* memory) {
    const size_t offset = uintptr_t(memory) - uintptr_t(block_);
    if (offset < capacity_) {
      used_ = offset;
    } else {
      ::operator delete(memory, std::align_val_t(kCacheLine));
    }
  }

 private:
  // Not a constant, so that files with and without a sanitizer can be linked together.
  [[gnu::noinline]] static size_t chosen_capacity() {
#ifdef __SANITIZE_ADDRESS__
    return 0;  // Every buffer then gets guard bytes.
#else
    return size_t(16) << 20;
#endif
  }

  static char* allocate(size_t bytes) {
    char* memory = static_cast<char*>(::operator new(bytes, std::align_val_t(kCacheLine)));
    prefer_huge_pages(memory, bytes);
    return memory;
  }

  const size_t capacity_ = chosen_capacity();
  char* block_ = allocate(capacity_);
  size_t used_ = 0;
};

// An uninitialised array, aligned to a cache line. Only for locals and their members.
template <typename T>
class Buffer {
 public:
  explicit Buffer(size_t size)
      : arena_(Arena::of_this_thread()), data_(static_cast<T*>(arena_.take(size * sizeof(T)))) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { arena_.give_back(data_); }

  operator T*() const { return data_; }
  T* data() const { return data_; }

 private:
  Arena& arena_;
  T* const data_;
};

}  // namespace detops::cpu
