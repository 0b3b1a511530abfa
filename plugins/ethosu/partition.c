#include "partition.h"
#include "operator.h"
#include "plugins/common/clock.h"

#include <stdio.h>
#include <tenon/sdk/tensor_index.h>

/* Where an operand is while no stream runs. */
struct home {
    enum { HOME_NONE, HOME_INPUT, HOME_OUTPUT, HOME_CONSTANT, HOME_BETWEEN } kind;
    size_t at; /* an index into the bindings, or an offset for a tensor between two of our operators */
    void *constant;
};

struct stage {
    struct ethosu_program program;
    struct ethosu_range *ranges;
    struct home *homes;
};

struct executable {
    size_t work_bytes, between_bytes;
    size_t
        transient_bytes; /* on a device: for all of the graph's partitions, so that they share one buffer */
    uint32_t count;
    struct stage stages[];
};

struct instance {
    const struct executable *executable;
    struct ethosu_runner runners[];
};

static tenon_status settle(tenon_call *call, struct executable *executable, const tenon_tensor *tensor,
                           struct home *home)
{
    const tenon_block *block;

    if (home->kind != HOME_NONE || !tensor->bytes)
        return TENON_OK;
    if (tensor->kind == TENON_TENSOR_CONSTANT) {
        TENON_TRY(ethosu_keep(call, &(struct ethosu_blob){tensor->data, tensor->bytes, tensor->constant_id},
                              &block));
        *home = (struct home){.kind = HOME_CONSTANT, .constant = block->data};
        return TENON_OK;
    }
    *home = (struct home){.kind = HOME_BETWEEN, .at = executable->between_bytes};
    if (__builtin_add_overflow(home->at, tensor->bytes, &executable->between_bytes) ||
        executable->between_bytes > SIZE_MAX / 4)
        return tenon_fail(call, TENON_ERROR_LIMIT, NULL, "the operators' outputs are too large");
    return TENON_OK;
}

struct homes {
    tenon_tensor_index index;
    struct home *all;
};

static struct home *home_of(struct homes *homes, const tenon_tensor *tensor)
{
    return &homes->all[tenon_index_of(&homes->index, tensor)];
}

static tenon_status compile_stage(const struct ethosu_backend *backend, tenon_call *call,
                                  const tenon_graph *graph, const tenon_node *node,
                                  struct executable *executable, struct homes *homes)
{
    struct stage *stage = &executable->stages[executable->count++];
    size_t operands = ethosu_operator_operand_count(node);
    struct ethosu_source source;

    if (!(stage->ranges = call->host->alloc(call, operands, sizeof *stage->ranges)) ||
        !(stage->homes = call->host->alloc(call, operands, sizeof *stage->homes)))
        return TENON_ERROR_MEMORY;
    TENON_TRY(ethosu_operator_read(call, graph, node, stage->ranges, &source));
    TENON_TRY(ethosu_program_compile(&stage->program, backend, call, &source));
    for (size_t i = 0; i < operands; i++) {
        const tenon_tensor *tensor = ethosu_operator_operand(node, i);
        TENON_TRY(settle(call, executable, tensor, home_of(homes, tensor)));
        stage->homes[i] = *home_of(homes, tensor);
    }
    if (stage->program.work_bytes > executable->work_bytes)
        executable->work_bytes = tenon_align(stage->program.work_bytes);
    return TENON_OK;
}

static tenon_status compile_stages(const struct ethosu_backend *backend, tenon_call *call,
                                   const tenon_partition *partition, struct executable *executable)
{
    struct homes homes;
    TENON_TRY(tenon_index_partition(call, partition, &homes.index));
    if (!(homes.all = call->host->alloc_temporary(call, homes.index.capacity, sizeof *homes.all)))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < partition->input_count; i++)
        *home_of(&homes, partition->inputs[i]) = (struct home){.kind = HOME_INPUT, .at = i};
    for (uint32_t i = 0; i < partition->output_count; i++)
        *home_of(&homes, partition->outputs[i]) = (struct home){.kind = HOME_OUTPUT, .at = i};
    for (uint32_t i = 0; i < partition->node_count; i++)
        TENON_TRY(compile_stage(backend, call, partition->graph, partition->nodes[i], executable, &homes));
    if (!ethosu_backend_simulates(backend))
        executable->transient_bytes = ethosu_largest_stream_scratch(partition->graph);
    call->host->need_scratch(call, executable->work_bytes + executable->between_bytes);
    return TENON_OK;
}

/* Once for a graph, however many partitions it has. */
static tenon_status announce_stand_in(const struct ethosu_backend *backend, tenon_call *call,
                                      const tenon_node *first)
{
    char reason[sizeof backend->stand_in.message + 96];

    if (!backend->stand_in.fault)
        return TENON_OK;
    for (const tenon_node *node = first->previous; node; node = node->previous)
        if (ethosu_operator_matches(node))
            return TENON_OK;
    snprintf(reason, sizeof reason,
             "the simulator stands in for the NPU (%s); device = simulator asks for it",
             backend->stand_in.message);
    return call->host->fall_back(call, reason);
}

tenon_status ethosu_compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    TENON_TRY(ethosu_backend_choose(self, call));
    struct executable *made =
        call->host->alloc(call, 1, sizeof *made + partition->node_count * sizeof made->stages[0]);
    if (!made)
        return TENON_ERROR_MEMORY;

    tenon_status status = compile_stages(self, call, partition, made);
    if (status == TENON_OK)
        status = announce_stand_in(self, call, partition->nodes[0]);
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
        ethosu_program_release(&old->stages[i].program, call);
        call->host->free(call, old->stages[i].ranges);
        call->host->free(call, old->stages[i].homes);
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
        tenon_status status = ethosu_runner_prepare(&made->runners[i], &compiled->stages[i].program, call);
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

static void *locate(const struct frame *frame, const struct home *home)
{
    switch (home->kind) {
    case HOME_INPUT: return tenon_span_data(&frame->bindings->inputs[home->at]);
    case HOME_OUTPUT: return tenon_span_data(&frame->bindings->outputs[home->at]);
    case HOME_CONSTANT: return home->constant;
    default: return frame->between + home->at;
    }
}

/* Outputs may overwrite inputs in the scratch, so every run copies both. */
static tenon_status run_stage(tenon_call *call, const struct stage *stage, struct ethosu_runner *runner,
                              const struct frame *frame)
{
    const struct ethosu_upload *upload = &stage->program.upload;
    const struct ethosu_range *ranges = stage->ranges;

    TENON_TRY(ethosu_runner_claim(runner, call, &frame->scratch));
    char *scratch = runner->job.scratch.data;
    for (size_t i = 0; i < upload->input_count; i++)
        if (ranges[i].size)
            memcpy(scratch + ranges[i].offset, locate(frame, &stage->homes[i]), ranges[i].size);
    TENON_TRY(ethosu_runner_run(runner, call, &frame->scratch));
    for (size_t i = upload->input_count; i < upload->input_count + upload->output_count; i++)
        if (ranges[i].size)
            memcpy(locate(frame, &stage->homes[i]), scratch + ranges[i].offset, ranges[i].size);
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
        TENON_TRY(run_stage(call, &executable->stages[i], &running->runners[i], &frame));
        if (bindings->profile)
            call->host->time_nodes(call, i, 1, monotonic_ns() - start);
    }
    return TENON_OK;
}
