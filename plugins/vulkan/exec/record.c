/* A session's descriptors and commands. */
#include "plugins/vulkan/exec/session.h"

enum {
    MAX_GROUPS = 65535,    /* in one dispatch, on every device */
    PIECE_DISPATCHES = 16, /* each has a cost that its work does not show, most of all in its first run */
    MAX_PIECES = 1 << 14,  /* that work alone may ask for */
};

/* Multiply-adds in a nanosecond, on the slowest device of each class. These are guesses. */
static const double slowest_speeds[] = {
    [DEVICE_MOBILE] = 4, [DEVICE_INTEGRATED] = 20, [DEVICE_DISCRETE] = 100, [DEVICE_SOFTWARE] = 2};

/* The piece that is being recorded. */
typedef struct recorder {
    session *session;
    tenon_call *call;
    uint64_t capacity; /* of work */
    uint32_t dispatches;
} recorder;

static region arena_region(const session *s, const value *v)
{
    return (region){s->arena.buffer, s->arena.offset + v->offset, MIN(v->room, s->gpu->caps.buffer_bytes)};
}

static region region_of(const session *s, const value *v)
{
    if (v->place == PLACE_WEIGHTS)
        return v->region;
    if (v->place == PLACE_TABLE)
        return (region){s->table_region.buffer, s->table_region.offset + v->offset,
                        roundup(v->bytes, QUAD_BYTES)};
    if (v->place == PLACE_PORT && !v->room)
        return s->ports[v - s->program->values].region;
    return arena_region(s, v);
}

static tenon_status create_descriptors(session *s, tenon_call *call)
{
    gpu *g = s->gpu;
    uint32_t sets = MAX(s->program->step_count, 1);
    VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, sets * SLOT_COUNT},
                                    {VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, sets * SLOT_Y},
                                    {VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER, sets}};
    VkDescriptorPoolCreateInfo descriptor_pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                                  .maxSets = sets,
                                                  .poolSizeCount = 3,
                                                  .pPoolSizes = sizes};
    CREATE(g, call, DescriptorPool, &descriptor_pool, s->descriptor_pool);
    for (uint32_t i = 0; i < s->program->step_count; i++) {
        s->steps[i].texel = s->program->steps[i].texel;
        VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                            .descriptorPool = s->descriptor_pool,
                                            .descriptorSetCount = 1,
                                            .pSetLayouts = &g->set_layouts[s->program->steps[i].texel]};
        TENON_TRY(VULKAN(g, call, AllocateDescriptorSets, g->device, &info, &s->steps[i].set));
        VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                      .dstSet = s->steps[i].set,
                                      .dstBinding = RECEIPTS_BINDING,
                                      .descriptorCount = 1,
                                      .descriptorType = descriptor_type(false, RECEIPTS_BINDING),
                                      .pTexelBufferView = &s->receipts.view};
        g->vk.UpdateDescriptorSets(g->device, 1, &write, 0, NULL);
    }
    s->set_count = s->program->step_count;
    return TENON_OK;
}

tenon_status fit_descriptors(session *s, tenon_call *call)
{
    bool fit = s->program->step_count <= s->set_count;
    for (uint32_t i = 0; fit && i < s->program->step_count; i++)
        fit = s->steps[i].texel == s->program->steps[i].texel;
    if (fit)
        return TENON_OK;
    destroy_descriptors(s);
    return create_descriptors(s, call);
}

void forget_descriptors(session *s)
{
    for (uint32_t i = 0; i < s->set_count; i++)
        memset(s->steps[i].regions, 0, sizeof s->steps[i].regions);
}

void destroy_descriptors(session *s)
{
    DESTROY(s->gpu, DescriptorPool, s->descriptor_pool);
    for (uint32_t i = 0; i < s->set_count; i++)
        for (int slot = 0; slot < SLOT_Y; slot++)
            DESTROY(s->gpu, BufferView, s->steps[i].views[slot]);
    forget_descriptors(s);
    s->set_count = 0;
}

/* Every device has texel buffers of these formats. */
static VkFormat quad_format(const value *v)
{
    size_t bytes = stored_bytes(v->stored);
    return bytes == 4 ? VK_FORMAT_R32G32B32A32_UINT : bytes == 2 ? VK_FORMAT_R32G32_UINT : VK_FORMAT_R32_UINT;
}

