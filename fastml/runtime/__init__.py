"""Compilation, vector instructions and threads: what every kernel stands on."""
