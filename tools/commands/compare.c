#include "tools/commands/compare.h"

#include "tools/cli/describe.h"

#include <tenon/sdk/values.h>

/* From the same inputs, kernels that round differently stay this close. The 16-bit reference kernels
 * interpolate in tables, and so are a few steps off themselves. */
static const double most_fresh_steps = 2, most_fresh_int16_steps = 16;
/* Relative to a tensor's largest value. */
static const double float_tolerance = 1e-3, half_tolerance = 2e-2, float_noise = 1e-6;
/* From the same inputs, which tells a float64 that was computed in float32. */
static const double double_tolerance = 1e-10, double_noise = 1e-14;
/* How much one node may magnify the error in its inputs: its worst element, and its RMS after rounding. */
static const double worst_growth = 30, rms_growth = 4;
/* What rounding may always add up to, as RMS: in steps, and relative to the tensor's spread. */
static const double rounded_steps = 1.5, rounded_share = 0.1;

static bool holds_reals(const tenon_tensor *tensor)
{
    return tensor->quant.count || tenon_type_is_any_float(tensor->type);
}

bool are_comparable(const tenon_tensor *a, const tenon_tensor *b)
{
    return tenon_shape_equal(&a->shape, &b->shape) && holds_reals(a) == holds_reals(b) &&
           (holds_reals(a) || a->type == b->type);
}

static double step_of(const tenon_tensor *tensor)
{
    double step = !holds_reals(tensor);
    for (uint32_t i = 0; i < tensor->quant.count; i++)
        step = fmax(step, tensor->quant.scales[i]);
    return step;
}

static double distance(double got, double expected)
{
    if (got == expected || (isnan(got) && isnan(expected)))
        return 0;
    return isfinite(got) && isfinite(expected) ? fabs(got - expected) : INFINITY;
}

difference measure_difference(tensor_values got, tensor_values expected)
{
    difference found = {.elements = tenon_elements(got.tensor),
                        .step = fmax(step_of(got.tensor), step_of(expected.tensor))};
    double sum = 0, squares = 0, squared_errors = 0, count = fmax((double)found.elements, 1);
    for (size_t i = 0; i < found.elements; i++) {
        double right = real_element(expected.tensor, expected.data, i);
        double error = distance(real_element(got.tensor, got.data, i), right);
        found.differing += error > 0;
        squared_errors += error * error;
        if (error > found.worst) {
            found.worst = error;
            found.worst_index = i;
        }
        if (isfinite(right)) {
            found.largest = fmax(found.largest, fabs(right));
            sum += right;
            squares += right * right;
        }
    }
    found.rms = sqrt(squared_errors / count);
    found.spread = sqrt(fmax(squares / count - (sum / count) * (sum / count), 0));
    /* A few values say little about their spread. */
    found.spread = fmax(found.spread, found.largest / sqrt(count));
    return found;
}

/* Whether the node may round to a quantisation in steps of its own, which no tensor shows. */
static bool rounds_inside(const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tenon_tensor *input = node->inputs[i];
        if (input && input->quant.count && node->op != TENON_OP_DEQUANTIZE &&
            (!node->outputs[0]->quant.count || tenon_op_family(node->op) == TENON_FAMILY_RECURRENT))
            return true;
    }
    return false;
}

history history_of_inputs(const tenon_node *node, const history *histories)
{
    history merged = {0};
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        const history *input = &histories[node->inputs[i]->id];
        merged.inexact |= input->inexact;
        merged.rounded |= input->rounded;
        merged.drift = fmax(merged.drift, input->drift);
    }
    return merged;
}

history history_of_output(const tenon_tensor *tensor, history inputs, const difference *measured)
{
    if (measured && !measured->differing)
        return (history){.rounded = inputs.rounded, .drift = inputs.drift};
    history made = {.inexact = true, .rounded = inputs.rounded, .drift = inputs.drift};
    made.rounded |= !tenon_type_is_any_float(tensor->type) || rounds_inside(tensor->producer);
    if (measured)
        made.drift = fmax(made.drift, measured->rms / fmax(measured->spread, float_noise));
    return made;
}

/* Whether the smallest change in an input can change the result by any amount. */
static bool jumps(const tenon_node *node)
{
    switch (node->op) {
    case TENON_OP_ARG_MAX:
    case TENON_OP_TOP_K:
    case TENON_OP_DETECT_BOXES:
    case TENON_OP_FLOOR:
    case TENON_OP_CEIL:
    case TENON_OP_ROUND:
    case TENON_OP_SIGN:
    case TENON_OP_MOD: return true;
    case TENON_OP_DIV: return tenon_attr_int(node, TENON_ATTR_FLOOR);
    case TENON_OP_CAST: return !holds_reals(node->outputs[0]);
    default: return tenon_op_family(node->op) == TENON_FAMILY_COMPARE;
    }
}

bool is_explained(const difference *measured, const tenon_node *node, history inputs, bool exact)
{
    if (!measured->differing || (inputs.inexact && jumps(node)))
        return true;
    const tenon_tensor *result = node->outputs[0];
    bool is_float = measured->step == 0;
    if (!is_float && !inputs.inexact && (exact || !rounds_inside(node))) {
        bool may_round = result->quant.count || node->op == TENON_OP_DYNAMIC_QUANTIZE;
        double steps = result->type == TENON_TYPE_INT16 ? most_fresh_int16_steps : most_fresh_steps;
        return !exact && may_round && measured->worst <= (steps + 0.5) * measured->step;
    }
    if (!is_float || rounds_inside(node) || (inputs.inexact && inputs.rounded))
        return measured->rms <= fmax(rounded_steps * measured->step,
                                     fmax(rounded_share, rms_growth * inputs.drift) * measured->spread);
    if (result->type == TENON_TYPE_FLOAT64 && !inputs.inexact)
        return measured->worst <= double_tolerance * measured->largest + double_noise;
    double share = result->type == TENON_TYPE_FLOAT16 ? half_tolerance : float_tolerance;
    return measured->worst <=
           fmax(share, inputs.inexact ? worst_growth * inputs.drift : 0) * measured->largest + float_noise;
}
