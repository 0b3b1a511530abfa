/* Files of large constants. A graph gets one for those that its model has not sent yet, and refers to the
 * earlier files for the rest. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image.h"
#include "objects.h"
#include "shared.h"

static int by_id(const void *a, const void *b)
{
    uint64_t first = ((const sent_constant *)a)->id, second = ((const sent_constant *)b)->id;
    return (first > second) - (first < second);
}

/* The newest file comes first, so a constant that was dropped is found only if it has not been sent again. */
static sent_constant *find_sent(const remote *r, const void *model, const tenon_tensor *tensor)
{
    sent_constant *found = NULL;
    for (constant_file *file = LIST_FIRST(&r->constant_files); file && !found; file = LIST_NEXT(file, link))
        if (model && file->model == model && tensor->constant_id)
            found = bsearch(&(sent_constant){.id = tensor->constant_id}, file->constants, file->count,
                            sizeof *found, by_id);
    return found && found->bytes == tensor->bytes ? found : NULL;
}

static void take(graph_copy *copy, uint32_t id, sent_constant *sent)
{
    copy->sent[id] = sent;
    sent->file->references++;
    sent->file->open_references++;
}

/* The file starts with zeros, which make it an image without pointers. */
static tenon_status write_file(tenon_call *call, constant_file *file, const tenon_graph *graph)
{
    tenon_block block = {.bytes = tenon_align(sizeof(image_header))};
    for (sent_constant *each = file->constants; each < file->constants + file->count; each++) {
        if (each->bytes > SIZE_MAX / 2 - block.bytes)
            return tenon_fail(call, TENON_ERROR_LIMIT, NULL,
                              "the model is too large to copy to a helper process");
        each->offset = block.bytes;
        block.bytes += tenon_align(each->bytes);
    }
    TENON_TRY(shared_create_file(call, &block));
    for (const sent_constant *each = file->constants; each < file->constants + file->count; each++)
        memcpy((char *)block.data + each->offset, graph->tensors[each->tensor]->data, each->bytes);
    munmap(block.data, block.bytes);
    file->fd = block.fd;
    return TENON_OK;
}

static size_t offset_in(const tenon_block *cached, const tenon_tensor *tensor)
{
    return (uintptr_t)tensor->data - (uintptr_t)cached->data;
}

static tenon_status refer_to_cache(tenon_call *call, constant_file *file, const tenon_graph *graph,
                                   const tenon_block *cached)
{
    for (sent_constant *each = file->constants; each < file->constants + file->count; each++) {
        each->offset = offset_in(cached, graph->tensors[each->tensor]);
        each->is_needed = true;
    }
    file->is_cached = file->is_sealed = true;
    file->fd = fcntl(cached->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return file->fd >= 0 ? TENON_OK : fail_with_errno(call, "keep the cache's file open");
}

/* With `cached`, only one that lies there counts. */
static bool is_unsent(const graph_copy *copy, uint32_t id, const tenon_block *cached)
{
    const tenon_tensor *tensor = copy->graph->tensors[id];
    return tensor && tensor->data && lies_apart(tensor) && !copy->sent[id] &&
           (!cached || offset_in(cached, tensor) < cached->bytes);
}

static tenon_status send_the_rest(remote *r, tenon_call *call, graph_copy *copy, const tenon_block *cached)
{
    const tenon_graph *graph = copy->graph;
    uint32_t count = 0;
    for (uint32_t id = 0; id < graph->tensor_count; id++)
        count += is_unsent(copy, id, cached);
    if (!count)
        return TENON_OK;
    constant_file *file = call->host->alloc(call, 1, sizeof *file + count * sizeof *file->constants);
    if (!file)
        return TENON_ERROR_MEMORY;
    file->model = call->model;
    /* One that was dropped and is asked for again belongs to a model that compiles for each shape. */
    for (uint32_t id = 0; id < graph->tensor_count; id++)
        if (is_unsent(copy, id, cached))
            file->constants[file->count++] =
                (sent_constant){.file = file,
                                .id = graph->tensors[id]->constant_id,
                                .bytes = graph->tensors[id]->bytes,
                                .tensor = id,
                                .is_needed = find_sent(r, call->model, graph->tensors[id]) != NULL};
    qsort(file->constants, file->count, sizeof *file->constants, by_id);
    tenon_status status = cached ? refer_to_cache(call, file, graph, cached) : write_file(call, file, graph);
    if (status != TENON_OK) {
        call->host->free(call, file);
        return status;
    }
    LIST_INSERT_HEAD(&r->constant_files, file, link);
    for (sent_constant *each = file->constants; each < file->constants + file->count; each++)
        take(copy, each->tensor, each);
    return TENON_OK;
}

tenon_status constants_take(remote *r, tenon_call *call, graph_copy *copy)
{
    for (uint32_t id = 0; id < copy->tensor_count; id++) {
        sent_constant *sent =
            is_unsent(copy, id, NULL) ? find_sent(r, call->model, copy->graph->tensors[id]) : NULL;
        if (sent && (sent->is_needed || !sent->file->is_sealed))
            take(copy, id, sent);
    }
    const tenon_block *cached = call->host->kept_constants(call);
    TENON_TRY(cached ? send_the_rest(r, call, copy, cached) : TENON_OK);
    return send_the_rest(r, call, copy, NULL);
}

tenon_status constants_map(remote *r, tenon_call *call, const graph_copy *copy, piece *places)
{
    constant_place *list = call->host->alloc_temporary(call, copy->tensor_count, sizeof *list), *next = list;
    if (!list)
        return TENON_ERROR_MEMORY;
    for (uint32_t id = 0; id < copy->tensor_count; id++) {
        if (!copy->sent[id])
            continue;
        constant_file *file = copy->sent[id]->file;
        exchange map = {.kind = ASK_MAP_IMAGE, .values = {file->is_cached}, .fd = &file->fd};
        if (!is_live(r, file->handle)) {
            TENON_TRY(remote_ask(r, call, &map));
            file->handle = (handle){map.values[0], r->generation};
        }
        *next++ = (constant_place){id, file->handle.value, copy->sent[id]->offset};
    }
    *places = (piece){list, (size_t)(next - list) * sizeof *list};
    return TENON_OK;
}

/* Both only save memory or guard against a faulty helper, so their errors are ignored. */
static void trim_and_seal(constant_file *file)
{
    for (const sent_constant *each = file->constants; each < file->constants + file->count; each++)
        if (!each->is_needed)
            (void)fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)each->offset,
                            (off_t)each->bytes);
    (void)fcntl(file->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL);
    file->is_sealed = true;
}

void constants_end(const graph_copy *copy)
{
    for (uint32_t id = 0; id < copy->tensor_count; id++)
        if (copy->sent[id] && !--copy->sent[id]->file->open_references && !copy->sent[id]->file->is_sealed)
            trim_and_seal(copy->sent[id]->file);
}

void constants_drop(remote *r, tenon_call *call, const graph_copy *copy)
{
    for (uint32_t id = 0; id < copy->tensor_count; id++) {
        constant_file *file = copy->sent[id] ? copy->sent[id]->file : NULL;
        if (!file || --file->references)
            continue;
        LIST_REMOVE(file, link);
        ask_aside(r, call, ASK_UNMAP_IMAGE, file->handle);
        close(file->fd);
        call->host->free(call, file);
    }
}
