#include "tests/sweep/faults.h"

#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/core/heap.h"
#include "tests/support/suite.h"

enum { MAX_RANGES = 256 };

static struct {
    uintptr_t start, bytes;
} foreign_code[MAX_RANGES];
static size_t range_count;

static fault_count own_count;
static fault_count *count = &own_count;
/* Tenon does all that can fail on the calling thread, and a driver's threads must not shift the count. */
static _Thread_local bool counting;

void faults_share_with_helpers(void)
{
    const char *path = write_temporary("fault-count", count, sizeof *count);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(shared != MAP_FAILED && close(fd) == 0 && setenv(FAULT_COUNT_VARIABLE, path, 1) == 0);
    count = shared;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (!strncmp(library->dlpi_name, BUILD_DIR "/", strlen(BUILD_DIR "/")))
        return 0;
    for (size_t i = 0; i < library->dlpi_phnum && range_count < MAX_RANGES; i++) {
        if (library->dlpi_phdr[i].p_type == PT_LOAD && library->dlpi_phdr[i].p_flags & PF_X) {
            foreign_code[range_count].start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
            foreign_code[range_count++].bytes = library->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

void faults_survey_libraries(void)
{
    range_count = 0;
    dl_iterate_phdr(note_library, NULL);
}

bool fault_strikes(fault_kind kind, const char *operation)
{
    return counting && fault_count_strikes(count, kind, operation);
}

bool fault_strikes_caller(fault_kind kind, const char *operation, const void *caller)
{
    if (!counting || kind != count->plan.kind)
        return false;
    for (size_t i = 0; i < range_count && (kind != FAULT_ALLOCATION || count->plan.own_code_only); i++)
        if ((uintptr_t)caller - foreign_code[i].start < foreign_code[i].bytes)
            return false;
    return fault_strikes(kind, operation);
}

static bool refuses_allocation(const void *caller)
{
    return fault_strikes_caller(FAULT_ALLOCATION, "an allocation", caller);
}

void fault_plan(fault planned)
{
    *count = (fault_count){.plan = planned, .victim = "nothing"};
    heap_refuses = refuses_allocation;
}

void faults_resume(void)
{
    counting = count->is_running = true;
}

void faults_pause(void)
{
    counting = count->is_running = false;
}

unsigned long fault_strike_count(void)
{
    return count->strikes;
}

const char *fault_first_victim(void)
{
    return count->victim;
}
