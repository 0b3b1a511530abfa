#include "partition.h"
#include "operator.h"
#include "plugins/common/clock.h"

#include <stdio.h>
#include <tenon/sdk/tensor_index.h>

/* Where an operand is while no stream runs. */
struct location {
    enum { AT_NONE, AT_INPUT, AT_OUTPUT, AT_CONSTANT, AT_SCRATCH } kind;
    size_t at; /* an index into the bindings, or an offset for a tensor between two of our operators */
    void *constant;
};

struct step {
    struct ethosu_program program;
    struct ethosu_range *ranges;
    struct location *locations;
};

struct executable {
    size_t work_bytes, between_bytes;
    size_t transient_bytes; /* on a device: the most that any partition needs, so that all share one buffer */
    uint32_t count;
    struct step steps[];
};

struct instance {
    const struct executable *executable;
    struct ethosu_runner runners[];
};

static tenon_status place_operand(tenon_call *call, struct executable *executable, const tenon_tensor *tensor,
                                  struct location *location)
{
    const tenon_block *block;

    if (location->kind != AT_NONE || !tensor->bytes)
        return TENON_OK;
    if (tensor->kind == TENON_TENSOR_CONSTANT) {
        TENON_TRY(ethosu_cache_blob(
            call, &(struct ethosu_blob){tensor->data, tensor->bytes, tensor->constant_id}, &block));
        *location = (struct location){.kind = AT_CONSTANT, .constant = block->data};
        return TENON_OK;
    }
    *location = (struct location){.kind = AT_SCRATCH, .at = executable->between_bytes};
    if (__builtin_add_overflow(location->at, tensor->bytes, &executable->between_bytes) ||
        executable->between_bytes > SIZE_MAX / 4)
        return tenon_fail(call, TENON_ERROR_LIMIT, NULL, "the operators' outputs are too large");
    return TENON_OK;
}

struct locations {
    tenon_tensor_index index;
    struct location *all;
};

static struct location *location_of(struct locations *locations, const tenon_tensor *tensor)
{
    return &locations->all[tenon_index_of(&locations->index, tensor)];
}

static tenon_status compile_step(const struct ethosu_backend *backend, tenon_call *call,
                                 const tenon_graph *graph, const tenon_node *node,
                                 struct executable *executable, struct locations *locations)
{
    struct step *step = &executable->steps[executable->count++];
    size_t operands = ethosu_operator_operand_count(node);
    struct ethosu_source source;

    if (!(step->ranges = call->host->alloc(call, operands, sizeof *step->ranges)) ||
        !(step->locations = call->host->alloc(call, operands, sizeof *step->locations)))
        return TENON_ERROR_MEMORY;
    TENON_TRY(ethosu_operator_read(call, graph, node, step->ranges, &source));
    TENON_TRY(ethosu_program_compile(&step->program, backend, call, &source));
    for (size_t i = 0; i < operands; i++) {
        const tenon_tensor *tensor = ethosu_operator_operand(node, i);
        TENON_TRY(place_operand(call, executable, tensor, location_of(locations, tensor)));
        step->locations[i] = *location_of(locations, tensor);
    }
    if (step->program.work_bytes > executable->work_bytes)
        executable->work_bytes = tenon_align(step->program.work_bytes);
    return TENON_OK;
}

static tenon_status compile_steps(const struct ethosu_backend *backend, tenon_call *call,
                                  const tenon_partition *partition, struct executable *executable)
{
    struct locations locations;
    TENON_TRY(tenon_index_partition(call, partition, &locations.index));
    if (!(locations.all = call->host->alloc_temporary(call, locations.index.capacity, sizeof *locations.all)))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < partition->input_count; i++)
        *location_of(&locations, partition->inputs[i]) = (struct location){.kind = AT_INPUT, .at = i};
    for (uint32_t i = 0; i < partition->output_count; i++)
        *location_of(&locations, partition->outputs[i]) = (struct location){.kind = AT_OUTPUT, .at = i};
    for (uint32_t i = 0; i < partition->node_count; i++)
        TENON_TRY(compile_step(backend, call, partition->graph, partition->nodes[i], executable, &locations));
    if (!ethosu_backend_simulates(backend))
        executable->transient_bytes = ethosu_largest_stream_scratch(partition->graph);
    call->host->need_scratch(call, executable->work_bytes + executable->between_bytes);
    return TENON_OK;
}

/* Reports that the simulator replaces a missing NPU: once for a graph, however many partitions it has. */
static tenon_status report_fallback(const struct ethosu_backend *backend, tenon_call *call,
                                    const tenon_node *first)
{
    char reason[sizeof backend->fallback_cause.message + 96];

    if (!backend->fallback_cause.fault)
        return TENON_OK;
    for (const tenon_node *node = first->previous; node; node = node->previous)
        if (ethosu_operator_matches(node))
            return TENON_OK;
    snprintf(reason, sizeof reason,
             "the simulator stands in for the NPU (%s); device = simulator asks for it",
             backend->fallback_cause.message);
    return call->host->fall_back(call, reason);
}

