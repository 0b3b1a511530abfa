/* Who owns the bytes of constants, when they go, and how much work may be spent on making them. */
#ifndef TENON_CORE_CONSTANT_H
#define TENON_CORE_CONSTANT_H

#include "core/base/pages.h"
#include "core/graph/graph.h"
#include "core/host/plugin.h"

/* A range of a file's snapshot that blobs borrow from. Its pages go with the last of them. */
typedef struct extent {
    const void *data;
    size_t bytes;
    uint32_t references;
} extent;

/* The bytes of a constant or of a state's first value, shared by a model's graphs under its compile lock. */
typedef struct blob {
    uint32_t references;
    void *owned;    /* NULL while it is borrowed */
    extent *extent; /* that it is borrowed from, or NULL */
    const void *data;
    size_t bytes;
    plugin *maker;      /* whose memory_limit the owned bytes count against, or NULL */
    size_t archived_at; /* see core/model/archive.c */
} blob;

/* Gives the tensor new bytes of its own, and returns them. `maker` may be NULL, here and below. */
void *constant_allocate(call *c, tensor *constant, plugin *maker);
/* `from` is NULL until the import has ended, and for bytes that are not a file's. */
tenon_status constant_borrow(call *c, tensor *constant, const void *data, extent *from);
/* These two copy borrowed bytes: always, or if they are not aligned for their type. */
tenon_status constant_make_own(call *c, graph *g, tensor *constant, plugin *maker);
tenon_status constant_align(call *c, graph *g, tensor *constant, plugin *maker);
/* Copies bytes that are borrowed from the application, once for all the tensors that share them. Each of
 * those needs this call. */
tenon_status constant_own_for_all(call *c, graph *g, tensor *constant);
/* The tensor takes the original's bytes and constant_id in place of its own. */
void constant_share(tensor *constant, const tensor *original);
/* Gives back the pages of a part, unless something else shares them. */
void constant_discard_part(const tensor *constant, size_t offset, size_t bytes);
void constant_release(tensor *constant);

/* The budget bounds the time and memory that a small file can claim by having constants computed while it
 * loads. One unit of cost is a byte of a constant that is made or read, or a multiply-add. */
tenon_status budget_spend(call *c, graph *g, uint64_t cost, const tenon_tensor *made);
/* Whether the cost can go to work that the model could do without. */
bool budget_can_spare(const graph *g, uint64_t cost);

#endif
