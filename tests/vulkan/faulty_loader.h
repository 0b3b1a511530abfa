/* A stand-in for the Vulkan loader that passes calls on to the real one, counts them, and fails those that a
 * test chooses. A test opens the library too, and steers it through the variable `faulty`. */
#ifndef TESTS_FAULTY_LOADER_H
#define TESTS_FAULTY_LOADER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <tenon/types.h>

#include "plugins/vulkan/device/functions.h"

#define FAULTY_LOADER BUILD_DIR "/tests/vulkan/.libs/faulty_loader.so"

/* Drivers that boards.c imitates. */
typedef enum board_kind { BOARD_NONE, BOARD_V3DV, BOARD_TURNIP, BOARD_PANVK_G52, BOARD_DISCRETE } board_kind;

typedef struct faulty_state {
    const char *function; /* only calls of this one count down; NULL: of all that can fail */
    int countdown;        /* the call that takes this to 0 fails; 0: none does */
    bool persistent;      /* and so do all later ones */
    VkResult result;
    uint64_t busy_ns; /* waits time out until they add up to this; a VK_TIMEOUT above makes it a minute */

    VkPhysicalDeviceType pretended_type; /* OTHER: the true one */
    void (*on_submit)(void *listener);   /* may be NULL */
    void *listener;

    atomic_int live_objects;
    atomic_int allocations, recordings, submissions, barriers, dispatches, copies;
    atomic_uint groups;
    _Atomic size_t largest_copy, cache_bytes_given;
    atomic_llong pipeline_bytes; /* of heap that the driver kept when it made pipelines */

    /* Set before the plugin opens the loader. The members that follow need one. */
    board_kind board;
    uint32_t storage_buffers; /* for one kernel; 0: as many as lavapipe allows */
    uint32_t watchdog_groups; /* a submission of more is reset; 0: none is */
    int reset_submission;     /* counts down to one that is reset */
    int cut_dispatch;         /* counts down to one that loses a workgroup */
    int host_accesses;        /* the test keeps this: how many brackets are open on a dma-buf */
    int dma_buf_imports, handovers, flushes;
    int misuses; /* that a real driver would not report */
    bool (*is_uncached)(const void *data);
} faulty_state;

/* Inside the library, from boards.c. */
PFN_vkVoidFunction find_on_board(VkInstance instance, const char *name);

#endif
