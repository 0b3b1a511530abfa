/* A plugin's life in its host: loading its library, opening it, what it registers, and closing it. */
#include <dlfcn.h>

#include "core/host/ledger.h"
#include "core/host/table.h"

enum { OLDEST_ABI = 1 };

void copy_sized(void *to, size_t capacity, const void *from)
{
    memset(to, 0, capacity);
    if (from) {
        uint32_t size = *(const uint32_t *)from;
        memcpy(to, from, size < capacity ? size : capacity);
    }
}

void host_init(plugin_host *host, const tenon_host *table)
{
    host->table = table;
    pthread_mutex_init(&host->lock, NULL);
    list_init(&host->allocators);
    plugin_init(&host->application, host, "application");
    host->application.open = true;
    hooks_init(&host->hooks);
}

void host_destroy(plugin_host *host)
{
    hooks_destroy(&host->hooks);
    pthread_mutex_destroy(&host->lock);
    arena_free(&host->memory);
}

void plugin_init(plugin *who, plugin_host *host, const char *name)
{
    who->host = host;
    who->info = (tenon_plugin_info){.size = sizeof who->info, .name = name, .library = ""};
    list_init(&who->heap);
    list_init(&who->blocks);
}

tenon_status plugin_load_library(call *c, plugin *who)
{
    if (!(who->library = dlopen(who->info.library, RTLD_NOW | RTLD_LOCAL)))
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "cannot load %s: %s", who->info.library, dlerror());
    void *symbol = dlsym(who->library, "tenon_plugin_entry");
    if (!symbol)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "%s is not a Tenon plugin: it does not export tenon_plugin_entry", who->info.library);
    memcpy(&who->entry, &symbol, sizeof symbol);
    return TENON_OK;
}

const tenon_plugin *plugin_describe(const plugin *who)
{
    return who->entry(OLDEST_ABI, TENON_ABI_VERSION);
}

tenon_status plugin_accept(call *c, plugin *who, const tenon_plugin *given)
{
    tenon_plugin *descriptor = &who->descriptor;
    copy_sized(descriptor, sizeof *descriptor, given);
    if (descriptor->size < offsetof(tenon_plugin, name))
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "tenon_plugin_entry gave no descriptor for ABI versions %d to %d", OLDEST_ABI,
                    TENON_ABI_VERSION);
    if (descriptor->abi_version < OLDEST_ABI || descriptor->abi_version > TENON_ABI_VERSION)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                    "the plugin needs ABI version %u, but this Tenon has versions %d to %d",
                    descriptor->abi_version, OLDEST_ABI, TENON_ABI_VERSION);
    if (!descriptor->name || !descriptor->version || !descriptor->open)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "the plugin's descriptor lacks its `%s`",
                    !descriptor->name      ? "name"
                    : !descriptor->version ? "version"
                                           : "open");
    /* Copied, since hooks may read them after the library is unloaded. */
    descriptor->name = arena_text(c, &who->host->memory, descriptor->name);
    descriptor->version = arena_text(c, &who->host->memory, descriptor->version);
    return descriptor->name && descriptor->version ? TENON_OK : TENON_ERROR_MEMORY;
}

tenon_status plugin_open(call *c, plugin *who)
{
    frame f;
    frame_enter(&f, c, who, MODE_OPENING, NULL);
    TENON_TRY(frame_leave(&f, who->descriptor.open(&f.public, &who->setup, &who->state)));
    who->open = true;
    if (who->store.find && !who->host->store && *who->setup.cache)
        who->host->store = who;
    who->info.plugin = &who->descriptor;
    who->info.importer = who->importer_count ? who->importers : NULL;
    who->info.backend = who->backend.execute ? &who->backend : NULL;
    return TENON_OK;
}

void plugin_end_graph(call *c, plugin *who, const tenon_graph *ended)
{
    frame f;
    if (!who->backend.end_graph)
        return;
    if (frame_enter(&f, c, who, MODE_RELEASING, NULL))
        who->backend.end_graph(who->backend.self, &f.public, ended);
    frame_leave(&f, TENON_OK);
}

void plugin_destroy_backend(call *c, plugin *who)
{
    if (who->backend.destroy)
        call_flush(c, INVOKE_BACKEND(c, who, MODE_RELEASING, NULL, destroy));
    who->backend = (tenon_backend){0};
}

void plugin_close(call *c, plugin *who)
{
    if (!who->is_late) { /* which has none of these, and other threads may be looking */
        hooks_withdraw(&who->host->hooks, who);
        who->pass_count = 0;
        who->evaluator = (tenon_evaluator){0};
    }
    who->importer_count = 0;
    who->isolator = (tenon_isolator){0};
    if (who->host->store == who)
        who->host->store = NULL;
    who->descriptor.summary = NULL;
    who->descriptor.option_count = who->info.option_count = 0;
    who->info.importer = NULL;
    who->info.backend = NULL;
    if (who->open && who->descriptor.close) {
        frame f;
        bool may_call = frame_enter(&f, c, who, MODE_RELEASING, NULL);
        call_flush(c, frame_leave(&f, may_call ? who->descriptor.close(&f.public, who->state) : TENON_OK));
    }
    if (who->isolated_by)
        call_flush(c, INVOKE(c, who, MODE_RELEASING, NULL, *who->isolated_by, unload, who->state));
    ledger_reclaim_blocks(c, who);
    ledger_reclaim_heap(c, who);
    who->open = false;
}

