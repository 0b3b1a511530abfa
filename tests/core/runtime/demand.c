/* Plugins that wait until something needs them. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/core/heap.h"
#include "tests/core/toy.h"

#define FOLDER BUILD_DIR "/uninstalled"
#define MODEL SOURCE_DIR "/demo/fashion.tflite"
#define IMPORTERS "[plugin.tflite]\nopen_for = 4:TFL3\n[plugin.onnx]\nopen_for = 0:0x08\n"

static bool is_loaded(const char *name)
{
    char path[1024];
    snprintf(path, sizeof path, FOLDER "/%s.so", name);
    void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    return library && dlclose(library) == 0;
}

/* False for a plugin that this build leaves out. */
static bool has(const char *file)
{
    if (access(file, F_OK) != 0)
        printf("skipped: there is no %s\n", file);
    return access(file, F_OK) == 0;
}

#define HAS_IMPORTERS (has(FOLDER "/tflite.so") && has(FOLDER "/onnx.so"))

static tenon_status try_open(rig *r, const char *text, const char *override)
{
    return rig_try_open(r, (rig_options){.overrides = RIG_SET("runtime.plugin_directory=" FOLDER, override),
                                         .config_file = write_temporary("demand.ini", text, strlen(text))});
}

static tenon_status load_file(tenon_runtime *runtime, tenon_failure *why)
{
    tenon_model *model;
    tenon_status status = tenon_model_load_file(runtime, MODEL, &model, why);
    tenon_model_release(model, NULL);
    return status;
}

TEST(a_model_opens_only_its_own_importer_and_a_listing_opens_the_rest)
{
    rig r;
    if (!HAS_IMPORTERS)
        return;
    REQUIRE_OK(try_open(&r, IMPORTERS, NULL), r.why);
    tenon_model_release(rig_load(&r, build_chain, NULL), NULL);
    CHECK(tenon_runtime_find_setting(r.runtime, "runtime", "threads"));
    CHECK(!tenon_runtime_find_setting(r.runtime, "model.absent", NULL));
    CHECK(tenon_runtime_find_plugin(r.runtime, "cpu") && !tenon_runtime_find_plugin(r.runtime, "absent"));
    CHECK(!is_loaded("tflite") && !is_loaded("onnx"));
    REQUIRE_OK(load_file(r.runtime, &r.why), r.why);
    CHECK(is_loaded("tflite") && !is_loaded("onnx"));
    const tenon_plugin_info *info = tenon_runtime_plugin(r.runtime, 2);
    CHECK(strcmp(info->name, "onnx") == 0 && info->plugin && info->importer);
    rig_close(&r);
    CHECK(!is_loaded("tflite") && !is_loaded("onnx") && r.heard_count == 0);

    REQUIRE_OK(try_open(&r, IMPORTERS, NULL), r.why);
    const tenon_setting_info *each;
    uint32_t found = 0;
    for (uint32_t i = 0; (each = tenon_runtime_setting(r.runtime, i)); i++)
        found += strcmp(each->section, "plugin.tflite") == 0 && strcmp(each->key, "signature") == 0;
    CHECK(found == 1);
    rig_close(&r);
}

TEST(a_signature_is_only_a_hint)
{
    rig r;
    tenon_model *model;
    if (!HAS_IMPORTERS)
        return;
    REQUIRE_OK(
        try_open(&r, "[plugin.tflite]\nopen_for = 99999999999:x\n[plugin.onnx]\nopen_for = 4:TFL3\n", NULL),
        r.why);
    REQUIRE_OK(load_file(r.runtime, &r.why), r.why);
    rig_close(&r);
    REQUIRE_OK(try_open(&r, IMPORTERS, NULL), r.why);
    tenon_model_options nonsense = {.size = sizeof nonsense, .data = "\377\377", .bytes = 2};
    CHECK(tenon_model_load(r.runtime, &nonsense, &model, &r.why) == TENON_ERROR_MODEL);
    CHECK_CONTAINS(r.why.message, "TensorFlow Lite, ONNX");
    rig_close(&r);
}

