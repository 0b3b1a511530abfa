#include "process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "plugins/common/descriptors.h"
#include "shared.h"

/* It leads a process group, so that the terminal's signals are the application's alone. */
static int spawn(pid_t *id, const char *program, const char *plugin_name, int socket)
{
    char parent[24];
    snprintf(parent, sizeof parent, "%ld", (long)getpid());
    char *arguments[] = {(char *)program, (char *)plugin_name, parent, NULL};
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET);
    if (!error)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, HELPER_SOCKET + 1);
    if (!error)
        error = posix_spawn(id, program, &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* The helper's end may have any number, since it is closed at once. */
static bool make_sockets(int ends[2])
{
    unsigned plugged = stdio_plug();
    bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    stdio_unplug(plugged);
    if (made && (ends[0] = above_stdio(ends[0])) < 0)
        close(ends[1]);
    return made && ends[0] >= 0;
}

tenon_status process_start(tenon_call *call, process *p, const char *program, const char *plugin_name)
{
    process_reap_stuck(p);
    if (p->unreaped_count == MAX_UNREAPED)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "%d helper processes are stuck in the kernel already", MAX_UNREAPED);
    int ends[2];
    if (!make_sockets(ends))
        return fail_with_errno(call, "make a socket for the helper process");
    pid_t id;
    int error = spawn(&id, program, plugin_name, ends[1]);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return tenon_fail(call, error == ENOMEM ? TENON_ERROR_MEMORY : TENON_ERROR_IO, NULL,
                          "cannot start %s: %s", program, strerror(error));
    }
    p->socket = ends[0];
    atomic_signal_fence(memory_order_seq_cst); /* for process_disown() */
    p->id = id;
    return TENON_OK;
}

/* Leaves it unreaped, which keeps its id from being used again. If the application has reaped it, or ignores
 * SIGCHLD, si_pid stays 0. */
static bool peek(pid_t id, siginfo_t *end)
{
    *end = (siginfo_t){0};
    return waitid(P_PID, (id_t)id, end, WEXITED | WNOHANG | WNOWAIT) != 0 || end->si_pid != 0;
}

static bool await_end(pid_t id, uint64_t wait_ns, siginfo_t *end)
{
    uint64_t start = monotonic_ns();
    for (long pause_ns = 50000; !peek(id, end); pause_ns += pause_ns < 10 * MILLISECOND ? pause_ns / 2 : 0) {
        if (monotonic_ns() - start >= wait_ns)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
    }
    return true;
}

bool process_has_ended(const process *p)
{
    siginfo_t end;
    return peek(p->id, &end);
}

static void describe_end(const siginfo_t *end, char outcome[MAX_OUTCOME_BYTES])
{
    const char *name = sigabbrev_np(end->si_status);
    if (!end->si_pid)
        snprintf(outcome, MAX_OUTCOME_BYTES, "ended (the application took its status)");
    else if (end->si_code == CLD_EXITED)
        snprintf(outcome, MAX_OUTCOME_BYTES, "exited with status %d", end->si_status);
    else
        snprintf(outcome, MAX_OUTCOME_BYTES, "died of signal %d (SIG%s)", end->si_status, name ? name : "RT");
}

static void close_socket(process *p)
{
    p->id = 0;
    atomic_signal_fence(memory_order_seq_cst); /* for process_disown() */
    close(p->socket);
}

/* SIGTERM goes to the supervisor, which kills the backend and all that it started before it ends. */
bool process_stop(process *p, uint64_t wait_ns, char outcome[MAX_OUTCOME_BYTES])
{
    siginfo_t end, forced;
    bool has_ended = await_end(p->id, wait_ns, &end);
    if (has_ended) {
        describe_end(&end, outcome);
    } else {
        kill(p->id, SIGTERM);
        kill(p->id, SIGCONT);
    }
    bool is_stuck = !has_ended && !await_end(p->id, 2 * SECOND, &forced);
    if (!has_ended)
        snprintf(outcome, MAX_OUTCOME_BYTES,
                 is_stuck ? "was killed, but is stuck in the kernel" : "was killed");
    if (has_ended && end.si_pid)
        kill(-p->id, SIGKILL); /* the supervisor itself may have been killed */
    if (is_stuck)
        p->unreaped[p->unreaped_count++] = p->id;
    else
        waitpid(p->id, NULL, WNOHANG);
    close_socket(p);
    return has_ended && (!end.si_pid || (end.si_code == CLD_EXITED && end.si_status == 0));
}

void process_disown(process *p)
{
    if (p->id)
        close_socket(p);
    p->unreaped_count = 0;
}

void process_reap_stuck(process *p)
{
    for (uint32_t i = p->unreaped_count; i--;)
        if (waitpid(p->unreaped[i], NULL, WNOHANG) != 0)
            p->unreaped[i] = p->unreaped[--p->unreaped_count];
}
