/* A model's attention caches. Tenon has them time first, and the caller sees views with the file's axes.
 * Where it can, a call binds each past and its present to one slot of a store, and so copies neither. */
#include <sys/param.h>

#include "bindings/python/extension/session.h"
#include "bindings/python/extension/store.h"

enum { RANK = 4 };
/* In tokens. A store takes only addresses until it is filled, but to outgrow it costs a copy. */
enum { LEAST_CAPACITY = sizeof(void *) > 4 ? 8192 : 512, GROWTH = sizeof(void *) > 4 ? 4 : 2 };

/* Which of the file's axes is this one of Tenon's. */
static int file_axis(const tenon_kv_cache *cache, int axis)
{
    return axis ? axis - (axis <= (int)cache->axis) : (int)cache->axis;
}

const tenon_kv_cache *cache_of_port(const tenon_model *model, bool is_input, uint32_t index)
{
    const tenon_kv_cache *cache;
    for (uint32_t i = 0; (cache = tenon_model_kv_cache(model, i)); i++)
        if ((is_input ? cache->input : cache->output) == index)
            break;
    return cache;
}

tenon_port port_as_in_file(const tenon_kv_cache *cache, tenon_port port)
{
    const tenon_port turned = port;
    for (int i = 0; cache && i < RANK; i++)
        port.dim_names[file_axis(cache, i)] = turned.dim_names[i];
    return port;
}

tenon_shape shape_as_in_file(const tenon_kv_cache *cache, const tenon_shape *shape)
{
    tenon_shape shown = *shape;
    for (int i = 0; cache && shape->rank == RANK && i < RANK; i++)
        shown.dims[file_axis(cache, i)] = shape->dims[i];
    return shown;
}

bool turn_shape(const port_state *port, tenon_shape *shape)
{
    const tenon_tensor *t = port->tensor;
    const tenon_shape given = *shape, wanted = shape_as_in_file(port->cache, &t->shape);
    bool fits = given.rank == RANK;
    for (int i = 0; fits && i < RANK; i++) {
        fits = wanted.dims[i] < 0 || wanted.dims[i] == given.dims[i];
        shape->dims[i] = given.dims[file_axis(port->cache, i)];
    }
    if (fits)
        return true;
    char texts[2][128];
    tenon_format_tensor(texts[0], sizeof texts[0], t->type, &wanted);
    tenon_format_tensor(texts[1], sizeof texts[1], t->type, &given);
    return refuse("input %R: expected %s, given %s", port->name, texts[0], texts[1]);
}

PyObject *turn_array(const tenon_kv_cache *cache, PyObject *array, bool to_file)
{
    int axes[RANK];
    for (int i = 0; i < RANK; i++)
        axes[to_file ? file_axis(cache, i) : i] = to_file ? i : file_axis(cache, i);
    return PyObject_CallMethod(array, "transpose", "iiii", axes[0], axes[1], axes[2], axes[3]);
}

static port_state *past_at(const session_object *self, uint32_t index)
{
    return &self->entries->inputs[tenon_model_kv_cache(self->model, index)->input];
}

static size_t step_of(const port_state *past)
{
    const int32_t *dims = past->shape.dims;
    return (size_t)dims[1] * (size_t)dims[2] * (size_t)dims[3] * (size_t)past->view.itemsize;
}

/* Whether the array has these bytes as a dense one in Tenon's layout would. */
static bool lies_at(const port_state *past, const char *data)
{
    Py_ssize_t stride = past->view.itemsize;
    for (int i = RANK; i--; stride *= past->shape.dims[i])
        if (past->shape.dims[i] > 1 && past->view.strides[file_axis(past->cache, i)] != stride)
            return false;
    return past->view.buf == data;
}

/* The store that holds just these pasts, and has room after them. */
static store *find_store(const session_object *self, size_t length, size_t room)
{
    store *s = store_find(past_at(self, 0)->view.buf);
    if (!s || s->runtime != self->runtime || s->slot_count != self->cache_count || s->capacity < room ||
        s->newest->length != length)
        return NULL;
    for (uint32_t i = 0; i < s->slot_count; i++)
        if (step_of(past_at(self, i)) != s->slots[i].step ||
            !lies_at(past_at(self, i), s->newest->data + s->slots[i].offset))
            return NULL;
    if (!snapshot_is_intact(s->newest))
        return NULL;
    s->references++;
    return s;
}

static void copy_past(const port_state *past, char *to)
{
    const int32_t *dims = past->shape.dims;
    Py_ssize_t strides[RANK], item = past->view.itemsize;
    for (int i = 0; i < RANK; i++)
        strides[i] = past->view.strides[file_axis(past->cache, i)];
    int32_t run = strides[3] == item ? dims[3] : 1;
    for (int32_t t = 0; t < dims[0]; t++)
        for (int32_t b = 0; b < dims[1]; b++)
            for (int32_t g = 0; g < dims[2]; g++)
                for (int32_t d = 0; d < dims[3]; d += run, to += run * item)
                    memcpy(to,
                           (const char *)past->view.buf + t * strides[0] + b * strides[1] + g * strides[2] +
                               d * strides[3],
                           (size_t)(run * item));
}

