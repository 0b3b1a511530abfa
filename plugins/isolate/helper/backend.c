/* Requests for the backend and the evaluator. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/host/session_blocks.h"
#include "core/host/weights.h"
#include "helper.h"

typedef struct executable {
    void *own; /* the backend's */
    tenon_partition partition;
    executable_memory memory;
    const void *arrays[]; /* the partition's nodes, inputs and outputs */
} executable;

/* What the instances of one plan share in one of the application's sessions. */
typedef struct session {
    list link;
    const void *identity;
    uint32_t instance_count;
    session_blocks blocks;
    block *scratch;
} session;

typedef struct instance {
    void *own;
    const executable *executable;
    session *session;
    tenon_bindings bindings;
    tenon_span *spans;
    tenon_block *bound;    /* by index; these two have one for each span and one more */
    tenon_block *attached; /* for the next bind */
} instance;

static weight_cache weights;
static list sessions = {&sessions, &sessions};

#define ASK_GUEST(j, ...) INVOKE_BACKEND(&(j)->call, &guest, __VA_ARGS__)

static void *object_of(uint64_t handle)
{
    return (void *)(uintptr_t)handle; // NOLINT(performance-no-int-to-ptr)
}

static void *subject(const job *j)
{
    return object_of(j->request.values[0]);
}

tenon_status serve_list_devices(job *j)
{
    return guest.backend.list_devices ? ASK_GUEST(j, MODE_PLAIN, NULL, list_devices) : TENON_OK;
}

static tenon_status evaluate(job *j, const tenon_node *node, arena *memory)
{
    void **outputs = arena_alloc(&j->call, memory, node->output_count, sizeof *outputs);
    if (!outputs)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < node->output_count; i++) {
        char *room = arena_alloc(&j->call, memory, 1, node->outputs[i]->bytes + TENON_ALIGNMENT);
        if (!room)
            return TENON_ERROR_MEMORY;
        outputs[i] = room + (tenon_align((uintptr_t)room) - (uintptr_t)room);
    }
    TENON_TRY(INVOKE(&j->call, &guest, MODE_PLAIN, NULL, guest.evaluator, evaluate, node, outputs));
    for (uint32_t i = 0; i < node->output_count; i++)
        tell_data(outputs[i], node->outputs[i]->bytes);
    return TENON_OK;
}

static tenon_status infer(job *j, const tenon_node *node, arena *memory)
{
    tenon_type *types = arena_alloc(&j->call, memory, node->output_count, sizeof *types);
    tenon_shape *shapes = arena_alloc(&j->call, memory, node->output_count, sizeof *shapes);
    if (!types || !shapes)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < node->output_count; i++) {
        types[i] = node->outputs[i]->type;
        shapes[i] = node->outputs[i]->shape;
    }
    TENON_TRY(ASK_GUEST(j, MODE_PLAIN, NULL, infer, node, types, shapes));
    tell_data(types, node->output_count * sizeof *types);
    tell_data(shapes, node->output_count * sizeof *shapes);
    return TENON_OK;
}

static tenon_status with_node(job *j, tenon_status (*work)(job *, const tenon_node *, arena *))
{
    mapping image;
    TENON_TRY(map_image(j, &image));
    arena memory = {0};
    tenon_status status = work(j, image.root, &memory);
    j->call.failed_node = NULL; /* it goes with the image, and the application knows which it was */
    arena_free(&memory);
    unmap_image(&image);
    return status;
}

tenon_status serve_evaluate(job *j)
{
    return with_node(j, evaluate);
}

tenon_status serve_claims_custom(job *j)
{
    return ASK_GUEST(j, MODE_PLAIN, NULL, claims_custom, j->payload);
}

tenon_status serve_infer(job *j)
{
    return with_node(j, infer);
}

tenon_status serve_map_image(job *j)
{
    mapping *image = checked_calloc(&j->call, 1, sizeof *image);
    tenon_status status = image ? map_image(j, image) : TENON_ERROR_MEMORY;
    if (status != TENON_OK) {
        free(image);
        return status;
    }
    const tenon_graph *graph = image->root;
    const constant_place *places = j->payload;
    for (size_t i = 0; i < j->request.payload_bytes / sizeof *places; i++) {
        const mapping *constants = object_of(places[i].image);
        ((tenon_tensor *)graph->tensors[places[i].tensor])->data =
            (char *)constants->start + places[i].offset;
    }
    j->results[0] = (uintptr_t)image;
    return TENON_OK; // NOLINT(clang-analyzer-unix.Malloc): the handle owns it
}

tenon_status serve_end_graph(job *j)
{
    const mapping *image = subject(j);
    plugin_end_graph(&j->call, &guest, image->root);
    return TENON_OK;
}

tenon_status serve_unmap_image(job *j)
{
    unmap_image(subject(j));
    free(subject(j));
    return TENON_OK;
}

/* An image holds the nodes in an array, by id. */
tenon_status serve_supports(job *j)
{
    const tenon_graph *graph = ((const mapping *)subject(j))->root;
    return ASK_GUEST(j, MODE_PLAIN, NULL, supports, graph, graph->first + j->request.node);
}

static executable *read_partition(job *j)
{
    const tenon_graph *graph = ((const mapping *)subject(j))->root;
    const uint32_t *ids = j->payload;
    uint32_t nodes = (uint32_t)j->request.values[1];
    uint32_t inputs = (uint32_t)j->request.values[2];
    uint32_t tensors = (uint32_t)(j->request.payload_bytes / sizeof *ids);
    executable *e = checked_calloc(&j->call, 1, sizeof *e + ((size_t)nodes + tensors) * sizeof *e->arrays);
    if (!e)
        return NULL;
    const tenon_node **node_list = (const tenon_node **)e->arrays;
    const tenon_tensor **tensor_list = (const tenon_tensor **)(e->arrays + nodes);
    for (uint32_t i = 0; i < nodes; i++)
        node_list[i] = graph->first + j->request.node + i;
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
    return e;
}

