/* A model: its network, a plan for each set of input shapes in use, and the packed weights that those share.
 */
#ifndef TENON_CORE_MODEL_H
#define TENON_CORE_MODEL_H

#include "core/compile/plan.h"

struct tenon_model {
    atomic_uint references;
    network net;

    pthread_mutex_t lock; /* held while plans come and go; guards the rest, and the constants' blobs */
    uint32_t fork_count;  /* the runtime's, when the lock was last known to be sound */
    list plans;           /* the most recently used last */
    weight_cache weights;
    tenon_shape *default_shapes; /* for each input */
};

/* model.c */
/* Starts each call of the API on a model. */
void call_begin_in_model(call *c, tenon_model *model, tenon_phase phase, tenon_failure *why);
void model_lock(tenon_model *model);
void model_unlock(tenon_model *model);
void model_drop(call *c, tenon_model *model);

/* plan_cache.c. The caller holds the model's lock, or its only reference. */
/* Finds or builds the plan for these shapes, or with NULL for the default ones. */
tenon_status plan_acquire(call *c, tenon_model *model, const tenon_shape *shapes, plan **result);
void plan_release(call *c, tenon_model *model, plan *released);
void plans_destroy(call *c, tenon_model *model);

#endif
