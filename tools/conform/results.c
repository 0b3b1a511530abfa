/* Whether a backend, a pass or an evaluator computes what the reference kernels do. */
#include "tools/conform/checks.h"
#include "tools/conform/generator.h"

enum { NETWORKS_FOR_A_CASE = 12, FEW_NETWORKS_FOR_A_CASE = 3, MANY_FORMS = 3 };

static uint32_t cases_of(tenon_op op)
{
    bool has_many_forms =
        tenon_op_family(op) == TENON_FAMILY_WINDOW || op == TENON_OP_FULLY_CONNECTED || op == TENON_OP_MATMUL;
    return tenon_op_family(op) != TENON_FAMILY_CONTROL && is_chosen(&settings.given->ops, tenon_op_name(op))
               ? settings.cases * (has_many_forms ? MANY_FORMS : 1)
               : 0;
}

static bool suits(tenon_op op, tenon_type type, bool exact)
{
    tenon_family family = tenon_op_family(op);
    bool is_logical = op == TENON_OP_AND || op == TENON_OP_OR || op == TENON_OP_NOT;
    bool takes_booleans = is_logical || family == TENON_FAMILY_MOVE || op == TENON_OP_CAST ||
                          op == TENON_OP_SELECT || op == TENON_OP_CONCAT || op == TENON_OP_EQUAL ||
                          op == TENON_OP_REDUCE_MAX || op == TENON_OP_NON_ZERO;
    if (op == TENON_OP_RANDOM_UNIFORM || op == TENON_OP_RANDOM_NORMAL)
        return !exact && type == TENON_TYPE_FLOAT32;
    if (exact)
        return is_quantised_type(type) || op == TENON_OP_QUANTIZE;
    return type == TENON_TYPE_BOOL ? takes_booleans : !is_logical;
}

static bool count_if_passed(test_case chosen, result outcome)
{
    shared->check.passed[chosen.op][chosen.type] += outcome == RESULT_PASSED;
    return outcome != RESULT_WRONG;
}

static bool is_out_of_time(double share)
{
    return time_used() > share && (shared->check.is_cut_short = true);
}

/* Each operator has a case before any has the next, so that a check that runs out of time has tried them
 * evenly. An operator's cases end at its first finding. After a crash, the next child goes on from there. */
static void try_operators(harness *h, bool folded, unsigned run_flags, double share)
{
    uint32_t rounds = settings.cases * CASE_TYPES;
    while (!should_stop() && shared->check.resume / TENON_OP_COUNT < rounds * MANY_FORMS) {
        uint32_t i = shared->check.resume / TENON_OP_COUNT;
        tenon_op op = (tenon_op)(shared->check.resume++ % TENON_OP_COUNT);
        test_case chosen = {.op = op,
                            .type = case_types[i % CASE_TYPES],
                            .seed = (settings.given->seed * 16 + run_flags) * 1009 + i / CASE_TYPES,
                            .folded = folded,
                            .free_axes = run_flags & WITH_RESHAPE ? free_axes_of(op, i / CASE_TYPES) : 0};
        if (op == TENON_OP_CUSTOM || i >= cases_of(op) * CASE_TYPES || shared->check.is_faulty[op] ||
            !suits(op, chosen.type, h->options.exact))
            continue;
        if (i && is_out_of_time(share))
            return;
        set_share_done(share * fmin((double)i / rounds, 1));
        shared->check.is_faulty[op] = true;
        shared->check.is_faulty[op] = !count_if_passed(chosen, run_case_or_report(h, chosen, run_flags));
    }
}

static void try_networks(harness *h, const case_set *set, double share)
{
    uint32_t count =
        settings.cases * (set->models & NETWORKS ? NETWORKS_FOR_A_CASE : FEW_NETWORKS_FOR_A_CASE);
    for (uint32_t i = 0; i < count && !should_stop() && !shared->check.finding_count; i++) {
        if (i >= FEW_NETWORKS_FOR_A_CASE && is_out_of_time(1))
            return;
        set_share_done(1 - share + share * i / count);
        test_case chosen = network_case(i);
        chosen.has_bodies = set->models & BODIES;
        /* With bodies, every other one has fixed shapes. */
        if (set->run_flags & WITH_RESHAPE || (chosen.has_bodies && i % 2))
            chosen.free_axes = free_axes_of(chosen.op, i / 2);
        count_if_passed(chosen, run_case_or_report(h, chosen, set->run_flags));
    }
}

static uint32_t try_samples(harness *h, unsigned run_flags)
{
    uint32_t passed = 0;
    for (uint32_t i = 0; i < settings.given->samples.count && !should_stop(); i++)
        passed += run_case_or_report(h, (test_case){.path = settings.given->samples.words[i]}, run_flags) ==
                  RESULT_PASSED;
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
    if (*shared->check.summary && shared->check.is_cut_short)
        SUMMARISE(CUT_SHORT);
    if (!*shared->check.summary && !should_stop() && !shared->check.finding_count)
        SKIP("%s", if_nothing);
}

static void name_untested_claims(const harness *h)
{
    const tenon_backend *backend = h->info->backend;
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

static bool is_isolated(const harness *h)
{
    char section[80];
    WRITE(section, "plugin.%s", shared->plugin.name);
    const tenon_setting_info *found = job_setting(&(job){.runtime = h->runtime}, section, "isolation");
    return found && strcmp(found->value, "process") == 0;
}

void check_cases(const case_set *set)
{
    harness h;
    harness_options options = set->options;
    options.exact |= set->heeds_exact && settings.given->exact;
    if (!reference_runtime() || !harness_must_open(&h, options))
        return;
    if (set->run_flags & WITH_RESHAPE && !h.info->backend->reshape)
        SKIP("it has no `reshape`, so it is compiled for each set of shapes");
    if (options.isolated && !is_isolated(&h))
        SKIP("give --set %s.isolation=process to try it in a helper process too", shared->plugin.name);
    bool has_operators = set->models & (OPERATORS | FOLDED),
         has_networks = set->models & (NETWORKS | FEW_NETWORKS);
    double for_networks = !has_networks ? 0 : has_operators ? 0.25 : 1;
    if (has_operators)
        try_operators(&h, set->models & FOLDED, set->run_flags, 1 - for_networks);
    if (has_networks)
        try_networks(&h, set, for_networks);
    bool lacks_samples = set->models == SAMPLES && !settings.given->samples.count;
    summarise(set->models & SAMPLES ? try_samples(&h, set->run_flags) : 0,
              lacks_samples ? "no --sample FILE was given" : set->if_unused);
    if (set->models == OPERATORS && !*shared->check.skipped && !shared->check.is_cut_short)
        name_untested_claims(&h);
    harness_finish(&h);
}
