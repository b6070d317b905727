"""Logistic regression: Newton steps on the Gram and Cholesky kernels."""
