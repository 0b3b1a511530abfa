/* The allocators. A device may allow only 4096 allocations, each of whole pages, so blocks are suballocated
 * from larger chunks. */
#include <stdlib.h>
#include <unistd.h>

#include "plugins/common/mappings.h"
#include "plugins/vulkan/device/gpu.h"

enum { MIN_CHUNK = 256 << 10, MAX_CHUNK = 16 << 20 };

typedef struct suballocation {
    struct suballocation *next; /* in order of offset; the gaps are free */
    struct chunk *chunk;
    size_t offset;
    size_t bytes;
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

/* Drivers list the better types first. */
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

/* Flushing cached memory costs far less than reading uncached memory. */
static int find_visible_type(const gpu *g, uint32_t allowed)
{
    int type = find_memory_type(g, allowed, HOST_CACHED, HOST_COHERENT);
    return type >= 0 ? type : find_memory_type(g, allowed, HOST_COHERENT, 0);
}

static tenon_status allocate_memory(const heap *h, tenon_call *call, size_t bytes, allocation *a)
{
    gpu *g = h->gpu;
    VkBufferCreateInfo buffer = buffer_info(bytes, NULL);
    CREATE(g, call, Buffer, &buffer, a->buffer);
    VkMemoryRequirements needs;
    g->vk.GetBufferMemoryRequirements(g->device, a->buffer, &needs);
    int type = h->host_visible
                   ? find_visible_type(g, needs.memoryTypeBits)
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
    a->needs_flushes = !(g->memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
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

static suballocation *suballocation_of(const tenon_block *block)
{
    return (suballocation *)(uintptr_t)block->handle; // NOLINT(performance-no-int-to-ptr)
}

bool is_own_block(const gpu *g, const tenon_block *block)
{
    return block->owner == &g->heaps[0] || block->owner == &g->heaps[1] ||
           (block->owner == g && block->handle);
}

/* An atom is at most MAX_ALIGNMENT, so the range stays within the block's suballocation. */
static bool find_incoherent_range(const gpu *g, tenon_span span, VkMappedMemoryRange *range)
{
    if (!span.bytes || !is_own_block(g, span.block))
        return false;
    const suballocation *p = suballocation_of(span.block);
    if (!p->chunk->allocation.needs_flushes)
        return false;
    size_t atom = g->properties.limits.nonCoherentAtomSize;
    size_t start = (p->offset + span.offset) / atom * atom;
    *range = (VkMappedMemoryRange){.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
                                   .memory = p->chunk->allocation.memory,
                                   .offset = start,
                                   .size = roundup(p->offset + span.offset + span.bytes, atom) - start};
    return true;
}

tenon_status flush_span(gpu *g, tenon_call *call, tenon_span span)
{
    VkMappedMemoryRange range;
    if (!find_incoherent_range(g, span, &range))
        return TENON_OK;
    return VULKAN(g, call, FlushMappedMemoryRanges, g->device, 1, &range);
}

tenon_status invalidate_span(gpu *g, tenon_call *call, tenon_span span)
{
    VkMappedMemoryRange range;
    if (!find_incoherent_range(g, span, &range))
        return TENON_OK;
    return VULKAN(g, call, InvalidateMappedMemoryRanges, g->device, 1, &range);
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

static bool is_too_large(const gpu *g, const tenon_block *block)
{
    return block->bytes > g->caps.allocation_bytes - MAX_ALIGNMENT;
}

static tenon_status allocate_block(void *self, tenon_call *call, tenon_block *block)
{
    heap *h = self;
    TENON_TRY(need_device(h->gpu, call));
    if (is_too_large(h->gpu, block))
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
    block->handle = (uintptr_t)p;
    block->data = h->host_visible ? (char *)p->chunk->allocation.data + p->offset : NULL;
    block->fd = -1;
    /* What the host wrote for the memory's last owner must not land later, on top of what the device writes.
     */
    status = flush_span(h->gpu, call, whole_block(block));
    if (status != TENON_OK)
        free_block(h, call, block);
    return status;
}

/* For tensors that CPU kernels and the application read. Where the host would read the device's memory
 * uncached, as on a Raspberry Pi, they are on the heap and have no handle. So is one that is too large for
 * the device, since its nodes will fall back. */
static tenon_status allocate_cached(void *self, tenon_call *call, tenon_block *block)
{
    gpu *g = self;
    TENON_TRY(need_device(g, call));
    if (g->caps.host_cached && !is_too_large(g, block))
        return allocate_block(&g->heaps[1], call, block);
    block->handle = 0;
    block->fd = -1;
    if (posix_memalign(&block->data, TENON_ALIGNMENT, block->bytes))
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory for %zu bytes", block->bytes);
    return TENON_OK;
}

static tenon_status free_cached(void *self, tenon_call *call, const tenon_block *block)
{
    gpu *g = self;
    if (block->handle)
        return free_block(&g->heaps[1], call, block);
    free(block->data);
    return TENON_OK;
}

/* The core keeps the partitions' inputs and outputs in the first that is host-visible. */
tenon_status register_heaps(gpu *g, tenon_call *call)
{
    const uint32_t size = sizeof(tenon_allocator);
    const tenon_allocator allocators[] = {
        {size, 0, "device", &g->heaps[0], allocate_block, free_block, NULL},
        {size, TENON_ALLOCATOR_HOST_VISIBLE, "cached", g, allocate_cached, free_cached, NULL},
        {size, TENON_ALLOCATOR_HOST_VISIBLE, "host", &g->heaps[1], allocate_block, free_block, NULL}};
    for (int visible = 0; visible < 2; visible++)
        g->heaps[visible] = (heap){g, visible, PTHREAD_MUTEX_INITIALIZER, {NULL}};
    for (size_t i = 0; i < sizeof allocators / sizeof *allocators; i++)
        TENON_TRY(call->host->register_allocator(call, &allocators[i]));
    return TENON_OK;
}

const char *locate_span(gpu *g, const tenon_span *span, bool is_input, region *where, allocation *import)
{
    where->bytes = roundup(span->bytes, QUAD_BYTES);
    if (!is_own_block(g, span->block))
        return import_span(g, span, is_input, where, import);
    const suballocation *p = suballocation_of(span->block);
    where->buffer = p->chunk->allocation.buffer;
    where->offset = p->offset + span->offset;
    return where->offset % g->caps.alignment ? misaligned : NULL;
}

tenon_status locate_block(gpu *g, tenon_call *call, const tenon_block *block, region *where,
                          allocation *import)
{
    tenon_span whole = whole_block(block);
    const char *obstacle = locate_span(g, &whole, false, where, import);
    if (obstacle)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the device cannot import the memory of the allocator that `allocator` names: %s",
                          obstacle);
    return TENON_OK;
}

tenon_status allocate_visible(gpu *g, tenon_call *call, size_t bytes, const tenon_block **block,
                              region *where)
{
    allocation none = {0};
    if (*block && (*block)->bytes < bytes) {
        call->host->free_block(call, *block);
        *block = NULL;
    }
    if (!*block)
        TENON_TRY(call->host->allocate_block(call, ".host", bytes, block));
    return locate_block(g, call, *block, where, &none);
}
