/* An EthosUBackend payload: named blocks with what Vela compiled. It becomes one `ethos-u-stream` custom
 * node, which doc/ethosu.md describes. */
#include "../emit.h"

enum { NAME_BYTES = 16, LENGTH_AT = 16, IS_EXTERNAL_AT = 20, HEADER_BYTES = 32, BLOCK_ALIGNMENT = 16 };
enum { BEGIN, COMMANDS, WEIGHTS, SCRATCH_SIZE, INPUTS, OUTPUTS, END, BLOCK_COUNT };
enum { SCRATCH_REGION = 1 };
enum { FIRST_INPUT = 2 }; /* of the node, after the commands and the weights */

static const char block_names[BLOCK_COUNT][NAME_BYTES] = {
    "vela_bin_stream", "cmd_data", "weight_data", "scratch_size", "inputs", "outputs", "vela_end_stream"};

static uint32_t word_at(importer *im, bytes from, uint64_t offset)
{
    bytes word = part_of(im, from, offset, 4);
    return (uint32_t)tenon_fb_load(&(struct tenon_fb){word.data, word.size, false}, 0, 4);
}

static void read_blocks(importer *im, bytes payload, bytes blocks[BLOCK_COUNT])
{
    for (uint64_t at = 0; !blocks[END].data && spend(im, 1);) {
        bytes header = part_of(im, payload, at, HEADER_BYTES);
        if (!healthy(im))
            return;
        size_t kind = 0;
        while (kind < BLOCK_COUNT && strncmp((const char *)header.data, block_names[kind], NAME_BYTES) != 0)
            kind++;
        if (kind == BLOCK_COUNT) {
            refuse(im, "its payload has the block '%.16s', which is not supported",
                   (const char *)header.data);
            return;
        }
        bytes data = part_of(im, payload, at + HEADER_BYTES, word_at(im, header, LENGTH_AT));
        blocks[kind] = header.data[IS_EXTERNAL_AT] ? named_data(im, data, NULL) : data;
        at += HEADER_BYTES + (data.size + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    }
    for (size_t kind = 0; kind < BLOCK_COUNT; kind++)
        if (!blocks[kind].data)
            malformed(im, "its payload lacks the block '%s'", block_names[kind]);
}

/* Where the stream has a tensor: `rows` of `row_length` elements. */
typedef struct port {
    int32_t rows, row_length;
    uint32_t element_bytes, offset;
} port;

/* After a count, each record has sizes, the element's size, an offset and a region. There are six sizes, or
 * four before ExecuTorch 1.0, and only the block's length tells which. */
static port read_port(importer *im, bytes block, size_t index)
{
    uint64_t count = word_at(im, block, 0);
    size_t rank = block.size == 4 + count * 4 * (4 + 3) ? 4 : 6;
    if (block.size != 4 + count * 4 * (rank + 3))
        refuse(im, "its payload lists %llu tensors in %zu bytes, which is no known layout",
               (unsigned long long)count, block.size);
    bytes record = tail_of(im, block, 4 + (uint64_t)index * 4 * (rank + 3));
    tenon_shape shape = {(int32_t)rank, {0}};
    for (size_t i = 0; i < rank; i++) {
        uint32_t size = word_at(im, record, 4 * i);
        shape.dims[i] = size ? saturated(size) : 1;
    }
    shape = checked_shape(im, shape);
    uint32_t region = word_at(im, record, 4 * (rank + 2));
    if (region != SCRATCH_REGION)
        refuse(im, "an input or output lies in region %u, outside the scratch, which is not supported",
               region);
    return (port){(int32_t)tenon_shape_product(&shape, 0, shape.rank - 1), shape.dims[rank - 1],
                  word_at(im, record, 4 * rank), word_at(im, record, 4 * (rank + 1))};
}

static void check_port(importer *im, const port *p, const slot *s, bool may_be_padded)
{
    size_t elements = tenon_shape_elements(&s->declared.shape);
    size_t held = (size_t)p->rows * (size_t)p->row_length;
    bool fits = held == elements || (may_be_padded && held > elements && elements % (size_t)p->rows == 0);
    if (s->kind != SLOT_TENSOR || tenon_type_is_any_float(s->declared.type) || !fits ||
        p->element_bytes != tenon_type_bytes(s->declared.type))
        refuse(im, "the stream holds a tensor of %s%s as %zu elements of %u bytes, which is not supported",
               tenon_type_name(s->declared.type), shape_text(&s->declared.shape).text, held,
               p->element_bytes);
}

static value blob(importer *im, bytes data, const char *label)
{
    declaration d = declare(im, SCALAR_UINT8, TENON_SHAPE(saturated((int64_t)data.size)));
    return load_constant(im, &d, data, label);
}

static value new_output(importer *im, const port *p, const slot *s)
{
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_COMPUTED, NULL, s->declared.type,
                                                  TENON_SHAPE(p->rows, p->row_length), NULL);
    return add_tensor(im, &spec, NULL);
}

