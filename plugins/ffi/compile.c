/* Finds the functions, and works out every argument but the addresses that a session decides. */
#include <dlfcn.h>
#include <inttypes.h>
#include <tenon/sdk/tensor_index.h>

#include "backend.h"

typedef struct compiler {
    tenon_call *call;
    program *program;
    tenon_tensor_index index;
    place *places; /* by that index */
    uint32_t position;
    fit fit;
} compiler;

/* The caller closes *library unless it is NULL. It stays mapped even so: a library that was not written as a
 * plugin may leave threads running its code, as OpenMP does. */
static tenon_status find_code(tenon_call *call, const function *wanted, const tenon_node *node,
                              void **library, void (**code)(void))
{
    if (!(*library = dlopen(wanted->library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)))
        return tenon_fail(call, TENON_ERROR_CONFIG, node, "%s: cannot load the library of %s: %s",
                          wanted->origin, wanted->label, dlerror());
    void *address = dlsym(*library, wanted->signature.function);
    if (!address)
        return tenon_fail(call, TENON_ERROR_CONFIG, node, "%s: %s has no function %s", wanted->origin,
                          wanted->library, wanted->signature.function);
    memcpy(code, &address, sizeof address);
    return TENON_OK;
}

tenon_status list_devices(void *self, tenon_call *call)
{
    const backend *all = self;
    for (const function *each = all->functions; each < all->functions + all->function_count; each++) {
        void *library;
        void (*code)(void);
        tenon_status status = find_code(call, each, NULL, &library, &code);
        if (library)
            dlclose(library);
        TENON_TRY(status);
        tenon_note(call, "%s: %s in %s", each->operator_name ? each->operator_name : each->label,
                   each->signature.function, each->library);
    }
    return TENON_OK;
}

static ffi_type *ffi_type_of(const c_type *type)
{
    if (!type)
        return &ffi_type_void;
    if (type->class == C_REAL)
        return type->bytes == sizeof(float) ? &ffi_type_float : &ffi_type_double;
    bool is_signed = type->class == C_SIGNED;
    switch (type->bytes) {
    case 1: return is_signed ? &ffi_type_sint8 : &ffi_type_uint8;
    case 2: return is_signed ? &ffi_type_sint16 : &ffi_type_uint16;
    case 4: return is_signed ? &ffi_type_sint32 : &ffi_type_uint32;
    default: return is_signed ? &ffi_type_sint64 : &ffi_type_uint64;
    }
}

static bool holds(const c_type *type, number value)
{
    if (type->class == C_REAL)
        return type->bytes == sizeof(double) || !isfinite(value.real) || !isinf((float)value.real);
    int64_t most = type->class == C_BOOL ? 1 : INT64_MAX >> (64 - 8 * type->bytes);
    if (type->class == C_UNSIGNED && type->bytes < sizeof most)
        most = 2 * most + 1;
    return value.integer <= most && value.integer >= (type->class == C_SIGNED ? -most - 1 : 0);
}

static scalar convert(fit *f, uint32_t position, const c_type *type, number value)
{
    if (!holds(type, value))
        mismatch(f, "%.17g in argument %u is out of range for %s", value.real, position + 1, type->name);
    if (type->class == C_REAL && type->bytes == sizeof(float))
        return (scalar){.single = (float)value.real};
    if (type->class == C_REAL)
        return (scalar){.wide = value.real};
    switch (type->bytes) {
    case 1: return (scalar){.u8 = (uint8_t)value.integer};
    case 2: return (scalar){.u16 = (uint16_t)value.integer};
    case 4: return (scalar){.u32 = (uint32_t)value.integer};
    default: return (scalar){.u64 = (uint64_t)value.integer};
    }
}

static place pointing_to(const void *data)
{
    return (place){.fixed.pointer = data};
}

static place *place_of(compiler *c, const tenon_tensor *tensor)
{
    return &c->places[tenon_index_of(&c->index, tensor)];
}

static place add_piece(compiler *c, size_t bytes)
{
    c->program->pieces[c->program->piece_count] = (tenon_lifetime){bytes, c->position, c->position, 0};
    return (place){.kind = PLACE_SCRATCH, .index = c->program->piece_count++};
}

static tenon_status keep_constant(compiler *c, const tenon_node *node, const tenon_tensor *constant,
                                  place *kept)
{
    const tenon_block *block;
    bool fresh;
    if (!constant->bytes)
        return TENON_OK;
    TENON_TRY(c->call->host->weights(c->call, NULL, &constant->constant_id, sizeof constant->constant_id,
                                     constant->bytes, &block, &fresh));
    if (!block->data)
        return tenon_fail(c->call, TENON_ERROR_CONFIG, node, "the host cannot reach the allocator's memory");
    if (fresh)
        memcpy(block->data, constant->data, constant->bytes);
    *kept = pointing_to(block->data);
    return TENON_OK;
}

static tenon_status place_operands(compiler *c, step *s)
{
    const tenon_node *node = s->node;
    for (uint32_t i = 0; i < s->function->signature.input_count; i++) {
        const tenon_tensor *input = tenon_input(node, i);
        if (input && input->kind == TENON_TENSOR_CONSTANT)
            TENON_TRY(keep_constant(c, node, input, &s->inputs[i]));
        else if (input && (s->inputs[i] = *place_of(c, input)).kind == PLACE_SCRATCH)
            c->program->pieces[s->inputs[i].index].last = c->position;
    }
    for (uint32_t i = 0; i < node->output_count; i++) {
        place *output = place_of(c, node->outputs[i]);
        if (output->kind != PLACE_OUTPUT)
            *output = add_piece(c, node->outputs[i]->bytes);
        s->outputs[i] = *output;
    }
    return TENON_OK;
}

