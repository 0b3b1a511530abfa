#include "threads.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum {
    SPINS_PER_YIELD = 256,
    YIELDS_BEFORE_SLEEP = 16, /* about 0.1 ms, which bridges the gap between back-to-back runs */
};

/* A worker's share of a job. It is one cache line, because each line that passes between cores costs up to a
 * quarter of a microsecond. Whoever claims a task may read the rest until it has finished that task. */
struct share {
    _Alignas(CPU_APART) atomic_size_t unclaimed;
    atomic_size_t unfinished;
    size_t end;
    struct cpu_job job;
};

struct worker {
    struct share share;
    struct cpu_pool *pool;
    pthread_t thread;
};

struct cpu_pool {
    size_t threads;
    struct worker *workers; /* aligned, after this struct */
    pthread_mutex_t lock;   /* for sleeping, and for `started` */
    pthread_cond_t wake;
    size_t started;
    atomic_bool taken, stopping;
    atomic_uint sleepers;
    atomic_uint arrived; /* workers that are past their start-up */
};

#ifdef __x86_64__
static unsigned flush_denormals(void)
{
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}

static void restore_denormals(unsigned before)
{
    _mm_setcsr(before);
}
#else
static unsigned flush_denormals(void)
{
    return 0;
}

static void restore_denormals(unsigned before)
{
    (void)before;
}
#endif

static void spin(unsigned count)
{
    if (count % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool cpu_watch_look(struct cpu_watch *watch)
{
    tenon_status status = atomic_load_explicit(&watch->status, memory_order_relaxed);
    if (status == TENON_OK && pthread_equal(pthread_self(), watch->caller)) {
        status = watch->call->host->poll(watch->call);
        if (status != TENON_OK)
            watch->status = status;
    }
    return status != TENON_OK;
}

/* Returns the number of tasks in the whole job, or 0 if none was left to claim. */
static size_t take_tasks(struct share *share, size_t self)
{
    size_t tasks = 0, left = atomic_load_explicit(&share->unclaimed, memory_order_relaxed);
    while (left) {
        if (!atomic_compare_exchange_weak_explicit(&share->unclaimed, &left, left - 1, memory_order_acquire,
                                                   memory_order_relaxed))
            continue;
        tasks = share->job.tasks;
        share->job.function(share->job.subject, share->job.context, share->end - left--, self);
        atomic_fetch_sub_explicit(&share->unfinished, 1, memory_order_release);
    }
    return tasks;
}

static void help_others(struct cpu_pool *pool, size_t self)
{
    for (size_t i = 1; i < pool->threads; i++)
        take_tasks(&pool->workers[(self + i) % pool->threads].share, self);
}

static void sleep_until_taken(struct cpu_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!pool->taken && !pool->stopping)
        pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake_all(struct cpu_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument)
{
    struct worker *self = argument;
    struct cpu_pool *pool = self->pool;
    size_t index = (size_t)(self - pool->workers);
    unsigned idle = 0;
    flush_denormals();
    pool->arrived++;
    while (!pool->stopping) {
        size_t tasks = take_tasks(&self->share, index);
        if (tasks) {
            if (tasks > pool->threads)
                help_others(pool, index);
            idle = 0;
        } else if (++idle < SPINS_PER_YIELD * YIELDS_BEFORE_SLEEP || pool->taken) {
            spin(idle);
        } else {
            sleep_until_taken(pool);
            idle = 0;
        }
    }
    return NULL;
}

/* Leaves it with no thread but the caller's, and no job. */
static void clear(struct cpu_pool *pool)
{
    *pool = (struct cpu_pool){.threads = pool->threads,
                              .workers = pool->workers,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .wake = PTHREAD_COND_INITIALIZER,
                              .started = 1};
    memset(pool->workers, 0, pool->threads * sizeof *pool->workers);
}

tenon_status cpu_pool_create(tenon_call *call, size_t threads, struct cpu_pool **pool)
{
    *pool = NULL;
    if (threads < 2)
        return TENON_OK;
    struct cpu_pool *made =
        call->host->alloc(call, 1, sizeof *made + CPU_APART + threads * sizeof(struct worker));
    if (!made)
        return TENON_ERROR_MEMORY;
    char *after = (char *)(made + 1);
    made->workers = (void *)(after + -(uintptr_t)after % CPU_APART);
    made->threads = threads;
    clear(made);
    *pool = made;
    return TENON_OK;
}

tenon_status cpu_pool_start(tenon_call *call, struct cpu_pool *pool)
{
    if (!pool)
        return TENON_OK;
    /* The application's signals are not for these threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&pool->lock);
    int error = 0;
    while (!error && pool->started < pool->threads) {
        struct worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        error = pthread_create(&worker->thread, NULL, work, worker);
        pool->started += !error;
    }
    /* A thread's start-up may use the heap, which must not spill into the first run. */
    while (pool->arrived + 1 < pool->started)
        sched_yield();
    pthread_mutex_unlock(&pool->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "cannot start %zu threads: %s", pool->threads,
                          strerror(error));
    return TENON_OK;
}

void cpu_pool_after_fork(tenon_call *call, struct cpu_pool *pool)
{
    if (!pool)
        return;
    bool had_workers = pool->started > 1;
    clear(pool);
    if (had_workers && cpu_pool_start(call, pool) != TENON_OK)
        tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_MEMORY, NULL,
                     "only %zu of %zu threads could be started after fork()", pool->started, pool->threads);
}

void cpu_pool_destroy(tenon_call *call, struct cpu_pool *pool)
{
    if (!pool)
        return;
    pool->stopping = true;
    wake_all(pool);
    for (size_t i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    call->host->free(call, pool);
}

struct cpu_pool *cpu_pool_acquire(struct cpu_pool *pool)
{
    if (!pool || atomic_exchange(&pool->taken, true))
        return NULL;
    if (pool->sleepers)
        wake_all(pool);
    return pool;
}

void cpu_pool_release(struct cpu_pool *pool)
{
    if (pool)
        pool->taken = false;
}

static void share_out(struct cpu_pool *pool, const struct cpu_job *job)
{
    size_t each = job->tasks / pool->threads, extra = job->tasks % pool->threads, end = job->tasks;
    for (size_t i = pool->threads; i-- > 0;) {
        struct share *share = &pool->workers[i].share;
        size_t count = each + (i < extra);
        /* The caller's first task is never on offer. */
        size_t offered = i ? count : count - 1;
        if (offered) {
            share->job = *job;
            share->end = end;
            atomic_store_explicit(&share->unfinished, offered, memory_order_relaxed);
            atomic_store_explicit(&share->unclaimed, offered, memory_order_release);
        }
        end -= count;
    }
    job->function(job->subject, job->context, 0, 0);
    take_tasks(&pool->workers[0].share, 0);
    help_others(pool, 0);
    for (size_t i = 0; i < pool->threads; i++) {
        const struct share *share = &pool->workers[i].share;
        for (unsigned count = 1; atomic_load_explicit(&share->unfinished, memory_order_acquire); count++) {
            if (count % SPINS_PER_YIELD == 0)
                cpu_must_stop(job->watch);
            spin(count);
        }
    }
}

void cpu_pool_run(struct cpu_pool *pool, const struct cpu_job *job)
{
    unsigned before = flush_denormals();
    if (pool && job->tasks > 1)
        share_out(pool, job);
    else
        for (size_t task = 0; task < job->tasks; task++)
            job->function(job->subject, job->context, task, 0);
    restore_denormals(before);
}
