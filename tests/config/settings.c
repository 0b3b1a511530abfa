#include "config/settings.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static call c;

static const char *save(const char *name, const char *text)
{
    return write_temporary(name, text, strlen(text));
}

/* All the settings on one line, or the message if they are refused. */
static const char *summarise(settings_sources sources)
{
    static char text[8192];
    settings all = {0};
    tenon_status status = settings_read(&all, &sources, &c);
    FILE *out = fmemopen(text, sizeof text, "w");
    REQUIRE(out);
    text[0] = '\0';
    for (const section *each = all.sections; each; each = each->next) {
        fprintf(out, "[%c:%s]", "rpm"[each->kind], each -> name);
        for (const setting *entry = each->settings; entry; entry = entry->next)
            fprintf(out, "%s=%s|", entry->key, entry->value);
    }
    fclose(out);
    arena_free(&all.memory);
    return status == TENON_OK ? text : c.failure.message;
}

static const char *summarise_text(const char *name, const char *text)
{
    return summarise((settings_sources){.config_file = save(name, text)});
}

static void check_same(const char *text, const char *expected)
{
    CHECK_CONTAINS(text, expected);
    CHECK_CONTAINS(expected, text);
}

static const char clean[] = "[r:]backends=npu, cpu|threads=2|[p:dump][m:cat]path=mod\xc3\xa8le 1.tflite|";

TEST(ini_as_people_save_it_means_the_same)
{
    static const char *const files[] = {
        "[runtime]\nbackends = npu, cpu\nthreads = 2\n[plugin.dump]\n[model.cat]\npath = mod\xc3\xa8le "
        "1.tflite\n",
        "\xef\xbb\xbf[runtime]\r\nbackends=npu, cpu\r\nthreads=2\r\n\r\n[plugin.dump]\r\n[model.cat]\r\n"
        "path=mod\xc3\xa8le 1.tflite",
        "[runtime]\rbackends: npu, cpu\rthreads: 2\r[plugin.dump]\r[model.cat]\rpath: mod\xc3\xa8le "
        "1.tflite\r",
        "  [ RUNTIME ]\n  Backends = NPU, CPU\n\tTHREADS\xc2\xa0=\t2  \n [Plugin.Dump]\n[model.\"cat\"]\n"
        "    path = 'mod\xc3\xa8le 1.tflite'\n",
        "# one\n[runtime] ; two\nbackends = \"npu, cpu\"; three\nthreads = 1\nthreads = 2 # it's four\n"
        "[plugin.dump]#five\n[model.cat]\npath = \"mod\xc3\xa8le 1.tflite\" ; \"six\n",
    };
    for (size_t i = 0; i < COUNT(files); i++)
        check_same(summarise_text("a.ini", files[i]), clean);
}

TEST(yaml_as_people_save_it_means_the_same)
{
    static const char *const files[] = {
        "runtime: {backends: [npu, cpu], threads: 2}\nplugins: {dump: {}}\n"
        "models: {cat: {path: mod\xc3\xa8le 1.tflite}}\n",
        "\xef\xbb\xbf---\r\nRuntime:\r\n  BACKENDS:\r\n  - npu # one\r\n  - 'cpu'\r\n  threads: \"2\"\r\n"
        "plugins:\r\n  dump:\r\nmodels:\r\n  cat:\r\n    path: \"mod\\u00e8le 1.tflite\"\r\n---\r\n",
        "runtime:\n  backends: npu, cpu\n  threads: 2\nplugins: {dump: ~}\n"
        "models: {cat: {path: 'mod\xc3\xa8le 1.tflite'}}",
    };
    for (size_t i = 0; i < COUNT(files); i++)
        check_same(summarise_text(i ? "a.yaml" : "a.YML", files[i]), clean);
}

TEST(yaml_aliases_and_empty_values)
{
    check_same(summarise_text("a.yaml",
                              "runtime: {backends: &b [a, b], x: &n 1, y: *n, z: &e [], w: *e, v: }\n"
                              "models: {m: {backends: *b}}"),
               "[r:]backends=a, b|x=1|y=1|z=|w=|v=|[m:m]backends=a, b|");
    check_same(summarise_text("a.yaml", "runtime: {a: &x 1, b: [&x 2], c: *x, &x d: 3, e: *x}"),
               "[r:]a=1|b=2|c=2|d=3|e=d|");
    check_same(summarise_text("a.yaml", ""), "");
    check_same(summarise_text("a.yaml", "# nothing\n---\n"), "");
}

