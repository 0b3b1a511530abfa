/* A language model's rotation of heads, its caches, and attention over them. */
#include "plugins/vulkan/lower/builder.h"

/* Longer prompts are attended to in parts. */
enum { MAX_SCORE_BYTES = 16 << 20 };

/* Sets a walk as it is, whose last axis only carries a stride. */
static void set_rows(const builder *b, launch *l, walk *w)
{
    w->sizes[w->rank - 1] = 1;
    set_axes(b, l, P_SIZE, w->sizes, w->rank);
    for (int slot = 0; slot < SLOT_Y; slot++)
        if (w->has_operand[slot])
            set_axes(b, l, P_A_STRIDE + slot * MAX_AXES, w->strides[slot], w->rank);
}

void lower_rotary(builder *b)
{
    const tenon_node *node = b->node;
    operand x = real_operand(b, node->inputs[0]);
    launch l = new_launch(KERNEL_ROTARY);
    set_operand(&l, SLOT_A, x);
    set_operand(&l, SLOT_Y, real_operand(b, node->outputs[0]));
    walk w = walk_over(&x.shape);
    for (int slot = SLOT_B; slot <= SLOT_C; slot++) {
        operand angles = real_operand(b, node->inputs[slot]);
        int32_t rank = angles.shape.rank;
        tenon_shape by_head = {4, {1, 1, 1, 1}};
        for (int32_t i = 0; i < rank; i++)
            by_head.dims[i == rank - 1 ? 3 : i + 3 - rank] = angles.shape.dims[i];
        set_operand(&l, slot, angles);
        walk_operand(&w, slot, &by_head);
        if (slot == SLOT_B)
            set_size(&l, P_LENGTH, by_head.dims[3], rank && is_free(&angles, rank - 1, rank));
    }
    set_rows(b, &l, &w);
    size_t count = tenon_shape_elements(&x.shape);
    l.s.p[P_INTERLEAVED] = tenon_attr_int(node, TENON_ATTR_INTERLEAVED);
    set_size(&l, P_DEPTH, x.shape.dims[3], is_free(&x, 3, 4));
    set_size(&l, P_COUNT, (int64_t)count, b->varies);
    emit(b, &l, howmany(count, 4), 4);
}

/* Which of a cache's axes is which. */
typedef struct cache_axes {
    int32_t batch, time, head;
} cache_axes;

static cache_axes axes_of(const tenon_node *node)
{
    int32_t time = tenon_attr_int(node, TENON_ATTR_TIME_AXIS);
    return (cache_axes){time == 0, time, time == 2 ? 1 : 2};
}

/* The words of an int64 count as elements of a head. */
static operand cache_operand(builder *b, const tenon_tensor *t)
{
    operand o = wide_operand(b, t);
    if (t->type == TENON_TYPE_INT64 && b->status == TENON_OK)
        o.shape.dims[3] *= 2;
    return o;
}

/* The walk over the result gives each element's place in the first new row, and its entry's start. */
static void set_cache_walk(const builder *b, launch *l, const operand *y, const operand *added, size_t starts)
{
    cache_axes axes = axes_of(b->node);
    size_t strides[TENON_MAX_RANK];
    tenon_broadcast_strides(&added->shape, 4, strides);
    int32_t in_rows[4] = {[3] = 1}, in_starts[4] = {0};
    in_rows[axes.batch] = (int32_t)strides[0];
    in_rows[axes.head] = (int32_t)strides[2];
    in_starts[axes.batch] = starts > 1;
    set_axes(b, l, P_SIZE, y->shape.dims, 4);
    set_axes(b, l, P_B_STRIDE, in_rows, 4);
    set_axes(b, l, P_C_STRIDE, in_starts, 4);
    set_size(l, P_TIME_STRIDE, (int64_t)strides[1], b->varies);
}

static void fill_zeros(const void *source, size_t first, size_t count, void *destination)
{
    (void)source, (void)first;
    memset(destination, 0, count * sizeof(int32_t));
}

