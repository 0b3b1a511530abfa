#include "tools/results/draw.h"

#include "tools/cli/source.h"
#include "tools/io/files.h"
#include "tools/io/values.h"
#include "tools/results/boxes.h"
#include "tools/results/canvas.h"
#include "tools/results/labels.h"
#include "tools/results/mask.h"

#include <stdlib.h>

enum { MAX_LEGEND = 12 };

static short_text name_class(const json_t *item)
{
    short_text name;
    if (*text_at(item, "label"))
        WRITE(name.text, "%.40s", text_at(item, "label"));
    else
        WRITE(name.text, "class %lld", integer_at(item, "class"));
    return name;
}

/* From the input's pixels to the picture's. */
static int picture_x(const picture_view *view, double x)
{
    return round_into(view->source.x + (x - view->target.x) * view->source.width / view->target.width, 0,
                      view->picture_width);
}

static int picture_y(const picture_view *view, double y)
{
    return round_into(view->source.y + (y - view->target.y) * view->source.height / view->target.height, 0,
                      view->picture_height);
}

/* Lists of labels often start with the background's, under one of these names. */
static bool is_background(const char *label)
{
    return strcmp(label, "???") == 0 || strcasestr(label, "background");
}

static void draw_boxes(const picture *canvas, const picture_view *view, const detections *found,
                       const json_t *labels, json_t *list)
{
    size_t first_label = found->omits_background && is_background(label_of(labels, 0));
    for (const box *b = found->boxes; b < found->boxes + found->count; b++) {
        int left = picture_x(view, b->left), top = picture_y(view, b->top);
        int right = picture_x(view, b->right), bottom = picture_y(view, b->bottom);
        canvas_frame(canvas, (area){left, top, right - left, bottom - top}, colour_of_class(b->class_index));
        ADD_ITEM(list, "{sI so so si si si si}", "class", (json_int_t)b->class_index, "label",
                 text_value(label_of(labels, first_label + b->class_index)), "score", real_value(b->score),
                 "left", left, "top", top, "right", right, "bottom", bottom);
    }
    /* Tags go over all frames. */
    area *tags = must_allocate(found->count, sizeof *tags);
    for (size_t i = 0; i < found->count; i++) {
        const json_t *item = json_array_get(list, i);
        short_text tag = name_class(item);
        APPEND(tag.text, " %.2f", found->boxes[i].score);
        canvas_tag(canvas, (int)integer_at(item, "left"), (int)integer_at(item, "top"), tag.text,
                   colour_of_class(found->boxes[i].class_index), tags, i);
    }
    free(tags);
}

/* The mask's row or column for one of the picture's, counted within the part that the model saw. */
static size_t place_in_mask(int place, int source_size, int target_start, int target_size, int input_size,
                            int mask_size)
{
    double in_input = target_start + (place + 0.5) * target_size / source_size;
    return (size_t)fmin(in_input * mask_size / input_size, mask_size - 1);
}

static void draw_mask(const picture *canvas, const picture_view *view, const mask *found,
                      const json_t *labels, json_t *list)
{
    area from = view->source, to = view->target;
    uint32_t *counts = must_allocate(MASK_CLASSES, sizeof *counts);
    for (int y = 0; y < from.height; y++) {
        size_t row = place_in_mask(y, from.height, to.y, to.height, view->input_height, found->height);
        for (int x = 0; x < from.width; x++) {
            size_t column = place_in_mask(x, from.width, to.x, to.width, view->input_width, found->width);
            uint16_t index = found->classes[row * (size_t)found->width + column];
            counts[index]++;
            if (index)
                canvas_tint(canvas, from.x + x, from.y + y, colour_of_class(index));
        }
    }
    area legend[MAX_LEGEND];
    for (size_t index = 0, tags = 0; index < MASK_CLASSES; index++) {
        if (!counts[index])
            continue;
        ADD_ITEM(list, "{sI so sf}", "class", (json_int_t)index, "label", text_value(label_of(labels, index)),
                 "share", counts[index] / ((double)from.width * from.height));
        if (index && tags < MAX_LEGEND)
            canvas_tag(canvas, 0, 0, name_class(json_array_get(list, json_array_size(list) - 1)).text,
                       colour_of_class(index), legend, tags++);
    }
    free(counts);
}

static bool paint(const job *work, const picture_view *view, const picture *canvas, const json_t *labels,
                  json_t *report)
{
    detections found = {.threshold = work->given->threshold,
                        .label_count = json_array_size(labels),
                        .width = view->input_width,
                        .height = view->input_height};
    mask classes = {0};
    /* A mask could pass for a table of boxes, and a detector's later outputs for masks. */
    bool is_mask = mask_find(work->session, 1, view, found.threshold, &classes);
    bool are_boxes = !is_mask && boxes_find(work->session, &found);
    is_mask =
        is_mask || (!are_boxes && mask_find(work->session, UINT32_MAX, view, found.threshold, &classes));
    if (is_mask)
        draw_mask(canvas, view, &classes, labels, add_list(report, "mask"));
    else if (are_boxes && !found.fault)
        draw_boxes(canvas, view, &found, labels, add_list(report, "boxes"));
    free(classes.classes);
    free(found.boxes);
    if (found.fault)
        return REFUSE("cannot draw what the model found: %s", found.fault);
    return is_mask || are_boxes ||
           REFUSE(
               "cannot draw what the model found: its outputs are neither SSD's or YOLO's boxes, nor a mask");
}

bool draw_result(const job *work, const json_t *labels, const char *path, json_t *report)
{
    const input *source = work->inputs, *end = source + work->entry->input_count;
    while (source < end && source->kind != SOURCE_PICTURE)
        source++;
    if (source == end)
        return REFUSE("--draw needs a picture among the inputs");
    picture canvas;
    file_format format;
    if (!format_of_name(path, &format) || !picture_load(source->text, &canvas))
        return false;
    bool is_same = canvas.width == source->view.picture_width && canvas.height == source->view.picture_height;
    bool drawn = (is_same || REFUSE("%s has changed during the run", source->text)) &&
                 paint(work, &source->view, &canvas, labels, report) && picture_save(path, format, &canvas);
    free(canvas.samples);
    return drawn;
}

void print_drawn(const json_t *report)
{
    const json_t *each, *boxes = json_object_get(report, "boxes");
    FOR_EACH (each, report, "boxes")
        print_line("  %9.4f  %s from (%lld, %lld) to (%lld, %lld)", real_at(each, "score"),
                   name_class(each).text, integer_at(each, "left"), integer_at(each, "top"),
                   integer_at(each, "right"), integer_at(each, "bottom"));
    if (boxes && !json_array_size(boxes))
        print_line("  no box reaches the threshold");
    FOR_EACH (each, report, "mask")
        print_line("  %8.1f%%  %s", 100 * real_at(each, "share"), name_class(each).text);
}
