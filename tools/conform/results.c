/* Whether a backend, a pass or an evaluator computes what the reference kernels do. */
#include "tools/conform/checks.h"
#include "tools/conform/generator.h"

enum { NETWORKS_FOR_A_CASE = 12 };

static uint32_t cases_of(tenon_op op)
{
    bool has_many_forms =
        tenon_op_family(op) == TENON_FAMILY_WINDOW || op == TENON_OP_FULLY_CONNECTED || op == TENON_OP_MATMUL;
    return is_chosen(&terms.given->ops, tenon_op_name(op)) ? terms.given->cases * (has_many_forms ? 3 : 1)
                                                           : 0;
}

static bool suits(tenon_op op, tenon_type type, bool exact)
{
    tenon_family family = tenon_op_family(op);
    bool is_logical = op == TENON_OP_AND || op == TENON_OP_OR || op == TENON_OP_NOT;
    bool takes_booleans = is_logical || family == TENON_FAMILY_MOVE || op == TENON_OP_CAST ||
                          op == TENON_OP_SELECT || op == TENON_OP_CONCAT || op == TENON_OP_EQUAL ||
                          op == TENON_OP_REDUCE_MAX;
    if (exact)
        return is_quantised_type(type) || op == TENON_OP_QUANTIZE;
    return type == TENON_TYPE_BOOL ? takes_booleans : !is_logical;
}

static bool count_if_passed(specimen chosen, result outcome)
{
    shared->check.passed[chosen.op][chosen.type] += outcome == RESULT_PASSED;
    return outcome != RESULT_WRONG;
}

/* One finding is enough for an operator. */
static void try_operator(trial *t, specimen chosen, unsigned manner)
{
    for (uint32_t i = 0; i < cases_of(chosen.op) * SPECIMEN_TYPES; i++) {
        chosen.type = specimen_types[i % SPECIMEN_TYPES];
        chosen.seed = (terms.given->seed * 16 + manner) * 1009 + i / SPECIMEN_TYPES;
        if (suits(chosen.op, chosen.type, t->options.exact) &&
            !count_if_passed(chosen, exercise_and_blame(t, chosen, manner)))
            return;
    }
}

/* After a crash, the next child goes on with the next operator. */
static void try_operators(trial *t, bool folded, unsigned manner)
{
    while (!should_stop() && shared->check.resume + 1 < TENON_OP_COUNT)
        try_operator(t, (specimen){.op = (tenon_op)++shared->check.resume, .folded = folded}, manner);
}

static void try_networks(trial *t, uint32_t count, unsigned manner)
{
    for (uint32_t i = 0; i < count && !should_stop() && !shared->check.finding_count; i++)
        count_if_passed(network_specimen(i), exercise_and_blame(t, network_specimen(i), manner));
}

static uint32_t try_samples(trial *t, unsigned manner)
{
    uint32_t passed = 0;
    for (uint32_t i = 0; i < terms.given->samples.count && !should_stop(); i++)
        passed +=
            exercise_and_blame(t, (specimen){.path = terms.given->samples.words[i]}, manner) == RESULT_PASSED;
    return passed;
}

static uint32_t passed_cases(tenon_op op)
{
    uint32_t count = 0;
    for (int type = 0; type < TENON_TYPE_COUNT; type++)
        count += shared->check.passed[op][type];
    return count;
}

static void summarise(uint32_t samples, const char *if_nothing)
{
    uint32_t cases = 0, operators = 0, networks = passed_cases(TENON_OP_CUSTOM);
    for (int op = TENON_OP_CUSTOM + 1; op < TENON_OP_COUNT; op++) {
        cases += passed_cases((tenon_op)op);
        operators += passed_cases((tenon_op)op) > 0;
    }
    if (cases)
        SUMMARISE("%u case%s of %u operator%s", cases, plural(cases), operators, plural(operators));
    if (networks)
        SUMMARISE("%s%u network%s", cases ? ", " : "", networks, plural(networks));
    if (samples)
        SUMMARISE("%s%u sample%s", cases || networks ? ", " : "", samples, plural(samples));
    if (!*shared->check.summary && !should_stop() && !shared->check.finding_count)
        SKIP("%s", if_nothing);
}

static void name_untested_claims(const trial *t)
{
    const tenon_backend *backend = t->info->backend;
    const char *lead = "; skipped, since it knows them but took no generated case:";
    for (int op = TENON_OP_CUSTOM + 1; backend->knows && !shared->check.finding_count && op < TENON_OP_COUNT;
         op++) {
        /* The core folds every `shape`. */
        if (op != TENON_OP_SHAPE && cases_of((tenon_op)op) && !passed_cases((tenon_op)op) &&
            backend->knows(backend->self, (tenon_op)op)) {
            SUMMARISE("%s %s", lead, tenon_op_name((tenon_op)op));
            lead = ",";
        }
    }
}

void check_cases(const case_set *set)
{
    trial t;
    trial_options options = set->options;
    options.exact |= set->heeds_exact && terms.given->exact;
    if (!reference_runtime() || !trial_must_open(&t, options))
        return;
    if (set->models & (OPERATORS | FOLDED))
        try_operators(&t, set->models & FOLDED, set->manner);
    if (set->models & (NETWORKS | FEW_NETWORKS))
        try_networks(&t, terms.given->cases * (set->models & NETWORKS ? NETWORKS_FOR_A_CASE : 3),
                     set->manner);
    bool lacks_samples = set->models == SAMPLES && !terms.given->samples.count;
    summarise(set->models & SAMPLES ? try_samples(&t, set->manner) : 0,
              lacks_samples ? "no --sample FILE was given" : set->if_unused);
    if (set->models == OPERATORS && !*shared->check.skipped)
        name_untested_claims(&t);
    doing("closing it");
    trial_close(&t);
}