/* Copies the starts to where the host can read them. */
static const value *show_starts(builder *b, const tenon_tensor *starts)
{
    rows data = {tenon_elements(starts), sizeof(int32_t), fill_zeros, NULL};
    operand given = wide_operand(b, starts), shown = table_operand(b, &data, STORED_INT32);
    launch l = new_launch(KERNEL_INTEGER);
    set_operand(&l, SLOT_Y, shown);
    emit_elementwise(b, &l, &given.shape, &given, 1);
    return shown.value;
}

void lower_cache_update(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_tensor *starts = tenon_input(node, 2);
    operand past = cache_operand(b, node->inputs[0]);
    operand added = cache_operand(b, node->inputs[1]);
    operand y = cache_operand(b, node->outputs[0]);
    launch l = new_launch(KERNEL_CACHE_UPDATE);
    set_operand(&l, SLOT_A, past);
    set_operand(&l, SLOT_B, added);
    set_operand(&l, SLOT_Y, y);
    if (starts)
        set_operand(&l, SLOT_C, wide_operand(b, starts));
    int32_t time = axes_of(node).time;
    size_t start_count = starts ? tenon_elements(starts) : 1;
    size_t count = tenon_shape_elements(&y.shape), kept = tenon_shape_elements(&past.shape);
    bool is_between_ports = past.value->place == PLACE_PORT && y.value->place == PLACE_PORT;
    set_cache_walk(b, &l, &y, &added, start_count);
    set_node_number(b, &l);
    l.s.p[P_HAS_C] = starts != NULL;
    set_size(&l, P_COUNT, (int64_t)count, b->varies);
    set_size(&l, P_ROWS, (int64_t)start_count, b->varies);
    set_size(&l, P_DEPTH, added.shape.dims[3], is_free(&added, 3, 4));
    set_size(&l, P_QUERIES, added.shape.dims[1], b->varies);
    set_size(&l, P_KEYS, past.shape.dims[time], b->varies);
    set_size(&l, P_LENGTH, y.shape.dims[time], b->varies);
    set_size(&l, P_INNER, (int64_t)tenon_shape_product(&y.shape, time + 1, 4), b->varies);
    set_size(&l, P_Y_START, 0, is_between_ports && !time);
    size_t each = added.shape.dims[3] % 4 ? 1 : 4;
    const value *host_starts =
        is_between_ports && time && starts && count == kept ? show_starts(b, starts) : NULL;
    step *s = emit(b, &l, MAX(count / each, start_count), 0);
    if (!s || !is_between_ports)
        return;
    past.value->is_cache |= !time;
    y.value->is_cache = !time;
    s->in_place.past = past.value;
    s->in_place.appends = !time;
    s->in_place.groups = (uint32_t)howmany(MAX((count - kept) / each, start_count), GROUP_SIZE);
    s->in_place.start = (int32_t)kept;
    s->in_place.starts = host_starts;
}

/* A batch of one, or a single key, is stretched by its stride of 0. */
static void set_cache(const builder *b, launch *l, const operand *cache)
{
    cache_axes axes = axes_of(b->node);
    size_t strides[TENON_MAX_RANK];
    tenon_broadcast_strides(&cache->shape, 4, strides);
    set_operand(l, SLOT_B, *cache);
    set_size(l, P_BATCH_STRIDE, (int64_t)strides[axes.batch], b->varies);
    set_size(l, P_TIME_STRIDE, (int64_t)strides[axes.time], b->varies);
    set_size(l, P_HEAD_STRIDE, (int64_t)strides[axes.head], b->varies);
}

