"""What comes from outside the process or leaves it: files, MLIR and other ranks."""
