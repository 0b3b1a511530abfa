/* Requests for the backend and the evaluator. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "helper.h"

static void *subject(const job *j)
{
    return (void *)(uintptr_t)j->request.values[0]; // NOLINT(performance-no-int-to-ptr): a handle
}

/* An image holds the nodes in an array, by id. */
static const tenon_node *node_by_id(const tenon_graph *graph, uint32_t id)
{
    return &((const image_node *)graph->first + id)->node;
}

tenon_status serve_list_devices(job *j)
{
    return guest.backend.list_devices ? guest.backend.list_devices(guest.backend.self, &j->call) : TENON_OK;
}

static tenon_status evaluate(job *j, const tenon_node *node)
{
    void **outputs = host_alloc_temporary(&j->call, node->output_count, sizeof *outputs);
    if (!outputs)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < node->output_count; i++) {
        char *room = host_alloc_temporary(&j->call, 1, node->outputs[i]->bytes + TENON_ALIGNMENT);
        if (!room)
            return TENON_ERROR_MEMORY;
        outputs[i] = room + (tenon_align((uintptr_t)room) - (uintptr_t)room);
    }
    TENON_TRY(guest.evaluator.evaluate(guest.evaluator.self, &j->call, node, outputs));
    for (uint32_t i = 0; i < node->output_count; i++)
        tell_data(j, outputs[i], node->outputs[i]->bytes);
    return TENON_OK;
}

static tenon_status infer(job *j, const tenon_node *node)
{
    tenon_type *types = host_alloc_temporary(&j->call, node->output_count, sizeof *types);
    tenon_shape *shapes = host_alloc_temporary(&j->call, node->output_count, sizeof *shapes);
    if (!types || !shapes)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < node->output_count; i++) {
        types[i] = node->outputs[i]->type;
        shapes[i] = node->outputs[i]->shape;
    }
    TENON_TRY(guest.backend.infer(guest.backend.self, &j->call, node, types, shapes));
    tell_data(j, types, node->output_count * sizeof *types);
    tell_data(j, shapes, node->output_count * sizeof *shapes);
    return TENON_OK;
}

static tenon_status with_node(job *j, tenon_status (*work)(job *, const tenon_node *))
{
    mapping image;
    TENON_TRY(map_image(j, &image));
    tenon_status status = work(j, image.root);
    unmap_image(&image);
    return status;
}

tenon_status serve_evaluate(job *j)
{
    return with_node(j, evaluate);
}

tenon_status serve_claims_custom(job *j)
{
    return guest.backend.claims_custom(guest.backend.self, &j->call, j->payload);
}

tenon_status serve_infer(job *j)
{
    return with_node(j, infer);
}

tenon_status serve_map_graph(job *j)
{
    mapping *image = take(j, sizeof *image);
    tenon_status status = image ? map_image(j, image) : TENON_ERROR_MEMORY;
    if (status != TENON_OK)
        free(image);
    else
        j->results[0] = (uintptr_t)image;
    return status; // NOLINT(clang-analyzer-unix.Malloc): the handle owns it
}

tenon_status serve_end_graph(job *j)
{
    const mapping *image = subject(j);
    if (guest.backend.end_graph)
        guest.backend.end_graph(guest.backend.self, &j->call, image->root);
    return TENON_OK;
}

tenon_status serve_unmap_graph(job *j)
{
    unmap_image(subject(j));
    free(subject(j));
    return TENON_OK;
}

tenon_status serve_supports(job *j)
{
    const tenon_graph *graph = ((const mapping *)subject(j))->root;
    return guest.backend.supports(guest.backend.self, &j->call, graph, node_by_id(graph, j->request.node));
}

tenon_status serve_compile(job *j)
{
    const tenon_graph *graph = ((const mapping *)subject(j))->root;
    const uint32_t *ids = j->payload;
    uint32_t nodes = (uint32_t)j->request.values[1];
    uint32_t inputs = (uint32_t)j->request.values[2];
    uint32_t tensors = (uint32_t)(j->request.payload_bytes / sizeof *ids);
    executable *e = take(j, sizeof *e + ((size_t)nodes + tensors) * sizeof *e->arrays);
    if (!e)
        return TENON_ERROR_MEMORY;
    const tenon_node **node_list = (const tenon_node **)e->arrays;
    const tenon_tensor **tensor_list = (const tenon_tensor **)(e->arrays + nodes);
    for (uint32_t i = 0; i < nodes; i++)
        node_list[i] = node_by_id(graph, j->request.node + i);
    for (uint32_t i = 0; i < tensors; i++)
        tensor_list[i] = graph->tensors[ids[i]];
    e->partition = (tenon_partition){.size = sizeof e->partition,
                                     .node_count = nodes,
                                     .input_count = inputs,
                                     .output_count = tensors - inputs,
                                     .graph = graph,
                                     .nodes = node_list,
                                     .inputs = tensor_list,
                                     .outputs = tensor_list + inputs};
    j->compiling = e;
    tenon_status status = guest.backend.compile(guest.backend.self, &j->call, &e->partition, &e->own);
    if (status != TENON_OK) {
        release_weights(j, e);
        free(e);
        return status;
    }
    j->results[0] = (uintptr_t)e;
    return TENON_OK;
}

