/* The last stage of a detector: non-maximum suppression, alone or after the box decoding of an SSD. */
#include "kernels.h"

typedef struct box {
    float top, left, bottom, right;
} box;

typedef struct detector {
    const plain_job *job;
    size_t anchors;
    size_t classes;
    size_t score_stride;
    const float *scores; /* from the first class that is not background */
    plain_ranked *heap;  /* room for all anchors, or for all classes */
    plain_ranked *found; /* indices are class * anchors + anchor */
    size_t *kept;
    box *boxes;
} detector;

static size_t limit_at(const tenon_node *node, uint32_t index)
{
    return (size_t)tenon_attr_int_at(node, TENON_ATTR_LIMITS, index);
}

static uint64_t most_found(const tenon_node *node)
{
    uint64_t anchors = (uint64_t)node->inputs[0]->shape.dims[1];
    uint64_t each = limit_at(node, 2) < anchors ? limit_at(node, 2) : anchors;
    return tenon_attr_int(node, TENON_ATTR_PER_CLASS)
               ? each * (uint64_t)tenon_attr_int(node, TENON_ATTR_CLASSES)
               : 0;
}

uint64_t plain_detect_boxes_scratch(const tenon_node *node)
{
    uint64_t anchors = (uint64_t)node->inputs[0]->shape.dims[1];
    uint64_t ranked = anchors + (uint64_t)tenon_attr_int(node, TENON_ATTR_CLASSES) + most_found(node);
    return ranked * sizeof(plain_ranked) + anchors * (sizeof(size_t) + sizeof(box));
}

static void decode(const detector *d)
{
    size_t stride = dim_from_end(plain_input_shape(d->job, 0), 1);
    double scales[4];
    for (uint32_t i = 0; i < 4; i++)
        scales[i] = tenon_attr_float_at(d->job->node, TENON_ATTR_BOX_SCALES, i);
    for (size_t i = 0; i < d->anchors; i++) {
        const float *code = (const float *)d->job->inputs[0] + i * stride;
        const float *anchor = (const float *)d->job->inputs[2] + i * 4;
        float y = (float)(code[0] / scales[0] * anchor[2] + anchor[0]);
        float x = (float)(code[1] / scales[1] * anchor[3] + anchor[1]);
        float half_height = (float)(exp(code[2] / scales[2]) * anchor[2] / 2);
        float half_width = (float)(exp(code[3] / scales[3]) * anchor[3] / 2);
        d->boxes[i] = (box){y - half_height, x - half_width, y + half_height, x + half_width};
    }
}

static float intersection_over_union(const box *a, const box *b)
{
    float area_a = (a->bottom - a->top) * (a->right - a->left);
    float area_b = (b->bottom - b->top) * (b->right - b->left);
    if (area_a <= 0 || area_b <= 0)
        return 0;
    float height = fmaxf(fminf(a->bottom, b->bottom) - fmaxf(a->top, b->top), 0);
    float width = fmaxf(fminf(a->right, b->right) - fmaxf(a->left, b->left), 0);
    return height * width / (area_a + area_b - height * width);
}

static float score_of(const detector *d, size_t anchor, size_t label)
{
    return d->scores[anchor * d->score_stride + label];
}

/* NaN if any is. The compiler makes vector code of the inner loop. */
static float highest(const float *scores, size_t count)
{
    enum { TOGETHER = 4 };
    float best[TOGETHER] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, result = -INFINITY;
    int nans[TOGETHER] = {0};
    size_t at = 0;
    for (; at + TOGETHER <= count; at += TOGETHER) {
        for (size_t i = 0; i < TOGETHER; i++) {
            best[i] = best[i] > scores[at + i] ? best[i] : scores[at + i];
            nans[i] |= isnan(scores[at + i]);
        }
    }
    for (size_t i = 0; at && i < TOGETHER; i++)
        result = plain_larger(result, nans[i] ? NAN : best[i]);
    for (; at < count; at++)
        result = plain_larger(result, scores[at]);
    return result;
}

/* Non-maximum suppression: fills `kept` with the best anchors that overlap no better one. An anchor's
 * score is its highest among the labels [first_label, end_label). */
