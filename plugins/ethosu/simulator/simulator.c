/*
 * Weights are decoded once, at load. Streams usually fetch them by DMA into a buffer that is then
 * reused, so planning follows each transfer to learn which constants an operation really reads.
 */
#include "internal.h"
#include "plugins/common/table.h"

#include <string.h>

#define MAX_BYTES (UINT64_C(1) << 30) /* of unpacked weights, and of each kind of working memory */

enum { MAX_COPIES = 64 };

/* Bytes of a writable region that still hold the constants from `origin` on. */
struct copy {
    struct ethosu_span span;
    uint64_t origin;
};

struct planner {
    struct ethosu_simulation *simulation;
    struct copy copies[MAX_COPIES]; /* oldest first */
    size_t copy_count;
    struct ethosu_filter **table; /* open addressing; at most half full */
    size_t table_size;
};

static void forget(struct planner *planner, unsigned region, uint64_t low, uint64_t high)
{
    size_t kept = 0;
    for (size_t i = 0; i < planner->copy_count; i++) {
        const struct ethosu_span *span = &planner->copies[i].span;
        if (span->region != region || high <= span->offset || low >= span->offset + span->size)
            planner->copies[kept++] = planner->copies[i];
    }
    planner->copy_count = kept;
}

static bool trace(const struct planner *planner, const struct ethosu_span *wanted, uint64_t *origin)
{
    if (wanted->region == ETHOSU_CONSTANTS) {
        *origin = wanted->offset;
        return true;
    }
    for (size_t i = 0; i < planner->copy_count; i++) {
        const struct ethosu_span *span = &planner->copies[i].span;
        if (span->region == wanted->region && wanted->offset >= span->offset &&
            wanted->offset + wanted->size <= span->offset + span->size) {
            *origin = planner->copies[i].origin + (wanted->offset - span->offset);
            return true;
        }
    }
    return false;
}

static void follow_transfer(struct planner *planner, const struct ethosu_operation *operation)
{
    struct copy copy = {.span = operation->target};
    bool is_constant = trace(planner, &operation->source, &copy.origin);

    forget(planner, copy.span.region, copy.span.offset, copy.span.offset + copy.span.size);
    if (!is_constant)
        return;
    if (planner->copy_count == MAX_COPIES)
        memmove(planner->copies, planner->copies + 1, --planner->copy_count * sizeof copy);
    planner->copies[planner->copy_count++] = copy;
}

static void follow_output(struct planner *planner, const struct ethosu_map *output)
{
    int64_t low, high;
    for (unsigned tile = 0; tile < 4; tile++)
        if (ethosu_map_tile_bounds(output, tile, &low, &high))
            forget(planner, output->region, low, high);
}

static void describe_kernel(const struct ethosu_operation *operation, struct ethosu_filter_key *key)
{
    const struct ethosu_parameters *parameters = &operation->parameters;

    key->inputs = operation->kind == ETHOSU_DEPTHWISE ? 1 : operation->input.depth;
    key->height = operation->y.taps;
    key->width = operation->x.taps;
    key->block_depth = parameters->block_depth;
    key->subkernel_height = parameters->subkernel / operation->y.dilation;
    key->subkernel_width = parameters->subkernel / operation->x.dilation;
    key->kernel_first = parameters->kernel_first;
    key->input_size = operation->input.element_size;
    key->staged_zero = operation->input.zero_point - ethosu_staging_offset(&operation->input);
}

static bool describe_filter(const struct planner *planner, const struct ethosu_operation *operation,
                            struct ethosu_filter_key *key, struct ethosu_error *error)
{
    const struct ethosu_parameters *parameters = &operation->parameters;

    *key = (struct ethosu_filter_key){.kind = operation->kind,
                                      .outputs = operation->output.depth,
                                      .cores = parameters->cores,
                                      .per_channel = operation->per_channel,
                                      .scale = operation->scale,
                                      .rounding = operation->rounding};
    if (operation->kind <= ETHOSU_DEPTHWISE)
        describe_kernel(operation, key);
    if (key->staged_zero > INT16_MAX)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its input's zero point is out of range");
    for (int core = 0; core < ETHOSU_MAX_CORES; core++) {
        key->weight_sizes[core] = parameters->weights[core].size;
        if (!trace(planner, &parameters->weights[core], &key->weights[core]) ||
            !trace(planner, &parameters->scales[core], &key->scales[core]))
            return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                               "its weights or scales do not come from the constants");
    }
    return ethosu_filter_check(key, planner->simulation->output_group, error);
}

