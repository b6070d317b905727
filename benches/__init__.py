"""Benchmarks: one list of cases feeds asv, pytest-benchmark and the comparison with peers."""
