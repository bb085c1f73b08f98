// Halide's LLVM calls these, which GCC 12's TSan lacks. It intercepts the plain functions.

#include <cstddef>
#include <cstring>

#ifdef __SANITIZE_THREAD__
extern "C" [[gnu::weak]] void* __tsan_memcpy(void* to, const void* from, size_t bytes) {
  return std::memcpy(to, from, bytes);
}
extern "C" [[gnu::weak]] void* __tsan_memset(void* to, int value, size_t bytes) {
  return std::memset(to, value, bytes);
}
#endif
