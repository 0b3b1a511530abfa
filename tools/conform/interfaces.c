/* Importers, allocators and hooks. */
#include <stdlib.h>
#include <sys/stat.h>

#include "tools/conform/checks.h"
#include "tools/conform/guarded.h"

enum { JUNK_FILES = 400, DAMAGES_FOR_A_CASE = 50, HEAD_BYTES = 2048 };

/* Importers */

/* The copy is unaligned, and ends where reading crashes. */
static tenon_status import_copy(trial *t, const void *bytes, size_t count)
{
    fence *copy = fence_new(count, 1, 0, "the source");
    memcpy(copy->data, bytes, count);
    tenon_model *model;
    tenon_model_options options = {
        .size = sizeof options, .flags = TENON_MODEL_NO_PASSES, .data = copy->data, .bytes = count};
    trial_clear(t);
    tenon_status status = tenon_model_load(t->runtime, &options, &model, NULL);
    tenon_model_release(model, NULL);
    if (status == TENON_ERROR_PLUGIN)
        finding("it broke the contract: %s", t->error.message);
    if (fence_is_intact(copy) && memcmp(copy->data, bytes, count) != 0)
        finding("it wrote to the source, which is read-only");
    fence_free(copy);
    return status;
}

void check_probe(void)
{
    trial t;
    if (!trial_must_open(&t, (trial_options){.idle = true}))
        return;
    uint64_t random = terms.given->seed;
    for (uint32_t i = 0; i < JUNK_FILES && !should_stop(); i++) {
        uint8_t junk[JUNK_FILES / 4];
        size_t count = 1 + i / 4;
        for (size_t j = 0; j < count; j++)
            junk[j] = (uint8_t)(i % 4 == 0   ? 0
                                : i % 4 == 1 ? 0xff
                                             : random_below(&random, i % 4 == 2 ? 32 : 256));
        doing("reading %zu byte%s of junk", count, plural((long long)count));
        import_copy(&t, junk, count);
    }
    SUMMARISE("%d files of junk", JUNK_FILES);
    trial_close(&t);
}

void read_samples(trial *t)
{
    for (uint32_t i = 0; i < terms.given->samples.count && t->error.status == TENON_OK; i++) {
        tenon_model *model;
        tenon_model_load_file(t->runtime, terms.given->samples.words[i], &model, NULL);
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

static uint32_t damage_sample(trial *t, const char *path)
{
    size_t count;
    uint8_t *bytes = read_file(path, &count);
    uint64_t random = terms.given->seed;
    uint32_t tried = 0;
    for (; count && tried < terms.given->cases * DAMAGES_FOR_A_CASE && !shared->check.finding_count;
         tried++) {
        size_t place = some_place(&random, count);
        uint8_t original = bytes[place];
        if (tried % 4 == 0) {
            doing("reading the first %zu bytes of %s", place + 1, path);
            import_copy(t, bytes, place + 1);
        } else {
            bytes[place] ^= (uint8_t)(1 + random_below(&random, 255));
            doing("reading %s with byte %zu set to %u", path, place, bytes[place]);
            import_copy(t, bytes, count);
            bytes[place] = original;
        }
    }
    free(bytes);
    return tried;
}

void check_importer(void)
{
    const word_list *samples = &terms.given->samples;
    trial t;
    if (!samples->count)
        SKIP("give a model in its format with --sample FILE");
    if (!samples->count || !trial_must_open(&t, (trial_options){.idle = true}))
        return;
    doing("reading the samples");
    read_samples(&t);
    trial_blame(&t, "a sample was not read");
    uint32_t damaged = 0;
    for (uint32_t i = 0; i < samples->count; i++)
        damaged += damage_sample(&t, samples->words[i]);
    SUMMARISE("%u sample%s, and %u damaged copies", samples->count, plural(samples->count), damaged);
    doing("closing it");
    trial_close(&t);
}

/* Allocators */

static void use_allocator(trial *t, const char *own_name)
{
    static const size_t sizes[] = {1, 63, 64, 65, 4095, 4097, 100, 100, (1 << 20) + 1, 7};
    tenon_buffer *buffers[COUNT_OF(sizes)] = {0};
    char *name = must_format("%s.%s", shared->plugin.name, own_name + (*own_name == '.'));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (tenon_buffer_allocate(t->runtime, name, sizes[i], &buffers[i], NULL) != TENON_OK)
            break;
        memset(tenon_buffer_data(buffers[i]), (int)i + 1, sizes[i]);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const uint8_t *data = buffers[i] ? tenon_buffer_data(buffers[i]) : NULL;
        if (data && (data[0] != i + 1 || memcmp(data, data + 1, sizes[i] - 1) != 0))
            finding("two live blocks of allocator '%s' overlap. Each needs block->bytes of its own",
                    own_name);
    }
    /* In another order than they came. */
    for (size_t step = 0; step < COUNT_OF(sizes); step++)
        tenon_buffer_release(buffers[step * 3 % COUNT_OF(sizes)], NULL);
    free(name);
}

void use_allocators(trial *t)
{
    for (uint32_t i = 0; i < t->watch.allocator_count && t->error.status == TENON_OK; i++)
        if (t->watch.allocators[i].flags & TENON_ALLOCATOR_HOST_VISIBLE)
            use_allocator(t, t->watch.allocators[i].name);
}

void check_allocators(void)
{
    trial t;
    if (!trial_must_open(&t, (trial_options){.idle = true}))
        return;
    doing("allocating, filling and freeing blocks");
    use_allocators(&t);
    trial_blame(&t, "an allocator failed");
    bool any = false;
    for (uint32_t i = 0; i < t.watch.allocator_count; i++) {
        bool is_visible = t.watch.allocators[i].flags & TENON_ALLOCATOR_HOST_VISIBLE;
        SUMMARISE("%s%s%s", i ? ", " : "", t.watch.allocators[i].name,
                  is_visible ? "" : " (skipped: not host-visible)");
        any |= is_visible;
    }
    if (!any)
        SKIP("only its own backend can use an allocator that is not host-visible");
    doing("closing it");
    trial_close(&t);
}

/* Hooks */

static void provoke(trial *t)
{
    tenon_model *model;
    tenon_session *session = specimen_session(t->runtime, network_specimen(0));
    if (session) {
        tenon_session_run(session, NULL);
        tenon_session_bind_input(session, UINT32_MAX, NULL, NULL);
    }
    tenon_session_release(session, NULL);
    tenon_model_load_file(t->runtime, "", &model, NULL);
    tenon_model_load(
        t->runtime,
        &(tenon_model_options){.size = sizeof(tenon_model_options), .data = "%s%n\xff", .bytes = 5}, &model,
        NULL);
}

/* Each call into the generator and the idle backend fails in turn, from opening to teardown. */
void check_hooks(void)
{
    uint32_t heard = 0;
    for (uint32_t fail_at = 1, injected = 1; injected && !should_stop(); fail_at++) {
        proxy_faults faults = {.counted = PROXY_PLUGIN_CALLS, .fail_at = fail_at};
        trial t;
        doing("telling it of failures, with parts of the scene absent; each pointer there may be NULL");
        if (trial_open(&t, (trial_options){.idle = true, .around = &faults}))
            provoke(&t);
        trial_close(&t);
        heard += t.watch.heard;
        injected = faults.injected;
    }
    SUMMARISE("%u records", heard);
}
