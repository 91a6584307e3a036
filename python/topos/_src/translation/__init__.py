"""What the front ends for PyTorch and JAX share. It imports neither."""
