/* Computes single nodes for the core: from constants while a model loads, and shape arithmetic whenever
 * shapes change. The latter's operands are small, so the stack serves. */
#include <tenon/sdk/values.h>

#include "cpu.h"
#include "plugins/common/halves.h"
#include "reference/reference.h"

/* Enough to widen three operands of TENON_SMALL_BYTES from bytes to 64 bits. */
enum { STACK_BYTES = 32 * TENON_SMALL_BYTES };

/* All the weights of a float16 model pass through here. */
static bool widens_halves(const tenon_node *node)
{
    return (node->op == TENON_OP_CAST || node->op == TENON_OP_DEQUANTIZE) &&
           node->inputs[0]->type == TENON_TYPE_FLOAT16 && node->outputs[0]->type == TENON_TYPE_FLOAT32;
}

/* So do those of a model that was trained with quantisation and keeps its weights as floats. */
static bool quantises_to_bytes(const tenon_node *node)
{
    const tenon_tensor *y = node->outputs[0];
    return node->op == TENON_OP_QUANTIZE && node->inputs[0]->type == TENON_TYPE_FLOAT32 && y->quant.count &&
           (y->type == TENON_TYPE_INT8 || y->type == TENON_TYPE_UINT8) &&
           tenon_attr_int(node, TENON_ATTR_ROUNDING) == TENON_ROUNDING_HALF_EVEN;
}

/* Gives the reference kernel's bits. */
static void quantise_to_bytes(const float *x, const tenon_tensor *y, uint8_t *bytes)
{
    const float no_fraction = 0x1.8p23F; /* adding this rounds to an integer */
    const tenon_quant *quant = &y->quant;
    int32_t least = y->type == TENON_TYPE_INT8 ? INT8_MIN : 0;
    size_t count = tenon_elements(y);
    size_t run = quant->count > 1 ? tenon_shape_product(&y->shape, quant->axis + 1, y->shape.rank) : count;
    for (size_t at = 0, channel = 0; at < count; channel = (channel + 1) % quant->count) {
        int32_t zero = quant->zero_points[channel];
        float scale = quant->scales[channel], min = (float)least - (float)zero, max = min + UINT8_MAX;
        for (size_t end = at + run; at < end; at++) {
            float units = x[at] / scale;
            units = isnan(units) ? 0 : units;
            units = units > min ? units : min;
            float shifted = (units < max ? units : max) + no_fraction;
            bytes[at] = (uint8_t)((int32_t)(shifted - no_fraction) + zero);
        }
    }
}

tenon_status cpu_evaluate(void *self, tenon_call *call, const tenon_node *node, void *const *outputs)
{
    const struct cpu_plugin *plugin = self;
    TENON_TRY(reference_supports(call, node));
    if (plugin->isa->kernels && widens_halves(node)) {
        widen_halves(outputs[0], node->inputs[0]->data, tenon_elements(node->outputs[0]));
        return TENON_OK;
    }
    if (plugin->isa->kernels && quantises_to_bytes(node)) {
        quantise_to_bytes(node->inputs[0]->data, node->outputs[0], outputs[0]);
        return TENON_OK;
    }
    const void *stack[STACK_BYTES / sizeof(void *)];
    size_t bytes = node->input_count * sizeof *stack + TENON_ALIGNMENT + reference_scratch(node);
    const void **inputs = bytes <= sizeof stack ? stack : call->host->alloc_temporary(call, 1, bytes);
    if (!inputs)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? node->inputs[i]->data : NULL;
    char *scratch = (char *)(inputs + node->input_count);
    reference_task task = {call, node, inputs, outputs,
                           .scratch = scratch + -(uintptr_t)scratch % TENON_ALIGNMENT};
    return reference_run(&task);
}