/* Vela may pad an output's rows. */
static void take_output(importer *im, slot *s, value rows)
{
    const declaration *d = &s->declared;
    int32_t length = (int32_t)(tenon_shape_elements(&d->shape) / (size_t)rows->shape.dims[0]);
    write_tensor(im, s,
                 from_memory_order(im, d, reshaped(im, sliced(im, rows, 1, 0, length, 1), memory_shape(d))));
}

/* `operands` gets the commands, the weights, the inputs and the outputs; `layout` the node's data. */
static void convert_stream(importer *im, const bytes *blocks, fb_vector args, value *operands,
                           uint32_t *layout)
{
    static const char custom_name[] = "ethos-u-stream";
    uint32_t input_count = word_at(im, blocks[INPUTS], 0);
    uint32_t output_count = word_at(im, blocks[OUTPUTS], 0);
    if ((uint64_t)input_count + output_count != args.count)
        malformed(im, "the call has %zu arguments for %u inputs and %u outputs", args.count, input_count,
                  output_count);
    operands[0] = blob(im, blocks[COMMANDS], "commands");
    operands[1] = blob(im, blocks[WEIGHTS], "weights");
    layout[0] = word_at(im, blocks[SCRATCH_SIZE], 0);
    for (size_t i = 0; i < args.count && healthy(im); i++) {
        bool is_input = i < input_count;
        slot *s = slot_at(im, tenon_fb_int_at(args, i));
        port p =
            is_input ? read_port(im, blocks[INPUTS], i) : read_port(im, blocks[OUTPUTS], i - input_count);
        check_port(im, &p, s, !is_input);
        layout[1 + i] = p.offset;
        operands[FIRST_INPUT + i] =
            is_input ? to_memory_order(im, &s->declared, read_tensor(im, s)) : new_output(im, &p, s);
    }
    if (!healthy(im))
        return;
    const value *outputs = operands + FIRST_INPUT + input_count;
    emit(im,
         NODE(CUSTOM, operands, FIRST_INPUT + input_count,
              TENON_WITH(LIST(CUSTOM_NAME, custom_name, sizeof custom_name - 1),
                         LIST(CUSTOM_DATA, layout, (1 + args.count) * sizeof *layout))),
         outputs, output_count);
    for (size_t i = 0; i < output_count && healthy(im); i++)
        take_output(im, slot_at(im, tenon_fb_int_at(args, input_count + i)), outputs[i]);
}

void convert_ethosu(importer *im, bytes payload, fb_vector args)
{
    bytes blocks[BLOCK_COUNT] = {0};
    read_blocks(im, payload, blocks);
    value *operands = temporary(im, FIRST_INPUT + args.count, sizeof *operands);
    uint32_t *layout = temporary(im, 1 + args.count, sizeof *layout);
    if (operands && layout)
        convert_stream(im, blocks, args, operands, layout);
}
