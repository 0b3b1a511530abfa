#include "plugins/vulkan/tune/bench.h"

#include "plugins/common/clock.h"
#include "plugins/cpu/reference/reference.h"

enum { MAX_RUNS = 7, ENOUGH_NS = 100000000 };

static void fill_seeded(void *data, const tenon_tensor *t)
{
    uint32_t state = t->id;
    bool is_float = tenon_type_is_float(t->type);
    for (size_t i = 0, count = is_float ? tenon_elements(t) : t->bytes; i < count; i++) {
        state = state * 1664525 + 1013904223;
        float real = (float)(state >> 16) / 32768 - 1;
        if (t->type == TENON_TYPE_FLOAT32)
            ((float *)data)[i] = real;
        else if (is_float)
            ((uint16_t *)data)[i] = tenon_float_to_half(real);
        else
            ((uint8_t *)data)[i] = (uint8_t)(state >> 24);
    }
}

/* `values` is NULL for the output. */
static tenon_status add_port(bench *b, const tenon_tensor *t, const tenon_tensor *declared,
                             const void *values)
{
    for (uint32_t i = 0; i < b->input_count; i++)
        if (b->declared_ports[i] == declared)
            return TENON_OK;
    tenon_span *span = &b->spans[b->input_count];
    region unused;
    TENON_TRY(allocate_visible(b->gpu, b->call, roundup(t->bytes, QUAD_BYTES), &span->block, &unused));
    span->bytes = t->bytes;
    b->ports[b->input_count] = t;
    b->declared_ports[b->input_count] = declared;
    if (values)
        memcpy(span->block->data, values, t->bytes);
    b->input_count += values != NULL;
    return TENON_OK;
}

static tenon_status run_reference(const bench *b)
{
    TENON_TRY(reference_supports(b->call, b->node));
    char *scratch = b->call->host->alloc(b->call, 1, reference_scratch(b->node) + TENON_ALIGNMENT);
    if (!scratch)
        return TENON_ERROR_MEMORY;
    reference_task task = {.call = b->call,
                           .node = b->node,
                           .inputs = (const void *const *)b->values,
                           .outputs = &b->expected,
                           .scratch = scratch + -(uintptr_t)scratch % TENON_ALIGNMENT};
    tenon_status status = reference_run(&task);
    b->call->host->free(b->call, scratch);
    return status;
}

/* Constants are copied too, since one that lies in the model's file may be unaligned. */
tenon_status open_bench(bench *b)
{
    const tenon_host *host = b->call->host;
    for (uint32_t i = 0; i < b->node->input_count; i++) {
        const tenon_tensor *t = b->node->inputs[i];
        if (!t)
            continue;
        if (!(b->values[i] = host->alloc(b->call, 1, t->bytes + 1)))
            return TENON_ERROR_MEMORY;
        if (tenon_is_constant(t)) {
            memcpy(b->values[i], t->data, t->bytes);
        } else {
            fill_seeded(b->values[i], t);
            TENON_TRY(add_port(b, t, b->declared->inputs[i], b->values[i]));
        }
    }
    const tenon_tensor *y = b->node->outputs[0];
    TENON_TRY(add_port(b, y, b->declared->outputs[0], NULL));
    b->expected = host->alloc(b->call, 1, y->bytes);
    b->got = b->expected ? host->alloc(b->call, 1, y->bytes) : NULL;
    return b->got ? run_reference(b) : TENON_ERROR_MEMORY;
}

void close_bench(bench *b)
{
    for (uint32_t i = 0; i <= MAX_BENCH_INPUTS; i++)
        b->call->host->free_block(b->call, b->spans[i].block);
    for (uint32_t i = 0; i < MAX_BENCH_INPUTS; i++)
        b->call->host->free(b->call, b->values[i]);
    b->call->host->free(b->call, b->expected);
    b->call->host->free(b->call, b->got);
}

