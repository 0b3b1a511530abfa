if BUILD_PTE
plugin_LTLIBRARIES += plugins/pte/pte.la
default_plugins += pte=4:ET,4:FT01
plugins_pte_pte_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_pte_pte_la_LIBADD = plugins/common/libbuilder.la -lm
plugins_pte_pte_la_SOURCES = \
	plugins/pte/constants.c plugins/pte/container.c plugins/pte/declare.c plugins/pte/inputs.c \
	plugins/pte/instructions.c plugins/pte/jumps.c plugins/pte/memory.c plugins/pte/method.c \
	plugins/pte/plugin.c plugins/pte/program.c plugins/pte/pte.h plugins/pte/schema.h plugins/pte/sizes.c \
	plugins/pte/sizes.h plugins/pte/symbols.c plugins/pte/types.c plugins/pte/uses.c plugins/pte/values.c \
	plugins/pte/views.c plugins/pte/views.h \
	plugins/pte/aten/antialias.c plugins/pte/aten/aten.h plugins/pte/aten/binary.c plugins/pte/aten/bits.c \
	plugins/pte/aten/calls.c plugins/pte/aten/complex.c plugins/pte/aten/decoder.c plugins/pte/aten/factories.c \
	plugins/pte/aten/fourier.c plugins/pte/aten/images.c plugins/pte/aten/indexing.c \
	plugins/pte/aten/layers.c plugins/pte/aten/moves.c plugins/pte/aten/numbers.c \
	plugins/pte/aten/operators.c plugins/pte/aten/orders.c plugins/pte/aten/pools.c \
	plugins/pte/aten/quantised.c plugins/pte/aten/reductions.c plugins/pte/aten/resize.c \
	plugins/pte/aten/searches.c plugins/pte/aten/slices.c plugins/pte/aten/unary.c \
	plugins/pte/delegates/ethosu.c plugins/pte/delegates/vulkan.c plugins/pte/delegates/xnnpack.c \
	plugins/pte/delegates/xnnpack.h plugins/pte/delegates/xnnpack_values.c

include tests/pte/local.mk
endif
