/* What a library that stands in for a driver exports under the name `stand_in`, so that the sweeps and the
 * soak treat all drivers alike. */
#ifndef TESTS_STAND_IN_H
#define TESTS_STAND_IN_H

#include <tenon/types.h>

typedef struct stand_in_driver {
    /* Becomes that device, with its counters cleared. */
    void (*plug)(const char *board);
    /* Lets unfinished work end, and counts what was never destroyed or was misused. */
    int (*count_leftovers)(void);
    /* So many of the next waits for the device time out. */
    void (*stall)(unsigned waits);
    /* Set by the test, or NULL. Asked before each call that can fail; true makes it run out of memory. */
    bool (*refuses)(const char *call);
} stand_in_driver;

TENON_EXPORT extern stand_in_driver stand_in;

#endif
