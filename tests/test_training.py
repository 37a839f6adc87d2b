"""The arithmetic of training, against NumPy and PyTorch; its randomness; and augmentation."""

import csv
import math
import statistics

from tests.support import (
    TRAIN_IMAGES,
    Cpu,
    CpuPlain,
    Host,
    Layers,
    LayersFp32,
    Plain,
    Resident,
    needs,
    on,
    random_model,
    read_model,
    write_data,
    write_model,
)

RATES = {"sgd": 0.2, "momentum": 0.03, "adam": 0.003, "adamw": 0.003}


class FromGivenWeights:
    def trained(self, arguments, *hidden):
        start = random_model(64, *hidden, 4)
        write_model(self.folder / "start", start)
        result = self.result(f"--load start --save end {arguments}")
        return start, read_model(self.folder / "end"), result


@on(Cpu, CpuPlain, Plain, LayersFp32, Resident)
@needs("numpy")
class AgainstNumpy(FromGivenWeights):
    def assert_matches(self, arguments, *hidden):
        from tests import reference

        with self.subTest(arguments):
            start, got, result = self.trained(arguments, *hidden)
            wanted, loss = reference.train(self.data, start, result)
            self.assert_moved_alike(start, got, wanted)
            self.assertAlmostEqual(result["train_loss"], loss, delta=self.rounding)

    def test_schedules_warm_up_and_smoothing(self):
        self.assert_matches("--lr 0.2 --epochs 2 --schedule linear --label-smoothing 0", 24)
        self.assert_matches("--lr 0.2 --epochs 2 --schedule cosine --warmup 5 --seed 7 --steps 11", 24)
        self.assert_matches("--lr 0.1 --epochs 1 --schedule constant --batch 7 --label-smoothing 0.3", 37)

    def test_a_short_batch_is_divided_by_the_full_size(self):
        write_data(self.data, train=37)
        self.assert_matches("--lr 0.2 --epochs 2 --schedule constant", 24)
        self.assert_matches("--lr 0.2 --epochs 2 --schedule constant --batch 128", 24)

    def test_each_optimizer(self):
        for optimizer, rate in RATES.items():
            self.assert_matches(f"--optimizer {optimizer} --lr {rate} --epochs 2 --weight-decay 0.05", 19, 11)

    def test_each_activation_with_dropout(self):
        for activation in ("relu", "leaky_relu", "tanh", "sigmoid", "gelu"):
            self.assert_matches(f"--activation {activation} --dropout 0.25 --lr 0.2 --epochs 1", 19, 11)


@needs("numpy")
class OnTheHost(FromGivenWeights, Host):
    assert_matches = AgainstNumpy.assert_matches

    def test_a_few_steps_of_the_gpus_plain_engine(self):
        write_data(self.data, train=21, test=5)
        self.assert_matches("--lr 0.2 --epochs 2 --batch 8", 19)
        self.assert_matches("--optimizer adam --activation gelu --dropout 0.25 --epochs 1 --batch 8", 9, 7)


@on(Cpu, Plain)
@needs("numpy", "torch")
class AgainstPytorch(FromGivenWeights):
    def test_ten_steps_of_each_optimizer_and_activation(self):
        import torch

        from tests import reference

        f = torch.nn.functional
        optimizers = {
            "sgd": lambda params: torch.optim.SGD(params, weight_decay=0.05),
            "momentum": lambda params: torch.optim.SGD(params, momentum=0.9, weight_decay=0.05),
            "adam": lambda params: torch.optim.Adam(params, weight_decay=0.05),
            "adamw": lambda params: torch.optim.AdamW(params, weight_decay=0.05),
        }
        runs = [(name, "relu", 0) for name in optimizers]
        runs += [("sgd", "leaky_relu", 0), ("sgd", "tanh", 0.5), ("momentum", "sigmoid", 0), ("adam", "gelu", 0.1)]
        for name, activation, dropout in runs:
            arguments = f"--optimizer {name} --lr {RATES[name]} --activation {activation} --dropout {dropout}"
            with self.subTest(arguments):
                start, got, result = self.trained(f"{arguments} --weight-decay 0.05 --steps 10", 19)
                problem = reference.Problem(self.data, result)
                params = [torch.tensor(p, requires_grad=True) for p in problem.centred(start)]
                optimizer = optimizers[name](params)
                for step, (_, rate, x, labels) in enumerate(problem.steps()):
                    hidden = getattr(f, activation)(f.linear(torch.tensor(x), *params[:2]))
                    hidden = hidden * torch.tensor(reference.dropout_scales(result, step, 0, tuple(hidden.shape)))
                    logits = f.linear(hidden, *params[2:])
                    loss = f.cross_entropy(logits, torch.tensor(labels), label_smoothing=0.1, reduction="sum")
                    optimizer.param_groups[0]["lr"] = rate
                    optimizer.zero_grad()
                    (loss / 32).backward()
                    optimizer.step()
                self.assert_moved_alike(start, got, problem.folded([p.detach().numpy() for p in params], start))


