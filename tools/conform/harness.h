/* A runtime with the plugin under test in it, and only those others that the test needs. */
#ifndef TOOLS_CONFORM_HARNESS_H
#define TOOLS_CONFORM_HARNESS_H

#include "tools/cli/job.h"
#include "tools/conform/child.h"
#include "tools/conform/monitor.h"

/* The same for all checks. */
typedef struct conform_settings {
    const arguments *given;
    char *library;
    char *directory;     /* of the shipped plugins */
    uint32_t cases;      /* as given, or the default */
    word_list importers; /* the names of those that read samples */
} conform_settings;

extern conform_settings settings;

typedef struct harness_options {
    bool exact;
    bool guarded;     /* the plugin's `allocator` gives blocks with guard bytes */
    bool idle;        /* the only backend takes every node and computes nothing */
    bool newer;       /* the host poses as a later version */
    bool isolates;    /* the reference kernels run in a process of their own */
    bool isolated;    /* the plugin does, if the settings say so; the monitor then sees none of its calls */
    uint32_t fail_at; /* which of the plugin's calls to the host fails, from 1; 0: none */
    bool persistent;
    proxy_faults *helper_faults; /* for calls into the generator and the idle backend */
} harness_options;

/* It must not move while it is open. */
typedef struct harness {
    harness_options options;
    void *library;
    monitor monitor;
    proxy helper_proxy;
    tenon_runtime *runtime;
    const tenon_plugin_info *info;
    tenon_failure error; /* the first since harness_clear(), unless its status is TENON_OK */
    tenon_failure leak;
} harness;

/* Makes a finding and returns NULL if the library is no plugin. */
tenon_plugin_entry_fn *open_library(void **library);
void close_library(void *library);

/* Returns whether the plugin opened; if not, `error` says why. Close the harness in either case. */
bool harness_open(harness *h, harness_options options);
/* Makes a finding of a leak, and of a failure in teardown that was not injected. */
void harness_close(harness *h);
#define harness_finish(h) (set_activity("closing it"), harness_close(h))
void harness_clear(harness *h);
/* Makes a finding of `error`, unless that is the lack of a device, which skips the check. */
void harness_report(const harness *h, const char *what_failed);
/* harness_open(), but a failure is reported and the harness closed again. */
bool harness_must_open(harness *h, harness_options options);

/* With the cpu plugin's reference kernels, and open for the rest of the process. Without that plugin it skips
 * the check and returns NULL. */
tenon_runtime *reference_runtime(void);

#endif