TEST(the_examples_agree)
{
    char *ini = strdup(summarise((settings_sources){.config_file = SOURCE_DIR "/config/example.ini"}));
    CHECK_CONTAINS(ini, "[m:detector]path=detector.tflite|");
    check_same(summarise((settings_sources){.config_file = SOURCE_DIR "/config/example.yaml"}), ini);
    free(ini);
}

TEST(page_breaks_are_blanks)
{
    check_same(summarise_text("a.ini", "[runtime]\na = 1\n\fb = 2\v\n\f\n\v[plugin.c]\n"),
               "[r:]a=1|b=2|[p:c]");
}

TEST(quotes_protect_comment_marks)
{
    check_same(
        summarise_text("a.ini", "[runtime]\na = \"x ; y # z\"\nb = x#y;z\nc = it's ; so\nd = ; none\n"),
        "[r:]a=x ; y # z|b=x#y;z|c=it's|d=|");
}

TEST(long_lines_stay_whole)
{
    for (int length = 150; length < 2000; length += length < 420 ? 1 : 500) {
        char text[8192], expected[4096];
        snprintf(text, sizeof text, "[runtime] ;%*sa=1\n;%*sb=2\npath = %0*d\n", length, "", length, "",
                 length, 7);
        snprintf(expected, sizeof expected, "[r:]path=%0*d|", length, 7);
        check_same(summarise_text("a.ini", text), expected);
    }
}