static tenon_status place_list(compiler *c, step *s, uint32_t position, const symbol *list)
{
    static const c_type of_ints = {"int32_t", C_SIGNED, 4}, of_reals = {"float", C_REAL, 4};
    size_t count = tenon_flex_count(binding_of(&c->fit, list)->list);
    uint32_t *items = s->lists[position] = c->call->host->alloc(c->call, count, sizeof *items);
    if (!items)
        return TENON_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        scalar item = convert(&c->fit, position, list->kind == SYMBOL_INTS ? &of_ints : &of_reals,
                              list_item(&c->fit, list, (int64_t)i));
        memcpy(&items[i], &item, sizeof *items);
    }
    s->arguments[position] = pointing_to(items);
    return TENON_OK;
}

static place place_scratch(compiler *c, const term *size)
{
    int64_t bytes = evaluate(&c->fit, size).integer;
    if (bytes < 0 || bytes > INT32_MAX)
        mismatch(&c->fit, "scratch of %" PRId64 " bytes is not between 0 and 2 GiB", bytes);
    return add_piece(c, (size_t)bytes);
}

static tenon_status place_argument(compiler *c, step *s, uint32_t position)
{
    const argument *given = &s->function->signature.arguments[position];
    const symbol *named = given->symbol;
    place *result = &s->arguments[position];
    fit *f = &c->fit;
    s->types[position] = given->kind == ARGUMENT_NUMBER ? ffi_type_of(given->type) : &ffi_type_pointer;
    switch (given->kind) {
    case ARGUMENT_NUMBER:
    case ARGUMENT_REFERENCE:
        result->fixed = convert(f, position, given->type, evaluate(f, given->term));
        break;
    case ARGUMENT_TEXT: *result = pointing_to(given->text); break;
    case ARGUMENT_SCRATCH: *result = place_scratch(c, given->term); break;
    case ARGUMENT_SHAPE:
        *result = pointing_to(tensor_named(f, named) ? tensor_named(f, named)->shape.dims : NULL);
        break;
    case ARGUMENT_SYMBOL:
        if (is_list(named))
            return place_list(c, s, position, named);
        *result = named->kind == SYMBOL_TEXT    ? pointing_to(binding_of(f, named)->text)
                  : named->kind == SYMBOL_INPUT ? s->inputs[named->operand]
                                                : s->outputs[named->operand];
    }
    return TENON_OK;
}

static tenon_status compile_step(const backend *self, compiler *c, step *s)
{
    TENON_TRY(choose_function(self, c->call, s->node, &c->fit, &s->function));
    const signature *wanted = &s->function->signature;
    TENON_TRY(place_operands(c, s));
    for (uint32_t i = 0; i < wanted->argument_count; i++)
        TENON_TRY(place_argument(c, s, i));
    if (wanted->success)
        s->success = evaluate(&c->fit, wanted->success).integer;
    if (!fit_is_valid(&c->fit))
        return fail_mismatch(c->call, s->function, &c->fit);
    if (ffi_prep_cif(&s->interface, FFI_DEFAULT_ABI, wanted->argument_count, ffi_type_of(wanted->result),
                     s->types) != FFI_OK)
        return tenon_fail(c->call, TENON_ERROR_UNSUPPORTED, s->node, "libffi cannot call %s",
                          wanted->function);
    return find_code(c->call, s->function, s->node, &s->library, &s->code);
}

static tenon_status compile_all(const backend *self, compiler *c, const tenon_partition *partition)
{
    tenon_call *call = c->call;
    program *made = c->program;
    TENON_TRY(tenon_index_partition(call, partition, &c->index));
    made->steps = call->host->alloc(call, partition->node_count, sizeof *made->steps);
    made->pieces =
        call->host->alloc(call, partition->node_count, (MAX_OPERANDS + MAX_ARGUMENTS) * sizeof *made->pieces);
    c->places = call->host->alloc_temporary(call, c->index.capacity, sizeof *c->places);
    if (!made->steps || !made->pieces || !c->places)
        return TENON_ERROR_MEMORY;
    made->step_count = partition->node_count;
    for (uint32_t i = 0; i < partition->input_count; i++)
        *place_of(c, partition->inputs[i]) = (place){.kind = PLACE_INPUT, .index = i};
    for (uint32_t i = 0; i < partition->output_count; i++)
        *place_of(c, partition->outputs[i]) = (place){.kind = PLACE_OUTPUT, .index = i};
    for (; c->position < partition->node_count; c->position++) {
        made->steps[c->position].node = partition->nodes[c->position];
        TENON_TRY(compile_step(self, c, &made->steps[c->position]));
    }
    TENON_TRY(call->host->plan_memory(call, made->pieces, made->piece_count, &made->scratch_bytes));
    call->host->need_scratch(call, made->scratch_bytes);
    return TENON_OK;
}

tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    compiler c = {.call = call, .program = call->host->alloc(call, 1, sizeof(program))};
    if (!c.program)
        return TENON_ERROR_MEMORY;
    tenon_status status = compile_all(self, &c, partition);
    if (status == TENON_OK)
        *executable = c.program;
    else
        release_executable(self, call, c.program);
    return status;
}

tenon_status release_executable(void *self, tenon_call *call, void *executable)
{
    (void)self;
    program *made = executable;
    for (uint32_t i = 0; i < made->step_count; i++) {
        for (uint32_t j = 0; j < MAX_ARGUMENTS; j++)
            call->host->free(call, made->steps[i].lists[j]);
        if (made->steps[i].library)
            dlclose(made->steps[i].library);
    }
    call->host->free(call, made->steps);
    call->host->free(call, made->pieces);
    call->host->free(call, made);
    return TENON_OK;
}
