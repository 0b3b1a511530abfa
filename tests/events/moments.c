#include "tests/events/moments.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sweep/proxies.h"

static struct {
    life *life;
    moment_visitor *visit;
    pthread_t thread;
    const char *call;
    char seen[8192];
} current;

static void stop_at(const char *what, bool is_amid_call)
{
    life *l = current.life;
    snprintf(l->doing, sizeof l->doing, "%s%s", current.call, what);
    l->is_amid_call = is_amid_call;
    if (current.visit)
        current.visit(l);
    l->moment++;
}

static bool on_plugin_call(const char *plugin, const char *call)
{
    char what[64];
    snprintf(what, sizeof what, ", at %s's %s.", plugin, call);
    if (current.call && pthread_equal(pthread_self(), current.thread) && !strstr(current.seen, what)) {
        size_t used = strlen(current.seen);
        snprintf(current.seen + used, sizeof current.seen - used, "%s", what);
        stop_at(what, true);
    }
    return false;
}

static void before(const char *call)
{
    current.call = call;
    current.seen[0] = '\0';
    stop_at("", false);
}

static tenon_session *make_session(life *l, const tenon_shape *shapes)
{
    tenon_session *session;
    before("making a session");
    REQUIRE_OK(tenon_session_create(l->model, shapes, &session, &l->rig.why), l->rig.why);
    fill_inputs(session);
    return session;
}

static void run(life *l, tenon_session *session)
{
    before("running");
    REQUIRE_OK(tenon_session_run(session, &l->rig.why), l->rig.why);
}

static void release(life *l, tenon_session **held)
{
    before("releasing a session");
    tenon_session *session = *held;
    *held = NULL;
    REQUIRE_OK(tenon_session_release(session, &l->rig.why), l->rig.why);
}

static void use_model(life *l)
{
    l->idle = make_session(l, NULL);
    /* Another batch size, where the model allows one, compiles again. */
    const tenon_graph *graph = tenon_model_graph(l->model);
    tenon_shape other = graph->inputs[0].tensor->shape;
    bool is_free = graph->input_count == 1 && other.dims[0] == TENON_UNKNOWN;
    other.dims[0] = 2;
    l->active = make_session(l, is_free ? &other : NULL);
    run(l, l->active);
    /* The first batch entry has the same inputs whatever the size, unless that steers a branch. */
    if (l->expected.data && !(is_free && tenon_session_segment(l->active, 1)))
        CHECK(is_free ? !memcmp(tenon_session_output(l->active, 0), l->expected.data, l->expected.bytes)
                      : outputs_equal(l->active, &l->expected));
    release(l, &l->active);

    l->active = l->idle;
    l->idle = NULL;
    run(l, l->active);
    if (!l->expected.data)
        l->expected = copy_outputs(l->active);
    CHECK(outputs_equal(l->active, &l->expected));
    release(l, &l->active);
}

tenon_status life_live(life *l, moment_visitor *visit)
{
    current.life = l;
    current.visit = visit;
    current.thread = pthread_self();
    current.call = NULL;
    l->moment = 0;
    REQUIRE_OK(stage_try_open(l->on, &l->rig, NULL, proxies_start(l->on, on_plugin_call)), l->rig.why);
    l->runtime = l->rig.runtime;
    tenon_model *model;
    before("loading");
    tenon_status status = stage_load_file(l->on, l->runtime, l->path, &model, &l->rig.why);
    if (status == TENON_OK) {
        l->model = model;
        use_model(l);
        before("releasing the model");
        l->model = NULL;
        REQUIRE_OK(tenon_model_release(model, &l->rig.why), l->rig.why);
    }
    before("releasing the runtime");
    current.call = NULL;
    tenon_failure why;
    REQUIRE_OK(tenon_runtime_release(l->runtime, &why), why);
    l->runtime = NULL;
    proxies_stop();
    return status;
}

void life_begin(life *l, const stage *on)
{
    static char bytes[1 << 20];
    FILE *file = fopen(on->scenario->write_model(), "rbe");
    REQUIRE(file);
    size_t count = fread(bytes, 1, sizeof bytes, file);
    CHECK(feof(file));
    fclose(file);
    *l = (life){.on = on, .path = write_temporary("subject", bytes, count)};
    REQUIRE_OK(life_live(l, NULL), l->rig.why);
}

void life_end(life *l)
{
    printf("\n    %s: %u moments", l->on->scenario->name, l->moment);
    free(l->expected.data);
}
