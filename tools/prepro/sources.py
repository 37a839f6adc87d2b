"""Recognise what --from points at, and hand it to its reader."""

from __future__ import annotations

import zipfile
from pathlib import Path

from . import from_csv, from_idx, idx
from .dataset import Hints, Images, role, visible
from .messages import DataError

PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}
TABLES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".npz")
REFUSALS = {
    b"\x80": "a pickle, which can run code when loaded; if you trust it, load it and write it out with numpy.savez",
    b"PAR1": "a Parquet file; export it with one column a pixel, using pandas.read_parquet(...).to_csv(...)",
    b"\x93NUMPY": "a lone NumPy array; save images and labels together, with numpy.savez(file, x_train=x, y_train=y)",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """The visible files at any depth. Links to folders are followed, unless they lead back up."""
    real = folder.resolve()
    if real in above:
        return []
    entries = visible(folder.iterdir())
    return [file for path in entries for file in (walk(path, above | {real}) if path.is_dir() else [path])]


def read_pictures(folder: Path, files: list[Path], hints: Hints) -> list[Images]:
    from . import from_pictures  # needs Pillow

    return from_pictures.read(folder, files, hints)


def read_file(path: Path, hints: Hints) -> list[Images]:
    with idx.unpacked(path) as file:
        start = file.read(32)
    for magic, what in REFUSALS.items():
        if start.startswith(magic):
            raise DataError(f"{path} is {what}")
    if start.startswith(b"\0\0") or from_idx.NAME.fullmatch(path.name):
        return from_idx.read_file(path)
    if path.suffix.lower() in PICTURES:
        return read_pictures(path.parent, [path], hints)
    if start.startswith(b"PK\3\4"):
        if path.suffix != ".npz" and not zipfile.is_zipfile(path):
            raise DataError(f"{path} is a damaged archive; download it again")
        if path.suffix != ".npz":
            remedy = "save the sheet as CSV" if path.suffix in (".xlsx", ".ods") else "unpack it and give the folder"
            raise DataError(f"{path} is an archive or a workbook; {remedy}")
        from . import from_npz  # needs NumPy

        return from_npz.read(path, hints)
    return [from_csv.read(path, hints)]


def read_folder(folder: Path, hints: Hints) -> list[Images]:
    files = walk(folder)
    if any(from_idx.NAME.fullmatch(path.name) for path in files):
        return from_idx.read_folder(folder, files)
    tables = [path for path in files if path.name.lower().endswith(TABLES)]
    pictures = [path for path in files if path.suffix.lower() in PICTURES]
    if len(pictures) > len(tables):
        return read_pictures(folder, pictures, hints)
    if not tables:
        raise DataError(f"{folder} holds no IDX files (such as {idx.TRAIN[0]}), CSV, .npz or pictures, at any depth")
    train, test = ([path for path in tables if role(path.name) == key] for key in ("train", "test"))
    if len(tables) > 1 and (len(train) != 1 or len(test) > 1):
        raise DataError(f"{folder} holds {', '.join(path.name for path in tables)}; point --from at one of them")
    return [images for path in train + test or tables for images in read_file(path, hints)]


def fix_emnist(images: Images) -> None:
    """EMNIST stores each image column by column, and numbers its letters from 1."""
    height, width = images.size
    pixels = bytearray(len(images.pixels))
    for k in range(images.area):
        pixels[k % width * height + k // width :: images.area] = images.pixels[k :: images.area]
    images.pixels, images.size = pixels, (width, height)
    images.notes.append("EMNIST, so transposed")
    if "letters" in images.origin.name and images.labels and set(images.labels) <= set(range(1, 27)):
        images.labels = [chr(ord("A") + int(label) - 1) for label in images.labels]
        images.notes.append("labels 1..26 read as A..Z")


def read(path: Path, hints: Hints) -> list[Images]:
    """One set of images, or a training set and then a test set."""
    if not (path.is_dir() or path.is_file()):
        raise DataError(f"{path} is not a file or a folder; check the path given to --from")
    found = read_folder(path, hints) if path.is_dir() else read_file(path, hints)
    for images in found:
        if images.origin.name.startswith("emnist-") and images.origin.is_file() and "pictures" not in images.notes:
            fix_emnist(images)
    return found
