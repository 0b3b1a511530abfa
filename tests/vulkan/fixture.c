#include "tests/vulkan/fixture.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_OVERRIDES = 16, INPUT_SEED = 99 };

#ifdef __SANITIZE_ADDRESS__
/* lavapipe and the validation layer lose a few blocks of their own. That Tenon destroys every Vulkan object
 * is checked by the stand-in loader, which counts them. */
TENON_EXPORT const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libvulkan_lvp.so\nleak:libVkLayer_khronos_validation.so\n";
}
#endif

faulty_state *reset_faults(void)
{
    faulty_state *state = dlsym(dlopen(FAULTY_LOADER, RTLD_NOW), "faulty");
    REQUIRE(state);
    memset(state, 0, sizeof *state);
    return state;
}

const char *device_setting(void)
{
    static char setting[300];
    const char *device = getenv("TENON_VULKAN_DEVICE");
    snprintf(setting, sizeof setting, "vulkan.device=%s", device ? device : "software");
    return setting;
}

/* The runtime stays open. That keeps the driver and the layer loaded, whose static data would otherwise be
 * taken for leaks, and which are slow to load. */
static bool probe(rig *r, const char *setting)
{
    rig_open(r, (rig_options){.plugins = "vulkan",
                              .overrides = RIG_SET("runtime.backends=vulkan", device_setting(), setting)});
    tenon_buffer *buffer;
    if (tenon_buffer_allocate(r->runtime, "vulkan.host", 1, &buffer, &r->why) != TENON_OK)
        return false;
    tenon_buffer_release(buffer, NULL);
    return true;
}

const char *validation(void)
{
    static rig plain;
    static rig validated;
    static const char *setting;
    if (setting)
        return setting;
    if (!probe(&plain, "vulkan.validate=false")) {
        printf("skipped: %s\n", plain.why.message);
        exit(SKIPPED);
    }
    bool has_layer = probe(&validated, "vulkan.validate=true");
    if (!has_layer)
        printf("validation skipped: %s\n", validated.why.message);
    setting = has_layer ? "vulkan.validate=true" : "vulkan.validate=false";
    return setting;
}

void open_vulkan_with(rig *r, const char *plugins, const char *const *overrides)
{
    (void)validation();
    const char *all[MAX_OVERRIDES] = {"runtime.backends=vulkan", "runtime.fallback=deny", device_setting(),
                                      ("vulkan.loader=" FAULTY_LOADER), "vulkan.least_work=1"};
    for (size_t count = 5; overrides && *overrides; count++) {
        REQUIRE(count + 1 < MAX_OVERRIDES);
        all[count] = *overrides++;
    }
    rig_open(r, (rig_options){.plugins = plugins, .overrides = all});
}

void open_vulkan(rig *r, const char *const *overrides)
{
    open_vulkan_with(r, "vulkan cpu", overrides);
}

int environment_count(const char *name, int otherwise)
{
    const char *text = getenv(name);
    long count = text ? strtol(text, NULL, 10) : 0;
    return count > 0 ? (int)count : otherwise;
}

long noted_number(const tenon_session *session, const char *text)
{
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(session, i)); i++)
        if (strstr(note->text, text))
            return strtol(note->text, NULL, 10);
    return 0;
}

static bool is_near(float a, float b, float allowed)
{
    return a == b || fabsf(a - b) <= allowed || (isnan(a) && isnan(b));
}

static void compare_output(const tenon_tensor *t, const void *got, const void *expected, float tolerance,
                           int steps)
{
    float largest = 1;
    for (size_t i = 0; i < tenon_elements(t); i++)
        if (isfinite(tenon_load_float(expected, t->type, i)))
            largest = fmaxf(largest, fabsf(tenon_load_float(expected, t->type, i)));
    float allowed = tenon_type_is_float(t->type) ? tolerance * largest : (float)steps;
    size_t i = 0;
    while (i < tenon_elements(t) &&
           is_near(tenon_load_float(got, t->type, i), tenon_load_float(expected, t->type, i), allowed) &&
           (steps || tenon_load_int(got, t->type, i) == tenon_load_int(expected, t->type, i)))
        i++;
    CHECK(i == tenon_elements(t));
    if (i == tenon_elements(t) || !t->producer)
        return;
    char shape[128];
    char attrs[256];
    tenon_format_tensor(shape, sizeof shape, t->type, &t->shape);
    tenon_format_attrs(attrs, sizeof attrs, t->producer);
    printf("%s %s -> %s: element %zu is %g, not %g\n", tenon_op_name(t->producer->op), attrs, shape, i,
           tenon_load_float(got, t->type, i), tenon_load_float(expected, t->type, i));
}

void compare_outputs(tenon_session *session, tenon_session *reference, float tolerance, int steps)
{
    const tenon_graph *graph = tenon_session_graph(reference);
    for (uint32_t i = 0; i < graph->output_count; i++)
        compare_output(graph->outputs[i].tensor, tenon_session_output(session, i),
                       tenon_session_output(reference, i), tolerance, steps);
}

void check_against_cpu(rig *r, tenon_session *session, rig_builder *build, void *argument, float tolerance,
                       int steps)
{
    rig cpu;
    rig_open(&cpu, (rig_options){.plugins = "cpu", .overrides = RIG_SET("runtime.exact=true")});
    tenon_session *reference = rig_session(&cpu, build, argument);
    rig_run_random(&cpu, reference, INPUT_SEED);
    rig_run_random(r, session, INPUT_SEED);
    compare_outputs(session, reference, tolerance, steps);
    tenon_session_release(reference, NULL);
    rig_close(&cpu);
}

void build_small_network(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 1;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1, 6, 6, 8), NULL);
    const tenon_tensor *w =
        rig_random_constant(at, TENON_TYPE_FLOAT32, TENON_SHAPE(32, 3, 3, 8), NULL, &seed);
    x = tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(x, w), TENON_PLAIN);
    rig_output(at, tenon_emit(at, TENON_OP_SOFTMAX, TENON_INPUTS(x), TENON_PLAIN));
}

void check_small_network(rig *r, tenon_session *session)
{
    check_against_cpu(r, session, build_small_network, NULL, 1e-4F, 0);
}
