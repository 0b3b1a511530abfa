if BUILD_CPU
plugins_cpu_reference_libreference_la_SOURCES += \
	plugins/cpu/reference/quantized/binary.c \
	plugins/cpu/reference/quantized/convert.c \
	plugins/cpu/reference/quantized/fixed_point.c \
	plugins/cpu/reference/quantized/fixed_point.h \
	plugins/cpu/reference/quantized/pool_resize.c \
	plugins/cpu/reference/quantized/lstm.c \
	plugins/cpu/reference/quantized/normalise.c \
	plugins/cpu/reference/quantized/conv_matmul.c \
	plugins/cpu/reference/quantized/quantized.c \
	plugins/cpu/reference/quantized/quantized.h \
	plugins/cpu/reference/quantized/reduce.c \
	plugins/cpu/reference/quantized/unary.c
endif
