/* Vela's COP1 and COP2 payloads and the framing of its commands, for every product. */
#ifndef ETHOSU_STREAM_H
#define ETHOSU_STREAM_H

#include "codes.h"
#include "target.h"

#include <endian.h>
#include <stddef.h>
#include <string.h>

/* A stream addresses memory as a region and an offset. Vela uses the first three. */
enum { ETHOSU_CONSTANTS, ETHOSU_SCRATCH, ETHOSU_FAST_SCRATCH, ETHOSU_VELA_REGIONS, ETHOSU_REGIONS = 8 };
enum { ETHOSU_INPUTS = ETHOSU_VELA_REGIONS, ETHOSU_OUTPUTS }; /* and these with --separate-io-regions */

/* A little-endian word at any alignment. */
static inline uint32_t ethosu_read32(const void *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

struct ethosu_command {
    size_t offset; /* in bytes from the first command, as the NPU's QREAD register counts */
    uint16_t code;
    uint16_t parameter;
    uint32_t word; /* of a wide command */
};

struct ethosu_counts {
    size_t convolutions, depthwise, poolings, elementwise, resizes, transfers;
};

/* A view of a payload, which must outlive it. */
struct ethosu_stream {
    const uint8_t *commands;
    size_t stop;         /* offset of the command that ends the stream */
    uint32_t config, id; /* the words that `target` was read from */
    struct ethosu_target target;
    bool has_io_regions; /* its inputs and outputs are not in the scratch */
    struct ethosu_counts counts;
    unsigned named_regions; /* one bit for each region that a register is ever set to */
};

bool ethosu_stream_parse(struct ethosu_stream *stream, const void *payload, size_t size,
                         struct ethosu_error *error);

/* Reads the command at *cursor, which starts at 0, and advances. False at the stop. */
bool ethosu_stream_next(const struct ethosu_stream *stream, size_t *cursor, struct ethosu_command *command);

size_t ethosu_stream_operations(const struct ethosu_stream *stream);

/* A few commands of our own, in the NPU's byte order. */
struct ethosu_snippet {
    uint8_t bytes[256];
    size_t size;
};

void ethosu_snippet_command(struct ethosu_snippet *snippet, uint16_t code, uint16_t parameter);
void ethosu_snippet_wide(struct ethosu_snippet *snippet, uint16_t code, uint32_t word);

/* A DMA transfer of ETHOSU_ALIGNMENT bytes, and a wait for it. */
void ethosu_snippet_copy(struct ethosu_snippet *snippet, unsigned source_region, uint32_t source,
                         unsigned target_region, uint32_t target);

/* What comes before `command_bytes` of commands in a COP1 payload for the NPU that `config` and `id`
 * describe. */
void ethosu_snippet_header(struct ethosu_snippet *header, uint32_t config, uint32_t id, size_t command_bytes);

enum { ETHOSU_MAX_COMMAND_BYTES = 1 << 24 };
enum { ETHOSU_ALIGNMENT = 16 }; /* of region bases and DMA transfers */

#endif
