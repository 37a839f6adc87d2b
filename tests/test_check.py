"""--check passes on awkward shapes, and fails on planted bugs."""

import os
import subprocess

from tests.support import CAPABILITY, ROOT, Cpu, Gpu, Layers, Resident, on, write_data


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


@on(Cpu, Layers, Resident)
class Report:
    def test_the_loss_and_every_tensor_get_a_line(self):
        text = self.launch("--check --hidden 24").stdout
        for name in ("loss", "0.weight", "0.bias", "2.weight", "2.bias"):
            self.assertRegex(text, rf"(?m)^  {name} .*error .* ok$")


# Each bug replaces an expression when the environment's BUG is its number.
CPU_BUGS = {
    "ReLU passes every gradient": ("activations[i] > 0 ? gradient : 0", "gradient"),
    "smoothing is left out of the gradient": ("probs[j] - wanted", "probs[j] - (j == labels[i])"),
    "a bias gradient is 1 % off": ("in[(size_t)i * cols + j]", "1.01f * in[(size_t)i * cols + j]"),
    "the loss is NaN": ("labels[i] < 0 ? 0 : loss", "NAN"),
    "biases are not added": ("x[i * cols + j] += bias[j]", "0"),
    "the weight gradient misses an image": (
        "matmul_sparse(dw, dy, 1, N, x, N, K, B)",
        "matmul_sparse(dw, dy, 1, N, x, N, K, B - 1)",
    ),
}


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

    def test_planted_bugs_fail(self):
        source = (ROOT / "train_mlp_cpu.c").read_text()
        for number, (right, wrong) in enumerate(CPU_BUGS.values(), 1):
            source = self.edit(source, right, f'(atoi(getenv("BUG")) == {number} ? ({wrong}) : ({right}))')
        (self.folder / "planted.c").write_text(source)
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, "-w", f"-I{ROOT}", "planted.c", "-o", "planted", "-lm"], cwd=self.folder, check=True)
        planted = self.folder / "planted"
        self.assert_passes("--hidden 24", binary=planted, env={"BUG": "0"})
        for number, bug in enumerate(CPU_BUGS, 1):
            with self.subTest(bug):
                done = self.assert_refuses(
                    "--check --hidden 24", "checks failed", binary=planted, env={"BUG": str(number)}
                )
                self.assertIn("FAILED", done.stdout)


class GpuPlantedBugs(Gpu):
    def test_each_engine_fails(self):
        for engine in ("layers", "resident"):
            with self.subTest(engine):
                done = self.assert_refuses(f"--check --engine {engine}", "checks failed", binary="test/planted")
                self.assertRegex(done.stdout, r"0\.weight .*FAILED")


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


class ThisCard(Resident):
    limits = ""


class Sm75Limits(Resident):
    limits = "sm_75"


class Sm86Limits(Resident):
    limits = "sm_86"


@on(ThisCard, Sm75Limits, Sm86Limits)
class ResidentShapes(Checking):
    def assert_shapes_pass(self, *shapes):
        env = {"MLPC_GPU_LIMITS": self.limits} if self.limits else {}
        for hidden, batch in shapes:
            self.assert_passes(f"--hidden {hidden} --batch {batch}", env=env)

    def test_mnists_shapes_pass(self):
        self.write_mnist_sized_data()
        self.assert_shapes_pass((256, 32), (100, 7), (257, 33))
        if not self.limits and CAPABILITY >= 90:
            self.assert_shapes_pass((1024, 128), (1000, 100))

    def test_odd_shapes_pass(self):
        self.write_odd_data(classes=16)
        self.assert_shapes_pass((17, 1), (131, 67))
