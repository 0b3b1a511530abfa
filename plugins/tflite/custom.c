/* Custom operators: those that the importer knows, and all others for whichever backend knows them. */
#include <tenon/sdk/flexbuffer.h>

#include "tflite.h"

static fb_vector option_bytes(operation *op)
{
    uint64_t offset = tenon_fb_uint(op->table, OPERATOR_LARGE_OPTIONS_OFFSET, 8, 0);
    if (offset > 1)
        return file_range(op->gb, offset, tenon_fb_uint(op->table, OPERATOR_LARGE_OPTIONS_SIZE, 8, 0));
    return tenon_fb_vector_of(op->table, OPERATOR_CUSTOM_OPTIONS, 1);
}

struct tenon_fb custom_options(operation *op)
{
    fb_vector bytes = option_bytes(op);
    return (struct tenon_fb){tenon_fb_bytes(bytes), bytes.count, false};
}

static void define_outputs(operation *op, tensor *results)
{
    for (size_t i = 0; i < op->outputs.count; i++) {
        declaration d = declare_output(op, i);
        results[i] = define_output(op, &d);
    }
}

static void emit_with_all_outputs(operation *op, node_def node)
{
    tensor *results = temporary(op->gb, op->outputs.count, sizeof *results);
    define_outputs(op, results);
    emit_node(op->gb, node, results, (uint32_t)op->outputs.count);
    free_temporary(op->gb, results);
}

double custom_number(operation *op, const char *key, double absent)
{
    struct tenon_fb options = custom_options(op);
    double number = tenon_flex_number(tenon_flex_find(&options, key), absent);
    if (options.corrupt)
        malformed(op->gb, "its options are damaged");
    if (isnan(number))
        malformed(op->gb, "its option '%s' is missing", key);
    return number;
}

int32_t custom_count(operation *op, const char *key, int32_t min, int32_t max)
{
    double number = custom_number(op, key, NAN);
    if (number < min || number > max)
        malformed(op->gb, "its option '%s' must be from %d to %d", key, min, max);
    return (int32_t)number;
}

tensor custom_input(operation *op, size_t index)
{
    tensor x = operand(op, index);
    if (!x || x->kind == TENON_TENSOR_PLACEHOLDER)
        malformed(op->gb, "input %zu is missing", index);
    return x;
}

tensor float_input(operation *op, size_t index, int32_t rank)
{
    tensor x = custom_input(op, index);
    require_input_rank(op, index, rank);
    if (x->type != TENON_TYPE_FLOAT32)
        refuse(op->gb, "input %zu must be float32", index);
    return x;
}

static int32_t as_count(double number)
{
    return number >= 0 && number <= INT32_MAX ? (int32_t)number : -1;
}

static void convert_detection(operation *op)
{
    static const char *const real_keys[] = {
        "nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"};
    int32_t per_class_limit = as_count(custom_number(op, "detections_per_class", 100));
    int32_t per_class = custom_number(op, "use_regular_nms", 0) != 0;
    int32_t max = as_count(custom_number(op, "max_detections", NAN));
    int32_t max_classes = as_count(custom_number(op, "max_classes_per_detection", NAN));
    int32_t classes = as_count(custom_number(op, "num_classes", NAN));
    float reals[6];
    for (size_t i = 0; i < 6; i++)
        reals[i] = (float)custom_number(op, real_keys[i], NAN);
    emit_with_all_outputs(
        op, NODE(DETECT_BOXES, op->in, (uint32_t)op->inputs.count,
                 TENON_WITH(TENON_INTS(LIMITS, max, max_classes, per_class ? per_class_limit : 1),
                            TENON_INTS(CLASSES, classes), TENON_INTS(PER_CLASS, per_class),
                            ARRAY_ATTR(THRESHOLDS, reals, 2), ARRAY_ATTR(BOX_SCALES, reals + 2, 4))));
}

