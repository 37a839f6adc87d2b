// Single PTX instructions that CUDA C++ has no function for, or none that every supported toolkit has.
#ifndef MLPC_PTX_CUH
#define MLPC_PTX_CUH

#include <cuda_fp16.h>
#include <stdint.h>

// ---- Tensor cores ----
// A warp holds an 8x8 block of a matrix as two numbers a lane: lane 4g + q has row g, columns 2q and 2q + 1. In fp16 the
// two share one 32-bit word. A 16x16 left operand is four blocks: top left, bottom left, top right, bottom right.
// A 16x8 right operand is its top and bottom blocks, each transposed. A 16x8 sum is its top and bottom blocks.

__device__ inline uint32_t pack(float low, float high) {
    __half2 pair = __floats2half2_rn(low, high);
    return *(uint32_t *)&pair;
}

// c (16,8) += a (16,16) * b (16,8), with fp16 operands and fp32 sums. Turing does it in two halves.
__device__ inline void mma(float4 &c, uint4 a, uint32_t b_top, uint32_t b_bottom) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_top), "r"(b_bottom));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_top), "r"(b_bottom));
#endif
}

// Transposes two 8x8 blocks, each where it stands. A right operand is read transposed, so multiplying it by the identity
// does that, exactly. movmatrix would too, but it queues with the shared-memory loads and shuffles of every other warp.
__device__ inline void transpose(uint32_t &first, uint32_t &second) {
#if __CUDA_ARCH__ >= 800
    uint32_t g = threadIdx.x % 32 / 4, q = threadIdx.x % 4, identity = pack(g == 2 * q, g == 2 * q + 1);
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%3,%2}, {%0,%1}, {%3,%3};"
                 : "+r"(first), "+r"(second)
                 : "r"(identity), "r"(0));
#else
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(first));
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(second));
#endif
}

// ---- Barriers, and memory that other blocks write ----

// __syncthreads() for some of a block's warps. A block has 16 such barriers, and __syncthreads() is number 0.
__device__ inline void sync_warps(int barrier, int warps) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(32 * warps) : "memory");
}

__device__ inline uint32_t shared_address(const void *pointer) { return (uint32_t)__cvta_generic_to_shared(pointer); }

// Relaxed accesses to global memory go to L2, where all blocks see them, and order nothing else.
__device__ inline void store_to_l2(uint4 *to, uint4 v) {
    asm volatile("st.relaxed.gpu.global.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

__device__ inline uint4 load_from_l2(const uint4 *from) {
    uint4 v;
    asm volatile("ld.relaxed.gpu.global.v4.b32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(from));
    return v;
}

__device__ inline void prefetch_to_l2(const void *line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// ---- Clusters ----
// From sm_90 on, the blocks of a cluster run together and can write to each other's shared memory. For older GPUs these
// compile to nothing, and the kernels that use them are never launched.
#if __CUDA_ARCH__ >= 900
#define CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define CLUSTER_ASM(...)
#endif

__device__ inline void sync_cluster() { CLUSTER_ASM("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Stores at the same place as `to`, in the shared memory of another block.
__device__ inline void store_to_block(uint4 *to, int block, uint4 v) {
    CLUSTER_ASM("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                "  st.relaxed.cluster.shared::cluster.v4.b32 [there], {%2,%3,%4,%5}; }" ::"r"(shared_address(to)),
                "r"(block), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

__device__ inline uint4 load_from_shared(const uint4 *from) {
    uint4 v = {};
    CLUSTER_ASM("ld.relaxed.cluster.shared::cta.v4.b32 {%0,%1,%2,%3}, [%4];"
                : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                : "r"(shared_address(from)));
    return v;
}

// An mbarrier counts the bytes that arrive. When all that were expected are in, it flips its phase and starts again.
__device__ inline void mbarrier_init(uint64_t *barrier) {
    CLUSTER_ASM("mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(shared_address(barrier))
                : "memory");
}

__device__ inline void mbarrier_expect(uint64_t *barrier, int bytes) {
    CLUSTER_ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
                : "memory");
}

// The bytes come from other blocks, so the wait acquires at cluster scope. Narrowing that to shared memory (from CUDA
// 12.8 on) saves invalidating L1.
__device__ inline void mbarrier_wait(uint64_t *barrier, int phase) {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    CLUSTER_ASM("{ .reg .pred done; again: mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 done, [%0], %1;"
                "  @!done bra again; fence.acquire.sync_restrict::shared::cluster.cluster; }" ::"r"(shared_address(barrier)),
                "r"(phase % 2)
                : "memory");
#else
    CLUSTER_ASM("{ .reg .pred done; again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;"
                "  @!done bra again; }" ::"r"(shared_address(barrier)),
                "r"(phase % 2)
                : "memory");
#endif
}

// The copy engine reads global memory once, and writes to `to` and counts on `barrier` in all 16 blocks of the cluster.
// The fence orders it after ordinary accesses to that memory.
__device__ inline void copy_to_cluster(void *to, const void *from, int bytes, uint64_t *barrier) {
    CLUSTER_ASM("fence.proxy.async.shared::cluster;"
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                "  [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
                "l"(from), "r"(bytes), "r"(shared_address(barrier)), "h"((uint16_t)0xffff)
                : "memory");
}

#ifdef ASYNC_MAIL
__device__ inline void store_async(uint4 *to, uint64_t *barrier, int block, uint4 v) {
    CLUSTER_ASM("{ .reg .b32 there, bar; mapa.shared::cluster.u32 there, %0, %1; mapa.shared::cluster.u32 bar, %6, %1;"
                "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [there], {%2,%3,%4,%5}, [bar]; }" ::"r"(shared_address(to)),
                "r"(block), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(shared_address(barrier)) : "memory");
}
#endif

#endif
