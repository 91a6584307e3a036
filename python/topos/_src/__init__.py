"""The implementation, in layers. Each imports only from those before it:

core, numpy, transforms, nn, interop, translation, torch, jax.
"""
