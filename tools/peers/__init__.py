"""PyTorch beside the programs that go beyond the MLP."""
