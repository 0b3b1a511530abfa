/* One method of a program: its inputs, instructions and outputs. */
#include <stdio.h>

#include "aten/aten.h"

static const struct {
    const char *id;
    void (*convert)(importer *im, bytes payload, fb_vector args);
} delegates[] = {
    {"XnnpackBackend", convert_xnnpack},
    {"VulkanBackend", convert_vulkan},
    {"EthosUBackend", convert_ethosu},
};

static fb_table find_method(importer *im)
{
    fb_vector plans = tenon_fb_vector_of(im->program, PROGRAM_PLANS, 4);
    char others[512] = "";
    for (size_t i = 0; i < plans.count && spend(im, 1); i++) {
        fb_table plan = tenon_fb_table_at(plans, i);
        fb_vector method = tenon_fb_vector_of(plan, PLAN_NAME, 1);
        if (tenon_fb_equals(method, im->settings->method))
            return plan;
        size_t used = strlen(others);
        snprintf(others + used, sizeof others - used, "%s%s", used ? ", " : "", name_of(method).text);
    }
    fail(im, TENON_ERROR_ARGUMENT, "the program has no method '%s'; set pte.method to one of: %s",
         im->settings->method, others);
    return (fb_table){.buffer = &im->file.buffer};
}

static size_t delegate_kind(importer *im, fb_table delegate)
{
    fb_vector id = tenon_fb_vector_of(delegate, DELEGATE_ID, 1);
    for (size_t i = 0; i < COUNT_OF(delegates); i++)
        if (tenon_fb_equals(id, delegates[i].id))
            return i;
    refuse(im,
           "the program was exported for %s, whose payloads are not supported; export it without a delegate, "
           "or for XnnpackBackend, VulkanBackend or EthosUBackend",
           name_of(id).text);
    return 0;
}

/* These causes would otherwise hide behind a lesser one, such as an operator that computes a condition. */
static void survey(importer *im, fb_table plan, fb_vector instructions)
{
    fb_vector used = tenon_fb_vector_of(plan, PLAN_DELEGATES, 4);
    for (size_t i = 0; i < used.count && spend(im, 1); i++)
        delegate_kind(im, tenon_fb_table_at(used, i));
    spend(im, WORK_OF_A_NODE * (uint64_t)instructions.count);
    for (size_t i = 0; i < instructions.count && healthy(im); i++) {
        int kind = (int)tenon_fb_uint(tenon_fb_table_at(instructions, i), UNION_KIND, 1, 0);
        if (kind == JUMP_FALSE_CALL || kind == MOVE_CALL) {
            locate(im, kind == MOVE_CALL ? "MoveCall" : "JumpFalseCall", (int32_t)i, -1);
            refuse(im, "control flow, such as torch.cond or a loop, is not supported");
        } else if (kind < KERNEL_CALL || kind > FREE_CALL) {
            refuse(im, "instruction %zu is of kind %d, which is newer than this importer", i, kind);
        }
    }
}

static tenon_type port_type(const declaration *d)
{
    return d->stored == SCALAR_FLOAT16 ? TENON_TYPE_FLOAT16 : d->type;
}

static name port_name(const char *prefix, size_t index)
{
    name result;
    snprintf(result.text, sizeof result.text, "%s_%zu", prefix, index);
    return result;
}

/* An argument that is no tensor was fixed by the export, and its value is in the table. */
static void add_inputs(importer *im, fb_vector positions)
{
    size_t count = 0;
    for (size_t i = 0; i < positions.count && spend(im, 1); i++) {
        slot *s = slot_at(im, tenon_fb_int_at(positions, i));
        if (s->kind != SLOT_TENSOR)
            continue;
        name label = port_name("input", count++);
        tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_INPUT, label.text, port_type(&s->declared),
                                                      s->declared.shape, NULL);
        value input = add_tensor(im, &spec, NULL);
        if (healthy(im))
            im->status = im->call->host->add_input(im->call, label.text, input, NULL);
        if (tenon_fb_uint(s->table, TENSOR_DYNAMISM, 1, SHAPE_STATIC) == SHAPE_BOUNDED)
            tenon_note(im->call, "%s was exported with dynamic sizes, and is fixed at their upper bound, %s",
                       label.text, shape_text(&s->declared.shape).text);
        write_tensor(im, s, input);
    }
}

static value output_of(importer *im, slot *s)
{
    if (s->kind == SLOT_INT || s->kind == SLOT_REAL)
        return scalar_of(im, s, s->kind == SLOT_INT ? TENON_TYPE_INT64 : TENON_TYPE_FLOAT32);
    if (s->kind != SLOT_TENSOR)
        refuse(im, "the method returns a text or a list, not a tensor or a number");
    value result = read_tensor(im, s);
    return result->type == port_type(&s->declared) ? result : cast(im, result, port_type(&s->declared));
}

