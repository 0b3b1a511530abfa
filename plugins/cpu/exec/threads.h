/* Worker threads. They spin between the jobs of a run and sleep between runs. A job never waits for a worker
 * that has not started on it, so one that is asleep or has lost its core costs no more than its help. */
#ifndef CPU_EXEC_THREADS_H
#define CPU_EXEC_THREADS_H

#include <pthread.h>
#include <tenon/plugin.h>

struct cpu_threads;

/* Data that two threads write is kept this far apart: prefetchers fetch cache lines in pairs. */
#define CPU_FALSE_SHARING_BYTES 128

/* `worker` is below the pool's thread count, and the caller is worker 0. */
typedef void cpu_task(const void *subject, const void *context, size_t task, size_t worker);

/* Lets a long job be stopped. Only the thread that was called may poll, so it tells the others. */
struct cpu_stop_token {
    _Alignas(CPU_FALSE_SHARING_BYTES) tenon_call *call;
    pthread_t caller;
    _Atomic(tenon_status) status; /* of the first poll that failed */
};

bool cpu_poll_stop(struct cpu_stop_token *stop);

/* Whether a task should give up its work. `stop` is NULL in a short job. */
static inline bool cpu_must_stop(struct cpu_stop_token *stop)
{
    return stop && cpu_poll_stop(stop);
}

struct cpu_job {
    cpu_task *function;
    const void *subject, *context;
    size_t tasks;
    struct cpu_stop_token *stop; /* looked at while the caller waits for the others */
};

/* For `threads` in all, the caller's included. The threads start with cpu_threads_start(), which may be
 * repeated. */
tenon_status cpu_threads_create(tenon_call *call, size_t count, struct cpu_threads **threads);
tenon_status cpu_threads_start(tenon_call *call, struct cpu_threads *threads);
/* Replaces the threads that the child of a fork() does not inherit. */
void cpu_threads_after_fork(tenon_call *call, struct cpu_threads *threads);
void cpu_threads_destroy(tenon_call *call, struct cpu_threads *threads);

/* Returns NULL if another run has the pool. Every function here accepts NULL for a pool. */
struct cpu_threads *cpu_threads_acquire(struct cpu_threads *threads);
void cpu_threads_release(struct cpu_threads *threads);

/* Each worker starts on its own consecutive share of the tasks, then helps the others. Tasks treat denormal
 * numbers as zero where the processor is slow with them. */
void cpu_threads_run(struct cpu_threads *threads, const struct cpu_job *job);

#endif
