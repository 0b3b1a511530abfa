/* What is found again, and what must not be. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cache/scene.h"
#include "tests/onnx/writer.h"

TEST(every_kind_of_model_comes_back_as_it_was)
{
    const char *paths[] = {onnx_small(), onnx_wide(), onnx_branching(), tflite_lstm(), tflite_quantised()};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        scene s;
        scene_init(&s, paths[i]);
        CHECK(scene_run(&s, NULL) == ADDED);
        CHECK(scene_run(&s, NULL) == FOUND);
        CHECK(s.rig.heard_count == 0);
    }
}

static void note_step(void *steps, const char *what, uint64_t done, uint64_t total)
{
    CHECK(done <= total);
    if (!strstr(steps, what))
        snprintf((char *)steps + strlen(steps), 32, "%s ", what);
}

TEST(a_hit_maps_the_weights_and_writes_nothing)
{
    scene s;
    char steps[256] = "";
    scene_init(&s, onnx_wide());
    s.options.progress = note_step;
    s.options.progress_self = steps;
    CHECK(scene_start(&s, NULL) == ADDED);
    scene_stop(&s);
    CHECK(strcmp(steps, "reading importing rewriting caching compiling ") == 0);

    *steps = '\0';
    CHECK(scene_start(&s, RIG_SET("cache.max_size=1")) == FOUND); /* any write would warn */
    CHECK(!strstr(steps, "importing") && !strstr(steps, "rewriting") && s.rig.heard_count == 0);
    CHECK(scene_mappings(&s) == 1);
    scene_stop(&s);
    CHECK(scene_mappings(&s) == 0);
}

static void path_beside(char path[PATH_MAX], const char *model, const char *name)
{
    snprintf(path, PATH_MAX, "%.*s/%s", (int)(strrchr(model, '/') - model), model, name);
}

TEST(weights_that_change_in_place_with_the_same_size_and_time_are_read_again)
{
    scene s;
    char weights[PATH_MAX];
    scene_init(&s, onnx_wide());
    path_beside(weights, s.options.path, "wide.bin");
    CHECK(scene_run(&s, NULL) == ADDED);
    flip_byte(weights, 2);
    CHECK(scene_run(&s, NULL) == ADDED);
    flip_byte(weights, 2);
    CHECK(scene_run(&s, NULL) == FOUND);

    /* Only the first write through a mapping moves the file's times. */
    int fd = open(weights, O_RDWR | O_CLOEXEC);
    REQUIRE(fd >= 0);
    float *values = mmap(NULL, sizeof *values, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(values != MAP_FAILED && close(fd) == 0);
    for (int i = 0; i < 2; i++) {
        *values += 1;
        CHECK(scene_run(&s, NULL) == ADDED);
    }
    munmap(values, sizeof *values);

    REQUIRE(unlink(weights) == 0);
    char setting[PATH_MAX + 32];
    snprintf(setting, sizeof setting, "runtime.cache=%s", s.folder);
    rig_open(&s.rig, (rig_options){.plugins = s.plugins, .overrides = RIG_SET(setting)});
    tenon_model *model;
    CHECK(tenon_model_load(s.rig.runtime, &s.options, &model, &s.rig.why) == TENON_ERROR_IO);
    CHECK_CONTAINS(s.rig.why.message, "wide.bin");
    rig_close(&s.rig);
}

static message sum_with(float addend, int opset)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "n 1");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "n 1");
    add_initializer(&graph, "addend", FLOAT, "1", &addend, sizeof addend);
    add_node(&graph, "Add", "x addend", "sum", "");
    add_node(&graph, "Neg", "sum", "y", "");
    return model_of(&graph, opset);
}

TEST(a_model_is_known_by_its_contents)
{
    scene s;
    message file = sum_with(1, 15), other = sum_with(2, 15);
    scene_init(&s, write_temporary("first.onnx", file.data, file.bytes));
    CHECK(scene_run(&s, NULL) == ADDED);
    struct stat before;
    REQUIRE(stat(s.options.path, &before) == 0 && file.bytes == other.bytes);
    write_temporary("first.onnx", other.data, other.bytes);
    REQUIRE(utimensat(AT_FDCWD, s.options.path, (const struct timespec[]){before.st_atim, before.st_mtim},
                      0) == 0);
    CHECK(scene_run(&s, NULL) == ADDED);
    s.options.path = write_temporary("second.onnx", file.data, file.bytes);
    CHECK(scene_run(&s, NULL) == FOUND);
    s.options = (tenon_model_options){.size = sizeof s.options, .data = other.data, .bytes = other.bytes};
    CHECK(scene_run(&s, NULL) == ADDED);
    CHECK(scene_run(&s, NULL) == FOUND);
}