static void add_outputs(importer *im, fb_vector positions)
{
    size_t count = 0;
    for (size_t i = 0; i < positions.count && spend(im, 1); i++) {
        slot *s = slot_at(im, tenon_fb_int_at(positions, i));
        if (s->kind == SLOT_NONE)
            continue;
        value output = output_of(im, s);
        if (healthy(im))
            im->status = im->call->host->add_output(im->call, port_name("output", count++).text, output);
    }
}

static void call_kernel(importer *im, fb_table plan, fb_table call, int32_t index)
{
    fb_table callee = tenon_fb_table_at(tenon_fb_vector_of(plan, PLAN_OPERATORS, 4),
                                        tenon_fb_uint(call, CALL_TARGET, 4, 0));
    name base = name_of(tenon_fb_vector_of(callee, OPERATOR_NAME, 1));
    name overload = name_of(tenon_fb_vector_of(callee, OPERATOR_OVERLOAD, 1));
    char full[2 * sizeof(name)];
    snprintf(full, sizeof full, "%s%s%s", base.text, overload.text[0] ? "." : "", overload.text);
    locate(im, full, index, -1);
    convert_kernel_call(im, base.text, tenon_fb_vector_of(call, CALL_ARGS, 4));
}

static bytes payload_of(importer *im, fb_table delegate)
{
    fb_table reference = tenon_fb_child(delegate, DELEGATE_PAYLOAD);
    uint64_t index = tenon_fb_uint(reference, REFERENCE_INDEX, 4, 0);
    if (tenon_fb_uint(reference, REFERENCE_IN_SEGMENT, 1, 0))
        return segment_at(im, &im->file, index);
    fb_table held = tenon_fb_table_at(tenon_fb_vector_of(im->program, PROGRAM_INLINE_PAYLOADS, 4), index);
    return bytes_of(tenon_fb_vector_of(held, 0, 1));
}

static void call_delegate(importer *im, fb_table plan, fb_table call, int32_t index)
{
    fb_table delegate = tenon_fb_table_at(tenon_fb_vector_of(plan, PLAN_DELEGATES, 4),
                                          tenon_fb_uint(call, CALL_TARGET, 4, 0));
    size_t kind = delegate_kind(im, delegate);
    fb_vector args = tenon_fb_vector_of(call, CALL_ARGS, 4);
    locate(im, delegates[kind].id, index, -1);
    bytes payload = payload_of(im, delegate);
    if (spend(im, args.count))
        delegates[kind].convert(im, payload, args);
}

static void convert_method(importer *im, fb_table plan)
{
    fb_vector chains = tenon_fb_vector_of(plan, PLAN_CHAINS, 4);
    if (chains.count != 1)
        refuse(im, "the method has %zu chains of instructions; only one is supported", chains.count);
    fb_vector instructions = tenon_fb_vector_of(tenon_fb_table_at(chains, 0), CHAIN_INSTRUCTIONS, 4);
    survey(im, plan, instructions);
    read_method_values(im, plan);
    add_inputs(im, tenon_fb_vector_of(plan, PLAN_INPUTS, 4));
    for (size_t i = 0; i < instructions.count && healthy(im); i++) {
        fb_table instruction = tenon_fb_table_at(instructions, i);
        uint64_t kind = tenon_fb_uint(instruction, UNION_KIND, 1, 0);
        if (kind == KERNEL_CALL)
            call_kernel(im, plan, tenon_fb_child(instruction, UNION_MEMBER), (int32_t)i);
        else if (kind == DELEGATE_CALL)
            call_delegate(im, plan, tenon_fb_child(instruction, UNION_MEMBER), (int32_t)i);
    }
    locate(im, "return", (int32_t)instructions.count, -1);
    add_outputs(im, tenon_fb_vector_of(plan, PLAN_OUTPUTS, 4));
    update_states(im);
    if (healthy(im))
        im->call->host->locate(im->call, -1, NULL, NULL);
}

tenon_status import_program(tenon_call *call, const tenon_source *source, const settings *chosen)
{
    importer im = {
        .call = call, .settings = chosen, .path = source->path, .at = {call, NULL, "input", "input", -1}};
    open_program(&im, source);
    fb_table plan = find_method(&im);
    if (healthy(&im))
        convert_method(&im, plan);
    healthy(&im);
    return im.status;
}
