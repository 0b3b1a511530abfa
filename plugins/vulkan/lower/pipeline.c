/* The compiled shaders, and pipelines made from them. */
#include "plugins/vulkan/lower/program.h"

/* Generated: an array of SPIR-V words for each variant that local.mk lists. */
#include "plugins/vulkan/spirv.inc"

typedef struct shader {
    const uint32_t *code;
    size_t bytes;
} shader;

// clang-format off
#define BOTH_WAYS(name) {{spirv_##name, sizeof spirv_##name}, {spirv_##name##_texel, sizeof spirv_##name##_texel}}
// clang-format on

/* By kernel, then by whether it reads texels. */
static const shader shaders[KERNEL_COUNT][2] = {
    [KERNEL_CONV] = BOTH_WAYS(conv),
    [KERNEL_CONV_INTEGER] = BOTH_WAYS(conv_integer),
    [KERNEL_CONV_DOT] = BOTH_WAYS(conv_integer_dot),
    [KERNEL_COPY] = BOTH_WAYS(copy),
    [KERNEL_ELEMENTWISE] = BOTH_WAYS(elementwise),
    [KERNEL_GATHER] = {{spirv_gather, sizeof spirv_gather}},
    [KERNEL_MATMUL] = BOTH_WAYS(matmul),
    [KERNEL_NORMALISE] = BOTH_WAYS(normalise),
    [KERNEL_POOL] = BOTH_WAYS(pool),
    [KERNEL_REDUCE] = BOTH_WAYS(reduce),
    [KERNEL_RESIZE] = BOTH_WAYS(resize),
};

tenon_status create_pipeline(gpu *g, tenon_call *call, modules *m, const specialisation *s,
                             VkPipeline *pipeline)
{
    VkShaderModule *module = &m->of[s->kernel][s->texel];
    if (!*module) {
        VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = shaders[s->kernel][s->texel].bytes,
                                         .pCode = shaders[s->kernel][s->texel].code};
        CREATE(g, call, ShaderModule, &code, *module);
    }
    VkSpecializationMapEntry entries[PARAMETER_COUNT];
    for (uint32_t i = 0; i < PARAMETER_COUNT; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof *s->p, sizeof *s->p};
    VkSpecializationInfo constants = {PARAMETER_COUNT, entries, sizeof s->p, s->p};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = *module,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = g->pipeline_layouts[s->texel]};
    return VULKAN(g, call, CreateComputePipelines, g->device, g->cache, 1, &info, NULL, pipeline);
}

void destroy_modules(gpu *g, modules *m)
{
    for (int k = 0; k < KERNEL_COUNT; k++)
        for (int texel = 0; texel < 2; texel++)
            DESTROY(g, ShaderModule, m->of[k][texel]);
}
