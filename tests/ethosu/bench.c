#include "bench.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLE_HEADER = 8, NPY_HEADER = 128 };

void bench_open(rig *r, const char *board, const char *const *settings)
{
    static const tenon_builtin builtin = {"ethosu", tenon_plugin_entry};
    const char *overrides[8] = {"runtime.backends=ethosu,cpu", "runtime.exact=true", "runtime.threads=1"};

    for (size_t i = 0; settings && settings[i]; i++)
        overrides[3 + i] = settings[i];
    fake_plug(board);
    rig_open(r,
             (rig_options){
                 .plugins = "tflite cpu", .overrides = overrides, .builtins = &builtin, .builtin_count = 1});
}

void bench_open_simulator(rig *r)
{
    bench_open(r, "none", RIG_SET("ethosu.device=simulator"));
}

void bench_close(rig *r)
{
    rig_close(r);
    fake_drain();
    CHECK(fake.live_objects == 0);
    CHECK(fake.misuses == 0);
}

uint8_t *fixture_read(const char *name, size_t *size)
{
    enum { LARGEST = 1 << 16 };
    char path[1024];
    snprintf(path, sizeof path, "%s/tests/ethosu/fixtures/%s", SOURCE_DIR, name);
    FILE *file = fopen(path, "rb");
    uint8_t *bytes = malloc(LARGEST);
    REQUIRE(file && bytes);
    *size = fread(bytes, 1, LARGEST, file);
    CHECK(feof(file));
    fclose(file);
    return bytes;
}

tenon_status fixture_load(rig *r, const char *name, tenon_model **model)
{
    char file[64];
    tenon_model_options options = {.size = sizeof options};

    snprintf(file, sizeof file, "%s.tflite", name);
    uint8_t *bytes = fixture_read(file, &options.bytes);
    options.data = bytes;
    tenon_status status = tenon_model_load(r->runtime, &options, model, &r->why);
    free(bytes);
    return status;
}

static tenon_session *only_session(rig *r, tenon_model *model)
{
    tenon_session *session;
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r->why), r->why);
    tenon_model_release(model, NULL);
    return session;
}

tenon_session *fixture_session(rig *r, const char *name)
{
    tenon_model *model;
    REQUIRE_OK(fixture_load(r, name, &model), r->why);
    return only_session(r, model);
}

static uint8_t *read_beside(const char *name, const char *ending, size_t *size)
{
    char file[64];
    snprintf(file, sizeof file, "%.*s.%s", (int)strcspn(name, "."), name, ending);
    return fixture_read(file, size);
}

void fixture_set_input(tenon_session *session, const char *name)
{
    size_t size;
    uint8_t *input = read_beside(name, "npy", &size);
    REQUIRE(size == NPY_HEADER + tenon_session_graph(session)->inputs[0].tensor->bytes);
    memcpy(tenon_session_input(session, 0), input + NPY_HEADER, size - NPY_HEADER);
    free(input);
}

bool fixture_output_is_exact(const tenon_session *session, const char *name)
{
    const tenon_graph *graph = tenon_session_graph(session);
    size_t size, at = 0;
    uint8_t *expected = read_beside(name, "output", &size);
    bool same = true;

    for (uint32_t i = 0; i < graph->output_count && same; i++) {
        size_t bytes = graph->outputs[i].tensor->bytes;
        same = bytes <= size - at && memcmp(tenon_session_output(session, i), expected + at, bytes) == 0;
        at += bytes;
    }
    free(expected);
    return same && at == size;
}

void fixture_check(rig *r, tenon_session *session, const char *name)
{
    fixture_set_input(session, name);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    CU_assertImplementation(fixture_output_is_exact(session, name), __LINE__, name, __FILE__, "", CU_FALSE);
}

bool has_note(const tenon_session *session, const char *part)
{
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(session, i)); i++)
        if (strstr(note->text, part))
            return true;
    return false;
}

void sample_put(struct sample *sample, uint16_t code, uint64_t value)
{
    REQUIRE(sample->count + 2 <= sizeof sample->words / sizeof sample->words[0]);
    sample->words[sample->count++] = code | (uint32_t)(code & ETHOSU_WIDE ? value >> 32 : value) << 16;
    if (code & ETHOSU_WIDE)
        sample->words[sample->count++] = (uint32_t)value;
}

