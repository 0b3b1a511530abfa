/* Bounds the time and memory that a small file can claim by having constants computed while it loads. */
#include <inttypes.h>

#include "core/model.h"
#include "core/rules.h"

#define FREE_EFFORT ((uint64_t)1 << 30)

/* A 4-bit weight that becomes a float costs 16 for each byte and each later step, such as a transpose. */
enum { EFFORT_FOR_EACH_FILE_BYTE = 256 };

static uint64_t most_effort(const call *c)
{
    return FREE_EFFORT + EFFORT_FOR_EACH_FILE_BYTE * c->model->source_total;
}

static uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* For operators that visit their input many times, and have no multiply-adds to show for it. */
static uint64_t count_visits(const tenon_node *node)
{
    const tenon_shape *x = &node->inputs[0]->shape;
    uint64_t results = tenon_elements(node->outputs[0]);
    uint64_t kernel = (uint64_t)tenon_attr_int_at(node, TENON_ATTR_KERNEL, 0) *
                      (uint64_t)tenon_attr_int_at(node, TENON_ATTR_KERNEL, 1);
    switch (node->op) {
    case TENON_OP_MAX_POOL:
    case TENON_OP_AVERAGE_POOL: return results * least_of(kernel, INT32_MAX);
    case TENON_OP_LRN:
        return results * least_of((uint64_t)tenon_attr_int(node, TENON_ATTR_WINDOW), tenon_shape_elements(x));
    case TENON_OP_DETECT_BOXES:
        return tenon_elements(node->inputs[1]) * (uint64_t)(tenon_attr_int_at(node, TENON_ATTR_LIMITS, 0) +
                                                            tenon_attr_int_at(node, TENON_ATTR_LIMITS, 2));
    default: return 0;
    }
}

uint64_t effort_to_fold(const tenon_node *node)
{
    uint64_t effort = rules_count_macs(node) + count_visits(node);
    /* Of a large table, these read only what they give. */
    bool picks = node->op == TENON_OP_SHAPE || node->op == TENON_OP_SLICE || node->op == TENON_OP_GATHER;
    for (uint32_t i = picks; i < node->input_count; i++)
        effort += node->inputs[i] ? node->inputs[i]->bytes : 0;
    for (uint32_t i = 0; i < node->output_count; i++)
        effort += node->outputs[i]->bytes;
    return effort;
}

bool effort_can_spare(const call *c, uint64_t effort)
{
    return c->graph->effort + effort <= most_effort(c) / 2;
}

tenon_status effort_spend(call *c, uint64_t effort, const tenon_tensor *made)
{
    if (c->graph->effort + effort > most_effort(c))
        return FAIL(c, TENON_ERROR_LIMIT, made->producer,
                    "computing the constants up to '%s' takes %" PRIu64
                    " bytes and multiply-adds; the limit for a model of this size is %" PRIu64,
                    made->name, c->graph->effort + effort, most_effort(c));
    c->graph->effort += effort;
    return TENON_OK;
}
