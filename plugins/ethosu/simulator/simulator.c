/* The simulator works on whole operations, not on the NPU's blocks and cycles. It has three phases.
 *
 * 1. Compile. The decoder turns the command stream into operations and checks their addresses. A stream
 * usually fetches weights by DMA into a buffer that it later reuses, so this phase tracks which bytes of the
 * constants each buffer holds, to learn which weights an operation really reads.
 * 2. Unpack, once for a model. Each distinct set of weights and scales (a filter) is decompressed by
 * weights.c and reordered by order_u55.c or order_u85.c.
 * 3. Run. Each step loads its whole input first, since its output may overlap it. It then computes pixel by
 * pixel, and maps.c requantises, applies the activation and stores. */
#include "internal.h"
#include "plugins/common/table.h"

#include <string.h>

#define MAX_BYTES (UINT64_C(1) << 30)       /* of unpacked weights, and of each kind of working memory */
#define MAX_UNPACK_COST (UINT64_C(1) << 31) /* since a load cannot be cancelled */

enum { MAX_COPIES = 64 }; /* DMA targets that are tracked at once; a guess at more than Vela keeps alive */

/* Bytes of a writable region that still hold the constants from `origin` on. */
struct copy {
    struct ethosu_span span;
    uint64_t origin;
};

struct compiler {
    struct ethosu_simulation *simulation;
    struct copy copies[MAX_COPIES]; /* oldest first */
    size_t copy_count;
    struct ethosu_filter **table; /* open addressing; at most half full */
    size_t table_size;
    uint64_t unpack_cost;
    const struct ethosu_operation *keeper; /* whose results are in the accumulators, or NULL */
};

static void forget(struct compiler *compiler, unsigned region, uint64_t low, uint64_t high)
{
    size_t kept = 0;
    for (size_t i = 0; i < compiler->copy_count; i++) {
        const struct ethosu_span *span = &compiler->copies[i].span;
        if (span->region != region || high <= span->offset || low >= span->offset + span->size)
            compiler->copies[kept++] = compiler->copies[i];
    }
    compiler->copy_count = kept;
}

static bool trace(const struct compiler *compiler, const struct ethosu_span *wanted, uint64_t *origin)
{
    if (wanted->region == ETHOSU_CONSTANTS) {
        *origin = wanted->offset;
        return true;
    }
    for (size_t i = 0; i < compiler->copy_count; i++) {
        const struct ethosu_span *span = &compiler->copies[i].span;
        if (span->region == wanted->region && wanted->offset >= span->offset &&
            wanted->offset + wanted->size <= span->offset + span->size) {
            *origin = compiler->copies[i].origin + (wanted->offset - span->offset);
            return true;
        }
    }
    return false;
}

static void follow_transfer(struct compiler *compiler, const struct ethosu_transfer *transfer)
{
    struct copy copy = {.span = transfer->target.reach};
    bool is_plain = transfer->source.reach.size == transfer->length && copy.span.size == transfer->length;
    bool is_constant = is_plain && trace(compiler, &transfer->source.reach, &copy.origin);

    forget(compiler, copy.span.region, copy.span.offset, copy.span.offset + copy.span.size);
    if (!is_constant)
        return;
    if (compiler->copy_count == MAX_COPIES)
        memmove(compiler->copies, compiler->copies + 1, --compiler->copy_count * sizeof copy);
    compiler->copies[compiler->copy_count++] = copy;
}

static void follow_output(struct compiler *compiler, const struct ethosu_map *output)
{
    int64_t low, high;
    for (unsigned tile = 0; tile < 4; tile++)
        if (ethosu_map_tile_bounds(output, tile, &low, &high))
            forget(compiler, output->region, low, high);
}

static void describe_kernel(const struct ethosu_operation *operation, struct ethosu_filter_key *key)
{
    key->inputs = operation->kind == ETHOSU_DEPTHWISE ? 1 : operation->input.depth;
    key->height = operation->y.taps;
    key->width = operation->x.taps;
    key->subkernel_height = key->encoding.subkernel / operation->y.dilation;
    key->subkernel_width = key->encoding.subkernel / operation->x.dilation;
    key->stride_y = operation->y.stride;
    key->stride_x = operation->x.stride;
    key->input_size = operation->input.element_size;
    key->staged_zero = operation->input.zero_point - ethosu_staging_offset(&operation->input);
}

