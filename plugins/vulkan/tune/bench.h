/* A test bench for one node: seeded inputs, the reference kernels' result, and timed runs on the device. */
#ifndef VULKAN_BENCH_H
#define VULKAN_BENCH_H

#include "plugins/vulkan/lower/program.h"

enum { MAX_BENCH_INPUTS = 5 /* of a product with weights in blocks */ };

/* Set the members above `ports`, and call close_bench() whatever happens. */
typedef struct bench {
    gpu *gpu;
    tenon_call *call;
    const tenon_graph *graph;
    const tenon_node *declared;
    const tenon_node *node; /* with every shape known */

    /* The inputs that are not constant, then the output. */
    const tenon_tensor *ports[MAX_BENCH_INPUTS + 1], *declared_ports[MAX_BENCH_INPUTS + 1];
    tenon_span spans[MAX_BENCH_INPUTS + 1];
    uint32_t input_count;
    void *values[MAX_BENCH_INPUTS]; /* of all the node's inputs */
    void *expected, *got;
} bench;

tenon_status open_bench(bench *b);
/* Sets *nanoseconds to the best time of a few runs, or to infinity if the result is wrong. */
tenon_status run_trial(bench *b, const trial *t, double *nanoseconds);
void close_bench(bench *b);

#endif
