"""Numba's compiler, cut down to what kernels need. Its time is what a first fit waits for."""
