/* An EthosUBackend payload: named blocks with what Vela compiled. It becomes one `ethos-u-stream` custom
 * node, which doc/ethosu.md describes. */
#include <sys/param.h>

#include "../views.h"

enum { NAME_BYTES = 16, LENGTH_AT = 16, IS_EXTERNAL_AT = 20, HEADER_BYTES = 32, BLOCK_ALIGNMENT = 16 };
enum { BEGIN, COMMANDS, WEIGHTS, SCRATCH_SIZE, INPUTS, OUTPUTS, END, BLOCK_COUNT };
enum { SCRATCH_REGION = 1, INPUT_REGION = 3, OUTPUT_REGION = 4 };
enum { FIRST_INPUT = 2 }; /* of the node, after the commands and the weights */

static const char block_names[BLOCK_COUNT][NAME_BYTES] = {
    "vela_bin_stream", "cmd_data", "weight_data", "scratch_size", "inputs", "outputs", "vela_end_stream"};

static uint32_t word_at(builder *gb, bytes from, uint64_t offset)
{
    bytes word = part_of(gb, from, offset, 4);
    return (uint32_t)tenon_fb_load(&(struct tenon_fb){word.data, word.size, false}, 0, 4);
}

static void read_blocks(builder *gb, bytes payload, bytes blocks[BLOCK_COUNT])
{
    for (uint64_t at = 0; !blocks[END].data;) {
        spend(gb, 1);
        bytes header = part_of(gb, payload, at, HEADER_BYTES);
        size_t kind = 0;
        while (kind < BLOCK_COUNT && strncmp((const char *)header.data, block_names[kind], NAME_BYTES) != 0)
            kind++;
        if (kind == BLOCK_COUNT)
            refuse(gb, "its payload has the block '%.16s', which is not supported",
                   (const char *)header.data);
        bytes data = part_of(gb, payload, at + HEADER_BYTES, word_at(gb, header, LENGTH_AT));
        blocks[kind] = header.data[IS_EXTERNAL_AT] ? named_data(gb, data, NULL) : data;
        at += HEADER_BYTES + (data.size + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    }
    for (size_t kind = 0; kind < BLOCK_COUNT; kind++)
        if (!blocks[kind].data)
            malformed(gb, "its payload lacks the block '%s'", block_names[kind]);
}

/* Where the stream has a tensor: `rows` of `row_length` elements. */
typedef struct port {
    int32_t rows, row_length;
    uint32_t element_bytes, offset, region;
} port;

/* After a count, each record has sizes, the element's size, an offset and a region. There are six sizes, or
 * four before ExecuTorch 1.0, and only the block's length tells which. */
static port read_port(builder *gb, bytes block, size_t index)
{
    uint64_t count = word_at(gb, block, 0);
    size_t rank = block.size == 4 + count * 4 * (4 + 3) ? 4 : 6;
    if (block.size != 4 + count * 4 * (rank + 3))
        refuse(gb, "its payload lists %llu tensors in %zu bytes, which is no known layout",
               (unsigned long long)count, block.size);
    bytes record = tail_of(gb, block, 4 + (uint64_t)index * 4 * (rank + 3));
    tenon_shape shape = {(int32_t)rank, {0}};
    for (size_t i = 0; i < rank; i++) {
        uint32_t size = word_at(gb, record, 4 * i);
        shape.dims[i] = size ? saturated(size) : 1;
    }
    shape = checked_shape(gb, shape);
    return (port){(int32_t)tenon_shape_product(&shape, 0, shape.rank - 1), shape.dims[rank - 1],
                  word_at(gb, record, 4 * rank), word_at(gb, record, 4 * (rank + 1)),
                  word_at(gb, record, 4 * (rank + 2))};
}

static void check_port(builder *gb, const port *p, const slot *s, bool may_be_padded)
{
    size_t elements = tenon_shape_elements(&s->declared.shape);
    size_t held = (size_t)p->rows * (size_t)p->row_length;
    bool fits = held == elements || (may_be_padded && held > elements && elements % (size_t)p->rows == 0);
    if (s->kind != SLOT_TENSOR || tenon_type_is_any_float(s->declared.type) || !fits ||
        p->element_bytes != tenon_type_bytes(s->declared.type))
        refuse(gb, "the stream holds a tensor of %s%s as %zu elements of %u bytes, which is not supported",
               tenon_type_name(s->declared.type), shape_text(&s->declared.shape).text, held,
               p->element_bytes);
}

/* The node has only a scratch, so an input or output region goes after it. The backend takes the lowest
 * offset for the region's start. Returns the scratch's new size. */
static uint32_t place_ports(builder *gb, const port *ports, size_t count, uint32_t region, uint32_t scratch,
                            uint32_t *offsets)
{
    uint64_t start = region == SCRATCH_REGION ? 0 : roundup((uint64_t)scratch, BLOCK_ALIGNMENT),
             end = scratch;
    uint32_t lowest = count ? UINT32_MAX : 0;
    for (size_t i = 0; i < count; i++) {
        const port *p = &ports[i];
        if (p->region != region)
            refuse(gb, "an input or output lies in region %u, which is not supported", p->region);
        offsets[i] = (uint32_t)(start + p->offset);
        lowest = MIN(lowest, p->offset);
        uint64_t size = (uint64_t)p->rows * (uint64_t)p->row_length * p->element_bytes;
        end = MAX(end, roundup(start + p->offset + size, BLOCK_ALIGNMENT));
    }
    if (region == SCRATCH_REGION)
        return scratch;
    if (lowest)
        refuse(gb, "region %u starts with something else than an input or output", region);
    if (end > INT32_MAX)
        fail(gb, TENON_ERROR_LIMIT, "its scratch, inputs and outputs are larger than 2 GiB");
    return (uint32_t)end;
}

static tensor blob(builder *gb, bytes data, const char *label)
{
    declaration d = declare(gb, SCALAR_UINT8, TENON_SHAPE(saturated((int64_t)data.size)));
    return load_constant(gb, &d, data, label);
}

/* The stream was compiled for the declared shape. */
static tensor read_input(builder *gb, slot *s)
{
    return to_memory_order(gb, &s->declared, with_fixed_shape(gb, read_tensor(gb, s), s->declared.shape));
}

static tensor new_output(builder *gb, const port *p, const slot *s)
{
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_COMPUTED, NULL, s->declared.type,
                                                  TENON_SHAPE(p->rows, p->row_length), NULL);
    return add_tensor(gb, &spec, NULL);
}

