// Working memory: a buffer for the time of one operation, and one that each thread keeps between its tasks.
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "vectors.h"

inline float* new_floats(long count) {
  void* memory;
  if (posix_memalign(&memory, 64, larger(count, 1) * sizeof(float))) {
    fprintf(stderr, "Out of memory: a CPU kernel could not get %ld MB to work in.\n", count / 250000);
    abort();
  }
  return (float*)memory;
}

struct Buffer {
  float* const floats;
  explicit Buffer(long count) : floats(new_floats(count)) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { free(floats); }
};

inline pthread_key_t scratch_key;  // It frees a thread's scratch memory when the thread ends.

// Returns memory that is this thread's until its next call.
inline float* scratch(long count) {
  static __thread float* floats;
  static __thread long size;
  if (count > size) {
    free(floats);
    pthread_setspecific(scratch_key, floats = new_floats(size = count));
  }
  return floats;
}

// Returns a row length of at least `size` floats that is an odd number of cache lines. Rows at a distance of a power of
// two would compete for a few sets of the cache.
INLINE long padded(long size) { return rounded_up(size, 16) | 16; }
