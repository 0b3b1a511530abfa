/* A daemon closes its standard streams, and prints all the same. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/events/moments.h"

enum { LOOKED_AT = 128 };

static bool was_open[LOOKED_AT];
static unsigned lapses;

/* Amid a call there may be a placeholder, which takes no write either. */
static void look_at_descriptors(life *l)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        lapses += write(fd, "frame done\n", 11) >= 0 || (!l->is_amid_call && fcntl(fd, F_GETFD) >= 0);
    for (int fd = STDERR_FILENO + 1; fd < LOOKED_AT; fd++)
        lapses += !was_open[fd] && fcntl(fd, F_GETFD) == 0;
}

static void live_without_streams(const stage *on)
{
    life l;
    int kept[3];
    life_begin(&l, on);
    fflush(stdout);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        kept[fd] = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    for (int fd = 0; fd < LOOKED_AT; fd++)
        was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    lapses = 0;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    tenon_status status = life_live(&l, look_at_descriptors);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        dup2(kept[fd], fd);
        close(kept[fd]);
    }
    CHECK(status == TENON_OK && lapses == 0);
    life_end(&l);
}

TEST(descriptors_are_above_the_standard_ones_and_close_on_exec)
{
    for_each_scenario(live_without_streams);
}
