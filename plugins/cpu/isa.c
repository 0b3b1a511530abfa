/* The instruction sets of this build, and how to tell that the processor has them. Debian 12's cpuinfo
 * knows neither AVX-VNNI nor i8mm, so the processor and the kernel are asked directly. */
#include "cpu.h"

#include "kernels/blocks.h"
#include "kernels/decoder.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_avx2(void)
{
    unsigned eax, ebx, features, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &features, &edx) && features & bit_F16C;
}

static bool has_avxvnni(void)
{
    unsigned features, ebx, ecx, edx;
    return has_avx2() && __get_cpuid_count(7, 1, &features, &ebx, &ecx, &edx) && features & 1U << 4;
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512vnni(void)
{
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

/* X(name, test, kernels) */
#define NATIVE_ISAS(X)                                                                                       \
    X(avx2, has_avx2, avx2)                                                                                  \
    X(avxvnni, has_avxvnni, avx2) X(avx512, has_avx512, avx512) X(avx512vnni, has_avx512vnni, avx512)

#elif defined(__AARCH64EL__)
#include <asm/hwcap.h>
#include <sys/auxv.h>

static bool has_dot(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

static bool has_i8mm(void)
{
    return has_dot() && getauxval(AT_HWCAP2) & HWCAP2_I8MM;
}

#define NATIVE_ISAS(X) X(neon, NULL, neon) X(neondot, has_dot, neon) X(neoni8mm, has_i8mm, neon)

#else
#define NATIVE_ISAS(X)
#endif

/* The tests add the variants that this processor may lack, with their instructions emulated. */
#ifdef CPU_EMULATED_ISAS
#define EMULATED_ISAS(X)                                                                                     \
    X(emulated_avxvnni, has_avx2, avx2)                                                                      \
    X(emulated_avx512, has_avx2, emulated_avx512) X(emulated_avx512vnni, has_avx2, emulated_avx512)
#else
#define EMULATED_ISAS(X)
#endif

#define ALL_ISAS(X) X(portable, NULL, portable) EMULATED_ISAS(X) NATIVE_ISAS(X)

// NOLINTBEGIN(readability-redundant-declaration): instruction sets share tables
#define ISA_TABLES(name, test, kernels)                                                                      \
    extern const struct cpu_kernels cpu_kernels_##kernels;                                                   \
    extern const struct cpu_dot_kernels cpu_dot_kernels_##name;                                              \
    extern const struct cpu_block_kernels cpu_block_kernels_##name;                                          \
    extern const struct cpu_decoder_kernels cpu_decoder_kernels_##kernels;
ALL_ISAS(ISA_TABLES)
// NOLINTEND(readability-redundant-declaration)

#define ISA_ROW(name, test, kernels)                                                                         \
    {#name,                                                                                                  \
     test,                                                                                                   \
     &cpu_kernels_##kernels,                                                                                 \
     &cpu_dot_kernels_##name,                                                                                \
     &cpu_block_kernels_##name,                                                                              \
     &cpu_decoder_kernels_##kernels},
#define ISA_CHOICE(name, test, kernels) " " #name

const struct cpu_isa cpu_isas[] = {{.name = "reference"}, ALL_ISAS(ISA_ROW){0}};
const char cpu_isa_choices[] = "auto reference" ALL_ISAS(ISA_CHOICE);
