"""Ridge regression: Gram statistics, their Cholesky solve, and the search for λ."""