tenon_status serve_wants_partition(job *j)
{
    executable *e = read_partition(j);
    tenon_status status =
        e ? ASK_GUEST(j, MODE_PLAIN, NULL, wants_partition, &e->partition) : TENON_ERROR_MEMORY;
    free(e);
    return status;
}

tenon_status serve_compile(job *j)
{
    static const tenon_digest unnamed; /* the application knows which partition it is */
    executable *e = read_partition(j);
    if (!e)
        return TENON_ERROR_MEMORY;
    e->memory.cache = &weights;
    e->memory.partition = guest.host->store ? &unnamed : NULL;
    tenon_status status = ASK_GUEST(j, MODE_COMPILING, &e->memory, compile, &e->partition, &e->own);
    weights_end(&j->call, &guest, &e->memory, status);
    if (status != TENON_OK) {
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
        backend->release_executable ? ASK_GUEST(j, MODE_PLAIN, NULL, release_executable, e->own) : TENON_OK;
    weights_release(&j->call, &e->memory);
    free(e);
    return status;
}

static size_t span_count(const executable *e)
{
    return (size_t)e->partition.input_count + e->partition.output_count;
}

static void detach(tenon_block *mapped)
{
    if (!mapped->data)
        return;
    munmap(mapped->data, mapped->bytes);
    close(mapped->fd);
    mapped->data = NULL;
}

static void detach_all(const instance *in, tenon_block *blocks)
{
    for (size_t i = 0; i <= span_count(in->executable); i++)
        detach(&blocks[i]);
}

static session *join_session(job *j)
{
    session *joined = NULL;
    for (list *at = sessions.next; at != &sessions && !joined; at = at->next)
        if (CONTAINER_OF(at, session, link)->identity == j->call.context.session)
            joined = CONTAINER_OF(at, session, link);
    if (!joined) {
        if (!(joined = checked_calloc(&j->call, 1, sizeof *joined)))
            return NULL;
        joined->identity = j->call.context.session;
        list_append(&sessions, &joined->link);
    }
    joined->instance_count++;
    return joined;
}

static void free_instance(job *j, instance *in)
{
    detach_all(in, in->bound);
    detach_all(in, in->attached);
    if (in->session && --in->session->instance_count == 0) {
        session_blocks_free(&j->call, &in->session->blocks);
        block_free(&j->call, in->session->scratch);
        list_remove(&in->session->link);
        free(in->session);
    }
    free(in);
}

/* Partitions arrive one by one, so a session's scratch grows to the largest need. */
static tenon_status prepare(job *j, instance *in)
{
    session *s = in->session = join_session(j);
    if (!s)
        return TENON_ERROR_MEMORY;
    size_t needed = in->executable->memory.scratch_bytes;
    if (needed > (s->scratch ? s->scratch->public.bytes : 0)) {
        block *larger;
        TENON_TRY(block_allocate(&j->call, &guest, NULL, false, needed, &larger));
        block_free(&j->call, s->scratch);
        s->scratch = larger;
    }
    in->own = guest.backend.prepare ? NULL : in->executable->own;
    return guest.backend.prepare
               ? ASK_GUEST(j, MODE_PREPARING, &s->blocks, prepare, in->executable->own, &in->own)
               : TENON_OK;
}

tenon_status serve_prepare(job *j)
{
    const executable *e = subject(j);
    size_t spans = span_count(e);
    size_t head = tenon_align(sizeof(instance));
    instance *in = checked_calloc(&j->call, 1,
                                  head + 2 * (spans + 1) * sizeof(tenon_block) + spans * sizeof(tenon_span));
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
                              ? ASK_GUEST(j, MODE_PLAIN, NULL, release_instance, in->own)
                              : TENON_OK;
    free_instance(j, in);
    return status;
}

tenon_status serve_attach(job *j)
{
    tenon_block *mapped = &((instance *)subject(j))->attached[j->request.values[1]];
    size_t bytes = (size_t)j->request.values[2];
    bool is_writable = (fcntl(j->fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    void *data = mmap(NULL, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, j->fd, 0);
    if (data == MAP_FAILED)
        return FAIL(&j->call, TENON_ERROR_MEMORY, NULL, "the helper process cannot map a buffer: %s",
                    strerror(errno));
    detach(mapped);
    *mapped = (tenon_block){.size = sizeof *mapped, .fd = j->fd, .data = data, .bytes = bytes};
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
        backend->bind ? ASK_GUEST(j, MODE_PLAIN, NULL, bind, in->own, &in->bindings) : TENON_OK;
    detach_all(in, earlier);
    return status;
}

tenon_status serve_recover(job *j)
{
    tenon_health health = TENON_HEALTH_INTACT;
    tenon_status status = ASK_GUEST(j, MODE_PLAIN, NULL, recover, ((instance *)subject(j))->own, &health);
    j->results[0] = health;
    return status;
}

tenon_status serve_execute(job *j)
{
    instance *in = subject(j);
    in->bindings.profile = j->request.values[1];
    scratch_space scratch = {in->session->scratch, in->executable->memory.scratch_bytes, 0};
    return ASK_GUEST(j, MODE_EXECUTING, &scratch, execute, in->own, &in->bindings);
}
