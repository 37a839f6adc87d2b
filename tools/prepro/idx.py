"""The IDX format: two zero bytes, an element type, a rank, that many big-endian sizes, then the elements."""

from __future__ import annotations

import gzip
import lzma
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from .dataset import BYTES
from .messages import DataError

TRAIN = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
TEST = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
NAMES = TRAIN + TEST

UBYTE, INT32 = 0x08, 0x0C
TYPES = {UBYTE: BYTES, 0x09: "i1", 0x0B: ">i2", INT32: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
CHUNK = 1 << 20
MAX_BYTES = 1 << 34  # 16 GiB, 365 times MNIST's training images
UNPACK_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError)


class Array(NamedTuple):
    """The contents of an IDX file. Only unsigned bytes are written."""

    shape: tuple[int, ...]
    data: bytes | bytearray
    dtype: str = BYTES

    def header(self) -> bytes:
        return struct.pack(f">HBB{len(self.shape)}I", 0, UBYTE, len(self.shape), *self.shape)


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a plain, gzip or xz file. The contents decide, since browsers unpack a download and keep its `.gz`."""
    with path.open("rb") as file:
        magic = file.read(5)
    opener: Callable[..., Any] = gzip.open if magic[:2] == b"\x1f\x8b" else lzma.open if magic == b"\xfd7zXZ" else open
    with opener(path, "rb") as file:
        try:
            yield file
        except UNPACK_ERRORS as error:
            raise DataError(f"{path} is a damaged archive ({error}); download it again") from error


def explain_foreign(start: bytes) -> str:
    """Say what a file that should have been IDX really is."""
    if not start:
        return "it is empty; download it again"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull`"
    if start.lstrip().startswith(b"<"):
        return "it is a web page; download the raw file"
    if start.startswith(b"0000"):
        return "it is a hex dump; download the binary file"
    if start[1:4] == b"\x08\0\0":
        return "its header is byte-swapped (little-endian); get the original file"
    return f"it starts with {start[:4].hex(' ')}, where 00 00 08 is expected; get the original file"


def read(path: Path) -> Array:
    """Read an IDX file. Of a table of 32-bit labels such as QMNIST's, read the class column."""
    with unpacked(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or not 1 <= magic[3] <= 4:
            raise DataError(f"{path} is not an IDX file: {explain_foreign(magic + file.read(32))}")
        kind, rank = magic[2:]
        if kind not in TYPES:
            raise DataError(f"{path} holds IDX type {kind:#04x}; save it as unsigned bytes (type 0x08)")
        sizes = file.read(4 * rank)
        if len(sizes) < 4 * rank:
            raise DataError(f"{path} ends inside its header; download it again")
        shape = struct.unpack(f">{rank}I", sizes)
        width = int(TYPES[kind][-1])
        expected = math.prod(shape) * width
        # Grow with the bytes that really arrive, so that a header's claim allocates nothing.
        data = bytearray()
        while len(data) <= expected <= MAX_BYTES and (chunk := file.read(CHUNK)):
            data += chunk

    dimensions = " x ".join(f"{size:,}" for size in shape)
    if expected > MAX_BYTES:
        raise DataError(f"{path} claims {dimensions} values, over the limit of 16 GiB; is its header byte-swapped?")
    if len(data) != expected:
        if math.prod(struct.unpack(f"<{rank}I", sizes)) * width == len(data):
            raise DataError(f"{path} has a byte-swapped (little-endian) header; get the original file")
        problem = f"is cut short at {len(data):,} of" if len(data) < expected else "is longer than"
        raise DataError(f"{path} {problem} the {expected:,} bytes that its header announces; download it again")
    if not data:
        raise DataError(f"{path} holds nothing ({dimensions} values); get the original file")
    if kind != INT32 or rank > 2:
        return Array(shape, data, TYPES[kind])
    row = expected // shape[0]
    if any(any(data[high::row]) for high in range(3)):
        raise DataError(f"{path} has a label outside 0..255; number the classes from 0")
    return Array(shape[:1], data[3::row])
