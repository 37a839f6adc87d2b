"""The nccl engine, with real ranks: on one GPU, and on the CPU's emulation of CUDA, where MPI stands in for NCCL."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
import unittest

from tests.optional import found_by_make
from tests.support import (
    CAPABILITY,
    TEST_IMAGES,
    Trainer,
    needs_gpu,
    program,
    random_model,
    read_model,
    repeatable,
    write_data,
    write_model,
)

# Open MPI wants leave to run as root, as containers do, and on more ranks than cores. All traffic stays on loopback.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm_rsh_agent": "",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "HYDRA_IFACE": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
}
# NCCL refuses two ranks on one GPU of one host, so each rank names a host of its own. $RANK in a flag is the rank.
EACH_RANK = "RANK=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; export NCCL_HOSTID=rank$RANK; "
SEEN = 'echo $$ >pid$RANK; exec "$0" {}'
# A shell outlives the rank, so the launcher does not notice its end, as under srun.
UNSEEN = '"$0" {} & echo $! >pid$RANK; wait $!; [ $RANK = 0 ] || sleep 60; exit 1'
# 70 images: the short last batch has 6, so that every other rank's share of it is all padding.
EVERYTHING = "--hidden 9,7 --batch 16 --epochs 2 --lr 0.1 --optimizer momentum --dropout 0.2 --augment affine"
ENDLESS = "--hidden 8 --epochs 1000000 --log log.csv"

needs_mpi = unittest.skipUnless(shutil.which("mpirun") and found_by_make("MPI"), "needs mpirun and MPI's headers")


class Ranks(Trainer):
    flags, ranks, script = "--precision fp32", 2, SEEN

    def setUp(self):
        super().setUp()
        write_data(self.data, train=70, test=20)

    def command(self, arguments, binary=None):
        if not self.ranks:
            return super().command(arguments)
        script = EACH_RANK + self.script.format(f"{self.flags} {arguments}")
        return ["mpirun", "-n", str(self.ranks), "sh", "-c", script, program(self.binary)]

    def launch(self, arguments="", code=0, ranks=2, env=None):
        """With 0 ranks there is no mpirun."""
        self.ranks = ranks
        return super().launch(arguments, code, env={**ENVIRONMENT, **(env or {})}, stdin=subprocess.DEVNULL)

    def signal_rank(self, rank, number, arguments, **env):
        """Sends the signal once training is under way. Returns the job's exit code and its errors."""
        command, env = self.command(f"--engine nccl {ENDLESS} {arguments}"), {**os.environ, **ENVIRONMENT, **env}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self.folder, env=env, text=True, **streams) as job:
            try:
                log, deadline = self.folder / "log.csv", time.monotonic() + 60
                while job.poll() is None and time.monotonic() < deadline:
                    if log.exists() and log.read_text().count("\n") > 1:  # the header comes before any step
                        break
                    time.sleep(0.02)
                pid = int((self.folder / f"pid{rank}").read_text())
                with contextlib.suppress(ProcessLookupError):  # then the job's errors say why
                    os.kill(pid, number)
                errors = job.communicate(timeout=60)[1]
            finally:
                job.terminate()
        return job.returncode, errors


class Agreement:
    def test_two_ranks_train_as_one_gpu_does(self):
        start = read_model(write_model(self.folder / "start", random_model(64, 9, 7, 4)))
        alone = self.result(f"--engine plain {EVERYTHING} --load start --save alone", ranks=0)
        shared = self.result(f"--engine nccl {EVERYTHING} --load start --save shared$RANK --log log$RANK")
        self.assertEqual((shared["engine"], shared["steps"]), ("nccl", 10))
        self.assertIn("2 ranks with 8 images", shared["engine_note"])
        self.assertAlmostEqual(shared["train_loss"], alone["train_loss"], delta=1e-4)
        self.assert_moved_alike(start, read_model(self.folder / "shared0"), read_model(self.folder / "alone"))
        self.assertEqual(sorted(path.name for path in self.folder.glob("[sl][ho]*")), ["log0", "shared0"])

    def test_they_draw_the_images_that_one_gpu_does(self):
        for batch in (8, 36):  # five rounds an epoch, and two
            run = f"--hidden 9 --batch {batch} --lr 0.3 --focus"
            alone, shared = self.result(f"--engine plain {run}", ranks=0), self.result(f"--engine nccl {run}")
            self.assertAlmostEqual(shared["train_loss"], alone["train_loss"], delta=1e-4)


class Resuming:
    def test_a_resumed_run_ends_with_the_same_bits(self):
        whole = self.result(f"--engine nccl {EVERYTHING}")
        self.launch(f"--engine nccl {EVERYTHING} --steps 3 --checkpoint state")
        resumed = self.result("--resume state")
        self.assertEqual((resumed["engine"], resumed["weights_hash"]), ("nccl", whole["weights_hash"]))
        self.assertEqual(repeatable(resumed), repeatable(whole))


