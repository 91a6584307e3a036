"""The front end for PyTorch: `torch.compile(backend="topos")`, and export."""
