/* Fake Ethos-U drivers behind the plugin's system calls. Jobs run on the simulator. */
#ifndef TESTS_ETHOSU_FAKE_H
#define TESTS_ETHOSU_FAKE_H

#include <stdbool.h>
#include <stdint.h>

enum fake_driver {
    FAKE_NONE,
    FAKE_MAINLINE,    /* on /dev/accel/accel1, after another vendor's accelerator */
    FAKE_NXP_LISTED,  /* this and the rest on /dev/ethosu0. To lf-6.6.3, with the buffer of sizes */
    FAKE_NXP_BARE,    /* the same calls without that buffer */
    FAKE_NXP_INVOKED, /* the later layout */
    FAKE_ARM_2022,
    FAKE_ARM_2023,
    FAKE_ARM_2025,
};

/* Generations of the mainline kernel's check of a command stream. */
enum fake_validator {
    FAKE_LATEST, /* with the series "Cmd stream validation fixes", version 5 */
    FAKE_STABLE, /* before that: knows element sizes and chaining, but not upscaling, transposes or resizing
                  */
    FAKE_FIRST,  /* misreads an input's element size, and does not know chaining */
};

struct fake_board {
    enum fake_driver driver;
    uint32_t config, id, sram_size;
    enum fake_validator validator;

    /* What goes wrong. */
    int open_error;   /* an errno */
    int submit_error; /* an errno, for the next submission */
    bool interrupts;  /* every second call fails with EINTR */
    unsigned stall;   /* so many waits time out before the oldest job goes on */
    bool fault;       /* the next job fails: the NPU is reset, or the firmware rejects it */

    /* What happened. */
    unsigned opens, interrupted, buffers_created, uploads, jobs_run, jobs_in_sram;
    unsigned live_objects; /* descriptors, buffers and jobs */
    unsigned misuses;      /* calls that a real driver would accept and then do harm with */
};

extern struct fake_board fake;

/* Such as "mainline", "mainline-u85:stable" or "nxp-invoked". Clears the counters. */
void fake_plug(const char *name);

/* Lets the jobs that nobody waits for finish. */
void fake_drain(void);

#endif
