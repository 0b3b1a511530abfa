/* Products with weights in blocks, and rows of such weights. Both read the panels that shaders/blocks.glsl
 * describes, so tied embeddings are on the device once. */
#include "plugins/vulkan/lower/builder.h"

enum { X, WEIGHTS, SCALES, ZEROS, BIAS };
enum { PANEL_COLUMNS = 4 * BLOCK_PANEL_QUADS, MAX_STEP_WORDS = 4 };

typedef struct blocks {
    const tenon_tensor *weights, *scales, *zeros, *bias;
    uint32_t bits;
    bool is_signed;
    size_t depth, columns;
    size_t block, count; /* weights in a block, and blocks in a row */
    size_t block_words, step_words;
    size_t header; /* lines before a block's words */
} blocks;

static blocks describe(const tenon_node *node, size_t depth)
{
    blocks w = {.weights = node->inputs[WEIGHTS],
                .scales = node->inputs[SCALES],
                .zeros = tenon_input(node, ZEROS),
                .bias = tenon_input(node, BIAS),
                .bits = (uint32_t)tenon_attr_int(node, TENON_ATTR_BITS),
                .is_signed = tenon_attr_int(node, TENON_ATTR_SIGNED),
                .depth = depth,
                .columns = (size_t)node->inputs[WEIGHTS]->shape.dims[0],
                .block = MAX(MIN((size_t)tenon_attr_int(node, TENON_ATTR_BLOCK), depth), 1)};
    w.count = howmany(depth, w.block);
    size_t words = howmany(w.block * w.bits, 32);
    w.step_words = MIN(words, MAX_STEP_WORDS);
    w.block_words = roundup(words, w.step_words);
    w.header = w.zeros ? 2 : 1;
    return w;
}

static size_t panel_lines(const blocks *w)
{
    return 1 + w->count * (w->header + w->block_words);
}

/* A word of a block, with signed weights moved up by half their range. */
static uint32_t word_of(const blocks *w, size_t column, size_t block, size_t word)
{
    const uint8_t *row = (const uint8_t *)w->weights->data + column * (size_t)w->weights->shape.dims[1];
    uint32_t mask = (1U << w->bits) - 1;
    uint32_t signs = w->is_signed ? UINT32_MAX / mask << (w->bits - 1) : 0;
    size_t per_word = 32 / w->bits;
    size_t first = block * w->block + word * per_word;
    size_t end = MIN((block + 1) * w->block, w->depth);
    uint32_t result = 0;
    if (first * w->bits % 8 == 0 && first + per_word <= end) {
        memcpy(&result, row + first * w->bits / 8, sizeof result);
        return result ^ signs;
    }
    for (size_t i = 0; i < per_word && first + i < end; i++) {
        size_t bit = (first + i) * w->bits;
        result |= ((uint32_t)row[bit / 8] >> bit % 8 & mask) << i * w->bits;
    }
    return result ^ signs;
}

static uint32_t entry_of(const blocks *w, size_t column, size_t line)
{
    if (!line)
        return w->bias ? (uint32_t)float_bits(tenon_constant_real(w->bias, column)) : 0;
    size_t block = (line - 1) / (w->header + w->block_words);
    line = (line - 1) % (w->header + w->block_words);
    if (line >= w->header)
        return word_of(w, column, block, line - w->header);
    float real = tenon_constant_real(line ? w->zeros : w->scales, column * w->count + block);
    return (uint32_t)float_bits(line && w->is_signed ? real + (float)(1 << (w->bits - 1)) : real);
}

static void fill_lines(const void *source, size_t first, size_t count, void *destination)
{
    const blocks *w = source;
    uint32_t *next = destination;
    for (size_t line = first; line < first + count; line++) {
        size_t column = line / panel_lines(w) * PANEL_COLUMNS, own = line % panel_lines(w);
        for (size_t end = column + PANEL_COLUMNS; column < end; column++)
            *next++ = column < w->columns ? entry_of(w, column, own) : 0;
    }
}

