/* Where operands lie: COP2 payloads, separate input and output regions, and variables. */
#include "bench.h"

#include <stdlib.h>

static void check_on(const char *board, const char *name)
{
    rig r;
    if (board)
        bench_open(&r, board, RIG_SET("runtime.fallback=deny"));
    else
        bench_open_simulator(&r);
    tenon_session *session = fixture_session(&r, name);
    rig_run_random(&r, session, 1);
    fixture_check(&r, session, name);
    tenon_session_release(session, NULL);
    bench_close(&r);
}

TEST(cop2_payloads_run_with_and_without_regions_of_their_own)
{
    static const char *const boards[] = {NULL, "mainline", "nxp-listed", "nxp-bare", "nxp-invoked"};
    for (size_t i = 0; i < sizeof boards / sizeof boards[0]; i++) {
        check_on(boards[i], "split.cop2");
        check_on(boards[i], "ports.u65-separate");
    }
    check_on(NULL, "ports.u55-separate");
    check_on("mainline-u55", "ports.u55-separate");
}
