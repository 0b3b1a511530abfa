#include "tools/results/mask.h"

#include "tools/io/values.h"

enum { MIN_SIDE = 8 }; /* so that a few boxes are no mask */

/* A stride may have rounded either side. */
static bool is_in_proportion(const int32_t sides[2], const picture_view *view)
{
    double width = (double)sides[0] * view->input_width / view->input_height;
    return sides[0] >= MIN_SIDE && sides[1] >= MIN_SIDE && fabs(sides[1] - width) <= 1 + 0.05 * width;
}

static size_t best_class(const tenon_tensor *tensor, const void *data, size_t first, size_t step,
                         size_t classes)
{
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        if (real_element(tensor, data, first + i * step) > real_element(tensor, data, first + best * step))
            best = i;
    return best;
}

static void classify(const tenon_tensor *tensor, const void *data, size_t classes, bool has_planes,
                     double threshold, const mask *found)
{
    size_t pixels = (size_t)found->width * (size_t)found->height;
    bool are_whole = classes == 1, are_logits = false;
    for (size_t i = 0; classes == 1 && i < pixels; i++) {
        double value = real_element(tensor, data, i);
        are_whole &= value == floor(value) && value >= 0 && value < MASK_CLASSES;
        are_logits |= value < -0.02;
    }
    double least = are_logits ? log(threshold / (1 - threshold)) : threshold;
    for (size_t i = 0; i < pixels; i++) {
        double value = real_element(tensor, data, i);
        found->classes[i] = classes > 1 ? (uint16_t)best_class(tensor, data, has_planes ? i : i * classes,
                                                               has_planes ? pixels : 1, classes)
                            : are_whole ? (uint16_t)value
                                        : value >= least;
    }
}

static bool read_mask(const tenon_tensor *tensor, const void *data, const picture_view *view,
                      double threshold, mask *found)
{
    int32_t rank = tensor->shape.rank, dims[3] = {1};
    if (rank < 2 || rank > 4 || (rank == 4 && tensor->shape.dims[0] != 1))
        return false;
    for (int32_t i = 1; i <= 3 && i <= rank; i++)
        dims[3 - i] = tensor->shape.dims[rank - i];
    bool may_be_last = is_in_proportion(dims, view);
    bool has_planes = is_in_proportion(dims + 1, view) && (!may_be_last || dims[0] < dims[2]);
    int32_t classes = dims[has_planes ? 0 : 2];
    if ((!has_planes && !may_be_last) || classes < 1 || classes > MASK_CLASSES)
        return false;
    *found = (mask){.width = dims[has_planes + 1], .height = dims[has_planes]};
    found->classes = must_allocate(tenon_elements(tensor) / (size_t)classes, sizeof *found->classes);
    classify(tensor, data, (size_t)classes, has_planes, threshold, found);
    return true;
}

bool mask_find(const tenon_session *session, uint32_t outputs, const picture_view *view, double threshold,
               mask *found)
{
    const tenon_graph *graph = tenon_session_graph(session);
    for (uint32_t i = 0; i < graph->output_count && i < outputs; i++)
        if (read_mask(graph->outputs[i].tensor, tenon_session_output(session, i), view, threshold, found))
            return true;
    return false;
}
