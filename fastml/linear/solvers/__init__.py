"""Newton's method, and the solvers that it or ridge regression call."""
