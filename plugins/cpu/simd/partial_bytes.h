/* Up to eight bytes in a register, for little-endian instruction sets without masked byte access. */
#ifndef CPU_SIMD_PARTIAL_BYTES_H
#define CPU_SIMD_PARTIAL_BYTES_H

INLINE uint64_t load_partial_bytes(const void *from, size_t count)
{
    const uint8_t *bytes = from;
    if (count >= 4) {
        uint32_t low, high;
        memcpy(&low, bytes, 4);
        memcpy(&high, bytes + count - 4, 4);
        return low | (uint64_t)high << (8 * (count - 4));
    }
    return bytes[0] | (uint64_t)bytes[count / 2] << (8 * (count / 2)) |
           (uint64_t)bytes[count - 1] << (8 * ((count - 1) % 4));
}

INLINE void store_partial_bytes(void *to, uint64_t word, size_t count)
{
    uint8_t *bytes = to;
    if (count >= 4) {
        uint32_t low = (uint32_t)word, high = (uint32_t)(word >> (8 * (count - 4)));
        memcpy(bytes, &low, 4);
        memcpy(bytes + count - 4, &high, 4);
        return;
    }
    bytes[0] = (uint8_t)word;
    bytes[count / 2] = (uint8_t)(word >> (8 * (count / 2)));
    bytes[count - 1] = (uint8_t)(word >> (8 * ((count - 1) % 4)));
}

#endif
