/* A model's plans: checking the shapes that a session asks for, and finding or building the plan for them. */
#include <stdlib.h>

#include "core/base/text.h"
#include "core/compile/model.h"

/* Plans that no session uses are kept up to this number, since shapes tend to come back. */
enum { MAX_IDLE_PLANS = 4 };

typedef struct named_dim {
    const char *name;
    uint32_t input;
    int32_t size;
} named_dim;

static int by_name_and_input(const void *left, const void *right)
{
    const named_dim *a = left;
    const named_dim *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : compare_numbers(a->input, b->input);
}

static tenon_status check_named_dims(call *c, const tenon_graph *g, const tenon_shape *shapes)
{
    named_dim *dims = checked_calloc(c, g->input_count, TENON_MAX_RANK * sizeof *dims);
    if (!dims)
        return TENON_ERROR_MEMORY;
    size_t count = 0;
    for (uint32_t i = 0; i < g->input_count; i++)
        for (int32_t axis = 0; axis < shapes[i].rank; axis++)
            if (g->inputs[i].dim_names[axis])
                dims[count++] = (named_dim){g->inputs[i].dim_names[axis], i, shapes[i].dims[axis]};
    qsort(dims, count, sizeof *dims, by_name_and_input);
    tenon_status status = TENON_OK;
    for (const named_dim *a = dims, *b = dims + 1; b < dims + count && status == TENON_OK; a++, b++)
        if (a->size != b->size && strcmp(a->name, b->name) == 0)
            status = FAIL(c, TENON_ERROR_ARGUMENT, NULL, "dimension '%s' is %d in input '%s', but %d in '%s'",
                          a->name, a->size, g->inputs[a->input].name, b->size, g->inputs[b->input].name);
    free(dims);
    return status;
}

static tenon_status check_shapes(call *c, const tenon_graph *g, const tenon_shape *shapes)
{
    for (uint32_t i = 0; i < g->input_count; i++) {
        const tenon_tensor *input = g->inputs[i].tensor;
        const tenon_shape *wanted = &input->shape;
        bool fits = shapes[i].rank <= TENON_MAX_RANK && tenon_shape_is_known(&shapes[i]) &&
                    (wanted->rank < 0 || wanted->rank == shapes[i].rank);
        for (int32_t j = 0; fits && j < wanted->rank; j++)
            fits = wanted->dims[j] < 0 || wanted->dims[j] == shapes[i].dims[j];
        if (!fits)
            return FAIL(c, TENON_ERROR_ARGUMENT, NULL, "input '%s': expected %s, given %s", g->inputs[i].name,
                        describe(input->type, wanted).text, describe(input->type, &shapes[i]).text);
    }
    return check_named_dims(c, g, shapes);
}

/* Exporters leave the batch free by default, so without given shapes a free first dimension is 1. */
static tenon_status choose_default_shapes(call *c, tenon_model *model)
{
    const tenon_graph *g = &model->net.graph->public;
    if (!model->default_shapes &&
        !(model->default_shapes = arena_alloc(c, &model->net.memory, g->input_count, sizeof(tenon_shape))))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < g->input_count; i++) {
        const tenon_tensor *input = g->inputs[i].tensor;
        tenon_shape *shape = &model->default_shapes[i];
        *shape = input->shape;
        if (shape->rank > 0 && shape->dims[0] == TENON_UNKNOWN)
            shape->dims[0] = 1;
        if (!tenon_shape_is_known(shape))
            return FAIL(c, TENON_ERROR_ARGUMENT, NULL,
                        "input '%s' is %s: give a shape that fixes its free dimensions", g->inputs[i].name,
                        describe(input->type, &input->shape).text);
    }
    return TENON_OK;
}

static bool serves(const plan *p, const tenon_shape *shapes)
{
    for (uint32_t i = 0; i < p->graph->public.input_count; i++)
        if (!tenon_shape_equal(&p->graph->public.inputs[i].tensor->shape, &shapes[i]))
            return false;
    return true;
}

tenon_status plan_acquire(call *c, tenon_model *model, const tenon_shape *shapes, plan **result)
{
    list *plans = &model->plans;
    if (!shapes) {
        TENON_TRY(choose_default_shapes(c, model));
        shapes = model->default_shapes;
    }
    c->context.graph = &model->net.graph->public;
    c->context.shapes = shapes;
    TENON_TRY(check_shapes(c, &model->net.graph->public, shapes));
    plan *p = NULL;
    for (list *at = plans->previous; at != plans && !p; at = at->previous)
        if (serves(CONTAINER_OF(at, plan, link), shapes))
            p = CONTAINER_OF(at, plan, link);
    if (!p)
        TENON_TRY(plan_create(c, &model->net, &model->weights, shapes, &p));
    /* A model of fixed shape could not build its plan again, so a fork must never find it off the list. */
    if (plans->previous != &p->link) {
        list_remove(&p->link);
        list_append(plans, &p->link);
    }
    p->session_count++;
    *result = p;
    return TENON_OK;
}

void plan_release(call *c, tenon_model *model, plan *released)
{
    list *plans = &model->plans;
    released->session_count--;
    uint32_t idle = 0;
    for (list *at = plans->previous; at != plans;) {
        plan *p = CONTAINER_OF(at, plan, link);
        at = at->previous;
        if (p->session_count == 0 && ++idle > MAX_IDLE_PLANS)
            plan_destroy(c, p);
    }
}

void plans_destroy(call *c, tenon_model *model)
{
    list *plans = &model->plans;
    for (list *at = plans->previous; at != plans;) {
        plan *p = CONTAINER_OF(at, plan, link);
        at = at->previous;
        plan_destroy(c, p);
    }
}
