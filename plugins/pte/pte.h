/* The ExecuTorch importer.
 *
 * The first failure sticks in the import's status. After it the helpers do nothing and return an empty
 * stand-in, so a tensor can always be looked into. NULL only ever means an absent optional tensor.
 * Every shape is known, and a graph's tensor has its axes in PyTorch's logical order. */
#ifndef PTE_H
#define PTE_H

#include <tenon/sdk/edit.h>
#include <tenon/sdk/flatbuffer.h>

#include "schema.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct tenon_fb_table fb_table;
typedef struct tenon_fb_vector fb_vector;
typedef const tenon_tensor *value;

typedef struct bytes {
    const uint8_t *data;
    size_t size;
} bytes;

typedef struct name {
    char text[128];
} name;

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
    value current;
    bool is_constant;        /* it has been read from the file as one */
    const char *withheld_by; /* the operator whose result this is, if that is not computed */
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
    tenon_call *call;
    const settings *settings;
    const char *path;
    tenon_status status;
    uint64_t work;
    uint64_t operand_count; /* of all nodes so far */

    container file;
    fb_table program;
    struct named_entry *named; /* sorted by key */
    size_t named_count;
    container *data_files;
    size_t data_file_count;

    slot_table values;
    struct memory *memory;
    struct tenon_fb payload; /* of the delegate that is being converted */

    tenon_cursor at;
    name source_op, node_name;
} importer;

/* importer.c */

/* These name the instruction or node that is being converted, if there is one. */
TENON_PRINTF(3, 4) void fail(importer *im, tenon_status status, const char *format, ...);
#define refuse(im, ...) fail(im, TENON_ERROR_UNSUPPORTED, __VA_ARGS__) /* valid, but not supported */
#define malformed(im, ...) fail(im, TENON_ERROR_MODEL, __VA_ARGS__)    /* against the format */
/* Whether all is well so far. It turns the readers' flags into a failure. */
bool healthy(importer *im);
/* Notes the outcome of a host function; the core has the cause of a failure. */
void expect(importer *im, bool succeeded);
/* FlatBuffers can share parts, so a small file can ask for any amount of work. Returns healthy(). */
bool spend(importer *im, uint64_t items);
enum { WORK_OF_A_NODE = 4 };
void *temporary(importer *im, size_t count, size_t size);
name name_of(fb_vector string);
/* Names what is converted from now on: an instruction or, unless `node` is -1, a node of its payload. */
void locate(importer *im, const char *source_op, int32_t instruction, int64_t node);

/* container.c */

void open_program(importer *im, const tenon_source *source);
/* Fails if the range is not inside `whole`. */
bytes part_of(importer *im, bytes whole, uint64_t offset, uint64_t size);
bytes tail_of(importer *im, bytes whole, uint64_t offset);
bytes bytes_of(fb_vector vector);
bytes segment_at(importer *im, const container *from, uint64_t index);
/* From the program, or else from a .ptd file. `layout`, unless NULL, gets what that says of the tensor. */
bytes named_data(importer *im, bytes key, fb_table *layout);
/* Whether the bytes lie in one of the files, so that the graph can borrow them. */
bool is_in_source(const importer *im, const void *data);

/* values.c */

/* Its slots are NULL on failure. */
slot_table new_slot_table(importer *im, size_t count);
void read_method_values(importer *im, fb_table plan);
/* Never NULL: a bad position fails and gives a slot of no kind. */
slot *slot_at(importer *im, int64_t position);
slot *item_at(importer *im, const slot *list, size_t index);
tenon_shape read_shape(importer *im, fb_vector sizes);
declaration declare(importer *im, scalar_type stored, tenon_shape shape);
size_t stored_bytes(const declaration *d);
tenon_shape memory_shape(const declaration *d);
/* The caller has checked that the element is there. */
float bfloat16_at(bytes data, size_t index);
/* From elements in memory order; `data` may be longer. A state without data starts as zeros. */
value load_constant(importer *im, const declaration *d, bytes data, const char *label);
value load_state(importer *im, const declaration *d, bytes data, const char *label);
value to_memory_order(importer *im, const declaration *d, value logical);
value from_memory_order(importer *im, const declaration *d, value stored);

/* memory.c */

value read_tensor(importer *im, slot *s);
/* Converts to the declared type, and checks the shape. */
void write_tensor(importer *im, slot *s, value x);
/* The slot is written, but reading it is refused. */
void withhold_tensor(importer *im, slot *s, const char *source_op);
void update_states(importer *im);

/* method.c */

tenon_status import_program(tenon_call *call, const tenon_source *source, const settings *chosen);

/* delegates/: `args` lists the positions of the call's inputs, then of its outputs. */

void convert_xnnpack(importer *im, bytes payload, fb_vector args);
void convert_vulkan(importer *im, bytes payload, fb_vector args);
void convert_ethosu(importer *im, bytes payload, fb_vector args);
const char *xnnpack_node_name(uint32_t index);

/* Makes the FlatBuffer of an XNNPACK or Vulkan payload the current one, and returns its root. */
fb_table open_payload(importer *im, bytes payload, const char *header, const char *identifier, bytes *data);
/* The bytes of a constant that is listed by offset and size, or by key. */
bytes payload_constant(importer *im, fb_table entry, bytes data);

#endif
