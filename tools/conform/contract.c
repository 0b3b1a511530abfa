/* Version negotiation, the sizes of structs, and opening. */
#include <ctype.h>

#include "tools/conform/checks.h"

enum { MOST_OPERATOR_NAMES = 100000 };

static const tenon_plugin *ask(tenon_plugin_entry_fn *entry, uint32_t oldest, uint32_t newest)
{
    doing("asking for ABI versions %u to %u", oldest, newest);
    WRITE(shared->check.entry, "tenon_plugin_entry");
    const tenon_plugin *given = entry(oldest, newest);
    shared->check.entry[0] = '\0';
    if (!given)
        finding("tenon_plugin_entry returned NULL. Return a descriptor even if no version fits, so that the "
                "host can name both");
    return given && is_plausible_size("tenon_plugin", given->size, offsetof(tenon_plugin, close),
                                      sizeof *given)
               ? given
               : NULL;
}

static bool negotiates(tenon_plugin_entry_fn *entry, const tenon_plugin *today)
{
    if (today->abi_version < 1 || today->abi_version > TENON_ABI_VERSION) {
        finding("it needs ABI version %u, but this Tenon has versions 1 to %d. Set `abi_version` to "
                "TENON_ABI_VERSION, with the headers of the oldest Tenon that it is for",
                today->abi_version, TENON_ABI_VERSION);
        return false;
    }
    uint32_t version = today->abi_version;
    const tenon_plugin *later = ask(entry, 1, TENON_ABI_VERSION + 1000);
    if (later && later->abi_version > TENON_ABI_VERSION + 999)
        finding(
            "it claims ABI version %u, which does not exist. Give the version that it was built for, not the "
            "host's",
            later->abi_version);
    ask(entry, TENON_ABI_VERSION + 1000, TENON_ABI_VERSION + 1001);
    const tenon_plugin *again = ask(entry, 1, TENON_ABI_VERSION);
    if (again && (again != today || again->abi_version != version))
        finding("tenon_plugin_entry gave another descriptor when asked again. Return a static constant");
    return again;
}

static void check_options(const tenon_plugin *plugin)
{
    if (plugin->option_count && !plugin->options)
        finding("`option_count` is %u, but `options` is NULL", plugin->option_count);
    for (uint32_t i = 0; plugin->options && i < plugin->option_count; i++) {
        const tenon_option *each =
            (const void *)((const char *)plugin->options + (size_t)i * plugin->options->size);
        if (!is_plausible_size("tenon_option", each->size, offsetof(tenon_option, default_value),
                               sizeof *each))
            return;
    }
}

/* Its settings go under the name in its descriptor, as far as a section can have that. */
static void take_name(const tenon_plugin *plugin)
{
    WRITE(shared->plugin.name, "%s",
          *plugin->name && strcmp(plugin->name, "conform") != 0 ? plugin->name : "plugin");
    WRITE(shared->plugin.version, "%s", plugin->version);
    for (char *at = shared->plugin.name; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? (char)tolower((unsigned char)*at) : '_';
}

void check_descriptor(void)
{
    void *library;
    tenon_plugin_entry_fn *entry = open_library(&library);
    const tenon_plugin *plugin = entry ? ask(entry, 1, TENON_ABI_VERSION) : NULL;
    if (plugin && negotiates(entry, plugin)) {
        doing("%s", "");
        if (plugin->name && plugin->version && plugin->open)
            take_name(plugin);
        else
            finding("its descriptor lacks `%s`, which is required", !plugin->name      ? "name"
                                                                    : !plugin->version ? "version"
                                                                                       : "open");
        check_options(plugin);
        SUMMARISE("ABI version %u", plugin->abi_version);
    }
    close_library(library);
}

static void note_device(void *self, const char *line)
{
    (void)self;
    APPEND(shared->plugin.devices, "%s\n", line);
}

static void read_tables(trial *t)
{
    const tenon_importer *importer = t->info->importer;
    uint32_t count = 0;
    while (importer && importer->operator_name && count < MOST_OPERATOR_NAMES &&
           importer->operator_name(importer->self, count))
        count++;
    if (count == MOST_OPERATOR_NAMES)
        finding("`importer.operator_name` never returns NULL. It must after the last operator");
    const tenon_backend *backend = t->info->backend;
    doing("asking about an operator of a later version");
    if (backend && backend->knows)
        backend->knows(backend->self, (tenon_op)(TENON_OP_COUNT + 10));
    doing("listing its devices");
    if (tenon_runtime_list_devices(t->runtime, t->info->name, note_device, NULL, NULL) == TENON_ERROR_DEVICE)
        note_device(NULL, t->error.message);
    else
        trial_blame(t, "`backend.list_devices` failed");
}

/* A setting that is meant for it, but under another name, would make a second plugin of that name. */
static bool has_wrong_settings(const trial *t)
{
    const tenon_plugin_info *each;
    if (t->error.status == TENON_ERROR_CONFIG || (!t->runtime && t->error.phase == TENON_PHASE_CONFIGURE))
        WRITE(shared->plugin.wrong_settings, "%s", t->error.message);
    for (uint32_t i = 2; t->runtime && (each = tenon_runtime_plugin(t->runtime, i)); i++)
        if (each->failure)
            WRITE(shared->plugin.wrong_settings,
                  "plugin '%s' did not load (%s). The one under test is called '%s'", each->name,
                  each->failure->message, shared->plugin.name);
    return *shared->plugin.wrong_settings;
}

void check_open(void)
{
    trial t;
    doing("opening it");
    bool opened = trial_open(&t, (trial_options){.idle = true});
    if (has_wrong_settings(&t))
        opened = false;
    else if (opened)
        read_tables(&t);
    else
        trial_blame(&t, "it did not open");
    doing("closing it");
    trial_close(&t);
    shared->plugin.opens = opened;
    if (!opened)
        return;
    if (!shared->plugin.offers)
        SKIP("with these settings it registers nothing to test; see its options");
    doing("opening it in a host whose structs have grown");
    if (!trial_open(&t, (trial_options){.idle = true, .newer = true}))
        finding("it refuses a later host (%s). Structs grow: accept any `size` that holds the members that "
                "it uses",
                t.error.message);
    trial_close(&t);
}