/* Returns false if it has declined. */
static bool set_blocks(builder *b, launch *l, size_t depth, blocks *w)
{
    const tenon_node *node = b->node;
    weights_key key = {.kind = KEY_BLOCKS};
    if (!depth || !node->inputs[WEIGHTS]->bytes) {
        decline(b, "a tensor is empty");
        return false;
    }
    *w = describe(node, depth);
    const tenon_tensor *const constants[] = {w->weights, w->scales, w->zeros, w->bias};
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (constants[i] && !tenon_is_constant(constants[i]))
            decline(b, "the weights or the bias are not constant");
        key.constants[i] = constants[i] ? constants[i]->constant_id : 0;
    }
    if (b->status != TENON_OK)
        return false;
    const int32_t layout[] = {(int32_t)depth, (int32_t)w->block, (int32_t)w->bits, w->is_signed};
    memcpy(key.numbers, layout, sizeof layout);
    rows data = {howmany(w->columns, PANEL_COLUMNS) * panel_lines(w), PANEL_COLUMNS * sizeof(uint32_t),
                 fill_lines, w};
    set_operand(l, SLOT_B, packed_operand(b, &key, &data, STORED_INT32));
    l->s.p[P_DEPTH] = (int32_t)depth;
    l->s.p[P_COLUMNS] = (int32_t)w->columns;
    l->s.p[P_BITS] = (int32_t)w->bits;
    l->s.p[P_BLOCK] = (int32_t)w->block;
    l->s.p[P_BLOCK_WORDS] = (int32_t)w->block_words;
    l->s.p[P_STEP_WORDS] = (int32_t)w->step_words;
    l->s.p[P_OFFSET_WEIGHTS] = w->zeros != NULL;
    return b->status == TENON_OK;
}

void lower_block_matmul(builder *b)
{
    operand x = real_operand(b, b->node->inputs[X]);
    int32_t last = x.shape.rank - 1;
    if (is_free(&x, last, last + 1))
        decline(b, "the length of a row is not known");
    launch l = new_launch(KERNEL_BLOCK_MATMUL);
    blocks w;
    if (!set_blocks(b, &l, (size_t)x.shape.dims[last], &w))
        return;
    set_operand(&l, SLOT_A, x);
    set_fused_result(b, &l, true);
    layer shape = {.kernel = l.s.kernel,
                   .traits = b->varies ? LAYER_VARIES : 0,
                   .rows = (uint32_t)tenon_shape_product(&x.shape, 0, last),
                   .panels = (uint32_t)howmany(w.columns, PANEL_COLUMNS),
                   .panel_quads = BLOCK_PANEL_QUADS,
                   .tile_quads = 1,
                   .taps = 1,
                   .loads = (uint32_t)(w.count * w.block_words / w.step_words),
                   .details = {(int32_t)w.bits, (int32_t)w.block, (int32_t)w.header}};
    tiling t = choose_tiling(b, &shape);
    size_t tiles = howmany((size_t)shape.rows, t.tile_rows) * shape.panels * BLOCK_PANEL_QUADS;
    l.s.form = t.subgroups ? FORM_SUBGROUP : FORM_PLAIN;
    l.s.p[P_TILE_ROWS] = (int32_t)t.tile_rows;
    set_size(&l, P_ROWS, (int64_t)shape.rows, b->varies);
    set_size(&l, P_COUNT, (int64_t)tiles, b->varies);
    set_size(&l, P_LANES, (int64_t)t.split, b->varies);
    /* Widening a weight counts as two more rows. */
    l.products = 4 * ((size_t)t.tile_rows + 2) * 32 / w.bits;
    emit(b, &l, tiles * t.split, howmany(shape.loads, t.split) * (w.step_words + 1));
}

void lower_block_gather(builder *b)
{
    const tenon_node *node = b->node;
    launch l = new_launch(KERNEL_BLOCK_GATHER);
    blocks w;
    if (!set_blocks(b, &l, (size_t)tenon_attr_int(node, TENON_ATTR_WIDTH), &w))
        return;
    set_operand(&l, SLOT_A, wide_operand(b, node->inputs[X]));
    set_operand(&l, SLOT_Y, real_operand(b, node->outputs[0]));
    set_size(&l, P_COUNT, (int64_t)tenon_elements(node->outputs[0]), b->varies);
    set_node_number(b, &l);
    emit(b, &l, tenon_elements(node->outputs[0]), 0);
}
