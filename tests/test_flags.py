"""The command line: what it takes, what it refuses, and the exit codes."""

import re

from tests.support import Cpu, Gpu, on, write_data

BAD_USAGE = {
    "--hiden 4": "unknown flag '--hiden'.*--help",
    "stray": "unknown flag 'stray'",
    "-x": "unknown flag",
    "--batch": "--batch needs a value",
    "--batch=": "--batch needs a value",
    "--save --json": "--save needs a value",
    "--json=1": "takes no value",
    "--batch 0": "from 1 to 65536, not '0'",
    "--batch 1.5": "whole number",
    "--batch 32x": "not '32x'",
    "--batch 99999999999999999999999": "whole number",
    "--epochs -1": "--epochs",
    "--seed 4294967297": "--seed",
    "--lr nan": "--lr",
    "--lr inf": "--lr",
    "--lr -0.1": "--lr",
    "--lr 0,1": "--lr",
    "--label-smoothing 1.01": "from 0 to 1",
    "--hidden 0": "--hidden",
    "--hidden 8,": "--hidden",
    "--hidden 8,,8": "--hidden",
    "--hidden " + ",".join(["2"] * 17): "at most 16 layers",
    "--optimizer lion": r"sgd\|momentum\|adam\|adamw, not 'lion'",
    "--activation swish": "relu.*gelu, not 'swish'",
    "--dropout 1": "--dropout",
    "--distortion 2": "--distortion does nothing.*--augment",
    "--distortion 1": "--distortion does nothing",
    "--fade 0.5 --augment none": "--fade does nothing",
    "--sharpen 1 --recipe 98": "--sharpen does nothing",
    "--sweep distortion=1,2": "--distortion does nothing",
    "--schedule line": "--schedule",
    "--recipe 100": "--recipe",
    "--fade 1.5": "--fade",
    "--sharpen -1": "--sharpen",
    "--load a --resume b": "do not go together",
    "--json --predict a": "do not go together",
    "--sweep lr=1 --save a": "do not go together",
    "--check --save a": "do not go together",
    "--sweep lr": "NAME=",
    "--sweep data=a,b": "NAME=",
    "--sweep lr=0.1,fast": "not 'fast'",
    "--sweep seed=3..1": "empty",
    "--sweep seed=1 --sweep seed=2": "twice",
    "--sweep seed=1..1000 --sweep batch=1..1000": "at most",
}

OVER_A_LIMIT = {
    "--val 200": "leaves none of the 200",
    "--hidden 65536,65536": "parameters, and the limit",
    "--hidden 65536 --batch 65536": "smaller batch",
}


@on(Cpu, Gpu)
class BadUsage:
    def test_senseless_flags_get_one_line_and_exit_2(self):
        for arguments, pattern in BAD_USAGE.items():
            with self.subTest(arguments):
                self.assertEqual(self.assert_refuses(arguments, pattern, code=2).stdout, "")

    def test_limits_are_stated(self):
        for arguments, pattern in OVER_A_LIMIT.items():
            with self.subTest(arguments):
                self.assert_refuses(arguments, pattern, code=2)
        write_data(self.data, train=3000, size=(1, 1))
        self.assert_refuses("--batch 1 --epochs 1000000", "steps", code=2)


@on(Cpu, Gpu)
class Flags:
    def test_help_lists_the_flags_with_defaults(self):
        text = self.launch("--help").stdout
        names = "data hidden batch epochs seed steps lr schedule warmup optimizer weight-decay label-smoothing augment"
        for name in f"{names} val recipe save load checkpoint resume predict sweep log json check".split():
            self.assertRegex(text, f"(?m)^  --{name} ")
        self.assertRegex(text, r"--batch .*default: 32")
        self.assertEqual("--precision" in text, self.binary == "train_mlp")
        self.assertEqual(self.launch("-h").stdout, text)

    def test_the_defaults(self):
        result = self.result()
        wanted = {"hidden": [256], "batch": 32, "epochs": 3, "optimizer": "sgd", "schedule": "linear", "lr": 0.8}
        wanted.update(label_smoothing=0.1, weight_decay=0, warmup=0, augment="none", steps=21, test_correct=50)
        self.assertEqual({key: result[key] for key in wanted}, wanted)

    def test_the_banners_settings_repeat_the_run(self):
        banner = self.launch("--hidden=9,7 --batch=12 --optimizer=momentum --save=first").stdout
        settings = re.search(r"(?m)^settings (.*\n.*)", banner)[1]
        self.assertEqual(self.saved(settings).read_bytes(), (self.folder / "first").read_bytes())

    def test_flags_override_a_recipe_on_either_side(self):
        recipe = re.search(r"(?m)^  best +(.*)", self.launch("--help").stdout)[1]
        result = self.result("--hidden 8 --recipe best --batch 7 --steps 1")
        self.assertEqual((result["hidden"], result["batch"]), ([8], 7))
        self.assertIn(f"--epochs {result['epochs']} ", recipe)


