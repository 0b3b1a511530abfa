// Reading and writing tensors of every stored type. A quad is four elements that start at a multiple of four.
// Only 32-bit words are touched, so no device needs 8- or 16-bit storage.
#extension GL_EXT_control_flow_attributes : require
#ifdef SUBGROUP
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif
#ifdef HALF
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif

#include "codes.h"

// It starts as `dispatch_constants` in gpu.h.
layout(push_constant) uniform Dispatch { uint first_group; int receipt; int pushed[MAX_PUSHED]; };

// Specialisation leaves a constant or one read.
int sized(int given) { return given < PUSHED + MAX_PUSHED ? pushed[min(given & 31, MAX_PUSHED - 1)] : given; }

#define INT(name, id) layout(constant_id = id) const int name = 1;
#define REAL(name, id) layout(constant_id = id) const float name = 1;
#define SIZED(name, id) INT(GIVEN_##name, id) int name = sized(GIVEN_##name);
#define AXES(name, i0, i1, i2, i3, i4, i5) \
    INT(name##0, i0) INT(name##1, i1) INT(name##2, i2) INT(name##3, i3) INT(name##4, i4) INT(name##5, i5) \
    int name[MAX_AXES] = \
        int[](sized(name##0), sized(name##1), sized(name##2), sized(name##3), sized(name##4), sized(name##5));
#include "parameters.h"

#define UNROLLED(i, count) [[unroll]] for (int i = 0; i < (count); i++)
#define LOOPED(i, count) [[dont_unroll]] for (int i = 0; i < (count); i++)
#define BYTES(type) (type == STORED_FLOAT16 ? 2 : type == STORED_INT8 || type == STORED_UINT8 ? 1 : 4)
#define INFINITY uintBitsToFloat(0x7f800000u)

layout(local_size_x = GROUP_SIZE) in;

// A texel buffer, since the operands take all the storage buffers that a device must allow.
layout(binding = 4, r32ui) uniform uimageBuffer receipts;

// A step may be cut into several dispatches, so kernels never read gl_WorkGroupID.
int workgroup() { return int(first_group + gl_WorkGroupID.x); }
int invocation() { return workgroup() * GROUP_SIZE + int(gl_LocalInvocationID.x); }

// Fails the run, for an index or a length that is out of range. The first word of the receipts is for this.
void report_bad_data() { imageAtomicCompSwap(receipts, 0, 0u, uint(NODE_NUMBER)); }

// Each kernel defines this.
void compute();

// A driver may drop a dispatch and still report success, so the host counts the workgroups that finish.
void main()
{
    compute();
    barrier();
    if (gl_LocalInvocationID.x == 0)
        imageAtomicAdd(receipts, receipt, 1u);
}

// For operands that are not negative, since unsigned division is cheaper.
int quotient(int a, int b) { return int(uint(a) / uint(b)); }
int modulo(int a, int b) { return int(uint(a) % uint(b)); }

// The words of a quad, as one value for each element: an integer, or the bits of a float.
ivec4 unpack_quad(int type, uvec4 words)
{
    if (type == STORED_INT8)
        return ivec4(words.x) << ivec4(24, 16, 8, 0) >> 24;
    if (type == STORED_UINT8)
        return ivec4(words.xxxx >> uvec4(0, 8, 16, 24) & 0xffu);
    if (type == STORED_FLOAT16)
        return ivec4(words.xxyy >> uvec4(0, 16, 0, 16) & 0xffffu);
    return ivec4(words);
}

vec4 to_real(int type, float scale, int zero, ivec4 stored)
{
    if (type == STORED_FLOAT32)
        return intBitsToFloat(stored);
    if (type == STORED_FLOAT16)
        return vec4(unpackHalf2x16(stored.x | stored.y << 16), unpackHalf2x16(stored.z | stored.w << 16));
    return scale * vec4(stored - zero);
}

#ifdef TEXEL
// One texel is one quad.
#define DECLARE_WORDS(n, N, slot) \
    layout(binding = slot) uniform utextureBuffer n##_texels; \
    uvec4 n##_words(int quad) { return texelFetch(n##_texels, quad); } \
    int n##_stored(int i) { return unpack_quad(N##_TYPE, n##_words(i >> 2))[i & 3]; }
#else
#define DECLARE_WORDS(n, N, slot) \
    layout(binding = slot) readonly buffer N##_ones { uint n##_one[]; }; \
    layout(binding = slot) readonly buffer N##_twos { uvec2 n##_two[]; }; \
    layout(binding = slot) readonly buffer N##_fours { uvec4 n##_four[]; }; \
    uvec4 n##_words(int quad) \
    { \
        if (BYTES(N##_TYPE) == 4) \
            return n##_four[quad]; \
        return BYTES(N##_TYPE) == 2 ? n##_two[quad].xyxy : uvec4(n##_one[quad]); \
    } \
    int n##_stored(int i) \
    { \
        if (BYTES(N##_TYPE) == 4) \
            return int(n##_one[i]); \
        int byte = i * BYTES(N##_TYPE); \
        return unpack_quad(N##_TYPE, uvec4(n##_one[byte >> 2] >> 8 * (byte & 3))).x; \
    }
#endif

// The offset of element `index`, counted in row-major order over `sizes`, in a tensor with these strides.
int place(int index, int sizes[MAX_AXES], int strides[MAX_AXES])
{
    int offset = 0;
    UNROLLED(i, MAX_AXES) if (sizes[MAX_AXES - 1 - i] != 1) {
        offset += modulo(index, sizes[MAX_AXES - 1 - i]) * strides[MAX_AXES - 1 - i];
        index = quotient(index, sizes[MAX_AXES - 1 - i]);
    }
    return offset;
}

// For operand a: a_run() reads the elements i to i + 3, of which only `count` need exist. a_walk() reads the
// four that the results i to i + 3 need, through SIZE and A_STRIDE. a_index() reads an int32 or int64, and
// gives the largest int for one that does not fit.
#define DECLARE_INPUT(n, N, slot) \
    DECLARE_WORDS(n, N, slot) \
    vec4 n##_real(ivec4 stored) { return to_real(N##_TYPE, N##_SCALE, N##_ZERO, stored); } \
    ivec4 n##_quad(int quad) { return unpack_quad(N##_TYPE, n##_words(quad)); } \
    ivec4 n##_each(ivec4 i) \
    { \
        UNROLLED(j, 4) i[j] = n##_stored(i[j]); \
        return i; \
    } \
    ivec4 n##_run(int i, int count, bool aligned) \
    { \
        if (aligned) \
            return n##_quad(i >> 2); \
        return n##_each(i + min(ivec4(0, 1, 2, 3), count - 1)); \
    } \
    ivec4 n##_walk(int i, int start) \
    { \
        if (N##_WALK == WALK_DENSE) \
            return n##_quad(i >> 2); \
        ivec4 at = ivec4(start + place(i, SIZE, N##_STRIDE)); \
        if (N##_WALK == WALK_QUAD) \
            return n##_quad(at.x >> 2); \
        if (N##_WALK == WALK_EACH) \
            UNROLLED(j, 3) at[j + 1] = start + place(i + j + 1, SIZE, N##_STRIDE); \
        return n##_each(at); \
    } \
    int n##_index(int i) \
    { \
        if (N##_TYPE != STORED_INT64) \
            return n##_stored(i); \
        int low = n##_stored(2 * i); \
        return n##_stored(2 * i + 1) == low >> 31 ? low : 0x7fffffff; \
    }

DECLARE_INPUT(a, A, 0)
DECLARE_INPUT(b, B, 1)
DECLARE_INPUT(c, C, 2)

layout(binding = 3) buffer Y_ones { uint y_one[]; };
layout(binding = 3) writeonly buffer Y_twos { uvec2 y_two[]; };
layout(binding = 3) writeonly buffer Y_fours { uvec4 y_four[]; };

// A driver may fold isnan() away.
bvec4 is_nan(vec4 x) { return greaterThan(floatBitsToInt(x) & 0x7fffffff, ivec4(0x7f800000)); }

ivec4 y_stored(vec4 real)
{
    if (Y_TYPE == STORED_FLOAT32)
        return floatBitsToInt(real);
    if (Y_TYPE == STORED_FLOAT16)
        return unpack_quad(Y_TYPE, uvec4(packHalf2x16(real.xy), packHalf2x16(real.zw), 0, 0));
    vec4 scaled = mix(real, vec4(TIES_TO_EVEN != 0 ? 0 : -INFINITY), is_nan(real)) / Y_SCALE;
    scaled = TIES_TO_EVEN != 0 ? roundEven(scaled) : sign(scaled) * floor(abs(scaled) + 0.5);
    float least = Y_TYPE == STORED_INT8 ? -128 : 0;
    return ivec4(clamp(scaled + Y_ZERO, least, least + 255));
}

void store_one(int i, int stored)
{
    if (BYTES(Y_TYPE) == 4) {
        y_one[i] = stored;
        return;
    }
    // Other invocations write the rest of the word, hence the atomics.
    int byte = i * BYTES(Y_TYPE);
    uint mask = (BYTES(Y_TYPE) == 2 ? 0xffffu : 0xffu) << 8 * (byte & 3);
    atomicAnd(y_one[byte >> 2], ~mask);
    atomicOr(y_one[byte >> 2], uint(stored) << 8 * (byte & 3) & mask);
}

// Writes up to `count` elements from i on; all four if `whole`, which also says that they are a quad.
void store_run(int i, int count, bool whole, ivec4 stored)
{
    if (!whole) {
        LOOPED(j, min(count, 4)) store_one(i + j, stored[j]);
    } else if (BYTES(Y_TYPE) == 4) {
        y_four[i >> 2] = stored;
    } else if (BYTES(Y_TYPE) == 2) {
        y_two[i >> 2] = stored.xz | stored.yw << 16;
    } else {
        ivec4 bytes = (stored & 0xff) << ivec4(0, 8, 16, 24);
        y_one[i >> 2] = bytes.x | bytes.y | bytes.z | bytes.w;
    }
}

// Writes the quad at i of a result of COUNT elements.
void store_quad(int i, ivec4 stored)
{
    store_run(i, COUNT - i, COUNT % 4 == 0 || i + 4 <= COUNT, stored);
}

// An index into `count` rows, with a negative one counted from the end. One out of range is reported, and gives 0.
int checked_index(int index, int count)
{
    index += index < 0 ? count : 0;
    if (uint(index) < count)
        return index;
    report_bad_data();
    return 0;
}
