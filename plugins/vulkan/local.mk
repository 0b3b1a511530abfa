vulkan_kernels = attention block_matmul conv conv_integer conv_shared copy elementwise matmul normalise pool reduce \
	resize winograd
vulkan_forms = conv_integer.dot conv.half conv_shared.half \
	attention.subgroup block_matmul.subgroup conv.subgroup normalise.subgroup reduce.subgroup
# These read only storage buffers.
vulkan_plain_kernels = block_gather cache_update gather integer reduce_integer rotary
vulkan_shader_parts = $(addprefix plugins/vulkan/shaders/, \
	access.glsl arithmetic.glsl blocks.glsl lanes.glsl sums.glsl teams.glsl tile.glsl wide.glsl codes.h parameters.h)
vulkan_shader_sources = $(patsubst %,plugins/vulkan/shaders/%.comp,$(vulkan_kernels) $(vulkan_plain_kernels))
EXTRA_DIST += $(vulkan_shader_parts) $(vulkan_shader_sources) doc/vulkan.md

if BUILD_VULKAN
plugin_LTLIBRARIES += plugins/vulkan/vulkan.la
plugins_vulkan_vulkan_la_SOURCES = \
	plugins/vulkan/device/capabilities.c plugins/vulkan/device/import.c \
	plugins/vulkan/exec/ports.c plugins/vulkan/exec/receipts.c \
	plugins/vulkan/device/cache.c plugins/vulkan/device/choose.c plugins/vulkan/device/device.c \
	plugins/vulkan/device/functions.h plugins/vulkan/device/gpu.h plugins/vulkan/device/loader.c \
	plugins/vulkan/device/memory.c plugins/vulkan/device/queue.c plugins/vulkan/exec/record.c \
	plugins/vulkan/exec/session.c plugins/vulkan/exec/session.h plugins/vulkan/lower/builder.c \
	plugins/vulkan/lower/builder.h plugins/vulkan/lower/compile.c plugins/vulkan/lower/conv.c \
	plugins/vulkan/lower/elementwise.c plugins/vulkan/lower/fuse.c plugins/vulkan/lower/matmul.c \
	plugins/vulkan/lower/move.c plugins/vulkan/lower/pipeline.c plugins/vulkan/lower/program.h \
	plugins/vulkan/lower/reduce.c plugins/vulkan/lower/resize.c plugins/vulkan/lower/walk.c \
	plugins/vulkan/lower/arena.c plugins/vulkan/lower/blocks.c plugins/vulkan/lower/decoder.c \
	plugins/vulkan/lower/example.c plugins/vulkan/lower/operands.c plugins/vulkan/lower/tiling.c \
	plugins/vulkan/lower/tiling.h plugins/vulkan/lower/winograd.c plugins/vulkan/lower/worth.c \
	plugins/vulkan/lower/tuned.c plugins/vulkan/plugin.c
plugins_vulkan_vulkan_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_vulkan_vulkan_la_LIBADD = plugins/common/libsystem.la -lm

# Tuning checks each candidate against the reference kernels.
if BUILD_CPU
plugins_vulkan_vulkan_la_SOURCES += plugins/vulkan/tune/bench.c plugins/vulkan/tune/bench.h plugins/vulkan/tune/tune.c
plugins_vulkan_vulkan_la_LIBADD += plugins/cpu/reference/libreference.la
else
plugins_vulkan_vulkan_la_SOURCES += plugins/vulkan/tune/absent.c
endif

# NAME[.FORM][.texel] is shaders/NAME.comp with FORM and TEXEL defined, as the array spirv_NAME[_FORM][_texel].
vulkan_variants = $(vulkan_plain_kernels) $(foreach name,$(vulkan_kernels) $(vulkan_forms),$(name) $(name).texel)
vulkan_arrays = $(vulkan_variants:%=plugins/vulkan/%.spirv)
CLEANFILES += $(vulkan_arrays) plugins/vulkan/spirv.inc

plugins/vulkan/%.spirv: $(vulkan_shader_parts) $(vulkan_shader_sources)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(GLSLANG) --quiet -Os -g0 --vn spirv_$(subst .,_,$*) \
		$(if $(findstring .subgroup,$*),--target-env vulkan1.1 -DSUBGROUP,--target-env vulkan1.0) \
		$(if $(findstring .dot,$*),-DDOT) $(if $(findstring .half,$*),-DHALF) $(if $(findstring .texel,$*),-DTEXEL) \
		$(srcdir)/plugins/vulkan/shaders/$(firstword $(subst ., ,$*)).comp -o $@

plugins/vulkan/spirv.inc: $(vulkan_arrays)
	$(AM_V_GEN)sed '/pragma once/d; s/^const/static const/' $(vulkan_arrays) >$@

BUILT_SOURCES += plugins/vulkan/spirv.inc

include tests/vulkan/local.mk
endif
