/* A worker on a core that is always busy. This program's sched_yield() stands in for that. */
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugins/cpu/exec/threads.h"
#include "tests/support/suite.h"

static atomic_uint worker_yields;
static _Thread_local bool is_caller;

int sched_yield(void)
{
    usleep(1000);
    worker_yields += !is_caller;
    return 0;
}

static void *allocate(tenon_call *call, size_t count, size_t bytes)
{
    (void)call;
    return calloc(count, bytes);
}

static void release(tenon_call *call, void *memory)
{
    (void)call;
    free(memory);
}

static void wait_for_yields(unsigned count)
{
    while (worker_yields < count)
        usleep(1000);
}

TEST(a_resting_worker_sleeps_until_there_is_a_run)
{
    static const tenon_host host = {.alloc = allocate, .free = release};
    tenon_call call = {.host = &host};
    struct cpu_threads *threads;
    is_caller = true;
    REQUIRE(cpu_threads_create(&call, 2, &threads) == TENON_OK);
    REQUIRE(cpu_threads_start(&call, threads) == TENON_OK);
    wait_for_yields(1);
    usleep(50 * 1000);
    CHECK(worker_yields == 1);
    REQUIRE(cpu_threads_acquire(threads));
    wait_for_yields(2);
    cpu_threads_release(threads);
    cpu_threads_destroy(&call, threads);
}