static bool describe_filter(const struct compiler *compiler, const struct ethosu_operation *operation,
                            struct ethosu_filter_key *key, struct ethosu_error *error)
{
    const struct ethosu_parameters *parameters = &operation->parameters;

    *key = (struct ethosu_filter_key){.kind = operation->kind,
                                      .outputs = operation->output.depth,
                                      .scale_tables = parameters->scales[1].size ? 2 : 1,
                                      .per_channel = operation->per_channel,
                                      .scale = operation->scale,
                                      .encoding = parameters->encoding};
    if (operation->kind <= ETHOSU_DEPTHWISE)
        describe_kernel(operation, key);
    if (key->staged_zero > INT16_MAX)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its input's zero point is out of range");
    for (int i = 0; i < ETHOSU_MAX_STREAMS; i++) {
        key->weight_sizes[i] = parameters->weights[i].size;
        if (!trace(compiler, &parameters->weights[i], &key->weights[i]) ||
            (key->per_channel && !trace(compiler, &parameters->scales[i], &key->scales[i])))
            return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                               "its weights or scales do not come from the constants");
    }
    return ethosu_filter_check(key, error);
}

static struct ethosu_filter **find_filter(const struct compiler *compiler,
                                          const struct ethosu_filter_key *key)
{
    size_t at = hash_bytes(key, sizeof *key, 0) % compiler->table_size;
    while (compiler->table[at] && memcmp(&compiler->table[at]->key, key, sizeof *key) != 0)
        at = (at + 1) % compiler->table_size;
    return &compiler->table[at];
}

static bool raise_to(size_t *bytes, uint64_t needed, const char *what, struct ethosu_error *error)
{
    if (needed > MAX_BYTES)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "simulating it takes more than 1 GiB of %s", what);
    if (needed > *bytes)
        *bytes = needed;
    return true;
}

static bool compile_filter(struct compiler *compiler, struct ethosu_step *step, struct ethosu_error *error)
{
    struct ethosu_simulation *simulation = compiler->simulation;
    struct ethosu_filter_key key;

    if (!describe_filter(compiler, &step->operation, &key, error))
        return false;
    struct ethosu_filter **entry = find_filter(compiler, &key);
    if (*entry) {
        step->filter = *entry;
        return true;
    }
    compiler->unpack_cost += ethosu_filter_unpack_cost(&key);
    if (compiler->unpack_cost > MAX_UNPACK_COST)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the stream's weights are too much to decompress");
    step->filter = *entry = &simulation->filters[simulation->filter_count++];
    **entry = (struct ethosu_filter){key, simulation->unpacked_bytes, &step->operation};
    return raise_to(&simulation->unpacked_bytes, simulation->unpacked_bytes + ethosu_filter_bytes(&key),
                    "weights", error) &&
           raise_to(&simulation->unpack_work_bytes, ethosu_filter_work_bytes(&key), "weights", error);
}

/* Leaves out a second input that is only there to load the accumulators. */
static bool reads_second(const struct ethosu_operation *operation)
{
    return operation->kind == ETHOSU_MATRIX_PRODUCT || ethosu_kind_is_binary(operation->kind);
}

/* The working memory of any operation but a convolution or a transfer. Returns its size. */
static uint64_t lay_out_inputs(const struct ethosu_operation *operation, uint8_t *memory,
                               struct ethosu_inputs *space)
{
    struct ethosu_arena arena = {.base = memory};
    space->first = ethosu_arena_take(&arena, ethosu_map_elements(&operation->input), sizeof(int32_t));
    space->second = ethosu_arena_take(
        &arena, reads_second(operation) ? ethosu_map_elements(&operation->second) : 0, sizeof(int32_t));
    space->values = ethosu_arena_take(&arena, operation->output.depth, sizeof(int64_t));
    return arena.used;
}

/* Refuses what a U85 may well do, but no output of Vela shows how. */
static bool check_known(const struct compiler *compiler, const struct ethosu_operation *operation,
                        struct ethosu_error *error)
{
    enum ethosu_kind kind = operation->kind;