/* A share of the largest result. 8-bit results may be a step off unless they are computed in integers. */
static float allowed_error(const bench *b, const trial *t)
{
    const tenon_tensor *y = b->node->outputs[0];
    kernel k = (kernel)t->forced.key.kernel;
    if (!tenon_type_is_float(y->type))
        return (k == KERNEL_CONV_INTEGER || k == KERNEL_CONV_DOT) && !states_rounding(b->node) ? 0 : 1;
    /* A clamp can leave the results much smaller than the sums. */
    float largest = 1;
    for (size_t i = 0, count = tenon_elements(y); i < count; i++) {
        float size = fabsf(tenon_load_float(b->expected, y->type, i));
        largest = isfinite(size) ? fmaxf(largest, size) : largest;
    }
    return largest * (b->gpu->settings.half || y->type == TENON_TYPE_FLOAT16 ? 2e-2F : 1e-3F);
}

static bool is_right(const bench *b, const trial *t)
{
    const tenon_tensor *y = b->node->outputs[0];
    float allowed = allowed_error(b, t);
    memcpy(b->got, tenon_span_data(&b->spans[b->input_count]), y->bytes);
    for (size_t i = 0, count = tenon_elements(y); i < count; i++) {
        float got = tenon_load_float(b->got, y->type, i),
              expected = tenon_load_float(b->expected, y->type, i);
        if (got != expected && !(fabsf(got - expected) <= allowed) && !(isnan(got) && isnan(expected)))
            return false;
    }
    return true;
}

/* The first run is only checked, since a driver may compile in it. */
static tenon_status time_session(bench *b, const trial *t, void *instance, double *nanoseconds)
{
    const tenon_span *output = &b->spans[b->input_count];
    const tenon_bindings bindings = {.size = sizeof bindings, .inputs = b->spans, .outputs = output};
    for (size_t i = 0; i < output->bytes; i++)
        ((uint8_t *)output->block->data)[i] = (uint8_t) ~((const uint8_t *)b->expected)[i];
    TENON_TRY(bind_session(b->gpu, b->call, instance, &bindings));
    TENON_TRY(execute_session(b->gpu, b->call, instance, &bindings));
    if (!is_right(b, t))
        return TENON_OK;
    uint64_t first = monotonic_ns();
    for (int run = 0; run < MAX_RUNS && (run < 2 || monotonic_ns() - first < ENOUGH_NS); run++) {
        uint64_t start = monotonic_ns();
        TENON_TRY(execute_session(b->gpu, b->call, instance, &bindings));
        *nanoseconds = fmin(*nanoseconds, (double)(monotonic_ns() - start));
    }
    return TENON_OK;
}

static tenon_partition partition_of(const bench *b, const tenon_node *const *node,
                                    const tenon_tensor *const *ports)
{
    return (tenon_partition){.size = sizeof(tenon_partition),
                             .node_count = 1,
                             .input_count = b->input_count,
                             .output_count = 1,
                             .graph = b->graph,
                             .nodes = node,
                             .inputs = ports,
                             .outputs = ports + b->input_count,
                             .is_open = true};
}

static tenon_status run_executable(bench *b, const trial *t, void *executable, double *nanoseconds)
{
    const tenon_partition shaped = partition_of(b, &b->node, b->ports);
    void *instance;
    TENON_TRY(prepare_session(b->gpu, b->call, executable, &instance));
    tenon_status status = reshape_session(b->gpu, b->call, instance, &shaped);
    if (status == TENON_OK)
        status = time_session(b, t, instance, nanoseconds);
    tenon_status released = release_session(b->gpu, b->call, instance);
    return status == TENON_OK ? released : status;
}

/* The partition is open even for fixed shapes, since the session then has an arena of its own. */
tenon_status run_trial(bench *b, const trial *t, double *nanoseconds)
{
    const tenon_partition declared = partition_of(b, &b->declared, b->declared_ports);
    void *executable;
    *nanoseconds = INFINITY;
    TENON_TRY(make_executable(b->gpu, b->call, &declared, t, &executable));
    tenon_status status = run_executable(b, t, executable, nanoseconds);
    tenon_status released = release_program(b->gpu, b->call, executable);
    return status == TENON_OK ? released : status;
}
