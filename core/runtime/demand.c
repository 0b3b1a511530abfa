/* Plugins that wait to be opened until something needs them, as their `open_for` key says.
 *
 * They open under the hooks' lock. That is the one lock that both a failing plugin and a hook that lists the
 * plugins need, so there is no order of locks to keep. Models that load meanwhile read nothing of a plugin
 * that waits, apart from its passes, evaluator, store and hooks, and it may have none of those. */
#include <ctype.h>
#include <stdlib.h>

#include "core/host/allocator.h"
#include "core/runtime/runtime.h"

enum { CERTAIN = 100, MAX_SIGNATURE = 64 };
enum { FOR_SETTINGS = 1, FOR_CUSTOM = 2, FOR_ISOLATION = 4, FOR_CACHE = 8, FOR_FILES = 16 };

typedef struct signature {
    unsigned long offset;
    size_t length;
    char bytes[MAX_SIGNATURE];
} signature;

/* Takes OFFSET:TEXT or OFFSET:0xHEX. */
static bool read_signature(const char *item, signature *read)
{
    char *text;
    read->offset = strtoul(item, &text, 10);
    if (!isdigit((unsigned char)*item) || *text++ != ':')
        return false;
    bool is_hex = strncmp(text, "0x", 2) == 0;
    size_t step = is_hex ? 2 : 1;
    text += is_hex ? 2 : 0;
    for (read->length = 0; *text && read->length < MAX_SIGNATURE; text += step) {
        const char pair[] = {text[0], text[1], '\0'};
        if (is_hex && !(isxdigit((unsigned char)pair[0]) && isxdigit((unsigned char)pair[1])))
            return false;
        read->bytes[read->length++] = (char)(is_hex ? strtol(pair, NULL, 16) : *text);
    }
    return read->length && !*text;
}

static tenon_status read_needs(call *c, plugin *who)
{
    static const char *const words[] = {"settings", "custom", "isolation", "cache"};
    const tenon_value *given = &who->open_for;
    for (uint32_t i = 0; i < given->item_count; i++) {
        unsigned kind = 0;
        while (kind < COUNT_OF(words) && strcasecmp(given->items[i], words[kind]) != 0)
            kind++;
        if (kind == COUNT_OF(words) && !read_signature(given->items[i], &(signature){0}))
            return FAIL(
                c, TENON_ERROR_CONFIG, NULL,
                "%s: open_for takes settings, custom, isolation, cache and OFFSET:BYTES, not '%.100s'",
                given->origin, given->items[i]);
        who->opens_for |= 1U << kind;
    }
    return TENON_OK;
}

static bool is_listed(const tenon_value *backends, const plugin *who)
{
    for (uint32_t i = 0; i < backends->item_count; i++)
        if (strcmp(backends->items[i], who->info.name) == 0)
            return true;
    return false;
}

static bool is_needed_at_once(const tenon_runtime *runtime, const plugin *who)
{
    bool is_backend = is_listed(&runtime->values[RUNTIME_BACKENDS], who), isolates = false;
    for (uint32_t i = 0; i < runtime->model_count; i++)
        is_backend = is_backend || is_listed(runtime->models[i].backends, who);
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        isolates = isolates || configure_wants_isolation(runtime, runtime->plugins[i]);
    return (is_backend && !(who->opens_for & FOR_CUSTOM)) || (isolates && (who->opens_for & FOR_ISOLATION)) ||
           (*runtime->values[RUNTIME_CACHE].text && (who->opens_for & FOR_CACHE));
}

/* What a model without custom operators has in a backend's place: one that has not loaded. */
static tenon_status add_absent(call *c, tenon_runtime *runtime, plugin *who)
{
    static const char reason[] = "it takes only its own custom operators";
    plugin *absent = who->absent = arena_alloc(c, &runtime->host.memory, 1, sizeof *absent);
    if (!absent)
        return TENON_ERROR_MEMORY;
    plugin_init(absent, &runtime->host, who->info.name);
    absent->backend.flags = TENON_BACKEND_CUSTOM_ONLY;
    absent->failure.status = TENON_ERROR_UNSUPPORTED;
    memcpy(absent->failure.message, reason, sizeof reason);
    return TENON_OK;
}

/* A plugin with other keys opens at once, so that mistakes in them show now, and so does one that is missing.
 * A relative path could mean another file later. */
tenon_status demand_consider(call *c, tenon_runtime *runtime, plugin *who)
{
    const section *within = settings_section(&runtime->settings, SECTION_PLUGIN, who->info.name);
    if (!section_setting(within, "open_for"))
        return TENON_OK;
    TENON_TRY(configure_open_for(c, runtime, within, &who->open_for));
    TENON_TRY(read_needs(c, who));
    if (!who->opens_for || who->entry || within->settings->next || is_needed_at_once(runtime, who) ||
        !plugin_is_at_hand(runtime, who))
        return TENON_OK;
    TENON_TRY(who->opens_for & FOR_CUSTOM ? add_absent(c, runtime, who) : TENON_OK);
    who->waits = who->is_late = true;
    return TENON_OK;
}

