/* One method of a program: its inputs, instructions and outputs. */
#include <stdio.h>

#include "aten/aten.h"

static const struct {
    const char *id;
    void (*convert)(builder *gb, bytes payload, fb_vector args);
} delegates[] = {
    {"XnnpackBackend", convert_xnnpack},
    {"VulkanBackend", convert_vulkan},
    {"EthosUBackend", convert_ethosu},
};

enum { MAX_WORK = 1 << 22 };

void locate_instruction(builder *gb, const char *source_op, int32_t instruction, int64_t node)
{
    importer *im = gb->importer;
    snprintf(im->source_op.text, sizeof im->source_op.text, "%.255s", source_op);
    if (node < 0)
        snprintf(im->node_name.text, sizeof im->node_name.text, "instruction %d", instruction);
    else
        snprintf(im->node_name.text, sizeof im->node_name.text, "instruction %d, node %lld", instruction,
                 (long long)node);
    locate(gb, instruction, im->source_op.text, im->node_name.text);
}

static fb_table find_method(builder *gb)
{
    fb_vector methods = tenon_fb_vector_of(gb->importer->program, PROGRAM_PLANS, 4);
    char others[512] = "";
    for (size_t i = 0; i < methods.count; i++) {
        spend(gb, 1);
        fb_table method = tenon_fb_table_at(methods, i);
        fb_vector method_name = tenon_fb_vector_of(method, PLAN_NAME, 1);
        if (tenon_fb_equals(method_name, gb->importer->settings->method))
            return method;
        size_t used = strlen(others);
        snprintf(others + used, sizeof others - used, "%s%s", used ? ", " : "", name_of(method_name).text);
    }
    fail(gb, TENON_ERROR_ARGUMENT, "the program has no method '%s'; set pte.method to one of: %s",
         gb->importer->settings->method, others);
}

static size_t delegate_kind(builder *gb, fb_table delegate)
{
    fb_vector id = tenon_fb_vector_of(delegate, DELEGATE_ID, 1);
    for (size_t i = 0; i < COUNT_OF(delegates); i++)
        if (tenon_fb_equals(id, delegates[i].id))
            return i;
    refuse(gb,
           "the program was exported for %s, whose payloads are not supported; export it without a delegate, "
           "or for XnnpackBackend, VulkanBackend or EthosUBackend",
           name_of(id).text);
}

/* Refuses unsupported delegates and control flow first. Otherwise the message might name a lesser problem,
 * such as an operator that computes a branch's condition. */
static void survey(builder *gb, fb_table method, fb_vector instructions)
{
    fb_vector used = tenon_fb_vector_of(method, PLAN_DELEGATES, 4);
    spend(gb, used.count);
    for (size_t i = 0; i < used.count; i++)
        delegate_kind(gb, tenon_fb_table_at(used, i));
    spend(gb, WORK_OF_A_NODE * (uint64_t)instructions.count);
    for (size_t i = 0; i < instructions.count; i++) {
        int kind = (int)tenon_fb_uint(tenon_fb_table_at(instructions, i), UNION_KIND, 1, 0);
        if (kind == JUMP_FALSE_CALL || kind == MOVE_CALL) {
            locate_instruction(gb, kind == MOVE_CALL ? "MoveCall" : "JumpFalseCall", (int32_t)i, -1);
            refuse(gb, "control flow, such as torch.cond or a loop, is not supported");
        }
        if (kind < KERNEL_CALL || kind > FREE_CALL)
            refuse(gb, "instruction %zu is of kind %d, which is newer than this importer", i, kind);
    }
}

static tenon_type port_type(const declaration *d)
{
    return d->stored == SCALAR_FLOAT16 ? TENON_TYPE_FLOAT16 : d->type;
}

static short_text port_name(const char *prefix, size_t index)
{
    short_text result;
    snprintf(result.text, sizeof result.text, "%s_%zu", prefix, index);
    return result;
}

/* An argument that is not a tensor was fixed at export, so it does not become an input. */
static void add_inputs(builder *gb, fb_vector positions)
{
    size_t count = 0;
    spend(gb, positions.count);
    for (size_t i = 0; i < positions.count; i++) {
        slot *s = slot_at(gb, tenon_fb_int_at(positions, i));
        if (s->kind != SLOT_TENSOR)
            continue;
        short_text label = port_name("input", count++);
        tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_INPUT, label.text, port_type(&s->declared),
                                                      s->declared.shape, NULL);
        tensor input = add_tensor(gb, &spec, NULL);
        CALL_HOST(gb, add_input, label.text, input, NULL);
        if (tenon_fb_uint(s->table, TENSOR_DYNAMISM, 1, SHAPE_STATIC) == SHAPE_BOUNDED)
            tenon_note(gb->call, "%s was exported with dynamic sizes, and is fixed at their upper bound, %s",
                       label.text, shape_text(&s->declared.shape).text);
        write_tensor(gb, s, input);
    }
}

