/* The instruction sets of this build, and how to tell that the processor has them. Debian 12's cpuinfo
 * knows neither AVX-VNNI nor i8mm, so the processor and the kernel are asked directly. */
#include "cpu.h"

extern const struct cpu_kernels cpu_kernels_portable;
extern const struct cpu_dot_kernels cpu_dot_kernels_portable;

#if defined(__x86_64__)
#include <cpuid.h>

extern const struct cpu_kernels cpu_kernels_avx2, cpu_kernels_avx512;
extern const struct cpu_dot_kernels cpu_dot_kernels_avx2, cpu_dot_kernels_avxvnni, cpu_dot_kernels_avx512,
    cpu_dot_kernels_avx512vnni;

static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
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

extern const struct cpu_kernels cpu_kernels_neon;
extern const struct cpu_dot_kernels cpu_dot_kernels_neon, cpu_dot_kernels_neondot, cpu_dot_kernels_neoni8mm;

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
extern const struct cpu_kernels cpu_kernels_emulated_avx512;
extern const struct cpu_dot_kernels cpu_dot_kernels_emulated_avxvnni, cpu_dot_kernels_emulated_avx512,
    cpu_dot_kernels_emulated_avx512vnni;
#define EMULATED_ISAS(X)                                                                                     \
    X(emulated_avxvnni, has_avx2, avx2)                                                                      \
    X(emulated_avx512, has_avx2, emulated_avx512) X(emulated_avx512vnni, has_avx2, emulated_avx512)
#else
#define EMULATED_ISAS(X)
#endif

#define ISA_ROW(name, test, kernels) {#name, test, &cpu_kernels_##kernels, &cpu_dot_kernels_##name},
#define ISA_CHOICE(name, test, kernels) " " #name

const struct cpu_isa cpu_isas[] = {
    {.name = "reference"}, ISA_ROW(portable, NULL, portable) EMULATED_ISAS(ISA_ROW) NATIVE_ISAS(ISA_ROW){0}};
const char cpu_isa_choices[] = "auto reference portable" EMULATED_ISAS(ISA_CHOICE) NATIVE_ISAS(ISA_CHOICE);
