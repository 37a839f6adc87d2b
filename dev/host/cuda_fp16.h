// fp16 on the host: storage and conversions. Arithmetic goes through float.
#ifndef HOST_CUDA_FP16_H
#define HOST_CUDA_FP16_H

#include "cuda_runtime.h"

// A 16-bit float with a sign, 15 - MANTISSA bits of exponent, and rounding to the nearest even.
template <int MANTISSA>
struct HostFloat16 {
    static constexpr int ONE = 1 << MANTISSA, INFINITE = 0x8000 - ONE, BIAS = INFINITE / ONE / 2;
    uint16_t bits;

    HostFloat16() = default;
    HostFloat16(float value) {
        int magnitude = isnan(value) ? 0x7fff : INFINITE;
        if (isfinite(value)) { // a mantissa that rounds up to 2 carries into the exponent by itself
            int exponent = max(ilogbf(value), 1 - BIAS);
            magnitude = (exponent + BIAS - 1) * ONE + (int)rintf(ldexpf(fabsf(value), MANTISSA - exponent));
            magnitude = min(magnitude, INFINITE);
        }
        bits = (uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0));
    }
    operator float() const {
        int magnitude = bits & 0x7fff, exponent = max(magnitude / ONE, 1);
        float value = magnitude > INFINITE    ? NAN
                      : magnitude == INFINITE ? INFINITY
                                              : ldexpf(magnitude - (exponent - 1) * ONE, exponent - BIAS - MANTISSA);
        return bits >> 15 ? -value : value;
    }
};

typedef HostFloat16<10> __half, half;
inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline float __half2float(__half value) { return value; }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
inline __half __ushort_as_half(unsigned short bits) { return host::bits_as<__half>(bits); }

#endif
