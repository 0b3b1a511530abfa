#include "tools/cli/progress.h"

#include "plugins/common/clock.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { FIRST_MS = 300, TERMINAL_MS = 100, LOG_MS = 10000, BAR_COLUMNS = 24, USUAL_COLUMNS = 80 };

static bool is_terminal(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

/* A line that wrapped could not be erased. No character takes more columns than bytes. */
static void cut_to_terminal(char *line)
{
    struct winsize size;
    size_t room =
        (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1;
    if (strlen(line) <= room)
        return;
    while (room && (line[room] & 0xc0) == 0x80)
        room--;
    line[room] = '\0';
}

void progress_show(progress *bar, double share, const char *doing)
{
    uint64_t now = monotonic_ns();
    if (!bar->started_ns)
        bar->started_ns = bar->shown_ns = now;
    uint64_t total_ms = (now - bar->started_ns) / 1000000, quiet_ms = (now - bar->shown_ns) / 1000000;
    /* A result may just have taken the bar's place. */
    if (total_ms < FIRST_MS || (quiet_ms < TERMINAL_MS && has_status_line()))
        return;
    bool draws = is_terminal();
    if (!draws && (!bar->is_logged || quiet_ms < LOG_MS))
        return;
    bar->shown_ns = now;
    char text[512];
    WRITE(text, "%s", bar->title);
    for (int i = 0; draws && share >= 0 && i < BAR_COLUMNS; i++)
        APPEND(text, "%s%c%s", i ? "" : " [", i < share * BAR_COLUMNS ? '#' : '.',
               i + 1 < BAR_COLUMNS ? "" : "]");
    if (share >= 0)
        APPEND(text, " %d%%", (int)(100 * fmin(share, 1)));
    APPEND(text, " after %d s%s%s", (int)(total_ms / 1000), doing ? ": " : "", doing ? doing : "");
    char *line = printable(text);
    if (draws) {
        cut_to_terminal(line);
        set_status_line(line);
    } else {
        fprintf(stderr, "tenon: %s\n", line);
    }
    free(line);
}

void progress_end(progress *bar)
{
    if (bar->started_ns)
        set_status_line(NULL);
    bar->started_ns = 0;
}
