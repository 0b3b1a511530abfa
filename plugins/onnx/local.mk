if BUILD_ONNX
plugin_LTLIBRARIES += plugins/onnx/onnx.la
default_plugins += onnx=0:0x08
plugins_onnx_onnx_la_SOURCES = \
	plugins/onnx/constants.c \
	plugins/onnx/convert.h \
	plugins/onnx/contents.c \
	plugins/onnx/custom.c \
	plugins/onnx/declare.c \
	plugins/onnx/fields.h \
	plugins/onnx/functions.c \
	plugins/onnx/graph.c \
	plugins/onnx/guards.c \
	plugins/onnx/importer.h \
	plugins/onnx/layout.c \
	plugins/onnx/metadata.c \
	plugins/onnx/model.c \
	plugins/onnx/narrow.c \
	plugins/onnx/operands.c \
	plugins/onnx/operators.c \
	plugins/onnx/ops/attention.c \
	plugins/onnx/ops/attention.h \
	plugins/onnx/ops/bits.c \
	plugins/onnx/ops/blocks.c \
	plugins/onnx/ops/blocks.h \
	plugins/onnx/ops/control.c \
	plugins/onnx/ops/conv_integer.c \
	plugins/onnx/ops/einsum.c \
	plugins/onnx/ops/elementwise.c \
	plugins/onnx/ops/group_query.c \
	plugins/onnx/ops/index.c \
	plugins/onnx/ops/matrix.c \
	plugins/onnx/ops/microsoft.c \
	plugins/onnx/ops/microsoft_attention.c \
	plugins/onnx/ops/norm.c \
	plugins/onnx/ops/pool.c \
	plugins/onnx/ops/qlinear.c \
	plugins/onnx/ops/quantize.c \
	plugins/onnx/ops/random.c \
	plugins/onnx/ops/recurrent.c \
	plugins/onnx/ops/recurrent.h \
	plugins/onnx/ops/recurrent_steps.c \
	plugins/onnx/ops/reduce.c \
	plugins/onnx/ops/regions.c \
	plugins/onnx/ops/resize.c \
	plugins/onnx/ops/sampling.c \
	plugins/onnx/ops/search.c \
	plugins/onnx/ops/sequence.c \
	plugins/onnx/ops/shape.c \
	plugins/onnx/ops/signal.c \
	plugins/onnx/ops/steps.h \
	plugins/onnx/ops/unfold.c \
	plugins/onnx/ops/window.c \
	plugins/onnx/ops/window.h \
	plugins/onnx/opsets.c \
	plugins/onnx/plugin.c \
	plugins/onnx/proto.c \
	plugins/onnx/ranks.c \
	plugins/onnx/refusals.c \
	plugins/onnx/sequences.c \
	plugins/onnx/sequences.h \
	plugins/onnx/sparse.c \
	plugins/onnx/wire.c \
	plugins/onnx/wire.h
plugins_onnx_onnx_la_CPPFLAGS = $(AM_CPPFLAGS) $(NETTLE_CFLAGS)
plugins_onnx_onnx_la_LDFLAGS = $(PLUGIN_LDFLAGS)
# nanopb is a static archive, whose symbols --exclude-libs hides.
plugins_onnx_onnx_la_LIBADD = plugins/common/libbuilder.la -lprotobuf-nanopb $(NETTLE_LIBS) -lm

if BUILD_CPU
include tests/onnx/local.mk
endif
endif
