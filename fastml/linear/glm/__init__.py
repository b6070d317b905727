"""Generalised linear models: logistic regression, and regression with a family."""
