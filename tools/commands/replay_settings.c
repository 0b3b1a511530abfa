/* Which of a bundle's settings a replay takes. A text can name a library to load or a file to write, so
 * without --trust only numbers, switches and choices are taken, for plugins that this machine loads anyway.
 */
#include "tools/commands/replay.h"

#include <stdlib.h>

static const char plugin_prefix[] = "plugin.";

static const json_t *find_setting(const bundle *saved, const char *section, const char *key)
{
    const json_t *each;
    FOR_EACH (each, saved->record, "settings")
        if (strcasecmp(text_at(each, "section"), section) == 0 && strcmp(text_at(each, "key"), key) == 0)
            return each;
    return NULL;
}

static void silence_dump(word_list *overrides, const char *name)
{
    ADD_WORD(overrides, "plugin.%s.directory=", name);
    ADD_WORD(overrides, "plugin.%s.syslog=false", name);
}

/* The last value that the application gave a key for the model alone, or NULL. */
static const char *find_override(const bundle *saved, const char *key)
{
    const char *found = NULL;
    const json_t *each;
    FOR_EACH (each, saved->model, "overrides") {
        const char *text = json_string_value(each);
        if (text && strncasecmp(text, key, strlen(key)) == 0) {
            text += strlen(key) + strspn(text + strlen(key), " \t");
            found = *text == '=' ? text + 1 : found;
        }
    }
    return found;
}

/* What held for the model: the application's value, its section's, or the runtime's. NULL if there is none.
 */
static const char *find_for_model(const bundle *saved, const char *key)
{
    char *model_section = must_format("model.%s", text_at(saved->model, "name"));
    const json_t *setting = find_setting(saved, model_section, key);
    free(model_section);
    setting = setting ? setting : find_setting(saved, "runtime", key);
    const char *own = find_override(saved, key);
    return own ? own : setting ? text_at(setting, "value") : NULL;
}

void replay_choose_backends(const bundle *saved, word_list *overrides)
{
    static const char *const keys[] = {"backends", "fallback", "plans", "threads", "exact"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = find_for_model(saved, keys[i]);
        if (value)
            ADD_WORD(overrides, "runtime.%s=%s", keys[i], value);
    }
    silence_dump(overrides, "dump");
}

void replay_choose_ports(const bundle *saved, word_list *overrides)
{
    static const char *const keys[] = {"input_shapes", "expose", "time_first"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = find_for_model(saved, keys[i]);
        if (value)
            ADD_WORD(overrides, "%s=%s", keys[i], value);
    }
}

static bool is_dump(const tenon_plugin_info *plugin)
{
    return plugin && plugin->plugin && strcmp(plugin->plugin->name, "dump") == 0;
}

static bool is_harmless(const tenon_plugin_info *plugin, const char *key)
{
    static const char *const core_keys[] = {"isolation", "timeout", "memory_limit", "allocator"};
    for (size_t i = 0; i < COUNT_OF(core_keys); i++)
        if (strcmp(key, core_keys[i]) == 0)
            return true;
    for (uint32_t i = 0; i < plugin->option_count; i++) {
        const tenon_option *option = plugin->options[i];
        if (strcmp(option->name, key) != 0)
            continue;
        switch (option->type) {
        case TENON_OPTION_BOOL:
        case TENON_OPTION_INT:
        case TENON_OPTION_CHOICE:
        case TENON_OPTION_BYTES:
        case TENON_OPTION_DURATION: return true;
        case TENON_OPTION_LIST: return option->choices;
        default: return false;
        }
    }
    return false;
}

/* The library's resolved path. The `library` key may be relative to a configuration file that is not here. */
static const char *library_of(const bundle *saved, const char *name)
{
    const json_t *each;
    FOR_EACH (each, saved->record, "plugins")
        if (strcmp(text_at(each, "name"), name) == 0)
            return text_at(each, "library");
    return "";
}

static void choose_option(const bundle *saved, const job *local, const json_t *setting, word_list *overrides,
                          word_list *differences)
{
    const char *name = text_at(setting, "section") + strlen(plugin_prefix);
    const char *key = text_at(setting, "key"), *value = text_at(setting, "value");
    const tenon_plugin_info *plugin = tenon_runtime_find_plugin(local->runtime, name);
    const tenon_setting_info *here = job_setting(local, text_at(setting, "section"), key);
    /* A setting that was left at its default takes this release's default. */
    bool both_default =
        strcmp(text_at(setting, "origin"), "default") == 0 && (!here || strcmp(here->origin, "default") == 0);
    if (strcmp(name, "dump") == 0 || is_dump(plugin) || both_default ||
        (here && strcmp(here->value, value) == 0))
        return;
    if (*value && strcmp(key, "library") == 0)
        value = library_of(saved, name);
    if (local->given->trust || (plugin && is_harmless(plugin, key)))
        ADD_WORD(overrides, "plugin.%s.%s=%s", name, key, value);
    else
        ADD_WORD(differences, "%s.%s=%s is not taken from the bundle; give it with --set, or use --trust",
                 name, key, value);
}

void replay_choose_options(const bundle *saved, const job *local, word_list *overrides,
                           word_list *differences)
{
    const json_t *setting;
    FOR_EACH (setting, saved->record, "settings")
        if (strncmp(text_at(setting, "section"), plugin_prefix, strlen(plugin_prefix)) == 0)
            choose_option(saved, local, setting, overrides, differences);
    const tenon_plugin_info *plugin;
    for (uint32_t i = 0; (plugin = tenon_runtime_plugin(local->runtime, i)); i++)
        if (is_dump(plugin))
            silence_dump(overrides, plugin->name);
}

static void compare_version(word_list *differences, const char *name, const char *then, const char *now)
{
    if (strcmp(then, now) != 0)
        ADD_WORD(differences, "%s was %s, and is %s here", name, then, now);
}

void replay_compare_versions(const bundle *saved, const tenon_runtime *runtime, word_list *differences)
{
    static const char absent[] = "not loaded";
    compare_version(differences, "Tenon", text_at(saved->record, "tenon"), tenon_version());
    const json_t *then;
    FOR_EACH (then, saved->record, "plugins") {
        const tenon_plugin_info *now = tenon_runtime_find_plugin(runtime, text_at(then, "name"));
        /* While plugins load, a bundle has no versions for the later ones. */
        if (json_object_get(then, "version"))
            compare_version(differences, text_at(then, "name"), text_at(then, "version"),
                            now && now->plugin ? now->plugin->version : absent);
    }
}
