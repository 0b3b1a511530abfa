/* A stand-in for the Vulkan loader that passes calls on to the real one, counts them, and fails those that a
 * test chooses. A test opens the library too, and steers it through the variable `faulty`. */
#ifndef TESTS_FAULTY_LOADER_H
#define TESTS_FAULTY_LOADER_H

#include <stdatomic.h>
#include <stdbool.h>

#include "plugins/vulkan/device/functions.h"

#define FAULTY_LOADER BUILD_DIR "/tests/vulkan/.libs/faulty_loader.so"

typedef struct faulty_state {
    const char *function; /* only calls of this one count down; NULL: of all that can fail */
    int countdown;        /* the call that takes this to 0 fails; 0: none does */
    bool persistent;      /* and so do all later ones */
    VkResult result;
    uint64_t busy_ns; /* waits time out until they add up to this; a VK_TIMEOUT above makes it a minute */

    VkPhysicalDeviceType pretended_type; /* OTHER: the true one */
    bool pretends_dma_buf;               /* imports any shared memory as a dma-buf, through a host pointer */

    atomic_int live_objects;
    atomic_int allocations, dma_buf_imports, recordings, submissions, barriers, dispatches, copies;
    _Atomic size_t largest_copy, cache_bytes_given;
} faulty_state;

#endif
