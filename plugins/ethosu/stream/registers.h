/* What the products' decoders share: reading registers, and checking the memory that they describe. */
#ifndef ETHOSU_REGISTERS_H
#define ETHOSU_REGISTERS_H

#include "operation.h"

/* What differs between the U55 and U65 on one hand, and the U85 on the other. */
struct ethosu_dialect {
    unsigned stream_version;
    const uint16_t (*registers)[2]; /* runs of codes, up to one of zeros */
    bool (*classify)(const struct ethosu_command *command, enum ethosu_kind *kind);
    bool (*decode)(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                   struct ethosu_error *error);
};

extern const struct ethosu_dialect ethosu_u55_dialect, ethosu_u85_dialect;

struct ethosu_map_registers {
    const char *name;
    int precision, zero_point, tiles, region, bases;
    int size_bit; /* where the precision keeps the element size */
};

extern const struct ethosu_map_registers ethosu_input_registers, ethosu_second_registers,
    ethosu_output_registers;

enum { ETHOSU_GLOBAL_SCALE = 0x100 }; /* in the output's precision */

static inline size_t ethosu_slot(int code)
{
    return (code & 0xFF) + (code & ETHOSU_WIDE ? 0x100 : 0);
}

/* Notes a register that was never set, which fails the operation once it is decoded. */
uint64_t ethosu_get(struct ethosu_decoder *decoder, int code);
/* Zero points, clamps and the scalar take their signedness from a feature map. */
int32_t ethosu_get_value(struct ethosu_decoder *decoder, int code, const struct ethosu_map *map);
bool ethosu_get_region(struct ethosu_decoder *decoder, int code, const char *what, unsigned *region,
                       struct ethosu_error *error);
bool ethosu_get_stride(struct ethosu_decoder *decoder, int code, const char *what, int32_t *stride,
                       struct ethosu_error *error);

bool ethosu_check_range(struct ethosu_decoder *decoder, const char *what, unsigned region, int64_t low,
                        int64_t high, struct ethosu_error *error);
bool ethosu_check_span(struct ethosu_decoder *decoder, const char *what, const struct ethosu_span *span,
                       struct ethosu_error *error);
bool ethosu_check_writable(unsigned region, struct ethosu_error *error);
bool ethosu_check_size(const char *what, const struct ethosu_map *map, struct ethosu_error *error);

/* The caller has filled in the counts, the strides and what concerns the indices. */
bool ethosu_decode_transfer(struct ethosu_decoder *decoder, struct ethosu_transfer *transfer,
                            struct ethosu_error *error);

bool ethosu_decode_type(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                        struct ethosu_map *map, struct ethosu_error *error);
/* The type and the addresses of a map in memory, whose shape is already filled in. */
bool ethosu_decode_map(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                       struct ethosu_map *map, struct ethosu_error *error);

void ethosu_decode_output_shape(struct ethosu_decoder *decoder, struct ethosu_map *output);
/* The output's shape, less the height, width and depth if bits 0, 1 and 2 of `broadcast` are set. */
void ethosu_shape_operand(struct ethosu_map *operand, const struct ethosu_map *output, unsigned broadcast);

/* The kernel, and the input that it moves over. */
bool ethosu_decode_window(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error);

/* The output's zero point, and the clamp within the range of so many bits. */
void ethosu_decode_clamp(struct ethosu_decoder *decoder, struct ethosu_operation *operation, unsigned bits,
                         bool is_signed);
/* Places the activation's table `offset` bytes into the area for tables. */
bool ethosu_decode_table(struct ethosu_decoder *decoder, struct ethosu_operation *operation, uint32_t offset,
                         struct ethosu_error *error);

/* The part of the weights' encoding that every product keeps in the same registers. */
bool ethosu_decode_weight_order(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                                struct ethosu_error *error);
bool ethosu_decode_weight_stream(struct ethosu_decoder *decoder, int base, struct ethosu_span *span,
                                 struct ethosu_error *error);
bool ethosu_decode_scale_table(struct ethosu_decoder *decoder, int base, uint32_t records,
                               struct ethosu_span *span, struct ethosu_error *error);

#endif
