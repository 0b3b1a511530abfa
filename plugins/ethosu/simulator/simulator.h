/*
 * Executes command streams on the CPU, bit for bit. It allocates nothing: each stage
 * says how much memory the next one needs.
 */
#ifndef ETHOSU_SIMULATOR_H
#define ETHOSU_SIMULATOR_H

#include "../stream/operation.h"

struct ethosu_step;
struct ethosu_filter;

/* Immutable once compiled, so any number of threads may run it. */
struct ethosu_simulation {
    struct ethosu_step *steps;
    size_t step_count;
    struct ethosu_filter *filters; /* the distinct sets of weights and scales */
    size_t filter_count;
    size_t internal_bytes[ETHOSU_ALL_REGIONS - ETHOSU_REGIONS];
    uint16_t sigmoid[256]; /* the knots of the built-in tanh and sigmoid, if a step has one */
    size_t unpacked_bytes; /* for the decoded weights */
    size_t unpack_work_bytes;
    size_t run_work_bytes;
};

/* The caller has limited the number of operations. */
size_t ethosu_simulation_bytes(const struct ethosu_stream *stream);

/* Decodes the whole stream into `memory`, which is zeroed and must outlive the simulation. */
bool ethosu_simulation_compile(struct ethosu_simulation *simulation, void *memory,
                               struct ethosu_decoder *decoder, struct ethosu_error *error);

bool ethosu_simulation_unpack(const struct ethosu_simulation *simulation, const uint8_t *constants,
                              void *unpacked, void *work, struct ethosu_error *error);

/* The regions are as large as the decoder found necessary. Fails only when `stop_check` expires, or
 * the index of a gather or scatter is out of range. */
bool ethosu_simulation_run(const struct ethosu_simulation *simulation, const void *unpacked,
                           uint8_t *const regions[ETHOSU_REGIONS], void *work,
                           const struct ethosu_stop_check *stop_check, struct ethosu_error *error);

#endif
