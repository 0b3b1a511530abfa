/* The cache as a backend meets it, in the application's process and in a helper. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cache/scene.h"
#include "tests/onnx/writer.h"

#define THRIFTY "runtime.backends=thrifty", "thrifty.library=" BUILD_DIR "/tests/cache/.libs/thrifty.so"

static bool has_isolation(void)
{
    bool is_built = access(BUILD_DIR "/plugins/isolate/.libs/isolate.so", F_OK) == 0;
    if (!is_built)
        printf("skipped, since isolate is not built ... ");
    return is_built;
}

static void hear_progress(void *count, const char *what, uint64_t done, uint64_t total)
{
    *(int *)count += strcmp(what, "adding up") == 0 && done == 1 && total == 2;
}

static bool notes(scene *s, const char *const *settings, const char *text)
{
    scene_start(s, settings);
    bool has_text = scene_has_note(s, text) && !scene_has_note(s, "something else") && !s->rig.heard_count;
    scene_stop(s);
    return has_text;
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
static const char *sum_of_rows(void)
{
    message graph = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "n 4");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "n 4");
    add_initializer(&graph, "addend", FLOAT, "4", VALUES(float, 1, 2, 3, 4));
    add_node(&graph, "Add", "x addend", "y", "");
    message file = model_of(&graph, 15);
    return write_temporary("rows.onnx", file.data, file.bytes);
}

static void keep_in_each_way(const char *plugins, const char *isolation)
{
    scene s;
    int steps = 0;
    scene_init(&s, sum_of_rows());
    s.plugins = plugins;
    s.options.progress = hear_progress;
    s.options.progress_self = &steps;
    const char *const *usual = RIG_SET(THRIFTY, isolation);
    CHECK(notes(&s, usual, "untuned, compiled, packed, others made") && steps == 1);
    CHECK(notes(&s, RIG_SET(THRIFTY, isolation, "runtime.tune=true"),
                "untuned, code found, weights found, others made"));
    CHECK(scene_run(&s, usual) == FOUND);

    /* Each set of shapes has its own code. */
    for (int i = 0; i < 2; i++) {
        scene_start(&s, usual);
        REQUIRE_OK(set_batch(s.session, 3, &s.rig.why), s.rig.why);
        REQUIRE_OK(tenon_session_run(s.session, &s.rig.why), s.rig.why);
        CHECK(scene_has_note(&s, i ? "code found, weights found" : "compiled, weights found"));
        CHECK(!scene_has_note(&s, "something else") &&
              ((const float *)tenon_session_output(s.session, 0))[11] == 4);
        scene_stop(&s);
    }

    s.options.path = onnx_sum();
    scene_start(&s, RIG_SET(THRIFTY, isolation, "runtime.threads=2"));
    CHECK(scene_has_note(&s, "tuned, compiled, packed") && !scene_has_note(&s, "untuned"));
    scene_stop(&s);
}

TEST(a_backend_without_a_build_id_keeps_nothing)
{
    scene s;
    scene_init(&s, sum_of_rows());
    s.plugins = "cache onnx";
    for (int i = 0; i < 2; i++) {
        scene_start(&s, RIG_SET("runtime.backends=thrifty",
                                "thrifty.library=" BUILD_DIR "/tests/cache/.libs/nameless.so"));
        CHECK(scene_has_note(&s, "compiled, packed") && scene_warned(&s, "without a build id"));
        scene_stop(&s);
    }
}

TEST(a_function_gives_way_to_an_operator_that_is_claimed_later)
{
    message graph = {0}, nodes = {0};
    declare(&graph, GRAPH_INPUT, "x", FLOAT, "1 4");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, "1 4");
    add_initializer(&graph, "addend", FLOAT, "4", VALUES(float, 1, 2, 3, 4));
    add_node(&graph, "local:F", "x addend", "y", "");
    add_node(&nodes, "Mul", "a b", "c", "");
    message file = model_of(&graph, 18);
    add_function(&file, "F", "a b", "c", "", &nodes, 18);
    scene s;
    scene_init(&s, write_temporary("function.onnx", file.data, file.bytes));
    s.plugins = "cache onnx cpu";
    const char *const *both = RIG_SET(THRIFTY, "runtime.backends=thrifty,cpu");
    CHECK(scene_run(&s, both) == ADDED);
    REQUIRE(setenv("THRIFTY_CLAIMS", "1", 1) == 0);
    CHECK(scene_run(&s, both) == NOT_CACHED);
    CHECK(notes(&s, both, "not cached, since it has custom operators"));
    REQUIRE(unsetenv("THRIFTY_CLAIMS") == 0);
    CHECK(scene_run(&s, both) == FOUND);
}

/* A model that compiles for each set of shapes keeps its entry open. */
TEST(a_child_that_has_reused_the_descriptors_keeps_them)
{
    enum { FIRST = 3, END = 64 };
    scene s;
    scene_init(&s, sum_of_rows());
    s.plugins = "cache onnx";
    CHECK(scene_start(&s, RIG_SET(THRIFTY)) == ADDED);
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        bool is_well = true;
        for (int fd = FIRST; fd < END; fd++)
            dup2(STDERR_FILENO, fd);
        tenon_session_release(s.session, NULL);
        for (int fd = FIRST; fd < END; fd++)
            is_well = is_well && fcntl(fd, F_GETFD) >= 0;
        _exit(!is_well);
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    scene_stop(&s);
}
// NOLINTEND(bugprone-suspicious-missing-comma)

TEST(a_backend_keeps_weights_code_and_tuning)
{
    keep_in_each_way("cache onnx", "thrifty.isolation=none");
}

TEST(an_isolated_backend_keeps_them_too)
{
    if (has_isolation())
        keep_in_each_way("cache isolate onnx", "thrifty.isolation=process");
}

static unsigned count_in_maps(const char *text)
{
    glob_t all;
    REQUIRE(glob("/proc/[0-9]*/maps", 0, NULL, &all) == 0);
    unsigned count = 0;
    for (size_t i = 0; i < all.gl_pathc; i++) {
        FILE *maps = fopen(all.gl_pathv[i], "re");
        for (char line[2 * PATH_MAX]; maps && fgets(line, sizeof line, maps);)
            count += strstr(line, text) != NULL;
        if (maps)
            fclose(maps);
    }
    globfree(&all);
    return count;
}

TEST(a_helper_maps_the_constants_and_the_weights)
{
    if (!has_isolation())
        return;
    scene s;
    const char *const *isolated = RIG_SET("cpu.isolation=process");
    scene_init(&s, onnx_wide());
    s.plugins = "cache isolate onnx optimise cpu";
    CHECK(scene_run(&s, isolated) == ADDED);
    CHECK(scene_run(&s, isolated) == FOUND);
    CHECK(scene_start(&s, isolated) == FOUND && s.rig.heard_count == 0);
    CHECK(count_in_maps(s.folder) - scene_mappings(&s) == 2);
    scene_stop(&s);
}

TEST(mapped_weights_are_counted_as_packed_ones_are)
{
    scene s;
    scene_init(&s, onnx_wide());
    size_t bytes[2];
    for (int i = 0; i < 2; i++) {
        CHECK(scene_start(&s, NULL) == (i ? FOUND : ADDED));
        tenon_memory_info info = {.size = sizeof info};
        tenon_session_memory(s.session, &info);
        bytes[i] = info.weight_bytes;
        scene_stop(&s);
    }
    CHECK(bytes[0] == bytes[1] && bytes[0] > 256 << 10);
}
