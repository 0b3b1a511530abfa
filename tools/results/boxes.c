#include "tools/results/boxes.h"

#include "tools/io/values.h"

#include <stdlib.h>

enum { CORNERS = 4, MAX_BOXES = 300, MAX_OUTPUTS = 16, MAX_CLASS = 1 << 24 };

/* Boxes of a class that share more of their union are one object. */
static const double same_object = 0.45;

/* An output as a matrix, with a row for each box. */
typedef struct table {
    const tenon_tensor *tensor;
    const void *data;
    size_t rows, columns;
    bool is_transposed;
} table;

static double cell(const table *t, size_t row, size_t column)
{
    return real_element(t->tensor, t->data,
                        t->is_transposed ? column * t->rows + row : row * t->columns + column);
}

/* The last axis gives the columns. There are no rows unless all but two axes are 1. */
static table table_of(const tenon_session *session, uint32_t index)
{
    const tenon_tensor *tensor = tenon_session_graph(session)->outputs[index].tensor;
    const tenon_shape *shape = &tensor->shape;
    table t = {tensor, tenon_session_output(session, index), 0, 0, false};
    if (shape->rank >= 2 && tenon_shape_product(shape, 0, shape->rank - 2) == 1) {
        t.rows = (size_t)shape->dims[shape->rank - 2];
        t.columns = (size_t)shape->dims[shape->rank - 1];
    }
    return t;
}

static bool is_whole(double value)
{
    return value == floor(value) && value >= 0 && value < MAX_CLASS;
}

/* Quantisation may overshoot a little. */
static bool is_probability(double value)
{
    return value > -0.02 && value < 1.02;
}

static bool all_in_column(const table *t, size_t column, bool (*test)(double))
{
    for (size_t row = 0; row < t->rows; row++)
        if (!test(cell(t, row, column)))
            return false;
    return true;
}

static box corners_of(const table *t, size_t row)
{
    return (box){
        .left = cell(t, row, 0), .top = cell(t, row, 1), .right = cell(t, row, 2), .bottom = cell(t, row, 3)};
}

static box centred_of(const table *t, size_t row)
{
    double x = cell(t, row, 0), y = cell(t, row, 1), half_width = cell(t, row, 2) / 2,
           half_height = cell(t, row, 3) / 2;
    return (box){
        .left = x - half_width, .top = y - half_height, .right = x + half_width, .bottom = y + half_height};
}

/* Offsets from anchors, or logarithms of sizes, often give boxes that are inside out. */
static bool holds_boxes(const table *t, box (*read)(const table *, size_t))
{
    size_t inverted = 0;
    for (size_t row = 0; row < t->rows; row++) {
        box b = read(t, row);
        inverted += b.right < b.left || b.bottom < b.top;
    }
    return inverted <= t->rows / 50;
}

static void offer(detections *found, box b, double score, size_t class_index)
{
    b.score = score;
    b.class_index = class_index;
    if (score >= found->threshold && b.right > b.left && b.bottom > b.top &&
        isfinite(b.right - b.left + b.bottom - b.top))
        found->boxes[found->count++] = b;
}

static size_t best_column(const table *t, size_t row, size_t first, size_t end)
{
    size_t best = first;
    for (size_t column = first + 1; column < end; column++)
        if (cell(t, row, column) > cell(t, row, best))
            best = column;
    return best;
}

static int by_score(const void *a, const void *b)
{
    double first = ((const box *)a)->score, second = ((const box *)b)->score;
    return (first < second) - (first > second);
}

static double area_of(const box *b)
{
    return fmax(b->right - b->left, 0) * fmax(b->bottom - b->top, 0);
}

static bool is_same_object(const box *a, const box *b)
{
    box shared = {fmax(a->left, b->left),
                  fmax(a->top, b->top),
                  fmin(a->right, b->right),
                  fmin(a->bottom, b->bottom),
                  0,
                  0};
    return a->class_index == b->class_index &&
           area_of(&shared) > same_object * (area_of(a) + area_of(b) - area_of(&shared));
}

static bool are_shares(const detections *found)
{
    for (const box *b = found->boxes; b < found->boxes + found->count; b++)
        if (b->right > 2 || b->bottom > 2)
            return false;
    return true;
}

/* Sorts, drops repeats if the model has not, and turns shares of the input into pixels. */
static void finish(detections *found, bool has_repeats)
{
    qsort(found->boxes, found->count, sizeof *found->boxes, by_score);
    size_t kept = 0;
    for (size_t i = 0; i < found->count && kept < MAX_BOXES; i++) {
        bool is_repeat = false;
        for (size_t better = 0; has_repeats && !is_repeat && better < kept; better++)
            is_repeat = is_same_object(&found->boxes[better], &found->boxes[i]);
        if (!is_repeat)
            found->boxes[kept++] = found->boxes[i];
    }
    found->count = kept;
    double across = are_shares(found) ? found->width : 1, down = are_shares(found) ? found->height : 1;
    for (box *b = found->boxes; b < found->boxes + kept; b++)
        *b = (box){b->left * across, b->top * down, b->right * across,
                   b->bottom * down, b->score,      b->class_index};
}

/* Finished detections: corners, classes, scores and perhaps a count, in any order. TensorFlow's, which have
 * the count and give shares, put y before x. */