static struct ethosu_filter **find_filter(const struct planner *planner, const struct ethosu_filter_key *key)
{
    size_t at = hash_bytes(key, sizeof *key, 0) % planner->table_size;
    while (planner->table[at] && memcmp(&planner->table[at]->key, key, sizeof *key) != 0)
        at = (at + 1) % planner->table_size;
    return &planner->table[at];
}

static bool raise_to(size_t *bytes, uint64_t needed, const char *what, struct ethosu_error *error)
{
    if (needed > MAX_BYTES)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "simulating it takes more than 1 GiB of %s", what);
    if (needed > *bytes)
        *bytes = needed;
    return true;
}

static bool plan_filter(struct planner *planner, struct ethosu_step *step, struct ethosu_error *error)
{
    struct ethosu_simulation *simulation = planner->simulation;
    struct ethosu_filter_key key;

    if (!describe_filter(planner, &step->operation, &key, error))
        return false;
    struct ethosu_filter **entry = find_filter(planner, &key);
    if (*entry) {
        step->filter = *entry;
        return true;
    }
    step->filter = *entry = &simulation->filters[simulation->filter_count++];
    **entry = (struct ethosu_filter){key, simulation->unpacked_bytes, &step->operation};
    return raise_to(&simulation->unpacked_bytes, simulation->unpacked_bytes + ethosu_filter_bytes(&key),
                    "weights", error) &&
           raise_to(&simulation->unpack_work_bytes, ethosu_filter_work_bytes(&key, simulation->output_group),
                    "weights", error);
}

/* The working memory of a pooling or elementwise operation. Returns its size. */
static uint64_t lay_out_inputs(const struct ethosu_operation *operation, uint8_t *memory,
                               struct ethosu_inputs *space)
{
    struct ethosu_carver carver = {.base = memory};
    space->first = ethosu_carve(&carver, ethosu_map_elements(&operation->input), sizeof(int32_t));
    space->second = ethosu_carve(&carver, ethosu_map_elements(&operation->operands.second), sizeof(int32_t));
    space->values = ethosu_carve(&carver, operation->input.depth, sizeof(int64_t));
    return carver.used;
}

static bool plan_step(struct planner *planner, struct ethosu_step *step, struct ethosu_error *error)
{
    const struct ethosu_operation *operation = &step->operation;
    struct ethosu_simulation *simulation = planner->simulation;
    enum ethosu_kind kind = operation->kind;

    if (kind == ETHOSU_TRANSFER) {
        follow_transfer(planner, operation);
        return true;
    }
    if ((kind <= ETHOSU_DEPTHWISE || operation->per_channel) && !plan_filter(planner, step, error))
        return false;
    follow_output(planner, &operation->output);

    uint64_t work = kind <= ETHOSU_DEPTHWISE ? ethosu_convolution_work_bytes(operation)
                                             : lay_out_inputs(operation, NULL, &(struct ethosu_inputs){0});
    return raise_to(&simulation->run_work_bytes, simulation->shram_size + work, "working memory", error);
}

static size_t lay_out(struct planner *planner, const struct ethosu_stream *stream, void *memory)
{
    struct ethosu_carver carver = {.base = memory};
    size_t filters = stream->counts.convolutions + stream->counts.depthwise + stream->counts.poolings;

    /* One step more, for the decoder to reach the stop or an unknown command in. */
    planner->simulation->steps =
        ethosu_carve(&carver, ethosu_stream_operations(stream) + 1, sizeof(struct ethosu_step));
    planner->simulation->filters = ethosu_carve(&carver, filters, sizeof(struct ethosu_filter));
    planner->table_size = 2 * filters + 1;
    planner->table = ethosu_carve(&carver, planner->table_size, sizeof *planner->table);
    return carver.used;
}

size_t ethosu_simulation_plan_bytes(const struct ethosu_stream *stream)
{
    struct ethosu_simulation simulation;
    struct planner planner = {.simulation = &simulation};
    return lay_out(&planner, stream, NULL);
}

