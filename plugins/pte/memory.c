/* What each tensor holds at this point of the method. A static view has no instruction: it is another value
 * at the same address. So the edges of the graph are found by following the program's memory plan. */
#include "emit.h"

enum { MOST_REGIONS = 1 << 13 };

#define UNPLANNED_BUFFERS "mutable buffers outside the memory plan are not supported"

typedef struct region {
    uint32_t arena;
    uint64_t start, end;
    slot *writer;
} region;

typedef struct mutable_buffer {
    slot *slot;
    value state;
    value first; /* the state in logical order */
    struct mutable_buffer *next;
} mutable_buffer;

typedef struct memory {
    region regions[MOST_REGIONS]; /* disjoint, in order of address */
    size_t count;
    mutable_buffer *buffers;
} memory;

static bool region_of(importer *im, slot *s, region *r)
{
    fb_table allocation = s->table.at ? tenon_fb_child(s->table, TENSOR_ALLOCATION) : s->table;
    if (!allocation.at || !stored_bytes(&s->declared))
        return false;
    uint64_t start = tenon_fb_uint(allocation, ALLOCATION_HIGH, 4, 0) << 32 |
                     tenon_fb_uint(allocation, ALLOCATION_LOW, 4, 0);
    *r = (region){(uint32_t)tenon_fb_uint(allocation, ALLOCATION_ARENA, 4, 0), start,
                  start + stored_bytes(&s->declared), s};
    if (r->end < start)
        malformed(im, "a tensor lies past the end of memory");
    if (!im->memory)
        im->memory = temporary(im, 1, sizeof *im->memory);
    return healthy(im);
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

static void occupy(importer *im, slot *s)
{
    region r;
    if (!region_of(im, s, &r))
        return;
    memory *m = im->memory;
    size_t first = first_reaching(m, &r);
    size_t end = first;
    while (overlaps(m, end, &r))
        end++;
    if (end == first && m->count == MOST_REGIONS) {
        fail(im, TENON_ERROR_LIMIT, "the memory plan holds more than %d tensors at once", MOST_REGIONS);
        return;
    }
    memmove(&m->regions[first + 1], &m->regions[end], (m->count - end) * sizeof r);
    m->count = m->count + 1 - (end - first);
    m->regions[first] = r;
}

static bytes subsegment(importer *im, fb_table offsets, uint64_t index)
{
    bytes segment = segment_at(im, &im->file, tenon_fb_uint(offsets, SUBSEGMENTS_SEGMENT, 4, 0));
    return tail_of(im, segment, tenon_fb_uint_at(tenon_fb_vector_of(offsets, SUBSEGMENTS_OFFSETS, 8), index));
}

static bytes external_data(importer *im, const slot *s, fb_vector key)
{
    fb_table layout = {0};
    bytes data = named_data(im, bytes_of(key), &layout);
    if (layout.at && tenon_fb_uint(layout, LAYOUT_TYPE, 1, 0) != s->declared.stored)
        malformed(im, "the .ptd file holds '%s' in another type: it is not this program's",
                  name_of(key).text);
    if (data.size != stored_bytes(&s->declared))
        malformed(im, "the .ptd file holds %zu bytes for '%s', not %zu: it is not this program's", data.size,
                  name_of(key).text, stored_bytes(&s->declared));
    return data;
}

/* A constant's elements or a mutable buffer's first ones; no data if the file has none. */
static bytes saved_data(importer *im, const slot *s, bool is_mutable, name *label)
{
    *label = (name){""};
    if (!s->table.at)
        return (bytes){0};
    fb_table extra = tenon_fb_child(s->table, TENSOR_EXTRA);
    fb_vector key = tenon_fb_vector_of(extra, EXTRA_NAME, 1);
    uint64_t index = tenon_fb_uint(s->table, TENSOR_DATA_INDEX, 4, 0);
    *label = name_of(key);
    if (tenon_fb_uint(extra, EXTRA_IS_EXTERNAL, 1, 0))
        return external_data(im, s, key);
    if (!index)
        return (bytes){0};
    if (is_mutable) {
        fb_vector segments = tenon_fb_vector_of(im->program, PROGRAM_MUTABLE_SEGMENTS, 4);
        return subsegment(im, tenon_fb_table_at(segments, tenon_fb_uint(extra, EXTRA_MUTABLE_SEGMENT, 8, 0)),
                          index);
    }
    fb_vector buffers = tenon_fb_vector_of(im->program, PROGRAM_CONSTANT_BUFFERS, 4);
    if (buffers.count)
        return bytes_of(tenon_fb_vector_of(tenon_fb_table_at(buffers, index), 0, 1));
    return subsegment(im, tenon_fb_child(im->program, PROGRAM_CONSTANT_SEGMENT), index);
}

static value new_constant(importer *im, slot *s)
{
    name label;
    bytes data = saved_data(im, s, false, &label);
    s->is_constant = stored_bytes(&s->declared) > 0;
    if (!data.data && s->is_constant)
        refuse(im, "a tensor is read before anything computes it, and " UNPLANNED_BUFFERS);
    value stored = load_constant(im, &s->declared, data, label.text[0] ? label.text : NULL);
    return from_memory_order(im, &s->declared, stored);
}

/* Planned memory that is read before it is written is a mutable buffer. */
static value new_state(importer *im, slot *s)
{
    name label;
    bytes data = saved_data(im, s, true, &label);
    value state = load_state(im, &s->declared, data, label.text[0] ? label.text : "state");
    s->current = from_memory_order(im, &s->declared, state);
    mutable_buffer *buffer = temporary(im, 1, sizeof *buffer);
    if (buffer) {
        *buffer = (mutable_buffer){s, state, s->current, im->memory->buffers};
        im->memory->buffers = buffer;
    }
    occupy(im, s);
    return s->current;
}

static bool lies_at(importer *im, slot *s, const region *r)
{
    region own;
    return s->kind == SLOT_TENSOR && region_of(im, s, &own) && own.arena == r->arena &&
           own.start == r->start && own.end == r->end;
}

/* A buffer may first be read through a view, but its saved contents are with the buffer's own value, which
 * the exporter lists before any view of it. */
static slot *buffer_behind(importer *im, slot *view, const region *r)
{
    spend(im, (uint64_t)(view - im->values.slots) >> 6);
    for (slot *s = im->values.slots; s < view && healthy(im); s++)
        if (lies_at(im, s, r))
            return s;
    return view;
}

static value content_of(importer *im, const slot *s)
{
    if (!s->withheld_by)
        return s->current;
    refuse(im, "it uses a further result of %s, of which only the first is supported", s->withheld_by);
    return stand_in();
}

static value viewed(importer *im, const slot *writer, const declaration *view)
{
    const declaration *d = &writer->declared;
    value content = content_of(im, writer);
    if (d->stored != view->stored)
        refuse(im, "views that change a tensor's type are not supported");
    if (tenon_shape_equal(&d->shape, &view->shape) && memcmp(d->order, view->order, sizeof d->order) == 0)
        return content;
    return from_memory_order(im, view, reshaped(im, to_memory_order(im, d, content), memory_shape(view)));
}

value read_tensor(importer *im, slot *s)
{
    if (s->kind != SLOT_TENSOR)
        malformed(im, "a value that should be a tensor is not one");
    region r;
    if (!healthy(im))
        return stand_in();
    if (!region_of(im, s, &r)) {
        if (!s->current && !s->withheld_by)
            s->current = new_constant(im, s);
        return content_of(im, s);
    }
    size_t index = first_reaching(im->memory, &r);
    if (!overlaps(im->memory, index, &r))
        new_state(im, buffer_behind(im, s, &r));
    const region *found = &im->memory->regions[index < im->memory->count ? index : 0];
    if (found->start != r.start || found->end != r.end)
        refuse(im, "a tensor shares only a part of its memory with another");
    return healthy(im) ? viewed(im, found->writer, &s->declared) : stand_in();
}

static bool is_within(const tenon_shape *shape, const declaration *d)
{
    return d->is_bounded ? shape->rank == d->shape.rank : tenon_shape_equal(shape, &d->shape);
}

void write_tensor(importer *im, slot *s, value x)
{
    if (s->kind != SLOT_TENSOR)
        malformed(im, "a result that should be a tensor is not one");
    else if (s->is_constant)
        refuse(im, "it writes to a tensor that is stored as a constant, and " UNPLANNED_BUFFERS);
    else if (!is_within(&x->shape, &s->declared))
        malformed(im, "it gives the shape %s, but the file declares %s", shape_text(&x->shape).text,
                  shape_text(&s->declared.shape).text);
    if (!healthy(im))
        return;
    s->current = x->type == s->declared.type ? x : cast(im, x, s->declared.type);
    s->withheld_by = NULL;
    occupy(im, s);
}

void withhold_tensor(importer *im, slot *s, const char *source_op)
{
    if (s->kind != SLOT_TENSOR)
        return;
    s->withheld_by = source_op;
    occupy(im, s);
}

void update_states(importer *im)
{
    for (const mutable_buffer *b = im->memory ? im->memory->buffers : NULL; b && healthy(im); b = b->next) {
        value last = read_tensor(im, b->slot);
        if (last == b->first)
            continue;
        last = to_memory_order(im, &b->slot->declared, cast(im, last, b->state->type));
        if (healthy(im))
            im->status = im->call->host->add_update(im->call, b->state, last);
    }
}
