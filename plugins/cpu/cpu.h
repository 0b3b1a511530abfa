/* What the parts of the plugin share.
 *
 *   compile/    turns a partition into operations, and those into a program for one set of shapes
 *   ops/        lowers each operator to steps; dispatch.c lists them
 *   exec/       runs a program on the worker threads
 *   kernels/    the microkernels that steps call, written once over simd/
 *   reference/  a plain kernel for every operator, used where ops/ has none
 *
 * A threshold marked "estimate" affects only speed, unless it says otherwise, and no measurement of it is
 * on record. The plugin has been timed on one machine only: two cores of an AMD Zen 3, with AVX2. */
#ifndef CPU_H
#define CPU_H

#include <sched.h>
#include <stdatomic.h>
#include <tenon/plugin.h>

#include "exec/threads.h"
#include "kernels/kernels.h"

/* An instruction set. Without kernels, everything runs on the reference ones. */
struct cpu_isa {
    const char *name;
    bool (*is_present)(void);
    const struct cpu_kernels *kernels;
    const struct cpu_dot_kernels *dot;
    const struct cpu_block_kernels *blocks;
    const struct cpu_decoder_kernels *decoder;
};

/* The instruction sets of this build, from the slowest to the fastest. The last entry has no name. */
extern const struct cpu_isa cpu_isas[];
extern const char cpu_isa_choices[];

struct cpu_plugin {
    const struct cpu_isa *isa;
    bool exact;
    bool has_memory_limit;
    bool has_disk_cache;
    size_t threads;
    size_t cache_bytes;          /* of one core's L2 cache */
    struct cpu_threads *workers; /* NULL with one thread */
    atomic_size_t compilations;  /* so far; it keeps their tables apart in the weight cache */
};

extern const tenon_allocator cpu_allocator;
/* Says that the first bytes of a session's block, from whichever allocator, are about to be written. */
void cpu_block_use(const tenon_block *block, size_t bytes);

/* One thread's share of the second-level cache, or 0 if the kernel does not say. /sys is looked for under
 * `root`, which is "" except in tests. */
size_t cpu_cache_size(const char *root, const cpu_set_t *affinity, size_t threads);

tenon_status cpu_compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable);
tenon_status cpu_release(void *self, tenon_call *call, void *executable);
tenon_status cpu_prepare(void *self, tenon_call *call, void *executable, void **instance);
tenon_status cpu_reshape(void *self, tenon_call *call, void *instance, const tenon_partition *shaped);
tenon_status cpu_release_instance(void *self, tenon_call *call, void *instance);
tenon_status cpu_execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);
tenon_status cpu_evaluate(void *self, tenon_call *call, const tenon_node *node, void *const *outputs);

static inline size_t cpu_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t cpu_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* The limit on a tuned step's operand, so that its size cannot overflow even at eight bytes an element. */
#define CPU_MAX_ELEMENTS (SIZE_MAX / 16)

/* a * b. On overflow it gives a size that the host refuses to allocate, and that is still small enough for
 * an operand's size to be added without wrapping. */
static inline size_t cpu_size_product(size_t a, size_t b)
{
    const size_t refused = SIZE_MAX / 2 + 1;
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? refused : cpu_min(product, refused);
}

static inline size_t cpu_divide_up(size_t value, size_t by)
{
    return (value + by - 1) / by; // NOLINT(clang-analyzer-core.DivideZero): callers pass counts of 1 or more
}

static inline size_t cpu_round_up(size_t value, size_t multiple)
{
    return cpu_divide_up(value, multiple) * multiple;
}

#endif
