"""Whole programs on the emulator: what they print, and what is said of their faults."""

import os
import platform
import resource
import shutil
import subprocess
import sys
import unittest

from tests.checker_support import Ladders
from tests.support import ROOT


class Emulated(Ladders):
    """Each class builds one program of tests/emulator/, whose argument chooses a case."""

    name = ""

    def setUp(self):
        super().setUp()
        self.program = f"{self.build}/test/emulator/{self.name}"
        done = self.make(self.program, "NVCC=")
        self.assertEqual(done.returncode, 0, done.stderr)

    def start(self, case, code=0, limit=None, **variables):
        def impose():
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

        done = subprocess.run(
            [ROOT / self.program, case],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            preexec_fn=impose if limit else None,
        )
        self.assertEqual(done.returncode, code, done.stderr)
        return done

    def assert_prints(self, cases):
        for case, text in cases.items():
            with self.subTest(case):
                done = self.start(case)
                self.assertEqual((done.stdout, done.stderr), (f"{text}\n", ""))

    def assert_faults(self, cases):
        for case, pattern in cases.items():
            with self.subTest(case):
                self.assertRegex(self.start(case, code=1).stderr, f"(?s)error: .*{pattern}")


class Streams(Emulated):
    name = "streams"

    def test_work_that_is_ordered_or_apart_raises_no_alarm(self):
        self.assert_prints({"none": "65 2 3 7 8"})

    def test_a_race_names_both_sides(self):
        self.assert_faults(
            {
                "memset": "a memset writes it in the default stream\n  bump reads it in stream 1",
                "copy": r"fill writes it in stream 1\n  a copy reads it in the default stream\nat .*streams.cu:\d+",
                "kernels": r"element 0 of x:\n  fill writes it in stream 1\n  copy reads it in stream 2, at .*cu:8",
                "overwrite": "copy reads it in stream 1\n  bump writes it in stream 2",
                "values": "fill writes it in stream 1\n  fill writes it in stream 2",
                "early_event": "race between streams",
                "source": "writes element 3 of pinned while an asynchronous copy may still be reading",
                "other_stream": "reads element 2 of managed while fill may still be writing",
            }
        )

    def test_captures_are_refused_with_cudas_codes(self):
        for case, first in {
            "default": "Implicit",
            "copy": "Implicit",
            "wait": "Unsupported",
            "malloc": "Unsupported",
            "outside": "Isolation",
        }.items():
            with self.subTest(case):
                done = self.start(f"capture_{case}")
                self.assertEqual(done.stdout, f"cudaErrorStreamCapture{first} cudaErrorStreamCaptureInvalidated\n")
                self.assertRegex(done.stderr, r"warning: .*captur.*\nat .*streams.cu:\d+")
        self.assertEqual(self.start("capture_unjoined").stdout, "cudaSuccess cudaErrorStreamCaptureUnjoined\n")

    def test_it_says_once_that_a_time_is_no_gpus(self):
        self.assertRegex(self.start("time").stderr, r"\Anote: cudaEventElapsedTime .* GPU's\n\Z")
        self.assert_faults({"unrecorded": "an event that was never recorded"})


