/* Matrix products, and attention. */
#include "kernels.h"

enum { LANES = 8 };

/* Separate partial sums lose less precision, and let the compiler use vectors. */
static real dot(const real *a, const real *b, size_t count)
{
    real partial[LANES] = {0};
    real sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            partial[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (size_t lane = 0; lane < LANES; lane++)
        sum += partial[lane];
    return sum;
}

static int64_t integer_dot(const int64_t *a, const int64_t *b, size_t count)
{
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum = plain_add(sum, plain_multiply(a[i], b[i]));
    return sum;
}

void plain_add_dots(plain_domain domain, void *y, const void *x, const void *rows, size_t count,
                    size_t stride, size_t depth)
{
    real *reals = y;
    int64_t *integers = y;
    for (size_t r = 0; r < count; r++) {
        if (domain == PLAIN_FLOATS)
            reals[r] += dot(x, (const real *)rows + r * stride, depth);
        else
            integers[r] = plain_add(integers[r], integer_dot(x, (const int64_t *)rows + r * stride, depth));
    }
}

static void add_scaled(real *restrict y, real factor, const real *restrict row, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            y[i + lane] += factor * row[i + lane];
    for (; i < count; i++)
        y[i] += factor * row[i];
}

static void add_scaled_integers(int64_t *y, int64_t factor, const int64_t *row, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] = plain_add(y[i], plain_multiply(factor, row[i]));
}

/* y [count] += x [depth] by matrix [depth, count]. */
static void add_vector_times_matrix(plain_domain domain, void *y, const void *x, const void *matrix,
                                    size_t count, size_t depth)
{
    for (size_t k = 0; k < depth; k++) {
        if (domain == PLAIN_FLOATS)
            add_scaled(y, ((const real *)x)[k], (const real *)matrix + k * count, count);
        else
            add_scaled_integers(y, ((const int64_t *)x)[k], (const int64_t *)matrix + k * count, count);
    }
}

/* With quantised operands, a bias without scales of its own has the input's scale times the weights'. */
static void scale_plain_bias(const tenon_node *node, real *bias, size_t count)
{
    const tenon_quant *x = &node->inputs[0]->quant;
    const tenon_quant *weights = &node->inputs[1]->quant;
    for (size_t i = 0; x->count && !node->inputs[2]->quant.count && i < count; i++)
        bias[i] *= x->scales[0] * weights->scales[weights->count > 1 ? i : 0];
}

void plain_start_from_bias(const plain_job *job)
{
    const void *bias = plain_optional(job, 2);
    size_t channels = dim_from_end(plain_output_shape(job), 1);
    size_t row = channels * job->width;
    size_t bytes = tenon_elements(job->node->outputs[0]) * job->width;
    char *y = job->outputs[0];
    if (!bias) {
        memset(y, 0, bytes);
        return;
    }
    memcpy(y, bias, row);
    scale_plain_bias(job->node, job->outputs[0], channels);
    for (size_t at = row; at < bytes; at += row)
        memcpy(y + at, y, row);
}

tenon_status plain_fully_connected(const plain_job *job)
{
    size_t units = dim_from_end(plain_input_shape(job, 1), 2);
    size_t depth = dim_from_end(plain_input_shape(job, 1), 1);
    size_t rows = tenon_elements(job->node->outputs[0]) / units;
    plain_start_from_bias(job);
    for (size_t r = 0; r < rows && reference_may_continue(job->poller, units * depth); r++)
        plain_add_dots(job->domain, (char *)job->outputs[0] + r * units * job->width,
                       (const char *)job->inputs[0] + r * depth * job->width, job->inputs[1], units, depth,
                       depth);
    plain_clamp_output(job);
    return TENON_OK;
}

static size_t depth_of(const tenon_node *node)
{
    return dim_from_end(&node->inputs[0]->shape, tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A) ? 2 : 1);
}

uint64_t plain_matmul_scratch(const tenon_node *node)
{
    return tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A) ? (uint64_t)depth_of(node) * sizeof(int64_t) : 0;
}

static void multiply_matrices(const plain_job *job, const char *a, const char *b, char *y)
{
    bool transpose_a = tenon_attr_int(job->node, TENON_ATTR_TRANSPOSE_A);
    bool transpose_b = tenon_attr_int(job->node, TENON_ATTR_TRANSPOSE_B);
    size_t rows = dim_from_end(plain_output_shape(job), 2);
    size_t columns = dim_from_end(plain_output_shape(job), 1);
    size_t depth = depth_of(job->node);
    size_t width = job->width;

    for (size_t r = 0; r < rows && reference_may_continue(job->poller, columns * depth);
         r++, y += columns * width) {
        for (size_t k = 0; transpose_a && k < depth; k++)
            plain_move((char *)job->scratch + k * width, a + (k * rows + r) * width, width);
        const void *row = transpose_a ? job->scratch : a + r * depth * width;
        memset(y, 0, columns * width);
        if (transpose_b)
            plain_add_dots(job->domain, y, row, b, columns, depth, depth);
        else
            add_vector_times_matrix(job->domain, y, row, b, columns, depth);
    }
}

