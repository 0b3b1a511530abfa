/* The ffi plugin: reads the functions from the configuration. No library is opened until a model needs it. */
#include "backend.h"
#include "plugins/common/entry.h"
#include "plugins/common/locks.h"

enum { OPTION_OPERATOR = PART_COUNT, OPTION_LIBRARY, OPTION_SERIAL, OPTION_UNUSED, OPTION_COUNT };

static const tenon_option options[OPTION_COUNT] = {
    [PART_ATTRIBUTES] = {OPTION(TEXT, "*.attributes", "", "Such as: float alpha = 1, int axis")},
    [PART_INPUTS] = {OPTION(TEXT, "*.inputs", "", "Such as: float32 a[m, k], float32 b[k, n]")},
    [PART_OUTPUTS] = {OPTION(TEXT, "*.outputs", "", "Such as: float32 c[m, n]")},
    [PART_FUNCTION] = {OPTION(TEXT, "*.function", "",
                              "Such as: void multiply(a, b, c, int m, int k, int n)")},
    [OPTION_OPERATOR] = {OPTION(TEXT, "*.operator", "",
                                "The custom operator's name, if it is not the label")},
    [OPTION_LIBRARY] = {OPTION(LIBRARY, "*.library", "", "The shared library that has the function")},
    [OPTION_SERIAL] = {OPTION(BOOL, "*.serial", "", "The function is not thread-safe")},
    [OPTION_UNUSED] = {OPTION(LIST, "*.unused", "",
                              "Attributes that a node may have and the function does without")},
};

static const tenon_value *member_of(const tenon_value *family, const char *label)
{
    for (uint32_t i = 0; i < family->member_count; i++)
        if (strcmp(family->members[i]->label, label) == 0)
            return family->members[i];
    return NULL;
}

static tenon_status lacks(tenon_call *call, const tenon_value *known, const char *key)
{
    return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "%s: %s.%s is missing", known->origin, known->label,
                      key);
}

static tenon_status read_function(tenon_call *call, const tenon_value *const *values,
                                  const tenon_value *given, function *made)
{
    const tenon_value *name = member_of(values[OPTION_OPERATOR], given->label);
    const tenon_value *library = member_of(values[OPTION_LIBRARY], given->label);
    const tenon_value *serial = member_of(values[OPTION_SERIAL], given->label);
    const tenon_value *unused = member_of(values[OPTION_UNUSED], given->label);
    if (!library || !*library->text)
        return lacks(call, given, "library");
    made->label = given->label;
    made->origin = given->origin;
    made->operator_name = name && *name->text ? name->text : NULL;
    made->library = library->text;
    made->serial = serial && serial->number;
    made->unused = unused ? unused->items : NULL;
    made->unused_count = unused ? unused->item_count : 0;
    for (signature_part part = 0; part < PART_COUNT; part++) {
        const tenon_value *text = member_of(values[part], given->label);
        parse_error why;
        if (text && !signature_parse(&made->signature, part, text->text, &why))
            return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "%s: %s%s: %s", text->origin, text->label,
                              options[part].name + 1, why.text);
    }
    return TENON_OK;
}

/* Every label needs a `function` key. Otherwise a mistyped label would be ignored. */
static tenon_status check_labels(tenon_call *call, const tenon_value *const *values)
{
    for (uint32_t i = 0; i < OPTION_COUNT; i++)
        for (uint32_t j = 0; j < values[i]->member_count; j++)
            if (!member_of(values[PART_FUNCTION], values[i]->members[j]->label))
                return lacks(call, values[i]->members[j], "function");
    return TENON_OK;
}

static tenon_status destroy(void *state, tenon_call *call)
{
    backend *self = state;
    pthread_mutex_destroy(&self->serial_lock);
    call->host->free(call, self->functions);
    call->host->free(call, self);
    return TENON_OK;
}

static tenon_status after_fork(tenon_call *call, void *state)
{
    backend *self = state;
    return lock_was_held_at_fork(&self->serial_lock)
               ? tenon_decline(call, "another thread was inside a function that takes one call at a time")
               : TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    const tenon_value *given = setup->values[PART_FUNCTION];
    TENON_TRY(check_labels(call, setup->values));
    backend *self = *state = call->host->alloc(call, 1, sizeof *self);
    if (!self || !(self->functions = call->host->alloc(call, given->member_count, sizeof *self->functions)))
        return TENON_ERROR_MEMORY;
    /* A later configuration file removes a function by setting it to the empty text. */
    for (uint32_t i = 0; i < given->member_count; i++)
        if (*given->members[i]->text)
            TENON_TRY(read_function(call, setup->values, given->members[i],
                                    &self->functions[self->function_count++]));
    pthread_mutex_init(&self->serial_lock, NULL);
    tenon_backend offered = {.size = sizeof offered,
                             .flags = TENON_BACKEND_CUSTOM_ONLY,
                             .self = self,
                             .supports = supports,
                             .compile = compile,
                             .release_executable = release_executable,
                             .execute = execute,
                             .list_devices = list_devices,
                             .knows = knows_only_custom,
                             .destroy = destroy,
                             .claims_custom = claims_custom,
                             .infer = infer};
    return call->host->register_backend(call, &offered);
}

DEFINE_PLUGIN("ffi", WITH_OPTIONS(options), .summary = "Runs custom operators with plain C functions",
              .open = open_plugin, .after_fork = after_fork)