/* `change` is how far from the end a byte differs from the fixture's, or 0. */
static const char *copy_program(const char *suffix, const char *name, size_t change)
{
    static char data[64 << 10];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/pte/fixtures/external_portable.%s", SOURCE_DIR, suffix);
    FILE *stream = fopen(path, "rbe");
    REQUIRE(stream);
    size_t bytes = fread(data, 1, sizeof data, stream);
    REQUIRE(feof(stream) && bytes > change && fclose(stream) == 0);
    if (change)
        data[bytes - change] ^= 0x10;
    return write_temporary(name, data, bytes);
}

TEST(copies_of_one_program_have_their_own_weights)
{
    const char *programs[] = {copy_program("pte", "copies/a.pte", 0), copy_program("pte", "copies/b.pte", 0)};
    copy_program("ptd", "copies/a.ptd", 0);
    copy_program("ptd", "copies/b.ptd", 2);
    scene s;
    scene_init(&s, NULL);
    s.plugins = "cache pte cpu";
    for (int i = 0; i < 4; i++) {
        s.options.path = programs[i % 2];
        CHECK(scene_run(&s, NULL) == (i < 2 ? ADDED : FOUND));
    }
}

TEST(weights_that_were_missing_are_noticed)
{
    scene s;
    scene_init(&s, copy_program("pte", "later/a.pte", 0));
    s.plugins = "cache pte cpu";
    copy_program("ptd", "later/_default_external_constant.ptd", 0);
    CHECK(scene_run(&s, NULL) == ADDED);
    CHECK(scene_run(&s, NULL) == FOUND && s.rig.heard_count == 0);
    const char *own = copy_program("ptd", "later/a.ptd", 2);
    CHECK(scene_run(&s, NULL) == ADDED);
    REQUIRE(unlink(own) == 0);
    CHECK(scene_run(&s, NULL) != NOT_CACHED);
}

TEST(settings_are_part_of_the_key)
{
    scene s;
    scene_init(&s, onnx_small());
    CHECK(scene_run(&s, NULL) == ADDED);
    const char *const different[] = {"runtime.exact=true", "runtime.threads=2", "optimise.passes=dead",
                                     "cpu.isa=reference"};
    for (size_t i = 0; i < sizeof different / sizeof *different; i++)
        CHECK(scene_run(&s, RIG_SET(different[i])) == ADDED);
    CHECK(scene_run(&s, RIG_SET("runtime.tune=true", "cache.verify=always")) == FOUND);
    const char *const of_model[] = {"input_shapes=x:2x3x4x4", "expose=a"};
    for (size_t i = 0; i < sizeof of_model / sizeof *of_model; i++) {
        s.options.overrides = &of_model[i];
        s.options.override_count = 1;
        CHECK(scene_run(&s, NULL) == ADDED);
        CHECK(scene_run(&s, NULL) == FOUND);
    }
    s.options.flags = TENON_MODEL_NO_PASSES;
    CHECK(scene_run(&s, NULL) == ADDED);
}

static void note_declaration(void *text, const tenon_declaration *declared)
{
    snprintf((char *)text + strlen(text), 64, "%d %s %s %s;", (int)declared->kind, declared->name,
             declared->type_name, declared->dim_names[0] ? declared->dim_names[0] : "-");
}

TEST(a_hit_repeats_declarations_and_warnings)
{
    scene s;
    char heard[2][1024] = {"", ""};
    message file = sum_with(1, 999);
    scene_init(&s, NULL);
    s.options = (tenon_model_options){
        .size = sizeof s.options, .data = file.data, .bytes = file.bytes, .declared = note_declaration};
    for (int i = 0; i < 2; i++) {
        s.options.declared_self = heard[i];
        CHECK(scene_start(&s, NULL) == (i ? FOUND : ADDED));
        CHECK(s.rig.heard_count == 1 && scene_warned(&s, "opset 999"));
        scene_stop(&s);
    }
    CHECK_CONTAINS(heard[0], "x float32 n;");
    CHECK(strcmp(heard[0], heard[1]) == 0);
}

TEST(a_hit_opens_the_importer_that_waits)
{
    scene s;
    scene_init(&s, onnx_sum());
    s.plugins = "cache cpu";
    const char *const *settings =
        RIG_SET("runtime.plugin_directory=" BUILD_DIR "/uninstalled", "onnx.open_for=0:0x08");
    CHECK(scene_run(&s, settings) == ADDED);
    CHECK(scene_run(&s, settings) == FOUND);
}

TEST(a_cache_without_its_plugin_is_a_warning)
{
    scene s;
    scene_init(&s, tflite_quantised());
    s.plugins = "tflite cpu";
    CHECK(scene_run(&s, NULL) == NOT_CACHED && scene_warned(&s, "no plugin provides a cache"));
}
