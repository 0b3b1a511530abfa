#include "tests/sweep/scenarios.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PLUGIN_FOLDER BUILD_DIR "/uninstalled"
#define FAKE_ETHOSU BUILD_DIR "/tests/ethosu/.libs/fake_ethosu.so"
#define FAULTY_LOADER BUILD_DIR "/tests/vulkan/.libs/faulty_loader.so"
#define FFI_FUNCTIONS BUILD_DIR "/tests/ffi/.libs/functions.so"

#define ON_CPU "runtime.backends=cpu"
#define ON_NPU "runtime.backends=ethosu,cpu", "runtime.exact=true"
#define FAKE_NPU(device, board, flags)                                                                       \
    {ON_NPU, "ethosu.library=" FAKE_ETHOSU, "ethosu.device=" device}, flags, FAKE_ETHOSU, board
#define ON_FFI                                                                                               \
    {                                                                                                        \
        "runtime.backends=ffi,cpu", "runtime.plans=2", "ffi.product.operator=acme.Product",                  \
            "ffi.product.library=" FFI_FUNCTIONS, "ffi.product.attributes=float alpha",                      \
            "ffi.product.inputs=float32 a[m..., k], float32 b[k, n]",                                        \
            "ffi.product.outputs=float32 c[m..., n]",                                                        \
            "ffi.product.function=void multiply(a, b, c, int m, int k, size_t n, float alpha)"               \
    }
#define ON_GPU(flags)                                                                                        \
    {"runtime.backends=vulkan,cpu", "vulkan.cache=.", "vulkan.loader=" FAULTY_LOADER,                        \
     "vulkan.device=software", "vulkan.staging=4KiB"},                                                       \
        SCENARIO_GPU | (flags), FAULTY_LOADER, ""

// clang-format off
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const scenario scenarios[] = {
    {"cpu-tflite", tflite_quantised, "tflite optimise cpu", {ON_CPU}, SCENARIO_COLD},
    {"cpu-state", tflite_lstm, "tflite cpu", {ON_CPU}, SCENARIO_YAML},
    {"cpu-onnx", onnx_small, "onnx optimise cpu", {ON_CPU}, SCENARIO_RESHAPED | SCENARIO_SLOW},
    {"cpu-control", onnx_branching, "onnx cpu", {ON_CPU}, SCENARIO_RESHAPED},
    {"cpu-threads", onnx_large, "onnx optimise cpu", {ON_CPU, "runtime.threads=2"}, SCENARIO_RESHAPED},
    {"cpu-decoder", onnx_decoder, "onnx cpu", {ON_CPU, "model.time_first=true"}, SCENARIO_TIED},
    {"pte-decoder", pte_decoder, "pte optimise cpu", {ON_CPU}},
    {"pte-portable", pte_portable, "pte optimise cpu", {ON_CPU}, SCENARIO_SLOW},
    {"pte-delegated", pte_delegated, "pte cpu", {ON_CPU}},
    {"dump", onnx_sum, "dump onnx cpu", {ON_CPU, "dump.directory=bundles", "dump.inputs=true", "dump.max_bundles=2"}, SCENARIO_LATE},
    {"cache-filled", onnx_wide, "cache onnx cpu", {ON_CPU, "runtime.cache=kept", "cache.verify=changed"}, SCENARIO_EMPTIED},
    {"cache-found", onnx_wide, "cache onnx cpu", {ON_CPU, "runtime.cache=kept"}, SCENARIO_RESHAPED},
    {"cache-control", onnx_branching, "cache onnx cpu", {ON_CPU, "runtime.cache=kept"}, SCENARIO_EMPTIED | SCENARIO_SLOW},
    {"cache-state", tflite_lstm, "cache tflite cpu", {ON_CPU, "runtime.cache=kept"}, SCENARIO_EMPTIED | SCENARIO_SLOW},
    {"cache-isolated", onnx_wide, "cache isolate onnx cpu", {ON_CPU, "runtime.cache=kept", "cpu.isolation=process"}, SCENARIO_ISOLATED | SCENARIO_EMPTIED | SCENARIO_SLOW},
    {"cache-isolated-found", onnx_wide, "cache isolate onnx cpu", {ON_CPU, "runtime.cache=kept", "cpu.isolation=process"}, SCENARIO_ISOLATED | SCENARIO_SLOW},
    {"ffi", onnx_custom, "onnx cpu ffi", ON_FFI, SCENARIO_RESHAPED},
    {"isolate", tflite_quantised, "isolate tflite cpu", {ON_CPU, "cpu.isolation=process"}, SCENARIO_ISOLATED},
    {"isolate-control", onnx_branching, "isolate onnx cpu", {ON_CPU, "cpu.isolation=process", "runtime.plans=2"}, SCENARIO_ISOLATED | SCENARIO_RESHAPED | SCENARIO_SLOW},
    {"ethosu-simulator", tflite_vela, "tflite cpu ethosu", {ON_NPU, "ethosu.device=simulator"}},
    {"ethosu-mainline", tflite_vela, "tflite cpu ethosu", FAKE_NPU("/dev/accel/accel1", "mainline", 0)},
    {"ethosu-nxp-listed", tflite_vela, "tflite cpu ethosu", FAKE_NPU("/dev/ethosu0", "nxp-listed", 0)},
    {"ethosu-nxp-bare", tflite_vela, "tflite cpu ethosu", FAKE_NPU("/dev/ethosu0", "nxp-bare", SCENARIO_VARIANT)},
    {"ethosu-nxp-invoked", tflite_vela, "tflite cpu ethosu", FAKE_NPU("/dev/ethosu0", "nxp-invoked", SCENARIO_VARIANT)},
    {"vulkan", onnx_sum, "onnx cpu vulkan", ON_GPU(0)},
    {"vulkan-network", onnx_small, "onnx optimise cpu vulkan", ON_GPU(SCENARIO_SLOW)},
};
// NOLINTEND(bugprone-suspicious-missing-comma)
// clang-format on

