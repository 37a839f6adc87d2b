// bf16 on the host: storage and conversions. Arithmetic goes through float.
#ifndef HOST_CUDA_BF16_H
#define HOST_CUDA_BF16_H

#include "cuda_fp16.h"

typedef HostFloat16<7> __nv_bfloat16, nv_bfloat16;
inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
inline __nv_bfloat16 __float2bfloat16_rn(float value) { return value; }
inline float __bfloat162float(__nv_bfloat16 value) { return value; }
inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 value) { return value.bits; }
inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits) { return host::bits_as<__nv_bfloat16>(bits); }

#endif
