"""From `make dist` to programs that get their data and train outside the checkout."""

import os
import re
import shutil
import subprocess
import unittest

from tests.support import ROOT, Case, write_data


@unittest.skipUnless(shutil.which("git"), "needs git")
class Installing(Case):
    def shell(self, command, folder, code=0):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "MNIST_MIRRORS": "", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, shell=True, cwd=self.folder / folder, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, code, f"{command}\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def test_the_archive_installs_trains_and_uninstalls(self):
        clone, prefix = self.folder / "clone", self.folder / "my prefix"
        for name in ("mlpc", "tools"):
            shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("Makefile", "LICENSE", "train_mlp_cpu.c", "prepro_mnist.py"):
            shutil.copy(ROOT / name, clone)
        self.shell("git init && git add . && git -c user.name=test -c user.email=test@localhost commit -m all", "clone")
        self.shell("make dist && tar -xzf build/mlp.c.tar.gz -C ..", "clone")
        self.assertIn("git clone", self.shell("make dist", "mlp.c", code=2))
        self.shell("make install NVCC= DEBUG=1 'PREFIX=~/my prefix'", "mlp.c")
        shutil.rmtree(self.folder / "mlp.c")

        write_data(self.folder / "elsewhere" / "downloads")
        trainer = f"'{prefix}/bin/train_mlp_cpu' --hidden 16"
        remedy = re.search("run `(.*?)`", self.shell(trainer, "elsewhere", code=1))[1]
        self.shell(f"PATH='{prefix}/bin':$PATH; {remedy} --from downloads --out data/mnist", "elsewhere")
        self.assertIn("50 / 50", self.shell(trainer, "elsewhere"))

        (prefix / "bin" / "other").touch()
        self.shell("make uninstall 'PREFIX=~/my prefix'", "clone")
        self.assertEqual(sorted(path.name for path in prefix.rglob("*")), ["bin", "other", "share"])
