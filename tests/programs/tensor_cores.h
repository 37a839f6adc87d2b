// The instructions that the tensor-core rungs of attention and conv use, written with shuffles as the PTX manual lays
// their operands out. Included before a rung, it lets the checker run that rung's index arithmetic and barriers on the
// host.
#ifndef TESTS_TENSOR_CORES_H
#define TESTS_TENSOR_CORES_H

#include <cuda_fp16.h>

#define MLPC_PTX_CUH
#define DEV_ATTENTION_EXP2_CUH
#define DEV_CONV_TF32_CUH
#define _CUDA_PIPELINE_H_

extern __shared__ char dynamic_shared[];

// What every lane of the warp holds.
template <class T>
struct Lanes {
    uint64_t bits[32];

    explicit Lanes(T mine) { emulator::gather(emulator::SHUFFLE, ~0u, emulator::bits_as<uint64_t>(mine), bits); }
    T operator[](int lane) const { return emulator::bits_as<T>(bits[lane]); }
};

inline uint32_t pack(float low, float high) { return emulator::bits_as<uint32_t>(__floats2half2_rn(low, high)); }
inline uint32_t opaque(uint32_t value) { return value; }
inline float quick_exp2(float x) { return exp2f(x); }

// multiply(x, y) gives what one word of a and one of b add to a sum.
template <class Multiply>
void add_products(float4 &c, uint4 a, uint2 b, Multiply multiply) {
    Lanes<uint2> upper({a.x, a.z}), lower({a.y, a.w}), columns(b);
    int g = emulator::lane() / 4, q = emulator::lane() % 4;
    auto dot = [&](const Lanes<uint2> &rows, int column) {
        float sum = 0;
        for (int i = 0; i < 4; i++)
            sum += multiply(rows[4 * g + i].x, columns[4 * column + i].x) +
                   multiply(rows[4 * g + i].y, columns[4 * column + i].y);
        return sum;
    };
    c.x += dot(upper, 2 * q), c.y += dot(upper, 2 * q + 1), c.z += dot(lower, 2 * q), c.w += dot(lower, 2 * q + 1);
}

inline void mma(float4 &c, uint4 a, uint32_t b_top, uint32_t b_bottom) {
    add_products(c, a, {b_top, b_bottom}, [](uint32_t x, uint32_t y) {
        float2 left = __half22float2(emulator::bits_as<__half2>(x)),
               right = __half22float2(emulator::bits_as<__half2>(y));
        return left.x * right.x + left.y * right.y;
    });
}

inline void mma_tf32(float4 &c, uint4 a, uint32_t b_top, uint32_t b_bottom) {
    add_products(c, a, {b_top, b_bottom},
                 [](uint32_t x, uint32_t y) { return __uint_as_float(x & ~0x1fffu) * __uint_as_float(y & ~0x1fffu); });
}

template <bool TRANSPOSED>
uint4 load_blocks(const void *row) {
    Lanes<const uint16_t *> rows((const uint16_t *)row);
    if ((uintptr_t)row % 16) __trap();
    int g = emulator::lane() / 4, column = emulator::lane() % 4 * 2;
    auto pair = [&](int i) {
        if (!TRANSPOSED) return *(const uint32_t *)&rows[8 * i + g][column];
        return rows[8 * i + column][g] | (uint32_t)rows[8 * i + column + 1][g] << 16;
    };
    return {pair(0), pair(1), pair(2), pair(3)};
}

// A copy is done at once. So a missing barrier shows, but a missing wait does not.
inline void start_copy(__half *to, const __half *from, int count, bool) {
    *(uint4 *)to = count ? *(const uint4 *)from : uint4{};
}
template <int FLOATS>
void start_floats(float *to, const float *from, bool present) {
    if (FLOATS == 4) *(float4 *)to = present ? *(const float4 *)from : float4{};
    else *to = present ? *from : 0;
}
#define __pipeline_commit()
#define __pipeline_wait_prior(groups)

#endif
