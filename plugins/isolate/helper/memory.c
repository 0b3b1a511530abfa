/* The plugin's heap memory, allocators and blocks, counted against its memory_limit. */
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include "helper.h"

enum { MOST_ALLOCATORS = 16 };

typedef struct allocation {
    LIST_ENTRY(allocation) link;
    size_t bytes;
    alignas(max_align_t) char data[];
} allocation;

typedef struct named_allocator {
    tenon_allocator table;
    char name[64];
    bool is_registered;
} named_allocator;

static allocation_list heap;
static block_list blocks; /* from allocate_block() */
static named_allocator allocators[MOST_ALLOCATORS];
static uint32_t allocator_count;
static size_t charged;

static tenon_status out_of_memory(job *j, size_t bytes)
{
    return FAIL(j, TENON_ERROR_MEMORY, "the helper process is out of memory (%zu bytes were needed)", bytes);
}

void *take(job *j, size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        out_of_memory(j, bytes);
    return memory;
}

static tenon_status check_room(job *j, size_t bytes)
{
    uint64_t limit = (uint64_t)guest.order->memory_limit;
    if (bytes > SIZE_MAX / 2)
        return out_of_memory(j, bytes);
    if (!limit || (uint64_t)charged + bytes <= limit)
        return TENON_OK;
    return FAIL(j, TENON_ERROR_MEMORY,
                "'%s' holds %zu bytes, and %zu more would pass its memory_limit of %llu bytes",
                guest.setup->name, charged, bytes, (unsigned long long)limit);
}

static allocation *allocate(job *j, size_t count, size_t each)
{
    size_t bytes = each && count > SIZE_MAX / each ? SIZE_MAX : count * each;
    allocation *made = check_room(j, bytes) == TENON_OK ? take(j, sizeof *made + bytes) : NULL;
    if (made) {
        made->bytes = bytes;
        charged += bytes;
    }
    return made;
}

void *host_alloc(tenon_call *call, size_t count, size_t bytes)
{
    allocation *made = allocate(job_of(call), count, bytes);
    if (!made)
        return NULL;
    LIST_INSERT_HEAD(&heap, made, link);
    return made->data;
}

void *host_alloc_temporary(tenon_call *call, size_t count, size_t bytes)
{
    allocation *made = allocate(job_of(call), count, bytes);
    if (!made)
        return NULL;
    LIST_INSERT_HEAD(&job_of(call)->temporaries, made, link);
    return made->data;
}

void host_free(tenon_call *call, void *memory)
{
    (void)call;
    if (!memory)
        return;
    allocation *freed = (allocation *)((char *)memory - offsetof(allocation, data));
    LIST_REMOVE(freed, link);
    charged -= freed->bytes;
    free(freed);
}

/* Returns how many there were. */
static size_t free_from(allocation *first)
{
    size_t count = 0;
    for (allocation *next; first; first = next, count++) {
        next = LIST_NEXT(first, link);
        host_free(NULL, first->data);
    }
    return count;
}

void free_temporaries(job *j)
{
    free_from(LIST_FIRST(&j->temporaries));
}

void reclaim_heap(job *j, bool is_leak)
{
    size_t before = charged;
    size_t count = free_from(LIST_FIRST(&heap));
    if (count && is_leak)
        tenon_report(&j->call, TENON_SEVERITY_ERROR, TENON_ERROR_LEAK, NULL,
                     "'%s' leaked %zu bytes of heap memory in %zu allocation%s", guest.setup->name,
                     before - charged, count, count == 1 ? "" : "s");
}

/* Allocators */

static tenon_status heap_allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self;
    block->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    return block->data ? TENON_OK : out_of_memory(job_of(call), block->bytes);
}

static tenon_status heap_free(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    free(block->data);
    return TENON_OK;
}

static const named_allocator heap_allocator = {
    .table = {.self = (void *)&heap_allocator, .allocate = heap_allocate, .free = heap_free}, .name = "heap"};

/* NULL means the first. */
static named_allocator *find_own(const char *name)
{
    for (named_allocator *each = allocators; each < allocators + allocator_count; each++)
        if (each->is_registered && (!name || strcmp(each->name, name) == 0))
            return each;
    return NULL;
}

/* Another plugin's allocator is out of reach here. If the `allocator` key names one, it serves the session's
 * arena alone. */
static const named_allocator *resolve(const char *name)
{
    const char *wanted = name ? name : guest.order->allocator;
    size_t length = strlen(guest.setup->name);
    const char *own = strncmp(wanted, guest.setup->name, length) == 0 ? wanted + length : wanted;
    if (strcmp(wanted, "heap") == 0)
        return &heap_allocator;
    const named_allocator *found = *own == '.' ? find_own(own + 1) : !*own ? find_own(NULL) : NULL;
    if (found || name)
        return found;
    return find_own(NULL) ? find_own(NULL) : &heap_allocator;
}

