/* Runs one check in a child process. What it has found, and what it is doing, lie in shared memory, so that
 * they survive a crash. */
#ifndef TOOLS_CONFORM_CHILD_H
#define TOOLS_CONFORM_CHILD_H

#include <limits.h>
#include <stdatomic.h>

#include "tools/io/output.h"

enum { MAX_FINDINGS = 12 };

typedef struct finding_text {
    char message[1400];
    char activity[700];
} finding_text;

/* What a plugin may offer, as bits. */
enum {
    OFFERS_allocator = 1 << 0,
    OFFERS_hook = 1 << 1,
    OFFERS_importer = 1 << 2,
    OFFERS_pass = 1 << 3,
    OFFERS_evaluator = 1 << 4,
    OFFERS_backend = 1 << 5,
    OFFERS_isolator = 1 << 6,
};

typedef struct shared_state {
    /* Learnt about the plugin, and kept from check to check. */
    struct {
        char name[64];
        char version[64];
        unsigned offers;
        bool opens;

        bool has_worked; /* a run has succeeded, so a device error is now a finding and no skip */
        char no_device[512];
        char devices[1024]; /* those that it listed, and any fallback that it used */
        char wrong_settings[1024];
        char extra_directory[PATH_MAX]; /* of plugins, as the settings have it */
    } plugin;

    /* Of the check under way. */
    struct {
        atomic_uint heartbeat;
        bool finished;
        int signal;
        char entry[64];           /* of the plugin, if one is running */
        char fault_location[256]; /* what lies at the address of a crash, if that is known */
        char activity[sizeof((finding_text *)0)->activity];
        char injection[160]; /* the host call that was made to fail, if one was */
        uint32_t resume;     /* how far the check has got; after a crash it is restarted from there */
        bool is_faulty[TENON_OP_COUNT]; /* set while a case runs, so that a crash leaves it set */
        atomic_uint permille;           /* of its work that is done */
        bool is_cut_short;              /* it left cases out to stay within its time */
        uint64_t started_ns;
        uint32_t allowed_seconds; /* 0: any */
        uint32_t finding_count;
        finding_text findings[MAX_FINDINGS];
        char skipped[600];
        char summary[1400];
        uint32_t passed[TENON_OP_COUNT][TENON_TYPE_COUNT]; /* generated cases; networks count as custom */
    } check;
} shared_state;

extern shared_state *shared;

/* These two return false, with errno set, if the system refuses. */
bool child_setup(void);
typedef struct child_task {
    void (*check)(const void *argument);
    const void *argument;
    uint32_t timeout_seconds;         /* it has hung if no call into the plugin begins or ends for so long */
    uint32_t allowed_seconds;         /* for time_used(); 0: any */
    void (*watch)(double share_done); /* called in the parent meanwhile, unless NULL */
} child_task;
bool child_run(const child_task *task, bool *hung);

/* In the child. A finding says what is wrong and what to change; the same one is kept once. */
TENON_PRINTF(1, 2) void finding(const char *format, ...);
/* What the check is doing, for findings and crashes. */
TENON_PRINTF(1, 2) void set_activity(const char *format, ...);
/* The share of its time that the check has used, which is 0 if it may take any. */
double time_used(void);
void set_share_done(double share);
#define SKIP(...) WRITE(shared->check.skipped, __VA_ARGS__)
#define SUMMARISE(...) APPEND(shared->check.summary, __VA_ARGS__)

#endif
