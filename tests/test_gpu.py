"""What only the CUDA trainer has: agreement with the CPU, the choice of engine, and its reports."""

import os
import random
import re
import subprocess

from tests.support import (
    NVCC,
    ROOT,
    Gpu,
    Host,
    Layers,
    LayersFp32,
    Plain,
    Resident,
    Trainer,
    needs_nvcc,
    on,
    read_model,
    write_data,
)
from tests.test_cards import write_colour


class BesideTheCpu:
    def assert_follows_the_cpu(self, arguments, **options):
        with self.subTest(arguments):
            start = read_model(self.saved(f"{arguments} --steps 0", binary="train_mlp_cpu"))
            wanted = read_model(self.saved(arguments, binary="train_mlp_cpu"))
            self.assert_moved_alike(start, read_model(self.saved(arguments, **options)), wanted)


@on(Plain, LayersFp32, Layers, Resident)
class Sgd(BesideTheCpu):
    def test_two_epochs_of_mnists_shapes(self):
        write_data(self.data, train=150, size=(28, 28), classes=10)
        self.assert_follows_the_cpu("--epochs 2 --lr 0.05")
        self.assert_follows_the_cpu("--epochs 2 --lr 0.05 --hidden 300 --batch 50 --augment affine")

    def test_small_updates_are_not_rounded_away(self):
        self.assert_follows_the_cpu("--hidden 100 --epochs 2 --lr 1e-4")

    def test_elastic_distortion_of_oblong_images(self):
        write_data(self.data, size=(9, 13))
        self.assert_follows_the_cpu("--hidden 100 --epochs 2 --lr 0.1 --augment elastic")

    def test_faded_and_sharpened_distortion(self):
        self.assert_follows_the_cpu("--hidden 100 --epochs 2 --lr 0.1 --augment elastic --fade 1 --sharpen 0.6")


@on(Host, Plain, LayersFp32)
class OnePass(BesideTheCpu):
    RUN = "--hidden 5 --batch 4 --epochs 1 --lr 0.05 --sharpen 0.5 --augment elastic"

    def test_images_wider_than_a_warp_or_too_large_for_shared_memory(self):
        for size, basis in (((5, 35), 0), ((33, 7), 70), ((80, 81), 9)):
            write_data(self.data, train=6, test=2, size=size)
            self.assert_follows_the_cpu(f"{self.RUN} --basis {basis}")

    def test_colour_whether_or_not_four_inputs_span_two_channels(self):
        write_data(self.data, train=6, test=2)
        write_colour(self.data, lambda image: (image, image[::-1], image[5:] + image[:5]))
        for basis in (0, 12, 13):
            self.assert_follows_the_cpu(f"{self.RUN} --basis {basis}")

    def test_op_by_op_the_distortions_are_the_same(self):
        write_data(self.data, train=6, test=2, size=(9, 13))
        start, wanted = (read_model(self.saved(f"{self.RUN} {flags}")) for flags in ("--steps 0", ""))
        self.assert_moved_alike(start, read_model(self.saved(f"{self.RUN} --kernel blur=separable")), wanted)


class Optimizers(BesideTheCpu, LayersFp32):
    def test_each_optimizer_and_augmentation(self):
        write_data(self.data, size=(5, 7), classes=47)
        for optimizer, rate, augment in (
            ("sgd", 0.2, "elastic"),
            ("momentum", 0.03, "affine"),
            ("adamw", 0.003, "none"),
        ):
            flags = f"--optimizer {optimizer} --lr {rate} --augment {augment}"
            self.assert_follows_the_cpu(f"{flags} --hidden 37,19 --batch 23 --epochs 2 --warmup 3 --weight-decay 0.01")


class SmallerCards(BesideTheCpu, Resident):
    def test_two_epochs_without_clusters(self):
        write_data(self.data, train=150, size=(28, 28), classes=10)
        for limits in ("sm_75", "sm_86"):
            self.assert_follows_the_cpu("--epochs 2 --lr 0.05", env={"MLPC_GPU_LIMITS": limits})

    def test_47_classes_fit_a_t4(self):
        write_data(self.data, train=150, size=(28, 28), classes=47)
        self.assert_follows_the_cpu("--epochs 2 --lr 0.05", env={"MLPC_GPU_LIMITS": "sm_75"})


class TwoPassesInACluster(BesideTheCpu, Resident):
    def test_momentum_on_either_side_of_128_units(self):
        write_data(self.data, train=150, size=(28, 28), classes=10)
        for hidden, batch in ((128, 64), (129, 64), (61, 33)):
            self.assert_follows_the_cpu(f"--epochs 2 --lr 0.01 --optimizer momentum --hidden {hidden} --batch {batch}")


