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
#define STORAGE_ONLY(name) {{spirv_##name, sizeof spirv_##name}}
// clang-format on

/* By kernel, form, and whether it reads texels. */
static const shader shaders[KERNEL_COUNT][FORM_COUNT][2] = {
    [KERNEL_ATTENTION] = {BOTH_WAYS(attention), BOTH_WAYS(attention_subgroup)},
    [KERNEL_BLOCK_GATHER] = {STORAGE_ONLY(block_gather)},
    [KERNEL_BLOCK_MATMUL] = {BOTH_WAYS(block_matmul), BOTH_WAYS(block_matmul_subgroup)},
    [KERNEL_CACHE_UPDATE] = {STORAGE_ONLY(cache_update)},
    [KERNEL_CONV] = {BOTH_WAYS(conv), BOTH_WAYS(conv_subgroup), BOTH_WAYS(conv_half)},
    [KERNEL_CONV_SHARED] = {BOTH_WAYS(conv_shared), [FORM_HALF] = BOTH_WAYS(conv_shared_half)},
    [KERNEL_CONV_INTEGER] = {BOTH_WAYS(conv_integer)},
    [KERNEL_CONV_DOT] = {BOTH_WAYS(conv_integer_dot)},
    [KERNEL_COPY] = {BOTH_WAYS(copy)},
    [KERNEL_ELEMENTWISE] = {BOTH_WAYS(elementwise)},
    [KERNEL_GATHER] = {STORAGE_ONLY(gather)},
    [KERNEL_INTEGER] = {STORAGE_ONLY(integer)},
    [KERNEL_MATMUL] = {BOTH_WAYS(matmul)},
    [KERNEL_NORMALISE] = {BOTH_WAYS(normalise), BOTH_WAYS(normalise_subgroup)},
    [KERNEL_POOL] = {BOTH_WAYS(pool)},
    [KERNEL_REDUCE] = {BOTH_WAYS(reduce), BOTH_WAYS(reduce_subgroup)},
    [KERNEL_REDUCE_INTEGER] = {STORAGE_ONLY(reduce_integer)},
    [KERNEL_RESIZE] = {BOTH_WAYS(resize)},
    [KERNEL_ROTARY] = {STORAGE_ONLY(rotary)},
    [KERNEL_WINOGRAD] = {BOTH_WAYS(winograd)},
};

bool has_texel_form(kernel k)
{
    return shaders[k][FORM_PLAIN][1].code != NULL;
}

bool has_form(kernel k, form f)
{
    return shaders[k][f][0].code != NULL;
}

static tenon_status create_pipeline(gpu *g, tenon_call *call, modules *m, const specialisation *s,
                                    VkPipeline *handle)
{
    VkShaderModule *module = &m->of[s->kernel][s->form][s->texel];
    if (!*module) {
        VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = shaders[s->kernel][s->form][s->texel].bytes,
                                         .pCode = shaders[s->kernel][s->form][s->texel].code};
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
    return VULKAN(g, call, CreateComputePipelines, g->device, g->cache, 1, &info, NULL, handle);
}

static bool look_up(library *l, const specialisation *s, VkPipeline *handle)
{
    const pipeline *p = l->pipelines;
    while (p && memcmp(&p->s, s, sizeof *s) != 0)
        p = p->next;
    if (p)
        *handle = p->handle;
    return p != NULL;
}

static tenon_status add_pipeline(gpu *g, tenon_call *call, library *l, modules *m, const specialisation *s,
                                 VkPipeline *handle)
{
    pipeline *p = call->host->alloc(call, 1, sizeof *p);
    tenon_status status = p ? create_pipeline(g, call, m, s, handle) : TENON_ERROR_MEMORY;
    if (status != TENON_OK) {
        call->host->free(call, p);
        return status;
    }
    *p = (pipeline){l->pipelines, *s, *handle};
    l->pipelines = p;
    l->pipeline_count++;
    return TENON_OK;
}

tenon_status find_pipeline(gpu *g, tenon_call *call, library *l, modules *m, const specialisation *s,
                           VkPipeline *handle)
{
    if (look_up(l, s, handle))
        return TENON_OK;
    pthread_mutex_lock(&l->lock);
    tenon_status status = look_up(l, s, handle) ? TENON_OK : add_pipeline(g, call, l, m, s, handle);
    pthread_mutex_unlock(&l->lock);
    return status;
}

void destroy_pipelines(gpu *g, tenon_call *call, library *l)
{
    for (pipeline *p = l->pipelines, *next; p; p = next) {
        next = p->next;
        DESTROY(g, Pipeline, p->handle);
        call->host->free(call, p);
    }
    l->pipelines = NULL;
}

void destroy_modules(gpu *g, modules *m)
{
    for (int k = 0; k < KERNEL_COUNT; k++)
        for (int f = 0; f < FORM_COUNT; f++)
            for (int texel = 0; texel < 2; texel++)
                DESTROY(g, ShaderModule, m->of[k][f][texel]);
}
