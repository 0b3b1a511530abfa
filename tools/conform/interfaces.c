/* Importers, allocators and hooks. */
#include <stdlib.h>
#include <sys/stat.h>

#include "tools/conform/checks.h"
#include "tools/conform/guarded.h"

enum { JUNK_FILES = 400, DAMAGES_FOR_A_CASE = 50, HEAD_BYTES = 2048 };

/* Importers */

/* The copy is unaligned, and ends where reading crashes. */
static tenon_status import_copy(harness *h, const void *bytes, size_t count)
{
    guarded_memory *copy = guarded_new(count, 1, 0, "the source");
    memcpy(copy->data, bytes, count);
    tenon_model *model;
    tenon_model_options options = {
        .size = sizeof options, .flags = TENON_MODEL_NO_PASSES, .data = copy->data, .bytes = count};
    harness_clear(h);
    tenon_status status = tenon_model_load(h->runtime, &options, &model, NULL);
    tenon_model_release(model, NULL);
    if (status == TENON_ERROR_PLUGIN)
        finding("it broke the contract: %s", h->error.message);
    if (guarded_is_intact(copy) && memcmp(copy->data, bytes, count) != 0)
        finding("it wrote to the source, which is read-only");
    guarded_free(copy);
    return status;
}

void check_probe(void)
{
    harness h;
    if (!harness_must_open(&h, (harness_options){.idle = true}))
        return;
    uint64_t random = settings.given->seed;
    for (uint32_t i = 0; i < JUNK_FILES && !should_stop(); i++) {
        uint8_t junk[JUNK_FILES / 4];
        size_t count = 1 + i / 4;
        for (size_t j = 0; j < count; j++)
            junk[j] = (uint8_t)(i % 4 == 0   ? 0
                                : i % 4 == 1 ? 0xff
                                             : random_below(&random, i % 4 == 2 ? 32 : 256));
        set_activity("reading %zu byte%s of junk", count, plural((long long)count));
        import_copy(&h, junk, count);
    }
    SUMMARISE("%d files of junk", JUNK_FILES);
    harness_close(&h);
}

void read_samples(harness *h)
{
    for (uint32_t i = 0; i < settings.given->samples.count && h->error.status == TENON_OK; i++) {
        tenon_model *model;
        tenon_model_load_file(h->runtime, settings.given->samples.words[i], &model, NULL);
        tenon_model_release(model, NULL);
    }
}

static uint8_t *read_file(const char *path, size_t *count)
{
    struct stat status;
    FILE *file = fopen(path, "rbe");
    uint8_t *bytes =
        file && fstat(fileno(file), &status) == 0 ? must_allocate(1, (size_t)status.st_size) : NULL;
    *count = bytes ? fread(bytes, 1, (size_t)status.st_size, file) : 0;
    if (file)
        fclose(file);
    return bytes;
}

/* Half of the places are near one end, where formats keep their structure. */
static size_t some_place(uint64_t *random, size_t count)
{
    size_t reach = random_below(random, 2) && count > HEAD_BYTES ? HEAD_BYTES : count;
    size_t place = random_below(random, reach > UINT32_MAX ? UINT32_MAX : (uint32_t)reach);
    return random_below(random, 2) ? place : count - 1 - place;
}

static uint32_t damage_sample(harness *h, const char *path)
{
    size_t count;
    uint8_t *bytes = read_file(path, &count);
    uint64_t random = settings.given->seed;
    uint32_t tried = 0;
    for (; count && tried < settings.cases * DAMAGES_FOR_A_CASE && !shared->check.finding_count; tried++) {
        size_t place = some_place(&random, count);
        uint8_t original = bytes[place];
        if (tried % 4 == 0) {
            set_activity("reading the first %zu bytes of %s", place + 1, path);
            import_copy(h, bytes, place + 1);
        } else {
            bytes[place] ^= (uint8_t)(1 + random_below(&random, 255));
            set_activity("reading %s with byte %zu set to %u", path, place, bytes[place]);
            import_copy(h, bytes, count);
            bytes[place] = original;
        }
    }
    free(bytes);
    return tried;
}

