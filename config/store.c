/* The settings model: sections and their keys. */
#include "config/reader.h"

#include <stdio.h>

void place_record(const place *at, tenon_status status, const char *format, ...)
{
    char cause[sizeof at->call->failure.message];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    if (at->file && at->line)
        call_fail(at->call, status, NULL, "%.1024s:%u: %s", at->file, at->line, cause);
    else
        call_fail(at->call, status, NULL, "%.1024s%s%s", at->file ? at->file : "", at->file ? ": " : "",
                  cause);
}

static bool is_section(const section *candidate, section_kind kind, const char *name)
{
    return candidate->kind == kind && (kind == SECTION_RUNTIME || word_equal(candidate->name, name));
}

const section *settings_section(const settings *all, section_kind kind, const char *name)
{
    const section *found = all->sections;
    while (found && !is_section(found, kind, name))
        found = found->next;
    return found;
}

const setting *section_setting(const section *within, const char *key)
{
    const setting *found = within ? within->settings : NULL;
    while (found && !word_equal(found->key, key))
        found = found->next;
    return found;
}

static tenon_status check_name(const place *at, section_kind kind, const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    const char *noun = kind == SECTION_PLUGIN ? "plugin" : "model";
    if (!*name)
        return MISTAKE_AT(at, "the %s has no name", noun);
    if (strlen(name) > SETTINGS_MAX_NAME_BYTES)
        return MISTAKE_AT(at, "the %s name '%.100s' is longer than %d bytes", noun, name,
                          SETTINGS_MAX_NAME_BYTES);
    if (kind == SECTION_PLUGIN && name[strspn(name, plain)])
        return MISTAKE_AT(at, "the plugin name '%s' may hold only letters, digits, '_' and '-'", name);
    return TENON_OK;
}

tenon_status settings_open_section(settings *all, const place *at, section_kind kind, const char *name,
                                   section **opened)
{
    if (kind != SECTION_RUNTIME)
        TENON_TRY(check_name(at, kind, name));
    section **link = &all->sections;
    for (uint32_t count = 1; *link && !is_section(*link, kind, name); link = &(*link)->next)
        if (count++ == SETTINGS_MAX_ENTRIES)
            return MISTAKE_AT(at, "there are more than %d sections", SETTINGS_MAX_ENTRIES);
    if (!*link) {
        section *added = arena_alloc(at->call, &all->memory, 1, sizeof *added);
        char *copy = arena_copy(at->call, &all->memory, name, strlen(name));
        if (!added || !copy)
            return NO_MEMORY_AT(at);
        if (kind == SECTION_PLUGIN)
            word_lower(copy);
        *added = (section){.kind = kind, .name = copy, .file = at->file, .line = at->line};
        *link = added;
    }
    *opened = *link;
    return TENON_OK;
}

/* Checks the plugins' names in a list while its line is known, and puts them in lower case. */
static tenon_status check_plugin_names(settings *all, const place *at, char *names)
{
    word_lower(names);
    char *rest = arena_copy(at->call, &all->memory, names, strlen(names));
    if (!rest)
        return NO_MEMORY_AT(at);
    for (char *item; (item = strtok_r(rest, ",[]", &rest));) {
        const char *name = word_unquote(word_trim(item));
        if (strchr(name, ' '))
            return MISTAKE_AT(at, "'%.100s' is not a plugin's name; put commas between backends", name);
        if (*name && strcmp(name, "...") != 0)
            TENON_TRY(check_name(at, SECTION_PLUGIN, name));
    }
    return TENON_OK;
}

/* Appends the names that `joined` lacks, with those of `earlier` in the place of "...". */
static tenon_status join_names(settings *all, const place *at, const char *names, const char *earlier,
                               char *joined)
{
    char *rest = arena_copy(at->call, &all->memory, names, strlen(names));
    if (!rest)
        return NO_MEMORY_AT(at);
    char *item, padded[SETTINGS_MAX_NAME_BYTES + sizeof " ,"];
    for (uint32_t count = 0; (item = strtok_r(rest, ",[]", &rest)); count++) {
        if (count == SETTINGS_MAX_ENTRIES)
            return MISTAKE_AT(at, "backends has more than %d items", SETTINGS_MAX_ENTRIES);
        const char *name = word_unquote(word_trim(item));
        snprintf(padded, sizeof padded, " %s,", name);
        if (strcmp(name, "...") == 0) {
            TENON_TRY(join_names(all, at, earlier, "", joined));
            earlier = "";
        } else if (*name && !strstr(joined, padded)) {
            stpcpy(strchr(joined, '\0'), padded);
        }
    }
    return TENON_OK;
}

/* "..." stands for the backends so far: the section's own, or else the runtime's. */
static tenon_status extend_backends(settings *all, const place *at, const section *within, char **names)
{
    const setting *earlier = section_setting(within, "backends");
    earlier = earlier ? earlier : section_setting(settings_section(all, SECTION_RUNTIME, ""), "backends");
    const char *before = earlier ? earlier->value : "";
    char *joined =
        arena_alloc(at->call, &all->memory, 1, 2 * (strlen(*names) + strlen(before)) + sizeof " , ,");
    if (!joined)
        return NO_MEMORY_AT(at);
    TENON_TRY(join_names(all, at, *names, before, joined));
    if (*joined)
        *strrchr(joined, ',') = '\0';
    *names = word_trim(joined);
    return TENON_OK;
}

tenon_status settings_put(settings *all, const place *at, section *within, const char *key, const char *value)
{
    if (!*key)
        return MISTAKE_AT(at, "the value '%.100s' has no key", value);
    setting **link = &within->settings;
    for (uint32_t count = 1; *link && !word_equal((*link)->key, key); link = &(*link)->next)
        if (count++ == SETTINGS_MAX_ENTRIES)
            return MISTAKE_AT(at, "the section has more than %d keys", SETTINGS_MAX_ENTRIES);
    setting *entry = *link ? *link : arena_alloc(at->call, &all->memory, 1, sizeof *entry);
    char *key_copy = arena_copy(at->call, &all->memory, key, strlen(key));
    char *value_copy = arena_copy(at->call, &all->memory, value, strlen(value));
    if (!entry || !key_copy || !value_copy)
        return NO_MEMORY_AT(at);
    word_lower(key_copy);
    if (within->kind != SECTION_PLUGIN && word_equal(key, "backends")) {
        TENON_TRY(check_plugin_names(all, at, value_copy));
        if (strstr(value_copy, "..."))
            TENON_TRY(extend_backends(all, at, within, &value_copy));
    }
    *entry = (setting){entry->next, key_copy, value_copy, at->file, at->line};
    *link = entry;
    return TENON_OK;
}
