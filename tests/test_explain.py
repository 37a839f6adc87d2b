"""Whole programs on the host, and `make explain`."""

import json
import math
import re

from tests.checker_support import HOST, KERNELS, Ladders
from tests.estimate_error import compare
from tests.support import needs_gpu

LANGUAGE, FAULTS, PATTERNS = (f"FILE={KERNELS}/programs/{name}.cu" for name in ("language", "faults", "patterns"))
COUNTS = ("global_load_sectors", "global_store_sectors", "shared_load_wavefronts", "shared_store_wavefronts")
STRIDES = """__global__ void kernel(float *out, const float *in) {
    __shared__ float tile[32][32];
    tile[threadIdx.x][0] = in[2 * threadIdx.x];
    out[threadIdx.x + 1] = ((volatile float *)tile[threadIdx.x])[0];
}
int main() {
    float *in, *out;
    cudaMalloc(&in, 256), cudaMalloc(&out, 256), cudaMemset(in, 0, 256);
    kernel<<<1, 32>>>(out, in);
}
"""


class Programs(Ladders):
    def test_the_host_keeps_the_programming_guides_promises(self):
        done = self.make("cuda", LANGUAGE, HOST)
        self.assertEqual((done.returncode, done.stdout.splitlines()[-1:]), (0, ["as promised"]), done)

    @needs_gpu
    def test_so_does_a_gpu(self):
        done = self.make("cuda", LANGUAGE)
        self.assertEqual((done.returncode, done.stdout.splitlines()[-1:]), (0, ["as promised"]), done)
        self.assertNotIn("on the host", done.stderr)

    def test_a_callback_comes_after_its_streams_kernels(self):
        self.assertEqual(self.make("cuda", FAULTS, HOST, "ARGS=callback").stdout, "called with 1\n0\n")

    def test_each_mistake_is_named(self):
        for fault, pattern in (("none", r"\ARunning on the host.*\n\Z"), ("unset", "warning: .*fresh, which nothing")):
            done = self.make("cuda", FAULTS, HOST, f"ARGS={fault}")
            self.assertEqual(done.returncode, 0)
            self.assertRegex(done.stderr, pattern)
        for fault, pattern in {
            "overrun": r"thread \(36,0,0\) of block \(1,0,0\).* element 100 of on_device.*\nat .*faults.cu:5",
            "host_pointer": "host pointer",
            "device_pointer": "host code: reads element 3 of on_device",
            "freed": "after it was freed",
            "no_wait": "race.*cudaDeviceSynchronize",
            "huge_block": "never asked.*2048",
            "direction": "never asked.*not device memory",
            "in_place": "race in shift on element 1 of on_device",
            "race_on_zeros": "race in fold on element 16 of on_device",
            "misaligned": "misaligned",
            "misaligned_pair": r"misaligned.*\nat .*faults.cu:8",
            "elements_for_bytes": "staged.*third value",
            "early_total": "race in count on total",
            "two_barriers": "every thread must reach the same",
            "assert": r"thread \(7,0,0\).*assert\(threadIdx.x < count\) fails",
            "early_read": "element 9 of pinned while an asynchronous copy",
            "ptx": "needs a GPU: PTX",
            "registered": "needs a GPU: mapped memory",
        }.items():
            with self.subTest(fault):
                done = self.make("cuda", FAULTS, HOST, f"ARGS={fault}")
                self.assertNotEqual(done.returncode, 0)
                self.assertRegex(done.stderr, f"error: .*{pattern}")


