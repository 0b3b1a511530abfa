/* Tracks what each tensor holds at this point of the method. ExecuTorch emits no instruction for a static
 * view: the view is just another value at the same address. So the graph's edges are found by following the
 * program's memory plan, in which a read gets what was last written to the same bytes. */
#include "views.h"

enum { MAX_REGIONS = 1 << 13 };

#define UNPLANNED_BUFFERS "mutable buffers outside the memory plan are not supported"

typedef struct region {
    uint32_t arena;
    uint64_t start, end;
    slot *writer;
} region;

typedef struct mutable_buffer {
    slot *slot;
    tensor state;
    tensor first; /* the state in logical order */
    struct mutable_buffer *next;
} mutable_buffer;

typedef struct memory {
    region regions[MAX_REGIONS]; /* disjoint, in order of address */
    size_t count;
    mutable_buffer *buffers;
} memory;

static bool region_of(builder *gb, slot *s, region *r)
{
    fb_table allocation = s->table.at ? tenon_fb_child(s->table, TENSOR_ALLOCATION) : s->table;
    if (!allocation.at || !stored_bytes(&s->declared))
        return false;
    uint64_t start = tenon_fb_uint(allocation, ALLOCATION_HIGH, 4, 0) << 32 |
                     tenon_fb_uint(allocation, ALLOCATION_LOW, 4, 0);
    *r = (region){(uint32_t)tenon_fb_uint(allocation, ALLOCATION_ARENA, 4, 0), start,
                  start + stored_bytes(&s->declared), s};
    if (r->end < start)
        malformed(gb, "a tensor lies past the end of memory");
    if (!gb->importer->memory)
        gb->importer->memory = temporary(gb, 1, sizeof *gb->importer->memory);
    return true;
}

