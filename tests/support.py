"""What the trainers' tests share: the programs, generated data, and the two file formats. It needs no NumPy."""

import fcntl
import functools
import importlib.util
import json
import math
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from array import array
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
BUILD = os.environ.get("BUILD", "build")
NVCC = os.environ.get("NVCC", shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"))


def compute_capability():
    """The first GPU's, as in 86; 0 without one."""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        return round(10 * float(subprocess.run(query, capture_output=True, text=True).stdout.split()[0]))
    except (OSError, IndexError, ValueError):
        return 0


CAPABILITY = compute_capability()
needs_nvcc = unittest.skipUnless(NVCC, "needs nvcc")
needs_gpu = unittest.skipUnless(NVCC and CAPABILITY >= 75, "needs a GPU and nvcc")


def needs(*modules):
    missing = [module for module in modules if not importlib.util.find_spec(module)]
    return unittest.skipIf(missing, f"needs the Python package {' and '.join(missing)}")


@functools.cache
def program(name):
    """The path of a program under BUILD. `make test` has built them all; a test run by itself builds what it uses."""
    if not os.environ.get("MLPC_PROGRAMS_BUILT") and not os.path.isabs(name):
        with open(ROOT / "Makefile") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(["make", "-s", f"BUILD={BUILD}", f"{BUILD}/{name}"], cwd=ROOT, check=True)
    return ROOT / BUILD / name


# ---- Data ----

TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"


def idx(shape, body=b"", kind=8):
    return struct.pack(f">HBB{len(shape)}I", 0, kind, len(shape), *shape) + bytes(body)


def write_data(folder, train=200, test=50, size=(8, 8), classes=4):
    """An easy data set: each class is a random pattern, with noise. The default leaves a short last batch of 8."""
    rng, pixels = random.Random(1), size[0] * size[1]
    patterns = [[rng.choice((0, 0, 128)) for _ in range(pixels)] for _ in range(classes)]
    folder.mkdir(parents=True, exist_ok=True)
    for count, images_name, labels_name in ((train, TRAIN_IMAGES, TRAIN_LABELS), (test, TEST_IMAGES, TEST_LABELS)):
        labels = [classes - 1 - i % classes for i in range(count)]
        images = (p + (noise >> 1) for label in labels for p, noise in zip(patterns[label], rng.randbytes(pixels)))
        (folder / images_name).write_bytes(idx((count, *size), images))
        (folder / labels_name).write_bytes(idx((count,), labels))
    return folder


def read_images(path):
    """A list of images, each a list of pixel / 255."""
    raw = path.read_bytes()
    _, height, width = struct.unpack_from(">3I", raw, 4)
    return [[grey / 255 for grey in raw[at : at + height * width]] for at in range(16, len(raw), height * width)]


# ---- Models: {name: (shape, values)} ----


def join_safetensors(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def split_safetensors(path):
    raw = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", raw)[0]
    return json.loads(raw[8:end]), raw[end:]


def read_model(path):
    header, data = split_safetensors(path)
    header.pop("__metadata__", None)
    return {name: (entry["shape"], array("f", data[slice(*entry["data_offsets"])])) for name, entry in header.items()}


def write_model(path, model):
    header, data = {}, b""
    for name, (shape, values) in model.items():
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += array("f", values).tobytes()
    path.write_bytes(join_safetensors(header, data))
    return path


def random_model(*widths):
    rng, model = random.Random(2), {}
    for layer, (inputs, outputs) in enumerate(zip(widths, widths[1:])):
        for name, shape in (("weight", [outputs, inputs]), ("bias", [outputs])):
            values = (rng.uniform(-1, 1) * math.sqrt(3 / inputs) for _ in range(math.prod(shape)))
            model[f"{2 * layer}.{name}"] = (shape, array("f", values))
    return model


def probabilities(model, x):
    """What a model file says about one image."""
    for layer in range(0, len(model), 2):
        weights, biases = model[f"{layer}.weight"][1], model[f"{layer}.bias"][1]
        x = [max(value, 0) for value in x] if layer else x
        x = [b + sum(w * v for w, v in zip(weights[n * len(x) :], x)) for n, b in enumerate(biases)]
    exponentials = [math.exp(logit - max(x)) for logit in x]
    return [value / sum(exponentials) for value in exponentials]


# ---- Test cases ----


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def edit(self, text, old, new):
        self.assertEqual(text.count(old), 1, f"the source should hold `{old}` once")
        return text.replace(old, new)


class Trainer(Case):
    """Runs one trainer in a folder of its own, whose data/mnist holds the default generated data."""

    binary, flags, engine = None, "", None
    optimizers = ("sgd", "momentum", "adam", "adamw")
    tolerance = 1e-3  # of the distance that the weights moved
    rounding = 1e-5  # of a probability or a loss

    def setUp(self):
        super().setUp()
        self.data = write_data(self.folder / "data" / "mnist")

    def command(self, arguments, binary=None):
        """`arguments` is a list, or a string to split at spaces. Another binary gets none of this trainer's flags."""
        words = arguments.split() if isinstance(arguments, str) else [str(word) for word in arguments]
        return [program(binary), *words] if binary else [program(self.binary), *self.flags.split(), *words]

    def launch(self, arguments="", code=0, binary=None, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120, **options}
        env = {**os.environ, "OMP_NUM_THREADS": "1", "ASAN_OPTIONS": "exitcode=99", **(env or {})}
        command = self.command(arguments, binary)
        done = subprocess.run(command, cwd=self.folder, env=env, text=True, errors="replace", **options)
        if code is not None:
            self.assertEqual(done.returncode, code, f"{arguments}\n{done.stdout}{done.stderr}")
        return done

    def results(self, arguments="", **options):
        lines = self.launch(f"{arguments} --json", **options).stdout.splitlines()
        return [json.loads(line, parse_constant=self.fail) for line in lines]

    def result(self, arguments="", **options):
        (only,) = self.results(arguments, **options)
        return only

    def outcome(self, arguments="", **options):
        """The part of a result that the same run must always repeat."""
        return repeatable(self.result(arguments, **options))

    def saved(self, arguments="", name="model.safetensors", **options):
        self.launch(f"{arguments} --save {name}", **options)
        return self.folder / name

    def predictions(self, arguments, **options):
        header, *rows = self.launch(arguments, **options).stdout.splitlines()
        self.assertEqual(header, "index,class,probability")
        self.assertEqual([int(row.split(",")[0]) for row in rows], list(range(len(rows))))
        return [(int(row.split(",")[1]), float(row.split(",")[2])) for row in rows]

    def assert_predicts(self, predictions, expected):
        """`expected` holds each image's probabilities. A near tie may go either way."""
        self.assertEqual(len(predictions), len(expected))
        for (chosen, probability), wanted in zip(predictions, expected):
            self.assertAlmostEqual(probability, wanted[chosen], delta=self.rounding)
            self.assertAlmostEqual(probability, max(wanted), delta=self.rounding)

    def assert_refuses(self, arguments, pattern, code=1, **options):
        done = self.launch(arguments, code, **options)
        self.assertRegex(done.stderr, r"\Aerror: [^\n]+\n\Z")
        self.assertRegex(done.stderr, pattern)
        return done

    def assert_moved_alike(self, start, got, wanted):
        self.assertEqual({name: got[name][0] for name in got}, {name: wanted[name][0] for name in wanted})
        for name in wanted:
            moved = math.dist(start[name][1], wanted[name][1])
            self.assertGreater(moved, 0, name)
            self.assertLessEqual(math.dist(got[name][1], wanted[name][1]) / moved, self.tolerance, name)


def repeatable(result):
    return {key: result[key] for key in ("steps", "train_loss", "test_loss", "test_correct", "test_total")}


class Cpu(Trainer):
    binary, engine = "test/sanitized", "cpu"


class CpuPlain(Cpu):
    flags, engine = "--engine plain", "plain"


class Host(Trainer):
    """The GPU trainer's plain engine, on the CPU's emulation of CUDA. It is slow, so keep its networks small."""

    binary, engine = "test/on_host", "plain"


@needs_gpu
class Gpu(Trainer):
    binary, tolerance, rounding = "train_mlp", 5e-2, 1e-2


class Plain(Gpu):
    flags, engine, tolerance, rounding = "--engine plain", "plain", 1e-3, 1e-5


class Layers(Gpu):
    flags, engine = "--engine layers", "layers"


class LayersFp32(Layers):
    flags, tolerance, rounding = "--engine layers --precision fp32", 1e-3, 1e-5


class Resident(Gpu):
    flags, engine = "--engine resident", "resident"


def on(*trainers):
    """Make a test class of a mixin for each trainer: Output becomes OutputOnCpu, OutputOnLayers and so on."""

    def register(mixin):
        for trainer in trainers:
            name = f"{mixin.__name__}On{trainer.__name__}"
            setattr(sys.modules[mixin.__module__], name, type(name, (mixin, trainer), {"__module__": mixin.__module__}))
        return mixin

    return register
