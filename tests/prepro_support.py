"""What the tests of the data and model tools share: made-up images, IDX bytes, and a folder to run commands in."""

import os
import random
import shutil
import subprocess
import sys

from tests.support import ROOT, TEST_IMAGES, TEST_LABELS, TRAIN_IMAGES, TRAIN_LABELS, Case, idx

NAMES = (TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS)
OFFLINE = {"MNIST_MIRRORS": "", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "no_proxy": "*", "OMP_NUM_THREADS": "1"}


def examples(count, side=6, seed=0):
    """(images, labels): noise inside a black border, as bytes."""
    rng = random.Random(seed)
    inside = [0 < k // side < side - 1 and 0 < k % side < side - 1 for k in range(side * side)]
    images = [bytes(rng.randrange(256) * lit for lit in inside) for _ in range(count)]
    images[0] = images[0][: side + 1] + b"\xff" + images[0][side + 2 :]  # so that the range is the whole of 0..255
    return images, bytes((3 + 7 * k) % 10 for k in range(count))


def idx_pair(images, labels, side=6):
    return [idx((len(images), side, side), b"".join(images)), idx((len(labels),), labels)]


def idx_files(side=6, seed=0):
    """A small data set: standard name -> file contents."""
    return dict(zip(NAMES, idx_pair(*examples(30, side, seed), side) + idx_pair(*examples(12, side, seed + 1), side)))


def strokes(count, seed):
    """A 28x28 task that the drawing tests can draw too: class 0 is an upright bar, 1 a level one, 2 a diagonal."""
    rng = random.Random(seed)
    labels = bytes(k % 3 for k in range(count))
    images = []
    for label in labels:
        middle, half = 14 + rng.uniform(-1, 1), rng.uniform(1, 2)
        distances = ((x, y, x - y + 14)[label] - middle for y in range(28) for x in range(28))
        inside = (4 <= x < 24 and 4 <= y < 24 for y in range(28) for x in range(28))
        images.append(bytes(rng.randrange(200, 256) * (abs(d) < half and lit) for d, lit in zip(distances, inside)))
    return images, labels


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()} if folder.exists() else {}


class FolderTest(Case):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "out"

    def put(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def command(self, *words, status=0, **options):
        words = [str(word) for word in words]
        env = {**os.environ, **OFFLINE, "MAKEFLAGS": ""}
        done = subprocess.run(words, cwd=self.folder, env=env, capture_output=True, text=True, timeout=120, **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def script(self, name, *args, **options):
        return self.command(sys.executable, ROOT / name, *args, **options)

    def convert(self, source, *args, **options):
        return self.script("prepro_mnist.py", "--from", source, "--out", self.out, *args, **options)

    def assert_one_error(self, done, *words):
        self.assertRegex(done.stderr, r"\Aerror: [^\n]+\n\Z")
        for word in words:
            self.assertIn(word, done.stderr)

    def assert_refused(self, source, *words, args=(), **options):
        before = contents(self.out)
        self.assert_one_error(self.convert(source, *args, status=1, **options), *words)
        self.assertEqual(contents(self.out), before)

    def assert_train(self, images, labels):
        """The output is these 6x6 images, in order, and nothing else."""
        self.assertEqual(contents(self.out), dict(zip(NAMES, idx_pair(images, labels))))


class ProjectTest(FolderTest):
    """The folder is a copy of the project, with the strokes as its data set."""

    def setUp(self):
        super().setUp()
        for name in ("mlpc", "tools"):
            shutil.copytree(ROOT / name, self.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("Makefile", "train_mlp_cpu.c", "prepro_mnist.py"):
            shutil.copy(ROOT / name, self.folder)
        for name, data in zip(NAMES, idx_pair(*strokes(90, 0), 28) + idx_pair(*strokes(30, 1), 28)):
            self.put(f"data/mnist/{name}", data)

    def make(self, *args, **options):
        return self.command("make", "-s", "NVCC=", f"PYTHON={sys.executable}", *args, **options)
