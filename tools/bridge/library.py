"""Calls the library that `make bridge` builds from exports.cu."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
from pathlib import Path

import torch
from torch import Tensor


@functools.cache
def library() -> ctypes.CDLL:
    path = Path(os.environ.get("MLPC_LIBRARY", Path(__file__).parents[2] / "build" / "libmlpc.so"))
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; run `make bridge`, or name the library in MLPC_LIBRARY")
    loaded = ctypes.CDLL(str(path.resolve()))
    loaded.version_name.restype = loaded.matmul.restype = loaded.crossentropy.restype = ctypes.c_char_p
    loaded.workspace_bytes.restype = ctypes.c_size_t
    return loaded


def versions(op: str) -> list[str]:
    names = (library().version_name(op.encode(), index) for index in itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def launch(op: str, version: str, *arguments: Tensor | int | float) -> None:
    """Enqueues a version on PyTorch's current stream, so it keeps its place among PyTorch's own kernels."""
    devices = {x.device for x in arguments if isinstance(x, Tensor)}
    device = devices.pop()
    if devices or device.type != "cuda":
        raise ValueError(f"{op} takes tensors on one GPU; move them there with .cuda()")
    values = [
        ctypes.c_void_p(x.data_ptr()) if isinstance(x, Tensor) else ctypes.c_float(x) if isinstance(x, float) else x
        for x in arguments
    ]
    with torch.cuda.device(device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        why = getattr(library(), op)(version.encode(), *values, stream)
    if why:
        raise ValueError(f"{op}={version}: {why.decode()}; the versions are {', '.join(versions(op))}")
