/* Settings: each input is read as INI, as YAML and as an override, and its values as every type. No runtime
 * is made from them, since that would open whatever libraries they name. */
#include <stdlib.h>
#include <string.h>

#include "config/reader.h"
#include "tests/fuzz/fuzz.h"

enum spelling { INI, YAML, OVERRIDE, SPELLINGS };
enum { MAX_VALUES_TRIED = 16 };

static void read_as_every_type(settings *all, const section *within, const setting *given)
{
    for (tenon_option_type type = TENON_OPTION_TEXT; type <= TENON_OPTION_DURATION; type++) {
        tenon_option option = {.size = sizeof option,
                               .type = type,
                               .name = given->key,
                               .default_value = "",
                               .choices = type == TENON_OPTION_CHOICE ? "allow warn deny" : NULL,
                               .least = -1000,
                               .most = 1000};
        tenon_value value;
        call c = {0};
        if (section_values(all, within, &option, 1, &value, &c) != TENON_OK) {
            EXPECT(c.failure.message[0]);
            continue;
        }
        option.name = "*.size";
        tenon_value family;
        EXPECT(section_values(all, within, &option, 1, &family, &c) == TENON_OK || c.failure.message[0]);
        EXPECT(value.text && value.number >= (type == TENON_OPTION_INT ? option.least : 0));
        for (uint32_t i = 0; i < value.item_count; i++)
            EXPECT(!strchr(value.items[i], ','));
    }
}

static void use(settings *all)
{
    static const tenon_option known[] = {{.size = sizeof *known, .name = "backends"},
                                         {.size = sizeof *known, .name = "*.size"}};
    int tried = 0;
    for (const section *within = all->sections; within; within = within->next) {
        call c = {0};
        EXPECT(settings_section(all, within->kind, within->name) == within);
        EXPECT(section_check_keys(within, known, 2, &c) == TENON_OK || c.failure.message[0]);
        for (const setting *given = within->settings; given; given = given->next) {
            EXPECT(section_setting(within, given->key) == given);
            if (tried++ < MAX_VALUES_TRIED)
                read_as_every_type(all, within, given);
        }
    }
}

static bool read_as(enum spelling spelling, const uint8_t *data, size_t bytes)
{
    char *text = calloc(bytes + 1, 1);
    EXPECT(text);
    memcpy(text, data, bytes);
    settings all = {0};
    call c = {0};
    place at = {"folder/file", 0, &c};
    settings_sources sources = {.overrides = (const char *[]){text}, .override_count = 1};
    tenon_status status = spelling == INI    ? settings_read_ini(&all, at, text, bytes)
                          : spelling == YAML ? settings_read_yaml(&all, at, text, bytes)
                                             : settings_read(&all, &sources, &c);
    free(text);
    if (status == TENON_OK)
        use(&all);
    else
        EXPECT(c.failure.status == status &&
               (spelling == OVERRIDE || strncmp(c.failure.message, "folder/file:", 12) == 0));
    arena_free(&all.memory);
    return status == TENON_OK;
}

static bool run(const uint8_t *data, size_t bytes)
{
    bool read = false;
    for (enum spelling spelling = INI; spelling < SPELLINGS; spelling++)
        read |= read_as(spelling, data, bytes);
    return read;
}

static void seeds(void)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf[Runtime]\r\n  THREADS : '2' ; two\r\nexact=yes\r\n[plugin.a]\r\nsize = 1.5GiB\r\n",
        "runtime: {backends: &all [a, \"b\"], exact: on}\nmodels:\n  m: {backends: *all, path: ~}\n",
        "---\nplugins:\n  a:\n    timeout: 250ms\n    list:\n      - x\n      - y\n    text: |\n      z\n",
        "plugins:\n  ffi:\n    axpy: {size: 4KiB, library: a.so}\n",
        "[runtime]\nbackends = a, b\nbackends = c, ..., a\n[plugin.ffi]\nacme.Axpy.size = 1\n",
        "model.m.backends=[a, b]",
    };
    fuzz_seed_files(SOURCE_DIR "/config/example.*");
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        fuzz_seed(texts[i], strlen(texts[i]));
}

FUZZ_TARGET("settings", run, seeds, NULL, NULL)
