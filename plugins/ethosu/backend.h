/* The plugin's state: which device it uses, and the allocator for that device's memory. */
#ifndef ETHOSU_BACKEND_H
#define ETHOSU_BACKEND_H

#include "device/device.h"

#include <pthread.h>
#include <tenon/plugin.h>

struct ethosu_backend {
    const char *setting; /* "auto", "simulator" or a path */
    pthread_mutex_t lock;
    /* The rest is constant once `chosen` is set. */
    bool chosen;
    struct ethosu_device device;        /* without a driver when simulating */
    struct ethosu_error fallback_cause; /* why `auto` chose the simulator; its fault is 0 otherwise */
};

/* Opens the device on first use. A failure is tried again by the next call. */
tenon_status ethosu_backend_choose(struct ethosu_backend *backend, tenon_call *call);

static inline bool ethosu_backend_simulates(const struct ethosu_backend *backend)
{
    return !backend->device.driver;
}

tenon_status ethosu_backend_list_devices(void *self, tenon_call *call);
tenon_allocator ethosu_backend_allocator(struct ethosu_backend *backend);

/* A block as the device sees it, or an empty buffer for NULL. Fails if the device cannot reach it. */
tenon_status ethosu_backend_buffer(const struct ethosu_backend *backend, tenon_call *call,
                                   const tenon_block *block, struct ethosu_buffer *buffer);

/* Records an inner layer's error as the call's. `node` may be NULL. */
tenon_status ethosu_raise(tenon_call *call, const tenon_node *node, const struct ethosu_error *error);

#endif
