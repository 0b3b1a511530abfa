/* The core's own keys, and turning the settings into lists of plugins and named models. */
#include <stdio.h>
#include <stdlib.h>

#include "core/runtime/runtime.h"

#define OPTION(kind, key, value, text)                                                                       \
    .size = sizeof(tenon_option), .type = TENON_OPTION_##kind, .name = (key), .default_value = (value),      \
    .help = (text)
#define BACKENDS_OPTION                                                                                      \
    {                                                                                                        \
        OPTION(LIST, "backends", "", "Backends, in order of preference")                                     \
    }
#define FALLBACK_OPTION                                                                                      \
    {                                                                                                        \
        OPTION(CHOICE, "fallback", "warn", "What to do on fallback"), .choices = "allow warn deny"           \
    }
#define PLANS_OPTION                                                                                         \
    {                                                                                                        \
        OPTION(INT, "plans", "4", "Unused plans that are kept for shapes that may come back"), .most = 4096  \
    }

static const tenon_option runtime_options[RUNTIME_KEYS] = {
    BACKENDS_OPTION,
    FALLBACK_OPTION,
    {OPTION(INT, "threads", "1", "Threads for one run; 0 takes one for each usable core"), .most = 256},
    {OPTION(BOOL, "exact", "false", "Integer results match the reference kernels")},
    {OPTION(PATH, "plugin_directory", PLUGIN_DIRECTORY, "Where plugins without a path are")},
    PLANS_OPTION,
    {OPTION(PATH, "extra_plugin_directory", "", "Where else they may be")},
    {OPTION(PATH, "cache", "", "A folder that keeps rewritten models and packed weights")},
    {OPTION(BOOL, "tune", "false", "Backends time their alternatives, and cache the best")},
};

static const tenon_option plugin_options[PLUGIN_KEYS] = {
    {OPTION(TEXT, "library", "", "The shared object")},
    {OPTION(CHOICE, "isolation", "none", "Where a backend runs"), .choices = "none process"},
    {OPTION(DURATION, "timeout", "", "The longest that a backend may execute, or any call when isolated")},
    {OPTION(BYTES, "memory_limit", "", "The most memory that the plugin may hold; 0 is no limit")},
    {OPTION(TEXT, "allocator", "", "Gives a backend's weights, arenas and scratch")},
    {OPTION(LIST, "open_for", "", "What the plugin waits for before it is opened")},
};

static const tenon_option model_options[MODEL_KEYS] = {
    {OPTION(PATH, "path", "", "The model's file")},
    BACKENDS_OPTION,
    FALLBACK_OPTION,
    PLANS_OPTION,
    {OPTION(TEXT, "entry", "", "The entry point that sessions start with")},
    {OPTION(LIST, "feedback", "", "Outputs that become inputs, each as OUTPUT -> INPUT")},
    {OPTION(LIST, "input_shapes", "", "Shapes in place of the file's, each as INPUT:SHAPE")},
    {OPTION(LIST, "expose", "", "Inner tensors that become further outputs")},
    {OPTION(BOOL, "time_first", "false", "Caches have time as their first axis, and grow in place")},
};

/* `given` is NULL for a default. */
static tenon_status put_in_force(call *c, tenon_runtime *runtime, const char *title, const char *name,
                                 const tenon_value *value, const setting *given)
{
    /* A plugin's texts go with its library, which may be closed early. */
    const char *key = arena_text(c, &runtime->host.memory, name);
    const char *text = arena_text(c, &runtime->host.memory, value->text);
    if (!key || !text)
        return TENON_ERROR_MEMORY;
    const char *origin = !given ? "default" : given->file ? given->file : "override";
    return ARENA_APPEND(c, &runtime->host.memory, runtime->in_force, runtime->in_force_count,
                        {sizeof(tenon_setting_info), given ? given->line : 0, title, key, text, origin});
}

