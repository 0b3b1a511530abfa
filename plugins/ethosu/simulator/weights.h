/* The NPU's compressed weight formats. */
#ifndef ETHOSU_WEIGHTS_H
#define ETHOSU_WEIGHTS_H

#include "../error.h"

#include <stddef.h>
#include <stdint.h>

/* One bit of a zero run stands for at most eight weights, and nothing is denser. */
enum { ETHOSU_MAX_WEIGHTS_PER_BYTE = 64 };

/* Working memory for one slice: up to 32,768 values, and those that the last chunk decodes beyond them. */
struct ethosu_slice_memory {
    uint32_t indices[32768 + 16];
    uint32_t runs[32768 + 16];
};

/* Expands one core's stream, which must hold exactly `count` weights, in the order stored. */
bool ethosu_weights_expand(const uint8_t *bytes, size_t size, int16_t *weights, size_t count,
                           struct ethosu_slice_memory *memory, struct ethosu_error *error);

/* The same for the U85's fast format. */
bool ethosu_weights_expand_fast(const uint8_t *bytes, size_t size, int16_t *weights, size_t count,
                                struct ethosu_error *error);

#endif
