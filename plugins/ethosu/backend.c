#include "backend.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "plugins/common/mappings.h"

tenon_status ethosu_raise(tenon_call *call, const tenon_node *node, const struct ethosu_error *error)
{
    switch (error->fault) {
    case ETHOSU_INVALID: return tenon_fail(call, TENON_ERROR_MODEL, node, "%s", error->message);
    case ETHOSU_UNSUPPORTED: return tenon_fail(call, TENON_ERROR_UNSUPPORTED, node, "%s", error->message);
    case ETHOSU_NO_MEMORY: return tenon_fail(call, TENON_ERROR_MEMORY, node, "%s", error->message);
    default: return tenon_fail(call, TENON_ERROR_DEVICE, node, "%s", error->message);
    }
}

static bool is_set_to(const struct ethosu_backend *backend, const char *word)
{
    return strcmp(backend->setting, word) == 0;
}

static void search(struct ethosu_backend *backend)
{
    struct ethosu_error reason = {ETHOSU_NO_DEVICE, "no Ethos-U device was found"}, error;
    struct ethosu_name path;

    for (unsigned i = 0; ethosu_device_candidate(i, &path); i++) {
        if (ethosu_device_open(&backend->device, path.text, &error))
            return;
        if (error.fault != ETHOSU_NO_DEVICE)
            reason = error;
    }
    backend->fallback_cause = reason;
}

tenon_status ethosu_backend_choose(struct ethosu_backend *backend, tenon_call *call)
{
    struct ethosu_error error = {0};
    bool usable = true;

    pthread_mutex_lock(&backend->lock);
    if (!backend->chosen && is_set_to(backend, "auto"))
        search(backend);
    else if (!backend->chosen && !is_set_to(backend, "simulator"))
        usable = ethosu_device_open(&backend->device, backend->setting, &error);
    backend->chosen = usable;
    pthread_mutex_unlock(&backend->lock);
    return usable ? TENON_OK : ethosu_raise(call, NULL, &error);
}

static void list_device(tenon_call *call, const char *path, bool even_if_absent)
{
    struct ethosu_device device;
    struct ethosu_error error;

    if (ethosu_device_open(&device, path, &error)) {
        tenon_note(call, "%s: %s, %s, %zu KiB of SRAM", path, ethosu_target_name(&device.target).text,
                   device.driver->name, device.sram_size / 1024);
        ethosu_device_close(&device);
    } else if (even_if_absent || error.fault != ETHOSU_NO_DEVICE) {
        tenon_note(call, "%s", error.message);
    }
}

tenon_status ethosu_backend_list_devices(void *self, tenon_call *call)
{
    const struct ethosu_backend *backend = self;
    struct ethosu_name path;

    if (is_set_to(backend, "auto"))
        for (unsigned i = 0; ethosu_device_candidate(i, &path); i++)
            list_device(call, path.text, false);
    else if (!is_set_to(backend, "simulator"))
        list_device(call, backend->setting, true);
    tenon_note(call, "simulator: Ethos-U55, Ethos-U65 and Ethos-U85 of every size");
    return TENON_OK;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    struct ethosu_backend *backend = self;
    struct ethosu_buffer buffer;
    struct ethosu_error error;

    TENON_TRY(ethosu_backend_choose(backend, call));
    block->fd = -1;
    if (ethosu_backend_simulates(backend)) {
        if (posix_memalign(&block->data, TENON_ALIGNMENT, block->bytes) != 0)
            return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "cannot allocate %zu bytes", block->bytes);
        memset(block->data, 0, block->bytes); /* as the drivers do: a stream can read what it never wrote */
        return TENON_OK;
    }
    if (!backend->device.driver->create_buffer(&backend->device, block->bytes, &buffer, &error)) {
        ethosu_error_prefix(&error, "%zu bytes from %s", block->bytes, backend->device.path);
        return ethosu_raise(call, NULL, &error);
    }
    if (!mapping_track(buffer.data, roundup(buffer.size, (size_t)sysconf(_SC_PAGESIZE)), -1)) {
        backend->device.driver->destroy_buffer(&backend->device, &buffer);
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory");
    }
    block->data = buffer.data;
    block->handle = buffer.handle;
    return TENON_OK;
}

static struct ethosu_buffer buffer_of(const tenon_block *block)
{
    return (struct ethosu_buffer){
        .data = block->data, .size = block->bytes, .handle = (uint32_t)block->handle};
}

static tenon_status release(void *self, tenon_call *call, const tenon_block *block)
{
    const struct ethosu_backend *backend = self;
    struct ethosu_buffer buffer = buffer_of(block);

    (void)call;
    if (ethosu_backend_simulates(backend)) {
        free(block->data);
        return TENON_OK;
    }
    mapping_untrack(block->data);
    backend->device.driver->destroy_buffer(&backend->device, &buffer);
    return TENON_OK;
}

tenon_allocator ethosu_backend_allocator(struct ethosu_backend *backend)
{
    return (tenon_allocator){.size = sizeof(tenon_allocator),
                             .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                             .name = "device",
                             .self = backend,
                             .allocate = allocate,
                             .free = release};
}

tenon_status ethosu_backend_buffer(const struct ethosu_backend *backend, tenon_call *call,
                                   const tenon_block *block, struct ethosu_buffer *buffer)
{
    *buffer = block ? buffer_of(block) : (struct ethosu_buffer){0};
    if (block && !ethosu_backend_simulates(backend) && block->owner != backend)
        return tenon_fail(
            call, TENON_ERROR_CONFIG, NULL,
            "%s reaches only memory from its own driver; leave this plugin's allocator key unset",
            backend->device.path);
    if (block && !block->data)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "the simulator needs a host-visible allocator");
    return TENON_OK;
}