#ifdef __SANITIZE_ADDRESS__
/* lavapipe loses a few blocks of its own. The stand-in loader shows that Tenon destroys every object.
 * The dynamic linker, whose allocations are made to fail too, can lose its list of a library's dependencies.
 */
TENON_EXPORT const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libvulkan_lvp.so\nleak:ld-linux\n";
}
#endif

/* The "KEY=VALUE" of a setting in that section, or NULL. */
static const char *setting_in(const char *setting, const char *section)
{
    size_t length = strlen(section);
    return setting && !strncmp(setting, section, length) && setting[length] == '.' ? setting + length + 1
                                                                                   : NULL;
}

static void write_key(FILE *file, bool yaml, const char *assignment)
{
    int length = (int)strcspn(assignment, "=");
    fprintf(file, yaml ? "    %.*s: %s\n" : "%.*s = %s\n", length, assignment, assignment + length + 1);
}

static void write_keys(FILE *file, bool yaml, const scenario *s, const char *section)
{
    for (size_t i = 0; i < MAX_SETTINGS; i++)
        if (setting_in(s->settings[i], section))
            write_key(file, yaml, setting_in(s->settings[i], section));
}

static const char *write_settings(const stage *on)
{
    const scenario *s = on->scenario;
    bool yaml = s->flags & SCENARIO_YAML;
    const char *model = s->write_model();
    const char *path = write_temporary(yaml ? "tenon.yaml" : "tenon.ini", "", 0);
    FILE *file = fopen(path, "we");
    REQUIRE(file);
    fputs(yaml ? "runtime:\n" : "[runtime]\n", file);
    write_key(file, yaml, "plugin_directory=" PLUGIN_FOLDER);
    write_keys(file, yaml, s, "runtime");
    fputs(yaml ? "plugins:\n" : "", file);
    for (uint32_t i = 0; i < on->plugin_count; i++) {
        fprintf(file, yaml ? "  %s:\n" : "[plugin.%s]\n", on->plugins[i]);
        write_keys(file, yaml, s, on->plugins[i]);
    }
    fprintf(file, yaml ? "models: {subject: {path: '%s'}}\n" : "[model.subject]\npath = %s\n", model);
    if (!yaml)
        write_keys(file, yaml, s, "model");
    CHECK(fclose(file) == 0);
    return path;
}

