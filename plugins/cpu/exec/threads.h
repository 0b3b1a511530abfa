/* The thread pool. A job is a number of tasks, and the calling thread works on it too, as worker 0. Each
 * worker is given a consecutive share of the tasks, so that from step to step it meets the same lines in
 * its own cache. One that finishes early steals from the others' shares.
 *
 *   tasks    0 1 2 | 3 4 5 | 6 7 8
 *   worker   0     | 1     | 2
 *
 * The caller waits only for tasks that have been claimed. If a worker is asleep or preempted, the others
 * take its share. Workers spin between the jobs of a run, and sleep soon after the run. One that has to
 * share its core stays out of the runs. */
#ifndef CPU_EXEC_THREADS_H
#define CPU_EXEC_THREADS_H

#include <pthread.h>
#include <tenon/plugin.h>

struct cpu_threads;

/* Data that two threads write is kept this far apart. It is two cache lines, as prefetchers fetch pairs. */
#define CPU_FALSE_SHARING_BYTES 128

/* `worker` is below the thread count. */
typedef void cpu_task(const void *subject, const void *context, size_t task, size_t worker);

/* Lets a long job be cancelled. Only the calling thread may poll the host; the workers read its result. */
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
    struct cpu_stop_token *stop; /* the caller polls it while it waits for the workers */
};

/* `count` includes the caller, and a count of 1 gives NULL, which every function here accepts. No thread
 * starts before cpu_threads_start(), which may be called repeatedly. */
tenon_status cpu_threads_create(tenon_call *call, size_t count, struct cpu_threads **threads);
tenon_status cpu_threads_start(tenon_call *call, struct cpu_threads *threads);
/* Replaces the threads that the child of a fork() does not inherit. */
void cpu_threads_after_fork(tenon_call *call, struct cpu_threads *threads);
void cpu_threads_destroy(tenon_call *call, struct cpu_threads *threads);

/* Reserves the threads for one run. Returns NULL if another run has them. */
struct cpu_threads *cpu_threads_acquire(struct cpu_threads *threads);
void cpu_threads_release(struct cpu_threads *threads);

/* Returns when all tasks are done. On x86, where denormal numbers are slow, tasks treat them as zero. */
void cpu_threads_run(struct cpu_threads *threads, const struct cpu_job *job);

#endif