static store *copy_to_new_store(const session_object *self, size_t room)
{
    size_t *steps = PyMem_Calloc(self->cache_count, sizeof *steps);
    if (!steps)
        return NULL;
    for (uint32_t i = 0; i < self->cache_count; i++)
        steps[i] = step_of(past_at(self, i));
    store *s = store_create(self->runtime, steps, self->cache_count, MAX(room * GROWTH, LEAST_CAPACITY));
    PyMem_Free(steps);
    for (uint32_t i = 0; s && i < self->cache_count; i++)
        copy_past(past_at(self, i), s->data + s->slots[i].offset);
    return s;
}

/* How many tokens the presents may come to, or 0 if the pasts are not for a store. It is a guess: that no
 * more come than another input has along its longest axis. A run for which that is too few is repeated. */
static size_t room_needed(const session_object *self)
{
    enum { MAX_TOKENS = 1 << 24 };
    const entry_state *e = self->entries;
    const tenon_shape *first = &past_at(self, 0)->shape;
    int32_t longest = 1;
    for (const port_state *port = e->inputs; port < e->outputs; port++) {
        if (port->cache &&
            (port->tied_to != TENON_NONE || e->outputs[port->cache->output].tied_to != TENON_NONE ||
             port->shape.dims[0] != first->dims[0] || !step_of(port) || port->view.len > INT32_MAX))
            return 0;
        for (int32_t i = 0; !port->cache && port->array && i < port->shape.rank; i++)
            longest = MAX(longest, port->shape.dims[i]);
    }
    size_t room = (size_t)first->dims[0] + (size_t)longest;
    return room <= MAX_TOKENS && first->dims[1] != self->refused_batch ? room : 0;
}

store *caches_choose_store(const session_object *self)
{
    size_t room = self->entries->may_bind ? room_needed(self) : 0;
    if (!room)
        return NULL;
    store *s = find_store(self, (size_t)past_at(self, 0)->shape.dims[0], room);
    if (s || (s = copy_to_new_store(self, room)))
        s->is_busy = true;
    return s;
}

bool caches_bind(session_object *self, store *s)
{
    tenon_failure why;
    tenon_status status = TENON_OK;
    for (uint32_t i = 0; status == TENON_OK && i < s->slot_count; i++) {
        const port_state *past = past_at(self, i);
        status = tenon_session_set_input_shape(self->session, past->cache->input, &past->shape,
                                               s->slots[i].buffer, &why);
        if (status == TENON_OK && s != self->store)
            status = tenon_session_bind_output(self->session, past->cache->output, s->slots[i].buffer, &why);
    }
    store *before = self->store;
    self->store = s;
    s->references++;
    if (status != TENON_OK)
        caches_unbind(self);
    store_drop(before);
    return succeeded(status, &why);
}

void caches_unbind(session_object *self)
{
    if (!self->store)
        return;
    for (uint32_t i = 0; i < self->cache_count; i++) {
        port_state *past = past_at(self, i);
        past->is_bound = self->entries->outputs[past->cache->output].is_bound = true;
    }
    unbind_all(self);
    store_drop(self->store);
    self->store = NULL;
}

static PyObject *view_of(const port_state *present, const tenon_shape *shape, snapshot *shown, size_t offset)
{
    const tenon_shape file = shape_as_in_file(present->cache, shape);
    Py_ssize_t strides[RANK], stride = (Py_ssize_t)tenon_type_bytes(present->tensor->type);
    for (int i = RANK; i--; stride *= shape->dims[i])
        strides[file_axis(present->cache, i)] = stride;
    return PyObject_CallFunction(package.array_type, "(iiii)OOn(nnnn)", file.dims[0], file.dims[1],
                                 file.dims[2], file.dims[3], package.dtypes[present->tensor->type], shown,
                                 (Py_ssize_t)offset, strides[0], strides[1], strides[2], strides[3]);
}

bool caches_show(const session_object *self)
{
    int32_t length = 0;
    for (uint32_t i = 0; i < self->cache_count; i++)
        length =
            MAX(length, tenon_session_output_shape(self->session, past_at(self, i)->cache->output)->dims[0]);
    snapshot *shown = store_take_snapshot(self->store, (size_t)length);
    bool is_good = true;
    for (uint32_t i = 0; shown && is_good && i < self->cache_count; i++) {
        uint32_t output = past_at(self, i)->cache->output;
        port_state *present = &self->entries->outputs[output];
        present->array = view_of(present, tenon_session_output_shape(self->session, output), shown,
                                 self->store->slots[i].offset);
        present->is_shown = is_good = present->array != NULL;
    }
    Py_XDECREF((PyObject *)shown);
    return is_good;
}
