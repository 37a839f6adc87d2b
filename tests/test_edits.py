"""The trainers as a learner meets them: each builds alone, and an edit to one takes effect on every engine."""

import math
import os
import re
import shutil
import subprocess

from tests import edits
from tests.support import NVCC, ROOT, Case, Cpu, Gpu, Layers, Resident, needs_nvcc, on, read_model

RUN = "--hidden 40 --epochs 2 --lr 0.1"


class EditedCpu(Cpu):
    binary = "test/edited_cpu"


class EditedLayers(Layers):
    binary = "test/edited"


class EditedResident(Resident):
    binary = "test/edited"


@on(EditedCpu, EditedLayers, EditedResident)
class Edits:
    def train(self, arguments, edit=None):
        result = self.result(f"{RUN} {arguments} --save model", env=edits.environment(edit))
        return result, read_model(self.folder / "model")

    def assert_takes_effect(self, edit):
        start, unedited = self.train("--steps 0")[1], self.train("")[1]
        (result, got), wanted = self.train("", edit), self.train("--engine plain", edit)[1]
        changed = max(math.dist(wanted[n][1], unedited[n][1]) / math.dist(start[n][1], wanted[n][1]) for n in wanted)
        self.assertGreater(changed, 2 * self.tolerance)
        self.assert_moved_alike(start, got, wanted)
        return result

    def test_the_engine_follows_each_formula(self):
        for edit in edits.FORMULAS:
            with self.subTest(edit):
                self.assertEqual(self.assert_takes_effect(edit)["engine"], self.engine)

    def test_an_engine_that_cannot_see_an_edit_gives_way_and_says_so(self):
        edit = "the weight gradient misses an image"
        arguments = f"{RUN} --batch 4"  # so that the trial's few images fill the batch
        self.assertIn(f"the {self.engine} engine disagrees", self.launch(arguments, env=edits.environment(edit)).stderr)
        result = self.result(arguments, env=edits.environment(edit))
        self.assertEqual(result["engine"], "plain")
        self.assertIn(f"{self.engine} disagrees", result["engine_note"])


class EditedStructure(Gpu):
    binary = "test/edited"

    def test_a_changed_pass_runs_on_the_plain_engine(self):
        self.assertEqual(self.result(RUN, env=edits.environment("no biases"))["engine"], "plain")


class Alone(Case):
    def build(self, compiler, trainer, *flags):
        shutil.copytree(ROOT / "mlpc", self.folder / "mlpc")
        shutil.copy(ROOT / trainer, self.folder)
        subprocess.run([*compiler, "-O3", trainer, *flags], cwd=self.folder, check=True)

    def test_the_cpu_trainer_needs_only_mlpc(self):
        self.build(os.environ.get("CC", "cc").split(), "train_mlp_cpu.c", "-lm")
        said = subprocess.check_output(
            [self.folder / "a.out", "--data", ROOT / "tests/fixtures", "--epochs", "50"], text=True
        )
        self.assertRegex(said, r"engine +plain(?s:.*)6 / 6 test images")

    @needs_nvcc
    def test_the_gpu_trainer_needs_only_mlpc(self):
        host = ["-ccbin", os.environ["CCBIN"]] if os.environ.get("CCBIN") else []
        self.build([NVCC, *host], "train_mlp.cu", "-arch=sm_75", "-ldl")
        said = subprocess.check_output([self.folder / "a.out", "--list-kernels"], text=True)
        self.assertRegex(said, r"matmul=plain \*")

    def test_both_trainers_define_the_same_names_in_the_same_order(self):
        def names(file):
            found = re.findall(r"(?m)^(?:\w+ )*static [\w *]+?(\w+?)(?:_kernel)?\(", (ROOT / file).read_text())
            return list(dict.fromkeys(found))

        cpu, gpu = names("train_mlp_cpu.c"), names("train_mlp.cu")
        self.assertEqual([name for name in cpu if name not in gpu], ["flush_tiny", "free_network", "stop_trainer"])
        self.assertEqual([name for name in gpu if name in cpu], [name for name in cpu if name in gpu])
