/* Moves a stream's regions, for drivers that cannot put them where Vela expects them. */
#ifndef ETHOSU_RELOCATE_H
#define ETHOSU_RELOCATE_H

#include "../stream/stream.h"

/* Where one of a stream's regions starts, among the regions that a job has. */
struct ethosu_place {
    unsigned region;
    size_t offset;
};

/* Writes the commands before the stop to `out`, unless that is NULL, and returns their size. Commands are
 * added only where something has moved, so a stream with branches must stay in place. */
size_t ethosu_relocate(const struct ethosu_stream *stream, const struct ethosu_place places[ETHOSU_REGIONS],
                       uint8_t *out);

#endif
