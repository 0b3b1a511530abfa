/* The host table that the isolated plugin calls. Graph editing is absent: no call here is one that may edit.
 */
#include <stdio.h>

#include "helper.h"

static const char *status_name(tenon_status status)
{
    return guest.order->status_names[(unsigned)status < NAMED_STATUSES ? status : NAMED_STATUSES - 1];
}

static const char *phase_name(tenon_phase phase)
{
    return guest.order->phase_names[(unsigned)phase < NAMED_PHASES ? phase : NAMED_PHASES - 1];
}

static void format_tensor(char *text, size_t capacity, tenon_type type, const tenon_shape *shape)
{
    char dims[TENON_MAX_RANK * 12] = "";
    for (int32_t i = 0, used = 0; i < shape->rank && i < TENON_MAX_RANK; i++)
        used += snprintf(dims + used, sizeof dims - (size_t)used, shape->dims[i] < 0 ? ",?" : ",%d",
                         shape->dims[i]);
    snprintf(text, capacity, "%s[%s]", tenon_type_name(type),
             shape->rank < 0 ? "..." : dims + (*dims != '\0'));
}

static void format_attrs(char *text, size_t capacity, const tenon_node *node)
{
    snprintf(text, capacity, "%s", ((const image_node *)node)->attrs_text);
}

static tenon_status known_failure(tenon_status status)
{
    return status > TENON_OK && status <= TENON_ERROR_FALLBACK ? status : TENON_ERROR_PLUGIN;
}

TENON_PRINTF(4, 0)
static void fail(tenon_call *call, tenon_status status, const tenon_node *node, const char *format,
                 va_list args)
{
    job *j = job_of(call);
    j->status = known_failure(status);
    j->node = node ? node->id : NO_NODE;
    vsnprintf(j->cause, sizeof j->cause, format, args);
}

TENON_PRINTF(3, 0) static void tell_text(tenon_call *call, message head, const char *format, va_list args)
{
    char text[MOST_TEXT_BYTES];
    vsnprintf(text, sizeof text, format, args);
    head.payload_bytes = strlen(text);
    tell(job_of(call), head, text);
}

TENON_PRINTF(5, 0)
static void report(tenon_call *call, tenon_severity severity, tenon_status status, const tenon_node *node,
                   const char *format, va_list args)
{
    message head = {.kind = TELL_REPORT,
                    .status = status,
                    .node = node ? node->id : NO_NODE,
                    .values = {severity == TENON_SEVERITY_WARNING}};
    tell_text(call, head, format, args);
}

TENON_PRINTF(2, 0) static void note(tenon_call *call, const char *format, va_list args)
{
    tell_text(call, (message){.kind = TELL_NOTE}, format, args);
}

void begin_side_job(job *side, const job *j)
{
    *side = (job){.call = j->call, .request = j->request, .fd = -1, .node = NO_NODE};
}

void end_side_job(job *side, tenon_status status)
{
    free_temporaries(side);
    if (status != TENON_OK)
        tenon_report(&side->call, TENON_SEVERITY_ERROR, side->status ? side->status : status, NULL, "%s",
                     side->status ? side->cause : "failed without giving a cause");
}

static tenon_status fall_back(tenon_call *call, const char *reason)
{
    tell(job_of(call),
         (message){.kind = TELL_FALL_BACK, .payload_bytes = strnlen(reason, MOST_TEXT_BYTES - 1)}, reason);
    return await_answer(job_of(call), NULL).status;
}

static tenon_status plan_memory(tenon_call *call, tenon_lifetime *items, size_t count, size_t *total)
{
    if (count > MOST_PLANNED_ITEMS)
        return FAIL(job_of(call), TENON_ERROR_LIMIT, "an isolated backend may plan at most %d items",
                    MOST_PLANNED_ITEMS);
    tell(job_of(call), (message){.kind = TELL_PLAN, .payload_bytes = count * sizeof *items}, items);
    message answer = await_answer(job_of(call), items);
    *total = (size_t)answer.values[0];
    return answer.status;
}

