"""The benchmarks' tables and failures, with a mock trainer and GPU; and the peers' training, on the CPU."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
import weakref
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from tools.bench import peers, plan, pool, stopwatch
from tools.bench.machine import Machine

TRAINER = """
import json, os, sys
flags = dict(zip(sys.argv, sys.argv[1:]))
for seed in map(int, flags["--sweep"].removeprefix("seed=").split(",")):
    us = seed**2 * (10 if os.environ.get("MLPC_GPU_LIMITS") == "sm_86" else 1)
    print(json.dumps({"us_per_step": us, "train_ms": seed, "precision": "fp16",
                      "test_accuracy": float(os.environ["ACCURACY"]) + seed / 1e4,
                      "engine": flags.get("--engine", "resident")}))
"""


class Commands(unittest.TestCase):
    def bench(self, module, *flags, accuracy=0.9):
        """Without site-packages, so that no peer is installed."""
        with tempfile.TemporaryDirectory() as folder:
            for name, source in (("trainer", TRAINER), ("nvidia-smi", "print('Mock GPU, 580.1, 9.0, 80000')")):
                Path(folder, name).write_text(f"#!{sys.executable} -S\n{source}")
                Path(folder, name).chmod(0o755)
            command = [sys.executable, "-S", "-m", f"tools.bench.{module}", "--trainer", f"{folder}/trainer", *flags]
            environment = {"PATH": folder + os.pathsep + os.defpath, "ACCURACY": str(accuracy)}
            return subprocess.run(command, env=environment, capture_output=True, text=True)

    def test_rows_are_medians_and_missing_peers_are_shown(self):
        done = self.bench("peers", "--sections", "gpu", "--workloads", "classic")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("Mock GPU", done.stdout)
        self.assertRegex(
            done.stdout, r"classic +\| +9.00 \(fp16, resident\) +\| +not installed \| +not installed \| +-"
        )
        self.assertRegex(done.stdout, r"layers +\| +9.00 \(fp16, layers\)")
        self.assertRegex(done.stdout, r"no clusters +\| +90.00")

    def test_a_trainer_that_learns_nothing_gets_no_time(self):
        done = self.bench("peers", "--sections", "gpu", "--workloads", "tiny", "--json", accuracy=0.1)
        self.assertEqual(done.returncode, 1)
        self.assertNotIn("us_per_step", json.loads(done.stdout)["gpu"][0]["ours"])

    def test_recipes_are_summed_up_over_fresh_seeds(self):
        with tempfile.TemporaryDirectory() as folder:
            done = self.bench("recipes", "--recipes", "99", "--seeds-99", "3", "--chart", f"{folder}/chart.svg")
            self.assertEqual(len(ElementTree.parse(f"{folder}/chart.svg").findall("{*}circle")), 1)
        self.assertRegex(done.stdout, r"mlp.c +\| +3 +\| +94.020 +\| +0.010 +\| +94.010 +\| +402.00")
        self.assertRegex(done.stdout, r"PyTorch +\| +not installed")

    def test_the_grid_is_drawn_with_both_engines(self):
        with tempfile.TemporaryDirectory() as folder:
            done = self.bench("peers", "--sections", "grid", "--chart", f"{folder}/chart.svg")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(len(ElementTree.parse(f"{folder}/chart.svg").findall("{*}circle")), 2 * len(plan.GRID))

    def test_twenty_shapes_are_drawn_and_no_worst_is_named_without_the_peers(self):
        done = self.bench("peers", "--sections", "drawn")
        self.assertEqual((done.returncode, done.stdout.count("| 784-")), (0, 20), done.stderr)
        self.assertNotIn("worst", done.stdout)

    def test_a_bad_flag_is_one_line(self):
        done = self.bench("recipes", "--seeds-98", "0")
        self.assertEqual((done.returncode, len(done.stderr.splitlines())), (2, 1))


class Verdicts(unittest.TestCase):
    def test_the_ratio_is_to_the_fastest_variant_of_the_fastest_peer(self):
        benchmark = peers.Benchmark(peers.parse([]), Machine("cpu", 2))
        times = {"scan": 30, "eager": 40, "compiled": 20}
        benchmark.outcomes = {v.title: {"us_per_step": times[v.mode]} for v in benchmark.variants}
        self.assertEqual(benchmark.row("deep", "deep", "cuda", {"us_per_step": 4})["speedup"], 5)

    def test_the_worst_row_is_known_only_when_all_are(self):
        rows = [{"speedup": speedup} for speedup in (2, 1.1, 3)]
        self.assertIs(peers.worst(rows), rows[1])
        self.assertIsNone(peers.worst([*rows, {"speedup": None}]))

    def test_a_peer_whose_loss_does_not_fall_gets_no_time(self):
        for after in (2.2, float("nan")):
            self.assertEqual(list(stopwatch.time_steps(lambda: None, 1, iter([2.3, after]).__next__)), ["error"])


@unittest.skipUnless(all(map(importlib.util.find_spec, ("torch", "jax"))), "needs PyTorch and JAX")
class Peers(unittest.TestCase):
    def test_a_graph_keeps_the_tensors_whose_addresses_it_holds(self):
        import torch

        from tools.bench.torch_mlp import graphed

        tensor = torch.ones(1)
        watched = weakref.ref(tensor)
        with mock.patch.multiple(torch.cuda, CUDAGraph=mock.DEFAULT, graph=mock.DEFAULT):
            replay = graphed(tensor.neg_, "cuda")
        del tensor
        self.assertIsNotNone(watched())
        del replay
        self.assertIsNone(watched())

    def test_each_activations_backward_pass_is_autograds(self):
        import torch

        from tools.bench.torch_mlp import Network

        x = torch.randn(5, 784, generator=torch.Generator().manual_seed(0))
        target = torch.eye(16)[:5]
        for activation in ("tanh", "gelu"):
            network = Network((8, 7), "fp32", "cpu", activation=activation)
            got = network.gradients(x, target)
            weights = [weight.requires_grad_() for weight in network.operands]
            wanted = torch.autograd.grad(-(target * network.forward(x)[-1].log_softmax(1)).sum(), weights)
            torch.testing.assert_close(got, list(wanted))

    def test_each_peer_trains(self):
        labels = bytes(i % 10 for i in range(640))
        pixels = b"".join(bytes(78 * label) + b"\xff" * 78 + bytes(706 - 78 * label) for label in labels)
        # `letters` has padded classes. The compiled step runs uncompiled here, which saves a minute.
        pairs = [
            (
                plan.Variant("JAX", workload, "tf32", "scan", unroll=2, device="cpu"),
                plan.Variant("PyTorch", workload, "fp32", mode, threads=1, device="cpu"),
            )
            for workload, mode in (("letters", "eager"), ("momentum", "compiled"), ("two", "compiled"))
        ]
        method = {"affine": 1, "elastic": 8, "fade": 0.5, "sharpen": 0.2, "basis": 40, "focus": True}
        recipe = plan.Recipe((64,), 64, 10, 1e-2, **method, mode="eager", device="cpu")
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TORCHDYNAMO_DISABLE="1"):
            for split in ("train", "t10k"):
                Path(folder, f"{split}-images-idx3-ubyte").write_bytes(bytes(16) + pixels)
                Path(folder, f"{split}-labels-idx1-ubyte").write_bytes(bytes(8) + labels)
            with mock.patch.object(plan.Variant, "process", property(lambda variant: variant.peer)):
                results = pool.run([*(variant for pair in pairs for variant in pair), recipe], Path(folder), 3)
        for jax, torch in pairs:
            self.assertLess(results[jax]["loss_after"], 0.5)
            self.assertAlmostEqual(results[jax]["loss_after"], results[torch]["loss_after"], delta=0.02)
        self.assertGreater(results[recipe]["runs"][0]["test_accuracy"], 0.95)