/* What the three passes have in common. */
static launch attention_launch(builder *b, const operand *q, const operand *values)
{
    const tenon_node *node = b->node;
    const tenon_tensor *lengths = tenon_input(node, 4);
    cache_axes axes = axes_of(node);
    launch l = new_launch(KERNEL_ATTENTION);
    if (lengths) {
        l.s.p[P_HAS_C] = 1;
        set_operand(&l, SLOT_C, wide_operand(b, lengths));
        set_size(&l, P_C_STRIDE_LAST, tenon_elements(lengths) > 1, b->varies);
    }
    l.s.p[P_CAUSAL] = tenon_attr_int(node, TENON_ATTR_CAUSAL);
    l.s.p[P_LOOK_BACK] = tenon_attr_int(node, TENON_ATTR_LOOK_BACK);
    set_size(&l, P_QUERIES, q->shape.dims[1], b->varies);
    set_size(&l, P_HEADS, q->shape.dims[2], is_free(q, 2, 3));
    set_size(&l, P_SHARERS, q->shape.dims[2] / MAX(values->shape.dims[axes.head], 1), b->varies);
    set_size(&l, P_KEYS, values->shape.dims[axes.time], b->varies);
    set_node_number(b, &l);
    return l;
}

/* The mask's axes are [B,H,S,T], but rows go by query and then by head. */
static void set_mask(builder *b, launch *l, const operand *q, const tenon_tensor *given)
{
    operand mask = real_operand(b, given);
    walk w = walk_over(&q->shape);
    walk_operand(&w, SLOT_B, &mask.shape);
    int32_t by_head = w.strides[SLOT_B][1];
    w.strides[SLOT_B][1] = w.strides[SLOT_B][2];
    w.strides[SLOT_B][2] = by_head;
    set_rows(b, l, &w);
    set_operand(l, SLOT_B, mask);
    l->s.p[P_HAS_B] = 1;
}

void lower_grouped_attention(builder *b)
{
    const tenon_node *node = b->node;
    operand q = real_operand(b, node->inputs[0]);
    operand keys = real_operand(b, node->inputs[1]);
    operand values = real_operand(b, node->inputs[2]);
    launch passes[3];
    launch *score = &passes[ATTENTION_SCORES], *weigh = &passes[ATTENTION_SOFTMAX],
           *sum = &passes[ATTENTION_VALUES];
    *score = *weigh = *sum = attention_launch(b, &q, &values);

    size_t total = tenon_shape_product(&q.shape, 0, 3);
    size_t key_quads = howmany((size_t)score->s.p[P_KEYS], 4);
    size_t part = MIN(total, MAX(MAX_SCORE_BYTES / QUAD_BYTES / MAX(key_quads, 1), 1));
    tenon_shape shape = {3, {(int32_t)part, (int32_t)key_quads, 4}};
    operand scores = temporary_operand(b, shape, 0);
    operand probabilities = temporary_operand(b, shape, 0);

    set_operand(score, SLOT_A, q);
    set_cache(b, score, &keys);
    set_operand(score, SLOT_Y, scores);
    set_size(score, P_DEPTH, q.shape.dims[3], is_free(&q, 3, 4));
    set_real(score, P_GAIN, tenon_attr_float(node, TENON_ATTR_SCALE));
    set_real(score, P_SOFT_CAP, tenon_attr_float(node, TENON_ATTR_SOFT_CAP));

    set_operand(weigh, SLOT_A, scores);
    if (tenon_input(node, 3))
        set_mask(b, weigh, &q, node->inputs[3]);
    set_operand(weigh, SLOT_Y, probabilities);

    set_operand(sum, SLOT_A, probabilities);
    set_cache(b, sum, &values);
    set_operand(sum, SLOT_Y, real_operand(b, node->outputs[0]));
    set_size(sum, P_DEPTH, values.shape.dims[3], is_free(&values, 3, 4));

    for (size_t first = 0; first < total && b->status == TENON_OK; first += part) {
        size_t count = MIN(part, total - first);
        for (int32_t i = 0; i < 3; i++) {
            passes[i].s.p[P_OPERATION] = i;
            set_size(&passes[i], P_FIRST_ROW, (int64_t)first, true);
        }
        set_size(score, P_COUNT, (int64_t)(count * key_quads), b->varies);
        emit(b, score, count * key_quads, howmany((size_t)q.shape.dims[3], 4));
        emit_lanes(b, weigh, count, key_quads, 3);
        emit_lanes(b, sum, count * howmany((size_t)values.shape.dims[3], 4), key_quads, 1);
    }
}