tenon_status ethosu_compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    TENON_TRY(ethosu_backend_choose(self, call));
    struct executable *made =
        call->host->alloc(call, 1, sizeof *made + partition->node_count * sizeof made->steps[0]);
    if (!made)
        return TENON_ERROR_MEMORY;

    tenon_status status = compile_steps(self, call, partition, made);
    if (status == TENON_OK)
        status = report_fallback(self, call, partition->nodes[0]);
    if (status == TENON_OK)
        *executable = made;
    else
        ethosu_release_executable(self, call, made);
    return status;
}

tenon_status ethosu_release_executable(void *self, tenon_call *call, void *executable)
{
    struct executable *old = executable;

    (void)self;
    for (uint32_t i = 0; i < old->count; i++) {
        ethosu_program_release(&old->steps[i].program, call);
        call->host->free(call, old->steps[i].ranges);
        call->host->free(call, old->steps[i].locations);
    }
    call->host->free(call, old);
    return TENON_OK;
}

tenon_status ethosu_prepare(void *self, tenon_call *call, void *executable, void **instance)
{
    const struct executable *compiled = executable;
    TENON_TRY(ethosu_reserve_transient_scratch(call, compiled->transient_bytes));
    struct instance *made =
        call->host->alloc(call, 1, sizeof *made + compiled->count * sizeof made->runners[0]);
    if (!made)
        return TENON_ERROR_MEMORY;

    made->executable = compiled;
    for (uint32_t i = 0; i < compiled->count; i++) {
        tenon_status status = ethosu_runner_prepare(&made->runners[i], &compiled->steps[i].program, call);
        if (status != TENON_OK) {
            ethosu_release_instance(self, call, made);
            return status;
        }
    }
    *instance = made;
    return TENON_OK;
}

tenon_status ethosu_release_instance(void *self, tenon_call *call, void *instance)
{
    struct instance *old = instance;

    (void)self;
    for (uint32_t i = 0; i < old->executable->count; i++)
        ethosu_runner_release(&old->runners[i]);
    call->host->free(call, old);
    return TENON_OK;
}

/* The memory of one execute call. */
struct frame {
    const tenon_bindings *bindings;
    tenon_span scratch; /* the programs' working memory, then the tensors between them */
    char *between;
};

static void *locate(const struct frame *frame, const struct location *location)
{
    switch (location->kind) {
    case AT_INPUT: return tenon_span_data(&frame->bindings->inputs[location->at]);
    case AT_OUTPUT: return tenon_span_data(&frame->bindings->outputs[location->at]);
    case AT_CONSTANT: return location->constant;
    default: return frame->between + location->at;
    }
}

/* Outputs may overwrite inputs in the scratch, so every run copies both. */
static tenon_status run_step(tenon_call *call, const struct step *step, struct ethosu_runner *runner,
                             const struct frame *frame)
{
    const struct ethosu_upload *upload = &step->program.upload;
    const struct ethosu_range *ranges = step->ranges;

    TENON_TRY(ethosu_runner_acquire(runner, call, &frame->scratch));
    char *scratch = runner->job.scratch.data;
    for (size_t i = 0; i < upload->input_count; i++)
        if (ranges[i].size)
            memcpy(scratch + ranges[i].offset, locate(frame, &step->locations[i]), ranges[i].size);
    TENON_TRY(ethosu_runner_run(runner, call, &frame->scratch));
    for (size_t i = upload->input_count; i < upload->input_count + upload->output_count; i++)
        if (ranges[i].size)
            memcpy(locate(frame, &step->locations[i]), scratch + ranges[i].offset, ranges[i].size);
    return TENON_OK;
}

tenon_status ethosu_execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    struct instance *running = instance;
    const struct executable *executable = running->executable;
    struct frame frame = {.bindings = bindings};
    size_t bytes = executable->work_bytes + executable->between_bytes;

    (void)self;
    if (bytes) {
        TENON_TRY(call->host->scratch(call, bytes, &frame.scratch));
        frame.between = (char *)tenon_span_data(&frame.scratch) + executable->work_bytes;
    }
    for (uint32_t i = 0; i < executable->count; i++) {
        uint64_t start = bindings->profile ? monotonic_ns() : 0;
        TENON_TRY(run_step(call, &executable->steps[i], &running->runners[i], &frame));
        if (bindings->profile)
            call->host->time_nodes(call, i, 1, monotonic_ns() - start);
    }
    return TENON_OK;
}