void sample_put_all(struct sample *sample, const struct command *commands, size_t most)
{
    for (size_t i = 0; i < most && commands[i].code; i++)
        sample_put(sample, commands[i].code, commands[i].value);
}

static void put_map(struct sample *sample, uint16_t precision, uint16_t zero_point, uint16_t tiles,
                    uint16_t region, uint16_t bases, uint32_t at)
{
    sample_put(sample, precision, precision == ETHOSU_OFM_PRECISION ? 0x101 : 1);
    sample_put(sample, zero_point, 0);
    sample_put(sample, region, ETHOSU_SCRATCH);
    for (int i = 0; i < 3; i++)
        sample_put(sample, tiles + i, i == 0);
    const uint32_t values[] = {at, 0, 0, 0, 8, 16, 0};
    for (int i = 0; i < 7; i++)
        sample_put(sample, bases + i, values[i]);
}

void sample_begin(struct sample *sample)
{
    static const uint16_t registers[][2] = {
        {ETHOSU_OFM_HEIGHT, 0},        {ETHOSU_OFM_WIDTH, 1},      {ETHOSU_OFM_DEPTH, 7},
        {ETHOSU_IFM_DEPTH, 7},         {ETHOSU_PAD_TOP, 0},        {ETHOSU_PAD_LEFT, 0},
        {ETHOSU_PAD_RIGHT, 0},         {ETHOSU_PAD_BOTTOM, 0},     {ETHOSU_KERNEL_WIDTH, 0},
        {ETHOSU_KERNEL_HEIGHT, 0},     {ETHOSU_KERNEL_STRIDE, 0},  {ETHOSU_IFM_UPSCALE, 0},
        {ETHOSU_ACTIVATION, 0},        {ETHOSU_OFM_SCALE, 1},      {ETHOSU_ACTIVATION_MIN, 0xFF80},
        {ETHOSU_ACTIVATION_MAX, 127},  {ETHOSU_IFM2_PRECISION, 1}, {ETHOSU_IFM2_ZERO_POINT, 0},
        {ETHOSU_IFM2_BROADCAST, 0x80},
    };
    *sample = (struct sample){.words = {0x31504F43, 1, 0x10003008, 0x10060000, 5, 5, 5, 2},
                              .count = SAMPLE_HEADER,
                              .plan = {0, 0, 2, 0, SAMPLE_OUTPUT_AT},
                              .plan_size = sizeof sample->plan,
                              .input_kind = TENON_TENSOR_INPUT};
    put_map(sample, ETHOSU_IFM_PRECISION, ETHOSU_IFM_ZERO_POINT, ETHOSU_IFM_TILES, ETHOSU_IFM_REGION,
            ETHOSU_IFM_BASES, 0);
    put_map(sample, ETHOSU_OFM_PRECISION, ETHOSU_OFM_ZERO_POINT, ETHOSU_OFM_TILES, ETHOSU_OFM_REGION,
            ETHOSU_OFM_BASES, SAMPLE_OUTPUT_AT);
    for (size_t i = 0; i < sizeof registers / sizeof registers[0]; i++)
        sample_put(sample, registers[i][0], registers[i][1]);
}

void sample_copy(struct sample *sample, unsigned from_region, uint32_t from, unsigned to_region, uint32_t to,
                 uint32_t size)
{
    sample_put(sample, ETHOSU_DMA_SOURCE_REGION, from_region);
    sample_put(sample, ETHOSU_DMA_SOURCE, from);
    sample_put(sample, ETHOSU_DMA_TARGET_REGION, to_region);
    sample_put(sample, ETHOSU_DMA_TARGET, to);
    sample_put(sample, ETHOSU_DMA_LENGTH, size);
    sample_put(sample, ETHOSU_OP_DMA, 0);
}

static const tenon_tensor *add_bytes(tenon_call *call, tenon_tensor_kind kind, size_t size, const void *data)
{
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(kind, NULL, TENON_TYPE_INT8, TENON_SHAPE((int32_t)size), NULL);
    spec.data = data;
    spec.bytes = data ? size : 0;
    /* cppcheck-suppress returnDanglingLifetime ; the core copies the spec */
    return call->host->add_tensor(call, &spec, NULL);
}

