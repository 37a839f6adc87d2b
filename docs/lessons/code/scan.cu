// Lesson 7: a warp's running totals, shown after each round.
#include "mlpc/gpu.cuh"

__global__ void scan(int *rounds, const int *in) {
    int lane = threadIdx.x, value = in[lane];
    for (int distance = 1; distance < 32; distance *= 2) {
        int left = __shfl_up_sync(0xffffffff, value, distance);
        if (lane >= distance) value += left;
        rounds[lane] = value, rounds += 32; // only to show it
    }
}

static void show(const char *title, const int *values) {
    printf("%-11s", title);
    for (int i = 0; i < 8; i++) printf("%3d", values[i]);
    printf("\n");
}

int main() {
    int in[32] = {3, 1, 4, 1, 5, 9, 2, 6}, rounds[5][32];
    int *gpu_rounds = gpu_allocate<int>(5 * 32);
    scan<<<1, 32>>>(gpu_rounds, gpu_clone(in, 32));
    copy_and_wait(rounds[0], gpu_rounds, 5 * 32, 0);
    show("input", in);
    show("distance 1", rounds[0]);
    show("distance 2", rounds[1]);
    show("distance 4", rounds[2]);
    return 0;
}