class Counts(Ladders):
    def explain(self, *words):
        done = self.make("explain", HOST, f"JSON={self.folder / 'counts.json'}", *words)
        self.said = done.stdout
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return json.loads((self.folder / "counts.json").read_text())["kernels"]

    def test_they_are_those_of_nsight_compute(self):
        """Measured with ncu on an H200."""
        kernels = self.explain(PATTERNS)
        self.assertEqual(
            [(kernel["name"], *(kernel[key] for key in COUNTS)) for kernel in kernels],
            [
                ("down_rows", 16896, 256, 0, 0),
                ("transpose", 128, 128, 1024, 32),
                ("transpose", 128, 128, 32, 32),
                ("strided_sum", 32, 1, 95, 55),
                ("take_turns", 2080, 32, 0, 0),
                ("vectors", 64, 192, 48, 16),
                ("vectors", 128, 384, 96, 32),
            ],
        )
        for kernel in kernels:
            self.assertEqual(
                [sum(line[key] for line in kernel["lines"]) for key in COUNTS], [kernel[key] for key in COUNTS]
            )
        self.assertRegex(self.said, r"4\.0 \(4\.0\) +32\.0-way +0 % +\d+ .*= tile\[threadIdx.x\]\[y\]")
        self.assertRegex(self.said, r"97 % +\d+ +if \(t == 0\)")

    def test_each_rung_is_blamed_for_what_the_next_one_cures(self):
        kernels = {k["version"]: k for k in self.explain("OP=reduce", "NAME=atomics,divergent,strided,sequential")}
        for name, loss in dict(
            atomics="queue", divergent="idle lanes", strided="bank conflicts", sequential="no loss"
        ).items():
            self.assertIn(loss, kernels[name]["largest_loss"])
        for name, from_ncu in dict(divergent=[8224, 257, 24415, 14135], sequential=[8224, 257, 6425, 5140]).items():
            self.assertEqual([kernels[name][key] for key in COUNTS], from_ncu)

    def test_rungs_with_tiles_and_vectors_agree_with_nsight_compute(self):
        """Measured with ncu on an H100."""
        kernels = self.explain("OP=matmul,softmax", "NAME=tiled,split_k,block")
        self.assertEqual(
            {kernel["name"]: [kernel[key] for key in COUNTS] for kernel in kernels},
            {
                "tiled_kernel": [16384, 2048, 131072, 4096],
                "split_k_kernel": [12288, 8192, 24576, 12288],
                "add_parts_kernel": [8192, 2048, 0, 0],
                "block_kernel": [98304, 32768, 10240, 6144],
            },
        )

    def test_the_picture_shows_where_each_lane_goes(self):
        self.explain(f"FILE={self.write('strides.cu', STRIDES)}")
        rows = [re.findall(r"[\d.]+", row) for row in re.findall(r"(?m)^ +byte (.*)", self.said)]
        read, written, shared = rows[:2], rows[2:4], rows[4:10]
        self.assertIn("strides.cu:3: 32 lanes read 4 bytes each of in, in 8 sectors where 4 would do", self.said)
        self.assertEqual(read[1], ["128", *(cell for lane in range(16, 32) for cell in (str(lane), "."))])
        self.assertEqual([written[0][:4], written[1][:3]], [["0", ".", "0", "1"], ["128", "31", "."]])
        self.assertRegex(self.said, "read 4 bytes each of tile, in 32 wavefronts where 1 would do")
        self.assertEqual(shared, [[str(128 * lane), str(lane), *"." * 31] for lane in range(6)])

    def test_the_estimate_names_the_limit_and_ranks_the_rungs(self):
        kernels = self.explain("OP=matmul", "NAME=naive,tiled,float4,async")
        limits = {kernel["version"]: kernel["estimate"]["limit"] for kernel in kernels}
        self.assertEqual(
            limits, {"naive": "memory", "tiled": "shared memory", "float4": "arithmetic", "async": "arithmetic"}
        )
        for estimated, measured in compare(kernels)["matmul"].values():
            self.assertLess(abs(math.log(estimated / measured)), math.log(1.5))
        self.assertRegex(self.said, r"An estimate, not a measurement: [\d,]+ us on an H100 at 4096x4096x4096")
        (kernel,) = self.explain("OP=crossentropy", "NAME=from_logits")
        self.assertEqual((kernel["estimate"]["limit"], kernel["estimate"]["us"]), ("memory", None))

    def test_unrolled_loops_have_all_their_flops(self):
        kernels = self.explain("OP=matmul", "NAME=async,interleaved", "SHAPE=128x128x128", "LAYOUT=forward")
        self.assertEqual([round(kernel["flops"] / 128**3, 1) for kernel in kernels], [2, 2])

    def test_a_matmul_has_its_flops_and_one_thread_is_remarked_on(self):
        (kernel,) = self.explain("OP=matmul", "NAME=tiled", "SHAPE=64x64x64", "LAYOUT=forward")
        self.assertEqual(kernel["flops"], 2 * 64**3)
        self.assertAlmostEqual(kernel["arithmetic_intensity"], 2 * 64**3 / (4 * 5 * 64**2))
        self.explain(f"KERNEL={KERNELS / 'right/update_one_thread.cu'}")
        self.assertIn("too little parallelism: 1 block of 1 thread ", self.said)
