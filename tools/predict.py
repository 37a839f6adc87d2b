"""Classify drawings: prepare each as MNIST's digits were, and let a trainer's --predict do the rest."""

from __future__ import annotations

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.prepro import idx, messages, store
from tools.prepro.dataset import MAX_CLASSES
from tools.prepro.messages import DataError

SHADES = " .:+#@"


def sketch(pixels: bytes, side: int) -> str:
    """An image as text. A character is twice as high as wide, so it covers two rows."""
    rows = [pixels[y * side : (y + 1) * side] for y in range(side)]
    shaded = (
        "".join(SHADES[(a + b) * len(SHADES) // 511] for a, b in zip(upper, lower))
        for upper, lower in zip(rows[::2], rows[1::2])
    )
    return "\n".join(f"  |{line}|" for line in shaded)


def classify(trainer: Path, model: Path, images: idx.Array) -> list[tuple[int, float]]:
    """(class, probability) of each image."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "drawings")
        store.write(path.parent, {path.name: images})
        command = [str(trainer.absolute()), f"--load={model}", f"--predict={path}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.replace(str(path), "the set of drawings").rpartition("error: ")[2].strip()
        raise DataError(reason or f"{trainer} failed with status {done.returncode}")
    return [(int(row["class"]), float(row["probability"])) for row in csv.DictReader(done.stdout.splitlines())]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.predict", description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, help="pictures of one digit each, of any size and colour")
    parser.add_argument("--model", type=Path, required=True, help="a file written by --save")
    parser.add_argument("--trainer", type=Path, default=Path("train_mlp_cpu"), help="default: %(default)s")
    parser.add_argument("--data", type=Path, default=Path("data/mnist"), help="its classes.txt names the classes")
    args = parser.parse_args()

    from tools.prepro.pictures import SIDE, prepare  # needs Pillow

    drawings = []
    for path in args.images:  # one bad file does not hold up the others
        try:
            drawings.append((path, prepare(path)))
        except (DataError, OSError) as error:
            print(messages.describe(error), file=sys.stderr)
    if drawings:
        images = idx.Array((len(drawings), SIDE, SIDE), b"".join(pixels for _, pixels in drawings))
        names = store.read_classes(args.data, MAX_CLASSES)
        for (path, pixels), (guess, probability) in zip(drawings, classify(args.trainer, args.model, images)):
            print(f"{path}: {names[guess]} (probability {probability:.3f})\n{sketch(pixels, SIDE)}")
    if len(drawings) < len(args.images):
        sys.exit(1)


if __name__ == "__main__":
    messages.run(main)