/* A failure may have been a passing one, so whatever needs the plugin next tries again. Only a backend that
 * models may already hold as failed stays so. `c` is NULL for a mere look, which tries once. */
static tenon_status open_late(call *c, tenon_runtime *runtime, plugin *who)
{
    tenon_status status = TENON_OK;
    if (!who->waits)
        return status;
    pthread_mutex_lock(&runtime->host.hooks.lock);
    if (who->waits && !runtime->opening && (c || !who->info.failure)) {
        runtime->in_force_before = runtime->in_force_count;
        runtime->opening = who;
        status = plugin_load(runtime, who);
        if (status == TENON_OK) /* not sooner, since a thread that lists the plugins may hold it */
            who->info.failure = NULL;
        who->waits = status == TENON_ERROR_MEMORY || (status != TENON_OK && !who->absent);
        if (who->waits)
            runtime->in_force_count = runtime->in_force_before;
        if (who->waits && c)
            call_rethrow(c, &who->failure);
        else
            status = TENON_OK;
        runtime->opening = NULL;
    }
    pthread_mutex_unlock(&runtime->host.hooks.lock);
    return status;
}

void demand_plugin(plugin *who)
{
    if (!who || !who->waits)
        return;
    tenon_runtime *runtime = CONTAINER_OF(who->host, tenon_runtime, host);
    notice_fork_outside_hooks(runtime);
    open_late(NULL, runtime, who);
}

void demand_all(plugin_host *host)
{
    const tenon_runtime *runtime = CONTAINER_OF(host, tenon_runtime, host);
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        demand_plugin(runtime->plugins[i]);
}

static bool fits_signature(const plugin *who, const tenon_source *source)
{
    const tenon_value *given = &who->open_for;
    signature each;
    for (uint32_t i = 0; i < given->item_count; i++)
        if (read_signature(given->items[i], &each) && each.offset < source->bytes &&
            each.length <= source->bytes - each.offset &&
            memcmp((const char *)source->data + each.offset, each.bytes, each.length) == 0)
            return true;
    return false;
}

static bool is_claimed(const tenon_runtime *runtime, const tenon_source *source, int least_score)
{
    for (uint32_t i = 0; i < runtime->plugin_count && source->bytes; i++) {
        const plugin *who = runtime->plugins[i];
        for (uint32_t j = 0; !who->waits && j < who->importer_count; j++)
            if (who->importers[j].probe(who->importers[j].self, source) >= least_score)
                return true;
    }
    return false;
}

/* A signature is only a hint: the others open too if it does not lead to an importer that takes the file. */
tenon_status demand_importers(call *c, tenon_runtime *runtime, const tenon_source *source)
{
    bool has_fit = false, has_more = false;
    tenon_status failure = TENON_OK;
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        plugin *who = runtime->plugins[i];
        bool fits = fits_signature(who, source);
        tenon_status status = fits ? open_late(c, runtime, who) : TENON_OK;
        if (status == TENON_ERROR_MEMORY)
            return status;
        failure = status == TENON_OK ? failure : status;
        has_fit = has_fit || fits;
        has_more = has_more || (who->waits && (who->opens_for & FOR_FILES));
    }
    /* One that does not open is left out, if another takes the file. */
    if (failure != TENON_OK && !is_claimed(runtime, source, 1))
        return failure;
    call_clear(c);
    if (!has_more || is_claimed(runtime, source, has_fit ? 1 : CERTAIN))
        return TENON_OK;
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        plugin *who = runtime->plugins[i];
        if ((who->opens_for & FOR_FILES) && open_late(c, runtime, who) == TENON_ERROR_MEMORY)
            return TENON_ERROR_MEMORY;
        call_clear(c);
    }
    return TENON_OK;
}

plugin *demand_backend(const tenon_runtime *runtime, const char *name)
{
    plugin *who = runtime_find_plugin(runtime, name);
    return who && who->waits ? who->absent : who;
}

tenon_status demand_custom(call *c, tenon_runtime *runtime, plugin **backend)
{
    plugin *who = runtime_find_plugin(runtime, (*backend)->info.name);
    if (who == *backend)
        return TENON_OK;
    TENON_TRY(open_late(c, runtime, who));
    if (!who->waits)
        *backend = who;
    return TENON_OK;
}

/* What a plugin held is lost if another thread was opening it at the fork. */
void demand_after_fork(tenon_runtime *runtime)
{
    plugin *who = runtime->opening;
    runtime->opening = NULL;
    if (!who || !who->waits)
        return;
    runtime->loader_is_torn = true;
    runtime->in_force_count = runtime->in_force_before;
    allocators_forget(who);
    *who = (plugin){.open_for = who->open_for,
                    .opens_for = who->opens_for,
                    .absent = who->absent,
                    .waits = true,
                    .is_late = true,
                    .info = who->info};
    plugin_init(who, &runtime->host, who->info.name);
}
