/* The backend and the evaluator that stand in for the isolated plugin's. One call goes over at a time. */
#include <time.h>

#include "image.h"
#include "objects.h"
#include "shared.h"

/* A run that waits for another's call can still be cancelled. */
static tenon_status lock_for_run(remote *r, tenon_call *call)
{
    while (pthread_mutex_trylock(&r->lock) != 0) {
        TENON_TRY(call->host->poll(call));
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        int64_t nanoseconds = until.tv_nsec + 10 * MILLISECOND;
        until =
            (struct timespec){until.tv_sec + (time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
        if (pthread_mutex_timedlock(&r->lock, &until) == 0)
            break;
    }
    return TENON_OK;
}

/* For questions that come while a graph is being built, and that another plugin may answer instead. */
static tenon_status ask_unless_retired(remote *r, tenon_call *call, exchange *x)
{
    int image;
    if (has_retired(r))
        return tenon_decline(call, "it has retired: %s", r->last_loss);
    TENON_TRY(remote_revive(r, call));
    if (!x->node_count)
        return remote_ask(r, call, x);
    TENON_TRY(image_of_node(call, x->nodes[0], &image));
    return remote_ask_with_image(r, call, x, image);
}

static tenon_status evaluate(void *self, tenon_call *call, const tenon_node *node, void *const *outputs)
{
    remote *r = self;
    piece *results = call->host->alloc_temporary(call, node->output_count, sizeof *results);
    if (!results)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < node->output_count; i++)
        results[i] = (piece){outputs[i], node->outputs[i]->bytes};
    exchange x = {.kind = ASK_EVALUATE,
                  .nodes = &node,
                  .node_count = 1,
                  .results = results,
                  .result_count = node->output_count};
    return LOCKED(r, ask_unless_retired(r, call, &x));
}

static tenon_status claims_custom(void *self, tenon_call *call, const char *custom_name)
{
    remote *r = self;
    exchange x = {.kind = ASK_CLAIMS_CUSTOM, .payload = {(char *)custom_name, strlen(custom_name) + 1}};
    return LOCKED(r, ask_unless_retired(r, call, &x));
}

// NOLINTNEXTLINE(readability-non-const-parameter): written through the pieces
static tenon_status infer(void *self, tenon_call *call, const tenon_node *node, tenon_type *types,
                          tenon_shape *shapes)
{
    remote *r = self;
    piece results[] = {{types, node->output_count * sizeof *types},
                       {shapes, node->output_count * sizeof *shapes}};
    exchange x = {.kind = ASK_INFER, .nodes = &node, .node_count = 1, .results = results, .result_count = 2};
    return LOCKED(r, ask_unless_retired(r, call, &x));
}

static tenon_status ask_for_support(remote *r, tenon_call *call, const tenon_graph *graph,
                                    const tenon_node *node)
{
    graph_copy *copy;
    TENON_TRY(graph_copy_open(r, call, graph, &copy));
    exchange x = {.kind = ASK_SUPPORTS,
                  .values = {copy->handle.value},
                  .nodes = &node,
                  .node_count = 1,
                  .has_stand_in = &copy->has_stand_in};
    return remote_ask(r, call, &x);
}

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    remote *r = self;
    return LOCKED(r, ask_for_support(r, call, graph, node));
}

static tenon_status wants_partition(void *self, tenon_call *call, const tenon_partition *partition)
{
    remote *r = self;
    return LOCKED(r, partition_is_wanted(r, call, partition));
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **made)
{
    remote *r = self;
    return LOCKED(r, executable_create(r, call, partition, made));
}

static void end_graph(void *self, tenon_call *call, const tenon_graph *graph)
{
    remote *r = self;
    pthread_mutex_lock(&r->lock);
    graph_copy_end(r, call, graph);
    pthread_mutex_unlock(&r->lock);
}

static tenon_status release_executable(void *self, tenon_call *call, void *released)
{
    remote *r = self;
    return LOCKED(r, executable_destroy(r, call, released));
}

static tenon_status prepare(void *self, tenon_call *call, void *compiled, void **made)
{
    remote *r = self;
    return LOCKED(r, instance_create(r, call, compiled, made));
}

static tenon_status release_instance(void *self, tenon_call *call, void *released)
{
    remote *r = self;
    return LOCKED(r, instance_destroy(r, call, released));
}

static tenon_status bind_spans(void *self, tenon_call *call, void *prepared, const tenon_bindings *bindings)
{
    remote *r = self;
    return LOCKED(r, instance_bind(r, call, prepared, bindings));
}

static tenon_status recover(void *self, tenon_call *call, void *prepared, tenon_health *health)
{
    TENON_TRY(lock_for_run(self, call));
    return remote_unlock(self, instance_recover(self, call, prepared, health));
}

static tenon_status execute(void *self, tenon_call *call, void *prepared, const tenon_bindings *bindings)
{
    TENON_TRY(lock_for_run(self, call));
    return remote_unlock(self, instance_execute(self, call, prepared, bindings));
}

static tenon_status restore_constant(void *self, tenon_call *call, void *compiled,
                                     const tenon_tensor *constant, void *data)
{
    (void)self;
    return executable_read_constant(call, compiled, constant, data);
}

static tenon_status ask_for_devices(remote *r, tenon_call *call)
{
    TENON_TRY(remote_revive(r, call));
    return remote_ask(r, call, &(exchange){.kind = ASK_LIST_DEVICES});
}

static tenon_status list_devices(void *self, tenon_call *call)
{
    remote *r = self;
    return LOCKED(r, ask_for_devices(r, call));
}

static bool knows(void *self, tenon_op op)
{
    return (unsigned)op < TENON_OP_COUNT && ((const remote *)self)->offer.knows[op];
}

static tenon_status destroy(void *self, tenon_call *call)
{
    remote *r = self;
    return r->generation ? remote_ask(r, call, &(exchange){.kind = ASK_DESTROY}) : TENON_OK;
}

tenon_status remote_register(remote *r, tenon_call *call)
{
    if (!r->offer.has_backend)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL,
                          "isolation = process is for backends, and '%s' has none", r->setup->name);
    TENON_TRY(shared_register(call, r));
    tenon_evaluator evaluator = {.size = sizeof evaluator, .self = r, .evaluate = evaluate};
    if (r->offer.has_evaluator)
        TENON_TRY(call->host->register_evaluator(call, &evaluator));
    tenon_backend backend = {.size = sizeof backend,
                             .flags = r->offer.backend_flags & TENON_BACKEND_CUSTOM_ONLY,
                             .self = r,
                             .supports = supports,
                             .compile = compile,
                             .release_executable = release_executable,
                             .prepare = prepare,
                             .release_instance = release_instance,
                             .bind = bind_spans,
                             .execute = execute,
                             .list_devices = list_devices,
                             .knows = r->offer.says_what_it_knows ? knows : NULL,
                             .destroy = destroy,
                             .claims_custom = r->offer.claims_custom ? claims_custom : NULL,
                             .infer = r->offer.claims_custom ? infer : NULL,
                             .end_graph = end_graph,
                             .recover = recover,
                             .restore_constant = restore_constant,
                             .wants_partition = r->offer.weighs_partitions ? wants_partition : NULL};
    return call->host->register_backend(call, &backend);
}
