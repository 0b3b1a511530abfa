#include "tests/sweep/life.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_RECORDS = 32 };

typedef struct life {
    life_plan *plan;
    bool fault_lasts;
    life_result result;
    bool lacks_plugin;
    bool has_run;
    bool took_detour; /* the hooks heard of something, so other kernels may have run */
    int allocator_count;
    int destroyed_allocators;
    int32_t batch;
    tenon_failure why;

    tenon_runtime *runtime;
    tenon_model *model;
    tenon_session *session;
    tenon_buffer *input, *output;
} life;

/* What the hook heard during the last call. */
static tenon_failure heard[MAX_RECORDS];
static uint32_t heard_count;

static void remember(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)self, (void)scene;
    if (heard_count < MAX_RECORDS)
        heard[heard_count++] = *failure;
}

static void breach(life *l, const char *step, const char *promise)
{
    static char text[4096];
    if (l->result.breach)
        return;
    snprintf(text, sizeof text, "%s: %s", step, promise);
    for (uint32_t i = 0; i < heard_count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "\n        heard %s from '%.63s': %.300s",
                 tenon_status_name(heard[i].status), heard[i].plugin, heard[i].message);
    l->result.breach = text;
}

/* The steps, each one call of the API. */

static tenon_status create_runtime(life *l)
{
    tenon_hook hook = {.size = sizeof hook, .hear = remember};
    tenon_runtime_options options = {.size = sizeof options,
                                     .defaults_file = "",
                                     .config_file = l->plan->on->config_file,
                                     .hooks = &hook,
                                     .hook_count = 1,
                                     .builtins = l->plan->builtins,
                                     .builtin_count =
                                         l->plan->builtins ? stage_local_plugins(l->plan->on) : 0};
    return tenon_runtime_create(&options, &l->runtime, &l->why);
}

static tenon_status refuse_block(void *self, tenon_call *call, tenon_block *block)
{
    (void)self, (void)block;
    return tenon_fail(call, TENON_ERROR_PLUGIN, NULL, "nothing is set to use this allocator");
}

static tenon_status free_nothing(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call, (void)block;
    return TENON_OK;
}

static tenon_status count_destruction(void *self, tenon_call *call)
{
    (void)call;
    ((life *)self)->destroyed_allocators++;
    return TENON_OK;
}

/* Nobody unregisters it, so its end shows that the core has emptied the registry. */
static tenon_status register_witness(life *l)
{
    tenon_allocator witness = {.size = sizeof witness,
                               .name = "witness",
                               .self = l,
                               .allocate = refuse_block,
                               .free = free_nothing,
                               .destroy = count_destruction};
    return tenon_allocator_register(l->runtime, &witness, &l->why);
}

static tenon_status load_model(life *l)
{
    return l->plan->model_path ? tenon_model_load_file(l->runtime, l->plan->model_path, &l->model, &l->why)
                               : load_subject(l->runtime, &l->model, &l->why);
}

static tenon_status create_session(life *l)
{
    return tenon_session_create(l->model, NULL, &l->session, &l->why);
}

static tenon_status allocate_input(life *l)
{
    size_t bytes = tenon_session_graph(l->session)->inputs[0].tensor->bytes;
    return tenon_buffer_allocate(l->runtime, NULL, bytes ? bytes : 1, &l->input, &l->why);
}

static tenon_status bind_input(life *l)
{
    return tenon_session_bind_input(l->session, 0, l->input, &l->why);
}

static tenon_status tie_caches(life *l)
{
    const tenon_graph *graph = tenon_model_graph(l->model);
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const char *name = graph->inputs[i].name;
        if (!strncmp(name, "past_", strlen("past_")))
            TENON_TRY(tenon_session_tie(l->session, tenon_graph_find_output(graph, name + strlen("past_")), i,
                                        &l->why));
    }
    return TENON_OK;
}

static uint64_t hash_of_inputs(const life *l)
{
    const tenon_graph *graph = tenon_model_graph(l->model);
    uint64_t hash = 1;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const uint8_t *data = tenon_session_input(l->session, i);
        size_t bytes = tenon_shape_elements(tenon_session_input_shape(l->session, i)) *
                       tenon_type_bytes(graph->inputs[i].tensor->type);
        for (size_t j = 0; data && j < bytes; j++)
            hash = hash * 257 + data[j];
    }
    return hash;
}

