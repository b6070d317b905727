"""Compile the kernels ahead of time."""