static tensor output_of(builder *gb, slot *s)
{
    if (s->kind == SLOT_INT || s->kind == SLOT_REAL)
        return scalar_of(gb, s, s->kind == SLOT_INT ? TENON_TYPE_INT64 : TENON_TYPE_FLOAT32);
    if (s->kind != SLOT_TENSOR)
        refuse(gb, "the method returns a text or a list, not a tensor or a number");
    tensor result = read_tensor(gb, s);
    return result->type == port_type(&s->declared) ? result : cast(gb, result, port_type(&s->declared));
}

static void add_outputs(builder *gb, fb_vector positions)
{
    size_t count = 0;
    spend(gb, positions.count);
    for (size_t i = 0; i < positions.count; i++) {
        slot *s = slot_at(gb, tenon_fb_int_at(positions, i));
        if (s->kind != SLOT_NONE)
            CALL_HOST(gb, add_output, port_name("output", count++).text, output_of(gb, s));
    }
}

static void call_kernel(builder *gb, fb_table method, fb_table call, int32_t index)
{
    fb_table callee = tenon_fb_table_at(tenon_fb_vector_of(method, PLAN_OPERATORS, 4),
                                        tenon_fb_uint(call, CALL_TARGET, 4, 0));
    short_text base = name_of(tenon_fb_vector_of(callee, OPERATOR_NAME, 1));
    short_text overload = name_of(tenon_fb_vector_of(callee, OPERATOR_OVERLOAD, 1));
    char full[2 * sizeof(short_text)];
    snprintf(full, sizeof full, "%s%s%s", base.text, overload.text[0] ? "." : "", overload.text);
    locate_instruction(gb, full, index, -1);
    convert_kernel_call(gb, base.text, tenon_fb_vector_of(call, CALL_ARGS, 4));
}

static bytes payload_of(builder *gb, fb_table delegate)
{
    fb_table reference = tenon_fb_child(delegate, DELEGATE_PAYLOAD);
    uint64_t index = tenon_fb_uint(reference, REFERENCE_INDEX, 4, 0);
    if (tenon_fb_uint(reference, REFERENCE_IN_SEGMENT, 1, 0))
        return segment_at(gb, &gb->importer->file, index);
    fb_table held =
        tenon_fb_table_at(tenon_fb_vector_of(gb->importer->program, PROGRAM_INLINE_PAYLOADS, 4), index);
    return bytes_of(tenon_fb_vector_of(held, 0, 1));
}

static void call_delegate(builder *gb, fb_table method, fb_table call, int32_t index)
{
    fb_table delegate = tenon_fb_table_at(tenon_fb_vector_of(method, PLAN_DELEGATES, 4),
                                          tenon_fb_uint(call, CALL_TARGET, 4, 0));
    size_t kind = delegate_kind(gb, delegate);
    fb_vector args = tenon_fb_vector_of(call, CALL_ARGS, 4);
    locate_instruction(gb, delegates[kind].id, index, -1);
    bytes payload = payload_of(gb, delegate);
    spend(gb, args.count);
    delegates[kind].convert(gb, payload, args);
}

static void convert_method(builder *gb)
{
    open_program(gb, gb->importer->source);
    fb_table method = find_method(gb);
    fb_vector chains = tenon_fb_vector_of(method, PLAN_CHAINS, 4);
    if (chains.count != 1)
        refuse(gb, "the method has %zu chains of instructions; only one is supported", chains.count);
    fb_vector instructions = tenon_fb_vector_of(tenon_fb_table_at(chains, 0), CHAIN_INSTRUCTIONS, 4);
    survey(gb, method, instructions);
    read_method_values(gb, method);
    gb->at = (tenon_cursor){gb->call, NULL, "input", "input", -1};
    add_inputs(gb, tenon_fb_vector_of(method, PLAN_INPUTS, 4));
    for (size_t i = 0; i < instructions.count; i++) {
        fb_table instruction = tenon_fb_table_at(instructions, i);
        uint64_t kind = tenon_fb_uint(instruction, UNION_KIND, 1, 0);
        if (kind == KERNEL_CALL)
            call_kernel(gb, method, tenon_fb_child(instruction, UNION_MEMBER), (int32_t)i);
        else if (kind == DELEGATE_CALL)
            call_delegate(gb, method, tenon_fb_child(instruction, UNION_MEMBER), (int32_t)i);
    }
    locate_instruction(gb, "return", (int32_t)instructions.count, -1);
    add_outputs(gb, tenon_fb_vector_of(method, PLAN_OUTPUTS, 4));
    update_states(gb);
    locate(gb, -1, NULL, NULL);
}

tenon_status import_program(void *self, tenon_call *call, const tenon_source *source,
                            const tenon_graph *graph)
{
    importer state = {.settings = self, .source = source};
    builder gb = {.call = call,
                  .graph = graph,
                  .importer = &state,
                  .needs_static_shapes = true,
                  .max_work = MAX_WORK,
                  .damage_flags = {&state.file.buffer.corrupt, &state.payload.corrupt},
                  .damage_message = "the file is damaged or cut short: an offset leads outside it"};
    return build(&gb, convert_method);
}