tenon_status host_register_allocator(tenon_call *call, const tenon_allocator *given)
{
    job *j = job_of(call);
    TENON_TRY(require(j, guest.is_opening, "register_allocator", "while opening"));
    if (allocator_count == MOST_ALLOCATORS)
        return FAIL(j, TENON_ERROR_LIMIT, "an isolated plugin may register at most %d allocators",
                    MOST_ALLOCATORS);
    named_allocator *added = &allocators[allocator_count];
    const tenon_allocator *table = &added->table;
    copy_sized(&added->table, sizeof added->table, given);
    if (!table->name || !*table->name || strlen(table->name) >= sizeof added->name || !table->allocate ||
        !table->free)
        return FAIL(j, TENON_ERROR_PLUGIN,
                    "an allocator needs a name of 1 to 63 bytes, `allocate` and `free`");
    if (find_own(table->name))
        return FAIL(j, TENON_ERROR_PLUGIN, "an allocator named '%s' is registered already", table->name);
    snprintf(added->name, sizeof added->name, "%s", table->name);
    added->is_registered = true;
    allocator_count++;
    return TENON_OK;
}

tenon_status host_unregister_allocator(tenon_call *call, const char *name)
{
    named_allocator *found = name ? find_own(name + (*name == '.')) : NULL;
    if (found)
        found->is_registered = false;
    if (found || job_of(call)->request.kind == ASK_CLOSE)
        return TENON_OK;
    return FAIL(job_of(call), TENON_ERROR_ARGUMENT, "the caller has registered no allocator named '%s'",
                name ? name : "");
}

/* Blocks */

tenon_status block_allocate(job *j, const char *allocator, size_t bytes, held_block **result)
{
    const named_allocator *from = resolve(allocator);
    if (!from)
        return FAIL(j, TENON_ERROR_CONFIG,
                    "allocator '%s' is not in the helper process, which has only the plugin's "
                    "own and heap",
                    allocator);
    bytes = bytes ? bytes : 1;
    TENON_TRY(check_room(j, bytes));
    held_block *made = take(j, sizeof *made);
    if (!made)
        return TENON_ERROR_MEMORY;
    made->public =
        (tenon_block){.size = sizeof made->public, .fd = -1, .owner = from->table.self, .bytes = bytes};
    made->from = from;
    tenon_status status = from->table.allocate(from->table.self, &j->call, &made->public);
    if (status != TENON_OK) {
        free(made);
        return status;
    }
    made->public.bytes = bytes;
    charged += bytes;
    *result = made;
    return TENON_OK;
}

static tenon_status give_back(job *j, held_block *block)
{
    const tenon_allocator *table = &block->from->table;
    tenon_status status = table->free(table->self, &j->call, &block->public);
    charged -= block->public.bytes;
    free(block->key);
    free(block);
    return status;
}

void block_free(job *j, held_block *block)
{
    job side;
    begin_side_job(&side, j);
    end_side_job(&side, block ? give_back(&side, block) : TENON_OK);
}

tenon_status host_allocate_block(tenon_call *call, const char *allocator, size_t bytes,
                                 const tenon_block **block)
{
    held_block *made;
    *block = NULL;
    TENON_TRY(block_allocate(job_of(call), allocator, bytes, &made));
    LIST_INSERT_HEAD(&blocks, made, link);
    *block = &made->public;
    return TENON_OK;
}

tenon_status host_free_block(tenon_call *call, const tenon_block *block)
{
    held_block *freed = LIST_FIRST(&blocks);
    while (freed && &freed->public != block)
        freed = LIST_NEXT(freed, link);
    if (!freed)
        return require(job_of(call), !block, "free_block", "on a live block from allocate_block()");
    LIST_REMOVE(freed, link);
    return give_back(job_of(call), freed);
}

void reclaim_blocks(job *j, bool is_leak)
{
    for (held_block *left; (left = LIST_FIRST(&blocks));) {
        if (is_leak)
            tenon_report(&j->call, TENON_SEVERITY_ERROR, TENON_ERROR_LEAK, NULL,
                         "'%s' leaked a block of %zu bytes from allocator '%s'", guest.setup->name,
                         left->public.bytes, left->from->name);
        LIST_REMOVE(left, link); // NOLINT(clang-analyzer-unix.Malloc): it loses track of the list's head
        block_free(j, left);
    }
    while (allocator_count) {
        const tenon_allocator *table = &allocators[--allocator_count].table;
        job side;
        begin_side_job(&side, j);
        end_side_job(&side, table->destroy ? table->destroy(table->self, &side.call) : TENON_OK);
    }
}
