"""--check passes on awkward shapes, and fails on planted bugs."""

import types

from tests import edits
from tests.support import CAPABILITY, Cpu, CpuPlain, Host, Layers, Plain, Resident, on, write_data


class Checking:
    def assert_passes(self, arguments, **options):
        with self.subTest(arguments):
            result = self.result(f"--check {arguments}", **options)
            self.assertEqual((result["passed"], result["failed"], result["engine"]), (True, 0, self.engine))
            self.assertGreaterEqual(result["checks"], 5)  # the loss and four tensors
            self.assertLessEqual(result["worst_error_over_tolerance"], 1)

    def write_odd_data(self, classes):
        write_data(self.data, train=150, size=(5, 7), classes=classes)

    def write_mnist_sized_data(self, train=150):
        write_data(self.data, train=train, test=10, size=(28, 28), classes=10)


@on(Cpu, Host, Plain, Layers, Resident)
class Report:
    def test_the_loss_and_every_tensor_get_a_line(self):
        text = self.launch("--check --hidden 24").stdout
        for name in ("loss", "0.weight", "0.bias", "2.weight", "2.bias"):
            self.assertRegex(text, rf"(?m)^  {name} .*error .* ok$")


@on(Cpu, CpuPlain, Host, Plain, Layers, Resident)
class WhatPeopleChange(Checking):
    def test_each_activation_dropout_and_adam_pass(self):
        write_data(self.data, train=14)
        for activation in ("leaky_relu", "tanh", "sigmoid", "gelu"):
            self.assert_passes(f"--hidden 19 --batch 14 --activation {activation}")
        self.assert_passes("--hidden 19,11 --batch 14 --dropout 0.3 --optimizer adam --weight-decay 0.1")

    def test_a_layer_of_one_unit_passes(self):
        write_data(self.data, train=8)
        self.assert_passes("--hidden 17,1,33 --batch 8")

    def test_a_model_with_next_to_no_loss_passes(self):
        self.launch("--hidden 16 --epochs 300 --label-smoothing 0 --save model", binary="train_mlp_cpu")
        self.assertLess(self.result("--load model --epochs 0 --label-smoothing 0")["test_loss"], 1e-3)
        self.assert_passes("--load model --label-smoothing 0 --seed 5 --batch 8")


class CpuCheck(Checking, Cpu):
    def test_awkward_shapes_pass(self):
        self.write_odd_data(classes=47)
        for arguments in ("--hidden 17 --batch 1", "--hidden 31,16,25 --batch 7", "--hidden 6,15 --augment elastic"):
            self.assert_passes(arguments)
        self.assert_passes("--hidden 97 --label-smoothing 0")

    def test_the_matmuls_are_exact_around_every_block_size(self):
        for threads in "13":
            env = {"OMP_NUM_THREADS": threads, "OMP_WAIT_POLICY": "passive"}
            self.assertEqual(self.launch(binary="test/cpu_matmuls", env=env).stdout, "300 of 300 right\n")


class PlantedInCpu(CpuPlain):
    binary = "test/edited/bugs/build/train_mlp_cpu"


class PlantedInPlain(Plain):  # test_edits.py plants one in the fast engines
    binary = "test/edited/bugs/build/train_mlp"


@on(PlantedInCpu, PlantedInPlain)
class Bugs(Checking):
    def test_each_is_found(self):
        arguments = "--hidden 24 --dropout 0.25"
        self.assert_passes(arguments, env=edits.environment())
        for bug in edits.BUGS:
            with self.subTest(bug):
                done = self.assert_refuses(f"--check {arguments}", "checks failed", env=edits.environment(bug))
                self.assertIn("FAILED", done.stdout)


class Fp32(Layers):
    flags, oldest = "--engine layers --precision fp32", 75


class Tf32(Layers):
    flags, oldest = "--engine layers --precision tf32", 80


class Fp16(Layers):
    flags, oldest = "--engine layers --precision fp16", 75


class Bf16(Layers):
    flags, oldest = "--engine layers --precision bf16", 80


@on(Fp32, Tf32, Fp16, Bf16)
class LayersShapes(Checking):
    def setUp(self):
        if self.oldest > CAPABILITY:
            self.skipTest(f"needs sm_{self.oldest}")
        super().setUp()

    def test_odd_shapes_pass(self):
        self.write_odd_data(classes=47)
        for arguments in ("--hidden 17 --batch 1", "--hidden 131,64,33 --batch 67", "--hidden 257 --batch 200"):
            self.assert_passes(arguments)

    def test_mnists_shapes_and_one_large_enough_for_cublas_pass(self):
        self.write_mnist_sized_data(train=520)
        self.assert_passes("--hidden 256 --batch 32")
        self.assert_passes("--hidden 1024,1024 --batch 512")

    def test_odd_widths_that_are_padded_for_cublas_pass(self):
        write_data(self.data, train=525, test=10, size=(27, 29), classes=10)
        self.assert_passes("--hidden 1001,701 --batch 521", env={"MLPC_GPU_LIMITS": "sm_86"})


class ThisCard(Resident):
    env = None


class Sm75Limits(Resident):
    env = types.MappingProxyType({"MLPC_GPU_LIMITS": "sm_75"})


class Sm86Limits(Resident):
    env = types.MappingProxyType({"MLPC_GPU_LIMITS": "sm_86"})


@on(ThisCard, Sm75Limits, Sm86Limits)
class ResidentShapes(Checking):
    def assert_shapes_pass(self, *shapes):
        for hidden, batch in shapes:
            self.assert_passes(f"--hidden {hidden} --batch {batch}", env=self.env)

    def test_mnists_shapes_pass(self):
        self.write_mnist_sized_data()
        self.assert_shapes_pass((256, 32), (100, 7), (257, 33), (500, 70), (600, 128))

    def test_large_shapes_pass_wherever_they_fit(self):
        self.write_mnist_sized_data(train=520)
        fitting = [
            (hidden, batch)
            for hidden, batch in ((512, 32), (1024, 128), (1000, 100), ("512,512", 128), ("256,128", 64), (64, 512))
            if self.result(f"--hidden {hidden} --batch {batch} --steps 0", binary="train_mlp", env=self.env)["engine"]
            == "resident"
        ]
        self.assertTrue(fitting)
        self.assert_shapes_pass(*fitting)

    def test_odd_shapes_pass(self):
        self.write_odd_data(classes=16)
        self.assert_shapes_pass((17, 1), (131, 67))
        self.write_odd_data(classes=47)
        self.assert_shapes_pass((200, 31), ("33,65", 45))
        if not self.env and CAPABILITY >= 80:  # a T4 has too little shared memory
            self.write_odd_data(classes=64)
            self.assert_shapes_pass((250, 31), ("33,65", 129))


class ResidentOnTheHost(Cpu):
    def test_seeded_shapes_plans_and_settings_follow_the_cpu(self):
        done = self.launch("general 0 8", binary="test/resident_on_host", env={"MLPC_SHUFFLE": "1"}, timeout=600)
        self.assertEqual(done.stdout, "8 of 8 right\n")

    def test_each_one_layer_variant_follows_the_cpu_in_whatever_order_its_warps_run(self):
        done = self.launch("shallow 0 10", binary="test/resident_on_host", env={"MLPC_SHUFFLE": "1"}, timeout=600)
        self.assertEqual(done.stdout, "10 of 10 right\n")
