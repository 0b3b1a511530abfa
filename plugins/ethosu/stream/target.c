#include "target.h"

#include <stdio.h>

static const unsigned product_numbers[] = {[ETHOSU_U55] = 55, [ETHOSU_U65] = 65, [ETHOSU_U85] = 85};

struct ethosu_target ethosu_target_from_words(uint32_t config, uint32_t id)
{
    return (struct ethosu_target){
        .product = config >> 28,
        .macs = 1U << (config & 15),
        .stream_version = config >> 4 & 15,
        .architecture_major = id >> 28,
        .architecture_minor = id >> 20 & 0xFF,
    };
}

static struct ethosu_name format_name(const struct ethosu_target *target, const char *family)
{
    struct ethosu_name name;
    if (target->product <= ETHOSU_U85)
        snprintf(name.text, sizeof name.text, "%s%u-%u", family, product_numbers[target->product],
                 target->macs);
    else
        snprintf(name.text, sizeof name.text, "%s(product %u)-%u", family, target->product, target->macs);
    return name;
}

struct ethosu_name ethosu_target_name(const struct ethosu_target *target)
{
    return format_name(target, "Ethos-U");
}

uint32_t ethosu_target_shram(const struct ethosu_target *target)
{
    static const struct {
        unsigned product, macs, kibibytes;
    } npus[] = {
        {ETHOSU_U55, 32, 16},  {ETHOSU_U55, 64, 16},  {ETHOSU_U55, 128, 24}, {ETHOSU_U55, 256, 48},
        {ETHOSU_U65, 256, 48}, {ETHOSU_U65, 512, 48}, {ETHOSU_U85, 128, 2},  {ETHOSU_U85, 256, 2},
        {ETHOSU_U85, 512, 2},  {ETHOSU_U85, 1024, 2}, {ETHOSU_U85, 2048, 2},
    };
    for (size_t i = 0; i < sizeof npus / sizeof npus[0]; i++)
        if (npus[i].product == target->product && npus[i].macs == target->macs)
            return npus[i].kibibytes * 1024;
    return 0;
}

bool ethosu_target_check(const struct ethosu_target *model, const struct ethosu_target *device,
                         struct ethosu_error *error)
{
    struct ethosu_name wanted = ethosu_target_name(model), found = ethosu_target_name(device);
    struct ethosu_name option = format_name(device, "ethos-u"); /* for Vela's --accelerator-config */

    if (model->product != device->product || model->macs != device->macs)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "the model was compiled for an %s but the device is an %s; "
                           "compile it with vela --accelerator-config %s",
                           wanted.text, found.text, option.text);
    if (model->stream_version != device->stream_version ||
        model->architecture_major != device->architecture_major ||
        model->architecture_minor > device->architecture_minor)
        return ETHOSU_FAIL(
            error, ETHOSU_UNSUPPORTED,
            "the model needs an %s of architecture %u.%u and stream version %u but the device "
            "has %u.%u and %u; use a Vela release for that revision, with --accelerator-config %s",
            wanted.text, model->architecture_major, model->architecture_minor, model->stream_version,
            device->architecture_major, device->architecture_minor, device->stream_version, option.text);
    return true;
}
