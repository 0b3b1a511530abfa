/* A float backend for add and mul. The file that $UNRULY names says, as "PHASE FAULT", how it misbehaves. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <tenon/sdk/values.h>
#include <unistd.h>

#include "plugins/isolate/helper/helper.h"

static uint32_t sequence_of(tenon_call *caller)
{
    return caller ? CONTAINER_OF(frame_of(caller)->call, job, call)->request.sequence : 2;
}

/* Sends a message that looks right at first sight. */
static void forge(tenon_call *caller, message head)
{
    head.magic = MESSAGE_MAGIC;
    head.sequence = sequence_of(caller);
    send(HELPER_SOCKET, &head, sizeof head, MSG_NOSIGNAL);
}

static _Noreturn void hang(void)
{
    for (;;)
        pause();
}

static void die_of(int number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(number, SIG_DFL);
    raise(number);
}

static void babble(void)
{
    char noise[200];
    memset(noise, 0xa5, sizeof noise);
    send(HELPER_SOCKET, noise, sizeof noise, MSG_NOSIGNAL);
    hang();
}

/* A child in a session of its own, with a child in another. */
static void start_daemon(void)
{
    int ready[2];
    char nothing;
    if (pipe(ready) != 0)
        abort();
    if (fork() == 0) {
        setsid();
        if (fork() == 0)
            setsid();
        close(ready[1]);
        hang();
    }
    close(ready[1]);
    if (read(ready[0], &nothing, 1) != 0)
        abort();
    close(ready[0]);
}

static tenon_status allocate(void *has_memory, tenon_call *caller, tenon_block *block)
{
    block->data = has_memory ? aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes)) : NULL;
    return has_memory ? TENON_OK : tenon_fail(caller, TENON_ERROR_MEMORY, NULL, "the wrong allocator");
}

static tenon_status fail_to_free(void *self, tenon_call *caller, const tenon_block *block)
{
    (void)self;
    free(block->data);
    return block->bytes > 1 ? TENON_OK : tenon_fail(caller, TENON_ERROR_DEVICE, NULL, "it cannot free");
}

/* The backend makes do without the pass. */
static tenon_status offer_more(tenon_call *caller)
{
    tenon_allocator table = {
        sizeof table, TENON_ALLOCATOR_HOST_VISIBLE, "first", NULL, allocate, fail_to_free, NULL};
    TENON_TRY(caller->host->register_allocator(caller, &table));
    table.name = table.self = "shared";
    if (caller->host->register_pass(caller, &(tenon_pass){.size = sizeof(tenon_pass)}) != TENON_ERROR_CONFIG)
        abort();
    return caller->host->register_allocator(caller, &table);
}

static tenon_status use_block(tenon_call *caller, bool minds_failure)
{
    const tenon_block *block;
    TENON_TRY(caller->host->allocate_block(caller, NULL, 1, &block));
    tenon_status status = caller->host->free_block(caller, block);
    return minds_failure ? status : TENON_OK;
}

static tenon_status commit(tenon_call *caller, const char *fault)
{
#define IS(word) (strcmp(fault, word) == 0)
    if (strncmp(fault, "daemon-", strlen("daemon-")) == 0) {
        start_daemon();
        fault += strlen("daemon-");
    }
    if (IS("crash"))
        die_of(SIGSEGV);
    if (IS("abort"))
        die_of(SIGABRT);
    if (IS("exit"))
        _exit(7);
    const char *marker = getenv("UNRULY_STUCK");
    if ((IS("hang") || IS("chatter") || IS("dawdle")) && marker)
        close(creat(marker, 0600));
    if (IS("hang"))
        hang();
    if (IS("babble"))
        babble();
    if (IS("overlong"))
        forge(caller, (message){.kind = TELL_NOTE, .payload_bytes = UINT64_MAX});
    if (IS("unasked"))
        forge(caller, (message){.kind = TELL_DATA, .payload_bytes = 1U << 30});
    if (IS("misstate"))
        forge(caller, (message){.kind = TELL_DONE, .status = 12345});
    if (IS("hangup"))
        close(HELPER_SOCKET);
    while (IS("chatter"))
        tenon_note(caller, "still here");
    while (IS("dawdle") && caller->host->poll(caller) == TENON_OK)
        usleep(1000);
    if (IS("dawdle"))
        return caller->host->poll(caller);
    if (IS("leak"))
        caller->host->alloc(caller, 1, 100);
    if (IS("gorge") && !caller->host->alloc_temporary(caller, 1, 1 << 20))
        return TENON_ERROR_MEMORY;
    if (IS("offer"))
        return offer_more(caller);
    if (IS("block") || IS("careless-block"))
        return use_block(caller, IS("block"));
    if (IS("refuse"))
        return tenon_fail(caller, TENON_ERROR_DEVICE, NULL, "it will not\033[2J");
    if (IS("decline"))
        return tenon_decline(caller, "too small");
    if (IS("stand-in"))
        return caller->host->fall_back(caller, "a simulator stands in");
    for (int i = 0; IS("stand-ins") && i < 1000; i++) {
        char reason[32];
        snprintf(reason, sizeof reason, "simulator %d stands in", i);
        TENON_TRY(caller->host->fall_back(caller, reason));
    }
    return IS("status") ? (tenon_status)12345 : TENON_OK;
}

static tenon_status misbehave(tenon_call *caller, const char *phase)
{
    char wanted[32] = "", fault[32] = "";
    FILE *orders = getenv("UNRULY") ? fopen(getenv("UNRULY"), "re") : NULL;
    bool is_now = orders && fscanf(orders, "%31s %31s", wanted, fault) == 2 && strcmp(wanted, phase) == 0;
    if (orders)
        fclose(orders);
    return is_now ? commit(caller, fault) : TENON_OK;
}

