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
} port;

typedef struct bound_step {
    VkDescriptorSet set;
    VkBufferView views[SLOT_Y];
} bound_step;

typedef struct receipts {
    const tenon_block *visible;
    const tenon_block *counted; /* unless memory is unified, since atomics across a bus are slow */
    region visible_region, counted_region;
    VkBufferView view;
} receipts;

typedef struct session {
    gpu *gpu;
    const program *program;
    region arena;
    allocation arena_import;
    const tenon_block *fault;
    region fault_region;
    receipts receipts;
    port *ports;
    VkDescriptorPool descriptor_pool;
    bound_step *steps;
    batch batch;
    VkQueryPool timestamps;
    bool described;                  /* the descriptors of all steps have been written */
    bool bound;                      /* and are those of the present bindings */
    bool writes_applications_buffer; /* an output lies in one, from the plugin's own allocator */
    bool recorded;
    bool timed; /* the recording has timestamps */
} session;

/* ports.c */

tenon_status bind_port(session *s, tenon_call *call, port *p, const tenon_span *span, bool is_output);
void copy_ports(const session *s, bool inward);

/* receipts.c */

uint32_t receipt_of(uint32_t step_index);
tenon_status create_receipts(session *s, tenon_call *call);
void destroy_receipts(session *s, tenon_call *call);
/* Where memory is not unified: zeroes the device's counts, or copies them to the host. */
void record_receipts(session *s, bool inward);
void clear_receipts(const session *s);
tenon_status check_receipts(const session *s, tenon_call *call);

/* record.c */

tenon_status create_descriptors(session *s, tenon_call *call);
tenon_status write_descriptors(session *s, tenon_call *call);
void destroy_descriptors(session *s);
tenon_status record_commands(session *s, tenon_call *call, bool timed);
tenon_status report_timings(session *s, tenon_call *call);

#endif
