#ifndef HOST_CUDA_FP16_H
#define HOST_CUDA_FP16_H

#include "float16.h"

typedef emulator::Float16<10> __half, half;
typedef emulator::Float16x2<10> __half2, half2;
HOST_FLOAT16(__half, __half2, half, halves)

#endif
