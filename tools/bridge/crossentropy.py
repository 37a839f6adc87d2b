"""Softmax, cross-entropy and their gradient, three ways: in Triton, in our CUDA, and in PyTorch.

Each takes logits (rows,cols) in float32 and labels (rows) in int32, and returns losses (rows) and dlogits (rows,cols).
A label of -1 marks padding, which gets zeros. mlpc/ops.cuh has the formulas.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .library import launch


# Beside crossentropy_row() in train_mlp.cu, there are no lanes, shuffles or loops: a program works on a whole tile of
# (ROWS,COLS), and the compiler deals that out among threads. A tile's sides are powers of two, so the rest is masked.
@triton.jit  # type: ignore[untyped-decorator]
def kernel(losses, dlogits, logits, labels, smoothing, rows, cols, ROWS: tl.constexpr, COLS: tl.constexpr):  # type: ignore[no-untyped-def]
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, COLS)[None, :]
    inside = (row < rows) & (col < cols)
    label = tl.load(labels + row, mask=row < rows, other=-1)
    z = tl.where(col < cols, tl.load(logits + row * cols + col, mask=inside, other=0), -float("inf"))
    z -= tl.max(z, axis=1, keep_dims=True)  # exp overflows just above 88, and the shift cancels in the ratio
    exponentials = tl.exp(z)
    total = tl.sum(exponentials, axis=1, keep_dims=True)
    wanted = tl.where(col == label, 1 - smoothing, 0) + smoothing / cols
    loss = tl.sum(wanted * tl.where(col < cols, tl.log(total) - z, 0), axis=1, keep_dims=True)
    tl.store(losses + row, tl.where(label < 0, 0, loss), mask=row < rows)
    tl.store(dlogits + row * cols + col, tl.where(label < 0, 0, exponentials / total - wanted), mask=inside)


def outputs_for(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    fit = logits.dim() == 2 and logits.numel() and labels.shape == logits.shape[:1]
    dense = logits.is_contiguous() and labels.is_contiguous() and logits.data_ptr() % 16 == 0
    if not fit or not dense or (logits.dtype, labels.dtype) != (torch.float32, torch.int32):
        raise ValueError("give float32 logits (rows,cols) and int32 labels (rows), contiguous, aligned and not empty")
    return logits.new_empty(len(logits)), torch.empty_like(logits)


def in_triton(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    losses, dlogits = outputs_for(logits, labels)
    rows, cols = logits.shape
    tile_cols = triton.next_power_of_2(cols)
    tile_rows = max(1, 512 // tile_cols)  # four elements for each of a program's 128 threads
    grid = (triton.cdiv(rows, tile_rows),)
    kernel[grid](losses, dlogits, logits, labels, float(smoothing), rows, cols, tile_rows, tile_cols)
    return losses, dlogits


def in_cuda(logits: Tensor, labels: Tensor, smoothing: float, version: str = "fused") -> tuple[Tensor, Tensor]:
    losses, dlogits = outputs_for(logits, labels)
    probs = torch.empty_like(logits)
    launch("crossentropy", version, losses, dlogits, probs, logits, labels, float(smoothing), *logits.shape)
    return losses, dlogits


def in_pytorch(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    logits = logits.detach().requires_grad_()
    losses = torch.nn.functional.cross_entropy(
        logits, labels.long(), reduction="none", ignore_index=-1, label_smoothing=smoothing
    )
    return losses.detach(), torch.autograd.grad(losses, logits, torch.ones_like(losses))[0]
