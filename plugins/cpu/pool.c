#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum {
    SPINS_PER_YIELD = 256,
    YIELDS_BEFORE_SLEEP = 16, /* about 0.1 ms, which bridges the gap between back-to-back runs */
    CACHE_LINE = 64,
};

struct worker {
    char apart[2 * CACHE_LINE];
    atomic_size_t next;
    size_t end;
    struct cpu_pool *pool;
    pthread_t thread;
};

struct cpu_pool {
    size_t threads;
    pthread_mutex_t lock; /* for sleeping, and for `started` */
    pthread_cond_t wake;
    size_t started;
    atomic_bool taken, stopping;
    atomic_uint sleepers;
    atomic_uint arrived; /* workers that are past their start-up */
    atomic_uint job;     /* odd while workers may join */
    atomic_uint inside;  /* workers that may be reading the job */
    cpu_task *function;
    void *context;
    struct worker workers[];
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

static void take_tasks(struct cpu_pool *pool, size_t self)
{
    for (size_t i = 0; i < pool->threads; i++) {
        struct worker *owner = &pool->workers[(self + i) % pool->threads];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            size_t task = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (task < owner->end)
                pool->function(pool->context, task, self);
        }
    }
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
    unsigned done = 0, idle = 0;
    flush_denormals();
    pool->arrived++;
    while (!pool->stopping) {
        unsigned job = pool->job;
        if (job % 2 && job != done) {
            pool->inside++;
            if (pool->job == job)
                take_tasks(pool, (size_t)(self - pool->workers));
            pool->inside--;
            done = job;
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

tenon_status cpu_pool_create(tenon_call *call, size_t threads, struct cpu_pool **pool)
{
    *pool = NULL;
    if (threads < 2)
        return TENON_OK;
    struct cpu_pool *made = call->host->alloc(call, 1, sizeof *made + threads * sizeof(struct worker));
    if (!made)
        return TENON_ERROR_MEMORY;
    made->threads = threads;
    made->started = 1;
    made->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    made->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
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

static void share_out(struct cpu_pool *pool, cpu_task *function, void *context, size_t tasks)
{
    pool->function = function;
    pool->context = context;
    size_t share = tasks / pool->threads, extra = tasks % pool->threads, first = 0;
    for (size_t i = 0; i < pool->threads; i++) {
        atomic_store_explicit(&pool->workers[i].next, first, memory_order_relaxed);
        first += share + (i < extra);
        pool->workers[i].end = first;
    }
    pool->job++;
    take_tasks(pool, 0);
    pool->job++;
    for (unsigned count = 1; pool->inside; count++)
        spin(count);
}

void cpu_pool_run(struct cpu_pool *pool, cpu_task *function, void *context, size_t tasks)
{
    unsigned before = flush_denormals();
    if (pool && tasks > 1)
        share_out(pool, function, context, tasks);
    else
        for (size_t task = 0; task < tasks; task++)
            function(context, task, 0);
    restore_denormals(before);
}
