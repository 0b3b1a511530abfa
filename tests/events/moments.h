/* Leads a scenario through a model's life, and stops at each moment of it: between the application's calls,
 * and within them at the first call of each kind to or from each plugin. */
#ifndef TESTS_MOMENTS_H
#define TESTS_MOMENTS_H

#include "tests/sweep/scenarios.h"

/* Each object is set only while the application holds a reference to it. */
typedef struct life {
    const stage *on;
    const char *path; /* of a copy of the model */
    outputs expected; /* of a session's first run */
    rig rig;
    tenon_runtime *runtime;
    tenon_model *model;
    tenon_session *idle; /* has its inputs, and runs last */
    tenon_session *active;
    uint32_t moment; /* counts from 0 */
    char doing[96];  /* the application's call that is under way or comes next, and what that is at */
    bool is_amid_call;
} life;

typedef void moment_visitor(life *l);

/* Copies the model, and finds the expected outputs in an undisturbed life. */
void life_begin(life *l, const stage *on);
/* Checks each result. A load may fail, which ends the life with the cause in l->rig.why. */
tenon_status life_live(life *l, moment_visitor *visit);
void life_end(life *l);

#endif
