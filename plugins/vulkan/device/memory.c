/* The two allocators, and importing memory that is not theirs. A device may allow only 4096 allocations, each
 * of whole pages, so blocks are suballocated from larger chunks. */
#include <fcntl.h>
#include <unistd.h>

#include "plugins/common/mappings.h"
#include "plugins/vulkan/device/gpu.h"

enum { MIN_CHUNK = 256 << 10, MAX_CHUNK = 16 << 20 };

typedef struct suballocation {
    struct suballocation *next; /* in order of offset; the gaps are free */
    struct chunk *chunk;
    size_t offset;
    size_t bytes;
    bool is_applications; /* it is a buffer from tenon_buffer_allocate() */
} suballocation;

typedef struct chunk {
    LIST_ENTRY(chunk) link;
    allocation allocation;
    size_t bytes;
    suballocation *suballocations;
} chunk;

void free_allocation(gpu *g, allocation *a)
{
    if (a->data)
        mapping_untrack(a->data);
    DESTROY(g, Buffer, a->buffer);
    if (a->memory && !g->abandoned)
        g->vk.FreeMemory(g->device, a->memory, NULL);
    *a = (allocation){0};
}

/* Drivers list the better types first. Gives -1 if none has the flags that are needed. */
int find_memory_type(const gpu *g, uint32_t allowed, VkMemoryPropertyFlags needed,
                     VkMemoryPropertyFlags preferred)
{
    int found = -1;
    for (uint32_t i = 0; i < g->memory.memoryTypeCount; i++) {
        VkMemoryPropertyFlags flags = g->memory.memoryTypes[i].propertyFlags;
        if (!(allowed >> i & 1) || (flags & needed) != needed)
            continue;
        if ((flags & preferred) == preferred)
            return (int)i;
        found = found < 0 ? (int)i : found;
    }
    return found;
}

static tenon_status allocate_memory(const heap *h, tenon_call *call, size_t bytes, allocation *a)
{
    gpu *g = h->gpu;
    VkBufferCreateInfo buffer = buffer_info(bytes, NULL);
    CREATE(g, call, Buffer, &buffer, a->buffer);
    VkMemoryRequirements needs;
    g->vk.GetBufferMemoryRequirements(g->device, a->buffer, &needs);
    int type =
        h->host_visible
            ? find_memory_type(g, needs.memoryTypeBits, HOST_COHERENT, VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
            : find_memory_type(g, needs.memoryTypeBits, 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    if (type < 0)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "the device has no memory that suits a buffer");
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = needs.size,
                                 .memoryTypeIndex = (uint32_t)type};
    VkDeviceMemory memory;
    TENON_TRY(VULKAN(g, call, AllocateMemory, g->device, &info, NULL, &memory));
    a->memory = memory;
    TENON_TRY(VULKAN(g, call, BindBufferMemory, g->device, a->buffer, memory, 0));
    if (!h->host_visible)
        return TENON_OK;
    TENON_TRY(VULKAN(g, call, MapMemory, g->device, memory, 0, VK_WHOLE_SIZE, 0, &a->data));
    return mapping_track(a->data, bytes, -1) ? TENON_OK
                                             : tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory");
}

static bool place_in_chunk(chunk *c, suballocation *p)
{
    size_t start = 0;
    suballocation **link = &c->suballocations;
    for (; *link && (*link)->offset - start < p->bytes; link = &(*link)->next)
        start = (*link)->offset + (*link)->bytes;
    if (!*link && c->bytes - start < p->bytes)
        return false;
    *p = (suballocation){.next = *link, .chunk = c, .offset = start, .bytes = p->bytes};
    *link = p;
    return true;
}

static tenon_status find_room(heap *h, tenon_call *call, suballocation *p)
{
    size_t total = 0;
    for (chunk *c = LIST_FIRST(&h->chunks); c; c = LIST_NEXT(c, link)) {
        if (place_in_chunk(c, p))
            return TENON_OK;
        total += c->bytes;
    }
    chunk *c = call->host->alloc(call, 1, sizeof *c);
    if (!c)
        return TENON_ERROR_MEMORY;
    /* A chunk is 1/64 of the heap so far, so that there are few and little is unused at their ends. The sizes
     * were lowered to cut resident memory on lavapipe. */
    size_t usual = roundup(MIN(MAX(total / 64, MIN_CHUNK), MAX_CHUNK), MIN_CHUNK);
    size_t whole_pages = roundup(p->bytes, (size_t)sysconf(_SC_PAGESIZE));
    c->bytes = p->bytes > usual / 2 ? MIN(whole_pages, h->gpu->caps.allocation_bytes) : usual;
    /* Vulkan aligns a mapping to at least 64 bytes, which is TENON_ALIGNMENT. */
    tenon_status status = allocate_memory(h, call, c->bytes, &c->allocation);
    if (status != TENON_OK) {
        free_allocation(h->gpu, &c->allocation);
        call->host->free(call, c);
        return status;
    }
    LIST_INSERT_HEAD(&h->chunks, c, link);
    *p = (suballocation){.chunk = c, .bytes = p->bytes};
    c->suballocations = p;
    return TENON_OK;
}