    if (kind == ETHOSU_RESIZE_REPLICATE)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the simulator does not support this mode of resizing");
    if ((operation->start || operation->keeps) &&
        (kind == ETHOSU_AVERAGE_POOL || kind == ETHOSU_ARG_MAX_X || kind == ETHOSU_ARG_MAX_Y))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "the simulator cannot carry its accumulators between operations");
    if (operation->start == ETHOSU_START_KEPT &&
        !(compiler->keeper && ethosu_maps_match(&compiler->keeper->output, &operation->output)))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "it continues from accumulators that no operation of its shape has kept");
    return true;
}

static bool compile_step(struct compiler *compiler, struct ethosu_step *step, struct ethosu_error *error)
{
    const struct ethosu_operation *operation = &step->operation;
    struct ethosu_simulation *simulation = compiler->simulation;
    enum ethosu_kind kind = operation->kind;

    if (kind == ETHOSU_TRANSFER) {
        follow_transfer(compiler, &operation->transfer);
        return true;
    }
    if (!check_known(compiler, operation, error))
        return false;
    if ((kind <= ETHOSU_DEPTHWISE || operation->per_channel) && !compile_filter(compiler, step, error))
        return false;
    if (kind < ETHOSU_RESIZE_BILINEAR)
        compiler->keeper = operation->keeps ? operation : NULL;
    if (!operation->keeps)
        follow_output(compiler, operation->output.region == ETHOSU_UNARRANGED ? &operation->arrangement.map
                                                                              : &operation->output);
    if (operation->activation.built_in && !simulation->sigmoid[0])
        ethosu_fill_sigmoid(simulation->sigmoid);

    struct ethosu_inputs space;
    uint64_t work = kind <= ETHOSU_DEPTHWISE ? ethosu_convolution_work_bytes(operation)
                                             : lay_out_inputs(operation, NULL, &space);
    return raise_to(&simulation->run_work_bytes, work, "working memory", error);
}

static size_t lay_out(struct compiler *compiler, const struct ethosu_stream *stream, void *memory)
{
    struct ethosu_arena arena = {.base = memory};
    size_t filters = stream->counts.convolutions + stream->counts.depthwise + stream->counts.poolings;

    /* One spare step, which the decoder is given when it meets the stop or an unknown command. */
    compiler->simulation->steps =
        ethosu_arena_take(&arena, ethosu_stream_operations(stream) + 1, sizeof(struct ethosu_step));
    compiler->simulation->filters = ethosu_arena_take(&arena, filters, sizeof(struct ethosu_filter));
    compiler->table_size = 2 * filters + 1;
    compiler->table = ethosu_arena_take(&arena, compiler->table_size, sizeof *compiler->table);
    return arena.used;
}

size_t ethosu_simulation_bytes(const struct ethosu_stream *stream)
{
    struct ethosu_simulation simulation;
    struct compiler compiler = {.simulation = &simulation};
    return lay_out(&compiler, stream, NULL);
}

/* The NPU's own memories come before the steps' working memory. */
static bool reserve_internal(struct ethosu_simulation *simulation, const struct ethosu_decoder *decoder,
                             struct ethosu_error *error)
{
    uint64_t total = simulation->run_work_bytes;

    for (int region = ETHOSU_REGIONS; region < ETHOSU_ALL_REGIONS; region++) {
        uint64_t bytes = region == ETHOSU_SHRAM ? decoder->sizes[region]
                                                : ethosu_round_up(decoder->needed[region], ETHOSU_ALIGNMENT);
        simulation->internal_bytes[region - ETHOSU_REGIONS] = bytes;
        total += bytes;
    }
    return raise_to(&simulation->run_work_bytes, total, "working memory", error);
}

bool ethosu_simulation_compile(struct ethosu_simulation *simulation, void *memory,
                               struct ethosu_decoder *decoder, struct ethosu_error *error)
{
    struct compiler compiler = {.simulation = simulation};

    *simulation = (struct ethosu_simulation){0};
    lay_out(&compiler, decoder->stream, memory);
    for (;; simulation->step_count++) {
        struct ethosu_step *step = &simulation->steps[simulation->step_count];
        int found = ethosu_decoder_next(decoder, &step->operation, error);
        if (found <= 0)
            return found == 0 && reserve_internal(simulation, decoder, error);
        if (!compile_step(&compiler, step, error)) {
            ethosu_operation_prefix_error(&step->operation, error);
            return false;
        }
    }
}

