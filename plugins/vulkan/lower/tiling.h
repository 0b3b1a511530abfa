/* What decides a product's kernel, and the choice. The cache on disk holds both as bytes, so neither may have
 * padding. */
#ifndef VULKAN_TILING_H
#define VULKAN_TILING_H

#include <stdint.h>

enum { LAYER_DEPTHWISE = 1, LAYER_WINDOW = 2, LAYER_SHARES = 4, LAYER_WINOGRAD = 8, LAYER_VARIES = 16 };

typedef struct layer {
    uint32_t kernel; /* the plain one */
    uint32_t traits; /* LAYER_ flags: what it is, and which other kernels can take it */
    uint32_t rows;   /* pixels or tokens */
    uint32_t panels; /* of weights, in all groups; or matrices in a batch */
    uint32_t panel_quads;
    uint32_t tile_quads;  /* for which the panels were laid out */
    uint32_t taps, loads; /* a whole sum has that many loads under each tap */
    int32_t details[4];   /* whatever else may bear on the speed */
} layer;

typedef struct tiling {
    uint32_t tile_rows, tile_quads;
    uint32_t split;     /* invocations that share one sum; for weights in blocks, 0 goes by the size */
    uint32_t subgroups; /* add up those invocations' parts */
    uint32_t shares;    /* a workgroup loads its operands into shared memory */
    uint32_t winograd;  /* the other members are then for the product between the transforms */
} tiling;

/* A layer is its own key, with 0 rows if they may be any. */
typedef struct choice {
    layer key;
    tiling tiling;
} choice;

/* One layer on its own, as `tenon tune` times it. */
typedef struct trial {
    choice forced;
    uint32_t repeats; /* of its steps in one run, so that the cost of submitting counts less */
} trial;

enum { MAX_CANDIDATES = 32 };

#endif
