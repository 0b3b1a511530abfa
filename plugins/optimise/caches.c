/* Recognises the attention of a decoder that was exported in plain operators: a past that is joined with new
 * rows, whose heads may then be repeated for the queries that share them. */
#include "caches.h"
#include "algebra.h"

enum { BATCH, HEADS, TIME, SIZE };

tensor swap_heads(builder *gb, tensor x)
{
    return emit_transpose(gb, x, (permutation){4, {0, 2, 1, 3}});
}

static bool has_fixed_heads(tensor t)
{
    return is_float32(t) && t->shape.rank == 4 && t->shape.dims[HEADS] > 0 && t->shape.dims[SIZE] > 0;
}

/* The graph's input that this is, or that it widens from float16; else NULL. */
static tensor input_behind(tensor t)
{
    if (made_by(t, TENON_OP_CAST) && t->producer->inputs[0]->type == TENON_TYPE_FLOAT16)
        t = t->producer->inputs[0];
    return t->kind == TENON_TENSOR_INPUT || t->kind == TENON_TENSOR_STATE ? t : NULL;
}

/* Whether the tensor is an input of the graph with rows after it, as it was or as this pass has left it. */
static bool is_cache(tensor t)
{
    const tenon_node *join = made_by(t, TENON_OP_CONCAT);
    if (!join)
        return made_by(t, TENON_OP_CACHE_UPDATE) && has_fixed_heads(t) &&
               tenon_attr_int(t->producer, TENON_ATTR_TIME_AXIS) == TIME;
    tensor past = join->inputs[0];
    return has_fixed_heads(t) && join->input_count == 2 && tenon_axis(join, 4) == TIME &&
           input_behind(past) && past->shape.rank == 4 && has_fixed_heads(join->inputs[1]);
}

/* The cache that an unsqueeze, an expand and a reshape repeat each head of, or NULL. */
static tensor behind_repetition(symbols *set, tensor t)
{
    const tenon_node *expand =
        made_by(t, TENON_OP_RESHAPE) ? made_by(t->producer->inputs[0], TENON_OP_EXPAND) : NULL;
    const tenon_node *split = expand ? expand->inputs[0]->producer : NULL;
    if (!split || !is_reshape(split->op) || !is_cache(split->inputs[0]) || !has_fixed_heads(t))
        return NULL;
    symbolic_shape cache = symbolic_shape_of(set, split->inputs[0]);
    symbolic_shape wanted = {
        5,
        {cache.dims[BATCH], cache.dims[HEADS], constant_symbol(set, 1), cache.dims[TIME], cache.dims[SIZE]}};
    symbolic_shape single = symbolic_shape_of(set, split->outputs[0]);
    symbolic_shape repeated = symbolic_shape_of(set, expand->outputs[0]);
    if (repeated.rank != 5 || !same_symbolic_shape(&single, &wanted))
        return NULL;
    wanted.dims[2] = repeated.dims[2];
    /* With the other three right, the reshape can only keep the time. */
    symbolic_shape y = symbolic_shape_of(set, t);
    bool repeats = same_symbolic_shape(&repeated, &wanted) && y.dims[BATCH] == cache.dims[BATCH] &&
                   y.dims[HEADS] == symbol_product(set, cache.dims[HEADS], repeated.dims[2]) &&
                   y.dims[SIZE] == cache.dims[SIZE];
    return repeats ? split->inputs[0] : NULL;
}

/* Steps back over an expand of time alone, as recognise_attention() adds for a mask that might stretch a
 * single key. A grouped attention stretches that by itself. */
static tensor behind_stretch(tensor t)
{
    const tenon_node *expand = made_by(t, TENON_OP_EXPAND);
    if (!expand || !tenon_shape_is_known(&expand->inputs[1]->shape) || tenon_elements(expand->inputs[1]) > 2)
        return t;
    tensor x = expand->inputs[0];
    return has_fixed_heads(x) && has_fixed_heads(t) && x->shape.dims[SIZE] == t->shape.dims[SIZE] ? x : t;
}

/* A grouped attention stretches a cache's batch of one, but not that of the queries. */
static tensor fit_to_cache(builder *gb, symbols *set, tensor q, tensor original, tensor cache)
{
    if (covers(symbolic_shape_of(set, original).dims[BATCH], symbolic_shape_of(set, cache).dims[BATCH]))
        return q;
    return binary(gb, TENON_OP_EXPAND, q, JOIN(gb, dim_of(gb, cache, BATCH), VECTOR(gb, 1, 1, 1)));
}

static tensor cache_behind(symbols *set, tensor t, int32_t query_heads)
{
    if (!has_fixed_heads(t) || (t->shape.dims[HEADS] != query_heads && t->shape.dims[HEADS] != 1))
        return NULL;
    return is_cache(t) ? t : behind_repetition(set, t);
}

