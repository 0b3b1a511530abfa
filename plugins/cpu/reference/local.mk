if BUILD_CPU
noinst_LTLIBRARIES += plugins/cpu/reference/libreference.la

plugins_cpu_reference_libreference_la_SOURCES = \
	plugins/cpu/reference/convert.c plugins/cpu/reference/copy.c plugins/cpu/reference/detect.c \
	plugins/cpu/reference/elementwise.c plugins/cpu/reference/index.c plugins/cpu/reference/kernels.h \
	plugins/cpu/reference/normalise.c plugins/cpu/reference/product.c plugins/cpu/reference/rank.c \
	plugins/cpu/reference/recurrent.c plugins/cpu/reference/reduce.c plugins/cpu/reference/reference.c \
	plugins/cpu/reference/reference.h plugins/cpu/reference/sample.c plugins/cpu/reference/walk.c \
	plugins/cpu/reference/window.c plugins/cpu/reference/pace.h

include tests/reference/local.mk
endif

include plugins/cpu/reference/quantized/local.mk
