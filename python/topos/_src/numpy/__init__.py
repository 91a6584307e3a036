"""Functions of arrays, with NumPy's broadcasting and types, made of the dialect's ops."""

# The layers of C++ cannot record until this has run.
from topos._src.numpy import native as native