__attribute__((constructor)) static void on_load(void)
{
    misbehave(NULL, "load");
}

__attribute__((destructor)) static void on_unload(void)
{
    misbehave(NULL, "unload");
}

static bool multiplies_first(const tenon_partition *part)
{
    return part->nodes[0]->op == TENON_OP_MUL;
}

static tenon_status supports(void *self, tenon_call *caller, const tenon_graph *graph, const tenon_node *node)
{
    (void)self, (void)graph;
    TENON_TRY(misbehave(caller, "supports"));
    return node->op == TENON_OP_ADD || node->op == TENON_OP_MUL ? TENON_OK
                                                                : tenon_decline(caller, "not add or mul");
}

static tenon_status wants_partition(void *self, tenon_call *caller, const tenon_partition *partition)
{
    (void)self;
    return multiplies_first(partition) ? misbehave(caller, "want_multiply") : TENON_OK;
}

static tenon_status compile(void *self, tenon_call *caller, const tenon_partition *partition, void **compiled)
{
    (void)self;
    *compiled = (void *)partition;
    caller->host->need_scratch(caller, partition->graph->tensor_count * sizeof(float[4]));
    return misbehave(caller, "compile");
}

static void end_graph(void *self, tenon_call *caller, const tenon_graph *graph)
{
    (void)self, (void)graph;
    misbehave(caller, "end_graph");
}

static tenon_status prepare(void *self, tenon_call *caller, void *compiled, void **prepared)
{
    (void)self;
    *prepared = compiled;
    return misbehave(caller, "prepare");
}

/* Every tensor has four floats. */
static tenon_status execute(void *self, tenon_call *caller, void *prepared, const tenon_bindings *bindings)
{
    (void)self;
    const tenon_partition *part = prepared;
    if (multiplies_first(part))
        TENON_TRY(misbehave(caller, "multiply"));
    TENON_TRY(misbehave(caller, "execute"));
    tenon_span scratch;
    TENON_TRY(caller->host->scratch(caller, part->graph->tensor_count * sizeof(float[4]), &scratch));
    float(*values)[4] = tenon_span_data(&scratch);
    for (uint32_t i = 0; i < part->input_count; i++)
        memcpy(values[part->inputs[i]->id], tenon_span_data(&bindings->inputs[i]), sizeof *values);
    for (uint32_t i = 0; i < part->node_count; i++) {
        const tenon_node *node = part->nodes[i];
        const float *a = values[node->inputs[0]->id];
        const float *b = node->inputs[1]->kind == TENON_TENSOR_CONSTANT ? node->inputs[1]->data
                                                                        : values[node->inputs[1]->id];
        for (int j = 0; j < 4; j++)
            values[node->outputs[0]->id][j] = node->op == TENON_OP_ADD ? a[j] + b[j] : a[j] * b[j];
    }
    for (uint32_t i = 0; i < part->output_count; i++)
        memcpy(tenon_span_data(&bindings->outputs[i]), values[part->outputs[i]->id], sizeof *values);
    return TENON_OK;
}

static tenon_status bind_spans(void *self, tenon_call *caller, void *prepared, const tenon_bindings *bindings)
{
    (void)self, (void)bindings;
    if (multiplies_first(prepared))
        TENON_TRY(misbehave(caller, "bind_multiply"));
    return misbehave(caller, "bind");
}

static bool has_lost_its_device;

static tenon_status recover(void *self, tenon_call *caller, void *prepared, tenon_health *health)
{
    (void)self;
    tenon_status status = multiplies_first(prepared) ? misbehave(caller, "recover_multiply") : TENON_OK;
    if (status != TENON_OK) {
        has_lost_its_device = true;
        *health = TENON_HEALTH_RETIRED;
    }
    return status;
}

static tenon_status release_instance(void *self, tenon_call *caller, void *prepared)
{
    (void)self;
    if (has_lost_its_device && multiplies_first(prepared))
        return tenon_fail(caller, TENON_ERROR_DEVICE, NULL, "the device is gone");
    return misbehave(caller, "release_instance");
}

static tenon_status release_executable(void *self, tenon_call *caller, void *compiled)
{
    (void)self, (void)compiled;
    return misbehave(caller, "release_executable");
}

static tenon_status destroy(void *self, tenon_call *caller)
{
    (void)self;
    return misbehave(caller, "destroy");
}

static tenon_status list_devices(void *self, tenon_call *caller)
{
    (void)self;
    tenon_note(caller, "%ld", (long)getpid());
    return TENON_OK;
}

static tenon_status open_plugin(tenon_call *caller, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    TENON_TRY(misbehave(caller, "open"));
    return caller->host->register_backend(caller, &(tenon_backend){.size = sizeof(tenon_backend),
                                                                   .supports = supports,
                                                                   .wants_partition = wants_partition,
                                                                   .compile = compile,
                                                                   .end_graph = end_graph,
                                                                   .release_executable = release_executable,
                                                                   .prepare = prepare,
                                                                   .release_instance = release_instance,
                                                                   .bind = bind_spans,
                                                                   .execute = execute,
                                                                   .recover = recover,
                                                                   .list_devices = list_devices,
                                                                   .destroy = destroy});
}

static tenon_status close_plugin(tenon_call *caller, void *state)
{
    (void)state;
    return misbehave(caller, "close");
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin descriptor = {.size = sizeof descriptor,
                                            .abi_version = TENON_ABI_VERSION,
                                            .name = "unruly",
                                            .version = "1",
                                            .open = open_plugin,
                                            .close = close_plugin};
    return &descriptor;
}
