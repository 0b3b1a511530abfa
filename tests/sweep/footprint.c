#include "tests/sweep/footprint.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/core/heap.h"
#include "tests/support/suite.h"

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT(bugprone-reserved-identifier)
enum { SANITIZED = true };

footprint heap_footprint(void)
{
    return (footprint){.heap_bytes = (long)__sanitizer_get_current_allocated_bytes()};
}
#else
enum { SANITIZED = false };

footprint heap_footprint(void)
{
    return (footprint){.heap_blocks = heap_live_blocks, .heap_bytes = heap_live_bytes};
}
#endif

bool heap_has_grown(const footprint *before)
{
    /* The C library rounds a block up by more or less, according to the hole that it fills. */
    long slack = 32 * before->heap_blocks;
    footprint now = heap_footprint();
    return now.heap_blocks > before->heap_blocks || now.heap_bytes > before->heap_bytes + slack;
}

/* Mesa writes its shader cache in the background, and adds threads for that when the machine is busy. */
static bool is_cache_thread(const char *task)
{
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/comm", task);
    FILE *name = fopen(text, "re");
    bool is = name && fgets(text, sizeof text, name) && strstr(text, "disk$");
    if (name)
        fclose(name);
    return is;
}

/* One that has gone already was that too, or the listing's own. */
static bool is_cache_file(const char *descriptor)
{
    char target[PATH_MAX] = "";
    return readlink(descriptor, target, sizeof target - 1) < 0 || strstr(target, "/mesa_shader_cache");
}

static long count_entries(long process, const char *folder, bool (*is_left_out)(const char *path))
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%ld/%s/*", process, folder);
    glob_t found;
    size_t listed = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;
    long count = 0;
    for (size_t i = 0; i < listed; i++)
        count += !is_left_out(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static long count_mapped_bytes(long process)
{
    char line[PATH_MAX + 128];
    snprintf(line, sizeof line, "/proc/%ld/maps", process);
    FILE *maps = fopen(line, "re");
    REQUIRE(maps);
    long bytes = 0;
    while (fgets(line, sizeof line, maps)) {
        char *dash;
        unsigned long start = strtoul(line, &dash, 16);
        bool is_childs_heap = process != getpid() && strstr(line, "[heap]");
        if (SANITIZED ? strchr(line, '/') != NULL : !strchr(line, '[') || is_childs_heap)
            bytes += (long)(strtoul(dash + 1, NULL, 16) - start);
    }
    fclose(maps);
    return bytes;
}

static void add_process(footprint *sum, long process)
{
    sum->processes++;
    sum->mapped_bytes += count_mapped_bytes(process);
    sum->threads += count_entries(process, "task", is_cache_thread);
    sum->descriptors += count_entries(process, "fd", is_cache_file);
}

static bool has_child(idtype_t which, long process)
{
    siginfo_t unused;
    return waitid(which, (id_t)process, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* An isolated backend runs in a child of the process that its plugin starts. 1 if it has gone. */
static long parent_of(long process)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%ld/status", process);
    long parent = 1;
    FILE *status = fopen(line, "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
            parent = strtol(line + strlen("PPid:"), NULL, 10);
    if (status)
        fclose(status);
    return parent;
}

static void add_children(footprint *sum)
{
    glob_t found;
    REQUIRE(glob("/proc/[1-9]*", GLOB_NOSORT, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        long process = strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        if (has_child(P_PID, process) || has_child(P_PID, parent_of(process)))
            add_process(sum, process);
    }
    globfree(&found);
}

footprint take_footprint(void)
{
    footprint taken = {0};
    add_process(&taken, getpid());
    if (has_child(P_ALL, 0))
        add_children(&taken);
    footprint heap = heap_footprint();
    taken.heap_blocks = heap.heap_blocks;
    taken.heap_bytes = heap.heap_bytes;
    return taken;
}

void print_footprint(const char *title, const footprint *taken)
{
    printf("\n      %s: heap %ld bytes in %ld blocks, %ld KiB mapped, %ld processes, %ld threads, %ld "
           "descriptors",
           title, taken->heap_bytes, taken->heap_blocks, taken->mapped_bytes >> 10, taken->processes,
           taken->threads, taken->descriptors);
}

bool footprint_is_back_at(const footprint *before, bool with_memory)
{
    footprint now = take_footprint();
    /* The kernel lists a thread for a moment after it has been joined. */
    for (int waits = 0; now.threads > before->threads && waits < 200; waits++) {
        usleep(10000);
        now = take_footprint();
    }
    if (now.processes == before->processes && now.threads <= before->threads &&
        now.descriptors == before->descriptors &&
        (!with_memory || (now.mapped_bytes <= before->mapped_bytes && !heap_has_grown(before))))
        return true;
    print_footprint("before", before);
    print_footprint("after", &now);
    return false;
}
