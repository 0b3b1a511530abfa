/* A proxy stands between the core and an unchanged plugin, to count the calls in both directions and make one
 * fail. proxy.c explains how.
 *
 *   proxy_faults faults = {.counted = PROXY_HOST_CALLS, .fail_at = 3};
 *   proxy p;
 *   proxy_start(&p, entry_of_the_library, &faults);
 *   tenon_builtin builtin = {"npu", p.entry};
 *   ... create a runtime with it, work, release everything ...
 *   proxy_stop(&p); */
#ifndef TOOLS_CONFORM_PROXY_H
#define TOOLS_CONFORM_PROXY_H

#include <stdatomic.h>
#include <tenon/plugin.h>

enum { PROXY_HOST_CALLS = 1, PROXY_PLUGIN_CALLS = 2 };

/* Which call fails. Several proxies may share one, and so one count. Only calls that can fail are counted.
 * A call that releases something does so before it fails; any other is not passed on. The cause that is
 * recorded starts with PROXY_CAUSE. */
typedef struct proxy_faults {
    unsigned counted;
    uint32_t fail_at; /* from 1; 0: none */
    bool persistent;  /* every later call fails too */
    /* If set, it decides in place of those two. `plugin` is the name in its descriptor. */
    bool (*refuses)(const char *plugin, const char *call);

    atomic_uint calls;
    atomic_uint injected;
    const char *failed_call;   /* the first one injected, such as "alloc" or "backend.compile" */
    const char *failed_within; /* the plugin's entry that was running, or that failed */
} proxy_faults;

#define PROXY_CAUSE "injected failure"

enum { PROXY_MAX_NEWER_BY = 16 };

typedef struct proxy proxy;

/* What the plugin gets in place of the core's call. */
typedef struct proxy_call {
    tenon_call public;
    tenon_call *inner; /* NULL for an entry that takes no call */
    proxy *proxy;
    const char *entry;
    bool editing;
    bool gave_cause;         /* the plugin called fail() */
    bool met_injection;      /* one of its host calls was made to fail */
    tenon_status edit_error; /* as in the core, a failed graph edit fails the whole call */
    void *observer_state;    /* starts as NULL */
} proxy_call;

struct proxy {
    tenon_plugin_entry_fn *entry; /* for a tenon_builtin */
    proxy_faults *faults;

    /* These may be set after proxy_start(). An entry put into `host` passes on through proxy_host. */
    tenon_host host;
    uint32_t newer_by; /* bytes that the call, the host table and the setup claim to have beyond today's */
    bool takes_every_partition; /* the backend is asked, but its declining one is ignored */
    void (*injecting)(proxy_call *call, const char *name);
    void (*entering)(proxy_call *call);
    void (*leaving)(proxy_call *call, tenon_status status); /* as the plugin returned it */

    tenon_plugin_entry_fn *inner_entry;
    tenon_plugin inner;
    tenon_plugin descriptor;
};

extern const tenon_host proxy_host;

/* An entry function has no argument to find its proxy by, so a process has only PROXY_MAX_ACTIVE at a time;
 * past that this returns false. The proxy must not move, and must outlive the runtimes that use it. */
enum { PROXY_MAX_ACTIVE = 12 };
bool proxy_start(proxy *p, tenon_plugin_entry_fn *entry, proxy_faults *faults);
void proxy_stop(proxy *p);

static inline proxy_call *proxy_call_of(tenon_call *call)
{
    return (proxy_call *)call;
}

#endif
