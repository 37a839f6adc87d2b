"""Turn what a reader found into a data folder: number the classes, split off a test set, check, and write."""

from __future__ import annotations

import random
import shlex
from pathlib import Path

from . import idx, store
from .catalog import KNOWN
from .dataset import MAX_CLASSES, Images, natural
from .messages import DataError, warn

UNLABELLED = "unlabelled-images-idx3-ubyte"
TEST_FRACTION = 0.1


def number_classes(sets: list[Images]) -> list[str]:
    """Where the labels are names, replace them with their places in the sorted list of names, and return that list."""
    labels = {label for images in sets for label in images.labels or ()}
    if not any(isinstance(label, str) for label in labels):
        return []
    names = sorted({str(label) for label in labels}, key=lambda name: (natural(name), name))
    if len(names) > MAX_CLASSES:
        raise DataError(f"{sets[0].origin} has {len(names):,} class names; the limit is {MAX_CLASSES}")
    numbers = {name: k for k, name in enumerate(names)}
    for images in sets:
        images.labels = [numbers[str(label)] for label in images.labels or ()]
    return names


def split(images: Images, fraction: float) -> list[Images]:
    """Hold out a random test set: the same one every time. Both parts keep the source's order."""
    count = images.count
    if count < 2:
        raise DataError(f"{images.origin} has one image, too few to split; pass --test-fraction 0")
    held = set(random.Random(0).sample(range(count), min(max(1, round(count * fraction)), count - 1)))
    pixels, labels = (bytearray(), bytearray()), (bytearray(), bytearray())
    for k, label in enumerate(map(int, images.labels or ())):
        labels[k in held].append(label)
        pixels[k in held].extend(images.image(k))
    print(f"Held out {len(held):,} of {count:,} images at random as the test set (--test-fraction {fraction:g})")
    return [Images(images.origin, images.size, pixels[side], list(labels[side])) for side in (0, 1)]


def check_test_set(train: Images, test: Images) -> None:
    if train.size != test.size:
        sizes = [f"{images.size[1]}x{images.size[0]}" for images in (train, test)]
        raise DataError(f"the training images are {sizes[0]} but the test images {sizes[1]}; use files of the same set")
    seen = {hash(train.image(k)) for k in range(train.count)}  # 64 bits each: a chance match is negligible
    if shared := sum(hash(test.image(k)) in seen for k in range(test.count)):
        warn(f"train and test overlap: {shared:,} of the {test.count:,} test images are also training images")


def images_array(images: Images) -> idx.Array:
    return idx.Array((images.count, *images.size), images.pixels)


def convert(found: list[Images], out: Path | None, dataset: str | None, fraction: float | None) -> None:
    for images in found:
        classes = f"in {len(set(images.labels))} classes" if images.labels else "without labels"
        size = f"{images.size[1]}x{images.size[0]}"
        print(f"{images.origin}: {images.count:,} images of {size} {classes} ({'; '.join(images.notes)})")
    sets = [images for images in found if images.labels]
    unlabelled = [images for images in found if not images.labels]
    if len(sets) > 2 or len(unlabelled) > 1:
        raise DataError("that is more than a training set and a test set; point --from at one of them")

    names = number_classes(sets)
    if len(sets) == 2 and fraction is not None:
        warn("--test-fraction is not used, since the source has its own test set")
    if len(sets) == 1 and fraction != 0:
        sets = split(sets[0], fraction or TEST_FRACTION)
    if len(sets) == 2:
        check_test_set(*sets)

    arrays = {UNLABELLED: images_array(unlabelled[0])} if unlabelled else {}
    for images, (images_name, labels_name) in zip(sets, (idx.TRAIN, idx.TEST)):
        arrays[images_name] = images_array(images)
        arrays[labels_name] = idx.Array((images.count,), bytes(map(int, images.labels or ())))

    for key, known in KNOWN.items():
        if all(known.matches(name, arrays.get(name)) for name in reversed(idx.NAMES)):  # the smallest file first
            if dataset not in (None, key):
                raise DataError(f"these files are {known.title}; pass --dataset {key}")
            print(f"This is {known.title}: all four hashes are right")
            dataset, names = key, list(known.classes)

    folder = out or Path("data", dataset or "mnist")
    # A labelled set replaces the folder's as a whole, so that no test file or class name outlives its training set.
    old = [name for name in (*idx.NAMES, store.CLASSES) if sets and (folder / name).is_file()]
    differing = [n for n in old if n in idx.NAMES and store.read_if_sound(folder / n) not in (None, arrays.get(n))]
    if differing and not out:
        raise DataError(f"{folder} holds other data; choose a new folder with --out, or replace it with --out {folder}")
    store.write(folder, arrays, names)
    if differing:
        warn(f"replaced the data set that was in {folder}")
    for name in old:
        if name not in arrays and not (name == store.CLASSES and names):
            (folder / name).unlink()

    if sets:
        tests = f"{sets[1].count:,}" if sets[1:] else "no"
        print(f"Wrote {sets[0].count:,} training images and {tests} test images to {folder}")
        if names:
            print(f"Class names, from class 0 on, are in {folder / store.CLASSES}")
        print(f"Train on them with: ./train_mlp --data {shlex.quote(str(folder))}")
    if unlabelled:
        print(f"Wrote {unlabelled[0].count:,} unlabelled images to {folder / UNLABELLED}")
        print(f"Classify them with: ./train_mlp --load MODEL --predict {shlex.quote(str(folder / UNLABELLED))}")
