/* Evidence that every dispatch has finished. After it resets a hung GPU, the Raspberry Pi's kernel drops the
 * job, runs those that follow and signals the fence. So each workgroup adds one to its step's word, and the
 * host compares the sums. Before those words is one in which a kernel reports bad data. */
#include "plugins/vulkan/exec/session.h"

/* Every device allows a texel buffer this long. The steps of a longer program share words. */
enum { MAX_RECEIPTS = (1 << 16) - 1 };

static size_t receipt_bytes(const session *s)
{
    return (1 + MIN(s->step_capacity, MAX_RECEIPTS)) * sizeof(uint32_t);
}

uint32_t receipt_of(uint32_t step_index)
{
    return 1 + step_index % MAX_RECEIPTS;
}

tenon_status create_receipts(session *s, tenon_call *call)
{
    gpu *g = s->gpu;
    receipts *r = &s->receipts;
    TENON_TRY(allocate_visible(g, call, receipt_bytes(s), &r->visible, &r->visible_region));
    r->counted_region = r->visible_region;
    if (!g->caps.unified) {
        allocation none = {0};
        TENON_TRY(call->host->allocate_block(call, ".device", receipt_bytes(s), &r->counted));
        TENON_TRY(locate_block(g, call, r->counted, &r->counted_region, &none));
    }
    VkBufferViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                   .buffer = r->counted_region.buffer,
                                   .format = VK_FORMAT_R32_UINT,
                                   .offset = r->counted_region.offset,
                                   .range = receipt_bytes(s)};
    CREATE(g, call, BufferView, &view, r->view);
    return TENON_OK;
}

void destroy_receipts(session *s, tenon_call *call)
{
    DESTROY(s->gpu, BufferView, s->receipts.view);
    call->host->free_block(call, s->receipts.visible);
    call->host->free_block(call, s->receipts.counted);
    s->receipts = (receipts){0};
}

void record_receipts(session *s, bool inward)
{
    const receipts *r = &s->receipts;
    if (inward)
        s->gpu->vk.CmdFillBuffer(s->batch.commands, r->counted_region.buffer, r->counted_region.offset,
                                 receipt_bytes(s), 0);
    else
        record_copy(s->gpu, &s->batch, r->counted_region, r->visible_region, receipt_bytes(s));
}

tenon_status clear_receipts(const session *s, tenon_call *call)
{
    memset(s->receipts.visible->data, 0, receipt_bytes(s));
    return flush_span(s->gpu, call, whole_block(s->receipts.visible));
}

static tenon_status fail_for_data(tenon_call *call, const tenon_node *node)
{
    const char *cause = "an index is out of range";
    if (node->op == TENON_OP_CACHE_UPDATE)
        cause = "the rows do not fit the cache, or would overwrite one that is appended to in place";
    if (node->op == TENON_OP_GROUPED_ATTENTION)
        cause = "a length does not fit the cache";
    return tenon_fail(call, TENON_ERROR_DATA, node, "%s", cause);
}

tenon_status check_receipts(const session *s, tenon_call *call)
{
    const program *p = s->program;
    const uint32_t *counts = s->receipts.visible->data;
    TENON_TRY(invalidate_span(s->gpu, call, whole_block(s->receipts.visible)));
    for (uint32_t i = 0; i < MIN(p->step_count, MAX_RECEIPTS); i++) {
        uint32_t expected = 0;
        for (uint32_t sharer = i; sharer < p->step_count; sharer += MAX_RECEIPTS)
            expected += groups_of(s, sharer);
        if (counts[receipt_of(i)] != expected)
            return tenon_fail(call, TENON_ERROR_DEVICE, p->partition->nodes[p->steps[i].first_node],
                              "the device finished %u of %u workgroups, so the driver has probably reset it",
                              counts[receipt_of(i)], expected);
    }
    return counts[0] ? fail_for_data(call, p->partition->nodes[MIN(counts[0], p->partition->node_count) - 1])
                     : TENON_OK;
}