class Calls(Emulated):
    name = "calls"

    def test_right_uses_raise_no_alarm(self):
        self.assert_prints({"attributes": "256 256 64 4", "symbols": "9 3 11", "own_stream": "8", "references": "7"})

    def test_they_return_cudas_codes(self):
        for case, code in {
            "time": "cudaSuccess",
            "time_after_copy": "cudaSuccess",
            "time_too_soon": "cudaErrorNotReady",
            "time_disabled": "cudaErrorInvalidResourceHandle",
            "symbol_address": "cudaErrorInvalidSymbol",
            "symbol_allocated": "cudaErrorInvalidSymbol",
            "symbol_copied": "cudaErrorInvalidValue",
            "free_pinned": "cudaErrorInvalidValue",
            "free_host": "cudaSuccess",
            "free_host_managed": "cudaErrorInvalidValue",
            "reset_afresh": "cudaSuccess",
            "reset_copy": "cudaErrorInvalidValue",
            "reset_free": "cudaErrorInvalidValue",
            "narrow_pitch": "cudaErrorInvalidPitchValue",
        }.items():
            with self.subTest(case):
                done = self.start(case)
                self.assertEqual(done.stdout, f"{code}\n")
                self.assertEqual("at tests/emulator/calls.cu:" in done.stderr, code != "cudaSuccess", done.stderr)

    def test_what_would_crash_a_gpu_program_is_named(self):
        self.assert_faults(
            {
                "symbol_passed": "argument 2 is the name table.*cudaGetSymbolAddress",
                "constant_written": "write_constant.*writes to the input both",
                "host_reference": "count.*reads what is not device memory",
                "two_threads": "race between streams",
                "destroyed_stream": "stream was never created, or has been destroyed\nat .*calls.cu",
                "no_stream": "stream was never created",
                "reset_kernel": "freed",
                "symbol_written": "writes table, which in host code is not.*cudaMemcpyToSymbol",
                "initializer_read": "reads factor, which in host code is not.*cudaMemcpyFromSymbol",
                "initializer_copied": "source is the name table",
                "symbol_filled": "destination is the name table",
                "managed_too_soon": "reads total while add may still be writing",
                "time_destroyed": "event was never created, or has been destroyed",
            }
        )

    @unittest.skipUnless(platform.machine() == "x86_64", "only x86 traps a division by 0")
    def test_a_division_by_zero_names_its_thread(self):
        self.assert_faults({"by_zero": r"divide, thread \(0,0,0\).*divides an integer by 0"})

    def test_the_host_may_read_a_device_variable_only_while_it_is_zero(self):
        done = self.start("symbol_read", code=1)
        self.assertEqual(done.stdout, "0")
        self.assertIn("use cudaMemcpyFromSymbol", done.stderr)

    def test_only_device_code_has_cuda_arch_and_lines_keep_their_numbers(self):
        self.assert_prints({"passes": "2 4 2, 1 1 1"})
        lines = (ROOT / "tests/emulator/calls.cu").read_text().splitlines()
        line = 1 + next(number for number, text in enumerate(lines) if "the line of no_event" in text)
        self.assert_faults({"no_event": f"event was never created.*\nat tests/emulator/calls.cu:{line}\n"})

    def test_an_undefined_result_draws_one_warning(self):
        for case, text in {"unset_bins": "element 0 of bins, which no thread has", "wide_shift": "by 32 bits"}.items():
            with self.subTest(case):
                self.assertRegex(self.start(case).stderr, f"\\Awarning: .*{text}.*\nat .*\n\\Z")

    def test_what_it_cannot_judge_needs_a_gpu(self):
        self.assertIn("reference parameter", self.start("deduced_reference", code=77).stderr)
        self.assertIn("symbol that is a template", self.start("symbol_template", code=77).stderr)


class LongProgram(Emulated):
    name = "long_program"

    def test_the_bits_are_the_same_checked_or_not_and_on_any_number_of_cores(self):
        checked = self.start("none", MLPC_CHECK="all")
        self.assertEqual(checked.stderr, "")
        for cores in ("1", "2", "7"):
            done = self.start("none", MLPC_CORES=cores)
            self.assertEqual(done.stdout, checked.stdout)
            self.assertRegex(done.stderr, r"\Anote: .*first and last blocks.* of spin.*\nnote: .*unchecked.*\n\Z")

    def test_faults_are_still_found(self):
        self.assert_faults(
            {
                "last_block": r"race in spin.*block \(95,0,0\) writes",
                "new_kernel": "race in late_race",
                "late_address": "spin.*bad address.*MLPC_CHECK=all",
            }
        )

    @unittest.skipUnless(sys.platform == "linux", "only Linux enforces ulimit -v")
    def test_it_fits_a_shared_servers_limit_and_does_not_blame_the_program_for_a_lower_one(self):
        self.start("none", limit=8000000 << 10, MLPC_CORES="16")
        self.assertRegex(self.start("none", code=79, limit=200 << 20).stderr, "the emulator failed.*ulimit -v")


class Signals(Emulated):
    name = "signals"

    def test_a_handler_that_interrupts_a_kernel_is_host_code(self):
        for call in ("signal", "sigaction"):
            with self.subTest(call):
                self.assertEqual(self.start(call).stdout, "1 1\n")