tenon_status serve_release_executable(job *j)
{
    executable *e = subject(j);
    const tenon_backend *backend = &guest.backend;
    tenon_status status =
        backend->release_executable ? backend->release_executable(backend->self, &j->call, e->own) : TENON_OK;
    release_weights(j, e);
    free(e);
    return status;
}

static size_t span_count(const executable *e)
{
    return (size_t)e->partition.input_count + e->partition.output_count;
}

static void detach(tenon_block *block)
{
    if (!block->data)
        return;
    munmap(block->data, block->bytes);
    close(block->fd);
    block->data = NULL;
}

static void detach_all(const instance *in, tenon_block *blocks)
{
    for (size_t i = 0; i <= span_count(in->executable); i++)
        detach(&blocks[i]);
}

static void free_instance(job *j, instance *in)
{
    detach_all(in, in->bound);
    detach_all(in, in->attached);
    if (in->session)
        leave_session(j, in->session);
    free(in);
}

static tenon_status prepare(job *j, instance *in)
{
    if (!(in->session = join_session(j)))
        return TENON_ERROR_MEMORY;
    TENON_TRY(grow_scratch(j, in->session, in->executable->scratch_bytes));
    in->own = guest.backend.prepare ? NULL : in->executable->own;
    j->preparing = in->session;
    return guest.backend.prepare
               ? guest.backend.prepare(guest.backend.self, &j->call, in->executable->own, &in->own)
               : TENON_OK;
}

tenon_status serve_prepare(job *j)
{
    const executable *e = subject(j);
    size_t spans = span_count(e);
    size_t head = tenon_align(sizeof(instance));
    instance *in = take(j, head + 2 * (spans + 1) * sizeof(tenon_block) + spans * sizeof(tenon_span));
    if (!in)
        return TENON_ERROR_MEMORY;
    in->executable = e;
    in->bound = (tenon_block *)((char *)in + head);
    in->attached = in->bound + spans + 1;
    in->spans = (tenon_span *)(in->attached + spans + 1);
    in->bindings = (tenon_bindings){
        .size = sizeof in->bindings, .inputs = in->spans, .outputs = in->spans + e->partition.input_count};
    tenon_status status = prepare(j, in);
    if (status != TENON_OK)
        free_instance(j, in);
    else
        j->results[0] = (uintptr_t)in;
    return status; // NOLINT(clang-analyzer-unix.Malloc): the handle owns it
}

tenon_status serve_release_instance(job *j)
{
    instance *in = subject(j);
    const tenon_backend *backend = &guest.backend;
    tenon_status status = backend->prepare && backend->release_instance
                              ? backend->release_instance(backend->self, &j->call, in->own)
                              : TENON_OK;
    free_instance(j, in);
    return status;
}

tenon_status serve_attach(job *j)
{
    tenon_block *block = &((instance *)subject(j))->attached[j->request.values[1]];
    size_t bytes = (size_t)j->request.values[2];
    bool is_writable = (fcntl(j->fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    void *data = mmap(NULL, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, j->fd, 0);
    if (data == MAP_FAILED)
        return FAIL(j, TENON_ERROR_MEMORY, "the helper process cannot map a buffer: %s", strerror(errno));
    detach(block);
    *block = (tenon_block){.size = sizeof *block, .fd = j->fd, .data = data, .bytes = bytes};
    j->fd = -1;
    return TENON_OK;
}

/* The backend may still refer to the earlier blocks while it binds, so they go afterwards. */
tenon_status serve_bind(job *j)
{
    instance *in = subject(j);
    const shared_span *spans = j->payload;
    tenon_block *earlier = in->bound;
    in->bound = in->attached;
    in->attached = earlier;
    for (size_t i = 0; i < span_count(in->executable); i++)
        in->spans[i] = (tenon_span){&in->bound[spans[i].block], spans[i].offset, spans[i].bytes};
    const tenon_backend *backend = &guest.backend;
    tenon_status status =
        backend->bind ? backend->bind(backend->self, &j->call, in->own, &in->bindings) : TENON_OK;
    detach_all(in, earlier);
    return status;
}

tenon_status serve_recover(job *j)
{
    tenon_health health = TENON_HEALTH_INTACT;
    tenon_status status =
        guest.backend.recover(guest.backend.self, &j->call, ((instance *)subject(j))->own, &health);
    j->results[0] = health;
    return status;
}

tenon_status serve_execute(job *j)
{
    instance *in = subject(j);
    in->bindings.profile = j->request.values[1];
    j->executing = in;
    return guest.backend.execute(guest.backend.self, &j->call, in->own, &in->bindings);
}