TEST(a_setting_is_found_in_any_case)
{
    rig r;
    if (!HAS_IMPORTERS)
        return;
    REQUIRE_OK(try_open(&r, IMPORTERS, NULL), r.why);
    CHECK(tenon_runtime_find_setting(r.runtime, "Plugin.TFLite", "Signature") && !is_loaded("onnx"));
    rig_close(&r);
}

TEST(an_importer_that_does_not_open_is_left_out_if_another_takes_the_file)
{
    char *folder = strdup(write_temporary("extra/broken.so", "", 0)), extra[1024];
    *strrchr(folder, '/') = '\0';
    snprintf(extra, sizeof extra, "runtime.extra_plugin_directory=%s", folder);
    free(folder);
    rig r;
    if (!HAS_IMPORTERS)
        return;
    REQUIRE_OK(try_open(&r, "[plugin.broken]\nopen_for = 4:TFL3\n" IMPORTERS, extra), r.why);
    REQUIRE_OK(load_file(r.runtime, &r.why), r.why);
    CHECK(r.heard_count == 1 && strcmp(r.heard[0].plugin, "broken") == 0);
    rig_close(&r);
    REQUIRE_OK(try_open(&r, "[plugin.broken]\nopen_for = 4:TFL3\n", extra), r.why);
    CHECK(load_file(r.runtime, &r.why) == TENON_ERROR_PLUGIN);
    CHECK_CONTAINS(r.why.message, "broken.so");
    rig_close(&r);
}

TEST(mistakes_show_when_the_runtime_is_created)
{
    const char *const cases[][2] = {
        {"tflite.signatur=x", "did you mean 'signature'"}, {"tflite.open_for=models", "not 'models'"},
        {"tflite.open_for=4:0x1", "not '4:0x1'"},          {"tflite.open_for=4:", "not '4:'"},
        {"runtime.backends=tflite", "is not one"},
    };
    rig r;
    if (!HAS_IMPORTERS)
        return;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        CHECK(try_open(&r, IMPORTERS, cases[i][0]) == TENON_ERROR_CONFIG);
        CHECK_CONTAINS(r.why.message, cases[i][1]);
    }
    REQUIRE_OK(try_open(&r, IMPORTERS, "absent.open_for=settings"), r.why);
    CHECK(r.heard_count == 1 && strcmp(r.heard[0].plugin, "absent") == 0);
    rig_close(&r);
}

TEST(a_plugin_that_waits_may_not_bring_a_pass)
{
    rig r;
    if (!has(FOLDER "/optimise.so"))
        return;
    REQUIRE_OK(try_open(&r, "[plugin.optimise]\nopen_for = settings\n", NULL), r.why);
    const tenon_failure *failure = tenon_runtime_plugin(r.runtime, 1)->failure;
    REQUIRE(failure);
    CHECK_CONTAINS(failure->message, "open_for");
    CHECK(tenon_runtime_plugin(r.runtime, 1)->failure && r.heard_count == 1);
    rig_close(&r);
}

static void build_custom(const tenon_cursor *at, void *argument)
{
    CHECK(!at->call->host->claims_custom(at->call, "unknown"));
    build_chain(at, argument);
}

TEST(a_backend_of_custom_operators_opens_for_one_or_for_its_allocator)
{
    static const char text[] = "[plugin.ethosu]\nopen_for = custom\n";
    rig r;
    if (!has(FOLDER "/ethosu.so"))
        return;
    REQUIRE_OK(try_open(&r, text, "runtime.backends=ethosu,cpu"), r.why);
    tenon_session *session = rig_session(&r, build_chain, NULL);
    check_chain(&r, session);
    tenon_model_release(rig_load(&r, build_chain, &(int32_t){TENON_UNKNOWN}), NULL);
    CHECK(!is_loaded("ethosu") && r.heard_count == 0);
    tenon_model_release(rig_load(&r, build_custom, NULL), NULL);
    CHECK(is_loaded("ethosu"));
    check_chain(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);

    REQUIRE_OK(try_open(&r, text, "cpu.allocator=ethosu"), r.why);
    tenon_model *model = NULL;
    rig_try_load(&r, build_chain, NULL, &model); /* whatever the device makes of it */
    CHECK(is_loaded("ethosu") && !strstr(r.why.message, "not registered"));
    tenon_model_release(model, NULL);
    rig_close(&r);
}