/* The first region that does not end before `r` starts. */
static size_t first_reaching(const memory *m, const region *r)
{
    size_t low = 0;
    for (size_t high = m->count; low < high;) {
        size_t middle = (low + high) / 2;
        const region *other = &m->regions[middle];
        if (other->arena < r->arena || (other->arena == r->arena && other->end <= r->start))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool overlaps(const memory *m, size_t index, const region *r)
{
    return index < m->count && m->regions[index].arena == r->arena && m->regions[index].start < r->end;
}

static void occupy(builder *gb, slot *s)
{
    region r;
    if (!region_of(gb, s, &r))
        return;
    memory *m = gb->importer->memory;
    size_t first = first_reaching(m, &r);
    size_t end = first;
    while (overlaps(m, end, &r))
        end++;
    if (end == first && m->count == MAX_REGIONS)
        fail(gb, TENON_ERROR_LIMIT, "the memory plan holds more than %d tensors at once", MAX_REGIONS);
    memmove(&m->regions[first + 1], &m->regions[end], (m->count - end) * sizeof r);
    m->count = m->count + 1 - (end - first);
    m->regions[first] = r;
}

static bytes subsegment(builder *gb, fb_table offsets, uint64_t index)
{
    bytes segment = segment_at(gb, &gb->importer->file, tenon_fb_uint(offsets, SUBSEGMENTS_SEGMENT, 4, 0));
    return tail_of(gb, segment, tenon_fb_uint_at(tenon_fb_vector_of(offsets, SUBSEGMENTS_OFFSETS, 8), index));
}

static bytes external_data(builder *gb, const slot *s, fb_vector key)
{
    fb_table layout = {0};
    bytes data = named_data(gb, bytes_of(key), &layout);
    if (layout.at && tenon_fb_uint(layout, LAYOUT_TYPE, 1, 0) != s->declared.stored)
        malformed(gb, "the .ptd file holds '%s' in another type: it is not this program's",
                  name_of(key).text);
    if (data.size != stored_bytes(&s->declared))
        malformed(gb, "the .ptd file holds %zu bytes for '%s', not %zu: it is not this program's", data.size,
                  name_of(key).text, stored_bytes(&s->declared));
    return data;
}

/* A constant's elements or a mutable buffer's first ones; no data if the file has none. */
static bytes saved_data(builder *gb, const slot *s, bool is_mutable, short_text *label)
{
    *label = (short_text){""};
    if (!s->table.at)
        return (bytes){0};
    fb_table extra = tenon_fb_child(s->table, TENSOR_EXTRA);
    fb_vector key = tenon_fb_vector_of(extra, EXTRA_NAME, 1);
    uint64_t index = tenon_fb_uint(s->table, TENSOR_DATA_INDEX, 4, 0);
    *label = name_of(key);
    if (tenon_fb_uint(extra, EXTRA_IS_EXTERNAL, 1, 0))
        return external_data(gb, s, key);
    if (!index)
        return (bytes){0};
    if (is_mutable) {
        fb_vector segments = tenon_fb_vector_of(gb->importer->program, PROGRAM_MUTABLE_SEGMENTS, 4);
        return subsegment(gb, tenon_fb_table_at(segments, tenon_fb_uint(extra, EXTRA_MUTABLE_SEGMENT, 8, 0)),
                          index);
    }
    fb_vector buffers = tenon_fb_vector_of(gb->importer->program, PROGRAM_CONSTANT_BUFFERS, 4);
    if (buffers.count)
        return bytes_of(tenon_fb_vector_of(tenon_fb_table_at(buffers, index), 0, 1));
    return subsegment(gb, tenon_fb_child(gb->importer->program, PROGRAM_CONSTANT_SEGMENT), index);
}

static tensor read_constant(builder *gb, slot *s)
{
    short_text label;
    bytes data = saved_data(gb, s, false, &label);
    s->is_constant = stored_bytes(&s->declared) > 0;
    if (!data.data && s->is_constant)
        refuse(gb, "a tensor is read before anything computes it, and " UNPLANNED_BUFFERS);
    tensor stored = load_constant(gb, &s->declared, data, label.text[0] ? label.text : NULL);
    return from_memory_order(gb, &s->declared, stored);
}

/* Planned memory that is read before it is written is a mutable buffer. */
static tensor new_state(builder *gb, slot *s)
{
    short_text label;
    bytes data = saved_data(gb, s, true, &label);
    tensor state = load_state(gb, &s->declared, data, label.text[0] ? label.text : "state");
    s->current = from_memory_order(gb, &s->declared, state);
    mutable_buffer *buffer = temporary(gb, 1, sizeof *buffer);
    *buffer = (mutable_buffer){s, state, s->current, gb->importer->memory->buffers};
    gb->importer->memory->buffers = buffer;
    occupy(gb, s);
    return s->current;
}

static bool lies_at(builder *gb, slot *s, const region *r)
{
    region own;
    return s->kind == SLOT_TENSOR && region_of(gb, s, &own) && own.arena == r->arena &&
           own.start == r->start && own.end == r->end;
}

/* A buffer may first be read through a view, but its saved contents are with the buffer's own value, which
 * the exporter lists before any view of it. */
static slot *buffer_behind(builder *gb, slot *view, const region *r)
{
    spend(gb, (uint64_t)(view - gb->importer->values.slots) >> 6);
    for (slot *s = gb->importer->values.slots; s < view; s++)
        if (lies_at(gb, s, r))
            return s;
    return view;
}

static tensor content_of(builder *gb, const slot *s)
{
    if (s->withheld_by)
        refuse(gb, "it uses a further result of %s, of which only the first is supported", s->withheld_by);
    return s->current;
}

static tensor viewed(builder *gb, const slot *writer, const declaration *view)
{
    const declaration *d = &writer->declared;
    tensor content = content_of(gb, writer);
    if (d->stored != view->stored)
        refuse(gb, "views that change a tensor's type are not supported");
    if (tenon_shape_equal(&d->shape, &view->shape) && memcmp(d->order, view->order, sizeof d->order) == 0)
        return content;
    return from_memory_order(gb, view, view_as(gb, to_memory_order(gb, d, content), memory_shape(view)));
}

tensor read_tensor(builder *gb, slot *s)
{
    importer *im = gb->importer;
    if (s->kind != SLOT_TENSOR)
        malformed(gb, "a value that should be a tensor is not one");
    region r;
    if (!region_of(gb, s, &r)) {
        if (!s->current && !s->withheld_by)
            s->current = read_constant(gb, s);
        return content_of(gb, s);
    }
    size_t index = first_reaching(im->memory, &r);
    if (!overlaps(im->memory, index, &r))
        new_state(gb, buffer_behind(gb, s, &r));
    const region *found = &im->memory->regions[index < im->memory->count ? index : 0];
    if (found->start != r.start || found->end != r.end)
        refuse(gb, "a tensor shares only a part of its memory with another");
    return viewed(gb, found->writer, &s->declared);
}

static bool is_within(const tenon_shape *shape, const declaration *d)
{
    return d->is_bounded ? shape->rank == d->shape.rank : tenon_shape_equal(shape, &d->shape);
}

void write_tensor(builder *gb, slot *s, tensor x)
{
    if (s->kind != SLOT_TENSOR)
        malformed(gb, "a result that should be a tensor is not one");
    if (s->is_constant)
        refuse(gb, "it writes to a tensor that is stored as a constant, and " UNPLANNED_BUFFERS);
    if (!is_within(&x->shape, &s->declared))
        malformed(gb, "it gives the shape %s, but the file declares %s", shape_text(&x->shape).text,
                  shape_text(&s->declared.shape).text);
    s->current = x->type == s->declared.type ? x : cast(gb, x, s->declared.type);
    s->withheld_by = NULL;
    occupy(gb, s);
}

void withhold_tensor(builder *gb, slot *s, const char *source_op)
{
    if (s->kind != SLOT_TENSOR)
        return;
    s->withheld_by = source_op;
    occupy(gb, s);
}

void update_states(builder *gb)
{
    for (const mutable_buffer *b = gb->importer->memory ? gb->importer->memory->buffers : NULL; b;
         b = b->next) {
        tensor last = read_tensor(gb, b->slot);
        if (last == b->first)
            continue;
        last = to_memory_order(gb, &b->slot->declared, cast(gb, last, b->state->type));
        CALL_HOST(gb, add_update, b->state, last);
    }
}