@on(Cpu, Layers, Resident)
class Randomness:
    def test_a_seed_decides_every_bit(self):
        first, again, other = (self.saved(f"--hidden 40 --augment elastic --seed {s}").read_bytes() for s in (5, 5, 6))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_distortions_are_fresh_each_epoch_and_spare_the_test_set(self):
        # With no learning, a loss changes only if the images do.
        seen = {}
        for augment in ("none", "affine", "elastic"):
            self.launch(f"--hidden 24 --lr 0 --augment {augment} --log log.csv")
            rows = list(csv.DictReader((self.folder / "log.csv").read_text().splitlines()))
            losses = sorted(float(row["train_loss"]) for row in rows)
            self.assertEqual(min(b - a for a, b in zip(losses, losses[1:])) > 1e-5, augment != "none", losses)
            seen[augment] = (losses[0], {row["test_loss"] for row in rows})
        self.assertEqual(len({loss for loss, _ in seen.values()}), 3)
        self.assertEqual(len(set.union(*(test_losses for _, test_losses in seen.values()))), 1)


@on(Cpu, Layers, Resident)
class Easing:
    """With no learning, the last epoch's loss shows which images it was given."""

    def loss(self, arguments):
        return self.result(f"--hidden 24 --lr 0 {arguments}")["train_loss"]

    def test_fade_falls_with_the_cube_of_the_epochs_done(self):
        for augment in ("affine", "elastic"):
            run = f"--epochs 4 --augment {augment} --distortion"
            self.assertEqual(self.loss(f"{run} 2 --fade 0.5"), self.loss(f"{run} {2 * (1 - 0.5 * (3 / 4) ** 3)}"))
            self.assertNotEqual(self.loss(f"{run} 2 --fade 0.5"), self.loss(f"{run} 2"))

    def test_sharpen_stretches_grey_about_the_middle_and_clips(self):
        self.launch("--hidden 24 --lr 0.2 --save model")
        run = "--load model --epochs 1"
        plain, sharpened = self.loss(run), self.loss(f"{run} --augment affine --distortion 0 --sharpen 2")
        raw = (self.data / TRAIN_IMAGES).read_bytes()
        (self.data / TRAIN_IMAGES).write_bytes(raw[:16] + bytes(min(255, max(0, 3 * g - 255)) for g in raw[16:]))
        self.assertAlmostEqual(sharpened, self.loss(run), delta=2e-3)
        self.assertNotAlmostEqual(sharpened, plain, delta=2e-2)


class CpuRandomness(Cpu):
    def test_first_weights_are_uniform_within_the_bound(self):
        model = read_model(self.saved("--hidden 300 --steps 0"))
        for name, fan_in in (("0.weight", 64), ("2.weight", 300)):
            scaled = [value / math.sqrt(3 / fan_in) for value in model[name][1]]
            self.assertAlmostEqual(max(map(abs, scaled)), 0.995, delta=0.0051)
            self.assertAlmostEqual(statistics.fmean(scaled), 0, delta=0.05)
            self.assertAlmostEqual(statistics.pvariance(scaled), 1 / 3, delta=0.03)

    def test_no_distortion_is_no_augmentation(self):
        write_data(self.data, size=(5, 7))
        start, plain = (read_model(self.saved(f"--hidden 24 {arguments}")) for arguments in ("--steps 0", ""))
        self.assert_moved_alike(start, read_model(self.saved("--hidden 24 --augment elastic --distortion 0")), plain)

    def test_the_thread_count_changes_no_bit(self):
        write_data(self.data, train=100, size=(28, 28))  # large enough for every loop to be shared
        arguments = "--hidden 150,50 --optimizer adamw --augment elastic --steps 4"
        waiting = {"OMP_WAIT_POLICY": "passive"}
        files = {
            self.saved(arguments, binary="train_mlp_cpu", env={"OMP_NUM_THREADS": threads, **waiting}).read_bytes()
            for threads in "1237"
        }
        self.assertEqual(len(files), 1)

    def test_a_build_without_openmp_trains_alike(self):
        start, wanted = (read_model(self.saved(f"--hidden 24 {arguments}")) for arguments in ("--steps 0", "--lr 0.2"))
        self.assert_moved_alike(start, read_model(self.saved("--hidden 24 --lr 0.2", binary="test/bare")), wanted)
