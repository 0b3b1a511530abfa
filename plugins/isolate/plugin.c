/* The isolate plugin: loads another plugin in a helper process, and stands in for it. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugins/common/entry.h"
#include "plugins/common/locks.h"
#include "plugins/common/mappings.h"
#include "remote.h"
#include "shared.h"

enum { OPTION_RESTARTS, OPTION_DEFAULT_TIMEOUT, OPTION_HELPER, OPTION_COUNT };

static const tenon_option options[OPTION_COUNT] = {
    {OPTION(INT, "restarts", "3",
            "Restarts of a helper process, with no good run between them, before its backend retires"),
     .most = INT32_MAX},
    {OPTION(DURATION, "default_timeout", "1min",
            "For an isolated plugin that sets no timeout; 0 waits for ever")},
    {OPTION(PATH, "helper", "", "The helper program, if it is not tenon-helper beside this plugin")},
};

typedef struct isolate {
    isolate_settings settings;
    char beside[PATH_MAX + sizeof "tenon-helper"];
} isolate;

static tenon_status open_remote(tenon_call *call, const tenon_setup *setup, void **state)
{
    remote *r = *state;
    TENON_TRY(remote_open(r, call, setup));
    return remote_register(r, call);
}

static tenon_status close_remote(tenon_call *call, void *state)
{
    return remote_close(state, call);
}

/* The child starts a helper of its own when it needs one, as after a loss but without counting it. */
static tenon_status after_fork(tenon_call *call, void *state)
{
    remote *r = state;
    if (mappings_were_lost())
        return tenon_decline(call,
                             "its shared memory could not be copied, or its descriptors have been closed");
    lock_was_held_at_fork(&r->lock);
    process_disown(&r->process);
    r->generation = 0;
    LIST_INIT(&r->open_graphs); /* other threads were compiling them */
    return TENON_OK;
}

static tenon_status unload(void *self, tenon_call *call, void *state)
{
    (void)self;
    remote *r = state;
    char outcome[MAX_OUTCOME_BYTES];
    if (r->process.id)
        process_stop(&r->process, 0, outcome);
    process_reap_stuck(&r->process);
    if (r->process.unreaped_count)
        tenon_report(call, TENON_SEVERITY_ERROR, TENON_ERROR_LEAK, NULL,
                     "helper process %ld was killed, but is still stuck in the kernel",
                     (long)r->process.unreaped[0]);
    shared_destroy(&r->control);
    pthread_mutex_destroy(&r->lock);
    call->host->free(call, r->options);
    call->host->free(call, r->description);
    call->host->free(call, r->library);
    call->host->free(call, r);
    return TENON_OK;
}

static tenon_status start(remote *r, tenon_call *call)
{
    /* A restart must find it after the working directory has changed. Links stay, since upgrades move them.
     */
    const char *given = r->isolation.library;
    char folder[PATH_MAX] = "";
    if (given[0] != '/' && strchr(given, '/') && !realpath(".", folder))
        return fail_with_errno(call, "find the working directory");
    size_t capacity = strlen(folder) + strlen(given) + 2;
    if (!(r->library = call->host->alloc(call, 1, capacity)))
        return TENON_ERROR_MEMORY;
    snprintf(r->library, capacity, "%s%s%s", folder, *folder ? "/" : "", given);
    r->isolation.library = r->library;
    r->control.bytes = sizeof(control);
    TENON_TRY(shared_create(call, &r->control));
    return remote_load(r, call);
}

static tenon_status load(void *self, tenon_call *call, const tenon_isolation *isolation,
                         const tenon_plugin **plugin, void **state)
{
    remote *r = call->host->alloc(call, 1, sizeof *r);
    if (!r)
        return TENON_ERROR_MEMORY;
    r->settings = &((isolate *)self)->settings;
    r->isolation = *isolation;
    r->descriptor = (tenon_plugin){
        .size = sizeof r->descriptor, .open = open_remote, .close = close_remote, .after_fork = after_fork};
    pthread_mutex_init(&r->lock, NULL);
    tenon_status status = start(r, call);
    if (status != TENON_OK) {
        unload(self, call, r);
        return status;
    }
    *plugin = &r->descriptor;
    *state = r;
    return TENON_OK;
}

static tenon_status find_helper(tenon_call *call, char path[PATH_MAX + sizeof "tenon-helper"])
{
    Dl_info own;
    errno = ENOENT; /* dladdr() sets none */
    if (!dladdr(options, &own) || !realpath(own.dli_fname, path))
        return fail_with_errno(call, "find the folder of tenon-helper");
    memcpy(strrchr(path, '/') + 1, "tenon-helper", sizeof "tenon-helper");
    return TENON_OK;
}

static tenon_status open_isolate(tenon_call *call, const tenon_setup *setup, void **state)
{
    isolate *self = *state = call->host->alloc(call, 1, sizeof *self);
    if (!self)
        return TENON_ERROR_MEMORY;
    const char *named = setup->values[OPTION_HELPER]->text;
    if (!*named)
        TENON_TRY(find_helper(call, self->beside));
    self->settings = (isolate_settings){.helper = *named ? named : self->beside,
                                        .restarts = (uint32_t)setup->values[OPTION_RESTARTS]->number,
                                        .default_timeout_ns = setup->values[OPTION_DEFAULT_TIMEOUT]->number};
    tenon_isolator isolator = {.size = sizeof isolator, .self = self, .load = load, .unload = unload};
    return call->host->register_isolator(call, &isolator);
}

DEFINE_PLUGIN("isolate", WITH_OPTIONS(options), .summary = "Runs a backend in a helper process",
              .open = open_isolate, .close = free_plugin_state)
