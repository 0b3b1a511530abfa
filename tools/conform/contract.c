/* Version negotiation, the sizes of structs, and opening. */
#include <ctype.h>

#include "tools/conform/checks.h"

enum { MAX_OPERATOR_NAMES = 100000 };

static const tenon_plugin *ask(tenon_plugin_entry_fn *entry, uint32_t oldest, uint32_t newest)
{
    set_activity("asking for ABI versions %u to %u", oldest, newest);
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

/* Takes the name in its descriptor for its section of the settings, changed as needed to be a valid one. */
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
        set_activity("%s", "");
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

static void read_tables(harness *h)
{
    const tenon_importer *importer = h->info->importer;
    uint32_t count = 0;
    while (importer && importer->operator_name && count < MAX_OPERATOR_NAMES &&
           importer->operator_name(importer->self, count))
        count++;
    if (count == MAX_OPERATOR_NAMES)
        finding("`importer.operator_name` never returns NULL. It must after the last operator");
    const tenon_backend *backend = h->info->backend;
    set_activity("asking about an operator of a later version");
    if (backend && backend->knows)
        backend->knows(backend->self, (tenon_op)(TENON_OP_COUNT + 10));
    set_activity("listing its devices");
    if (tenon_runtime_list_devices(h->runtime, h->info->name, note_device, NULL, NULL) == TENON_ERROR_DEVICE)
        note_device(NULL, h->error.message);
    else
        harness_report(h, "`backend.list_devices` failed");
}

/* Whether the user's settings are at fault. One under a wrong plugin name makes the runtime try to load that
 * plugin. */
static bool has_wrong_settings(const harness *h)
{
    const tenon_plugin_info *each;
    if (h->error.status == TENON_ERROR_CONFIG || (!h->runtime && h->error.phase == TENON_PHASE_CONFIGURE))
        WRITE(shared->plugin.wrong_settings, "%s", h->error.message);
    for (uint32_t i = 2; h->runtime && (each = tenon_runtime_plugin(h->runtime, i)); i++)
        if (each->failure)
            WRITE(shared->plugin.wrong_settings,
                  "plugin '%s' did not load (%s). The one under test is called '%s'", each->name,
                  each->failure->message, shared->plugin.name);
    return *shared->plugin.wrong_settings;
}

void check_open(void)
{
    harness h;
    set_activity("opening it");
    bool opened = harness_open(&h, (harness_options){.idle = true});
    if (has_wrong_settings(&h))
        opened = false;
    else if (opened)
        read_tables(&h);
    else
        harness_report(&h, "it did not open");
    harness_finish(&h);
    shared->plugin.opens = opened;
    if (!opened)
        return;
    if (!shared->plugin.offers)
        SKIP("with these settings it registers nothing to test; see its options");
    set_activity("opening it in a host whose structs have grown");
    if (!harness_open(&h, (harness_options){.idle = true, .newer = true}))
        finding("it refuses a later host (%s). Structs grow: accept any `size` that holds the members that "
                "it uses",
                h.error.message);
    harness_close(&h);
}