static size_t suppress(const detector *d, size_t first_label, size_t end_label, size_t max)
{
    float least_score = tenon_attr_float_at(d->job->node, TENON_ATTR_THRESHOLDS, 0);
    float most_overlap = tenon_attr_float_at(d->job->node, TENON_ATTR_THRESHOLDS, 1);
    size_t waiting = 0;
    for (size_t anchor = 0; anchor < d->anchors; anchor++) {
        float score = highest(d->scores + anchor * d->score_stride + first_label, end_label - first_label);
        if (score >= least_score)
            d->heap[waiting++] = (plain_ranked){plain_key_of(score), anchor};
    }
    plain_rank(d->heap, waiting);

    size_t count = 0;
    while (waiting && count < max && reference_may_continue(d->job->poller, count)) {
        size_t anchor = plain_take_best(d->heap, &waiting);
        bool overlaps = false;
        for (size_t i = 0; i < count && !overlaps; i++)
            overlaps = intersection_over_union(&d->boxes[d->kept[i]], &d->boxes[anchor]) > most_overlap;
        if (!overlaps)
            d->kept[count++] = anchor;
    }
    return count;
}

static void report(const detector *d, size_t place, size_t anchor, size_t label)
{
    memcpy((float *)d->job->outputs[0] + 4 * place, &d->boxes[anchor], sizeof(box));
    ((float *)d->job->outputs[1])[place] = (float)label;
    ((float *)d->job->outputs[2])[place] = score_of(d, anchor, label);
}

static size_t detect_by_best_score(const detector *d)
{
    size_t labels = limit_at(d->job->node, 1);
    size_t count = suppress(d, 0, d->classes, limit_at(d->job->node, 0));
    for (size_t i = 0; i < count; i++) {
        size_t waiting = d->classes;
        for (size_t label = 0; label < d->classes; label++)
            d->heap[label] = (plain_ranked){plain_key_of(score_of(d, d->kept[i], label)), label};
        plain_rank(d->heap, waiting);
        for (size_t j = 0; j < labels && waiting; j++)
            report(d, i * labels + j, d->kept[i], plain_take_best(d->heap, &waiting));
    }
    return count;
}

static size_t detect_in_each_class(const detector *d)
{
    size_t waiting = 0;
    for (size_t label = 0; label < d->classes && reference_may_continue(d->job->poller, d->anchors);
         label++) {
        size_t kept = suppress(d, label, label + 1, limit_at(d->job->node, 2));
        for (size_t i = 0; i < kept; i++)
            d->found[waiting++] =
                (plain_ranked){plain_key_of(score_of(d, d->kept[i], label)), label * d->anchors + d->kept[i]};
    }
    plain_rank(d->found, waiting);

    size_t count = 0;
    for (; waiting && count < limit_at(d->job->node, 0); count++) {
        size_t index = plain_take_best(d->found, &waiting);
        report(d, count, index % d->anchors, index / d->anchors);
    }
    return count;
}

tenon_status plain_detect_boxes(const plain_job *job)
{
    detector d = {.job = job,
                  .anchors = (size_t)plain_input_shape(job, 0)->dims[1],
                  .classes = (size_t)tenon_attr_int(job->node, TENON_ATTR_CLASSES),
                  .score_stride = dim_from_end(plain_input_shape(job, 1), 1),
                  .heap = job->scratch};
    for (uint32_t i = 0; i < job->node->output_count; i++)
        memset(job->outputs[i], 0, tenon_elements(job->node->outputs[i]) * sizeof(float));
    if (!d.anchors)
        return TENON_OK;
    d.scores = (const float *)job->inputs[1] + (d.score_stride - d.classes);
    d.found = d.heap + d.anchors + d.classes;
    d.kept = (size_t *)(d.found + most_found(job->node));
    d.boxes = (box *)(d.kept + d.anchors);

    decode(&d);
    bool per_class = tenon_attr_int(job->node, TENON_ATTR_PER_CLASS);
    *(float *)job->outputs[3] = (float)(per_class ? detect_in_each_class(&d) : detect_by_best_score(&d));
    return TENON_OK;
}

/* The operator non_max_suppression */

enum { NMS_BOXES, NMS_SCORES, NMS_LIMIT, NMS_OVERLAP, NMS_MIN_SCORE, NMS_SIGMA };

typedef struct candidate {
    float score;
    uint32_t compared; /* with this many of the taken boxes */
} candidate;

