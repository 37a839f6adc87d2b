#ifndef HOST_CUDA_BF16_H
#define HOST_CUDA_BF16_H

#include "cuda_fp16.h"

typedef emulator::Float16<7> __nv_bfloat16, nv_bfloat16;
typedef emulator::Float16x2<7> __nv_bfloat162, nv_bfloat162;
HOST_FLOAT16(__nv_bfloat16, __nv_bfloat162, bfloat16, halves)

#endif
