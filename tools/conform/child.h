/* Runs one check in a child process. What it has found, and what it is doing, lie in shared memory, so that
 * they survive a crash. */
#ifndef TOOLS_CONFORM_CHILD_H
#define TOOLS_CONFORM_CHILD_H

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
/* `hung` is set if no call into the plugin began or ended for that many seconds. */
bool child_run(void (*check)(const void *), const void *argument, uint32_t seconds, bool *hung);

/* In the child. A finding says what is wrong and what to change; the same one is kept once. */
TENON_PRINTF(1, 2) void finding(const char *format, ...);
/* What the check is doing, for findings and crashes. */
TENON_PRINTF(1, 2) void set_activity(const char *format, ...);
#define SKIP(...) WRITE(shared->check.skipped, __VA_ARGS__)
#define SUMMARISE(...) APPEND(shared->check.summary, __VA_ARGS__)

#endif
