"""The kernel ladders, and the checker that vouches for them."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

from dev.harness import tables
from dev.harness.cases import OPS, training_matmuls
from tests.support import BUILD, ROOT, Case, Gpu, needs_gpu, needs_nvcc, write_data

HOST = "NVCC="  # as on a machine with no CUDA at all


class Ladders(Case):
    root, build = ROOT, BUILD

    def make(self, *words):
        command = ["make", "-s", f"BUILD={self.build}", *words]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, errors="replace")

    def results(self, *words, ok=True, target="check"):
        """{(op, name): the version's JSON}. What make printed is in self.said."""
        report = self.folder / "results.json"
        done = self.make(target, f"JSON={report}", *words)
        self.said = done.stdout + done.stderr
        self.assertEqual(done.returncode == 0, ok, self.said)
        run = json.loads(report.read_text() or self.fail(self.said))
        self.assertEqual(run["ok"], ok)
        return {(version["op"], version["name"]): version for version in run["versions"]}

    def copy_project(self):
        """From here on, make runs in a copy that has only the relu ladder."""
        self.root, self.build = self.folder / "copy", "build"
        for name in ("mlpc", "tools/make", "dev/harness", "dev/host", "dev/relu"):
            shutil.copytree(ROOT / name, self.root / name)
        for name in ("Makefile", "train_mlp_cpu.c", "dev/dev.mk"):
            shutil.copy2(ROOT / name, self.root / name)


class OnTheHost(Ladders):
    def test_every_portable_version_passes_and_the_rest_say_why_not(self):
        results = self.results(HOST)
        self.assertLessEqual(
            {str(path.relative_to(ROOT)) for op in OPS for path in (ROOT / "dev" / op).glob("*.cu")},
            {version["file"] for version in results.values()},
        )
        for (op, name), version in results.items():
            with self.subTest(op=op, name=name):
                if version["file"] == "train_mlp.cu":
                    portable = op != "matmul"
                else:
                    portable = "// Needs a GPU:" not in (ROOT / version["file"]).read_text()
                self.assertEqual(version["result"], "passed" if portable else "skipped")
                self.assertEqual(version["cases_passed"] > 0, portable)
                self.assertEqual("needs a GPU" in version["reason"], not portable)


TILED = """
__global__ void kernel(Matmul p) {
    __shared__ float a[8][8], b[8][8];
    int x = threadIdx.x, y = threadIdx.y, m = blockIdx.x * 8 + y, n = blockIdx.y * 8 + x;
    float sum = 0;
    for (int k = 0; k < p.K; k += 8) {
        a[y][x] = m < p.M && k + x < p.K ? ((const float *)p.a)[p.a_index(m, k + x)] : 0;
        b[y][x] = n < p.N && k + y < p.K ? ((const float *)p.b)[p.b_index(k + y, n)] : 0;
        __syncthreads(); // loaded
        for (int i = 0; i < 8; i++) sum += a[y][i] * b[i][x];
        __syncthreads(); // used
    }
    if (m < p.M && n < p.N) p.c[m * p.ldc + n] = sum;
}
void matmul(Matmul p) { kernel<<<dim3(ceil_div(p.M, 8), ceil_div(p.N, 8)), dim3(8, 8), 0, p.stream>>>(p); }
"""
STORE = "p.c[m * p.ldc + n] = sum;"
# name: what is replaced, by what, and what the report must say.
WRONG_ANYWHERE = {
    "k_tail": ("k < p.K; k += 8", "k + 8 <= p.K; k += 8", r"row 0, column 0: expected \S+, got 0 "),
    "adds": (STORE, STORE.replace("=", "+="), "added to"),
    "nan": (STORE, "p.c[m * p.ldc + n] = m == 2 && n == 1 ? NAN : sum;", r"(?s)row 2, column 1.*got -?nan.* 2 \.X\.\."),
    "overrun": (STORE, f"{{ {STORE} p.c[p.M * p.ldc] = 0; }}", "out of bounds: writes .* of c"),
    "padding": ("m < p.M && n < p.N)", "m < p.M && n < p.ldc)", "padding of c"),
    "input": (STORE, f"{STORE} __syncthreads(); if (!m && !n) *(float *)p.a = 0;", "the input a"),
    "rounds": (STORE, "p.c[m * p.ldc + n] = __half2float(__float2half(sum));", "tolerance"),
    "stream": ("0, p.stream>>>", "0, 0>>>", r"p\.stream"),
    "crash": ("{ kernel<<<", "{ abort(); kernel<<<", "crashed"),
}
# A GPU may get these right by luck.
WRONG_ON_THE_HOST = {
    "no_first_barrier": ("__syncthreads(); // loaded", "", "expected"),
    "no_second_barrier": ("__syncthreads(); // used", "", "expected"),
    "race_in_reverse": ("float sum = 0;", "__shared__ float z; if (!x && !y) z = 0; float sum = z;", "nan"),
    "leaves_early": ("float sum = 0;", "float sum = 0; if (m >= p.M) return;", "__syncthreads"),
    "reads_beyond": ("m < p.M && k + x < p.K", "k + x < p.K", r"(?s)out of bounds: reads .* of a.*bugs\.cu:\d+"),
    "shared_overrun": ("float sum = 0;", "float sum = 0; (&a[0][0])[y * 8 + x + 1] = 0;", r"bugs\.cu:\d+"),
    "host_reads": ("{ kernel<<<", "{ p.M += *(volatile float *)p.a > 9; kernel<<<", "host code"),
    "hang": ("float sum = 0;", "float sum = 0; while (*(volatile int *)&p.K) {}", "no answer in 2 s"),
}


class PlantedBugs(Ladders):
    def plant(self, bugs):
        """One file, in which the correct version comes last: the others must not hide it."""
        kernels = {name: self.edit(TILED, old, new) for name, (old, new, _) in bugs.items()} | {"right": TILED}
        parts = [f'namespace v_{name} {{{text}VERSION("{name}", matmul, 0, "");\n}}' for name, text in kernels.items()]
        (self.folder / "bugs.cu").write_text("\n".join(["#include <cuda_fp16.h>", *parts]))
        return f"KERNEL={self.folder / 'bugs.cu'}"

    def assert_caught(self, bugs, *words):
        results = self.results(self.plant(bugs), *words, ok=False)
        self.assertEqual(results["matmul", "right"]["result"], "passed", self.said)
        for name, (_, _, pattern) in bugs.items():
            with self.subTest(name):
                self.assertEqual(results["matmul", name]["result"], "wrong")
                self.assertRegex(results["matmul", name]["reason"], pattern)
        return results

    def test_each_is_caught_on_the_host_and_its_command_repeats_it(self):
        results = self.assert_caught(WRONG_ANYWHERE | WRONG_ON_THE_HOST, HOST, "TIMEOUT=2", "SHAPE=4x4x4,9x11x21")
        self.assertEqual(results["matmul", "race_in_reverse"]["failure"]["thread_order"], "reverse")
        first = results["matmul", "nan"]
        again = self.results(HOST, *first["failure"]["command"].split()[2:], ok=False)
        self.assertEqual([version["reason"] for version in again.values()], [first["reason"]])

    @needs_gpu
    def test_each_is_caught_on_the_gpu(self):
        self.assert_caught(WRONG_ANYWHERE, "SHAPE=4x4x4,9x11x21")


class OwnKernel(Ladders):
    def test_each_template_passes_and_is_never_overwritten(self):
        for op in OPS:
            with self.subTest(op):
                kernel = f"KERNEL={self.folder / op}.cu"
                self.assertEqual(self.make("new", f"OP={op}", "NAME=mine", kernel).returncode, 0)
                self.assertEqual(list(self.results(HOST, kernel)), [(op, "mine")])
        self.assertIn("exists", self.make("new", "OP=relu", "NAME=other", kernel).stderr)

    def test_a_file_as_windows_saves_it_in_a_folder_with_spaces(self):
        path = self.folder / "week 3" / "Ann's kernel (2).cu"
        path.parent.mkdir()
        text = f'// Größe\n#include "../../mlpc/ops.cuh"\n#include <iostream>\n{TILED}VERSION("tiled", matmul, 0, "");'
        text = self.edit(text, "{ kernel<<<", '{ puts("wrong"); kernel\n<<<')
        path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        self.assertEqual(self.results(HOST, f"KERNEL={path}", "SHAPE=9x9x9")["matmul", "tiled"]["cases_passed"], 18)

    def test_a_grader_can_tell_the_failures_apart(self):
        good = f'{TILED}VERSION("mine", matmul, 0, "");'
        for text, result, pattern in (
            (self.edit(good, "float sum", "flaot sum"), "did_not_compile", r"mine\.cu:5:.*flaot"),
            (f"int absent();\nint x = absent();{good}", "did_not_compile", "absent"),
            (TILED, "did_not_compile", "VERSION"),
            (f"// Needs a GPU: magic.\n{good}", "skipped", "magic"),
        ):
            with self.subTest(pattern):
                (self.folder / "mine.cu").write_text(text)
                (version,) = self.results(HOST, f"KERNEL={self.folder / 'mine.cu'}", ok=False).values()
                self.assertEqual(version["result"], result)
                self.assertRegex(version["reason"], pattern)

    def test_a_skipped_version_that_was_asked_for_is_no_success(self):
        self.assertEqual(self.results(HOST, "OP=reduce", "NAME=cub", ok=False)["reduce", "cub"]["result"], "skipped")

    def test_bad_usage_gets_one_line(self):
        for words, pattern in (
            ("check OP=conv", "choose from matmul"),
            ("check OP=relu NAME=absent", "choose from naive"),
            ("check OP=matmul SHAPE=3x0x3", "MxNxK"),
            ("check KERNEL=absent.cu", "not a file"),
            ("bench", "needs a GPU"),
            ("new OP=relu NAME=naive", "already has"),
            ("ladder-docs JSON=Makefile", "whole run"),
        ):
            with self.subTest(words):
                self.assertRegex(self.make(HOST, *words.split()).stderr, rf"\Aerror: .*{pattern}.*\nmake")

    @needs_nvcc
    def test_sass_shows_registers_and_ptx(self):
        done = self.make("sass", "OP=relu", "NAME=float4")
        self.assertRegex(done.stdout, r"Used \d+ registers")
        self.assertIn("ld.global.v4", (ROOT / re.search(r"PTX: +(.*)", done.stdout)[1]).read_text())
        self.assertRegex(done.stdout + done.stderr, r"SASS: |error: no SASS without cuobjdump")


class BrokenNeighbour(Ladders):
    def test_it_stops_neither_the_ladder_nor_a_new_kernel(self):
        self.copy_project()
        self.assertEqual(self.make("new", "OP=relu", "NAME=mine").returncode, 0)
        (self.root / "dev/relu/02_grid_stride.cu").write_text('} oops VERSION("broken", f, 0, "");')
        results = self.results(HOST, "SANITIZE=", "OP=relu", "NAME=naive,broken,mine", ok=False)
        found = {name: version["result"] for (_, name), version in results.items()}
        self.assertEqual(found, {"naive": "passed", "broken": "did_not_compile", "mine": "passed"})

    @needs_nvcc
    def test_the_trainer_is_linked_again_when_the_versions_change(self):
        self.copy_project()
        shutil.rmtree(self.root / "dev/relu")
        (self.root / "dev/update").mkdir()
        for path in (self.root / "dev/update/01_first.cu", self.folder / "own.cu"):
            path.write_text(f'static void f(Update) {{}}\nVERSION("{path.stem}", f, 0, "");')
        (self.root / "train_mlp.cu").write_text(
            '#include "mlpc/ops.cuh"\nint main() { for (int i = 0; i < version_count; i++) puts(versions[i].name); }'
        )

        def linked(*words):
            done = self.make("train_mlp", "FETCH=0", "ARCH=75", "ZLIB=", *words)
            self.assertEqual(done.returncode, 0, done.stderr)
            return subprocess.check_output([self.root / "train_mlp"], text=True).split()

        self.assertEqual(linked(), ["01_first"])
        self.assertEqual(linked(f"KERNEL={self.folder / 'own.cu'}"), ["own"])
        self.assertEqual(linked(), ["01_first"])
        (self.root / "dev/update/01_first.cu").unlink()
        self.assertEqual(linked(), [])


class Tables(Case):
    def test_percentages_are_of_the_faster_cublas_and_meet_in_a_geometric_mean(self):
        def result(name, classic_us, wide_us):
            timings = [
                {"workload": case.workload, "shape": case.size, "layout": case.layout, "precision": "fp32", "us": us}
                for workload, us in (("classic", classic_us), ("wide", wide_us))
                for case in training_matmuls(workload)
            ]
            return {"op": "matmul", "name": name, "result": "passed", "timings": timings}

        results = [result("mine", 1, 8), result("cublas", 8, 4), result("cublaslt", 9, 8)]
        tables.compare_with_yardsticks(results)
        self.assertRegex(tables.matmul_summary(results), r"mine fp32 +\| +800 \| +50\.0 \| +200 \|")


@needs_gpu
class OnTheGpu(Ladders):
    def test_every_version_passes_or_needs_another_gpu(self):
        for key, version in self.results().items():
            self.assertTrue(version["result"] == "passed" or re.search(r"sm_\d+", version["reason"]), key)

    def test_bench_reports_times_and_resources(self):
        (version,) = self.results("OP=update", "NAME=float4", "SHAPE=classic", target="bench").values()
        (timing,) = version["timings"]
        self.assertEqual(timing["bytes"], 12 * 203530 + 4)
        for key in ("us", "percent", "registers", "blocks_per_sm"):
            self.assertGreater(timing[key], 0, key)


class InTheTrainer(Gpu):
    maxDiff = None

    def test_every_version_passes_the_trainers_check(self):
        write_data(self.data, train=40, test=8, size=(9, 11), classes=10)
        swaps = re.findall(r"^\w+=\w+", self.launch("--list-kernels").stdout, re.MULTILINE)
        self.assertGreater(len(swaps), len(list(ROOT.glob("dev/*/[0-9]*.cu"))))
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
