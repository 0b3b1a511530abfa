/* Which NPU a stream was compiled for, or a device is. */
#ifndef ETHOSU_TARGET_H
#define ETHOSU_TARGET_H

#include "../error.h"

#include <stdint.h>

enum ethosu_product { ETHOSU_U55, ETHOSU_U65, ETHOSU_U85 };

struct ethosu_target {
    unsigned product; /* an ethosu_product, or one that is newer */
    unsigned macs;
    unsigned stream_version;
    unsigned architecture_major, architecture_minor;
};

struct ethosu_name {
    char text[40];
};

/* From the CONFIG and ID registers, or a payload's copy of them. */
struct ethosu_target ethosu_target_from_words(uint32_t config, uint32_t id);

/* Such as "Ethos-U65-256". */
struct ethosu_name ethosu_target_name(const struct ethosu_target *target);

/* Bytes of internal memory that DMA can reach, in one core; 0 if Arm makes no such NPU. */
uint32_t ethosu_target_shram(const struct ethosu_target *target);

/* Fails unless `device` can run a stream compiled for `model`. */
bool ethosu_target_check(const struct ethosu_target *model, const struct ethosu_target *device,
                         struct ethosu_error *error);

#endif
