if BUILD_CPU
plugin_LTLIBRARIES += plugins/cpu/cpu.la
default_plugins += cpu
default_backends += cpu

plugins_cpu_cpu_la_SOURCES = \
	plugins/cpu/allocator.c plugins/cpu/builder.c plugins/cpu/builder.h plugins/cpu/compile.c \
	plugins/cpu/cpu.h plugins/cpu/execute.c plugins/cpu/fusion.c plugins/cpu/isa.c plugins/cpu/plan.c \
	plugins/cpu/plugin.c plugins/cpu/pool.c plugins/cpu/pool.h plugins/cpu/program.h \
	plugins/cpu/kernels/kernels.h plugins/cpu/steps/fallback.c
plugins_cpu_cpu_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_cpu_cpu_la_LIBADD = $(filter plugins/cpu/reference/%,$(noinst_LTLIBRARIES)) -lm
plugins_cpu_cpu_la_DEPENDENCIES = $(filter plugins/cpu/reference/%,$(noinst_LTLIBRARIES))
endif
