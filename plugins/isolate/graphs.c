/* Copies of graphs, and the executables that the helper compiles from them. */
#include <fcntl.h>
#include <unistd.h>

#include "image.h"
#include "objects.h"
#include "shared.h"

static graph_copy *find_open(remote *r, const tenon_graph *graph)
{
    graph_copy *copy = LIST_FIRST(&r->open_graphs);
    while (copy && copy->graph != graph)
        copy = LIST_NEXT(copy, link);
    return copy;
}

static tenon_status create_copy(remote *r, tenon_call *call, const tenon_graph *graph, graph_copy **result)
{
    graph_copy *copy =
        call->host->alloc(call, 1, sizeof *copy + graph->tensor_count * (sizeof(void *) + sizeof(size_t)));
    if (!copy)
        return TENON_ERROR_MEMORY;
    copy->graph = graph;
    copy->references = 1;
    copy->tensor_count = graph->tensor_count;
    copy->value_offsets = (size_t *)(copy->sent + graph->tensor_count);
    tenon_status status = constants_take(r, call, copy);
    if (status == TENON_OK)
        status = image_of_graph(call, graph, copy->value_offsets, &copy->fd);
    if (status != TENON_OK) {
        constants_end(copy);
        constants_drop(r, call, copy);
        call->host->free(call, copy);
        return status;
    }
    (void)fcntl(copy->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL); /* only a guard against a faulty helper */
    LIST_INSERT_HEAD(&r->open_graphs, copy, link);
    *result = copy;
    return TENON_OK;
}

static tenon_status map_copy(remote *r, tenon_call *call, graph_copy *copy)
{
    if (is_live(r, copy->handle))
        return TENON_OK;
    exchange map = {.kind = ASK_MAP_IMAGE, .fd = &copy->fd};
    TENON_TRY(constants_map(r, call, copy, &map.payload));
    TENON_TRY(remote_ask(r, call, &map));
    copy->handle = (handle){map.values[0], r->generation};
    return TENON_OK;
}

tenon_status graph_copy_open(remote *r, tenon_call *call, const tenon_graph *graph, graph_copy **result)
{
    TENON_TRY(remote_revive(r, call));
    if (!(*result = find_open(r, graph)))
        TENON_TRY(create_copy(r, call, graph, result));
    return map_copy(r, call, *result);
}

static void drop_copy(remote *r, tenon_call *call, graph_copy *copy)
{
    if (--copy->references)
        return;
    ask_aside(r, call, ASK_UNMAP_IMAGE, copy->handle);
    constants_drop(r, call, copy);
    close(copy->fd);
    call->host->free(call, copy);
}

void graph_copy_end(remote *r, tenon_call *call, const tenon_graph *graph)
{
    graph_copy *copy = find_open(r, graph);
    if (!copy)
        return;
    LIST_REMOVE(copy, link);
    ask_aside(r, call, ASK_END_GRAPH, copy->handle);
    constants_end(copy);
    drop_copy(r, call, copy);
}

static tenon_status describe_partition(tenon_call *call, message_kind kind, const executable *e, exchange *x)
{
    const tenon_partition *part = e->partition;
    size_t count = port_count(part);
    uint32_t *ids = call->host->alloc_temporary(call, count, sizeof *ids);
    if (!ids)
        return TENON_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++)
        ids[i] = (i < part->input_count ? part->inputs[i] : part->outputs[i - part->input_count])->id;
    *x = about_partition(kind, e, e->copy->handle);
    x->values[1] = part->node_count;
    x->values[2] = part->input_count;
    x->payload = (piece){ids, count * sizeof *ids};
    x->has_stand_in = &e->copy->has_stand_in;
    return TENON_OK;
}

tenon_status partition_is_wanted(remote *r, tenon_call *call, const tenon_partition *partition)
{
    executable unmade = {.partition = partition};
    exchange question;
    TENON_TRY(graph_copy_open(r, call, partition->graph, &unmade.copy));
    TENON_TRY(describe_partition(call, ASK_WANTS_PARTITION, &unmade, &question));
    return remote_ask(r, call, &question);
}

tenon_status executable_revive(remote *r, tenon_call *call, executable *e)
{
    if (is_live(r, e->handle))
        return TENON_OK;
    TENON_TRY(map_copy(r, call, e->copy));
    exchange compile;
    TENON_TRY(describe_partition(call, ASK_COMPILE, e, &compile));
    compile.is_repeat = e->handle.generation != 0;
    TENON_TRY(remote_ask(r, call, &compile));
    e->handle = (handle){compile.values[0], r->generation};
    return TENON_OK;
}

tenon_status executable_create(remote *r, tenon_call *call, const tenon_partition *partition, void **result)
{
    graph_copy *copy;
    TENON_TRY(graph_copy_open(r, call, partition->graph, &copy));
    executable *e = call->host->alloc(call, 1, sizeof *e);
    if (!e)
        return TENON_ERROR_MEMORY;
    *e = (executable){.copy = copy, .partition = partition};
    tenon_status status = executable_revive(r, call, e);
    if (status != TENON_OK) {
        call->host->free(call, e);
        return status;
    }
    copy->references++;
    for (uint32_t i = 0; i < partition->node_count; i++)
        for (uint32_t j = 0; j < partition->nodes[i]->input_count; j++)
            if (partition->nodes[i]->inputs[j] && copy->sent[partition->nodes[i]->inputs[j]->id])
                copy->sent[partition->nodes[i]->inputs[j]->id]->is_needed = true;
    *result = e;
    return TENON_OK;
}

tenon_status executable_read_constant(tenon_call *call, const executable *e, const tenon_tensor *constant,
                                      void *data)
{
    const sent_constant *sent = e->copy->sent[constant->id];
    size_t offset = sent ? sent->offset : e->copy->value_offsets[constant->id];
    int fd = sent ? sent->file->fd : e->copy->fd;
    for (size_t got = 0; got < constant->bytes;) {
        ssize_t moved = pread(fd, (char *)data + got, constant->bytes - got, (off_t)(offset + got));
        if (moved <= 0)
            return fail_with_errno(call, "read the partition's sealed copy");
        got += (size_t)moved;
    }
    return TENON_OK;
}

tenon_status executable_destroy(remote *r, tenon_call *call, executable *e)
{
    exchange release = about_partition(ASK_RELEASE_EXECUTABLE, e, e->handle);
    tenon_status status = is_live(r, e->handle) ? remote_ask(r, call, &release) : TENON_OK;
    drop_copy(r, call, e->copy);
    call->host->free(call, e);
    return status;
}