TEST(mistakes_get_file_line_and_cause)
{
    static const char *const cases[][3] = {
        {"a.ini", "threads = 2\n", "a.ini:1: 'threads' comes before any section"},
        {"a.ini", "[runtime]\n\nthreads 2\nexact = no\n", "a.ini:3: expected 'key = value'"},
        {"a.ini", "[runtime]\na = 1\n\vb", "a.ini:3: expected 'key = value'"},
        {"a.ini", "[runtime]\r\nexact", "a.ini:2: expected 'key = value'"},
        {"a.ini", "[runtime]\n= 2\n", "a.ini:2: the value '2' has no key"},
        {"a.ini", "\n[runtme]\n", "a.ini:2: unknown section [runtme]; did you mean [runtime]?"},
        {"a.ini", "[plugins.cpu]\n", "did you mean [plugin.cpu]?"},
        {"a.ini", "[cpu]\n", "expected [runtime], [plugin.NAME] or [model.NAME]"},
        {"a.ini", "[runtime\n", "a.ini:1: the heading '[runtime' lacks its ']'"},
        {"a.ini", "[runtime] threads = 2\n", "a.ini:1: 'threads = 2' follows the heading"},
        {"a.ini", "[runtime]\nbackends = npu cpu\n", "a.ini:2: 'npu cpu' is not a plugin's name; put commas"},
        {"a.yaml", "runtime:\n  backends: [npu.so]\n", "a.yaml:2: the plugin name 'npu.so' may hold only"},
        {"a.ini", "\n[model.a ;b]\n", "a.ini:2: a heading or key is malformed"},
        {"a.ini", "[plugin.]\n", "the plugin has no name"},
        {"a.ini", "[plugin.../x]\n", "may hold only letters"},
        {"a.ini", "[model.a123456789b123456789c123456789d123456789e123456789]\n", "at most 40 bytes"},
        {"a.ini", "[runtime]\na = \"b\n", "a.ini:2: the quote in \"b is not closed"},
        {"a.ini", "[runtime]\na = \"b\" c\n", "a.ini:2: 'c' follows the closing quote"},
        {"a.ini", "[runtime]\n\x1b[2J\n", "not '?[2J'"},
        {"a.yaml", "runtime:\n  threads: 2\nplugin:\n  cpu:\n", "a.yaml:3: unknown key 'plugin'"},
        {"a.yaml", "runtime:\n  a: 1\n  b: 2\n  A: 3\n", "a.yaml:4: 'A' is already given on line 2"},
        {"a.yaml", "runtime:\n\tthreads: 2\n", "a.yaml:2: YAML is indented with spaces"},
        {"a.yaml", "runtime:\n  a: 1\n  b: 2\n c: 3\n", "a.yaml:4: did not find expected key"},
        {"a.yaml", "runtime:\n  a: {b: 1}\n", "a.yaml:2: 'a' takes a value or a list"},
        {"a.yaml", "runtime:\n  a: [[[[1]]]]\n", "a.yaml:2: the items of 'a' must be plain"},
        {"a.yaml", "\nplugins: [cpu]\n", "a.yaml:2: plugins must hold 'key: value' pairs"},
        {"a.yaml", "just words", "a.yaml:1: the file must hold"},
        {"a.yaml", "runtime:\n---\nmodels:\n", "a.yaml:2: a second document"},
        {"a.yaml", "runtime: &r {a: 1}\nmodels: {m: *r}\n", "a.yaml:2: *r does not name"},
        {"a.yaml", "runtime:\n# caf\xe9 x\n",
         "a.yaml:2: invalid trailing UTF-8 octet; save the file as UTF-8"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        CHECK_CONTAINS(summarise_text(cases[i][0], cases[i][1]), cases[i][2]);
        CHECK(c.failure.status == TENON_ERROR_CONFIG);
    }
}

TEST(files_that_are_not_settings_are_refused)
{
    CHECK_CONTAINS(
        summarise((settings_sources){.config_file = write_temporary("a.ini", "\xff\xfe[\0r\0", 6)}),
        "a.ini:1: the file is binary or UTF-16");
    CHECK_CONTAINS(summarise((settings_sources){.config_file = SOURCE_DIR "/absent"}), "absent: cannot read");
    static const char large[(1 << 20) + 1];
    CHECK_CONTAINS(
        summarise((settings_sources){.config_file = write_temporary("a.ini", large, sizeof large)}),
        "at most 1048576 bytes");
}

TEST(later_sources_win)
{
    char *system = strdup(save("etc/tenon.yaml", "runtime: {b: system, c: system, d: system}"));
    *strrchr(system, '/') = '\0';
    save("etc/conf.d/20-late.ini", "[runtime]\nd = late\ne = late\n");
    save("etc/conf.d/10-early.yaml", "runtime: {c: early, d: early}");
    save("etc/conf.d/20-late.ini~", "[runtime]\nd = backup\n");
    save("etc/conf.d/20-late.ini.dpkg-old", "[runtime]\nd = backup\n");
    save("etc/conf.d/folder/inner.ini", "[runtime]\nd = inner\n");
    const char *overrides[] = {"runtime.e=flag", "CPU.Isa = a=b", "MODEL.m.v1.path=", "Plugin.cpu.x=1"};
    settings_sources sources = {save("default.ini", "[runtime]\na = default\nb = default\n"),
                                NULL,
                                system,
                                overrides,
                                COUNT(overrides),
                                NULL};
    check_same(summarise(sources),
               "[r:]a=default|b=system|c=early|d=late|e=flag|[p:cpu]isa=a=b|x=1|[m:m.v1]path=|");
    sources.config_file = save("own.ini", "[runtime]\nb = own\n");
    sources.override_count = 0;
    check_same(summarise(sources), "[r:]a=default|b=own|");
    free(system);
    CHECK_CONTAINS(
        summarise((settings_sources){.overrides = (const char *[]){"threads=2"}, .override_count = 1}),
        "'threads=2' is not runtime.KEY=VALUE");
}

TEST(a_folder_gives_only_its_settings_and_more_may_follow)
{
    char *folder = strdup(save("try/10.conf", "[runtime]\na = conf\nb = conf\nc = conf\n"));
    *strrchr(folder, '/') = '\0';
    save("try/20.YML", "runtime: {b: yaml}");
    static const char *const others[] = {"try/README", "try/npu.so", "try/.#20.ini", "try/20.ini.swp"};
    for (size_t i = 0; i < COUNT(others); i++)
        save(others[i], "not settings");
    const char *more[] = {save("last.txt", "[runtime]\nc = last\n"), NULL};
    check_same(summarise((settings_sources){.config_file = folder, .more_config_files = more}),
               "[r:]a=conf|b=yaml|c=last|");
    free(folder);
}

static void note_warning(void *heard, const tenon_failure *record, const failure_context *context,
                         const tenon_node *node)
{
    (void)context, (void)node;
    CHECK(record->severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(record->message, "older/50-npu holds settings, but is not read");
    ++*(int *)heard;
}

TEST(settings_that_only_release_1_0_would_read_give_a_warning)
{
    char *folder = strdup(save("older/50-npu", "[runtime]\nbackends = npu\n"));
    *strrchr(folder, '/') = '\0';
    save("older/50-npu.disabled", "[runtime]\nbackends = npu\n");
    save("older/README", "Start a file with\n[runtime]\n");
    save("older/empty", "; nothing\n");
    int heard = 0;
    c.listener = note_warning;
    c.listener_self = &heard;
    CHECK(!*summarise((settings_sources){.config_file = folder}) && heard == 1);
    c.listener = NULL;
    free(folder);
}

TEST(packages_add_to_the_default_under_any_configuration)
{
    settings_sources sources = {.defaults_file = save("base.ini", "[runtime]\na = base\nb = base\n"),
                                .config_file = save("own.ini", "[runtime]\nc = own\n")};
    save("base.ini.d/npu.ini", "[runtime]\nb = npu\nc = npu\n[plugin.npu]\n");
    save("base.ini.d/npu.ini.dpkg-new", "[runtime]\nb = unpacked\n");
    check_same(summarise(sources), "[r:]a=base|b=npu|c=own|[p:npu]");
}

static const tenon_option options[] = {
    {sizeof(tenon_option), TENON_OPTION_BOOL, "exact", "no", "", NULL, 0, 0},
    {sizeof(tenon_option), TENON_OPTION_INT, "threads", "1", "", NULL, -5, 64},
    {sizeof(tenon_option), TENON_OPTION_CHOICE, "fallback", "warn", "", "allow warn deny", 0, 0},
    {sizeof(tenon_option), TENON_OPTION_BYTES, "limit", "", "", NULL, 0, 0},
    {sizeof(tenon_option), TENON_OPTION_DURATION, "timeout", NULL, "", NULL, 0, 0},
    {sizeof(tenon_option), TENON_OPTION_LIST, "passes", "a, b", "", "a b c", 0, 0},
    {sizeof(tenon_option), TENON_OPTION_PATH, "path", "", "", NULL, 0, 0},
};

/* Reads one line of a plugin's section. The caller frees `all`. */
static tenon_status read_line(settings *all, const char *line, tenon_value *values)
{
    char text[256];
    snprintf(text, sizeof text, "[plugin.p]\n%s\n", line);
    REQUIRE_OK(settings_read(all, &(settings_sources){.config_file = save("in/a.ini", text)}, &c), c.failure);
    const section *within = settings_section(all, SECTION_PLUGIN, "p");
    TENON_TRY(section_check_keys(within, options, COUNT(options), &c));
    return section_values(all, within, options, COUNT(options), values, &c);
}

TEST(numbers_are_read_by_their_type)
{
    static const struct {
        const char *line;
        size_t option;
        int64_t number;
    } cases[] = {
        {"", 0, 0},
        {"", 1, 1},
        {"", 2, 1},
        {"", 3, 0},
        {"", 4, 0},
        {"exact = YES", 0, 1},
        {"exact = on", 0, 1},
        {"exact = \"True\"", 0, 1},
        {"exact = off", 0, 0},
        {"threads = 010", 1, 10},
        {"threads = -5", 1, -5},
        {"fallback = Deny", 2, 2},
        {"limit = 64MiB", 3, 64 << 20},
        {"limit = 1.5 gib", 3, 3 << 29},
        {"limit = 2MB", 3, 2000000},
        {"limit = 4096", 3, 4096},
        {"timeout = 2s", 4, 2000000000},
        {"timeout = 0.25 ms", 4, 250000},
        {"timeout = 0", 4, 0},
        {"timeout =", 4, 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        settings all = {0};
        tenon_value values[COUNT(options)];
        REQUIRE_OK(read_line(&all, cases[i].line, values), c.failure);
        CHECK(values[cases[i].option].number == cases[i].number);
        arena_free(&all.memory);
    }
}

TEST(lists_and_paths)
{
    static const char *const lists[] = {"passes = c,a", "passes = [ \"c\", 'A' ] ; two", "passes = c, a,"};
    tenon_value values[COUNT(options)];
    settings all = {0};
    for (size_t i = 0; i < COUNT(lists); i++) {
        REQUIRE_OK(read_line(&all, lists[i], values), c.failure);
        REQUIRE(values[5].item_count == 2);
        CHECK(strcmp(values[5].items[0], "c") == 0 && strcmp(values[5].items[1], "a") == 0);
    }
    REQUIRE_OK(read_line(&all, "passes =\npath = models/m.onnx", values), c.failure);
    CHECK(values[5].item_count == 0);
    CHECK_CONTAINS(values[6].text, "/in/models/m.onnx");
    REQUIRE_OK(read_line(&all, "path = /m.onnx", values), c.failure);
    check_same(values[6].text, "/m.onnx");
    arena_free(&all.memory);
}

TEST(bad_keys_and_values_are_named)
{
    static const char *const cases[][2] = {
        {"exact = flase", "a.ini:2: p.exact must be true or false (or yes, no, on, off), not 'flase'"},
        {"thraeds = 2", "a.ini:2: unknown key 'thraeds' for p; did you mean 'threads'?"},
        {"threads = 65", "from -5 to 64, not '65'"},
        {"threads = 2.0", "a whole number"},
        {"threads =", "a whole number"},
        {"threads = 99999999999999999999", "a whole number"},
        {"fallback = warm", "did you mean 'warn'?"},
        {"passes = a, d", "cannot be 'd'"},
        {"limit = 64 MiBs", "a size such as"},
        {"limit = 1.024", "a size such as"},
        {"limit = 1,5GiB", "a size such as"},
        {"limit = 9999999999999GiB", "a size such as"},
        {"path = \xe2\x80\x9c/m.onnx\xe2\x80\x9d", "a.ini:2: p.path starts with a curly quote"},
        {"timeout = 2", "a time with its unit"},
        {"timeout = -1s", "a time with its unit"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        settings all = {0};
        tenon_value values[COUNT(options)];
        CHECK(read_line(&all, cases[i][0], values) == TENON_ERROR_CONFIG);
        CHECK_CONTAINS(c.failure.message, cases[i][1]);
        arena_free(&all.memory);
    }
}

TEST(damaged_files_are_read_or_refused_with_a_line)
{
    static const char *const samples[][2] = {
        {"d.ini", "[runtime] ; a\nbackends = \"a\", b\n[plugin.c]\nd: 'e' # f\n[model.g]\npath = h\n"},
        {"d.yaml", "runtime: {backends: &a [b, c], d: *a}\nplugins:\n  e:\n    f: \"g\"\nmodels:\n  h: ~\n"},
    };
    static const char marks[] = "[]{}:=;#,\"'&*-?|!. \t\r\n\xc3x";
    uint64_t seed = 1;
    for (int round = 0; round < 1500; round++) {
        char text[128];
        int length = snprintf(text, sizeof text, "%s", samples[round % 2][1]);
        for (int edits = random_between(&seed, 1, 3); edits--;)
            text[random_between(&seed, 0, length - 1)] = marks[random_next(&seed) % (sizeof marks - 1)];
        const char *path = save(samples[round % 2][0], text);
        if (summarise((settings_sources){.config_file = path}) == c.failure.message)
            CHECK(c.failure.status == TENON_ERROR_CONFIG &&
                  strtol(c.failure.message + strlen(path) + 1, NULL, 10) > 0);
    }
}

TEST(three_dots_stand_for_the_backends_so_far)
{
    const char *defaults = save("dots.ini", "[runtime]\nbackends = ethosu,cpu\n");
    const char *const cases[][3] = {
        {"a.ini", "[runtime]\nbackends = npu, ...\n", "[r:]backends=npu, ethosu, cpu|"},
        {"b.ini", "[runtime]\nbackends = CPU, ..., a, ...\n", "[r:]backends=cpu, ethosu, a|"},
        {"c.yaml", "runtime: {backends: [npu, ...]}\n", "[r:]backends=npu, ethosu, cpu|"},
        {"d.ini", "[model.eye]\nbackends = npu, ...\n",
         "[r:]backends=ethosu,cpu|[m:eye]backends=npu, ethosu, cpu|"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        check_same(summarise((settings_sources){.defaults_file = defaults,
                                                .config_file = save(cases[i][0], cases[i][1])}),
                   cases[i][2]);
    check_same(summarise_text("e.ini", "[runtime]\nbackends = ...\n"), "[r:]backends=|");
    CHECK_CONTAINS(summarise_text("f.ini", "[runtime]\nbackends = npu...\n"), "f.ini:2");
}
