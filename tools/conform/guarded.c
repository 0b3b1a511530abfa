#include "tools/conform/guarded.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/conform/child.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(guarded_memory_list, guarded_memory) all_guarded;

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

guarded_memory *guarded_new(size_t bytes, size_t alignment, size_t slack, const char *what)
{
    size_t page = page_bytes(), inner = (GUARD_BYTES + alignment + bytes + slack + page - 1) / page * page;
    char *mapping = mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + page, inner, PROT_READ | PROT_WRITE) != 0) {
        SKIP("there is no memory for %zu bytes of %s", bytes, what);
        shared->check.finished = true;
        _exit(EXIT_FAILURE);
    }
    guarded_memory *made = must_allocate(1, sizeof *made);
    *made = (guarded_memory){.bytes = bytes, .start = mapping + page, .end = mapping + page + inner};
    made->data = made->start + (inner - slack - bytes) / alignment * alignment;
    WRITE(made->what, "%s", what);
    memset(made->start, GUARD_BYTE, (size_t)(made->data - made->start));
    memset(made->data + bytes, GUARD_BYTE, (size_t)(made->end - made->data) - bytes);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&all_guarded, made, link);
    pthread_mutex_unlock(&lock);
    return made;
}

void guarded_free(guarded_memory *freed)
{
    if (!freed)
        return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(freed, link);
    pthread_mutex_unlock(&lock);
    munmap(freed->start - page_bytes(), (size_t)(freed->end - freed->start) + 2 * page_bytes());
    free(freed);
}

void guarded_seal(guarded_memory *sealed, const char *reason)
{
    sealed->sealed = reason;
    mprotect(sealed->start, (size_t)(sealed->end - sealed->start),
             reason ? PROT_NONE : PROT_READ | PROT_WRITE);
}

bool guards_are_intact(const char *start, const char *data, size_t bytes, const char *end, const char *what)
{
    while (start < data && (unsigned char)*start == GUARD_BYTE)
        start++;
    while (end > data + bytes && (unsigned char)end[-1] == GUARD_BYTE)
        end--;
    if (start < data)
        finding("it wrote up to %td bytes before the start of %s", data - start, what);
    if (end > data + bytes)
        finding("it wrote up to %td bytes past the end of %s, which has %zu. Check the bounds of its loops",
                end - data - (ptrdiff_t)bytes, what, bytes);
    return start == data && end == data + bytes;
}

bool guarded_is_intact(const guarded_memory *checked)
{
    return guards_are_intact(checked->start, checked->data, checked->bytes, checked->end, checked->what);
}

void guarded_explain(const void *address, char *text, size_t capacity)
{
    uintptr_t at = (uintptr_t)address;
    for (const guarded_memory *each = LIST_FIRST(&all_guarded); each; each = LIST_NEXT(each, link)) {
        if (at < (uintptr_t)each->start - page_bytes() || at >= (uintptr_t)each->end + page_bytes())
            continue;
        if (each->sealed)
            append_text(text, capacity, "touched %s %s", each->what, each->sealed);
        else if (at < (uintptr_t)each->data)
            append_text(text, capacity, "read or wrote before the start of %s", each->what);
        else
            append_text(text, capacity, "read or wrote past the end of %s. Nothing may be touched there",
                        each->what);
    }
}

static tenon_status allocate_guarded(void *self, tenon_call *call, tenon_block *block)
{
    (void)self, (void)call;
    guarded_memory *made = guarded_new(block->bytes, TENON_ALIGNMENT, GUARD_BYTES,
                                       "a block (weights, scratch or session memory)");
    /* The ABI does not promise zeroed blocks, so a plugin that relies on them must fail. */
    block->data = memset(made->data, GUARD_BYTE, block->bytes);
    block->handle = (uintptr_t)made;
    return TENON_OK;
}

static tenon_status free_guarded(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    guarded_memory *freed = (guarded_memory *)(uintptr_t)block->handle; // NOLINT(performance-no-int-to-ptr)
    guarded_is_intact(freed);
    guarded_free(freed);
    return TENON_OK;
}

const tenon_allocator guarded_allocator = {.size = sizeof guarded_allocator,
                                           .flags = TENON_ALLOCATOR_HOST_VISIBLE,
                                           .name = "guarded",
                                           .self = (void *)&guarded_allocator,
                                           .allocate = allocate_guarded,
                                           .free = free_guarded};
