"""Compiled code. Only `records` may be imported without loading Numba."""
