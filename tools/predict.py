"""Classify pictures: prepare each as the model's training set was, and let a trainer's --predict do the rest."""

from __future__ import annotations

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.prepro import classes, idx, messages, model_card, preview, store
from tools.prepro.dataset import MAX_CLASSES
from tools.prepro.messages import DataError

SKETCH = 28  # characters across


def classify(trainer: Path, model: Path, images: idx.Array) -> list[tuple[int, float]]:
    """(class, probability) of each image."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "drawings")
        store.write(path.parent, {path.name: images})
        command = [str(trainer.absolute()), f"--load={model}", f"--predict={path}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.replace(str(path), "the set of pictures").rpartition("error: ")[2].strip()
        raise DataError(reason or f"{trainer} failed with status {done.returncode}")
    return [(int(row["class"]), float(row["probability"])) for row in csv.DictReader(done.stdout.splitlines())]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.predict", description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, help="picture files, of any size and colour")
    parser.add_argument("--model", type=Path, required=True, help="a file written by --save")
    parser.add_argument("--trainer", type=Path, default=Path("train_mlp_cpu"), help="default: %(default)s")
    parser.add_argument(
        "--data", type=Path, default=Path("data/mnist"), help="names the classes, if the model does not"
    )
    args = parser.parse_args()

    from tools.prepro import pictures  # needs Pillow and NumPy

    card = model_card.read(args.model, args.data)
    prepared = []
    for path in args.images:  # one bad file does not hold up the others
        try:
            prepared.append((path, *pictures.as_trained(path, card.shape, card.preparation)))
        except (DataError, OSError) as error:
            print(messages.describe(error), file=sys.stderr)
    if prepared:
        shape = card.shape if card.shape[0] > 1 else card.shape[1:]
        images = idx.Array((len(prepared), *shape), b"".join(pixels for _, pixels, _ in prepared))
        names = classes.padded(card.classes, MAX_CLASSES)
        for (path, pixels, remark), (guess, probability) in zip(prepared, classify(args.trainer, args.model, images)):
            messages.say(f"{path}: {names[guess]} (probability {probability:.3f}){remark and '; '}{remark}")
            for line in preview.sketch(pixels, card.shape, SKETCH):
                print(f"  |{line}|")
    if len(prepared) < len(args.images):
        sys.exit(1)


if __name__ == "__main__":
    messages.run(main)
