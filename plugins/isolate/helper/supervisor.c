/* The process that the plugin starts only watches. Its child runs the backend, and whatever that child leaves
 * behind becomes the supervisor's, even in a session of its own, so that all can be ended together. */
#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helper.h"

/* 0 if it has gone. The name in brackets may hold anything, so the fields are counted from its end. */
static pid_t parent_of(pid_t process)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%ld/stat", (long)process);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *name_end = strrchr(text, ')');
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static bool kill_children(void)
{
    bool found = false;
    DIR *all = opendir("/proc");
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process > 0 && parent_of(process) == getpid() && kill(process, SIGKILL) == 0)
            found = true;
    }
    if (all)
        closedir(all);
    return found;
}

/* Each round's orphans are the next round's children. One that cannot be seen or killed is left. */
static void end_descendants(void)
{
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;)
        if (!ended && (!kill_children() || waitpid(-1, NULL, __WALL) < 0))
            return;
}

/* Reaps whatever has ended, and says whether the worker was among it. */
static bool reap(pid_t worker, int *status)
{
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG | __WALL)) > 0;)
        if (ended == worker)
            return true;
    return false;
}

/* Returns the worker's status. A fork of the application may keep the socket open, and an application that
 * calls exec() keeps its id, so both are watched. SIGHUP only prompts a look: it comes when any thread that
 * is this process's parent ends. */
static int watch(pid_t worker, pid_t application, int signals)
{
    struct pollfd watched[] = {{.fd = HELPER_SOCKET, .events = POLLRDHUP}, {.fd = signals, .events = POLLIN}};
    struct signalfd_siginfo received = {0};
    int status = 0;
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (!reap(worker, &status)) {
        bool is_stopped = received.ssi_signo == SIGTERM && (pid_t)received.ssi_pid != worker;
        if (is_stopped || watched[0].revents || getppid() != application) {
            kill(worker, SIGKILL);
            waitpid(worker, &status, 0);
            break;
        }
        if (poll(watched, 2, -1) > 0 && watched[1].revents && read(signals, &received, sizeof received) < 0)
            received.ssi_signo = 0;
    }
    return status;
}

/* The plugin reads the worker's fate from this process's. */
static _Noreturn void end_like(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        prctl(PR_SET_DUMPABLE, 0); /* the worker's core is the one to keep */
        signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        raise(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

void fork_worker(pid_t application)
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t supervisor = getpid();
    int signals = signalfd(-1, &all, SFD_CLOEXEC);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t worker = signals < 0 ? -1 : fork();
    if (worker < 0) {
        perror("tenon-helper: cannot start the backend's process");
        _exit(EXIT_FAILURE);
    }
    if (worker) {
        prctl(PR_SET_NAME, "tenon-watch");
        int status = watch(worker, application, signals);
        end_descendants();
        end_like(status);
    }
    close(signals);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