static tenon_status refuse(tenon_call *call, const char *what)
{
    return FAIL(job_of(call), TENON_ERROR_CONFIG,
                "isolation = process is for backends, but '%s' registers %s", guest.setup->name, what);
}

#define REFUSE(kind, words)                                                                                  \
    static tenon_status register_##kind(tenon_call *call, const tenon_##kind *given)                         \
    {                                                                                                        \
        (void)given;                                                                                         \
        return refuse(call, words);                                                                          \
    }
REFUSE(importer, "an importer")
REFUSE(pass, "a pass")
REFUSE(hook, "a hook")
REFUSE(isolator, "an isolator")

static tenon_status register_evaluator(tenon_call *call, const tenon_evaluator *given)
{
    TENON_TRY(require(job_of(call), guest.is_opening, "register_evaluator", "while opening"));
    copy_sized(&guest.evaluator, sizeof guest.evaluator, given);
    return require(job_of(call), guest.evaluator.evaluate, "register_evaluator", "with an `evaluate` entry");
}

static tenon_status register_backend(tenon_call *call, const tenon_backend *given)
{
    tenon_backend backend;
    copy_sized(&backend, sizeof backend, given);
    TENON_TRY(require(job_of(call), guest.is_opening && !guest.backend.execute, "register_backend",
                      "once, while opening"));
    TENON_TRY(require(job_of(call), backend.supports && backend.compile && backend.execute,
                      "register_backend", "with `supports`, `compile` and `execute` entries"));
    TENON_TRY(require(job_of(call), !backend.claims_custom == !backend.infer, "register_backend",
                      "with both `claims_custom` and `infer`, or neither"));
    guest.backend = backend;
    return TENON_OK;
}

/* The constants stay in the sealed copy, for a restart. */
static void constants_done(tenon_call *call, const tenon_node *node)
{
    (void)call, (void)node;
}

static void need_scratch(tenon_call *call, size_t bytes)
{
    executable *e = job_of(call)->compiling;
    if (e && bytes > e->scratch_bytes)
        e->scratch_bytes = bytes;
}

static tenon_status poll_run(tenon_call *call)
{
    job *j = job_of(call);
    if (atomic_load_explicit(&guest.control->stopped, memory_order_relaxed) != j->request.sequence)
        return TENON_OK;
    return FAIL(j, TENON_ERROR_CANCELLED, "the run was stopped");
}

static void time_nodes(tenon_call *call, uint32_t first, uint32_t count, uint64_t nanoseconds)
{
    const job *j = job_of(call);
    if (j->executing && j->executing->bindings.profile)
        tell(j, (message){.kind = TELL_TIME, .values = {first, count, nanoseconds}}, NULL);
}

const tenon_host helper_host = {
    .size = sizeof helper_host,
    .abi_version = TENON_ABI_VERSION,
    .status_name = status_name,
    .phase_name = phase_name,
    .format_tensor = format_tensor,
    .format_attrs = format_attrs,
    .fail = fail,
    .report = report,
    .note = note,
    .fall_back = fall_back,
    .alloc = host_alloc,
    .free = host_free,
    .alloc_temporary = host_alloc_temporary,
    .allocate_block = host_allocate_block,
    .free_block = host_free_block,
    .plan_memory = plan_memory,
    .register_importer = register_importer,
    .register_pass = register_pass,
    .register_evaluator = register_evaluator,
    .register_backend = register_backend,
    .register_hook = register_hook,
    .register_isolator = register_isolator,
    .register_allocator = host_register_allocator,
    .unregister_allocator = host_unregister_allocator,
    .weights = host_weights,
    .constants_done = constants_done,
    .need_scratch = need_scratch,
    .session_memory = host_session_memory,
    .scratch = host_scratch,
    .poll = poll_run,
    .time_nodes = time_nodes,
};
