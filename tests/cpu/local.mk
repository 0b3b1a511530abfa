if BUILD_CPU
check_PROGRAMS += tests/cpu/kernels
tests_cpu_kernels_SOURCES = \
	tests/cpu/cache_size.c tests/cpu/compare.c tests/cpu/compare.h tests/cpu/exec/backend.c \
	tests/cpu/exec/reshaping.c tests/cpu/exec/stopping.c tests/cpu/ops/extremes.c tests/cpu/ops/gemm.c tests/cpu/ops/operators.c \
	tests/cpu/ops/fft.c tests/cpu/ops/logic.c tests/cpu/ops/decoder.c \
	tests/cpu/outcome.c tests/cpu/outcome.h tests/cpu/reshaped.c tests/core/heap.c tests/core/heap.h \
	tests/cpu/simd/emulation.h tests/cpu/single.c tests/cpu/single.h plugins/cpu/isa.c plugins/cpu/plugin.c
tests_cpu_kernels_CPPFLAGS = $(TEST_CPPFLAGS)
tests_cpu_kernels_LDADD = $(cpu_libraries) $(cpu_emulated_variants) $(TEST_LDADD)
EXTRA_tests_cpu_kernels_DEPENDENCIES = tests/libsupport.la libtenon.la
EXTRA_DIST += tests/cpu/arm_loops.py tests/cpu/race_shapes.py

check_PROGRAMS += tests/cpu/resting
tests_cpu_resting_SOURCES = tests/cpu/resting.c plugins/cpu/exec/threads.c
tests_cpu_resting_CPPFLAGS = $(TEST_CPPFLAGS)
tests_cpu_resting_LDADD = plugins/common/libsystem.la $(TEST_LDADD)

check_LTLIBRARIES += $(cpu_emulated_variants)
cpu_emulated_variants =

if CPU_X86_64
tests_cpu_kernels_CPPFLAGS += -DCPU_EMULATED_ISAS
cpu_emulation_flags = $(AM_CFLAGS) -DSIMD_EMULATED -include $(top_srcdir)/tests/cpu/simd/emulation.h -mavx2 -mfma -Wno-psabi
cpu_emulated_variants += tests/cpu/libavxvnni.la tests/cpu/libavx512.la tests/cpu/libavx512vnni.la
tests_cpu_libavxvnni_la_SOURCES = $(cpu_dot_kernels)
tests_cpu_libavxvnni_la_CFLAGS = $(cpu_emulation_flags) -DSIMD_NAME=emulated_avxvnni -DSIMD_AVX2 -DSIMD_VNNI
tests_cpu_libavx512_la_SOURCES = $(cpu_vector_kernels) $(cpu_dot_kernels)
tests_cpu_libavx512_la_CFLAGS = $(cpu_emulation_flags) -DSIMD_NAME=emulated_avx512 -DSIMD_AVX512
tests_cpu_libavx512vnni_la_SOURCES = $(cpu_dot_kernels)
tests_cpu_libavx512vnni_la_CFLAGS = $(cpu_emulation_flags) -DSIMD_NAME=emulated_avx512vnni -DSIMD_AVX512 -DSIMD_VNNI
endif
endif
