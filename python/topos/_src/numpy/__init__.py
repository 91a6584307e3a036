"""Functions of arrays, with NumPy's broadcasting and types, made of the dialect's ops."""
