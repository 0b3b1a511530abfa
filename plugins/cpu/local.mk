if BUILD_CPU
plugin_LTLIBRARIES += plugins/cpu/cpu.la
default_plugins += cpu
default_backends += cpu

plugins_cpu_cpu_la_SOURCES = plugins/cpu/isa.c plugins/cpu/plugin.c
plugins_cpu_cpu_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_cpu_cpu_la_LIBADD = $(cpu_libraries) -lm

cpu_libraries = plugins/cpu/libbackend.la plugins/cpu/reference/libreference.la $(cpu_variants)
noinst_LTLIBRARIES += plugins/cpu/libbackend.la $(cpu_variants)
plugins_cpu_libbackend_la_SOURCES = \
	plugins/cpu/allocator.c plugins/cpu/builder.c plugins/cpu/builder.h plugins/cpu/cache_size.c plugins/cpu/chain.c \
	plugins/cpu/compile.c plugins/cpu/cpu.h plugins/cpu/execute.c plugins/cpu/fusion.c plugins/cpu/join.c \
	plugins/cpu/kernels/attention.h plugins/cpu/kernels/codec.h plugins/cpu/kernels/elementwise.h \
	plugins/cpu/kernels/float_gemm.h plugins/cpu/kernels/functions.h plugins/cpu/kernels/kernels.h \
	plugins/cpu/kernels/neon_products.h plugins/cpu/kernels/neon_windows.h \
	plugins/cpu/kernels/rows.h plugins/cpu/kernels/tiles.h plugins/cpu/kernels/windows.h \
	plugins/cpu/kernels/winograd.h plugins/cpu/kernels/winograd_repair.h \
	plugins/cpu/plan.c plugins/cpu/pool.c plugins/cpu/pool.h \
	plugins/cpu/program.h plugins/cpu/simd/avx2.h plugins/cpu/simd/avx512.h \
	plugins/cpu/simd/dot_of_bytes.h plugins/cpu/simd/folds.h plugins/cpu/simd/neon.h \
	plugins/cpu/simd/portable.h plugins/cpu/simd/short_words.h plugins/cpu/simd/simd.h \
	plugins/cpu/steps/binary.c plugins/cpu/steps/conv.c plugins/cpu/steps/conv_layer.c \
	plugins/cpu/steps/copy.c plugins/cpu/steps/elementwise.c plugins/cpu/steps/epilogue.c \
	plugins/cpu/steps/fallback.c plugins/cpu/steps/recurrent.c plugins/cpu/steps/matmul.c \
	plugins/cpu/steps/movement.c plugins/cpu/steps/operands.c plugins/cpu/steps/pack.c \
	plugins/cpu/steps/products.h plugins/cpu/steps/resize.c plugins/cpu/steps/rows.c \
	plugins/cpu/steps/steps.h plugins/cpu/steps/tables.c plugins/cpu/steps/tuned.c \
	plugins/cpu/steps/windows.c plugins/cpu/steps/winograd.c

# The same kernel sources, once for each instruction set.
cpu_vector_kernels = plugins/cpu/kernels/vector_kernels.c
cpu_dot_kernels = plugins/cpu/kernels/dot_kernels.c
cpu_variants =
cpu_variants += plugins/cpu/libportable.la
plugins_cpu_libportable_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
plugins_cpu_libportable_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=portable

if CPU_X86_64
cpu_avx2_flags = -DSIMD_AVX2 -mavx2 -mfma
cpu_avx512_flags = -DSIMD_AVX512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl
cpu_variants += plugins/cpu/libavx2.la
plugins_cpu_libavx2_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
plugins_cpu_libavx2_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=avx2 $(cpu_avx2_flags)
cpu_variants += plugins/cpu/libavxvnni.la
plugins_cpu_libavxvnni_la_SOURCES = $(cpu_dot_kernels)
plugins_cpu_libavxvnni_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=avxvnni $(cpu_avx2_flags) -DSIMD_VNNI -mavxvnni
cpu_variants += plugins/cpu/libavx512.la
plugins_cpu_libavx512_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
plugins_cpu_libavx512_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=avx512 $(cpu_avx512_flags)
cpu_variants += plugins/cpu/libavx512vnni.la
plugins_cpu_libavx512vnni_la_SOURCES = $(cpu_dot_kernels)
plugins_cpu_libavx512vnni_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=avx512vnni $(cpu_avx512_flags) -DSIMD_VNNI -mavx512vnni
endif

if CPU_AARCH64
# GCC's early scheduling hoists every load of a tile, and then spills its sums.
cpu_neon_flags = -DSIMD_NEON -fno-schedule-insns
cpu_variants += plugins/cpu/libneon.la
plugins_cpu_libneon_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
plugins_cpu_libneon_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=neon $(cpu_neon_flags)
cpu_variants += plugins/cpu/libneondot.la
plugins_cpu_libneondot_la_SOURCES = $(cpu_dot_kernels)
plugins_cpu_libneondot_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=neondot $(cpu_neon_flags) -DSIMD_DOT -march=armv8.2-a+dotprod
cpu_variants += plugins/cpu/libneoni8mm.la
plugins_cpu_libneoni8mm_la_SOURCES = $(cpu_dot_kernels)
plugins_cpu_libneoni8mm_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=neoni8mm $(cpu_neon_flags) -DSIMD_DOT -DSIMD_I8MM -march=armv8.2-a+dotprod+i8mm
endif
endif

include tests/cpu/local.mk