static tenon_status write_descriptor(session *s, tenon_call *call, uint32_t index, uint32_t slot)
{
    gpu *g = s->gpu;
    const step *compiled = &s->program->steps[index];
    bound_step *bound = &s->steps[index];
    const value *v = compiled->operands[slot];
    region r = region_of(s, v), *known = &bound->regions[slot];
    bool is_view = compiled->texel && slot != SLOT_Y;
    if (known->buffer == r.buffer && known->offset == r.offset && known->bytes == r.bytes &&
        (!is_view || bound->formats[slot] == quad_format(v)))
        return TENON_OK;
    *known = (region){0};
    VkDescriptorBufferInfo buffer = {r.buffer, r.offset, r.bytes};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = bound->set,
                                  .dstBinding = slot,
                                  .descriptorCount = 1,
                                  .descriptorType = descriptor_type(compiled->texel, slot),
                                  .pBufferInfo = &buffer};
    if (is_view) {
        bound->formats[slot] = quad_format(v);
        VkBufferViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                       .buffer = r.buffer,
                                       .format = quad_format(v),
                                       .offset = r.offset,
                                       .range = MIN(r.bytes / (4 * stored_bytes(v->stored)), g->caps.texels) *
                                                4 * stored_bytes(v->stored)};
        DESTROY(g, BufferView, bound->views[slot]);
        CREATE(g, call, BufferView, &view, bound->views[slot]);
        write.pTexelBufferView = &bound->views[slot];
    }
    g->vk.UpdateDescriptorSets(g->device, 1, &write, 0, NULL);
    /* A port's buffer may go at any time, and another may then get its handle. */
    if (v->place != PLACE_PORT || v->room)
        *known = r;
    return TENON_OK;
}

tenon_status write_descriptors(session *s, tenon_call *call)
{
    for (uint32_t i = 0; i < s->program->step_count; i++)
        for (uint32_t slot = 0; slot < SLOT_COUNT; slot++)
            TENON_TRY(write_descriptor(s, call, i, slot));
    return TENON_OK;
}

static bool overlap(region a, region b)
{
    return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

/* Whether the writer writes any memory that the other step touches. */
static bool has_hazard(const session *s, const step *writer, const step *other)
{
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (overlap(region_of(s, writer->operands[SLOT_Y]), region_of(s, other->operands[slot])))
            return true;
    return false;
}

static uint64_t piece_capacity(const session *s)
{
    double total = 0;
    for (uint32_t i = 0; i < s->program->step_count; i++)
        total += (double)groups_of(s, i) * (double)s->program->steps[i].group_work;
    double timely = slowest_speeds[s->gpu->caps.device_class] * (double)s->gpu->settings.submission_ns;
    return (uint64_t)MAX(timely, total / MAX_PIECES);
}

static tenon_status grow_pieces(pieces *all, tenon_call *call)
{
    uint32_t capacity = MAX(2 * all->capacity, 8);
    VkCommandBuffer *commands = call->host->alloc(call, capacity, sizeof(VkCommandBuffer));
    uint64_t *work = commands ? call->host->alloc(call, capacity, sizeof *work) : NULL;
    if (!work) {
        call->host->free(call, commands);
        return TENON_ERROR_MEMORY;
    }
    for (uint32_t i = 0; i < all->capacity; i++) {
        commands[i] = all->commands[i];
        work[i] = all->work[i];
    }
    call->host->free(call, all->commands);
    call->host->free(call, all->work);
    *all = (pieces){commands, work, all->count, capacity, all->budget};
    return TENON_OK;
}

/* A run may end after any piece, so each gives back the dma-bufs that it takes. Barriers need no such care:
 * they order all commands of a queue, in whichever submission. */
static tenon_status begin_piece(recorder *r)
{
    session *s = r->session;
    pieces *all = &s->pieces;
    if (all->count == all->capacity)
        TENON_TRY(grow_pieces(all, r->call));
    TENON_TRY(begin_commands(s->gpu, r->call, &s->batch, &all->commands[all->count]));
    all->work[all->count++] = 0;
    r->dispatches = 0;
    record_ownership(s, true);
    return TENON_OK;
}

static tenon_status end_piece(const recorder *r)
{
    record_ownership(r->session, false);
    return end_commands(r->session->gpu, r->call, &r->session->batch);
}

/* Records the step's next workgroups, as many as a piece holds. */
static tenon_status record_dispatch(recorder *r, uint32_t index, uint32_t *first_group)
{
    session *s = r->session;
    gpu *g = s->gpu;
    const step *compiled = &s->program->steps[index];
    uint64_t most = MIN(MAX(r->capacity / MAX(compiled->group_work, 1), 1), MAX_GROUPS);
    uint32_t left = groups_of(s, index) - *first_group;
    uint32_t groups = (uint32_t)howmany(left, howmany(left, most));
    uint64_t work = groups * compiled->group_work;
    if (r->dispatches == PIECE_DISPATCHES ||
        (r->dispatches && s->pieces.work[s->pieces.count - 1] + work > r->capacity)) {
        TENON_TRY(end_piece(r));
        TENON_TRY(begin_piece(r));
    }
    VkCommandBuffer commands = s->batch.commands;
    VkPipelineLayout layout = g->pipeline_layouts[compiled->texel];
    struct {
        dispatch_constants own;
        int32_t sizes[MAX_PUSHED];
    } constants = {{*first_group, receipt_of(index)}, {0}};
    memcpy(constants.sizes, compiled->pushed, sizeof constants.sizes);
    if (s->steps[index].appends)
        constants.sizes[compiled->in_place.pushed_at] = compiled->in_place.start;
    g->vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, compiled->pipeline);
    g->vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &s->steps[index].set,
                                0, NULL);
    g->vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants, &constants);
    g->vk.CmdDispatch(commands, groups, 1, 1);
    s->pieces.work[s->pieces.count - 1] += work;
    r->dispatches++;
    *first_group += groups;
    return TENON_OK;
}