class Losing:
    def test_a_rank_that_dies_ends_the_others_with_a_message(self):
        self.script = UNSEEN
        code, errors = self.signal_rank(1, signal.SIGKILL, "--save model", MLPC_RANK_TIMEOUT=self.patience)
        self.assertNotEqual(code, 0)
        self.assertGreater((self.folder / "log.csv").stat().st_size, 0, errors)
        self.assertRegex(errors, r"error: (NCCL failed: \w|rank 0 has waited \d+ s .*; look for one that died)")
        self.assertFalse((self.folder / "model").exists())


@needs_mpi
class OnHost(Ranks):
    binary, patience = "test/nccl_on_host", "3"


@needs_gpu
@needs_mpi
@unittest.skipUnless(CAPABILITY and found_by_make("NCCL"), "needs NCCL")
class OnGpu(Ranks):
    binary, patience = "test/nccl", "15"


class TrainingOnHost(Agreement, Resuming, OnHost):
    def test_three_ranks_pass_the_check_against_the_cpu(self):
        result = self.result("--engine nccl --hidden 24 --batch 12 --dropout 0.3 --optimizer adam --check", ranks=3)
        self.assertEqual((result["passed"], result["engine"]), (True, "nccl"))

    def test_a_basis_is_the_same_on_every_rank(self):
        self.assertTrue(self.result("--engine nccl --hidden 8 --basis 16 --augment affine --check")["passed"])

    def test_only_rank_0_prints(self):
        done = self.launch(f"--engine nccl --hidden 8 --steps 1 --lr 0 --predict data/mnist/{TEST_IMAGES}")
        self.assertEqual(len(done.stdout.splitlines()), 1 + 20)
        lines = [line for line in done.stderr.splitlines() if line]
        self.assertEqual(len(lines), len(set(lines)), done.stderr)
        self.assertIn("nccl, fp32", done.stderr)

    def test_a_sweep_is_shared_out_unless_the_ranks_train_together(self):
        sweep = "--hidden 8 --steps 1 --sweep seed=1..3"
        for engine in ("plain", "nccl"):
            found = sorted((result["seed"], result["engine"]) for result in self.results(f"--engine {engine} {sweep}"))
            self.assertEqual(found, [(1, engine), (2, engine), (3, engine)])


class TroubleOnHost(Losing, OnHost):
    def test_a_rank_that_hangs_ends_the_others_with_a_message(self):
        code, errors = self.signal_rank(1, signal.SIGSTOP, "", MLPC_RANK_TIMEOUT=self.patience)
        self.assertNotEqual(code, 0)
        self.assertRegex(errors, "error: rank 0 has waited .*MLPC_RANK_TIMEOUT")

    def test_a_signal_to_any_rank_stops_all_at_one_step_with_a_checkpoint(self):
        code, errors = self.signal_rank(1, signal.SIGTERM, "--checkpoint state")
        self.assertNotEqual(code, 0)
        self.assertEqual(errors.count("go on with --resume state"), 1, errors)
        self.assertNotIn("error:", errors)
        step = int(errors.split("stopped at step ")[1].split(";")[0])
        self.assertEqual(self.result(f"--resume state --steps {step + 1}")["steps"], step + 1)

    def test_ranks_whose_weights_differ_are_caught(self):
        done = self.launch("--engine nccl --hidden 8 --steps 1 --seed $RANK --save model", code=1)
        self.assertIn("error: the ranks' weights differ", done.stderr)
        self.assertFalse((self.folder / "model").exists())

    def test_mistakes_in_the_command_are_named(self):
        self.assertRegex(self.launch("--engine nccl --batch 33", code=2).stderr, "error: 2 ranks .*--batch 34")
        self.assert_refuses("--engine nccl --profile", "--profile (times one GPU|is about a GPU)", 2, ranks=0)
        self.assert_refuses("--engine nccl", "MLPC_RANK_TIMEOUT", 2, ranks=0, env={"MLPC_RANK_TIMEOUT": "soon"})


class AgreementOnGpu(Agreement, OnGpu):
    pass


class ChecksOnGpu(OnGpu):
    flags = "--engine nccl --check"

    def test_large_layers_in_fp16_and_the_step_op_by_op(self):
        write_data(self.data, train=512)
        for arguments in ("--hidden 1024,1030 --batch 512 --optimizer adamw", "--hidden 24 --kernel update=plain"):
            result = self.result(arguments)
            self.assertEqual((result["passed"], result["engine"], result["precision"]), (True, "nccl", "fp16"))


class ResumingOnGpu(Resuming, OnGpu):
    pass


class LosingOnGpu(Losing, OnGpu):
    pass