/* Vela may pad an output's rows. */
static void take_output(builder *gb, slot *s, tensor rows)
{
    const declaration *d = &s->declared;
    int32_t length = (int32_t)(tenon_shape_elements(&d->shape) / (size_t)rows->shape.dims[0]);
    tensor stored =
        view_as(gb, slice_axis(gb, rows, 1, sym(0), sym(length), 1), sym_shape_of(memory_shape(d)));
    write_tensor(gb, s, from_memory_order(gb, d, stored));
}

void convert_ethosu(builder *gb, bytes payload, fb_vector args)
{
    static const char custom_name[] = "ethos-u-stream";
    bytes blocks[BLOCK_COUNT] = {0};
    read_blocks(gb, payload, blocks);
    /* The commands, the weights, the inputs and the outputs; and the node's data. */
    tensor *operands = temporary(gb, FIRST_INPUT + args.count, sizeof *operands);
    uint32_t *layout = temporary(gb, 1 + args.count, sizeof *layout);
    port *ports = temporary(gb, args.count, sizeof *ports);
    uint32_t input_count = word_at(gb, blocks[INPUTS], 0);
    uint32_t output_count = word_at(gb, blocks[OUTPUTS], 0);
    if ((uint64_t)input_count + output_count != args.count)
        malformed(gb, "the call has %zu arguments for %u inputs and %u outputs", args.count, input_count,
                  output_count);
    operands[0] = blob(gb, blocks[COMMANDS], "commands");
    operands[1] = blob(gb, blocks[WEIGHTS], "weights");
    for (size_t i = 0; i < args.count; i++) {
        bool is_input = i < input_count;
        slot *s = slot_at(gb, tenon_fb_int_at(args, i));
        port p =
            is_input ? read_port(gb, blocks[INPUTS], i) : read_port(gb, blocks[OUTPUTS], i - input_count);
        check_port(gb, &p, s, !is_input);
        ports[i] = p;
        operands[FIRST_INPUT + i] = is_input ? read_input(gb, s) : new_output(gb, &p, s);
    }
    bool is_separate = args.count && ports[0].region != SCRATCH_REGION;
    layout[0] = word_at(gb, blocks[SCRATCH_SIZE], 0);
    layout[0] = place_ports(gb, ports, input_count, is_separate ? INPUT_REGION : SCRATCH_REGION, layout[0],
                            layout + 1);
    layout[0] =
        place_ports(gb, ports + input_count, output_count, is_separate ? OUTPUT_REGION : SCRATCH_REGION,
                    layout[0], layout + 1 + input_count);
    const tensor *outputs = operands + FIRST_INPUT + input_count;
    emit_node(gb,
              NODE(CUSTOM, operands, FIRST_INPUT + input_count,
                   TENON_WITH(ARRAY_ATTR(CUSTOM_NAME, custom_name, sizeof custom_name - 1),
                              ARRAY_ATTR(CUSTOM_DATA, layout, (1 + args.count) * sizeof *layout))),
              outputs, output_count);
    for (size_t i = 0; i < output_count; i++)
        take_output(gb, slot_at(gb, tenon_fb_int_at(args, input_count + i)), outputs[i]);
}
