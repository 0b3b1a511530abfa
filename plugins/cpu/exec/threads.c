#include "threads.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "plugins/common/clock.h"
#include "plugins/common/mappings.h"

enum {
    /* Estimates. */
    SPINS_PER_YIELD = 256,
    YIELDS_BEFORE_SLEEP = 16,   /* about 0.1 ms, which bridges the gap between back-to-back runs */
    SPINS_BEFORE_NAP = 1 << 14, /* of the caller; about 0.5 ms */
    NAP_NS = 50 * 1000,
    LATE_NS = 500 * 1000, /* a yield that takes this long has let another thread run */
    QUIET_NS = 2000 * 1000,
};

/* A worker's share of a job. It fits one cache line, because moving a line between cores took up to 0.25
 * microseconds on the machine that was timed. A thread that claims a task may read `end` and `job` until
 * it has finished that task. */
struct share {
    _Alignas(CPU_FALSE_SHARING_BYTES) atomic_size_t unclaimed;
    atomic_size_t unfinished;
    size_t end;
    struct cpu_job job;
};

struct worker {
    struct share share;
    struct cpu_threads *threads;
    pthread_t thread;
    char *stack; /* NULL until it has started once */
};

enum { STACK_BYTES = 8 << 20, STACK_GUARD_BYTES = 64 << 10 };