bool ethosu_simulation_unpack(const struct ethosu_simulation *simulation, const uint8_t *constants,
                              void *unpacked, void *work, struct ethosu_error *error)
{
    for (size_t i = 0; i < simulation->filter_count; i++) {
        const struct ethosu_filter *filter = &simulation->filters[i];
        if (!ethosu_filter_unpack(&filter->key, constants, (uint8_t *)unpacked + filter->offset, work,
                                  error)) {
            ethosu_operation_prefix_error(filter->first_user, error);
            return false;
        }
    }
    return true;
}

static ethosu_pixel_fn *pixel_function(enum ethosu_kind kind)
{
    if (kind >= ETHOSU_MULTIPLY)
        return ethosu_elementwise_pixel;
    if (kind >= ETHOSU_RESIZE_BILINEAR)
        return ethosu_resize_pixel;
    return kind == ETHOSU_MATRIX_PRODUCT ? ethosu_product_pixel : ethosu_pool_pixel;
}

static bool run_by_pixel(struct ethosu_task *task)
{
    const struct ethosu_operation *operation = task->operation;
    ethosu_pixel_fn *compute = pixel_function(operation->kind);
    uint64_t cost =
        operation->output.depth + (uint64_t)operation->y.taps * operation->x.taps * operation->input.depth;
    struct ethosu_inputs space;

    if (operation->kind == ETHOSU_MATRIX_PRODUCT)
        cost = ethosu_map_elements(&operation->second);
    /* The inputs can be far larger than the output, so loading them counts too. */
    task->cost += lay_out_inputs(operation, task->work, &space) / sizeof *space.first;
    ethosu_load_map(task, &operation->input, space.first);
    if (reads_second(operation))
        ethosu_load_map(task, &operation->second, space.second);
    for (uint32_t y = 0; y < operation->output.height; y++) {
        for (uint32_t x = 0; x < operation->output.width; x++) {
            if (ethosu_task_expired(task, cost))
                return false;
            compute(task, &space, y, x);
            ethosu_finish_pixel(task, y, x, space.values);
        }
    }
    return true;
}

static bool run_step(const struct ethosu_step *step, const void *unpacked, struct ethosu_task *task,
                     struct ethosu_error *error)
{
    const struct ethosu_operation *operation = &step->operation;

    task->operation = operation;
    task->channels = step->filter ? (const void *)((const uint8_t *)unpacked + step->filter->offset) : NULL;
    if (operation->kind == ETHOSU_TRANSFER)
        return ethosu_run_transfer(task, error);
    if (operation->start == ETHOSU_START_LOADED)
        ethosu_load_accumulators(task);
    bool convolves = step->filter && operation->kind <= ETHOSU_DEPTHWISE;
    if (!(convolves ? ethosu_run_convolution(task, &step->filter->key) : run_by_pixel(task)))
        return ethosu_fail_stopped(error);
    if (operation->output.region == ETHOSU_UNARRANGED)
        ethosu_arrange_output(task);
    return true;
}

bool ethosu_simulation_run(const struct ethosu_simulation *simulation, const void *unpacked,
                           uint8_t *const regions[ETHOSU_REGIONS], void *work,
                           const struct ethosu_stop_check *stop_check, struct ethosu_error *error)
{
    uint8_t *memory[ETHOSU_ALL_REGIONS];
    /* The first poll comes at once, or a long series of short streams would have none. */
    struct ethosu_task task = {.regions = memory,
                               .sigmoid = simulation->sigmoid,
                               .work = work,
                               .stop_check = stop_check,
                               .cost = ETHOSU_COST_BETWEEN_POLLS};

    for (int region = 0; region < ETHOSU_REGIONS; region++)
        memory[region] = regions[region];
    for (int region = ETHOSU_REGIONS; region < ETHOSU_ALL_REGIONS; region++) {
        memory[region] = task.work;
        task.work += simulation->internal_bytes[region - ETHOSU_REGIONS];
    }
    memset(memory[ETHOSU_SHRAM + 1] - ETHOSU_TABLE_AREA, 0, ETHOSU_TABLE_AREA);
    for (size_t i = 0; i < simulation->step_count; i++) {
        if (!run_step(&simulation->steps[i], unpacked, &task, error)) {
            ethosu_operation_prefix_error(task.operation, error);
            return false;
        }
    }
    return true;
}
