#include "tools/conform/child.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "plugins/common/clock.h"
#include "tools/conform/guarded.h"

shared_state *shared;

void set_activity(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(shared->check.activity, sizeof shared->check.activity, format, args);
    va_end(args);
    shared->check.heartbeat++;
}

void finding(const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    finding_text found = {"", ""};
    va_list args;
    va_start(args, format);
    vsnprintf(found.message, sizeof found.message, format, args);
    va_end(args);
    const char *injection = shared->check.injection, *activity = shared->check.activity;
    WRITE(found.activity, "%.159s%s%.500s", injection, *injection && *activity ? "; " : "", activity);

    pthread_mutex_lock(&lock);
    bool is_new = shared->check.finding_count < MAX_FINDINGS;
    for (uint32_t i = 0; is_new && i < shared->check.finding_count; i++)
        is_new = strcmp(shared->check.findings[i].message, found.message) != 0;
    if (is_new)
        shared->check.findings[shared->check.finding_count++] = found;
    pthread_mutex_unlock(&lock);
}

double time_used(void)
{
    uint32_t allowed = shared->check.allowed_seconds;
    return allowed ? (double)(monotonic_ns() - shared->check.started_ns) / 1e9 / allowed : 0;
}

void set_share_done(double share)
{
    shared->check.permille = (unsigned)(1000 * fmin(share, 1));
}

bool child_setup(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return shared != MAP_FAILED;
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
    (void)context;
    shared->check.signal = signal;
    if (signal == SIGSEGV)
        guarded_explain(info->si_addr, shared->check.fault_location, sizeof shared->check.fault_location);
    _exit(EXIT_FAILED);
}

_Noreturn static void be_child(void (*check)(const void *), const void *argument, const sigset_t *mask)
{
    static char stack[1 << 16];
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &action, NULL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* What a plugin prints must not get into the report. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    check(argument);
    fflush(stdout);
    shared->check.finished = true;
    _exit(EXIT_DONE);
}

static uint64_t processor_ns(pid_t child)
{
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(child, &clock) == 0)
        clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * 1000000000U + (uint64_t)used.tv_nsec;
}

/* Returns false if it had to kill the child, after its timeout without a heartbeat. A child that used almost
 * no processor time is blocked, and one that used over half is spinning. One in between is probably starved
 * on a busy machine, and gets more time. The shares and the number of extensions are guesses. */
static bool wait_for(pid_t child, const sigset_t *ended, const child_task *task, int *status)
{
    enum { MAX_EXTENSIONS = 9 };
    unsigned heartbeat = 0, extensions = 0;
    uint64_t limit = (uint64_t)task->timeout_seconds * 1000000000U, since = monotonic_ns(), used_before = 0;
    while (waitpid(child, status, WNOHANG) == 0) {
        bool has_moved = heartbeat != shared->check.heartbeat;
        if (has_moved || monotonic_ns() - since > limit) {
            uint64_t used = processor_ns(child) - used_before;
            extensions = has_moved ? 0 : extensions + 1;
            if (!has_moved && (used < limit / 500 || used > limit / 2 || extensions > MAX_EXTENSIONS)) {
                kill(child, SIGKILL);
                waitpid(child, status, 0);
                return false;
            }
            heartbeat = shared->check.heartbeat;
            since = monotonic_ns();
            used_before += used;
        }
        if (task->watch)
            task->watch(fmin(fmax(shared->check.permille / 1000.0, time_used()), 1));
        sigtimedwait(ended, NULL, &(struct timespec){.tv_nsec = 100000000});
    }
    return true;
}

static void explain_end(int status, bool hung, uint32_t seconds)
{
    char place[128] = "outside its entries: look at its own threads and destructors, and for stray writes";
    if (*shared->check.entry)
        WRITE(place, "in `%.63s`", shared->check.entry);
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : shared->check.signal;
    if (hung)
        finding("it hung for %u s %s. Put a time limit on every wait, and call poll() during long work",
                seconds, place);
    else if (*shared->check.fault_location)
        finding("it crashed %s: it %.255s", place, shared->check.fault_location);
    else if (signal)
        finding("it crashed (%s) %s", strsignal(signal), place);
    else
        finding("it ended the process with status %d %s. Return an error instead", WEXITSTATUS(status),
                place);
}

bool child_run(const child_task *task, bool *hung)
{
    sigset_t ended, before;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &ended, &before);
    memset(&shared->check, 0, sizeof shared->check);
    shared->check.started_ns = monotonic_ns();
    shared->check.allowed_seconds = task->allowed_seconds;
    fflush(NULL);
    pid_t child;
    for (uint32_t start = 0; (child = fork()) > 0; start = shared->check.resume) {
        int status = 0;
        *hung = !wait_for(child, &ended, task, &status);
        if (shared->check.finished)
            break;
        explain_end(status, *hung, task->timeout_seconds);
        if (*hung || shared->check.resume <= start || shared->check.finding_count == MAX_FINDINGS)
            break;
        shared->check.signal = shared->check.entry[0] = shared->check.fault_location[0] = 0;
    }
    if (child == 0)
        be_child(task->check, task->argument, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return child > 0;
}
