/* The process holds one copy of a model's weights. $TENON_VULKAN_MODEL names an ONNX file to use in place of
 * the network that is built here. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/vulkan/fixture.h"

enum { LAYERS = 12, WIDTH = 1024 };

static double resident_bytes(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "re");
    REQUIRE(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtod(strchr(line, ' '), NULL) * (double)sysconf(_SC_PAGESIZE);
}

static void build_layers(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 1;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1, WIDTH), NULL);
    for (int i = 0; i < LAYERS; i++) {
        const tenon_tensor *w =
            rig_random_constant(at, TENON_TYPE_FLOAT32, TENON_SHAPE(WIDTH, WIDTH), NULL, &seed);
        x = tenon_emit(at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, w), TENON_PLAIN);
    }
    rig_output(at, x);
}

TEST(one_copy_of_the_weights_stays)
{
#ifdef __SANITIZE_ADDRESS__
    puts("skipped: the sanitizer keeps freed memory");
    exit(SKIPPED);
#endif
    /* Or Mesa might have the tiny model's code at hand, and load its compiler only for the large one. */
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    const char *path = getenv("TENON_VULKAN_MODEL");
    rig r;
    open_vulkan_with(&r, path ? "onnx optimise vulkan cpu" : "vulkan cpu", NULL);
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    rig_run_random(&r, session, 1);
    double tiny = resident_bytes();
    tenon_session_release(session, NULL);

    const faulty_state *driver = reset_faults();
    tenon_model *model;
    REQUIRE_OK(path ? tenon_model_load_file(r.runtime, path, &model, &r.why)
                    : rig_try_load(&r, build_layers, NULL, &model),
               r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    /* lavapipe keeps over a megabyte for each pipeline. */
    double loaded = resident_bytes() - tiny - (double)driver->pipeline_bytes;
    rig_run_random(&r, session, 1);
    double after_run = resident_bytes() - tiny;
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    double weights = (double)memory.weight_bytes;
    double arena = (double)(memory.arena_bytes + memory.backend_bytes);
    printf("resident %.1f MB loaded and %.1f MB after a run, for %.1f MB of weights and %.1f MB of arena\n",
           loaded / 1e6, after_run / 1e6, weights / 1e6, arena / 1e6);
    CHECK(loaded <= 1.1 * weights + arena);
    /* With a real network's dozens of pipelines, lavapipe's own memory takes it past the bound once it has
     * run. */
    CHECK(path || after_run <= 1.3 * weights + arena);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
}
