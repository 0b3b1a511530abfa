/* Runs the plugins' passes, validates what each leaves, and notes what it changed. */
#include "core/model.h"
#include "core/signature.h"
#include "core/text.h"

static void note_changes(call *c, const int32_t before[TENON_OP_COUNT])
{
    const int32_t *after = c->graph->op_counts;
    char text[1024] = "";
    for (int op = 0; op < TENON_OP_COUNT; op++)
        if (after[op] != before[op])
            append(text, sizeof text, "%s%s %+d", *text ? ", " : "", signature_name((tenon_op)op),
                   after[op] - before[op]);
    tenon_note(&c->public, "%s", *text ? text : "rewrote nodes, keeping their number");
}

static tenon_status run_pass(call *c, plugin *who, const tenon_pass *pass)
{
    graph *g = c->graph;
    uint64_t edits_before = g->edit_count;
    int32_t counts_before[TENON_OP_COUNT];
    memcpy(counts_before, g->op_counts, sizeof counts_before);
    c->editing = true;
    tenon_status status = INVOKE(c, who, pass->run(pass->self, &c->public, &g->public));
    c->editing = false;
    if (status != TENON_OK || g->edit_count == edits_before)
        return status;
    TENON_TRY(graph_validate(c, pass->stage == TENON_STAGE_SHAPES));
    note_changes(c, counts_before);
    return TENON_OK;
}

tenon_status passes_run(call *c, tenon_stage stage)
{
    tenon_status status = TENON_OK;
    c->public.phase = TENON_PHASE_PASS;
    for (uint32_t i = 0; i < c->runtime->plugin_count && !(c->model->flags & TENON_MODEL_NO_PASSES); i++) {
        plugin *who = c->blamed = c->runtime->plugins[i];
        for (uint32_t j = 0; j < who->pass_count && status == TENON_OK; j++) {
            c->pass_name = who->passes[j].name;
            if (who->passes[j].stage == stage)
                status = run_pass(c, who, &who->passes[j]);
        }
    }
    c->pass_name = NULL;
    c->blamed = NULL;
    c->public.phase = TENON_PHASE_COMPILE;
    return status;
}