typedef struct suppressor {
    const plain_job *job;
    size_t boxes;
    size_t limit;
    float overlap;
    const float *min_score; /* or NULL */
    float decay;            /* 0 unless scores are lowered */
    plain_ranked *heap;
    candidate *candidates;
    box *taken;
    size_t count; /* of results */
} suppressor;

uint64_t plain_non_max_suppression_scratch(const tenon_node *node)
{
    return (uint64_t)node->inputs[NMS_SCORES]->shape.dims[2] *
           (sizeof(plain_ranked) + sizeof(candidate) + sizeof(box));
}

static bool is_enough(const suppressor *s, float score)
{
    return !s->min_score || score > *s->min_score;
}

/* Compares a candidate with the boxes that were taken since its last turn. False if it is out. */
static bool survives(const suppressor *s, candidate *each, const box *place, size_t taken)
{
    for (size_t i = taken; i-- > each->compared;) {
        float overlap = intersection_over_union(place, &s->taken[i]);
        if (overlap > s->overlap)
            return false;
        if (s->decay < 0)
            each->score *= expf(s->decay * overlap * overlap);
    }
    each->compared = (uint32_t)taken;
    return is_enough(s, each->score);
}

static void select_in_class(suppressor *s, size_t batch, size_t label, const float *scores)
{
    size_t waiting = 0;
    for (size_t i = 0; i < s->boxes; i++) {
        s->candidates[i] = (candidate){scores[i], 0};
        if (is_enough(s, scores[i]))
            s->heap[waiting++] = (plain_ranked){plain_key_of(scores[i]), i};
    }
    plain_rank(s->heap, waiting);

    for (size_t taken = 0; waiting && taken < s->limit && reference_may_continue(s->job->poller, taken);) {
        size_t index = s->heap[0].index;
        candidate *best = &s->candidates[index];
        const float *at = (const float *)s->job->inputs[NMS_BOXES] + (batch * s->boxes + index) * 4;
        box place = {fminf(at[0], at[2]), fminf(at[1], at[3]), fmaxf(at[0], at[2]), fmaxf(at[1], at[3])};
        bool stays = survives(s, best, &place, taken);
        if (stays && plain_key_of(best->score) != s->heap[0].key) {
            plain_rerank_best(s->heap, waiting, plain_key_of(best->score));
            continue;
        }
        plain_take_best(s->heap, &waiting);
        if (!stays)
            continue;
        const int64_t row[] = {(int64_t)batch, (int64_t)label, (int64_t)index};
        memcpy((int64_t *)s->job->outputs[0] + 3 * s->count, row, sizeof row);
        ((float *)s->job->outputs[1])[s->count++] = best->score;
        s->taken[taken++] = place;
    }
}

tenon_status plain_non_max_suppression(const plain_job *job)
{
    const tenon_shape *shape = plain_input_shape(job, NMS_SCORES);
    const float *sigma = plain_optional(job, NMS_SIGMA);
    size_t classes = (size_t)shape->dims[1];
    size_t lists = tenon_shape_product(shape, 0, 2);
    size_t room = tenon_elements(job->node->outputs[1]);
    suppressor s = {.job = job,
                    .boxes = (size_t)shape->dims[2],
                    .limit = lists ? room / lists : 0,
                    .overlap = *(const float *)job->inputs[NMS_OVERLAP],
                    .min_score = plain_optional(job, NMS_MIN_SCORE),
                    .decay = sigma && *sigma > 0 ? -0.5F / *sigma : 0,
                    .heap = job->scratch};
    s.candidates = (candidate *)(s.heap + s.boxes);
    s.taken = (box *)(s.candidates + s.boxes);
    for (size_t i = 0; room && i < lists && reference_may_continue(job->poller, s.boxes); i++)
        select_in_class(&s, i / classes, i % classes, (const float *)job->inputs[NMS_SCORES] + i * s.boxes);
    memset((int64_t *)job->outputs[0] + 3 * s.count, 0, 3 * (room - s.count) * sizeof(int64_t));
    memset((float *)job->outputs[1] + s.count, 0, (room - s.count) * sizeof(float));
    *(int64_t *)job->outputs[2] = (int64_t)s.count;
    return TENON_OK;
}