static tenon_status record_steps(recorder *r)
{
    session *s = r->session;
    gpu *g = s->gpu;
    const step *steps = s->program->steps;
    uint32_t unfenced = 0; /* the first step since the last barrier */
    for (uint32_t i = 0; i < s->program->step_count; i++) {
        for (uint32_t earlier = unfenced; earlier < i; earlier++) {
            if (s->timed || has_hazard(s, &steps[earlier], &steps[i]) ||
                has_hazard(s, &steps[i], &steps[earlier])) {
                record_barrier(g, &s->batch, false);
                unfenced = i;
                break;
            }
        }
        for (uint32_t group = 0; group < groups_of(s, i);) {
            /* The parts write different elements, but the validation layer sees only whole buffers. */
            if (group && g->settings.validate)
                record_barrier(g, &s->batch, false);
            TENON_TRY(record_dispatch(r, i, &group));
        }
        if (s->timed)
            g->vk.CmdWriteTimestamp(s->batch.commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, s->timestamps,
                                    i + 1);
    }
    return TENON_OK;
}

/* A discrete GPU reads host memory slowly, so there the inputs are copied into the arena and the outputs out
 * of it. */
static void record_transfers(session *s, bool inward)
{
    const program *p = s->program;
    if (s->gpu->caps.unified)
        return;
    if (!inward)
        record_barrier(s->gpu, &s->batch, false);
    record_receipts(s, inward);
    uint32_t end = inward ? p->partition->input_count : port_count(p->partition);
    for (uint32_t i = inward ? 0 : p->partition->input_count; i < end; i++) {
        region outer = s->ports[i].region;
        region inner = arena_region(s, &p->values[i]);
        if (p->values[i].room)
            record_copy(s->gpu, &s->batch, inward ? outer : inner, inward ? inner : outer,
                        p->values[i].bytes);
    }
    if (inward)
        record_barrier(s->gpu, &s->batch, false);
}

tenon_status record_commands(session *s, tenon_call *call, bool timed)
{
    gpu *g = s->gpu;
    VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = s->step_capacity + 1};
    s->recorded = false;
    s->timed = timed;
    if (timed && !s->timestamps)
        CREATE(g, call, QueryPool, &queries, s->timestamps);
    recorder r = {.session = s, .call = call, .capacity = piece_capacity(s)};
    s->pieces.count = 0;
    TENON_TRY(begin_piece(&r));
    if (timed) {
        g->vk.CmdResetQueryPool(s->batch.commands, s->timestamps, 0, queries.queryCount);
        g->vk.CmdWriteTimestamp(s->batch.commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, s->timestamps, 0);
    }
    record_transfers(s, true);
    TENON_TRY(record_steps(&r));
    record_transfers(s, false);
    record_barrier(g, &s->batch, true);
    TENON_TRY(end_piece(&r));
    s->recorded = true;
    return TENON_OK;
}

static tenon_status read_timestamp(session *s, tenon_call *call, uint32_t index, uint64_t *ticks)
{
    return VULKAN(s->gpu, call, GetQueryPoolResults, s->gpu->device, s->timestamps, index, 1, sizeof *ticks,
                  ticks, sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

tenon_status report_timings(session *s, tenon_call *call)
{
    const gpu *g = s->gpu;
    uint64_t start;
    TENON_TRY(read_timestamp(s, call, 0, &start));
    for (uint32_t i = 0; i < s->program->step_count; i++) {
        const step *done = &s->program->steps[i];
        if (i + 1 < s->program->step_count && done[1].first_node == done->first_node)
            continue;
        uint64_t end;
        TENON_TRY(read_timestamp(s, call, i + 1, &end));
        uint64_t ticks = (end - start) & (UINT64_MAX >> (64 - g->caps.timestamp_bits));
        call->host->time_nodes(call, done->first_node, done->node_count,
                               (uint64_t)((double)ticks * g->properties.limits.timestampPeriod));
        start = end;
    }
    return TENON_OK;
}
