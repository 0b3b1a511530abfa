/* A partition's inputs and outputs: where the device finds them, and the copies that the host makes. */
#include "plugins/vulkan/exec/session.h"

/* Vulkan cannot stop a submission, so one may go on after its run has failed. It must then not write what the
 * application may have reused. Hence an output is never imported: the host copies it after a good run. One in
 * the plugin's own memory is written in place, and if that is the application's, a failed run waits. */
tenon_status bind_port(session *s, tenon_call *call, port *p, const tenon_span *span, bool is_output)
{
    gpu *g = s->gpu;
    free_allocation(g, &p->import);
    p->span = *span;
    p->copied = span->bytes && ((is_output && !is_own_block(g, span->block)) ||
                                !locate_span(g, span, &p->region, &p->import));
    if (is_output && span->bytes && !p->copied && is_applications_block(g, span->block))
        s->writes_applications_buffer = true;
    return p->copied ? allocate_visible(g, call, span->bytes, &p->copy, &p->region) : TENON_OK;
}

void copy_ports(const session *s, bool inward)
{
    for (uint32_t i = 0; i < port_count(s->program->partition); i++) {
        const port *p = &s->ports[i];
        if (p->copied && inward == (i < s->program->partition->input_count))
            memcpy(inward ? p->copy->data : tenon_span_data(&p->span),
                   inward ? tenon_span_data(&p->span) : p->copy->data, p->span.bytes);
    }
}
