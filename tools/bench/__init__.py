"""Benchmarks against JAX and PyTorch: `make bench-peers` (peers.py) and `make bench-recipes` (recipes.py)."""
