#ifndef DEV_ATTENTION_EXP2_CUH
#define DEV_ATTENTION_EXP2_CUH

// 2^x, in the one instruction of the special-function unit. exp2f adds three more, for results too small to matter
// here.
__device__ inline float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#endif