/* In the order that they were written, which keeps a label's keys together. */
static tenon_status list_members(call *c, tenon_runtime *runtime, const char *title, const section *within,
                                 const tenon_option *options, uint32_t count, const tenon_value *values)
{
    for (const setting *given = within ? within->settings : NULL; given; given = given->next) {
        for (uint32_t i = 0; i < count; i++) {
            if (!values[i].member_count || !option_takes_key(&options[i], given->key))
                continue;
            const tenon_value *const *member = values[i].members;
            for (const setting *earlier = within->settings; earlier != given; earlier = earlier->next)
                member += option_takes_key(&options[i], earlier->key);
            TENON_TRY(put_in_force(c, runtime, title, given->key, *member, given));
        }
    }
    return TENON_OK;
}

/* Reads the values, and lists them as in force. */
static tenon_status read_values(call *c, tenon_runtime *runtime, section_kind kind, const char *name,
                                const tenon_option *options, uint32_t count, tenon_value *values)
{
    static const char *const prefixes[] = {"runtime", "plugin.", "model."};
    const section *within = settings_section(&runtime->settings, kind, name);
    TENON_TRY(section_values(&runtime->settings, within, options, count, values, c));

    size_t capacity = strlen(name) + sizeof "runtime";
    char *title = arena_alloc(c, &runtime->host.memory, 1, capacity);
    if (!title)
        return TENON_ERROR_MEMORY;
    snprintf(title, capacity, "%s%s", prefixes[kind], name);
    for (uint32_t i = 0; i < count; i++) {
        bool is_family = options[i].name[0] == '*';
        const setting *given = is_family ? NULL : section_setting(within, options[i].name);
        if (given || (kind != SECTION_MODEL && !is_family))
            TENON_TRY(put_in_force(c, runtime, title, options[i].name, &values[i], given));
    }
    return list_members(c, runtime, title, within, options, count, values);
}

static tenon_status check_keys(call *c, tenon_runtime *runtime, section_kind kind, const char *name,
                               const tenon_option *options, uint32_t count)
{
    const section *within = settings_section(&runtime->settings, kind, name);
    return section_check_keys(within, options, count, c);
}

static tenon_status list_plugin(call *c, tenon_runtime *runtime, const char *name,
                                tenon_plugin_entry_fn *entry)
{
    if (runtime_find_plugin(runtime, name))
        return TENON_OK;
    if (!*name || strlen(name) > 63 || strpbrk(name, "/."))
        return FAIL(c, TENON_ERROR_CONFIG, NULL,
                    "'%s' is not a plugin's name; a path belongs in its `library` key", name);
    plugin *who = arena_alloc(c, &runtime->host.memory, 1, sizeof *who);
    if (!who || !(name = arena_text(c, &runtime->host.memory, name)))
        return TENON_ERROR_MEMORY;
    plugin_init(who, &runtime->host, name);
    who->entry = entry;
    return ARENA_APPEND(c, &runtime->host.memory, runtime->plugins, runtime->plugin_count, who);
}

static tenon_status list_backends(call *c, tenon_runtime *runtime, const tenon_value *backends)
{
    for (uint32_t i = 0; i < backends->item_count; i++)
        TENON_TRY(list_plugin(c, runtime, backends->items[i], NULL));
    return TENON_OK;
}

model_settings configure_unnamed_model(const tenon_runtime *runtime, const char *path)
{
    return (model_settings){.path = path,
                            .backends = &runtime->values[RUNTIME_BACKENDS],
                            .fallback = (fallback_policy)runtime->values[RUNTIME_FALLBACK].number,
                            .idle_plans = (uint32_t)runtime->values[RUNTIME_PLANS].number,
                            .entry = ""};
}