TEST(a_plugin_that_met_a_shortage_of_memory_is_tried_again)
{
    if (!HAS_IMPORTERS)
        return;
    for (unsigned long nth = 1; nth <= 40; nth++) {
        rig r;
        REQUIRE_OK(try_open(&r, IMPORTERS, NULL), r.why);
        heap_failing = heap_allocations + nth;
        load_file(r.runtime, NULL);
        heap_failing = 0;
        REQUIRE_OK(load_file(r.runtime, &r.why), r.why);
        rig_close(&r);
    }
}

static void *load_and_list(void *runtime)
{
    bool works = load_file(runtime, NULL) == TENON_OK && tenon_runtime_plugin(runtime, 2)->importer;
    return works ? runtime : NULL;
}

TEST(threads_and_a_child_process_may_be_the_first_to_need_a_plugin)
{
    rig r;
    if (!HAS_IMPORTERS)
        return;
    REQUIRE_OK(try_open(&r, IMPORTERS, NULL), r.why);
    pid_t child = fork();
    if (child == 0)
        _exit(!load_and_list(r.runtime));
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        REQUIRE(pthread_create(&threads[i], NULL, load_and_list, r.runtime) == 0);
    for (size_t i = 0; i < 4; i++) {
        void *result = NULL;
        CHECK(pthread_join(threads[i], &result) == 0 && result);
    }
    rig_close(&r);
}

typedef struct stall {
    sem_t entered, may_leave;
    bool is_over;
} stall;

static void stall_once(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)failure, (void)scene;
    stall *s = self;
    if (s->is_over)
        return;
    s->is_over = true;
    sem_post(&s->entered);
    sem_wait(&s->may_leave);
}

static void *list_first(void *runtime)
{
    tenon_runtime_plugin(runtime, 0);
    return NULL;
}

/* The optimiser may not open late, so the hook holds a thread in the middle of its opening. */
TEST(a_child_that_was_forked_during_an_opening_loads_no_library)
{
    static const char text[] = "[plugin.optimise]\nopen_for = settings\n" IMPORTERS;
    if (!HAS_IMPORTERS || !has(FOLDER "/optimise.so") || !has(FOLDER "/cpu.so"))
        return;
    stall s = {0};
    REQUIRE(sem_init(&s.entered, 0, 0) == 0 && sem_init(&s.may_leave, 0, 0) == 0);
    const char *overrides[] = {"runtime.plugin_directory=" FOLDER, "runtime.backends=cpu"};
    tenon_hook hook = {.size = sizeof hook, .self = &s, .hear = stall_once};
    tenon_runtime_options options = {.size = sizeof options,
                                     .defaults_file = "",
                                     .config_file = write_temporary("demand.ini", text, strlen(text)),
                                     .overrides = overrides,
                                     .override_count = 2,
                                     .hooks = &hook,
                                     .hook_count = 1};
    tenon_runtime *runtime;
    tenon_failure why;
    pthread_t thread;
    REQUIRE_OK(tenon_runtime_create(&options, &runtime, &why), why);
    REQUIRE(pthread_create(&thread, NULL, list_first, runtime) == 0 && sem_wait(&s.entered) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(load_file(runtime, &why) != TENON_ERROR_PLUGIN || !strstr(why.message, "was forked while") ||
              tenon_runtime_release(runtime, NULL) != TENON_OK);
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(sem_post(&s.may_leave) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(load_file(runtime, NULL) == TENON_OK);
    tenon_runtime_release(runtime, NULL);
}
