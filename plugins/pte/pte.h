/* The ExecuTorch importer. Failures and memory are the graph builder's (plugins/common/builder.h).
 * Every shape is known, and a graph's tensor has its axes in PyTorch's logical order. */
#ifndef PTE_H
#define PTE_H

#include "plugins/common/flatbuffers.h"
#include "plugins/common/shapes.h"
#include "schema.h"

typedef struct bytes {
    const uint8_t *data;
    size_t size;
} bytes;

typedef struct settings {
    const char *method;
    const tenon_value *data_files;
} settings;

/* A tensor as the file declares it. */
typedef struct declaration {
    scalar_type stored;
    tenon_type type; /* that it is computed in: float32 for the 16-bit floats */
    tenon_shape shape;
    int32_t order[TENON_MAX_RANK]; /* its axes in memory, outermost first */
    bool is_bounded;               /* the shape is only an upper bound */
} declaration;

typedef enum slot_kind {
    SLOT_NONE,
    SLOT_INT, /* booleans too */
    SLOT_REAL,
    SLOT_TEXT,
    SLOT_INTS,
    SLOT_REALS,
    SLOT_POSITIONS, /* a list of other slots */
    SLOT_TENSOR,
} slot_kind;

/* An entry in the value table of a method or of a Vulkan payload. */
typedef struct slot {
    slot_kind kind;
    int64_t integer;
    double real;
    fb_vector items;
    declaration declared;
    fb_table table; /* of a method's tensor */
    tensor current;
    bool is_constant; /* it has been read from the file as one */
    const char
        *withheld_by; /* the operator of which this is a secondary result that Tenon does not compute */
} slot;

typedef struct slot_table {
    slot *slots;
    size_t count;
} slot_table;

typedef struct container {
    struct tenon_fb buffer;
    bytes segment_area;
    fb_vector segments;
} container;

typedef struct importer {
    const settings *settings;
    const tenon_source *source;

    container file;
    fb_table program;
    struct named_entry *named; /* sorted by key */
    size_t named_count;
    container *data_files;
    size_t data_file_count;

    slot_table values;
    struct memory *memory;
    struct tenon_fb payload; /* of the delegate that is being converted */

    short_text source_op, node_name; /* which the builder's cursor borrows */
} importer;

/* container.c */

void open_program(builder *gb, const tenon_source *source);
/* Fails if the range is not inside `whole`. */
bytes part_of(builder *gb, bytes whole, uint64_t offset, uint64_t size);
bytes tail_of(builder *gb, bytes whole, uint64_t offset);
bytes bytes_of(fb_vector vector);
bytes segment_at(builder *gb, const container *from, uint64_t index);
/* From the program, or else from a .ptd file. `layout`, unless NULL, gets what that says of the tensor. */
bytes named_data(builder *gb, bytes key, fb_table *layout);
/* Whether the bytes lie in one of the files, so that the graph can borrow them. */
bool is_in_source(const builder *gb, const void *data);

/* values.c */

/* The caller may free its slots with free_temporary(). */
slot_table new_slot_table(builder *gb, size_t count);
void read_method_values(builder *gb, fb_table method);
/* These fail for a bad position. An absent item of a list is a slot of no kind. */
slot *slot_at(builder *gb, int64_t position);
slot *item_at(builder *gb, const slot *list, size_t index);
tenon_shape read_shape(builder *gb, fb_vector sizes);
declaration declare(builder *gb, scalar_type stored, tenon_shape shape);
size_t stored_bytes(const declaration *d);
tenon_shape memory_shape(const declaration *d);
/* The caller has checked that the element is there. */
float bfloat16_at(bytes data, size_t index);
/* From elements in memory order; `data` may be longer. A state without data starts as zeros. */
tensor load_constant(builder *gb, const declaration *d, bytes data, const char *label);
tensor load_state(builder *gb, const declaration *d, bytes data, const char *label);
/* The same stored values with another quantisation. */
tensor with_quant(builder *gb, tensor x, const tenon_quant *quant);
/* A number slot as a scalar. An integer that the type cannot hold wraps around, as in PyTorch. */
tensor scalar_of(builder *gb, const slot *s, tenon_type type);
/* Rounds to a 16-bit float type, whose values are held as float32; x itself for any other target. */
tensor rounded_to(builder *gb, tensor x, scalar_type target);
tensor to_memory_order(builder *gb, const declaration *d, tensor logical);
tensor from_memory_order(builder *gb, const declaration *d, tensor stored);

/* memory.c */

tensor read_tensor(builder *gb, slot *s);
/* Converts to the declared type, and checks the shape. */
void write_tensor(builder *gb, slot *s, tensor x);
/* For a secondary result that is not computed: the slot takes its memory, but reading it is refused. */
void withhold_tensor(builder *gb, slot *s, const char *source_op);
void update_states(builder *gb);

/* method.c */

tenon_status import_program(void *self, tenon_call *call, const tenon_source *source,
                            const tenon_graph *graph);
/* Names what is converted from now on: an instruction or, unless `node` is -1, a node of its payload. */
void locate_instruction(builder *gb, const char *source_op, int32_t instruction, int64_t node);

/* delegates/: `args` lists the positions of the call's inputs, then of its outputs. */

void convert_xnnpack(builder *gb, bytes payload, fb_vector args);
void convert_vulkan(builder *gb, bytes payload, fb_vector args);
void convert_ethosu(builder *gb, bytes payload, fb_vector args);
const char *xnnpack_node_name(uint32_t index);

/* Makes the FlatBuffer of an XNNPACK or Vulkan payload the current one, and returns its root. */
fb_table open_payload(builder *gb, bytes payload, const char *header, const char *identifier, bytes *data);
/* The bytes of a constant that is listed by offset and size, or by key. */
bytes payload_constant(builder *gb, fb_table entry, bytes data);

#endif
