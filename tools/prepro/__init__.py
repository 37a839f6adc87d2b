"""The parts of prepro_mnist.py. Only .npz files need NumPy, and only pictures need Pillow."""