/* Only the keys that the section sets change the settings. */
static void apply_model_keys(const section *within, const tenon_value *values, model_settings *model)
{
    if (section_setting(within, "backends"))
        model->backends = &values[MODEL_BACKENDS];
    if (section_setting(within, "fallback"))
        model->fallback = (fallback_policy)values[MODEL_FALLBACK].number;
    if (section_setting(within, "plans"))
        model->idle_plans = (uint32_t)values[MODEL_PLANS].number;
    if (section_setting(within, "entry"))
        model->entry = values[MODEL_ENTRY].text;
    if (section_setting(within, "feedback"))
        model->feedback = &values[MODEL_FEEDBACK];
    if (section_setting(within, "input_shapes"))
        model->input_shapes = &values[MODEL_INPUT_SHAPES];
    if (section_setting(within, "expose"))
        model->expose = &values[MODEL_EXPOSE];
    if (section_setting(within, "time_first"))
        model->time_first = values[MODEL_TIME_FIRST].number;
}

static tenon_status put_override(call *c, settings *store, const char *start, const char *rest)
{
    size_t capacity = sizeof "model.overrides." + strlen(start) + strlen(rest);
    char *text = arena_alloc(c, &store->memory, 1, capacity);
    if (!text)
        return TENON_ERROR_MEMORY;
    snprintf(text, capacity, "model.overrides.%s%s", start, rest);
    return settings_read(store, &(settings_sources){.overrides = (const char *[]){text}, .override_count = 1},
                         c);
}

tenon_status configure_model_overrides(call *c, settings *store, const char *const *overrides, uint32_t count,
                                       model_settings *model)
{
    if (!count)
        return TENON_OK;
    TENON_TRY(put_override(c, store, "backends=", model->backends->text)); /* for a "..." to stand for */
    for (uint32_t i = 0; i < count; i++) {
        if (overrides[i][strcspn(overrides[i], ".=")] != '=')
            return FAIL(c, TENON_ERROR_CONFIG, NULL,
                        "the override '%.200s' is not KEY=VALUE with a key of a model's section",
                        overrides[i]);
        TENON_TRY(put_override(c, store, "", overrides[i]));
    }
    const section *within = settings_section(store, SECTION_MODEL, "overrides");
    tenon_value *values = arena_alloc(c, &store->memory, MODEL_KEYS, sizeof *values);
    if (!values)
        return TENON_ERROR_MEMORY;
    TENON_TRY(section_check_keys(within, model_options + MODEL_BACKENDS, MODEL_KEYS - MODEL_BACKENDS, c));
    TENON_TRY(section_values(store, within, model_options, MODEL_KEYS, values, c));
    apply_model_keys(within, values, model);
    return TENON_OK;
}

static tenon_status list_model(call *c, tenon_runtime *runtime, const section *within)
{
    tenon_value *values = arena_alloc(c, &runtime->host.memory, MODEL_KEYS, sizeof *values);
    if (!values)
        return TENON_ERROR_MEMORY;
    TENON_TRY(check_keys(c, runtime, SECTION_MODEL, within->name, model_options, MODEL_KEYS));
    TENON_TRY(read_values(c, runtime, SECTION_MODEL, within->name, model_options, MODEL_KEYS, values));
    if (!*values[MODEL_PATH].text)
        return FAIL(c, TENON_ERROR_CONFIG, NULL, "%s:%u: model '%s' has no path",
                    within->file ? within->file : "override", within->line, within->name);
    model_settings model = configure_unnamed_model(runtime, values[MODEL_PATH].text);
    model.name = within->name;
    apply_model_keys(within, values, &model);
    TENON_TRY(ARENA_APPEND(c, &runtime->host.memory, runtime->models, runtime->model_count, model));
    return list_backends(c, runtime, model.backends);
}

/* "" means no file, and NULL what the environment names, if anything. */
static const char *chosen_file(const char *given, const char *variable)
{
    const char *named = secure_getenv(variable);
    return given ? given : named && *named ? named : NULL;
}

