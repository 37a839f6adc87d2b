"""The kernel ladders: on the host, on a GPU, and in the trainer."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

from tests.checker_support import HOST, KERNELS, OPS, Ladders
from tests.support import ROOT, Gpu, needs_gpu, needs_nvcc, write_data
from tools.docs.ladders import op_table

# With the reason that the checker finds for each. Those of fast/ are not built for the host.
NEED_A_GPU = {
    "wgmma": "TMA",
    "cublas": "cuBLAS",
    "cub": "CUB",
    "texture": "textures",
    "cudnn": "cuDNN",
}


class OnTheHost(Ladders):
    def test_every_portable_version_passes_with_no_race_and_the_rest_say_why_not(self):
        results = self.results(HOST)
        rungs = {f"dev/{op}/{path.name}" for op in OPS for path in (ROOT / "dev" / op).glob("*.cu")}
        self.assertLessEqual(rungs, {version["file"] for version in results.values()})
        tuned = [path.read_text() for path in ROOT.glob("fast/*/*.cu")]
        self.assertCountEqual(
            [name for (_, name), version in results.items() if version["file"].startswith("fast/")],
            re.findall(r'^VERSION\("(\w+)"', "".join(tuned), re.MULTILINE),
        )
        for (op, name), version in results.items():
            with self.subTest(op=op, name=name):
                why = "nvcc" if version["file"].startswith("fast/") else NEED_A_GPU.get(name)
                self.assertEqual(version["result"], "skipped" if why else "passed")
                self.assertEqual(version["cases_passed"] > 0, not why)
                self.assertRegex(version["reason"], f"^needs a GPU: .*{why}" if why else "^$")

    def test_each_list_of_rungs_names_files_that_exist(self):
        for path in ROOT.glob("dev/*/rungs.txt"):
            for name in re.findall(r"^[^#].*", path.read_text(), re.MULTILINE):
                self.assertTrue((path.parent / name).exists(), name)


# Under one name in two files, a template's instance would be linked once, and one file would run the other's code.
TWIN = """#include "mlpc/ops.cuh"
template <int N> __attribute__((noinline)) void launch() {{ puts("{0}"); }}
int table = 1;
void f(Relu) {{ launch<16>(); }}
int main() {{}}
VERSION("{0}", f, 0, "");
"""


@needs_nvcc
class Linking(Ladders):
    def test_users_files_are_kept_apart_and_the_trainer_follows_them(self):
        self.copy_project()
        for path in self.root.glob("dev/relu/*.cu"):
            path.unlink()
        for path in ("copy/dev/relu/01_first.cu", "copy/dev/relu/02_second.cu", "week 3/own.cu"):
            self.write(path, TWIN.format(re.search(r"([a-z]+)\.cu", path)[1]))
        main = "int main() { for (int i = 0; i < version_count; i++) run(&versions[i], Relu{}); }"
        self.write("copy/train_mlp.cu", f'#include "mlpc/ops.cuh"\n{main}')

        def linked(*words):
            done = self.make("train_mlp", "FETCH=0", "ARCH=75", "ZLIB=", *words)
            self.assertEqual(done.returncode, 0, done.stderr)
            return subprocess.check_output([self.root / "train_mlp"], text=True).split()

        self.assertEqual(linked(), ["first", "second"])
        self.assertEqual(linked(f"KERNEL={self.folder / 'week 3/own.cu'}"), ["own"])
        both = " ".join(str(self.write(f"{name}/a$b`c`.cu", TWIN.format(name))) for name in ("one", "two"))
        self.assertEqual(linked(f"KERNEL={both}"), ["one", "two"])
        (self.root / "dev/relu/01_first.cu").unlink()
        self.assertEqual(linked(), ["second"])


class Tables(Ladders):
    def test_percentages_are_of_the_faster_cublas_and_the_nearest_rungs_follow_a_users_row(self):
        parts = [f"{self.build}/dev/cases/matmul.o", f"{self.build}/dev/reference.o"]
        self.assertEqual(self.make(*parts).returncode, 0)
        command = ["c++", "-std=c++17", "-I.", "-Iemulator/include", "tests/programs/tables.cpp", *parts]
        subprocess.run([*command, "-o", self.folder / "tables"], cwd=ROOT, check=True)
        said = subprocess.check_output([self.folder / "tables"], text=True)
        self.assertRegex(said, r"mine fp32 +\| +800 \| +50\.0 \| +200 \|")
        rows = re.findall(r"^\| (\w+) fp32", said, re.MULTILINE)
        self.assertEqual(rows[:5], ["mine", "slow", "quick", "cublas", "cublaslt"])

    def test_the_docs_table_has_dashes_where_a_version_was_too_slow_for_a_shape(self):
        shared = {"layout": "forward", "flops": 0, "bytes": 8000, "percent": 50, "registers": 0}
        small, large = ({**shared, "workload": w, "shape": w, "us": us} for w, us in (("classic", 1), ("large", 2)))
        results = [
            {"op": "reduce", "name": name, "result": "passed", "timings": timings}
            for name, timings in (("slow", [small]), ("quick", [small, large]))
        ]
        rows = [row.replace("|", " ").split() for row in op_table(results, "reduce").splitlines()[2:]]
        self.assertEqual(rows, [["slow", "1.00", *"------"], ["quick", "1.00", "2.00", "4.00", "50.0", *"---"]])


@needs_gpu
class OnTheGpu(Ladders):
    def test_every_version_passes_or_needs_another_gpu(self):
        for key, version in self.results().items():
            self.assertTrue(version["result"] == "passed" or re.search(r"sm_\d+|#if", version["reason"]), key)

    def test_bench_reports_times_and_resources(self):
        (version,) = self.results("OP=update", "NAME=float4", "SHAPE=classic", target="bench").values()
        (timing,) = version["timings"]
        self.assertEqual(timing["bytes"], 12 * 203530 + 4)
        for key in ("us", "percent", "registers", "blocks_per_sm"):
            self.assertGreater(timing[key], 0, key)

    def test_one_thread_is_right_and_is_spared_the_shapes_that_would_trip_a_watchdog(self):
        (version,) = self.results(f"KERNEL={KERNELS / 'right/update_one_thread.cu'}", target="bench").values()
        self.assertIn("too slow for 67108864", version["notes"])
        self.assertRegex(self.said, r"\| one .*\n\| float4 ")

    def test_a_textbook_kernel_is_right_where_its_operands_exceed_the_workspace(self):
        kernel = f"KERNEL={KERNELS / 'right/matmul_textbook.cu'}"
        self.assertEqual(self.results(kernel, "SHAPE=3001x2999x3003")["matmul", "sgemm"]["cases_passed"], 18)


class InTheTrainer(Gpu):
    maxDiff = None

    def test_every_version_passes_the_trainers_check(self):
        write_data(self.data, train=40, test=8, size=(9, 11), classes=10)
        swaps = re.findall(r"^\w+=\w+", self.launch("--list-kernels").stdout, re.MULTILINE)
        self.assertGreater(len(swaps), sum(not p.with_name("op.cuh").exists() for p in ROOT.glob("dev/*/[0-9]*.cu")))
        # Starting CUDA is most of a run, so a run swaps several ops. A fused crossentropy would bypass softmax.
        ladders = {}
        for swap in swaps:
            ladders.setdefault(swap.split("=")[0].replace("softmax", "crossentropy"), []).append(swap)
        groups = [list(filter(None, group)) for group in zip_longest(*ladders.values())]
        with ThreadPoolExecutor(min(8, os.cpu_count())) as pool:
            self.assertEqual([failure for failures in pool.map(self.failures, groups) for failure in failures], [])

    def failures(self, swaps):
        """A version that needs another GPU is excused, and the rest of its group are then tried one by one."""
        done = self.launch(f"--hidden 50 --check --kernel {' --kernel '.join(swaps)}", code=None)
        said = f"{swaps}: {done.stdout}{done.stderr}"
        if done.returncode == 0:
            return []
        if "cannot run in" not in done.stderr:
            return [said]
        return [failure for swap in swaps for failure in self.failures([swap])] if len(swaps) > 1 else []
