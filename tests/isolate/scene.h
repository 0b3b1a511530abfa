/* Runtimes with the unruly backend in a helper process, and a model for them. */
#ifndef TESTS_ISOLATE_SCENE_H
#define TESTS_ISOLATE_SCENE_H

#include <sys/types.h>

#include "tests/support/rig.h"

extern const char unruly_library[];
#define UNRULY unruly_library, "unruly.isolation=process"

/* Tells the backend, from its next call on; see unruly.c. */
void order(const char *phase, const char *fault);
void behave(void);
/* While this is on, the clock races from when the backend says that it will never answer until it is killed.
 * So a long timeout catches that call at once, and no other, however busy the machine is. */
void skip_time_when_stuck(bool on);
/* The same, but the clock jumps by one hour and then stands still. */
void skip_time_once_when_stuck(void);

/* The backends are unruly and cpu. */
#define OPEN_UNRULY(r, ...)                                                                                  \
    rig_open(r, (rig_options){.plugins = "cpu isolate",                                                      \
                              .overrides = RIG_SET(UNRULY, "runtime.backends=unruly,cpu", __VA_ARGS__)})

/* total += x; y = total * 1,2,3,4, with nodes named "plus" and "times". With an argument, a negation between
 * them, which the backend declines, splits it into two partitions. */
void build_tally(const tenon_cursor *at, void *negates);
/* Runs with x = 1. Returns the total that the output shows, or 0 if the run failed. */
int tally(rig *r, tenon_session *session);

pid_t helper_of(rig *r);
bool has_children(void);
size_t count_descriptors(void);
/* Waits a while for a process that is not this one's child to end. */
bool goes_away(pid_t id);

#endif