static const struct {
    const char *name;
    converter *convert;
} known[] = {
    {"TFLite_Detection_PostProcess", convert_detection},
    {"AudioSpectrogram", convert_spectrogram},
    {"Mfcc", convert_mfcc},
    {"Convolution2DTransposeBias", convert_transpose_bias},
    {"Landmarks2TransformMatrix", convert_landmarks_to_matrix},
    {"MaxPoolingWithArgmax2D", convert_pool_with_indices},
    {"MaxUnpooling2D", convert_unpool},
    {"Resampler", convert_resampler},
    {"TransformLandmarks", convert_transform_landmarks},
    {"TransformTensorBilinear", convert_transform_image},
    {"TensorListFromTensor", convert_list_from_tensor},
    {"TensorListGetItem", convert_list_get_item},
    {"TensorListLength", convert_list_length},
    {"TensorListReserve", convert_list_reserve},
    {"TensorListSetItem", convert_list_set_item},
    {"TensorListStack", convert_list_stack},
    {"FlexTensorListFromTensor", convert_list_from_tensor},
    {"FlexTensorListGetItem", convert_list_get_item},
    {"FlexTensorListLength", convert_list_length},
    {"FlexTensorListReserve", convert_list_reserve},
    {"FlexTensorListSetItem", convert_list_set_item},
    {"FlexTensorListStack", convert_list_stack},
};

enum { KNOWN_COUNT = COUNT_OF(known) };

static converter *converter_for(fb_vector custom_name)
{
    for (size_t i = 0; i < KNOWN_COUNT; i++)
        if (tenon_fb_equals(custom_name, known[i].name))
            return known[i].convert;
    return NULL;
}

bool custom_shapes_follow(builder *gb, fb_vector custom_name)
{
    return converter_for(custom_name) || gb->call->host->claims_custom(gb->call, name_of(custom_name).text);
}

const char *known_custom_name(uint32_t index)
{
    return index < KNOWN_COUNT ? known[index].name : NULL;
}

int32_t index_in_file(const scope *s, int64_t index)
{
    return index < 0 ? -1 : saturated((int64_t)s->first_tensor + index);
}

void emit_custom(operation *op, const tensor *operands, size_t inputs, size_t outputs, const int32_t *indices)
{
    fb_vector custom_name = custom_name_of(op->gb, op->table), options = option_bytes(op);
    if (options.count > UINT32_MAX)
        refuse(op->gb, "its options take more than 4 GiB");
    emit_node(op->gb,
              NODE(CUSTOM, operands, (uint32_t)inputs,
                   TENON_WITH(ARRAY_ATTR(CUSTOM_NAME, tenon_fb_bytes(custom_name), custom_name.count),
                              ARRAY_ATTR(CUSTOM_DATA, tenon_fb_bytes(options), options.count),
                              ARRAY_ATTR(CUSTOM_OPERANDS, indices, inputs + outputs))),
              operands + inputs, (uint32_t)outputs);
}

static void convert_unknown(operation *op)
{
    size_t inputs = op->inputs.count, outputs = op->outputs.count;
    tensor *operands = temporary(op->gb, inputs + outputs, sizeof *operands);
    int32_t *indices = temporary(op->gb, inputs + outputs, sizeof *indices);
    for (size_t i = 0; i < inputs; i++) {
        operands[i] = op->in[i];
        indices[i] = index_in_file(op->scope, tenon_fb_int_at(op->inputs, i));
    }
    define_outputs(op, operands + inputs);
    for (size_t i = 0; i < outputs; i++)
        indices[inputs + i] = index_in_file(op->scope, tenon_fb_int_at(op->outputs, i));
    emit_custom(op, operands, inputs, outputs, indices);
    free_temporary(op->gb, indices);
    free_temporary(op->gb, operands);
}

void convert_custom(operation *op)
{
    fb_vector custom_name = custom_name_of(op->gb, op->table);
    converter *convert = converter_for(custom_name);
    /* A backend's operator of the same name comes first, as an application's does in TensorFlow Lite. */
    if (convert && !op->gb->call->host->claims_custom(op->gb->call, name_of(custom_name).text)) {
        convert(op);
        return;
    }
    for (size_t i = 0; i < op->inputs.count; i++)
        if (op->in[i] && file_type_of(op->scope, tenon_fb_int_at(op->inputs, i)) == TYPE_VARIANT)
            refuse(op->gb, "this operator on a tensor list is not supported");
    (is_vela_operator(op->gb, op->table) ? convert_vela_operator : convert_unknown)(op);
}
