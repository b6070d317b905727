"""Sums over the rows: what the columns hold, scores, gradients and Gram matrices."""
