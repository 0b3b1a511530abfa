/* Runs one command stream on the backend's device. It knows no model format. */
#ifndef ETHOSU_PROGRAM_H
#define ETHOSU_PROGRAM_H

#include "backend.h"
#include "simulator/simulator.h"

/* Bytes that are needed only while compiling. Programs of a model with equal ids share one copy. */
struct ethosu_blob {
    const void *data;
    size_t size;
    uint64_t id;
};

struct ethosu_source {
    const tenon_node *node; /* for messages */
    struct ethosu_blob payload, constants;
    size_t scratch_size;
    uint32_t scratch_id;       /* programs with equal ids share a scratch in each session */
    bool scratch_is_transient; /* nothing in it outlasts a run, so all such programs share one */
    size_t fast_scratch_limit;
    /* Where the inputs, then the outputs, lie in the scratch. These must outlive the program. */
    const struct ethosu_range *ranges;
    size_t input_count, output_count;
    size_t inputs_at, outputs_at; /* where in the scratch those regions start, for a stream that has them */
};

/* Belongs to a model, and is not moved once compiled. */
struct ethosu_program {
    const struct ethosu_backend *backend;
    const tenon_node *node;
    uint32_t scratch_id;
    size_t scratch_size;
    bool scratch_is_transient;
    size_t fast_bytes; /* for the fast scratch, unless that is the device's SRAM */
    /* Only the simulator works in the core's scratch. Other backends may share that, and a device's job can
     * outlast its run, so all that a device writes is session memory. */
    size_t transient_bytes;      /* of the core's scratch, for a transient scratch, which comes first */
    size_t work_bytes;           /* of the core's scratch in all */
    struct ethosu_upload upload; /* the simulator uses its sizes and constants too */
    struct ethosu_simulation simulation;
    void *simulation_memory;
    const void *unpacked;
};

/* A program in one session. */
struct ethosu_runner {
    const struct ethosu_program *program;
    struct ethosu_job job;         /* inputs go to job.scratch, and outputs come from it */
    struct ethosu_job **abandoned; /* the session's job that the device may still be running */
    struct ethosu_buffer fast;     /* empty if the fast scratch is the device's SRAM */
    bool attached;
};

/* Both releases accept what failed half-way, or is all zeros. */
tenon_status ethosu_program_compile(struct ethosu_program *program, const struct ethosu_backend *backend,
                                    tenon_call *call, const struct ethosu_source *source);
void ethosu_program_release(struct ethosu_program *program, tenon_call *call);

tenon_status ethosu_runner_prepare(struct ethosu_runner *runner, const struct ethosu_program *program,
                                   tenon_call *call);
void ethosu_runner_release(struct ethosu_runner *runner);
/* While preparing, before any runner: makes the scratch that a device's transient programs share this large.
 */
tenon_status ethosu_reserve_transient_scratch(tenon_call *call, size_t bytes);

/* In both, `work` is the start of the call's scratch, with at least the program's work_bytes. Acquiring waits
 * for any job that an earlier run left on the device, and sets job.scratch, so it comes before any write to
 * that. */
tenon_status ethosu_runner_acquire(struct ethosu_runner *runner, tenon_call *call, const tenon_span *work);
tenon_status ethosu_runner_run(struct ethosu_runner *runner, tenon_call *call, const tenon_span *work);

/* The model's own copy of a blob, made on first use. NULL if it is empty. */
tenon_status ethosu_cache_blob(tenon_call *call, const struct ethosu_blob *blob, const tenon_block **block);

#endif