class CpuFlags(Cpu):
    def test_the_gpus_flags_point_to_the_other_trainer(self):
        for arguments in ("--engine layers", "--precision fp16", "--kernel matmul=naive"):
            self.assert_refuses(arguments, r"\./train_mlp", code=2)

    def test_the_default_rate_follows_batch_optimizer_and_data(self):
        for arguments, rate in (("--batch 8", 0.2), ("--optimizer momentum", 0.08), ("--optimizer adamw", 0.003)):
            self.assertEqual(self.result(f"{arguments} --steps 0")["lr"], rate)
        write_data(self.data, train=20, test=1, size=(64, 64))  # a squared norm of 4096 pixels x 0.077
        self.assertAlmostEqual(self.result("--steps 0 --hidden 4")["lr"], 0.8 * 75 / 315, delta=0.01)

    def test_layers_of_tanh_get_a_lower_rate_under_plain_sgd(self):
        for arguments, rate in (("8", 0.8), ("8,8", 0.4), ("8,8,8,8", 0.2), ("8,8 --optimizer momentum", 0.08)):
            self.assertEqual(self.result(f"--activation tanh --hidden {arguments} --steps 0")["lr"], rate)

    def test_a_recipes_rate_does_not_outlive_its_optimizer_depth_or_batch(self):
        def rates(arguments):
            return [(run["lr"], run["weight_decay"]) for run in self.results(f"--steps 0 --hidden 8 {arguments}")]

        write_data(self.data, train=30000, size=(2, 2))  # enough for a recipe to keep its batch
        own = self.result("--recipe 99 --steps 0 --hidden 8")
        rate, decay, batch = own["lr"], own["weight_decay"], own["batch"]
        other, half = {"adam": "adamw", "adamw": "adam"}[own["optimizer"]], float(f"{rate / 2:.3g}")
        swept = rates(f"--recipe 99 --val 0 --sweep optimizer=sgd,momentum,{other}")
        self.assertEqual(swept, [(0.8, 0), (0.08, 0), (rate, 0)])
        self.assertEqual(rates(f"--recipe 99 --optimizer {other} --lr 0.01"), [(0.01, 0)])
        self.assertEqual(rates("--recipe 99 --hidden 8,8,8,8"), [(half, decay)])
        self.assertEqual(rates("--recipe 99 --basis 0"), [(0.003, decay)])
        swept = rates(f"--recipe 99 --val 0 --sweep batch={batch // 4},{2 * batch}")
        self.assertEqual(swept, [(half, decay), (rate, decay)])
        self.assertEqual(rates("--recipe best --optimizer sgd"), [(0.8, 0)])

    def test_a_flag_that_only_some_runs_use_is_taken(self):
        self.assertEqual(len(self.results("--steps 1 --distortion 2 --sweep augment=none,affine")), 2)
        self.assertEqual(self.result("--steps 0 --hidden 8 --recipe 99 --augment none")["distortion"], 1)
        self.assertIn("--lr does nothing without training", self.launch("--epochs 0 --lr 1").stderr)

    def test_the_defaults_survive_one_changed_flag(self):
        for arguments in ("--batch 1", "--batch 100", "--batch 999", "--hidden 32,16", "--optimizer adamw"):
            with self.subTest(arguments):
                self.assertGreaterEqual(self.result(arguments, binary="train_mlp_cpu")["test_accuracy"], 0.9)