static void read_finished(const table *corners, table lists[2], const table *count, detections *found)
{
    size_t rows = count ? (size_t)fmin(fmax(cell(count, 0, 0), 0), (double)corners->rows) : corners->rows;
    lists[0].rows = lists[1].rows = rows;
    bool are_classes_first =
        all_in_column(&lists[0], 0, is_whole) && all_in_column(&lists[1], 0, is_probability);
    const table *classes = &lists[!are_classes_first], *scores = &lists[are_classes_first];
    if (!all_in_column(classes, 0, is_whole)) {
        found->fault = "no output has the boxes' classes";
        return;
    }
    for (size_t row = 0; row < rows; row++)
        offer(found, corners_of(corners, row), cell(scores, row, 0), (size_t)cell(classes, row, 0));
    bool is_y_first = found->omits_background = count && are_shares(found);
    for (box *b = found->boxes; is_y_first && b < found->boxes + found->count; b++)
        *b = (box){b->top, b->left, b->bottom, b->right, b->score, b->class_index};
    finish(found, false);
}

static const char needs_decoding[] =
    "its boxes or scores are raw, and need the model's own anchors or formulas";

/* An SSD without its last step: corners, and a score for each class. Scores that sum to 1 start with the
 * background's. */
static void read_scored(const table *corners, const table *scores, detections *found)
{
    bool has_background = scores->columns > 1, is_raw = !holds_boxes(corners, corners_of);
    for (size_t row = 0; row < scores->rows; row++) {
        double sum = 0;
        for (size_t column = 0; column < scores->columns; column++) {
            is_raw |= !is_probability(cell(scores, row, column));
            sum += cell(scores, row, column);
        }
        has_background &= fabs(sum - 1) < 0.1;
    }
    found->fault = is_raw ? needs_decoding : NULL;
    for (size_t row = 0; !is_raw && row < scores->rows; row++) {
        size_t best = best_column(scores, row, has_background, scores->columns);
        offer(found, corners_of(corners, row), cell(scores, row, best), best);
    }
    finish(found, true);
}

/* A row is the corners, the score and the class. */
static bool read_listed(const table *t, detections *found)
{
    enum { SCORE = CORNERS, CLASS, COLUMNS };
    if (t->columns != COLUMNS || !all_in_column(t, CLASS, is_whole) ||
        !all_in_column(t, SCORE, is_probability) || !holds_boxes(t, corners_of))
        return false;
    found->boxes = must_allocate(t->rows, sizeof *found->boxes);
    for (size_t row = 0; row < t->rows; row++)
        offer(found, corners_of(t, row), cell(t, row, SCORE), (size_t)cell(t, row, CLASS));
    finish(found, false);
    return true;
}

/* YOLO: a centre, a size and the classes' scores, which key points or mask weights may follow. The exports
 * with a row for each box have an object's score before the classes'; those with a column for each do not. */
static bool read_centred(table t, detections *found)
{
    if (t.rows < t.columns)
        t = (table){t.tensor, t.data, t.columns, t.rows, true};
    if (t.columns <= CORNERS)
        return false;
    size_t end = CORNERS, labels = found->label_count;
    while (end < t.columns && all_in_column(&t, end, is_probability))
        end++;
    if (end == CORNERS || !holds_boxes(&t, centred_of)) {
        found->fault = needs_decoding;
        return true;
    }
    bool has_object = labels && t.columns == CORNERS + labels       ? false
                      : labels && t.columns == CORNERS + 1 + labels ? true
                                                                    : !t.is_transposed;
    size_t first = CORNERS + (has_object && end > CORNERS + 1);
    if (labels && first + labels < end)
        end = first + labels;
    found->boxes = must_allocate(t.rows, sizeof *found->boxes);
    for (size_t row = 0; row < t.rows; row++) {
        size_t best = best_column(&t, row, first, end);
        offer(found, centred_of(&t, row),
              cell(&t, row, best) * (first > CORNERS ? cell(&t, row, CORNERS) : 1), best - first);
    }
    finish(found, true);
    return true;
}

/* Looks for the outputs that go with one of corners. */
static bool read_apart(const table *outputs, uint32_t output_count, const table *corners, detections *found)
{
    table lists[MAX_OUTPUTS], count = {0};
    const table *scores = NULL;
    size_t list_count = 0;
    for (const table *each = outputs; each < outputs + output_count; each++) {
        size_t elements = tenon_elements(each->tensor);
        if (each == corners)
            continue;
        /* With one box, only the rank tells a list from the count. */
        if (elements == corners->rows &&
            (elements != 1 || each->tensor->shape.rank == corners->tensor->shape.rank - 1))
            lists[list_count++] = (table){each->tensor, each->data, elements, 1, false};
        else if (elements == 1)
            count = (table){each->tensor, each->data, 1, 1, false};
        if (!scores && each->rows == corners->rows && each->columns)
            scores = each;
    }
    if (list_count != 2 && !scores)
        return false;
    found->boxes = must_allocate(corners->rows, sizeof *found->boxes);
    if (list_count == 2)
        read_finished(corners, lists, count.tensor ? &count : NULL, found);
    else
        read_scored(corners, scores, found);
    return true;
}

bool boxes_find(const tenon_session *session, detections *found)
{
    table outputs[MAX_OUTPUTS];
    uint32_t count = 0;
    for (; count < tenon_session_graph(session)->output_count && count < MAX_OUTPUTS; count++)
        outputs[count] = table_of(session, count);
    for (uint32_t i = 0; i < count; i++)
        if (outputs[i].columns == CORNERS && read_apart(outputs, count, &outputs[i], found))
            return true;
    /* A map of classes is no list of boxes, whatever its shape. */
    for (uint32_t i = 0; i < count; i++) {
        const tenon_tensor *tensor = outputs[i].tensor;
        bool is_real = tenon_type_is_any_float(tensor->type) || tensor->quant.count;
        if (is_real && tensor->shape.rank <= 3 &&
            (read_listed(&outputs[i], found) || read_centred(outputs[i], found)))
            return true;
    }
    return false;
}