static const tenon_node *shape_taken_of(tensor t)
{
    for (uint32_t i = 0; i < t->user_count; i++)
        if (t->users[i]->op == TENON_OP_SHAPE)
            return t->users[i];
    return NULL;
}

/* Exporters cut the mask to the length of the repeated keys, which would leave the cache another reader. */
static void measure_cache_instead(builder *gb, tensor repeated, tensor cache)
{
    for (const tenon_node *shape; repeated != cache && (shape = shape_taken_of(repeated));) {
        int32_t axes[TENON_MAX_RANK];
        int32_t count = tenon_axes(shape, 4, axes);
        tensor dims[TENON_MAX_RANK + 1];
        insert_before(gb, shape);
        dims[0] = int64_vector(gb, (const int64_t[]){0}, 0);
        for (int32_t i = 0; i < count; i++)
            dims[i] = axes[i] == HEADS ? VECTOR(gb, repeated->shape.dims[HEADS]) : dim_of(gb, cache, axes[i]);
        tensor all = concat(gb, 0, dims, count ? (uint32_t)count : 1);
        bypass_node(gb, shape, cast(gb, all, shape->outputs[0]->type));
    }
}

static void append_by_update(builder *gb, tensor cache)
{
    const tenon_node *join = made_by(cache, TENON_OP_CONCAT);
    if (!join)
        return;
    insert_before(gb, join);
    tensor rows = swap_heads(gb, join->inputs[1]);
    replace_node(gb, join, PLAIN(CACHE_UPDATE, join->inputs[0], rows));
}

static bool is_attention(const tenon_node *node)
{
    return node->op == TENON_OP_ATTENTION || node->op == TENON_OP_SAFE_ATTENTION;
}

/* PyTorch's guard for queries that see no key, as recognise_attention() leaves it: select(y != y, 0 * sum of
 * the values, y). NULL if there is none. */
static const tenon_node *guard_after(const tenon_node *attention)
{
    tensor y = attention->outputs[0];
    for (uint32_t i = 0; tenon_use_count(y) == 3 && i < y->user_count; i++) {
        const tenon_node *guard = y->users[i];
        if (guard->op != TENON_OP_SELECT || guard->inputs[2] != y)
            continue;
        const tenon_node *test = made_by(guard->inputs[0], TENON_OP_NOT_EQUAL);
        const tenon_node *zeros = computed_by(guard->inputs[1], TENON_OP_MUL);
        const tenon_node *sum = zeros ? made_by(zeros->inputs[0], TENON_OP_REDUCE_SUM) : NULL;
        double factor;
        if (test && test->inputs[0] == y && test->inputs[1] == y && sum &&
            sum->inputs[0] == attention->inputs[2] && tenon_attr_int(sum, TENON_ATTR_KEEP_DIMS) &&
            tenon_axes_mask(sum, 4) == 1U << TIME && guard->outputs[0]->shape.rank == 4 &&
            read_scalar(zeros->inputs[1], &factor) && factor == 0)
            return guard;
    }
    return NULL;
}

static bool is_finite_choice(tensor t)
{
    const tenon_node *node = made_by(t, TENON_OP_SELECT);
    double first, second;
    return node && read_scalar(node->inputs[1], &first) && read_scalar(node->inputs[2], &second) &&
           isfinite(first) && isfinite(second);
}

/* A plain softmax gives NaN for a row that the mask hides wholly, and a grouped attention gives 0. So such
 * rows of the mask become NaN. */
static tensor with_hidden_rows_as_nan(builder *gb, tensor mask)
{
    if (!mask || is_finite_choice(mask))
        return mask;
    tensor best = mask->shape.rank ? reduce(gb, TENON_OP_REDUCE_MAX, mask, axis_range(-1, 0), true) : mask;
    return add(gb, mask, subtract(gb, best, best));
}