void *stage_load_library(const stage *on, uint32_t index)
{
    const scenario *s = on->scenario;
    const char *plugin = on->plugins[index];
    char path[PATH_MAX];
    snprintf(path, PATH_MAX, PLUGIN_FOLDER "/%s.so", plugin);
    for (size_t i = 0; i < MAX_SETTINGS; i++) {
        const char *assignment = setting_in(s->settings[i], plugin);
        if (assignment && !strncmp(assignment, "library=", strlen("library=")))
            snprintf(path, PATH_MAX, "%s", strchr(assignment, '=') + 1);
    }
    if (access(path, F_OK) != 0)
        return NULL;
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    return library;
}

static bool open_libraries(stage *on)
{
    const scenario *s = on->scenario;
    int used;
    for (const char *rest = s->plugins; sscanf(rest, "%15s%n", on->plugins[on->plugin_count], &used) == 1;
         rest += used) {
        void *library = stage_load_library(on, on->plugin_count);
        if (!library) {
            printf("\n    %s: skipped, since %s is not built", s->name, on->plugins[on->plugin_count]);
            return false;
        }
        if (s->flags & SCENARIO_COLD)
            dlclose(library);
        else
            on->libraries[on->plugin_count] = library;
        REQUIRE(++on->plugin_count < MAX_PLUGINS);
    }
    if (s->driver)
        REQUIRE((on->driver = dlsym(dlopen(s->driver, RTLD_NOW), "stand_in")));
    return true;
}

tenon_status stage_try_open(const stage *on, rig *r, const char *const *overrides,
                            const tenon_builtin *builtins)
{
    /* The rig has backends of its own, which would override the file's. */
    const char *all[MAX_SETTINGS] = {on->scenario->settings[0]};
    for (size_t i = 0; overrides && overrides[i]; i++)
        all[1 + i] = overrides[i];
    return rig_try_open(r, (rig_options){.config_file = on->config_file,
                                         .overrides = all,
                                         .builtins = builtins,
                                         .builtin_count = builtins ? stage_local_plugins(on) : 0});
}

/* The runtime stays open, and so the driver loaded: its static data would otherwise be taken for leaks. */
static bool has_gpu(const stage *on)
{
    static rig r;
    static tenon_buffer *buffer;
    if (!r.runtime) {
        REQUIRE_OK(stage_try_open(on, &r, NULL, NULL), r.why);
        tenon_buffer_allocate(r.runtime, "vulkan.host", 1, &buffer, &r.why);
    }
    if (!buffer)
        printf("\n    %s: skipped: %s", on->scenario->name, r.why.message);
    return buffer;
}

void visit_scenario(const scenario *chosen, void (*visit)(const stage *on))
{
    stage on = {.scenario = chosen};
    if ((is_thorough() || !(chosen->flags & SCENARIO_SLOW)) &&
        fnmatch(suite_argument("only", "*"), chosen->name, FNM_EXTMATCH) == 0 && open_libraries(&on)) {
        on.config_file = write_settings(&on);
        if (!(chosen->flags & SCENARIO_GPU) || has_gpu(&on)) {
            if (on.driver)
                on.driver->plug(chosen->board);
            visit(&on);
            CHECK(!on.driver || on.driver->count_leftovers() == 0);
        }
    }
    for (uint32_t i = 0; i < on.plugin_count; i++)
        if (on.libraries[i])
            dlclose(on.libraries[i]);
}

void for_each_scenario(void (*visit)(const stage *on))
{
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        visit_scenario(&scenarios[i], visit);
    putchar('\n');
}

tenon_status load_subject(tenon_runtime *runtime, tenon_model **model, tenon_failure *why)
{
    return tenon_model_load(
        runtime, &(tenon_model_options){.size = sizeof(tenon_model_options), .name = "subject"}, model, why);
}

tenon_status stage_load_file(const stage *on, tenon_runtime *runtime, const char *path, tenon_model **model,
                             tenon_failure *why)
{
    const char *overrides[MAX_SETTINGS];
    tenon_model_options options = {.size = sizeof options, .path = path, .overrides = overrides};
    for (size_t i = 0; i < MAX_SETTINGS; i++)
        if (setting_in(on->scenario->settings[i], "model"))
            overrides[options.override_count++] = setting_in(on->scenario->settings[i], "model");
    return tenon_model_load(runtime, &options, model, why);
}