static tenon_status allocate_block(void *self, tenon_call *call, tenon_block *block)
{
    heap *h = self;
    TENON_TRY(need_device(h->gpu, call));
    if (block->bytes > h->gpu->caps.allocation_bytes - MAX_ALIGNMENT)
        return tenon_fail(call, TENON_ERROR_LIMIT, NULL,
                          "%zu bytes are more than the device allocates at once (%zu)", block->bytes,
                          h->gpu->caps.allocation_bytes);
    suballocation *p = call->host->alloc(call, 1, sizeof *p);
    if (!p)
        return TENON_ERROR_MEMORY;
    p->bytes = roundup(block->bytes, MAX_ALIGNMENT);
    pthread_mutex_lock(&h->lock);
    tenon_status status = find_room(h, call, p);
    pthread_mutex_unlock(&h->lock);
    if (status != TENON_OK) {
        call->host->free(call, p);
        return status;
    }
    /* A session gets its arenas in the compile phase. The run phase is that of the application's calls, and
     * of ports that grow. */
    p->is_applications = call->phase == TENON_PHASE_RUN;
    block->handle = (uintptr_t)p;
    block->data = h->host_visible ? (char *)p->chunk->allocation.data + p->offset : NULL;
    block->fd = -1;
    return TENON_OK;
}

static suballocation *suballocation_of(const tenon_block *block)
{
    return (suballocation *)(uintptr_t)block->handle; // NOLINT(performance-no-int-to-ptr)
}

bool is_own_block(const gpu *g, const tenon_block *block)
{
    return block->owner == &g->heaps[0] || block->owner == &g->heaps[1];
}

bool is_applications_block(const gpu *g, const tenon_block *block)
{
    return is_own_block(g, block) && suballocation_of(block)->is_applications;
}

static tenon_status free_block(void *self, tenon_call *call, const tenon_block *block)
{
    heap *h = self;
    suballocation *p = suballocation_of(block);
    chunk *c = p->chunk;
    pthread_mutex_lock(&h->lock);
    suballocation **link = &c->suballocations;
    while (*link != p)
        link = &(*link)->next;
    *link = p->next;
    if (!c->suballocations) {
        LIST_REMOVE(c, link);
        free_allocation(h->gpu, &c->allocation);
        call->host->free(call, c);
    }
    pthread_mutex_unlock(&h->lock);
    call->host->free(call, p);
    return TENON_OK;
}

tenon_status register_heaps(gpu *g, tenon_call *call)
{
    for (int visible = 0; visible < 2; visible++) {
        g->heaps[visible] = (heap){g, visible, PTHREAD_MUTEX_INITIALIZER, {NULL}};
        tenon_allocator allocator = {.size = sizeof allocator,
                                     .flags = visible ? TENON_ALLOCATOR_HOST_VISIBLE : 0,
                                     .name = visible ? "host" : "device",
                                     .self = &g->heaps[visible],
                                     .allocate = allocate_block,
                                     .free = free_block};
        TENON_TRY(call->host->register_allocator(call, &allocator));
    }
    return TENON_OK;
}

bool locate_span(gpu *g, const tenon_span *span, region *where, allocation *import)
{
    where->bytes = roundup(span->bytes, QUAD_BYTES);
    if (is_own_block(g, span->block)) {
        const suballocation *p = suballocation_of(span->block);
        where->buffer = p->chunk->allocation.buffer;
        where->offset = p->offset + span->offset;
        return where->offset % g->caps.alignment == 0;
    }
    bool reached = import_dma_buf(g, span, where, import);
    if (!reached) {
        free_allocation(g, import);
        reached = import_pointer(g, span, where, import);
    }
    if (!reached)
        free_allocation(g, import);
    where->buffer = import->buffer;
    return reached;
}

tenon_status locate_block(gpu *g, tenon_call *call, const tenon_block *block, region *where,
                          allocation *import)
{
    tenon_span whole = {block, 0, block->bytes};
    if (!locate_span(g, &whole, where, import))
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the device cannot import the memory of the allocator that `allocator` names");
    return TENON_OK;
}

tenon_status allocate_visible(gpu *g, tenon_call *call, size_t bytes, const tenon_block **block,
                              region *where)
{
    allocation none = {0};
    if (!*block)
        TENON_TRY(call->host->allocate_block(call, ".host", bytes, block));
    return locate_block(g, call, *block, where, &none);
}
