/* tenon config check */
#include "tools/cli/job.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Only a warning, as settings are often checked before the models are installed. */
static void check_model_file(const tenon_setting_info *setting)
{
    if (strncmp(setting->section, "model.", 6) == 0 && strcmp(setting->key, "path") == 0 &&
        access(setting->value, R_OK) != 0)
        print_warning("[%s] cannot read %s: %s", setting->section, setting->value, strerror(errno));
}

static int check(job *work, json_t *report)
{
    TRY_EXIT(job_open_runtime(work));
    json_t *settings = add_list(report, "settings");
    const tenon_setting_info *each;
    for (uint32_t i = 0; (each = tenon_runtime_setting(work->runtime, i)); i++) {
        check_model_file(each);
        ADD_ITEM(settings, "{so so so so sI}", "section", text_value(each->section), "key",
                 text_value(each->key), "value", text_value(each->value), "origin", text_value(each->origin),
                 "line", (json_int_t)each->line);
    }
    const tenon_plugin_info *plugin;
    for (uint32_t i = 0; (plugin = tenon_runtime_plugin(work->runtime, i)); i++)
        if (plugin->failure)
            return EXIT_USAGE;
    return EXIT_DONE;
}

static int act(job *own, json_t *report)
{
    const arguments *given = own->given;
    if (given->operand && given->configs.count) {
        print_error("give the file to check once, not also with -c");
        return EXIT_USAGE;
    }
    arguments with_file = *given;
    const char *words[] = {given->operand, NULL};
    if (given->operand)
        with_file.configs = (word_list){words, 1};
    job work = {.given = &with_file};
    int status = job_finish(&work, check(&work, report));
    if (given->json)
        add(report, "valid", json_boolean(status == EXIT_DONE));
    return status;
}

/* As an INI file. */
static void print(const json_t *report)
{
    const char *section = "";
    const json_t *each;
    FOR_EACH (each, report, "settings") {
        if (strcmp(section, text_at(each, "section")) != 0) {
            if (each_index)
                putchar('\n');
            section = text_at(each, "section");
            print_line("[%s]", section);
        }
        const char *value = text_at(each, "value");
        const char *quote = !strpbrk(value, ";#") ? "" : strchr(value, '"') ? "'" : "\"";
        char *line = must_format("%s = %s%s%s", text_at(each, "key"), quote, value, quote);
        if (integer_at(each, "line"))
            print_line("%-40s ; %s:%lld", line, text_at(each, "origin"), integer_at(each, "line"));
        else
            print_line("%-40s ; %s", line, text_at(each, "origin"));
        free(line);
    }
}

const command config_check_command = {
    "config check", "[FILE]", "Validate settings and print those in force", 0, act, print};
