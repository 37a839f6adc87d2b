"""The bridge to frameworks: our kernels in PyTorch, and one of them in Triton."""
