/* What one session keeps for one program. */
#ifndef VULKAN_SESSION_H
#define VULKAN_SESSION_H

#include "plugins/vulkan/lower/program.h"

/* Where the device finds an input or output: in the caller's memory, or else in a copy that the host makes.
 */
typedef struct port {
    tenon_span span;
    region region;
    allocation import;
    const tenon_block *copy;
    bool copied;
    bool is_shared;             /* a dma-buf that the device reads in place */
    bool is_lent;               /* and the host's access to it is ended for now */
    size_t kept;                /* of an output that is appended to: the bytes that it starts with */
    const step *overwrite;      /* of an output that is bound over its past: the step that updates it */
    const struct port *present; /* of a past that is appended to */
    const char *warned_of;      /* the last reason that was given for copying a dma-buf */
} port;

typedef struct bound_step {
    VkDescriptorSet set;
    bool texel;
    VkBufferView views[SLOT_Y];
    region regions[SLOT_COUNT]; /* that the set describes; they start zeroed */
    VkFormat formats[SLOT_Y];
    bool appends;
} bound_step;

typedef struct receipts {
    const tenon_block *visible;
    const tenon_block *counted; /* unless memory is unified, since atomics across a bus are slow */
    region visible_region, counted_region;
    VkBufferView view;
} receipts;

/* Drivers end a submission that runs too long, and nothing else can. So the commands are recorded in pieces,
 * short enough for the slowest device of its class, and each submission takes as many as fit its budget. */
typedef struct pieces {
    VkCommandBuffer *commands;
    uint64_t *work; /* of each, as steps estimate it */
    uint32_t count, capacity;
    uint64_t budget; /* of work; it follows the speed that the device shows */
} pieces;

typedef struct session {
    gpu *gpu;
    const program *program;
    program shaped;               /* is that, if the partition is open */
    bool is_fitted;               /* the members below have room for the program */
    const tenon_block *own_arena; /* a fixed partition shares the session's */
    region arena;
    allocation arena_import;
    const tenon_block *tables;
    region table_region;
    receipts receipts;
    port *ports;
    VkDescriptorPool descriptor_pool;
    bound_step *steps;
    uint32_t step_capacity; /* of those, the receipts and the timestamps */
    uint32_t set_count;
    batch batch;
    pieces pieces;
    VkQueryPool timestamps;
    bool bound; /* the descriptors are those of the present bindings */
    bool recorded;
    bool timed; /* the recording has timestamps */
} session;

static inline uint32_t groups_of(const session *s, uint32_t index)
{
    const step *compiled = &s->program->steps[index];
    return s->steps[index].appends ? compiled->in_place.groups : compiled->groups;
}

/* The size to allocate for `bytes`, where `block` may have become too small. */
static inline size_t with_reserve(const gpu *g, const tenon_block *block, size_t bytes)
{
    if (!block || block->bytes >= bytes || g->settings.holds_no_reserve)
        return bytes;
    return MAX(bytes, MIN(block->bytes + block->bytes / 2, g->caps.allocation_bytes / 2));
}

/* ports.c */

tenon_status bind_ports(session *s, tenon_call *call, const tenon_bindings *bindings);
/* Takes over the dma-bufs that are read in place, or gives them back. */
void record_ownership(session *s, bool inward);
/* Before the device runs. reclaim_inputs() follows even a failure, and collect_outputs() only a good run. */
tenon_status lend_ports(const session *s, tenon_call *call);
tenon_status reclaim_inputs(const session *s, tenon_call *call);
tenon_status collect_outputs(const session *s, tenon_call *call);

/* receipts.c */

uint32_t receipt_of(uint32_t step_index);
tenon_status create_receipts(session *s, tenon_call *call);
void destroy_receipts(session *s, tenon_call *call);
/* Where memory is not unified: zeroes the device's counts, or copies them to the host. */
void record_receipts(session *s, bool inward);
tenon_status clear_receipts(const session *s, tenon_call *call);
tenon_status check_receipts(const session *s, tenon_call *call);

/* record.c */

/* Makes a set for each step, unless those that it has fit. */
tenon_status fit_descriptors(session *s, tenon_call *call);
/* Before a buffer that they describe is freed. */
void forget_descriptors(session *s);
tenon_status write_descriptors(session *s, tenon_call *call);
void destroy_descriptors(session *s);
/* Allocates only if there are more pieces than ever before. */
tenon_status record_commands(session *s, tenon_call *call, bool timed);
tenon_status report_timings(session *s, tenon_call *call);

#endif