bool ethosu_simulation_plan(struct ethosu_simulation *simulation, void *memory,
                            struct ethosu_decoder *decoder, struct ethosu_error *error)
{
    struct planner planner = {.simulation = simulation};

    *simulation = (struct ethosu_simulation){
        .shram_size = decoder->sizes[ETHOSU_SHRAM],
        .output_group = decoder->stream->target.macs == 32 ? 4 : 8,
        .run_work_bytes = decoder->sizes[ETHOSU_SHRAM],
    };
    lay_out(&planner, decoder->stream, memory);
    for (;; simulation->step_count++) {
        struct ethosu_step *step = &simulation->steps[simulation->step_count];
        int found = ethosu_decoder_next(decoder, &step->operation, error);
        if (found <= 0)
            return found == 0;
        if (!plan_step(&planner, step, error)) {
            ethosu_operation_blame(&step->operation, error);
            return false;
        }
    }
}

bool ethosu_simulation_unpack(const struct ethosu_simulation *simulation, const uint8_t *constants,
                              void *unpacked, void *work, struct ethosu_error *error)
{
    for (size_t i = 0; i < simulation->filter_count; i++) {
        const struct ethosu_filter *filter = &simulation->filters[i];
        if (!ethosu_filter_unpack(&filter->key, simulation->output_group, constants,
                                  (uint8_t *)unpacked + filter->offset, work, error)) {
            ethosu_operation_blame(filter->first_user, error);
            return false;
        }
    }
    return true;
}

static bool run_pooling_or_elementwise(struct ethosu_task *task)
{
    const struct ethosu_operation *operation = task->operation;
    bool pools = operation->kind <= ETHOSU_REDUCE_SUM;
    uint64_t cost = (pools ? (uint64_t)operation->y.taps * operation->x.taps : 1) * operation->input.depth;
    struct ethosu_inputs space;

    lay_out_inputs(operation, task->work, &space);
    ethosu_load_map(task, &operation->input, space.first);
    if (operation->operands.is_scalar)
        space.second[0] = operation->operands.scalar;
    else
        ethosu_load_map(task, &operation->operands.second, space.second); /* empty unless it is binary */
    for (uint32_t y = 0; y < operation->output.height; y++) {
        for (uint32_t x = 0; x < operation->output.width; x++) {
            if (ethosu_task_expired(task, cost))
                return false;
            (pools ? ethosu_pool_pixel : ethosu_elementwise_pixel)(task, &space, y, x);
        }
    }
    return true;
}

static bool run_step(const struct ethosu_step *step, const void *unpacked, struct ethosu_task *task)
{
    const struct ethosu_operation *operation = &step->operation;
    const struct ethosu_span *source = &operation->source, *target = &operation->target;

    task->operation = operation;
    task->channels = step->filter ? (const void *)((const uint8_t *)unpacked + step->filter->offset) : NULL;
    if (operation->kind >= ETHOSU_MAX_POOL)
        return run_pooling_or_elementwise(task);
    if (step->filter)
        return ethosu_run_convolution(task, &step->filter->key);
    if (source->size)
        memmove(task->regions[target->region] + target->offset,
                task->regions[source->region] + source->offset, source->size);
    return !ethosu_task_expired(task, source->size);
}

bool ethosu_simulation_run(const struct ethosu_simulation *simulation, const void *unpacked,
                           uint8_t *const regions[ETHOSU_REGIONS], void *work,
                           const struct ethosu_watch *watch, struct ethosu_error *error)
{
    uint8_t *shram = work;
    uint8_t *memory[] = {[ETHOSU_SHRAM] = shram};
    /* The first poll comes at once, or a long series of short streams would have none. */
    struct ethosu_task task = {.regions = memory,
                               .work = shram + simulation->shram_size,
                               .watch = watch,
                               .effort = ETHOSU_EFFORT_BETWEEN_POLLS};

    for (int region = 0; region < ETHOSU_REGIONS; region++)
        memory[region] = regions[region];
    memset(task.work - ETHOSU_TABLE_AREA, 0, ETHOSU_TABLE_AREA);
    for (size_t i = 0; i < simulation->step_count; i++) {
        if (!run_step(&simulation->steps[i], unpacked, &task)) {
            ethosu_error_set(error, ETHOSU_STOPPED, "the simulation was stopped");
            ethosu_operation_blame(task.operation, error);
            return false;
        }
    }
    return true;
}