@on(LayersFp32, Layers)
class LongWork(BesideTheCpu):
    def test_sums_that_do_not_fit_in_a_t4s_shared_memory(self):
        write_data(self.data, train=460, size=(28, 28), classes=10)
        for shape in ("--hidden 256 --batch 230", "--hidden 450,333 --batch 128"):
            self.assert_follows_the_cpu(f"{shape} --epochs 1 --lr 0.05", env={"MLPC_GPU_LIMITS": "sm_75"})

    def test_an_epoch_whose_last_chunk_is_short(self):
        write_data(self.data, train=261)
        self.assert_follows_the_cpu("--hidden 40 --batch 2 --epochs 2 --lr 0.01 --activation tanh")


class ChoiceOfEngine(Gpu):
    def test_resident_is_the_default(self):
        for arguments in ("", "--optimizer adamw --weight-decay 0.1", "--hidden 64,32 --dropout 0.2", "--batch 129"):
            self.assertEqual(self.result(f"{arguments} --steps 1")["engine"], "resident", arguments)

    def test_layers_runs_where_resident_does_not_fit_and_says_why(self):
        unfit = ("--hidden 4096,4096", "--batch 4096", "--precision fp32", "--kernel relu=plain")
        notes = set()
        for arguments in unfit:
            with self.subTest(arguments):
                result = self.result(f"{arguments} --steps 1")
                self.assertEqual(result["engine"], "layers")
                self.assertIn("resident", result["engine_note"])
                notes.add(result["engine_note"])
        self.assertGreaterEqual(len(notes), 3)


class UnfitData(Gpu):
    def test_resident_cannot_be_forced_where_it_does_not_fit(self):
        self.assert_refuses("--engine resident --hidden 4096,4096", "resident has no room")
        write_data(self.data, train=80, classes=65)
        self.assert_refuses("--engine resident", "resident takes up to 64 classes")
        self.assertEqual(self.result("--steps 1")["engine"], "layers")


class BesideThePlainEngine:
    def assert_follows_the_plain_step(self, run, **options):
        with self.subTest(run, **options):
            start = read_model(self.saved(f"{run} --steps 0", binary="train_mlp_cpu"))
            wanted = read_model(self.saved(f"{run} --engine plain", binary="train_mlp"))
            self.assert_moved_alike(start, read_model(self.saved(run, **options)), wanted)


@on(Layers, Resident)
class DrawnRuns(BesideThePlainEngine):
    def test_seeded_shapes_optimizers_and_activations_follow_the_plain_step(self):
        for seed in range(10):
            draw = random.Random(seed)
            size = draw.choice(((28, 28), (32, 32), (draw.randint(3, 20), draw.randint(3, 20))))
            write_data(self.data, train=140, test=4, size=size, classes=draw.choice((10, draw.randint(2, 64))))
            hidden = ",".join(str(draw.randint(24, 200)) for _ in range(draw.randint(1, 2)))
            optimizer = draw.choice(self.optimizers)
            run = f"--hidden {hidden} --batch {draw.choice((draw.randint(8, 32), draw.randint(33, 100)))}"
            run += f" --optimizer {optimizer} --lr {1e-3 if 'adam' in optimizer else 0.02} --seed {seed} --epochs 2"
            # Adam takes a full stride for any gradient, so a sum that rounds across a kink parts two runs.
            kinked = () if "adam" in optimizer else ("relu", "leaky_relu")
            run += f" --activation {draw.choice((*kinked, 'tanh', 'sigmoid', 'gelu'))}"
            run += f" --dropout {draw.choice((0, 0.2))} --weight-decay {draw.choice((0, 0.01))}"
            self.assert_follows_the_plain_step(run, env={"MLPC_GPU_LIMITS": "sm_86"} if seed % 2 else {})


@on(Layers, LayersFp32)
class AfterCublas(BesideThePlainEngine):
    def test_padding_stays_out_of_the_sums_though_its_activations_are_not_0(self):
        run = "--hidden 901,2101 --batch 521 --epochs 2 --activation sigmoid --optimizer momentum --lr 0.01"
        for classes in (10, 251):  # with so many, cuBLAS makes the logits too
            write_data(self.data, train=1042, test=4, size=(27, 29), classes=classes)
            with self.subTest(classes=classes):
                self.assert_follows_the_plain_step(run, env={"MLPC_GPU_LIMITS": "sm_86"})


class LargeTiles(BesideThePlainEngine, Layers):
    def test_tiles_that_the_matrices_edges_cut_short(self):
        for batch, classes, network in (  # what each comes to with Hopper's 132 SMs:
            (601, 47, "--hidden 301,3401 --activation tanh --dropout 0.2"),  # 192x128 forward, ending in one box
            (841, 10, "--hidden 2101,901 --optimizer momentum"),  # 192x128 input gradient, and a block an SM to update
            (4101, 251, "--hidden 601 --activation gelu"),  # 64x128 for logits that are stored whole
        ):
            write_data(self.data, train=2 * batch, test=4, size=(27, 29), classes=classes)
            self.assert_follows_the_plain_step(f"{network} --batch {batch} --epochs 1 --lr 0.01")


