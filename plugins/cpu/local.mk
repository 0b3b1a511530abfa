if BUILD_CPU
plugin_LTLIBRARIES += plugins/cpu/cpu.la
default_plugins += cpu
default_backends += cpu

plugins_cpu_cpu_la_SOURCES = plugins/cpu/isa.c plugins/cpu/plugin.c
plugins_cpu_cpu_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_cpu_cpu_la_LIBADD = $(cpu_libraries) -lm

cpu_libraries = plugins/cpu/libbackend.la plugins/cpu/reference/libreference.la $(cpu_variants) \
	plugins/common/libsystem.la
noinst_LTLIBRARIES += plugins/cpu/libbackend.la $(cpu_variants)
plugins_cpu_libbackend_la_SOURCES = \
	plugins/cpu/allocator.c plugins/cpu/cache_size.c plugins/cpu/cpu.h plugins/cpu/compile/builder.c \
	plugins/cpu/compile/builder.h plugins/cpu/compile/chain.c plugins/cpu/compile/compile.c \
	plugins/cpu/compile/constants.c plugins/cpu/compile/reshape.c plugins/cpu/evaluator.c \
	plugins/cpu/compile/fusion.c plugins/cpu/compile/join_steps.c plugins/cpu/compile/memory_planner.c \
	plugins/cpu/exec/execute.c plugins/cpu/exec/layers.c plugins/cpu/exec/layers.h plugins/cpu/exec/program.h \
	plugins/cpu/exec/threads.c plugins/cpu/exec/threads.h plugins/cpu/kernels/along_axis.h \
	plugins/cpu/kernels/attention.h plugins/cpu/kernels/depthwise_pool.h plugins/cpu/kernels/elementwise.h \
	plugins/cpu/kernels/encoding.h plugins/cpu/kernels/float_gemm.h plugins/cpu/kernels/gemm_tiles.h \
	plugins/cpu/kernels/kernels.h plugins/cpu/kernels/neon_depthwise.h plugins/cpu/kernels/neon_int8_gemm.h \
	plugins/cpu/kernels/transcendental.h plugins/cpu/kernels/winograd.h plugins/cpu/kernels/winograd_repair.h \
	plugins/cpu/kernels/fft.h plugins/cpu/kernels/logic.h plugins/cpu/ops/fft.c plugins/cpu/ops/logic.c \
	plugins/cpu/kernels/sparse_gemm.h plugins/cpu/kernels/half_gemm.h plugins/cpu/simd/halves.h \
	plugins/cpu/kernels/winograd_line.h plugins/cpu/ops/winograd_line.c plugins/cpu/ops/gather.c \
	plugins/cpu/ops/along_axis.c plugins/cpu/ops/binary.c plugins/cpu/ops/conv.c \
	plugins/cpu/ops/depthwise_pool.c plugins/cpu/ops/dispatch.c plugins/cpu/ops/epilogue.c \
	plugins/cpu/ops/gemm.h plugins/cpu/ops/gemm_driver.c plugins/cpu/ops/lookup_table.c plugins/cpu/ops/matmul.c \
	plugins/cpu/ops/movement.c plugins/cpu/ops/operands.c plugins/cpu/ops/ops.h plugins/cpu/ops/pack.c \
	plugins/cpu/ops/recurrent.c plugins/cpu/ops/reference_step.c plugins/cpu/ops/resize.c \
	plugins/cpu/ops/strided_copy.c plugins/cpu/ops/tied_table.c plugins/cpu/ops/unary.c plugins/cpu/ops/winograd.c \
	plugins/cpu/kernels/blocks.h plugins/cpu/kernels/decoder.h plugins/cpu/simd/byte_products.h \
	plugins/cpu/ops/block_matmul.c plugins/cpu/ops/blocks.h plugins/cpu/ops/pack_blocks.c plugins/cpu/ops/pack_bytes.c \
	plugins/cpu/ops/grouped_attention.c plugins/cpu/ops/rotary.c \
	plugins/cpu/simd/across_lanes.h plugins/cpu/simd/avx2.h plugins/cpu/simd/avx512.h \
	plugins/cpu/simd/dot_of_bytes.h plugins/cpu/simd/neon.h plugins/cpu/simd/partial_bytes.h \
	plugins/cpu/simd/portable.h plugins/cpu/simd/simd.h plugins/cpu/simd/x86.h

# The same kernel sources, once for each instruction set.
cpu_vector_kernels = plugins/cpu/kernels/vector_kernels.c plugins/cpu/kernels/decoder.c
cpu_dot_kernels = plugins/cpu/kernels/int8_gemm.c plugins/cpu/kernels/block_gemm.c
cpu_variants =
cpu_variants += plugins/cpu/libportable.la
plugins_cpu_libportable_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
plugins_cpu_libportable_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=portable

if CPU_X86_64
cpu_avx2_flags = -DSIMD_AVX2 -mavx2 -mfma -mf16c
cpu_avx512_flags = -DSIMD_AVX512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl
cpu_variants += plugins/cpu/libavx2.la
plugins_cpu_libavx2_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
plugins_cpu_libavx2_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=avx2 $(cpu_avx2_flags)
cpu_variants += plugins/cpu/libavx2narrow.la
plugins_cpu_libavx2narrow_la_SOURCES = plugins/cpu/kernels/int8_gemm.c
plugins_cpu_libavx2narrow_la_CFLAGS = $(AM_CFLAGS) -DSIMD_NAME=avx2narrow $(cpu_avx2_flags) -DSIMD_NARROW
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
