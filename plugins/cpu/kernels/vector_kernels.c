/* All kernels but the 8-bit matrix product, compiled once for each instruction set. */
#include "along_axis.h"
#include "attention.h"
#include "depthwise_pool.h"
#include "elementwise.h"
#include "fft.h"
#include "float_gemm.h"
#include "half_gemm.h"
#include "logic.h"
#include "sparse_gemm.h"
#include "winograd.h"
#include "winograd_line.h"
#include "winograd_repair.h"

const struct cpu_kernels SIMD_SYMBOL(cpu_kernels_, SIMD_NAME) = {
    .lanes = LANES,
    .panel_width = PANEL_VECTORS * LANES,
    .has_word_taps = WORD_TAPS,
    .gemm = multiply,
    .plain_gemm = multiply_without_epilogue,
    .sparse_gemm = multiply_sparse,
    .half_gemm = multiply_halves,
    .are_halves = fit_halves,
    .to_halves = narrow_floats,
    .multiply_by_panel = multiply_by_panel,
    .depthwise = depthwise,
    .max_pool = max_pool,
    .average_pool = average_pool,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .winograd_repair = winograd_repair,
    .winograd_weights = winograd_weights,
    .winograd_line_input = winograd_line_input,
    .winograd_line_output = winograd_line_output,
    .attention = attention,
    .unary = unary,
    .binary = binary,
    .logic = logic,
    .byte_sum = byte_sum,
    .look_up = look_up,
    .dequantise = dequantise,
    .from_int32 = from_int32,
    .find_range = find_range,
    .quantise = quantise,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .l2_normalize = l2_normalize,
    .layer_norm = layer_norm,
    .reduce = reduce_axis,
    .byte_arg_max = byte_arg_max,
    .float_arg_max = float_arg_max,
    .blend_lines = blend_lines,
    .blend_pixels = blend_pixels,
    .lstm_cell = lstm_cell,
    .fft = fft_rows,
};