void check_importer(void)
{
    const word_list *samples = &settings.given->samples;
    harness h;
    if (!samples->count)
        SKIP("give a model in its format with --sample FILE");
    if (!samples->count || !harness_must_open(&h, (harness_options){.idle = true}))
        return;
    set_activity("reading the samples");
    read_samples(&h);
    harness_report(&h, "a sample was not read");
    uint32_t damaged = 0;
    for (uint32_t i = 0; i < samples->count; i++)
        damaged += damage_sample(&h, samples->words[i]);
    SUMMARISE("%u sample%s, and %u damaged copies", samples->count, plural(samples->count), damaged);
    harness_finish(&h);
}

/* Allocators */

static void use_allocator(harness *h, const char *own_name)
{
    static const size_t sizes[] = {1, 63, 64, 65, 4095, 4097, 100, 100, (1 << 20) + 1, 7};
    tenon_buffer *buffers[COUNT_OF(sizes)] = {0};
    char *name = must_format("%s.%s", shared->plugin.name, own_name + (*own_name == '.'));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (tenon_buffer_allocate(h->runtime, name, sizes[i], &buffers[i], NULL) != TENON_OK)
            break;
        memset(tenon_buffer_data(buffers[i]), (int)i + 1, sizes[i]);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const uint8_t *data = buffers[i] ? tenon_buffer_data(buffers[i]) : NULL;
        if (data && !is_filled_with(data, sizes[i], (int)i + 1))
            finding("two live blocks of allocator '%s' overlap. Each needs block->bytes of its own",
                    own_name);
    }
    /* In another order than they came. */
    for (size_t turn = 0; turn < COUNT_OF(sizes); turn++)
        tenon_buffer_release(buffers[turn * 3 % COUNT_OF(sizes)], NULL);
    free(name);
}

void use_allocators(harness *h)
{
    for (uint32_t i = 0; i < h->monitor.allocator_count && h->error.status == TENON_OK; i++)
        if (h->monitor.allocators[i].flags & TENON_ALLOCATOR_HOST_VISIBLE)
            use_allocator(h, h->monitor.allocators[i].name);
}

void check_allocators(void)
{
    harness h;
    if (!harness_must_open(&h, (harness_options){.idle = true}))
        return;
    set_activity("allocating, filling and freeing blocks");
    use_allocators(&h);
    harness_report(&h, "an allocator failed");
    bool any = false;
    for (uint32_t i = 0; i < h.monitor.allocator_count; i++) {
        bool is_visible = h.monitor.allocators[i].flags & TENON_ALLOCATOR_HOST_VISIBLE;
        SUMMARISE("%s%s%s", i ? ", " : "", h.monitor.allocators[i].name,
                  is_visible ? "" : " (skipped: not host-visible)");
        any |= is_visible;
    }
    if (!any)
        SKIP("only its own backend can use an allocator that is not host-visible");
    harness_finish(&h);
}

/* Hooks */

static void cause_failures(harness *h)
{
    tenon_model *model;
    tenon_session *session = case_session(h->runtime, network_case(0));
    if (session) {
        tenon_session_run(session, NULL);
        tenon_session_bind_input(session, UINT32_MAX, NULL, NULL);
    }
    tenon_session_release(session, NULL);
    tenon_model_load_file(h->runtime, "", &model, NULL);
    tenon_model_load(
        h->runtime,
        &(tenon_model_options){.size = sizeof(tenon_model_options), .data = "%s%n\xff", .bytes = 5}, &model,
        NULL);
}

/* Each call into the generator and the idle backend fails in turn, from opening to teardown. */
void check_hooks(void)
{
    uint32_t hook_calls = 0;
    for (uint32_t fail_at = 1, injected = 1; injected && !should_stop(); fail_at++) {
        proxy_faults faults = {.counted = PROXY_PLUGIN_CALLS, .fail_at = fail_at};
        harness h;
        set_activity(
            "telling it of failures, with parts of the scene absent; each pointer there may be NULL");
        if (harness_open(&h, (harness_options){.idle = true, .helper_faults = &faults}))
            cause_failures(&h);
        harness_close(&h);
        hook_calls += h.monitor.hook_calls;
        injected = faults.injected;
    }
    SUMMARISE("%u records", hook_calls);
}