tenon_status plain_matmul(const plain_job *job)
{
    const tenon_shape *shape = plain_output_shape(job);
    size_t size = tenon_shape_product(shape, shape->rank - 2, shape->rank);
    for (size_t matrix = 0; matrix < tenon_shape_product(shape, 0, shape->rank - 2); matrix++) {
        size_t a = matrix_start(job->node, 0, matrix), b = matrix_start(job->node, 1, matrix);
        multiply_matrices(job, (const char *)job->inputs[0] + a * job->width,
                          (const char *)job->inputs[1] + b * job->width,
                          (char *)job->outputs[0] + matrix * size * job->width);
    }
    return TENON_OK;
}

uint64_t plain_matmul_integer_scratch(const tenon_node *node)
{
    return ((uint64_t)tenon_elements(node->inputs[0]) + tenon_elements(node->inputs[1])) * sizeof(int64_t);
}

static void centre(const plain_job *job, uint32_t index, int64_t *centred)
{
    const tenon_tensor *operand = job->node->inputs[index];
    const int64_t *zeros = plain_optional(job, 2 + index);
    plain_load_integers(centred, operand->type, job->inputs[index], tenon_elements(operand));
    if (!zeros)
        return;
    plain_walk walk = plain_walk_broadcast(&operand->shape, plain_input_shape(job, 2 + index), NULL, NULL);
    for (; walk.dense < walk.total; plain_walk_next(&walk))
        for (size_t i = 0; i < walk.length; i++)
            centred[walk.dense + i] -= zeros[walk.at[0] + (ptrdiff_t)i * walk.stride[0]];
}

tenon_status plain_matmul_integer(const plain_job *job)
{
    int64_t *a = job->scratch;
    int64_t *b = a + tenon_elements(job->node->inputs[0]);
    centre(job, 0, a);
    centre(job, 1, b);
    const void *inputs[] = {a, b};
    plain_job centred = *job;
    centred.inputs = inputs;
    return plain_matmul(&centred);
}

uint64_t plain_attention_scratch(const tenon_node *node)
{
    return (uint64_t)dim_from_end(&node->inputs[1]->shape, 2) * sizeof(real);
}

static void attend(const plain_job *job, const real *const operands[4], real *y)
{
    const tenon_shape *shape = plain_output_shape(job);
    size_t depth = dim_from_end(plain_input_shape(job, 0), 1);
    size_t keys = dim_from_end(plain_input_shape(job, 1), 2);
    size_t columns = dim_from_end(shape, 1);
    const real *mask = operands[3];
    plain_strides strides = plain_strides_of(mask ? plain_input_shape(job, 3) : NULL, shape->rank);
    size_t query_stride = (size_t)strides.of[shape->rank - 2];
    size_t key_stride = (size_t)strides.of[shape->rank - 1];
    real scale = tenon_attr_float(job->node, TENON_ATTR_SCALE);
    real *scores = job->scratch;

    for (size_t query = 0; query < dim_from_end(shape, 2); query++, y += columns) {
        if (!reference_may_continue(job->poller, (uint64_t)keys * (depth + columns + 1)))
            return;
        bool weighs_nothing = job->node->op == TENON_OP_SAFE_ATTENTION;
        for (size_t key = 0; key < keys; key++) {
            scores[key] = scale * dot(operands[0] + query * depth, operands[1] + key * depth, depth);
            if (mask)
                scores[key] += mask[query * query_stride + key * key_stride];
            weighs_nothing = weighs_nothing && scores[key] == -INFINITY;
        }
        if (weighs_nothing)
            memset(scores, 0, keys * sizeof *scores);
        else
            plain_softmax(scores, scores, keys, 1, 1);
        memset(y, 0, columns * sizeof *y);
        add_vector_times_matrix(PLAIN_FLOATS, y, scores, operands[2], columns, keys);
    }
}

tenon_status plain_attention(const plain_job *job)
{
    const tenon_shape *shape = plain_output_shape(job);
    size_t size = tenon_shape_product(shape, shape->rank - 2, shape->rank);
    for (size_t matrix = 0; matrix < tenon_shape_product(shape, 0, shape->rank - 2); matrix++) {
        const real *operands[4] = {NULL};
        for (uint32_t i = 0; i < 4; i++)
            if (i < 3 || tenon_input(job->node, i))
                operands[i] = (const real *)job->inputs[i] + matrix_start(job->node, i, matrix);
        attend(job, operands, (real *)job->outputs[0] + matrix * size);
    }
    return TENON_OK;
}
