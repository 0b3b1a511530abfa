/* tenon plugins */
#include "tools/cli/job.h"
#include "tools/commands/operators.h"

static json_t *describe_option(const tenon_option *option, const tenon_value *value)
{
    static const char *const types[] = {"text", "bool",  "int",      "choice", "list",
                                        "path", "bytes", "duration", "library"};
    return json_pack("{so ss so so so so}", "name", text_value(option->name), "type",
                     option->type < COUNT_OF(types) ? types[option->type] : "unknown", "value",
                     text_value(value->text), "default", text_value(option->default_value), "choices",
                     text_value(option->choices), "help", text_value(option->help));
}

static json_t *describe_plugin(tenon_runtime *runtime, const tenon_plugin_info *info)
{
    json_t *described = json_pack("{so so sb}", "name", text_value(info->name), "library",
                                  text_value(info->library), "loaded", !info->failure);
    if (info->failure) {
        add(described, "failure", text_value(info->failure->message));
        return described;
    }
    add(described, "version", text_value(info->plugin->version));
    add(described, "summary", text_value(info->plugin->summary));
    add(described, "backend", json_boolean(info->backend));
    if (info->importer)
        add(described, "format", text_value(info->importer->format));
    json_t *options = add_list(described, "options");
    for (uint32_t i = 0; i < info->option_count; i++)
        json_array_append_new(options, describe_option(info->options[i], info->values[i]));
    json_t *devices = add_list(described, "devices");
    /* A backend without its device is still listed, and the hook has said why. */
    if (info->backend)
        tenon_runtime_list_devices(runtime, info->name, add_text, devices, NULL);
    tenon_runtime_list_allocators(runtime, info->name, add_text, add_list(described, "allocators"));
    return described;
}

static int act(job *work, json_t *report)
{
    work->hide_load_failures = !work->given->operators;
    TRY_EXIT(job_open_runtime(work));
    if (work->given->operators) {
        print_operator_reference(work->runtime);
        return EXIT_DONE;
    }
    json_t *plugins = add_list(report, "plugins");
    const tenon_plugin_info *info;
    for (uint32_t i = 0; (info = tenon_runtime_plugin(work->runtime, i)); i++)
        json_array_append_new(plugins, describe_plugin(work->runtime, info));
    return EXIT_DONE;
}

static void print_plugin(const json_t *plugin)
{
    print_line("%s %s%s%s", text_at(plugin, "name"), text_at(plugin, "version"),
               *text_at(plugin, "summary") ? ": " : "", text_at(plugin, "summary"));
    print_line("  library    %s", text_at(plugin, "library"));
    if (*text_at(plugin, "format"))
        print_line("  reads      %s", text_at(plugin, "format"));
    const json_t *each;
    FOR_EACH (each, plugin, "devices")
        print_line("  device     %s", json_string_value(each));
    FOR_EACH (each, plugin, "allocators")
        print_line("  allocator  %s", json_string_value(each));
    FOR_EACH (each, plugin, "options") {
        print_line("  option     %s = %s", text_at(each, "name"), text_at(each, "value"));
        print_line("               %s (%s%s%s)", text_at(each, "help"), text_at(each, "type"),
                   *text_at(each, "choices") ? ": " : "", text_at(each, "choices"));
    }
}

static void print(const json_t *report)
{
    const json_t *plugin;
    FOR_EACH (plugin, report, "plugins") {
        if (plugin_index)
            putchar('\n');
        if (true_at(plugin, "loaded"))
            print_plugin(plugin);
        else
            print_line("%s did not load: %s", text_at(plugin, "name"), text_at(plugin, "failure"));
    }
}

const command plugins_command = {"plugins",       "",  "List the plugins, their options and their devices",
                                 TAKES_OPERATORS, act, print};
