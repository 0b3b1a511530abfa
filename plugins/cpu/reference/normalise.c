/* Softmax and the norms. */
#include "kernels.h"

/* The element whose exponent is largest. Subtracting it keeps exp() from overflowing. */
static real peak(const real *x, size_t count, size_t stride, real beta)
{
    real best = count ? x[0] : 0;
    for (size_t i = 1; i < count; i++)
        best = beta < 0 ? plain_smaller(best, x[i * stride]) : plain_larger(best, x[i * stride]);
    return best;
}

void plain_softmax(real *y, const real *x, size_t count, size_t stride, real beta)
{
    real offset = peak(x, count, stride, beta);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        y[i * stride] = exp(beta * (x[i * stride] - offset));
        sum += y[i * stride];
    }
    for (size_t i = 0; i < count; i++)
        y[i * stride] /= (real)sum;
}

static void log_softmax(real *y, const real *x, size_t count, size_t stride)
{
    real offset = peak(x, count, stride, 1);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(x[i * stride] - offset);
    real logarithm = count ? (real)log(sum) : 0;
    for (size_t i = 0; i < count; i++)
        y[i * stride] = x[i * stride] - offset - logarithm;
}

static double sum_of_squares(const real *x, size_t first, size_t end, size_t stride)
{
    double sum = 0;
    for (size_t i = first; i < end; i++)
        sum += (double)x[i * stride] * x[i * stride];
    return sum;
}

static void l2_normalize(real *y, const real *x, size_t count, size_t stride, real epsilon)
{
    real divisor = plain_larger((real)sqrt(sum_of_squares(x, 0, count, stride)), epsilon);
    for (size_t i = 0; i < count; i++)
        y[i * stride] = divisor == 0 ? 0 : x[i * stride] / divisor;
}

static void local_response(const plain_job *job, real *y, const real *x, size_t count, size_t stride)
{
    const tenon_node *node = job->node;
    size_t window = (size_t)tenon_attr_int(node, TENON_ATTR_WINDOW);
    real alpha = tenon_attr_float(node, TENON_ATTR_ALPHA);
    real beta = tenon_attr_float(node, TENON_ATTR_BETA);
    real epsilon = tenon_attr_float(node, TENON_ATTR_EPSILON);
    size_t before = (window - 1) / 2;
    for (size_t i = 0; i < count && reference_may_continue(job->poller, window); i++) {
        size_t end = i + window - before;
        double sum = sum_of_squares(x, i > before ? i - before : 0, end < count ? end : count, stride);
        y[i * stride] = x[i * stride] / pow(epsilon + alpha * (real)sum, beta);
    }
}

tenon_status plain_along_axis(const plain_job *job)
{
    const tenon_node *node = job->node;
    axis_split split = split_at_axis(node);
    real beta = tenon_attr_float(node, TENON_ATTR_BETA);
    real epsilon = tenon_attr_float(node, TENON_ATTR_EPSILON);
    for (size_t line = 0;
         line < split.outer * split.inner && reference_may_continue(job->poller, split.length); line++) {
        size_t first = line_element(&split, line, 0);
        const real *x = (const real *)job->inputs[0] + first;
        real *y = (real *)job->outputs[0] + first;
        switch (node->op) {
        case TENON_OP_SOFTMAX: plain_softmax(y, x, split.length, split.inner, beta); break;
        case TENON_OP_LOG_SOFTMAX: log_softmax(y, x, split.length, split.inner); break;
        case TENON_OP_L2_NORMALIZE: l2_normalize(y, x, split.length, split.inner, epsilon); break;
        default: local_response(job, y, x, split.length, split.inner);
        }
    }
    return TENON_OK;
}

tenon_status plain_batch_norm(const plain_job *job)
{
    axis_split split = split_at_axis(job->node);
    real epsilon = tenon_attr_float(job->node, TENON_ATTR_EPSILON);
    const real *x = job->inputs[0];
    const real *scale = job->inputs[1];
    const real *bias = job->inputs[2];
    const real *mean = job->inputs[3];
    const real *variance = job->inputs[4];
    real *y = job->outputs[0];
    for (size_t outer = 0; outer < split.outer; outer++) {
        for (size_t c = 0; c < split.length; c++) {
            real factor = scale[c] / sqrt(variance[c] + epsilon);
            for (size_t inner = 0; inner < split.inner; inner++)
                *y++ = (*x++ - mean[c]) * factor + bias[c];
        }
    }
    return TENON_OK;
}

typedef struct moments {
    double mean;
    double spread; /* the sum of squared deviations, and then what to multiply a deviation by */
} moments;

uint64_t plain_layer_norm_scratch(const tenon_node *node)
{
    tenon_shape reduced = plain_reduced_shape(node);
    return (uint64_t)tenon_shape_elements(&reduced) * sizeof(moments);
}

static void measure(const plain_job *job, const plain_walk *start, moments *groups, size_t count)
{
    const real *x = job->inputs[0];
    size_t members = start->total / count;
    double epsilon = tenon_attr_float(job->node, TENON_ATTR_EPSILON);
    memset(groups, 0, count * sizeof *groups);

    if (!tenon_attr_int(job->node, TENON_ATTR_RMS)) {
        for (plain_walk walk = *start; walk.dense < walk.total; plain_walk_next(&walk))
            for (size_t i = 0; i < walk.length; i++)
                groups[walk.at[0] + (ptrdiff_t)i * walk.stride[0]].mean += x[walk.dense + i];
        for (size_t i = 0; i < count; i++)
            groups[i].mean /= (double)members;
    }
    for (plain_walk walk = *start; walk.dense < walk.total; plain_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            moments *group = &groups[walk.at[0] + (ptrdiff_t)i * walk.stride[0]];
            double deviation = x[walk.dense + i] - group->mean;
            group->spread += deviation * deviation;
        }
    }
    for (size_t i = 0; i < count; i++)
        groups[i].spread = 1 / sqrt(groups[i].spread / (double)members + epsilon);
}

tenon_status plain_layer_norm(const plain_job *job)
{
    const real *x = job->inputs[0];
    const real *scale = plain_optional(job, 1);
    const real *bias = plain_optional(job, 2);
    real *y = job->outputs[0];
    moments *groups = job->scratch;
    tenon_shape reduced = plain_reduced_shape(job->node);
    plain_walk walk =
        plain_walk_broadcast(plain_output_shape(job), &reduced, scale ? plain_input_shape(job, 1) : NULL,
                             bias ? plain_input_shape(job, 2) : NULL);

    measure(job, &walk, groups, tenon_shape_elements(&reduced));
    for (; walk.dense < walk.total; plain_walk_next(&walk)) {
        for (ptrdiff_t i = 0; i < (ptrdiff_t)walk.length; i++) {
            const moments *group = &groups[walk.at[0] + i * walk.stride[0]];
            real value = (real)((*x++ - group->mean) * group->spread);
            value *= scale ? scale[walk.at[1] + i * walk.stride[1]] : 1;
            *y++ = bias ? value + bias[walk.at[2] + i * walk.stride[2]] : value;
        }
    }
    return TENON_OK;
}