static tenon_status run(life *l)
{
    bool is_tied = l->plan->on->scenario->flags & SCENARIO_TIED;
    if (!is_tied || !l->has_run)
        fill_inputs(l->session);
    uint64_t before = is_tied ? hash_of_inputs(l) : 0;
    tenon_status status = tenon_session_run(l->session, &l->why);
    if (is_tied && status != TENON_OK && hash_of_inputs(l) != before)
        breach(l, "run", "it failed, and has changed a cache");
    l->has_run = true;
    return status;
}

static tenon_status change_batch(life *l)
{
    return set_batch(l->session, l->batch, &l->why);
}

static tenon_status trim(life *l)
{
    return tenon_session_trim(l->session, &l->why);
}

static tenon_status hold_output(life *l)
{
    return tenon_session_output_buffer(l->session, 0, &l->output, &l->why);
}

static tenon_status release_input(life *l)
{
    return tenon_buffer_release(l->input, &l->why);
}

static tenon_status release_output(life *l)
{
    return tenon_buffer_release(l->output, &l->why);
}

static tenon_status release_session(life *l)
{
    return tenon_session_release(l->session, &l->why);
}

static tenon_status release_model(life *l)
{
    return tenon_model_release(l->model, &l->why);
}

static tenon_status release_runtime(life *l)
{
    return tenon_runtime_release(l->runtime, &l->why);
}

/* What must hold of each step. */

static bool names_the_fault(const tenon_failure *record)
{
    if (strstr(record->message, "without giving a cause"))
        return false;
    /* A poll that is made to fail reads as a cancellation, and the dynamic linker does not always say why it
     * gave up. */
    return record->status == TENON_ERROR_MEMORY || record->status == TENON_ERROR_CANCELLED ||
           strcasestr(record->message, "memory") || strstr(record->message, "injected") ||
           strstr(record->message, "shared object");
}

static const char *judge(const life *l, tenon_status status, unsigned long strikes)
{
    unsigned long errors = 0, dependent_plugins = 0, lost_runs = 0;
    bool caller_was_told_the_same = false;
    for (uint32_t i = 0; i < heard_count; i++) {
        if (heard[i].status == TENON_ERROR_LEAK)
            return "something leaked";
        if (heard[i].severity != TENON_SEVERITY_ERROR)
            continue;
        if (!errors++ && !l->lacks_plugin && !names_the_fault(&heard[i]))
            return "the record does not name the cause";
        dependent_plugins +=
            errors > 1 && heard[i].phase == TENON_PHASE_LOAD && heard[i].status == TENON_ERROR_UNSUPPORTED;
        lost_runs += errors > 1 && strstr(heard[i].message, "the run lost its helper");
        caller_was_told_the_same |= heard[i].status == status && !strcmp(heard[i].message, l->why.message);
    }
    if (status != TENON_OK && (l->why.status != status || !caller_was_told_the_same))
        return "the hook did not hear the error that the caller got";
    /* To be without a plugin that did not load is a failure of its own, for a model or for another plugin.
     * So is a run's need of a helper that was lost while a segment compiled. */
    if (errors > strikes + (l->lacks_plugin && status != TENON_OK) + dependent_plugins + lost_runs)
        return "there are more records than failures";
    return NULL;
}

static bool attempt(life *l, const char *name, tenon_status (*step)(life *l))
{
    unsigned long strikes = fault_strike_count();
    heard_count = 0;
    l->why.status = TENON_OK;
    faults_resume();
    tenon_status status = step(l);
    faults_pause();
    const char *broken = judge(l, status, fault_strike_count() - strikes);
    if (broken)
        breach(l, name, broken);
    l->took_detour |= heard_count && status == TENON_OK;
    l->result.met_error |= status != TENON_OK;
    return status == TENON_OK;
}

/* Once a fault has passed, the same call must work. */
static bool achieve(life *l, const char *name, tenon_status (*step)(life *l))
{
    if (attempt(l, name, step))
        return true;
    if (l->fault_lasts || l->lacks_plugin)
        return false;
    if (!attempt(l, name, step))
        breach(l, name, "it fails again without a fault");
    return !l->result.breach;
}

#define ATTEMPT(l, step) attempt(l, #step, step)
#define ACHIEVE(l, step) achieve(l, #step, step)

/* Gives the hooks of plugins something to do, in which they meet faults too. */
static void miss_a_deadline(life *l)
{
    heard_count = 0;
    faults_resume();
    tenon_status status = run_too_late(l->session, &l->why);
    faults_pause();
    if (status == TENON_OK || heard_count != 1 || heard[0].status != status)
        breach(l, "a late run", "it must fail with one record");
}

