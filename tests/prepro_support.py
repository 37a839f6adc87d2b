"""What the tests of the data and model tools share: made-up images, IDX bytes, and a folder to run commands in."""

import importlib.util
import os
import random
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
OFFLINE = {"MNIST_MIRRORS": "", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "no_proxy": "*", "OMP_NUM_THREADS": "1"}


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return unittest.skipIf(missing, f"needs {', '.join(missing)}")


def examples(count, side=6, seed=0):
    """(images, labels): noise inside a black border, as bytes."""
    rng = random.Random(seed)
    inside = [0 < k // side < side - 1 and 0 < k % side < side - 1 for k in range(side * side)]
    images = [bytes(rng.randrange(256) * lit for lit in inside) for _ in range(count)]
    return images, bytes((3 + 7 * k) % 10 for k in range(count))


def idx_bytes(shape, data, kind=8):
    return struct.pack(f">HBB{len(shape)}I", 0, kind, len(shape), *shape) + data


def idx_pair(images, labels, side=6):
    return [idx_bytes((len(images), side, side), b"".join(images)), idx_bytes((len(labels),), labels)]


def idx_files(side=6, seed=0):
    """A small data set: standard name -> file contents."""
    return dict(zip(NAMES, idx_pair(*examples(30, side, seed), side) + idx_pair(*examples(12, side, seed + 1), side)))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()} if folder.exists() else {}


class FolderTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "out"

    def put(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def command(self, *words, status=0, **options):
        words = [str(word) for word in words]
        env = {**os.environ, **OFFLINE}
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
