/* What the parts of the plugin share. */
#ifndef CPU_H
#define CPU_H

#include <sched.h>
#include <tenon/plugin.h>

#include "exec/threads.h"
#include "kernels/kernels.h"

/* An instruction set. Without kernels, everything runs on the reference ones. */
struct cpu_isa {
    const char *name;
    bool (*is_present)(void);
    const struct cpu_kernels *kernels;
    const struct cpu_dot_kernels *dot;
};

/* Those that this build has, from the slowest to the fastest, ended by one without a name. */
extern const struct cpu_isa cpu_isas[];
extern const char cpu_isa_choices[];

struct cpu_plugin {
    const struct cpu_isa *isa;
    bool exact;
    size_t threads;
    size_t cache_bytes;          /* of one core's second level */
    struct cpu_threads *workers; /* NULL with one thread */
};

extern const tenon_allocator cpu_allocator;

/* One thread's share of the second-level cache, or 0 if the kernel does not say. /sys is looked for under
 * `root`, which is "" except in tests. */
size_t cpu_cache_size(const char *root, const cpu_set_t *affinity, size_t threads);

tenon_status cpu_compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable);
tenon_status cpu_release(void *self, tenon_call *call, void *executable);
tenon_status cpu_execute(void *self, tenon_call *call, void *executable, const tenon_bindings *bindings);

static inline size_t cpu_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t cpu_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* Of an operand of a tuned step. Its size as floats, or padded to eight bytes each, cannot overflow. */
#define CPU_MAX_ELEMENTS (SIZE_MAX / 16)

/* Saturates at a size that the host always refuses, and that an operand's size can still be added to. */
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
