if BUILD_TFLITE
plugin_LTLIBRARIES += plugins/tflite/tflite.la
default_plugins += tflite=4:TFL3
plugins_tflite_tflite_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_tflite_tflite_la_LIBADD = plugins/common/libbuilder.la -lm
plugins_tflite_tflite_la_SOURCES = \
	plugins/tflite/bits.c plugins/tflite/blocks.c plugins/tflite/bodies.c plugins/tflite/branches.c \
	plugins/tflite/builtins.c plugins/tflite/complex.c plugins/tflite/custom.c \
	plugins/tflite/declarations.c plugins/tflite/decoder.c plugins/tflite/elementwise.c \
	plugins/tflite/front_ends.c plugins/tflite/indexing.c \
	plugins/tflite/layers.c plugins/tflite/lists.c plugins/tflite/loops.c plugins/tflite/mediapipe.c \
	plugins/tflite/model.c plugins/tflite/operands.c plugins/tflite/operators.c plugins/tflite/packed.c \
	plugins/tflite/plugin.c plugins/tflite/ports.c plugins/tflite/random.c \
	plugins/tflite/random_bits.c plugins/tflite/recurrent.c plugins/tflite/reductions.c \
	plugins/tflite/schema.h plugins/tflite/search.c plugins/tflite/shapes.c plugins/tflite/slices.c \
	plugins/tflite/sparse.c plugins/tflite/spectral.c plugins/tflite/stablehlo.c \
	plugins/tflite/stablehlo_indexing.c plugins/tflite/subgraphs.c plugins/tflite/sums.c \
	plugins/tflite/survey.c plugins/tflite/tensors.c plugins/tflite/tflite.h plugins/tflite/types.c \
	plugins/tflite/variables.c plugins/tflite/vela.c plugins/tflite/windows.c

include tests/tflite/local.mk
endif
