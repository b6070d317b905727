"""Additive models: a curve for each column and a few pairs, by penalised normal equations."""