class Features(Emulated):
    name = "features"

    def test_they_print_what_a_gpu_does(self):
        saturated = (
            f"{2**31 - 1} {2**32 - 1} {2**63 - 1} {2**64 - 1}\n{-(2**31)} 0 -3000000000 0\n-1 0 -1 0\n"
            f"{2**31 - 1} 3000000000 3000000000 3000000000\n"
        )
        self.assert_prints(
            {
                "wmma": "0 0 0 0 0 0 0\n0 65",
                "stage": "0 64",
                "hand_over": "0 33",
                "grid": "192 131",
                "by_address": "123 65",
                "children": "8128 65",
                "convert": f"{saturated}1e+30 65",
            }
        )

    def test_a_copy_that_is_not_waited_for_has_not_arrived(self):
        self.assertRegex(self.start("no_wait").stdout, "0 -?nan")

    def test_faults_get_the_advice_that_fits(self):
        self.assert_faults(
            {
                "half_a_warp": "all 32 lanes",
                "no_barrier": "race in stage",
                "early_arrival": "race in hand_over",
                "one_grid_barrier": "race in rotate",
                "too_many_blocks": "100000 blocks that must all run at once",
                "not_cooperative": "cudaLaunchCooperativeKernel",
                "lose_update": "updates get lost: use atomicAdd",
                "lose_maximum": "updates get lost: use atomic",
                "needs_barrier": r"Put __syncthreads\(\) between",
                "barrier_in_branch": "move it out of the branch",
                "host_function": "a host function is launched",
                "unwritten": "element 32 of a copy of fresh, which was never written",
            }
        )

    def test_a_refused_call_is_named_by_its_line(self):
        lines = (ROOT / "tests/emulator/features.cu").read_text().splitlines()
        line = 1 + next(number for number, text in enumerate(lines) if "bad_memset" in text)
        self.assert_faults({"bad_memset": f"not device memory\nat tests/emulator/features.cu:{line}\n"})

    def test_padding_that_is_copied_back_is_only_a_warning(self):
        self.assertRegex(self.start("padding").stderr, r"\Awarning: 128 of the 256 bytes .* never written")

    def test_a_large_array_fits_a_shared_servers_limit(self):
        self.start("large", limit=8000000 << 10 if sys.platform == "linux" else None)

    def test_allocation_ends_at_a_stated_cap(self):
        self.assertIn("over 4 GB", self.start("endless", code=77).stderr)


TILE = """__global__ void twice(int *x) {
    __shared__ int tile[64];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int doubled = 2 * i;
    tile[threadIdx.x] = doubled;
    __syncthreads();
    x[i] = tile[63 - threadIdx.x];
}
int main() {
    int *x;
    cudaMalloc(&x, 200 * sizeof(int));
    twice<<<4, 64>>>(x);
}
"""


@unittest.skipUnless(shutil.which("gdb"), "needs gdb")
class Debugging(Ladders):
    def test_gdb_stops_on_one_thread_shows_its_variables_and_stops_at_a_fault(self):
        emucc, *runtime = (f"{self.build}/emulator/{name}" for name in ("emucc", "runtime.o", "variables.o"))
        self.assertEqual(self.make(emucc, *runtime).returncode, 0)
        program = self.folder / "tile"
        subprocess.check_call([emucc, "-g", "-c", self.write("tile.cu", TILE), "-o", f"{program}.o"], cwd=ROOT)
        subprocess.check_call(["c++", *runtime, f"{program}.o", "-o", program, "-pthread", "-ldl"], cwd=ROOT)
        commands = ["break tile.cu:7 if threadIdx.x == 5 && blockIdx.x == 2", "run", "print threadIdx"]
        commands += ["print doubled", "print tile[1]", "continue", "backtrace"]
        words = [word for command in commands for word in ("-ex", command)]
        done = subprocess.run(["gdb", "-nx", "-batch", *words, program], capture_output=True, text=True)
        self.assertIn("$1 = {x = 5, y = 0, z = 0}\n$2 = 266\n$3 = 258\n", done.stdout, done.stderr)
        self.assertRegex(done.stdout, r"(?s)SIGTRAP.* in twice .*tile.cu:7")