/* Copies a descriptor that is being registered. */
static tenon_status receive(const frame *f, const char *function, void *copy, size_t bytes, const void *given)
{
    copy_sized(copy, bytes, given);
    return host_require(f->call, f->mode == MODE_OPENING, function, "while opening");
}

/* The same for what concerns every model, and so cannot join a runtime that is in use. */
static tenon_status receive_early(const frame *f, const char *function, void *copy, size_t bytes,
                                  const void *given)
{
    TENON_TRY(receive(f, function, copy, bytes, given));
    return host_require(f->call, !f->plugin->is_late, function,
                        "while the runtime is created, so clear `open_for`");
}

static tenon_status lacks(const frame *f, const char *what, const char *entry)
{
    return FAIL(f->call, TENON_ERROR_PLUGIN, NULL, "%s lacks its `%s` entry", what, entry);
}

tenon_status host_register_importer(tenon_call *public, const tenon_importer *given)
{
    const frame *f = frame_of(public);
    plugin *who = f->plugin;
    tenon_importer importer;
    TENON_TRY(receive(f, "register_importer", &importer, sizeof importer, given));
    if (!importer.format || !importer.probe || !importer.import)
        return lacks(f, "an importer", !importer.format ? "format" : !importer.probe ? "probe" : "import");
    return ARENA_APPEND(f->call, &who->host->memory, who->importers, who->importer_count, importer);
}

tenon_status host_register_pass(tenon_call *public, const tenon_pass *given)
{
    const frame *f = frame_of(public);
    plugin *who = f->plugin;
    tenon_pass pass;
    TENON_TRY(receive_early(f, "register_pass", &pass, sizeof pass, given));
    if (!pass.name || !pass.run)
        return lacks(f, "a pass", !pass.name ? "name" : "run");
    return ARENA_APPEND(f->call, &who->host->memory, who->passes, who->pass_count, pass);
}

tenon_status host_register_evaluator(tenon_call *public, const tenon_evaluator *given)
{
    const frame *f = frame_of(public);
    tenon_evaluator evaluator;
    TENON_TRY(receive_early(f, "register_evaluator", &evaluator, sizeof evaluator, given));
    if (!evaluator.evaluate)
        return lacks(f, "the evaluator", "evaluate");
    f->plugin->evaluator = evaluator;
    return TENON_OK;
}

tenon_status host_register_backend(tenon_call *public, const tenon_backend *given)
{
    const frame *f = frame_of(public);
    tenon_backend backend;
    TENON_TRY(receive(f, "register_backend", &backend, sizeof backend, given));
    TENON_TRY(host_require(f->call, !f->plugin->backend.execute, "register_backend", "once"));
    if (!backend.supports || !backend.compile || !backend.execute)
        return lacks(f, "the backend",
                     !backend.supports  ? "supports"
                     : !backend.compile ? "compile"
                                        : "execute");
    if (!backend.claims_custom != !backend.infer)
        return lacks(f, "the backend", backend.infer ? "claims_custom" : "infer");
    if (backend.reshape && !backend.prepare)
        return lacks(f, "the backend", "prepare");
    f->plugin->backend = backend;
    return TENON_OK;
}

tenon_status host_register_isolator(tenon_call *public, const tenon_isolator *given)
{
    const frame *f = frame_of(public);
    tenon_isolator isolator;
    TENON_TRY(receive(f, "register_isolator", &isolator, sizeof isolator, given));
    if (!isolator.load || !isolator.unload)
        return lacks(f, "the isolator", !isolator.load ? "load" : "unload");
    f->plugin->isolator = isolator;
    return TENON_OK;
}

tenon_status host_register_store(tenon_call *public, const tenon_store *given)
{
    const frame *f = frame_of(public);
    tenon_store store;
    TENON_TRY(receive_early(f, "register_store", &store, sizeof store, given));
    if (!store.digest || !store.find || !store.keep)
        return lacks(f, "the store", !store.digest ? "digest" : !store.find ? "find" : "keep");
    f->plugin->store = store;
    return TENON_OK;
}

tenon_status host_register_hook(tenon_call *public, const tenon_hook *given)
{
    const frame *f = frame_of(public);
    tenon_hook hook;
    TENON_TRY(receive_early(f, "register_hook", &hook, sizeof hook, given));
    return hooks_add(f->call, &f->plugin->host->hooks, &hook, f->plugin);
}
