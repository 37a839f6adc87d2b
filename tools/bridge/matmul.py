"""Any version of the matmul as a PyTorch custom op, with autograd."""

from typing import Any

import torch
from torch import Tensor

from .library import launch, library

# As in mlpc/ops.cuh. The layouts are a b^T, a b and a^T b.
FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = range(3)
PRECISIONS = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 3}


def sizes(a: Tensor, b: Tensor, layout: int) -> tuple[int, int, int]:
    """M, N and K."""
    if a.dim() != 2 or b.dim() != 2 or a.dtype != b.dtype or a.dtype not in PRECISIONS or layout not in range(3):
        raise ValueError("matmul takes two matrices, both float32, float16 or bfloat16, and a layout of 0, 1 or 2")
    m, k = (a.T if layout == WEIGHT_GRADIENT else a).shape
    inner, n = (b.T if layout == FORWARD else b).shape
    if inner != k:
        raise ValueError(f"cannot multiply {m}x{k} by {inner}x{n}; the inner sizes must be equal")
    return m, n, k


def aligned(x: Tensor) -> Tensor:
    """Row-major and starting on 16 bytes, as must each row of a 16-bit operand. It is copied only if it is not so."""
    rows, cols = x.shape
    padded = cols + (-cols % 8 if x.element_size() == 2 else 0)
    if x.is_contiguous() and padded == cols and x.data_ptr() % 16 == 0:
        return x
    copy = x.new_empty(rows, padded)
    copy[:, :cols] = x
    return copy


@torch.library.custom_op("mlpc::matmul", mutates_args=())
def matmul(a: Tensor, b: Tensor, version: str, layout: int = INPUT_GRADIENT) -> Tensor:
    """a @ b, or the product of another layout. The result is float32, whatever the operands are."""
    m, n, k = sizes(a, b, layout)
    c = a.new_empty(m, n, dtype=torch.float32)
    if 0 in (m, n, k):
        return c.zero_()
    a, b = aligned(a), aligned(b)
    workspace = a.new_empty(
        library().workspace_bytes(), dtype=torch.uint8
    )  # PyTorch's allocator keeps it for next time
    launch("matmul", version, c, a, b, m, n, k, a.shape[1], b.shape[1], layout, PRECISIONS[a.dtype], workspace)
    return c


def result_like(a: Tensor, b: Tensor, version: str, layout: int = INPUT_GRADIENT) -> Tensor:
    """What torch.compile needs to know of the result, without running the kernel."""
    return a.new_empty(sizes(a, b, layout)[:2], dtype=torch.float32)


def remember(ctx: Any, inputs: tuple[Tensor, Tensor, str, int], output: Tensor) -> None:
    a, b, ctx.version, ctx.layout = inputs
    ctx.save_for_backward(a, b)


def backward(ctx: Any, dc: Tensor) -> tuple[Any, ...]:
    """Each gradient is again a product in one of the three layouts, so nothing is ever transposed in memory."""
    a, b = ctx.saved_tensors
    dc = dc.to(a.dtype)
    products = {
        FORWARD: [(dc, b, INPUT_GRADIENT), (dc, a, WEIGHT_GRADIENT)],  # da = dc b     db = dc^T a
        INPUT_GRADIENT: [(dc, b, FORWARD), (a, dc, WEIGHT_GRADIENT)],  # da = dc b^T   db = a^T dc
        WEIGHT_GRADIENT: [(b, dc, FORWARD), (a, dc, INPUT_GRADIENT)],  # da = b dc^T   db = a dc
    }[ctx.layout]
    da, db = (
        matmul(left, right, ctx.version, layout).to(a.dtype) if needed else None
        for (left, right, layout), needed in zip(products, ctx.needs_input_grad)
    )
    return da, db, None, None


matmul.register_fake(result_like)
matmul.register_autograd(backward, setup_context=remember)