@on(Host, Gpu)
class Swaps:
    def test_a_swap_that_a_run_would_not_use_is_refused(self):
        for arguments in ("--sweep augment=none,affine", "--augment none"):
            self.assert_refuses(f"{arguments} --kernel resample=bilinear", "only augmentation uses resample", code=2)
        self.assert_refuses("--jobs 2", "--jobs does nothing", code=2)

    def test_an_elastic_checkpoint_takes_a_swap_of_resample_by_its_old_name(self):
        self.launch("--hidden 8 --batch 8 --augment elastic --steps 1 --checkpoint state")
        result = self.result("--resume state --steps 2 --kernel resample=bilinear")
        self.assertEqual(result["augment"], "elastic")
        self.assertIn("resample=bilinear", result["engine_note"])


class Reports(Gpu):
    def test_profile_times_the_parts_of_a_step(self):
        for engine, row in (("layers", r"(, layer \d|updates) +\d+\.\d+$"), ("resident", r"[1-9]\d* +\d+ %$")):
            with self.subTest(engine):
                text = self.launch(f"--profile --engine {engine}").stdout
                self.assertGreaterEqual(len(re.findall(row, text, re.MULTILINE)), 3, text)
                self.assertNotRegex(text, r"\b(nan|inf)\b|correct")

    def test_profile_names_each_op_of_layers_once_and_in_order(self):
        forward, loss, update = "forward, layer 1", "softmax and crossentropy", "weight gradients and updates"
        for swap, ops in {
            "": ["forward and parts of the logits, layer 1", "loss and input gradient, layer 2", update],
            "--kernel matmul=cublaslt": [forward, "forward, layer 2", loss, "input gradient, layer 2", update],
            "--kernel update=plain": [
                *(forward, "forward, layer 2", loss),
                *("bias gradient, layer 2", "weight gradient, layer 2", "input gradient and activation, layer 2"),
                *("bias gradient, layer 1", "weight gradient, layer 1", "update"),
            ],
        }.items():
            with self.subTest(swap):
                text = self.launch(f"--profile --engine layers --hidden 32 {swap}").stdout
                table = text.partition("repeated alone in a graph")[2]
                self.assertEqual(re.findall(r"^(.+?) +\d+\.\d+$", table, re.MULTILINE), ops)

    def test_device_info_works_out_the_peaks_and_needs_no_data(self):
        text = self.launch("--device-info --data nowhere").stdout
        for pattern in (r"[1-9][\d.]* [GT]B/s", r"[1-9][\d.]* [GT]FLOP/s", "resident", "layers"):
            self.assertRegex(text, pattern)


@needs_nvcc
class WithoutAGpu(Trainer):
    binary = "train_mlp"

    def launch(self, *arguments, **options):
        return super().launch(*arguments, env={"CUDA_VISIBLE_DEVICES": ""}, **options)

    def test_training_exits_1_with_both_versions_and_the_cpu_command(self):
        said = self.assert_refuses("", "train_mlp_cpu").stderr
        self.assertRegex(said, "driver")
        self.assertRegex(said, r"1\d\.\d")

    def test_help_and_the_list_of_kernels_work(self):
        self.assertIn("--engine", self.launch("--help").stdout)
        rows = re.findall(r"(?m)^(\w+)=(\w+) (\*?) +(.+)", self.launch("--list-kernels").stdout)
        starred = "matmul=fused softmax=warp crossentropy=fused relu=plain reduce=columns"
        starred += " update=plain blur=separable resample=bilinear"
        self.assertEqual([f"{op}={name}" for op, name, star, _ in rows if star], starred.split())
        listed = {(op, name): summary for op, name, _, summary in rows}
        for op in {op for op, _ in listed}:
            for file in (ROOT / "dev" / op).glob("*.cu"):
                self.assertIn((op, re.search(r'VERSION\("(\w+)"', file.read_text())[1]), listed)
        self.assertRegex(listed["matmul", "wgmma"], "fp16.*Hopper")

    def test_bad_usage_comes_before_the_missing_gpu(self):
        for arguments in ("--engine turbo", "--precision fp8", "--kernel matmul", "--kernel matmul=absent"):
            with self.subTest(arguments):
                self.assert_refuses(arguments, re.split("[ =]", arguments)[-1], code=2)

    def test_a_swap_of_relu_is_refused_with_another_activation(self):
        self.assert_refuses("--activation tanh --kernel relu=naive", "does only ReLU", code=2)

    def test_errors_35_209_and_222_are_explained(self):
        source = '#include "mlpc/gpu.cuh"\nint main(int, char **argv) { CUDA_CHECK((cudaError_t)atoi(argv[1])); }\n'
        (self.folder / "errors.cu").write_text(source)
        host = ["-ccbin", os.environ["CCBIN"]] if os.environ.get("CCBIN") else []
        subprocess.run(
            [NVCC, *host, "-std=c++17", f"-I{ROOT}", "errors.cu", "-o", "errors"], cwd=self.folder, check=True
        )
        for number, pattern in (
            (35, "update the NVIDIA driver"),
            (209, "another GPU"),
            (222, "older than the toolkit"),
        ):
            self.assert_refuses([number], f"error {number}.*{pattern}", binary=self.folder / "errors")