static void build_sample(const tenon_cursor *at, void *argument)
{
    const struct sample *sample = argument;
    tenon_call *call = at->call;
    const tenon_tensor *value = rig_input(at, TENON_TYPE_INT8, TENON_SHAPE(SAMPLE_SIZE), NULL);
    const tenon_tensor *operands[5] = {
        add_bytes(call, TENON_TENSOR_CONSTANT, 4 * sample->count, sample->words),
        add_bytes(call, TENON_TENSOR_CONSTANT, sizeof sample->constants, sample->constants),
        add_bytes(call, TENON_TENSOR_PLACEHOLDER, SAMPLE_SCRATCH, NULL),
        add_bytes(call, TENON_TENSOR_PLACEHOLDER, sample->fast_scratch, NULL),
    };

    if (sample->input_kind != TENON_TENSOR_INPUT)
        value = add_bytes(call, sample->input_kind, SAMPLE_SIZE, sample->constants);
    if (sample->plan_size)
        call->host->add_metadata(call, "OfflineMemoryAllocation", sample->plan, sample->plan_size);
    if (sample->transposes_first)
        value = tenon_emit(at, TENON_OP_TRANSPOSE, TENON_INPUTS(value), TENON_PLAIN);
    for (unsigned i = 0; i <= sample->repeats; i++) {
        const uint32_t layout[] = {SAMPLE_SCRATCH, 0, SAMPLE_OUTPUT_AT};
        operands[sample->is_bare ? 2 : 4] = value;
        value = add_bytes(call, TENON_TENSOR_COMPUTED, SAMPLE_SIZE, NULL);
        if (sample->is_bare)
            tenon_emit_into(at, value, TENON_OP_CUSTOM, operands, 3,
                            TENON_WITH(tenon_make_attr(TENON_ATTR_CUSTOM_NAME, "ethos-u-stream", 14),
                                       tenon_make_attr(TENON_ATTR_CUSTOM_DATA, layout, sizeof layout)));
        else
            tenon_emit_into(at, value, TENON_OP_CUSTOM, operands, 5,
                            TENON_WITH(tenon_make_attr(TENON_ATTR_CUSTOM_NAME, "ethos-u", 7),
                                       TENON_INTS(CUSTOM_OPERANDS, -1, -1, -1, -1, 0, 1)));
    }
    rig_output(at, value);
}

static void sample_end(struct sample *sample)
{
    sample_put(sample, ETHOSU_OP_STOP, 0xFFFF);
    sample->words[SAMPLE_HEADER - 1] += (sample->count - SAMPLE_HEADER) << 16;
    for (size_t i = 0; i < sample->count; i++)
        sample->words[i] = htole32(sample->words[i]);
}

tenon_status sample_load(rig *r, struct sample *sample, tenon_model **model)
{
    sample_end(sample);
    return rig_try_load(r, build_sample, sample, model);
}

void *sample_compile(struct sample *sample, size_t constant_bytes, struct ethosu_simulation *simulation,
                     struct ethosu_error *error)
{
    const size_t sizes[ETHOSU_REGIONS] = {constant_bytes, SAMPLE_SCRATCH};
    struct ethosu_stream stream;
    struct ethosu_decoder decoder;

    sample_end(sample);
    REQUIRE(ethosu_stream_parse(&stream, sample->words, 4 * sample->count, error));
    REQUIRE(ethosu_decoder_init(&decoder, &stream, sizes, error));
    void *memory = calloc(1, ethosu_simulation_bytes(&stream));
    REQUIRE(memory);
    if (ethosu_simulation_compile(simulation, memory, &decoder, error))
        return memory;
    free(memory);
    return NULL;
}

void sample_run(rig *r, struct sample *sample, const void *input, void *output)
{
    tenon_model *model;
    REQUIRE_OK(sample_load(r, sample, &model), r->why);
    tenon_session *session = only_session(r, model);
    memcpy(tenon_session_input(session, 0), input, SAMPLE_SIZE);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    memcpy(output, tenon_session_output(session, 0), SAMPLE_SIZE);
    tenon_session_release(session, NULL);
}
