"""Grown trees: their splits, and how they are walked, pruned and combined."""