static void count_line(void *count, const char *line)
{
    (void)line;
    ++*(int *)count;
}

static int count_allocators(const life *l, const char *plugin)
{
    int count = 0;
    tenon_runtime_list_allocators(l->runtime, plugin, count_line, &count);
    return count;
}

static void check_plugins(life *l)
{
    const tenon_plugin_info *plugin;
    for (uint32_t i = 0; (plugin = tenon_runtime_plugin(l->runtime, i)); i++) {
        l->lacks_plugin |= plugin->failure != NULL;
        if (plugin->failure && (!heard_count || count_allocators(l, plugin->name)))
            breach(l, plugin->name, "it did not load, and is unreported or has left an allocator");
    }
}

static void check_result(life *l, int index)
{
    outputs *expected = &l->plan->expected[index];
    if (!expected->data)
        *expected = copy_outputs(l->session);
    if (!(l->took_detour ? outputs_close : outputs_equal)(l->session, expected))
        breach(l, "run", "the result is wrong");
}

static void change_shapes(life *l)
{
    l->batch = 4;
    if (!ACHIEVE(l, change_batch) || !ACHIEVE(l, run))
        return;
    check_result(l, 1);
    l->batch = 2;
    if (ACHIEVE(l, trim) && ACHIEVE(l, change_batch) && ACHIEVE(l, run))
        check_result(l, 2);
}

static void use_runtime(life *l)
{
    int allocators = count_allocators(l, NULL);
    if (ACHIEVE(l, load_model) && ACHIEVE(l, create_session) &&
        (!(l->plan->on->scenario->flags & SCENARIO_TIED) || ACHIEVE(l, tie_caches)) &&
        (!tenon_session_graph(l->session)->input_count ||
         (ACHIEVE(l, allocate_input) && ACHIEVE(l, bind_input))) &&
        ACHIEVE(l, run) && ACHIEVE(l, hold_output)) {
        if (l->plan->on->scenario->flags & SCENARIO_LATE)
            miss_a_deadline(l);
        /* The second run starts from the state that the first has left. */
        tenon_session_set_profiling(l->session, true);
        if (ACHIEVE(l, run))
            check_result(l, 0);
        if (l->plan->on->scenario->flags & SCENARIO_RESHAPED)
            change_shapes(l);
    }
    ATTEMPT(l, release_input);
    ATTEMPT(l, release_model);
    ATTEMPT(l, release_session);
    ATTEMPT(l, release_output);
    if (count_allocators(l, NULL) != allocators)
        breach(l, "release_output", "the registry has changed");
}

static void live_with_own_runtime(life *l)
{
    /* Another try would be another life. */
    if (!ATTEMPT(l, create_runtime))
        return;
    check_plugins(l);
    bool registered = ACHIEVE(l, register_witness);
    use_runtime(l);
    ATTEMPT(l, release_runtime);
    if (l->destroyed_allocators != registered)
        breach(l, "release_runtime", "the registry was not emptied");
    const stand_in_driver *driver = l->plan->on->driver;
    if (driver && driver->count_leftovers()) {
        breach(l, "release_runtime", "the driver has objects left, or was misused");
        driver->plug(l->plan->on->scenario->board);
    }
}

static void remove_cache(const stage *on)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/kept/*", (int)(strrchr(on->config_file, '/') - on->config_file),
             on->config_file);
    glob_t files = {0};
    for (size_t i = 0; (i || glob(path, 0, NULL, &files) == 0) && i < files.gl_pathc; i++)
        REQUIRE(unlink(files.gl_pathv[i]) == 0);
    globfree(&files);
    *strrchr(path, '/') = '\0';
    rmdir(path);
}

life_result live(life_plan *plan, fault planned)
{
    life l = {.plan = plan, .fault_lasts = planned.lasting, .runtime = plan->runtime};
    if (plan->on->scenario->flags & SCENARIO_EMPTIED)
        remove_cache(plan->on);
    fault_plan(planned);
    if (plan->runtime)
        use_runtime(&l);
    else
        live_with_own_runtime(&l);
    return l.result;
}

tenon_runtime *open_lasting_runtime(const life_plan *plan)
{
    life_plan copy = *plan;
    life l = {.plan = &copy};
    REQUIRE_OK(create_runtime(&l), l.why);
    return l.runtime;
}
