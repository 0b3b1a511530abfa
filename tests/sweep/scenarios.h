/* The ways of putting the shipped plugins to work, which the sweeps, the soak and the thread test all go
 * through. `only=PATTERN` on a program's command line chooses some by name. */
#ifndef TESTS_SCENARIOS_H
#define TESTS_SCENARIOS_H

#include "tests/support/rig.h"
#include "tests/support/stand_in.h"

enum { MAX_PLUGINS = 8, MAX_SETTINGS = 8 };

enum {
    SCENARIO_YAML = 1, /* the settings file is not INI */
    SCENARIO_COLD = 2, /* each runtime really loads and unloads the plugins' libraries */
    /* A real driver runs in the process. Its memory is its own affair, and it is slow. */
    SCENARIO_GPU = 4,
    SCENARIO_SLOW = 8,       /* left out unless `thorough=1` is given */
    SCENARIO_ISOLATED = 16,  /* the backend is in another process */
    SCENARIO_LATE = 32,      /* each session also has a run that fails */
    SCENARIO_VARIANT = 64,   /* another has all but its driver calls, which alone are swept unless thorough */
    SCENARIO_RESHAPED = 128, /* each session also changes its batch. The model has no state */
    SCENARIO_EMPTIED = 256,  /* each life of a sweep starts without the cache's folder, "kept" */
    SCENARIO_TIED = 512,     /* a sweep ties each output to the input named "past_" and its name */
};

typedef struct scenario {
    const char *name;
    const char *(*write_model)(void); /* returns the path */
    const char *plugins;              /* separated by spaces; the last is the backend under test */
    /* As overrides are spelled, with runtime.backends first. Paths start in a temporary folder. */
    const char *settings[MAX_SETTINGS];
    unsigned flags;
    const char *driver; /* a library that exports `stand_in`, or NULL */
    const char *board;
} scenario;

/* A scenario that is ready to be used. */
typedef struct stage {
    const scenario *scenario;
    const char *config_file; /* names the model "subject" */
    uint32_t plugin_count;
    char plugins[MAX_PLUGINS][16];
    void *libraries[MAX_PLUGINS]; /* NULL in a cold scenario */
    stand_in_driver *driver;      /* or NULL */
} stage;

static inline bool is_thorough(void)
{
    return suite_count("thorough", 0);
}

/* Says so if it skips one, whose plugin or device is missing. */
void for_each_scenario(void (*visit)(const stage *on));
void visit_scenario(const scenario *chosen, void (*visit)(const stage *on));

static inline const char *stage_backend(const stage *on)
{
    return on->plugins[on->plugin_count - 1];
}

/* The first ones, which can be given as builtins. */
static inline uint32_t stage_local_plugins(const stage *on)
{
    return on->plugin_count - !!(on->scenario->flags & SCENARIO_ISOLATED);
}

/* A handle for dlclose(), or NULL if the plugin is not built. */
void *stage_load_library(const stage *on, uint32_t index);
/* `overrides` may be NULL, and so may `builtins`, which otherwise has one for each local plugin. */
tenon_status stage_try_open(const stage *on, rig *r, const char *const *overrides,
                            const tenon_builtin *builtins);
tenon_status load_subject(tenon_runtime *runtime, tenon_model **model, tenon_failure *why);
/* With the scenario's settings for its model. */
tenon_status stage_load_file(const stage *on, tenon_runtime *runtime, const char *path, tenon_model **model,
                             tenon_failure *why);

/* Seeded values, and 1 for what may be an index or a divisor. */
void fill_inputs(tenon_session *session);

/* Sets the first dimension of the first input. */
tenon_status set_batch(tenon_session *session, int32_t batch, tenon_failure *why);

/* A run that fails, since it is past its deadline. */
tenon_status run_too_late(tenon_session *session, tenon_failure *why);

typedef struct outputs {
    size_t bytes;
    char *data; /* one after another; the caller frees it */
} outputs;

outputs copy_outputs(const tenon_session *session);
bool outputs_equal(const tenon_session *session, const outputs *expected);
/* Allows for other kernels' rounding. */
bool outputs_close(const tenon_session *session, const outputs *expected);

const char *onnx_sum(void); /* one small shader */
const char *onnx_small(void);
const char *onnx_large(void); /* enough for mapped arenas and several threads */
const char *onnx_wide(void);  /* its weights, in wide.bin, make large entries in the cache */
const char *onnx_custom(void);
const char *onnx_branching(void);
const char *onnx_decoder(void); /* with caches that grow, and caches of a fixed length */
const char *tflite_lstm(void);
const char *tflite_quantised(void);
const char *tflite_vela(void);
const char *pte_portable(void);
const char *pte_delegated(void);
const char *pte_decoder(void); /* its caches are states */

#endif