tenon_status configure_runtime(call *c, tenon_runtime *runtime, const tenon_runtime_options *options)
{
    const char *defaults = chosen_file(options->defaults_file, "TENON_DEFAULTS");
    const char *config = chosen_file(options->config_file, "TENON_CONFIG");
    settings_sources sources = {.defaults_file = !defaults   ? DEFAULTS_FILE
                                                 : *defaults ? defaults
                                                             : NULL,
                                .config_file = config && *config ? config : NULL,
                                .system_directory = config ? NULL : SYSTEM_DIRECTORY,
                                .overrides = options->overrides,
                                .override_count = options->override_count,
                                .more_config_files = options->more_config_files};
    TENON_TRY(settings_read(&runtime->settings, &sources, c));
    TENON_TRY(check_keys(c, runtime, SECTION_RUNTIME, "", runtime_options, RUNTIME_KEYS));
    TENON_TRY(read_values(c, runtime, SECTION_RUNTIME, "", runtime_options, RUNTIME_KEYS, runtime->values));

    for (uint32_t i = 0; i < options->builtin_count; i++)
        TENON_TRY(list_plugin(c, runtime, options->builtins[i].name, options->builtins[i].entry));
    for (const section *each = runtime->settings.sections; each; each = each->next)
        if (each->kind == SECTION_PLUGIN)
            TENON_TRY(list_plugin(c, runtime, each->name, NULL));
    TENON_TRY(list_backends(c, runtime, &runtime->values[RUNTIME_BACKENDS]));
    for (const section *each = runtime->settings.sections; each; each = each->next)
        if (each->kind == SECTION_MODEL)
            TENON_TRY(list_model(c, runtime, each));
    return TENON_OK;
}

tenon_status configure_core_keys(call *c, tenon_runtime *runtime, plugin *who)
{
    return read_values(c, runtime, SECTION_PLUGIN, who->info.name, plugin_options, PLUGIN_KEYS,
                       who->core_values);
}

tenon_status configure_open_for(call *c, tenon_runtime *runtime, const section *within, tenon_value *value)
{
    return section_values(&runtime->settings, within, &plugin_options[PLUGIN_OPEN_FOR], 1, value, c);
}

bool configure_wants_isolation(const tenon_runtime *runtime, const plugin *who)
{
    const setting *given =
        section_setting(settings_section(&runtime->settings, SECTION_PLUGIN, who->info.name), "isolation");
    return given && strcasecmp(given->value, "process") == 0;
}

tenon_status configure_plugin(call *c, tenon_runtime *runtime, plugin *who)
{
    arena *memory = &runtime->host.memory;
    uint32_t count = who->descriptor.options ? who->descriptor.option_count : 0;
    tenon_option *options = arena_alloc(c, memory, (size_t)PLUGIN_KEYS + count, sizeof *options);
    tenon_value *values = arena_alloc(c, memory, count, sizeof *values);
    const tenon_value **pointers = arena_alloc(c, memory, count, sizeof *pointers);
    const tenon_option **listed = arena_alloc(c, memory, count, sizeof *listed);
    if (!options || !values || !pointers || !listed)
        return TENON_ERROR_MEMORY;
    memcpy(options, plugin_options, sizeof plugin_options);
    tenon_option *own = options + PLUGIN_KEYS;
    for (uint32_t i = 0; i < count; i++) {
        copy_sized(&own[i], sizeof *own,
                   (const char *)who->descriptor.options + (size_t)i * who->descriptor.options->size);
        if (!own[i].name || (unsigned)own[i].type > TENON_OPTION_LIBRARY ||
            (own[i].type == TENON_OPTION_CHOICE && !own[i].choices))
            return FAIL(c, TENON_ERROR_PLUGIN, NULL, "option %u lacks its size, name, type or choices", i);
        for (const tenon_option *earlier = options; earlier < &own[i]; earlier++)
            if (strcmp(earlier->name, own[i].name) == 0)
                return FAIL(c, TENON_ERROR_PLUGIN, NULL, "option '%s' is declared twice, or is the core's",
                            own[i].name);
        pointers[i] = &values[i];
        listed[i] = &own[i];
    }
    TENON_TRY(check_keys(c, runtime, SECTION_PLUGIN, who->info.name, options, PLUGIN_KEYS + count));
    TENON_TRY(read_values(c, runtime, SECTION_PLUGIN, who->info.name, own, count, values));
    who->info.options = listed;
    who->info.option_count = count;
    who->info.values = who->setup.values = pointers;
    return TENON_OK;
}