static bool replace_attention(builder *gb, symbols *set, const tenon_node *node)
{
    if (!is_attention(node) || !has_fixed_heads(node->inputs[0]))
        return false;
    tensor q = node->inputs[0], mask = tenon_input(node, 3);
    tensor keys = cache_behind(set, behind_stretch(node->inputs[1]), q->shape.dims[HEADS]);
    tensor values = cache_behind(set, node->inputs[2], q->shape.dims[HEADS]);
    if (!keys || !values || keys->shape.dims[HEADS] != values->shape.dims[HEADS])
        return false;
    const tenon_node *guard = guard_after(node);
    measure_cache_instead(gb, behind_stretch(node->inputs[1]), keys);
    measure_cache_instead(gb, node->inputs[2], values);
    append_by_update(gb, keys);
    append_by_update(gb, values);
    insert_before(gb, node);
    q = fit_to_cache(gb, set, fit_to_cache(gb, set, q, q, keys), q, values);
    if (!guard && node->op == TENON_OP_ATTENTION)
        mask = with_hidden_rows_as_nan(gb, mask);
    tensor y = emit(gb, NODE(GROUPED_ATTENTION, TENON_INPUTS(swap_heads(gb, q), keys, values, mask),
                             TENON_WITH(TENON_FLOATS(SCALE, tenon_attr_float(node, TENON_ATTR_SCALE)))));
    /* The new guard does not read the values, since a cache with another reader cannot grow in place. */
    if (guard)
        y = choose(gb, binary(gb, TENON_OP_NOT_EQUAL, y, y), number_like(gb, y, 0), y);
    replace_node(gb, guard ? guard : node,
                 NODE(TRANSPOSE, TENON_INPUTS(y), TENON_WITH(TENON_INTS(PERMUTATION, 0, 2, 1, 3))));
    return true;
}

/* The cast to float16 that gives out the present, if only attention and shapes read that besides. */
static const tenon_node *narrowing_of(tensor present)
{
    const tenon_node *found = NULL;
    for (uint32_t i = 0; i < present->user_count; i++) {
        const tenon_node *user = present->users[i];
        if (user->op == TENON_OP_CAST && user->outputs[0]->type == TENON_TYPE_FLOAT16 && !found)
            found = user;
        else if (user->op == TENON_OP_GROUPED_ATTENTION
                     ? user->inputs[0] == present || tenon_input(user, 3) == present
                     : user->op != TENON_OP_SHAPE)
            return NULL;
    }
    return found && found->outputs[0]->output_uses && !present->output_uses ? found : NULL;
}

static void read_instead(builder *gb, const tenon_node *user, tensor old, tensor new)
{
    node_def changed = def_of(user);
    for (uint32_t i = 0; i < user->input_count; i++)
        changed = user->inputs[i] == old ? with_input(gb, changed, i, new) : changed;
    take_out(gb, user);
    emit_node(gb, changed, user->outputs, 1);
}

/* Importers compute in float32, but only the new rows of a float16 cache need a cast. */
static bool keep_in_halves(builder *gb, const tenon_node *update)
{
    if (update->op != TENON_OP_CACHE_UPDATE || !is_float32(update->inputs[0]))
        return false;
    tensor wide = update->inputs[0], past = input_behind(wide), present = update->outputs[0];
    const tenon_node *narrowing = past && past != wide ? narrowing_of(present) : NULL;
    if (!narrowing)
        return false;
    insert_before(gb, update);
    tensor rows = cast(gb, update->inputs[1], TENON_TYPE_FLOAT16);
    tensor halves = emit(gb, with_input(gb, with_input(gb, def_of(update), 0, past), 1, rows));
    CALL_HOST(gb, replace_uses, narrowing->outputs[0], halves);
    CALL_HOST(gb, remove_node, narrowing);
    while (present->user_count)
        read_instead(gb, present->users[0], present, halves);
    for (const tenon_node *shape; (shape = shape_taken_of(wide));)
        read_instead(gb, shape, wide, past);
    return true;
}

static bool may_be_decoder(const tenon_graph *graph)
{
    for (const tenon_node *node = graph->first; node; node = node->next)
        if (node->op == TENON_OP_CONCAT && is_cache(node->outputs[0]))
            return true;
    return false;
}

/* Each pass keeps notes of its own kind. */
static void run_afresh(builder *gb, pass_function *next)
{
    free_temporary(gb, gb->notes);
    gb->notes = NULL;
    gb->note_count = 0;
    next(gb);
}

static void replace_attentions(builder *gb)
{
    if (!may_be_decoder(gb->graph))
        return;
    symbols set;
    start_analysis(&set, gb);
    for (const tenon_node *node = gb->graph->first; node; node = node->next)
        analyse_node(&set, node);
    uint32_t count = 0;
    for (const tenon_node *node = gb->graph->first; node; node = tenon_next_node(node))
        count += replace_attention(gb, &set, node);
    note_count(gb, "attentions over a cache", count);
    if (!count)
        return;
    for (const tenon_node *node = gb->graph->first; node; node = tenon_next_node(node))
        replace_rotation(gb, &set, node);
    run_afresh(gb, cancel_transposes);
    run_afresh(gb, simplify_free_shapes);
    run_afresh(gb, merge_repeats);
}

void recognise_caches(builder *gb)
{
    replace_attentions(gb);
    note_count(gb, "caches kept in float16", sweep_forward(gb, keep_in_halves));
}
