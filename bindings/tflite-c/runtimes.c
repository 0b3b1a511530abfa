/* The process's runtimes. Each reads the system's configuration, and ends with its last interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "internal.h"

enum { MAX_THREADS = 256 };

static struct {
    tenon_runtime *runtime;
    size_t users;
} by_threads[MAX_THREADS + 1];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void renew_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

/* A runtime is listed only while it is whole, so a child needs nothing more than a free lock. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

/* A mistake in the settings fails the runtime instead. */
static bool leaves_plugin_out(const tenon_failure *failure)
{
    return *failure->plugin && failure->status != TENON_ERROR_CONFIG &&
           (failure->phase == TENON_PHASE_CONFIGURE || failure->phase == TENON_PHASE_LOAD);
}

/* Errors reach the interpreter that met them. A warning, as of a fallback, comes only here, and so does the
 * failure of a plugin to open, whenever that is. */
static void print_warning(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)self, (void)scene;
    if (failure->severity == TENON_SEVERITY_WARNING)
        report_failure(NULL, failure);
    else if (leaves_plugin_out(failure))
        report(NULL, "warning: plugin '%s' is left out: %s", failure->plugin, failure->message);
}

static tenon_status create(int32_t threads, tenon_runtime **runtime, tenon_failure *why)
{
    char setting[32];
    snprintf(setting, sizeof setting, "runtime.threads=%d", (int)threads);
    const char *overrides[] = {setting};
    const tenon_hook hook = {.size = sizeof hook, .hear = print_warning};
    const tenon_runtime_options options = {.size = sizeof options,
                                           .overrides = overrides,
                                           .override_count = threads > 0,
                                           .hooks = &hook,
                                           .hook_count = 1};
    return tenon_runtime_create(&options, runtime, why);
}

tenon_status runtime_acquire(int32_t threads, tenon_runtime **runtime, tenon_failure *why)
{
    threads = MAX(0, MIN(threads, MAX_THREADS));
    pthread_mutex_lock(&lock);
    *runtime = by_threads[threads].runtime;
    tenon_status status = *runtime ? TENON_OK : create(threads, runtime, why);
    if (status == TENON_OK) {
        by_threads[threads].users++;
        by_threads[threads].runtime = *runtime;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void runtime_release(tenon_runtime *runtime)
{
    bool is_last = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; runtime && i <= MAX_THREADS; i++) {
        if (by_threads[i].runtime == runtime && --by_threads[i].users == 0) {
            by_threads[i].runtime = NULL;
            is_last = true;
        }
    }
    pthread_mutex_unlock(&lock);
    tenon_failure why;
    if (is_last && tenon_runtime_release(runtime, &why) != TENON_OK)
        report_failure(NULL, &why);
}