struct cpu_threads {
    size_t count;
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
    _mm_setcsr(before | 0x8040); /* flush-to-zero and denormals-are-zero */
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

static void spin(void)
{
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool cpu_poll_stop(struct cpu_stop_token *stop)
{
    tenon_status status = atomic_load_explicit(&stop->status, memory_order_relaxed);
    if (status == TENON_OK && pthread_equal(pthread_self(), stop->caller)) {
        status = stop->call->host->poll(stop->call);
        if (status != TENON_OK)
            stop->status = status;
    }
    return status != TENON_OK;
}

/* Runs tasks of a share until none is unclaimed. Returns the size of their job, or 0 if it ran none. */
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

static void help_others(struct cpu_threads *threads, size_t self)
{
    for (size_t i = 1; i < threads->count; i++)
        take_tasks(&threads->workers[(self + i) % threads->count].share, self);
}

static void sleep_until_taken(struct cpu_threads *threads)
{
    pthread_mutex_lock(&threads->lock);
    threads->sleepers++;
    while (!threads->taken && !threads->stopping)
        pthread_cond_wait(&threads->wake, &threads->lock);
    threads->sleepers--;
    pthread_mutex_unlock(&threads->lock);
}

static void wake_all(struct cpu_threads *threads)
{
    pthread_mutex_lock(&threads->lock);
    pthread_cond_broadcast(&threads->wake);
    pthread_mutex_unlock(&threads->lock);
}

/* A worker that shares its core is preempted in the middle of tasks, and holds up the whole run each time.
 * So it offers the core between tasks, and once another thread has taken it, goes on offering it until
 * nobody has for a while. It stays runnable meanwhile, or the kernel would not move it to an idle core.
 * Returns the time. */
static uint64_t offer_core(struct cpu_threads *threads)
{
    uint64_t now = monotonic_ns(), end = now;
    do {
        uint64_t before = now;
        sched_yield();
        now = monotonic_ns();
        if (now - before < LATE_NS)
            continue;
        sleep_until_taken(threads);
        now = monotonic_ns();
        end = now + QUIET_NS;
    } while (now < end && !threads->stopping);
    return now;
}

static void *work(void *argument)
{
    struct worker *self = argument;
    struct cpu_threads *threads = self->threads;
    size_t index = (size_t)(self - threads->workers);
    unsigned idle = 0;
    uint64_t offered = 0;
    flush_denormals();
    threads->arrived++;
    while (!threads->stopping) {
        size_t tasks = take_tasks(&self->share, index);
        if (tasks) {
            if (tasks > threads->count)
                help_others(threads, index);
            idle = 0;
            if (monotonic_ns() - offered > LATE_NS)
                offered = offer_core(threads);
        } else if (++idle < SPINS_PER_YIELD * YIELDS_BEFORE_SLEEP || threads->taken) {
            if (idle % SPINS_PER_YIELD == 0)
                offered = offer_core(threads);
            spin();
        } else {
            sleep_until_taken(threads);
            idle = 0;
        }
    }
    return NULL;
}

/* Resets it to no started workers and no job. */
static void clear(struct cpu_threads *threads)
{
    *threads = (struct cpu_threads){.count = threads->count,
                                    .workers = threads->workers,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .wake = PTHREAD_COND_INITIALIZER,
                                    .started = 1};
    for (size_t i = 0; i < threads->count; i++)
        threads->workers[i] = (struct worker){.threads = threads, .stack = threads->workers[i].stack};
}

tenon_status cpu_threads_create(tenon_call *call, size_t count, struct cpu_threads **threads)
{
    *threads = NULL;
    if (count < 2)
        return TENON_OK;
    struct cpu_threads *made =
        call->host->alloc(call, 1, sizeof *made + CPU_FALSE_SHARING_BYTES + count * sizeof(struct worker));
    if (!made)
        return TENON_ERROR_MEMORY;
    char *after = (char *)(made + 1);
    made->workers = (void *)(after + -(uintptr_t)after % CPU_FALSE_SHARING_BYTES);
    made->count = count;
    clear(made);
    *threads = made;
    return TENON_OK;
}

/* A worker has a stack of its own. In the child of a fork(), the C library would hand it that of one of the
 * parent's threads, which a graphics driver may still try to join when the process exits. Returns an errno
 * value. */
static int start_worker(struct worker *worker)
{
    if (!worker->stack) {
        void *stack = map_zeros(NULL, STACK_BYTES, MAP_STACK);
        if (!stack)
            return errno;
        mprotect(stack, STACK_GUARD_BYTES, PROT_NONE);
        worker->stack = stack;
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, worker->stack + STACK_GUARD_BYTES, STACK_BYTES - STACK_GUARD_BYTES);
    int error = pthread_create(&worker->thread, &attributes, work, worker);
    pthread_attr_destroy(&attributes);
    return error;
}

tenon_status cpu_threads_start(tenon_call *call, struct cpu_threads *threads)
{
    if (!threads)
        return TENON_OK;
    /* The new threads inherit a full signal mask, so the application's handlers never run on them. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&threads->lock);
    int error = 0;
    while (!error && threads->started < threads->count) {
        error = start_worker(&threads->workers[threads->started]);
        threads->started += !error;
    }
    /* A thread's start-up may allocate. Wait for it here, since a run must not allocate. */
    while (threads->arrived + 1 < threads->started)
        sched_yield();
    pthread_mutex_unlock(&threads->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "cannot start %zu threads: %s", threads->count,
                          strerror(error));
    return TENON_OK;
}

void cpu_threads_after_fork(tenon_call *call, struct cpu_threads *threads)
{
    if (!threads)
        return;
    bool had_workers = threads->started > 1;
    clear(threads);
    if (had_workers && cpu_threads_start(call, threads) != TENON_OK)
        tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_MEMORY, NULL,
                     "only %zu of %zu threads could be started after fork()", threads->started,
                     threads->count);
}

void cpu_threads_destroy(tenon_call *call, struct cpu_threads *threads)
{
    if (!threads)
        return;
    threads->stopping = true;
    wake_all(threads);
    for (size_t i = 1; i < threads->started; i++)
        pthread_join(threads->workers[i].thread, NULL);
    for (size_t i = 1; i < threads->count && threads->workers[i].stack; i++)
        munmap(threads->workers[i].stack, STACK_BYTES);
    pthread_cond_destroy(&threads->wake);
    pthread_mutex_destroy(&threads->lock);
    call->host->free(call, threads);
}

struct cpu_threads *cpu_threads_acquire(struct cpu_threads *threads)
{
    if (!threads || atomic_exchange(&threads->taken, true))
        return NULL;
    if (threads->sleepers)
        wake_all(threads);
    return threads;
}

void cpu_threads_release(struct cpu_threads *threads)
{
    if (threads)
        threads->taken = false;
}

static void share_out(struct cpu_threads *threads, const struct cpu_job *job)
{
    size_t each = job->tasks / threads->count, extra = job->tasks % threads->count, end = job->tasks;
    for (size_t i = threads->count; i-- > 0;) {
        struct share *share = &threads->workers[i].share;
        size_t count = each + (i < extra);
        /* The caller runs task 0 itself, so that one cannot be claimed. */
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
    take_tasks(&threads->workers[0].share, 0);
    help_others(threads, 0);
    for (size_t i = 0; i < threads->count; i++) {
        const struct share *share = &threads->workers[i].share;
        for (unsigned count = 1; atomic_load_explicit(&share->unfinished, memory_order_acquire); count++) {
            if (count % SPINS_PER_YIELD == 0 || count > SPINS_BEFORE_NAP)
                cpu_must_stop(job->stop);
            /* A preempted worker can then have this core. A yield would give it to anyone, for longer. */
            if (count > SPINS_BEFORE_NAP)
                nanosleep(&(struct timespec){0, NAP_NS}, NULL);
            spin();
        }
    }
}

void cpu_threads_run(struct cpu_threads *threads, const struct cpu_job *job)
{
    unsigned before = flush_denormals();
    if (threads && job->tasks > 1)
        share_out(threads, job);
    else
        for (size_t task = 0; task < job->tasks; task++)
            job->function(job->subject, job->context, task, 0);
    restore_denormals(before);
}
