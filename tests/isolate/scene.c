#include "tests/isolate/scene.h"

#include <dirent.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

const char unruly_library[] = "unruly.library=" BUILD_DIR "/tests/isolate/.libs/unruly.so";

void order(const char *phase, const char *fault)
{
    static const char *path;
    if (!path)
        setenv("UNRULY", path = write_temporary("orders", "", 0), 1);
    FILE *orders = fopen(path, "we");
    REQUIRE(orders);
    fprintf(orders, "%s %s\n", phase, fault);
    fclose(orders);
}

void behave(void)
{
    order("never", "nothing");
}

static const char *stuck_sign;
static time_t skipped_seconds;
static bool skips_once;
static struct timespec frozen;

void skip_time_when_stuck(bool on)
{
    skips_once = false;
    frozen.tv_sec = 0;
    stuck_sign = on ? write_temporary("stuck", "", 0) : NULL;
    if (on) {
        unlink(stuck_sign);
        setenv("UNRULY_STUCK", stuck_sign, 1);
    } else {
        unsetenv("UNRULY_STUCK");
    }
}

void skip_time_once_when_stuck(void)
{
    skip_time_when_stuck(true);
    skips_once = true;
}

TENON_EXPORT int skipping_clock(clockid_t clock, struct timespec *time) __asm__("clock_gettime");
int skipping_clock(clockid_t clock, struct timespec *time)
{
    int result = ((int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime"))(clock, time);
    if (clock != CLOCK_MONOTONIC)
        return result;
    bool skips = !frozen.tv_sec && stuck_sign && access(stuck_sign, F_OK) == 0;
    skipped_seconds += skips ? 3600 : 0;
    time->tv_sec += skipped_seconds;
    if (skips && skips_once)
        frozen = *time;
    if (frozen.tv_sec)
        *time = frozen;
    return result;
}

TENON_EXPORT int noticing_kill(pid_t process, int signal) __asm__("kill");
int noticing_kill(pid_t process, int signal)
{
    if (stuck_sign)
        unlink(stuck_sign);
    return ((int (*)(pid_t, int))dlsym(RTLD_NEXT, "kill"))(process, signal);
}

void build_tally(const tenon_cursor *at, void *negates)
{
    const tenon_host *host = at->call->host;
    tenon_cursor plus = {at->call, NULL, "plus", "PLUS", 10};
    tenon_cursor times = {at->call, NULL, "times", "TIMES", 11};
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(4), NULL);
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, "total", TENON_TYPE_FLOAT32, TENON_SHAPE(4), NULL);
    const tenon_tensor *total = host->add_tensor(at->call, &spec, NULL);
    const tenon_tensor *sum = tenon_emit(&plus, TENON_OP_ADD, TENON_INPUTS(x, total), TENON_PLAIN);
    host->add_update(at->call, total, sum);
    if (negates)
        sum = tenon_emit(at, TENON_OP_NEG, &sum, 1, TENON_PLAIN);
    const tenon_tensor *factors = tenon_copy_constant(at->call, "factors", TENON_TYPE_FLOAT32, TENON_SHAPE(4),
                                                      NULL, (float[]){1, 2, 3, 4});
    rig_output(at, tenon_emit(&times, TENON_OP_MUL, TENON_INPUTS(sum, factors), TENON_PLAIN));
}

int tally(rig *r, tenon_session *session)
{
    memcpy(tenon_session_input(session, 0), (float[]){1, 1, 1, 1}, sizeof(float[4]));
    if (tenon_session_run(session, &r->why) != TENON_OK)
        return 0;
    const float *y = tenon_session_output(session, 0);
    CHECK(y[0] != 0 && y[1] == 2 * y[0] && y[2] == 3 * y[0] && y[3] == 4 * y[0]);
    return (int)fabsf(y[0]);
}

static void read_id(void *self, const char *line)
{
    *(pid_t *)self = (pid_t)strtol(line, NULL, 10);
}

pid_t helper_of(rig *r)
{
    pid_t id = 0;
    REQUIRE_OK(tenon_runtime_list_devices(r->runtime, "unruly", read_id, &id, &r->why), r->why);
    REQUIRE(id > 1 && id != getpid());
    return id;
}

bool has_children(void)
{
    siginfo_t any;
    return waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;
}

size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

bool goes_away(pid_t id)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/stat", (long)id);
    for (int tries = 0; tries < 3000; tries++) {
        char state = 'Z';
        FILE *file = fopen(path, "re");
        if (file && fscanf(file, "%*s %*s %c", &state) != 1)
            state = 'Z';
        if (file)
            fclose(file);
        if (state == 'Z')
            return true;
        usleep(10000);
    }
    return false;
}
