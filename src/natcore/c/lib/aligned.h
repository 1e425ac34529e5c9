/* Aligned memory, which Windows gets and frees in its own way. */
#pragma once
#include <stdlib.h>
#ifdef _WIN32
#include <malloc.h>
#endif

/* NULL if there is none. */
static inline void *allocate_aligned(size_t alignment, size_t bytes) {
#ifdef _WIN32
    return _aligned_malloc(bytes, alignment);
#else
    void *memory;
    return posix_memalign(&memory, alignment, bytes) ? NULL : memory;
#endif
}

static inline void free_aligned(void *memory) {
#ifdef _WIN32
    _aligned_free(memory);
#else
    free(memory);
#endif
}
