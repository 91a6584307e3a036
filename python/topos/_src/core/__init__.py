"""Traced values, and the recording of ops on them."""
