/* Convolutions and pools. */
#include "kernels.h"

/* One window. In a convolution or pool, `pixel` is its output pixel and the "other" image, which its taps
 * cover, is the input. In a transposed convolution the two are swapped. */
typedef struct placement {
    const tenon_window *window;
    size_t pixel;
    size_t other_start; /* the first pixel of this batch item in the other image */
    size_t other_width;
    tap_range rows, columns;
} placement;

static size_t tapped_pixel(const placement *at, int64_t row, int64_t column)
{
    return at->other_start + (size_t)(at->rows.origin + row * at->rows.dilation) * at->other_width +
           (size_t)(at->columns.origin + column * at->columns.dilation);
}

static void each_window(const plain_job *job, const tenon_shape *windows, const tenon_shape *other,
                        void (*visit)(const plain_job *, const placement *))
{
    tenon_window window = tenon_window_of(job->node);
    const tenon_tensor *weights = tenon_input(job->node, 1);
    uint64_t tap_work = weights ? tenon_elements(weights) / (size_t)window.y.kernel / (size_t)window.x.kernel
                                : (size_t)other->dims[3];
    placement at = {.window = &window, .other_width = (size_t)other->dims[2]};
    for (int32_t item = 0; item < windows->dims[0]; item++) {
        at.other_start = (size_t)item * tenon_shape_product(other, 1, 3);
        for (int32_t row = 0; row < windows->dims[1]; row++) {
            at.rows = taps_of(&window.y, row, other->dims[1]);
            for (int32_t column = 0; column < windows->dims[2]; column++, at.pixel++) {
                at.columns = taps_of(&window.x, column, other->dims[2]);
                uint64_t inside =
                    (uint64_t)(at.rows.end - at.rows.first) * (uint64_t)(at.columns.end - at.columns.first);
                if (!reference_may_continue(job->poller,
                                            inside * tap_work + (uint64_t)(at.rows.end - at.rows.first)))
                    return;
                visit(job, &at);
            }
        }
    }
}

static void add_depthwise(plain_domain domain, void *y, const void *x, const void *weights, size_t channels,
                          size_t multiplier)
{
    real *reals = y;
    int64_t *integers = y;
    for (size_t c = 0, o = 0; c < channels; c++) {
        for (size_t m = 0; m < multiplier; m++, o++) {
            if (domain == PLAIN_FLOATS)
                reals[o] += ((const real *)x)[c] * ((const real *)weights)[o];
            else
                integers[o] = plain_add(
                    integers[o], plain_multiply(((const int64_t *)x)[c], ((const int64_t *)weights)[o]));
        }
    }
}

static void convolve_window(const plain_job *job, const placement *at)
{
    const tenon_shape *filter = plain_input_shape(job, 1);
    bool transposed = job->node->op == TENON_OP_TRANSPOSE_CONV;
    size_t channels = (size_t)plain_input_shape(job, 0)->dims[3];
    size_t units = (size_t)plain_output_shape(job)->dims[3];
    size_t groups = (size_t)tenon_attr_int(job->node, TENON_ATTR_GROUPS);
    size_t group_units = units / groups;
    size_t depth = (size_t)filter->dims[3];
    size_t unit_stride = tenon_shape_product(filter, 1, 4);
    size_t width = job->width;

    for (int64_t row = at->rows.first; row < at->rows.end; row++) {
        for (int64_t column = at->columns.first; column < at->columns.end; column++) {
            size_t tapped = tapped_pixel(at, row, column);
            size_t tap = (size_t)(row * filter->dims[2] + column);
            const char *x =
                (const char *)job->inputs[0] + (transposed ? at->pixel : tapped) * channels * width;
            const char *weights = (const char *)job->inputs[1] + tap * depth * width;
            char *y = (char *)job->outputs[0] + (transposed ? tapped : at->pixel) * units * width;
            if (job->node->op == TENON_OP_DEPTHWISE_CONV) {
                add_depthwise(job->domain, y, x, weights, channels, units / channels);
                continue;
            }
            for (size_t g = 0; g < groups; g++)
                plain_add_dots(job->domain, y + g * group_units * width, x + g * depth * width,
                               weights + g * group_units * unit_stride * width, group_units, unit_stride,
                               depth);
        }
    }
}

static tenon_status convolve(const plain_job *job, const tenon_shape *windows, const tenon_shape *other)
{
    plain_start_from_bias(job);
    if (tenon_elements(job->node->inputs[0]))
        each_window(job, windows, other, convolve_window);
    plain_clamp_output(job);
    return TENON_OK;
}

tenon_status plain_conv(const plain_job *job)
{
    return convolve(job, plain_output_shape(job), plain_input_shape(job, 0));
}

tenon_status plain_transpose_conv(const plain_job *job)
{
    return convolve(job, plain_input_shape(job, 0), plain_output_shape(job));
}

static int64_t divisor_along(const tenon_window_axis *axis, const tap_range *inside, bool count_pads)
{
    if (count_pads)
        return taps_before(axis, inside->origin, (int64_t)axis->input + axis->after);
    return inside->end - inside->first;
}

static void pool_window(const plain_job *job, const placement *at)
{
    bool averages = job->node->op == TENON_OP_AVERAGE_POOL;
    size_t channels = (size_t)plain_output_shape(job)->dims[3];
    real *y = (real *)job->outputs[0] + at->pixel * channels;
    for (size_t c = 0; c < channels; c++)
        y[c] = averages ? 0 : -INFINITY;

    for (int64_t row = at->rows.first; row < at->rows.end; row++) {
        for (int64_t column = at->columns.first; column < at->columns.end; column++) {
            const real *x = (const real *)job->inputs[0] + tapped_pixel(at, row, column) * channels;
            for (size_t c = 0; c < channels; c++)
                y[c] = averages ? y[c] + x[c] : plain_larger(y[c], x[c]);
        }
    }
    if (!averages)
        return;
    bool count_pads = tenon_attr_int(job->node, TENON_ATTR_INCLUDE_PADS);
    int64_t divisor = divisor_along(&at->window->y, &at->rows, count_pads) *
                      divisor_along(&at->window->x, &at->columns, count_pads);
    for (size_t c = 0; divisor > 0 && c < channels; c++)
        y[c] /= (real)divisor;
}

tenon_status plain_pool(const plain_job *job)
{
    each_window(job, plain_output_shape(job), plain_input_shape(job, 0), pool_window);
    plain_clamp_output(job);
    return TENON_OK;
}
